//! Finds a region's unflushed writes in a WAL, which its server may be writing and trimming.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use staffa_bucket::{Bucket, Path};
use staffa_model::{ErrorKind, LogId, RegionId, Result};

use crate::format::layout;
use crate::format::wal_record::{Record, records};
use crate::wal::reader::{WalObject, batches_beyond, first_gap, list_segments, read_batch, recovered_edits};
use crate::wal::{WalManifest, WalState};

const PARALLEL_READS: usize = 16;
/// Each attempt reads only what the earlier ones have not.
const MAX_ATTEMPTS: usize = 20;

pub struct UnflushedWrites<'a> {
    bucket: &'a Bucket,
    region: RegionId,
    flushed_sequence: u64,
    /// The objects that have been read, or are not to be.
    done: BTreeSet<Path>,
    /// Each record, by its sequence number.
    found: BTreeMap<u64, Vec<u8>>,
}

impl<'a> UnflushedWrites<'a> {
    pub fn new(bucket: &'a Bucket, region: RegionId, flushed_sequence: u64, skipped: BTreeSet<Path>) -> Self {
        Self { bucket, region, flushed_sequence, done: skipped, found: BTreeMap::new() }
    }

    /// In order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.found.values().flat_map(|bytes| records(bytes))
    }

    /// Finds at least every write that was in the bucket when this was called.
    pub async fn search(&mut self, wal: LogId) -> Result<()> {
        if self.done.contains(&layout::wal_manifest(wal)) {
            return Ok(());
        }
        for _ in 0..MAX_ATTEMPTS {
            // Listed first. A segment is deleted only after the low-water mark has passed it, so none above is missed.
            let listed = list_segments(self.bucket, wal, 0).await?;
            let (manifest, _) = WalManifest::read(self.bucket, wal).await?;
            match self.read_objects(wal, &manifest, &listed).await {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    if WalManifest::read(self.bucket, wal).await?.0.version == manifest.version {
                        return Err(error);
                    }
                }
                read => return read,
            }
        }
        Err(ErrorKind::Busy.error(format!("WAL {wal} is trimmed faster than it can be read")))
    }

    async fn read_objects(&mut self, wal: LogId, manifest: &WalManifest, listed: &BTreeMap<u64, u64>) -> Result<()> {
        let mut objects = match manifest.state() {
            WalState::Split => recovered_edits(manifest, self.region, self.flushed_sequence),
            state => {
                let first = manifest.low_water_mark;
                let end =
                    if state == WalState::Sealed { manifest.end } else { self.open_end(wal, first, listed).await? };
                // Segments come first, since they are the soonest to be deleted.
                let consolidated = manifest.consolidated.iter().copied().map(WalObject::Consolidated);
                (first..end)
                    .map(WalObject::Segment)
                    .chain(consolidated)
                    .chain(manifest.tail_attempt.map(WalObject::Tail))
                    .collect()
            }
        };
        objects.retain(|object| !self.done.contains(&object.path(wal)));
        let bucket = self.bucket;
        let read = |object: WalObject| async move { (object, object.records(bucket, wal).await) };
        let mut reads = stream::iter(objects).map(read).buffer_unordered(PARALLEL_READS);
        while let Some((object, contents)) = reads.next().await {
            let contents = contents?;
            let wanted =
                records(&contents).filter(|it| it.region == self.region && it.sequence > self.flushed_sequence);
            self.found.extend(wanted.map(|record| (record.sequence, record.bytes.to_vec())));
            self.done.insert(object.path(wal));
        }
        Ok(())
    }

    /// Where a takeover would put the seal.
    async fn open_end(&self, wal: LogId, first: u64, listed: &BTreeMap<u64, u64>) -> Result<u64> {
        let gap = first_gap(listed, first);
        match batches_beyond(listed, gap).find(|&number| !self.done.contains(&layout::segment(wal, number))) {
            Some(last) => Ok(gap.max(read_batch(self.bucket, wal, last).await?.stored_segments.min(last))),
            None => Ok(gap),
        }
    }
}
