//! Bulk loads: sorted cells that become StoreFiles without passing through the WAL or a MemStore.

use bytes::Bytes;

use crate::Row;

/// One call of a bulk load into one region. Sending a part again changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BulkLoadPart {
    /// Random, and the same in each part of the load.
    pub id: u128,
    /// The key that finds the region.
    pub start: Bytes,
    /// Those that the cells may be of.
    pub families: Vec<Bytes>,
    /// Counts from 0, which opens the load.
    pub number: u64,
    /// Each family's cells are in order, within a part and from one to the next. Of two with one key, the first counts.
    pub rows: Vec<Row>,
    /// Whether the region is now to take all the cells, atomically.
    pub is_last: bool,
}

impl BulkLoadPart {
    /// As a cell's timestamp, it stands for the server's clock.
    pub const SERVER_TIME: i64 = i64::MAX;

    pub fn size_bytes(&self) -> usize {
        self.rows.iter().map(Row::size_bytes).sum()
    }
}

/// The answer to a [`BulkLoadPart`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BulkLoadProgress {
    /// The load can have rows below `stop`, where its region ends. An empty one is no bound.
    Taken { stop: Bytes },
    /// The server no longer has the load, as after a move or a split. It is to be sent again under a new id.
    Lost { cause: String },
}
