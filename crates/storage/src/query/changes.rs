//! Reading a history: one change file, and a page of a change stream.

use std::collections::VecDeque;
use std::sync::Arc;

use staffa_model::{
    Change, ChangeKind, ChangePage, ChangePosition, ChangeRead, Error, ErrorKind, KeyRange, PageStart, Result,
    TableInfo, UtcTime,
};

use super::merge::{BlockIterator, MergeIterator};
use crate::format::change_record::ChangeRecord;
use crate::format::entry::Key;
use crate::format::history::{Base, ChangeFile, History, Lineage, no_history, too_early};
use crate::format::{layout, validation};
use crate::storefile::{BlockSource, FileIterator, ReadOptions, StoreFile, hash_row};

const MAX_PAGE_BYTES: usize = 1 << 20;
/// A page ends once it has passed over this much, however little of it was selected.
const MAX_PASSED_BYTES: usize = 8 << 20;

/// One write of a history.
#[derive(Clone, Copy)]
pub struct StoredChange<'a> {
    pub sequence: u64,
    pub commit_ms: i64,
    /// For [`ChangeRecord`].
    pub bytes: &'a [u8],
}

pub struct ChangeIterator<'a> {
    merge: MergeIterator<'a>,
    listed: &'a ChangeFile,
    has_begun: bool,
}

impl<'a> ChangeIterator<'a> {
    /// Gives the changes above `sequence`. `file` is the one that is `listed`.
    pub fn new(source: &'a BlockSource, file: &'a StoreFile, listed: &'a ChangeFile, sequence: u64) -> Self {
        let first_row = sequence.saturating_add(1).saturating_sub(listed.file.base_sequence).to_be_bytes();
        let mut merge = MergeIterator::default();
        let options = ReadOptions { is_later_page: true, ..ReadOptions::UNCACHED };
        merge.add(BlockIterator::File(FileIterator::new(source, file, options)));
        merge.restart(Key::row_start(&first_row), &[]);
        Self { merge, listed, has_begun: false }
    }

    pub async fn next(&mut self) -> Result<Option<StoredChange<'_>>> {
        if std::mem::replace(&mut self.has_begun, true) {
            self.merge.step();
        }
        while self.merge.is_pending() {
            self.merge.load().await?;
        }
        let Some(entry) = self.merge.peek() else { return Ok(None) };
        if !validation::is_change(entry.value) {
            let path = layout::file(self.listed.file.id());
            return Err(Error::corrupt(path, format_args!("a change in it {}", validation::MALFORMED)));
        }
        let commit_ms = self.listed.loaded_ms.unwrap_or(entry.key.timestamp);
        Ok(Some(StoredChange { sequence: entry.key.sequence, commit_ms, bytes: entry.value }))
    }
}

/// How far a region has come.
#[derive(Clone, Copy)]
pub struct Present {
    /// Of the last change that can be read, or of the last flush.
    pub sequence: u64,
    /// No change so far has a later commit time.
    pub time_ms: i64,
}

/// Fills a page, first from files and then with whatever is newer.
pub struct PageFiller<'a> {
    table: &'a TableInfo,
    read: &'a ChangeRead,
    range: KeyRange,
    files: Vec<&'a ChangeFile>,
    /// The truncations and restores that are still to come.
    events: VecDeque<&'a Base>,
    page: ChangePage,
    bytes: usize,
    passed_bytes: usize,
}

impl<'a> PageFiller<'a> {
    /// Fails if the history does not reach where the page is to begin.
    pub fn new(
        table: &'a TableInfo,
        history: Option<&'a History>,
        read: &'a ChangeRead,
        present: Present,
    ) -> Result<Self> {
        let (name, history) = (table.schema.name(), history.filter(|history| Some(history.id) == table.history_id));
        table.history_id.ok_or_else(|| no_history(name))?;
        let not_begun = || ErrorKind::NotServing.error(format!("the history of table {name} has yet to begin"));
        let (history_id, Lineage { range, bases, changes }) = history
            .and_then(|history| Some((history.id, history.lineage(&read.select.range)?)))
            .ok_or_else(not_begun)?;
        let (oldest, at) = (bases[0], |sequence, after_ms| ChangePosition { history_id, sequence, after_ms });
        let kept_ms = table.schema.history_ms().filter(|_| !table.is_replicated);
        let earliest_ms = kept_ms.map_or(oldest.time_ms, |kept_ms| oldest.time_ms.max(present.time_ms - kept_ms));
        let next = match read.from {
            PageStart::Earliest => at(oldest.sequence, 0),
            PageStart::Now => at(present.sequence, 0),
            PageStart::After(ms) if ms < earliest_ms => return Err(too_early(name, UtcTime(ms), earliest_ms)),
            PageStart::After(ms) => at(bases.iter().rfind(|base| base.time_ms <= ms).unwrap_or(&oldest).sequence, ms),
            PageStart::At(at)
                if at.history_id == history_id && (oldest.sequence..=present.sequence).contains(&at.sequence) =>
            {
                at
            }
            PageStart::At(_) => return Err(too_early(name, "the token", earliest_ms)),
        };
        if !matches!(read.from, PageStart::At(_)) {
            read.select.families.iter().try_for_each(|family| table.schema.family(family).map(drop))?;
        }
        let events = bases.into_iter().filter(|base| base.event.is_some() && base.sequence > next.sequence).collect();
        let page = ChangePage { stop: range.stop.clone(), next, present_ms: present.time_ms, ..ChangePage::default() };
        Ok(Self { table, read, range, files: changes, events, page, bytes: 0, passed_bytes: 0 })
    }

