//! Reading a WAL's records from the bucket.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_bucket::{Bucket, Path};
use staffa_model::{LogId, RegionId, Result};

use super::manifest::WalManifest;
use crate::format::layout;
use crate::format::wal_record::{Batch, SEAL_BYTES, open_part};

/// An object of a WAL that holds records.
#[derive(Clone, Copy)]
pub enum WalObject {
    Segment(u64),
    /// By its first segment.
    Consolidated(u64),
    /// What the journal had beyond the segments, by the attempt that found it.
    Tail(u64),
    /// One of the objects into which a split has copied a region's records.
    RecoveredEdits {
        attempt: u64,
        region: RegionId,
        part: u32,
    },
}

impl WalObject {
    pub fn path(self, wal: LogId) -> Path {
        match self {
            Self::Segment(number) => layout::segment(wal, number),
            Self::Consolidated(first) => layout::consolidated_segment(wal, first),
            Self::Tail(attempt) => layout::wal_tail(wal, attempt),
            Self::RecoveredEdits { attempt, region, part } => layout::recovered_edits(wal, attempt, region, part),
        }
    }

    pub async fn records(self, bucket: &Bucket, wal: LogId) -> Result<Bytes> {
        if let Self::Segment(number) = self {
            return Ok(read_batch(bucket, wal, number).await?.records);
        }
        let path = self.path(wal);
        open_part(&path, bucket.get(&path).await?)
    }
}

/// The objects of a split WAL that hold the region's edits above `flushed`, in order.
pub fn recovered_edits(split: &WalManifest, region: RegionId, flushed: u64) -> Vec<WalObject> {
    let parts = split.split_parts.get(&region.0).copied().filter(|_| split.has_edits(region, flushed));
    (0..parts.unwrap_or(0))
        .map(|part| WalObject::RecoveredEdits { attempt: split.split_attempt, region, part })
        .collect()
}

pub async fn read_batch(bucket: &Bucket, wal: LogId, segment: u64) -> Result<Batch> {
    let path = layout::segment(wal, segment);
    Batch::open(&path, segment, bucket.get(&path).await?)
}

/// The first number from `first` on that holds no batch, by a [listing](list_segments).
pub fn first_gap(listed: &BTreeMap<u64, u64>, first: u64) -> u64 {
    first
        + (first..u64::MAX).take_while(|number| listed.get(number).is_some_and(|&bytes| bytes > SEAL_BYTES)).count()
            as u64
}

/// The listed batches from `gap` on, the last first. Each was either never acknowledged, or says that the gap is a lost
/// object.
pub fn batches_beyond(listed: &BTreeMap<u64, u64>, gap: u64) -> impl Iterator<Item = u64> {
    listed.range(gap..).rev().filter(|&(_, &bytes)| bytes > SEAL_BYTES).map(|(&number, _)| number)
}

/// The size of each segment from `first` on.
pub async fn list_segments(bucket: &Bucket, wal: LogId, first: u64) -> Result<BTreeMap<u64, u64>> {
    let objects = bucket.list(&layout::wal(wal)).await?;
    let segments = objects.iter().filter_map(|object| Some((layout::segment_at(&object.location)?, object.size)));
    Ok(segments.filter(|&(segment, _)| segment >= first).collect())
}
