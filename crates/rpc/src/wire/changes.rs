//! Change streams, and their pages.

use std::time::Duration;

use staffa_model::{
    Change, ChangeBatch, ChangeKind, ChangePage, ChangeRead, ChangeSelection, ChangeStart, Error, PageStart, Result,
    TableName,
};

use crate::wire::{
    self, change_page_request, each, known, list, nonce_bytes, not_in_api, parse_nonce, read_changes_request, required,
};

const KINDS: [(ChangeKind, wire::ChangeKind); 5] = [
    (ChangeKind::Write, wire::ChangeKind::Write),
    (ChangeKind::BulkLoad, wire::ChangeKind::BulkLoad),
    (ChangeKind::Truncate, wire::ChangeKind::Truncate),
    (ChangeKind::Restore, wire::ChangeKind::Restore),
    (ChangeKind::Drop, wire::ChangeKind::Drop),
];

impl TryFrom<Change> for wire::Change {
    type Error = Error;

    fn try_from(Change { kind, commit_ms, rows, range, origins, .. }: Change) -> Result<Self> {
        let kind = KINDS.iter().find(|it| it.0 == kind).ok_or_else(|| not_in_api("kind of change"))?.1.into();
        let (range, origins) =
            (rows.is_empty().then(|| range.into()), origins.into_iter().map(Some).map(nonce_bytes).collect());
        Ok(Self { kind, commit_ms, rows: list(rows), range, origins })
    }
}

impl TryFrom<wire::Change> for Change {
    type Error = Error;

    fn try_from(wire: wire::Change) -> Result<Self> {
        let kind: wire::ChangeKind = known(wire.kind, "ChangeKind")?;
        let mut change =
            Self::new(required(KINDS.iter().find(|it| it.1 == kind), "the change's kind")?.0, wire.commit_ms);
        (change.rows, change.range) = (each(wire.rows)?, wire.range.unwrap_or_default().into());
        change.origins =
            wire.origins.iter().map(|id| required(parse_nonce(id)?, "an origin")).collect::<Result<_>>()?;
        Ok(change)
    }
}

impl From<ChangeSelection> for wire::ChangeSelection {
    fn from(ChangeSelection { range, families, shard, shards, .. }: ChangeSelection) -> Self {
        Self { range: Some(range.into()), families, shard, shards }
    }
}

impl From<wire::ChangeSelection> for ChangeSelection {
    fn from(wire: wire::ChangeSelection) -> Self {
        let mut select = Self::default();
        (select.range, select.families) = (wire.range.unwrap_or_default().into(), wire.families);
        (select.shard, select.shards) = (wire.shard, wire.shards);
        select
    }
}

impl wire::ReadChangesRequest {
    pub fn parse(self) -> Result<(TableName, ChangeSelection, ChangeStart)> {
        use read_changes_request::Start;
        let start = match self.start {
            Some(Start::Now(true)) => ChangeStart::Now,
            Some(Start::AfterMs(ms)) => ChangeStart::After(ms),
            // A reader that has stored no token yet is likely to send an empty one.
            Some(Start::Token(token)) if !token.is_empty() => ChangeStart::Token(token),
            _ => ChangeStart::Earliest,
        };
        Ok((self.table.parse()?, self.select.unwrap_or_default().into(), start))
    }
}

impl TryFrom<ChangeBatch> for wire::ReadChangesResponse {
    type Error = Error;

    fn try_from(ChangeBatch { changes, token, watermark_ms, .. }: ChangeBatch) -> Result<Self> {
        Ok(Self { changes: each(changes)?, token, watermark_ms })
    }
}

impl wire::ChangePageRequest {
    pub fn new(table: &TableName, read: &ChangeRead) -> Self {
        use change_page_request::Start;
        let start = match read.from {
            PageStart::Earliest => None,
            PageStart::Now => Some(Start::Now(true)),
            PageStart::After(ms) => Some(Start::AfterMs(ms)),
            PageStart::At(position) => Some(Start::Position(position)),
        };
        let (select, wait_ms) =
            (Some(read.select.clone().into()), read.wait.as_millis().try_into().unwrap_or(u32::MAX));
        Self { table: table.to_string(), select, start, page_bytes: read.page_bytes, wait_ms }
    }

    pub fn parse(self) -> Result<(TableName, ChangeRead)> {
        use change_page_request::Start;
        let from = match self.start {
            None | Some(Start::Now(false)) => PageStart::Earliest,
            Some(Start::Now(true)) => PageStart::Now,
            Some(Start::AfterMs(ms)) => PageStart::After(ms),
            Some(Start::Position(position)) => PageStart::At(position),
        };
        let (select, wait) = (self.select.unwrap_or_default().into(), Duration::from_millis(self.wait_ms.into()));
        Ok((self.table.parse()?, ChangeRead { select, from, page_bytes: self.page_bytes, wait }))
    }
}

impl TryFrom<ChangePage> for wire::ChangePage {
    type Error = Error;

    fn try_from(
        ChangePage { changes, stop, next, watermark_ms, present_ms, is_caught_up }: ChangePage,
    ) -> Result<Self> {
        Ok(Self { changes: each(changes)?, stop, next: Some(next), watermark_ms, present_ms, caught_up: is_caught_up })
    }
}

impl TryFrom<wire::ChangePage> for ChangePage {
    type Error = Error;

    fn try_from(
        wire::ChangePage { changes, stop, next, watermark_ms, present_ms, caught_up }: wire::ChangePage,
    ) -> Result<Self> {
        let next = required(next, "the page's next position")?;
        Ok(Self { changes: each(changes)?, stop, next, watermark_ms, present_ms, is_caught_up: caught_up })
    }
}