    /// That of the last change that it has passed.
    pub fn sequence(&self) -> u64 {
        self.page.next.sequence
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_PAGE_BYTES.min(self.read.page_bytes as usize) || self.passed_bytes >= MAX_PASSED_BYTES
    }

    /// Reads the files until the page is full. They end at `flushed_sequence`.
    pub async fn read_files(
        &mut self,
        source: &BlockSource,
        open: impl Fn(&ChangeFile) -> Arc<StoreFile>,
        flushed_sequence: u64,
    ) -> Result<()> {
        for listed in std::mem::take(&mut self.files) {
            if listed.file.max_sequence <= self.sequence() || listed.last_ms() <= self.page.next.after_ms {
                continue;
            }
            let (file, kind) = (open(listed), listed.loaded_ms.map_or(ChangeKind::Write, |_| ChangeKind::BulkLoad));
            let mut changes = ChangeIterator::new(source, &file, listed, self.sequence());
            while !self.is_full() {
                let Some(change) = changes.next().await? else { break };
                self.push(kind, change);
            }
            if self.is_full() {
                return Ok(());
            }
        }
        if !self.is_full() {
            self.pass(flushed_sequence);
        }
        Ok(())
    }

    pub fn push(&mut self, kind: ChangeKind, StoredChange { sequence, commit_ms, bytes }: StoredChange<'_>) {
        self.pass(sequence);
        (self.page.watermark_ms, self.passed_bytes) = (commit_ms - 1, self.passed_bytes + bytes.len());
        if commit_ms <= self.page.next.after_ms {
            return;
        }
        let (select, mut change) = (&self.read.select, Change::new(kind, commit_ms));
        let is_own =
            |row: &[u8]| select.shards <= 1 || hash_row(row) % u64::from(select.shards) == u64::from(select.shard);
        // A right on a family is none on an earlier one of its name.
        let is_selected = |id, name: &[u8]| {
            let is_replaced = || self.table.schema.families().iter().any(|now| now.name() == name && now.id() != id);
            select.families.is_empty() || (select.families.iter().any(|family| family == name) && !is_replaced())
        };
        ChangeRecord::new(bytes).fill(&mut change, is_selected, |row| self.range.contains(row) && is_own(row));
        if !change.rows.is_empty() {
            self.bytes += change.size_bytes();
            self.page.changes.push(change);
        }
    }

    /// Moves on to `sequence`, and gives the events on the way.
    fn pass(&mut self, sequence: u64) {
        while let Some(base) = self.events.pop_front_if(|base| base.sequence <= sequence) {
            let mut event = Change::new(base.event().into(), base.time_ms);
            event.range = self.range.clone();
            self.page.changes.extend((base.time_ms > self.page.next.after_ms).then_some(event));
        }
        self.page.next.sequence = self.sequence().max(sequence);
    }

    /// `watermark_ms` counts if the page has reached the present.
    pub fn finish(mut self, present: Present, watermark_ms: i64) -> ChangePage {
        self.page.is_caught_up = self.sequence() >= present.sequence;
        if self.page.is_caught_up {
            self.page.watermark_ms = self.page.watermark_ms.max(watermark_ms);
        }
        self.page
    }

    /// For the last page of a table that was dropped.
    pub fn note_drop(&mut self, time_ms: i64) {
        let mut event = Change::new(ChangeKind::Drop, time_ms);
        event.range = self.range.clone();
        self.page.changes.push(event);
    }
}
