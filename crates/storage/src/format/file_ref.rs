//! A StoreFile as a manifest lists it.

use std::ops::Range;

use staffa_model::{FamilyId, FileId, KeyRange, LogId};

use super::counts::Counts;

/// A StoreFile ends with the offset of its top index.
pub const TRAILER_BYTES: u64 = 8;
const USUAL_CELL_BYTES: u64 = 100;

#[derive(Clone, PartialEq, prost::Message)]
pub struct FileRef {
    #[prost(fixed64, tag = "1")]
    pub(crate) wal: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    #[prost(uint32, tag = "3")]
    pub family: FamilyId,
    #[prost(uint64, tag = "4")]
    pub bytes: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) index_offset: u64,
    /// The rows that the region may see, never wider than those in the file.
    #[prost(message, required, tag = "6")]
    pub range: KeyRange,
    /// The lowest timestamp of a value; `i64::MAX` if there are only markers.
    #[prost(int64, tag = "7")]
    pub min_put_timestamp: i64,
    #[prost(int64, tag = "8")]
    pub max_timestamp: i64,
    #[prost(uint64, tag = "9")]
    pub max_sequence: u64,
    #[prost(bool, tag = "10")]
    pub has_markers: bool,
    #[prost(bool, tag = "11")]
    pub has_cell_ttls: bool,
    /// When the oldest of its data was flushed or last went through a major compaction.
    #[prost(int64, tag = "12")]
    pub unswept_since_ms: i64,
    /// The schema version under which a major compaction left nothing to drop; otherwise 0.
    #[prost(uint64, tag = "13")]
    pub swept_under_schema: u64,
    /// How many splits have narrowed `range`.
    #[prost(uint32, tag = "14")]
    pub splits: u32,
    /// Whether its Bloom filters hold each row's columns, as well as the row.
    #[prost(bool, tag = "15")]
    pub has_column_filter: bool,
    /// Of the whole file. All 0 if they are not known.
    #[prost(message, required, tag = "16")]
    pub(crate) counts: Counts,
    /// Whether a major compaction wrote it, which was then at `unswept_since_ms`.
    #[prost(bool, tag = "17")]
    pub is_major: bool,
    /// Added to the sequence number of each cell. A bulk load's files are written before their number is known.
    #[prost(uint64, tag = "18")]
    pub(crate) base_sequence: u64,
}

impl FileRef {
    pub fn id(&self) -> FileId {
        FileId { wal: LogId(self.wal), number: self.number }
    }

    pub(crate) fn rename(&mut self, id: FileId) {
        (self.wal, self.number) = (id.wal.0, id.number);
    }

    /// Whether its top index lies within it.
    pub(crate) fn is_sound(&self) -> bool {
        self.bytes.checked_sub(TRAILER_BYTES).is_some_and(|end| self.index_offset < end)
    }

    pub(crate) fn top_place(&self) -> Range<u64> {
        self.index_offset..self.bytes - TRAILER_BYTES
    }

    /// What a region with `range` gets of this, if anything.
    pub fn narrowed(&self, range: &KeyRange) -> Option<Self> {
        let range = Some(self.range.intersect(range)).filter(|range| !range.is_empty())?;
        Some(Self { splits: self.splits.saturating_add(u32::from(range != self.range)), range, ..self.clone() })
    }

    /// About how many cells and rows the region sees.
    pub(crate) fn visible_counts(&self) -> Counts {
        let guess = self.bytes / USUAL_CELL_BYTES;
        let counts =
            if self.counts.cells > 0 { self.counts } else { Counts { rows: guess, cells: guess, ..self.counts } };
        counts.halved(self.splits)
    }

    /// About how much of the file the region sees, taking each split for a halving.
    pub fn visible_bytes(&self) -> u64 {
        self.bytes >> self.splits.min(32)
    }
}
