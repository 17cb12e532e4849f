//! What passes between a journal node and the processes that write and recover WALs.

use bytes::Bytes;

use crate::{JournalId, LogId};

/// An append, or a page of a recovery read, takes no more entries once it is this large.
pub const MESSAGE_BYTES: usize = 4 << 20;

/// One group commit: consecutive records of one WAL segment.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Entry {
    /// The segment in which the records go to the bucket.
    #[prost(uint64, tag = "1")]
    pub segment: u64,
    #[prost(bool, tag = "2")]
    pub starts_segment: bool,
    /// Of the WAL's record before the first of these. It links each entry to the one before.
    #[prost(uint64, tag = "3")]
    pub previous_sequence: u64,
    #[prost(uint64, tag = "4")]
    pub last_sequence: u64,
    #[prost(bytes = "bytes", tag = "5")]
    pub records: Bytes,
}

/// The first of `entries` that fit in one message.
pub fn one_message<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Entry> {
    let mut bytes = 0;
    let has_room = |entry: &&Entry| {
        let before = bytes;
        bytes += entry.records.len();
        before < MESSAGE_BYTES
    };
    entries.into_iter().take_while(has_room).cloned().collect()
}

/// Entries for one member to sync. With none, it is a heartbeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Append {
    /// Any other node refuses it.
    pub member: JournalId,
    pub wal: LogId,
    /// Every segment below this is in the bucket, so its entries can be dropped.
    pub stored_segments: u64,
    pub entries: Vec<Entry>,
}

/// Seals a WAL, and asks for its entries from a segment on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    pub wal: LogId,
    pub first_segment: u64,
    /// Entries up to this sequence number came in earlier pages.
    pub after_sequence: u64,
}

/// What a node holds of a sealed WAL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedPage {
    /// If this is not the member that was sought, an entry that it lacks may still have been acknowledged.
    pub node: JournalId,
    /// In order. Empty after the last page.
    pub entries: Vec<Entry>,
}
