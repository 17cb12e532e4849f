//! Sorting a sealed WAL's records by region.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures::future::try_join;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_bucket::Bucket;
use staffa_model::{LogId, RegionId, Result};

use super::manifest::{WalManifest, WalState};
use super::reader::WalObject;
use crate::format::layout;
use crate::format::manifest::Manifest;
use crate::format::wal_record::{PART, records};

const PARALLEL_REQUESTS: usize = 32;
/// Objects are read together until they come to this size.
const WORKING_BYTES: u64 = 16 << 20;
/// A region's records are written out when they come to this size, or all regions' together to the next.
const PART_BYTES: usize = 2 << 20;
const HELD_BYTES: usize = 48 << 20;

/// Copies each region's unflushed records into objects of its own.
pub async fn write_parts(bucket: &Bucket, wal: LogId, manifest: &WalManifest) -> Result<WalManifest> {
    let split_attempt = bucket.env().random_u64();
    let mut split = WalManifest { split_attempt, tail_attempt: None, ..manifest.next(WalState::Split) };
    let (mut flushed, mut parts) = (BTreeMap::new(), BTreeMap::new());
    let mut sets = working_sets(bucket, wal, manifest).await?.into_iter();
    let read = |objects: Option<Vec<WalObject>>| {
        let reads = stream::iter(objects.unwrap_or_default()).map(|object| object.records(bucket, wal));
        reads.buffered(PARALLEL_REQUESTS).try_collect::<Vec<Bytes>>()
    };
    let mut contents = read(sets.next()).await?;
    while !contents.is_empty() {
        let all_records = || contents.iter().flat_map(|object| records(object));

        let regions = all_records().map(|record| record.region);
        let unknown: BTreeSet<RegionId> = regions.filter(|region| !flushed.contains_key(region)).collect();
        let reads = stream::iter(unknown).map(|region| async move { (region, flushed_sequence(bucket, region).await) });
        flushed.extend(reads.buffered(PARALLEL_REQUESTS).collect::<Vec<_>>().await);

        for record in all_records().filter(|record| record.sequence > flushed[&record.region]) {
            parts.entry(record.region).or_insert_with(|| PART.begin(0)).extend_from_slice(record.bytes);
            split.split_last.insert(record.region.0, record.sequence);
        }
        let is_all_due = sets.len() == 0 || parts.values().map(Vec::len).sum::<usize>() > HELD_BYTES;
        let mut writes = Vec::new();
        for (region, part) in parts.extract_if(.., |_, part| is_all_due || part.len() >= PART_BYTES) {
            let count = split.split_parts.entry(region.0).or_default();
            let path = layout::recovered_edits(wal, split.split_attempt, region, *count);
            writes.push(async move { bucket.put(&path, PART.finish(part)).await });
            *count += 1;
        }
        drop(contents);
        let writes = stream::iter(writes).buffer_unordered(PARALLEL_REQUESTS).try_collect::<()>();
        ((), contents) = try_join(writes, read(sets.next())).await?;
    }
    Ok(split)
}

/// The WAL's consolidated segments, segments and tail in order, in groups that fit in memory. The listing gives only their sizes.
async fn working_sets(bucket: &Bucket, wal: LogId, manifest: &WalManifest) -> Result<Vec<Vec<WalObject>>> {
    let listed = bucket.list(&layout::wal(wal)).await?;
    let sizes: BTreeMap<_, _> = listed.into_iter().map(|object| (object.location, object.size)).collect();
    let consolidated = manifest.consolidated.iter().copied().map(WalObject::Consolidated);
    let segments = (manifest.low_water_mark..manifest.end).map(WalObject::Segment);
    let (mut sets, mut bytes) = (Vec::new(), 0);
    for object in consolidated.chain(segments).chain(manifest.tail_attempt.map(WalObject::Tail)) {
        let size = sizes.get(&object.path(wal)).copied().unwrap_or_default();
        match sets.last_mut().filter(|_| bytes + size <= WORKING_BYTES) {
            Some(set) => Vec::push(set, object),
            None => {
                sets.push(vec![object]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    Ok(sets)
}

/// Edits up to this need no copy. Keeping too many is harmless, so an unreadable manifest stops nothing here.
async fn flushed_sequence(bucket: &Bucket, region: RegionId) -> u64 {
    match Manifest::read(bucket, region).await {
        Ok(manifest) if manifest.is_retired() => u64::MAX,
        Ok(manifest) => manifest.flushed_sequence,
        Err(_) => 0,
    }
}
