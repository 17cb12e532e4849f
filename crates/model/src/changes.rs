//! A table's history as its readers see it: changes, and the pages in which a region gives them.

use std::time::Duration;

use bytes::Bytes;

use crate::{Error, KeyRange, Result, Row};

/// What has happened to a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// One atomic write.
    #[default]
    Write,
    /// Some cells of a bulk load. All of one region's share have one commit time.
    BulkLoad,
    /// The rows of a range were removed.
    Truncate,
    /// The rows of a range were replaced with a snapshot's, which are not in the stream.
    Restore,
    /// The table was dropped. Nothing follows in this range.
    Drop,
}

/// One record of a change stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    pub kind: ChangeKind,
    /// When its server made it, in milliseconds since 1970. For one row, this never falls.
    pub commit_ms: i64,
    /// The values and delete markers of a write or a bulk load, as they were stored.
    pub rows: Vec<Row>,
    /// The rows that any other kind concerns.
    pub range: KeyRange,
    /// The id of each cluster that a replicated write has passed.
    pub origins: Vec<u128>,
}

impl Change {
    pub fn new(kind: ChangeKind, commit_ms: i64) -> Self {
        Self { kind, commit_ms, ..Self::default() }
    }

    /// About the memory that it takes.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.rows.iter().map(Row::size_bytes).sum::<usize>()
    }
}

/// Which changes a reader wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangeSelection {
    pub range: KeyRange,
    /// None is all.
    pub families: Vec<Bytes>,
    /// This reader's share of the rows, which go by the hash of their keys. It counts from 0.
    pub shard: u32,
    /// How many readers share the rows. 0 is as 1.
    pub shards: u32,
}

impl ChangeSelection {
    pub fn check(&self) -> Result<()> {
        let Self { range, shard, shards, .. } = self;
        if range.is_empty() {
            return Err(Error::invalid("the range's stop must come after its start"));
        }
        if shard >= shards.max(&1) {
            return Err(Error::invalid(format!("there is no shard {shard} of {shards}; they count from 0")));
        }
        Ok(())
    }
}

/// Where a change stream begins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeStart {
    /// With the oldest change that is kept.
    #[default]
    Earliest,
    /// With the first write that is answered after the stream's first batch is asked for.
    Now,
    /// With the first change committed after this time, which is the first that a clone at this time lacks.
    After(i64),
    /// After the batch that had this token.
    Token(Bytes),
}

/// The next changes of a stream. One with none is a heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangeBatch {
    /// Those of one row are in order.
    pub changes: Vec<Change>,
    /// Goes on after these, through any server, for as long as the history is kept.
    pub token: Bytes,
    /// The stream has now given every write that was committed at or before this time.
    pub watermark_ms: i64,
}

/// How far the history of some rows has been read.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct ChangePosition {
    /// See [`crate::TableInfo::history_id`].
    #[prost(fixed64, tag = "1")]
    pub history_id: u64,
    /// A row's sequence numbers rise through splits, merges and failovers, so this holds in whichever region has it.
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    /// Changes that were committed by this time are passed over.
    #[prost(int64, tag = "3")]
    pub after_ms: i64,
}

/// Where a page begins: as a [`ChangeStart`], or where another page ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageStart {
    Earliest,
    Now,
    After(i64),
    At(ChangePosition),
}

/// Asks the region at the start of the selection's range for changes. Asking again is safe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeRead {
    pub select: ChangeSelection,
    pub from: PageStart,
    /// About how much to give. With 0, the page has only a position.
    pub page_bytes: u32,
    /// How long to wait for a change if there is none.
    pub wait: Duration,
}

/// The answer to a [`ChangeRead`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangePage {
    /// In the order in which they were made.
    pub changes: Vec<Change>,
    /// The page is of the rows below this key. The rest of the range is still to be read from the same start.
    pub stop: Bytes,
    pub next: ChangePosition,
    /// As in [`ChangeBatch`]; 0 if the page cannot tell.
    pub watermark_ms: i64,
    /// No write that had been answered before the read has a later commit time.
    pub present_ms: i64,
    /// Whether it has the last such write.
    pub is_caught_up: bool,
}

impl ChangePage {
    pub fn size_bytes(&self) -> usize {
        self.changes.iter().map(Change::size_bytes).sum()
    }
}
