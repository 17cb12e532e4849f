//! Taking over a log whose server is dead, or only thought to be.
//!
//! Every step is safe to repeat, and to race with another recoverer and with the log's own server.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use staffa_bucket::{Attempt, Bucket};
use staffa_model::{ErrorKind, LogId, RegionId, Result};

use super::head::{Head, LogState};
use super::record::{Batch, PART, SEAL, SEAL_BYTES, records};
use crate::{Manifest, layout};

const PARALLEL_REQUESTS: usize = 16;
/// Slots are read together until they come to this size, and split objects are written once they do.
const WORKING_BYTES: u64 = 16 << 20;

pub async fn state(bucket: &Bucket, log: LogId) -> Result<LogState> {
    Ok(Head::read(bucket, log).await?.0.state())
}

/// Freezes the log's floor. Its server stops when it next looks at its head.
pub async fn close(bucket: &Bucket, log: LogId) -> Result<()> {
    advance_to(bucket, log, LogState::Closing).await
}

/// Closes and seals the log, so that it acknowledges no more writes, and sorts its edits by region.
pub async fn split(bucket: &Bucket, log: LogId) -> Result<()> {
    advance_to(bucket, log, LogState::Split).await
}

async fn advance_to(bucket: &Bucket, log: LogId, goal: LogState) -> Result<()> {
    loop {
        let (head, version) = Head::read(bucket, log).await?;
        let next = match head.state() {
            state if state >= goal => return Ok(()),
            LogState::Open => Ok(head.next(LogState::Closing)),
            LogState::Closing => seal(bucket, log, &head).await,
            LogState::Sealed | LogState::Split => write_parts(bucket, log, &head).await,
        };
        match next {
            // Whoever wins, the next turn reads where the log stands.
            Ok(next) => drop(bucket.swap(&layout::head(log), next.encode_for(bucket), &version).await?),
            // A faster recoverer's cleaner may have deleted what this one was reading.
            Err(_) if Head::read(bucket, log).await?.0.version != head.version => {}
            Err(error) => return Err(error),
        }
    }
}

/// The size of each slot from `floor` on, as a hint.
async fn list_slots(bucket: &Bucket, log: LogId, floor: u64) -> Result<BTreeMap<u64, u64>> {
    let objects = bucket.list(&layout::log(log)).await?;
    let slots = objects.iter().filter_map(|object| Some((layout::slot_at(&object.location)?, object.size)));
    Ok(slots.filter(|&(slot, _)| slot >= floor).collect())
}

/// Puts the seal in the first slot that holds no batch.
async fn seal(bucket: &Bucket, log: LogId, head: &Head) -> Result<Head> {
    let listed = list_slots(bucket, log, head.floor).await?;
    let mut end = head.floor;
    while listed.get(&end).is_some_and(|&bytes| bytes > SEAL_BYTES) {
        end += 1;
    }
    // A batch beyond a gap was either never acknowledged, or says that the gap is a lost object.
    let mut acknowledged = 0;
    if let Some((&slot, _)) = listed.range(end..).rfind(|&(_, &bytes)| bytes > SEAL_BYTES) {
        acknowledged = read_batch(bucket, log, slot).await?.confirmed_slots;
    }
    let seal = SEAL.finish(SEAL.begin(bucket.env().unique_id()));
    loop {
        let path = layout::slot(log, end);
        let found = if end < acknowledged {
            bucket.get(&path).await?
        } else {
            match bucket.create(&path, seal.clone()).await? {
                Attempt::Won(_) => break,
                Attempt::Lost(Some((found, _))) => found,
                Attempt::Lost(None) => continue,
            }
        };
        if found.len() as u64 == SEAL_BYTES {
            SEAL.open(&path, found)?;
            break;
        }
        end += 1;
    }
    Ok(Head { end, ..head.next(LogState::Sealed) })
}

async fn read_batch(bucket: &Bucket, log: LogId, slot: u64) -> Result<Batch> {
    let path = layout::slot(log, slot);
    Batch::open(&path, slot, bucket.get(&path).await?)
}

/// Copies each region's unflushed records into objects of its own.
async fn write_parts(bucket: &Bucket, log: LogId, head: &Head) -> Result<Head> {
    let mut split = Head { split_attempt: bucket.env().random_u64(), ..head.next(LogState::Split) };
    let sizes = list_slots(bucket, log, head.floor).await?;
    let mut flushed = BTreeMap::new();
    let mut slots = head.floor..head.end;
    while !slots.is_empty() {
        let mut bytes = 0;
        let fits = |slot: &u64| {
            let has_room = bytes < WORKING_BYTES;
            bytes += sizes.get(slot).copied().unwrap_or_default();
            has_room
        };
        let end = slots.start + slots.clone().take_while(fits).count() as u64;
        let reads = stream::iter(slots.start..end).map(|slot| read_batch(bucket, log, slot));
        let mut batches = reads.buffered(PARALLEL_REQUESTS);
        slots.start = end;

        let mut parts = BTreeMap::new();
        while let Some(batch) = batches.try_next().await? {
            for record in records(&batch.records) {
                if let Entry::Vacant(unknown) = flushed.entry(record.region) {
                    unknown.insert(flushed_sequence(bucket, record.region).await);
                }
                if record.sequence > flushed[&record.region] {
                    parts.entry(record.region).or_insert_with(|| PART.begin(0)).extend_from_slice(record.bytes);
                }
            }
        }
        let mut writes = Vec::new();
        for (region, part) in parts {
            let count = split.split_parts.entry(region.0).or_default();
            let path = layout::split_part(log, split.split_attempt, region, *count);
            writes.push(async move { bucket.put(&path, PART.finish(part)).await });
            *count += 1;
        }
        stream::iter(writes).buffer_unordered(PARALLEL_REQUESTS).try_collect::<()>().await?;
    }
    Ok(split)
}

/// Edits up to this need no copy. Keeping too many is harmless, so an unreadable manifest stops nothing here.
async fn flushed_sequence(bucket: &Bucket, region: RegionId) -> u64 {
    match Manifest::read(bucket, region).await {
        Ok(manifest) if manifest.is_retired() => u64::MAX,
        Ok(manifest) => manifest.flushed_sequence,
        Err(_) => 0,
    }
}

/// A region's records in a log that has been split, in order, an object at a time.
pub(crate) async fn read_parts(
    bucket: &Bucket,
    log: LogId,
    region: RegionId,
) -> Result<impl Stream<Item = Result<Bytes>> + Send> {
    let (head, _) = Head::read(bucket, log).await?;
    if head.state() != LogState::Split {
        return Err(ErrorKind::Unavailable.error(format!("log {log} is not yet split")));
    }
    let read = move |part: u32| async move {
        let path = layout::split_part(log, head.split_attempt, region, part);
        PART.open(&path, bucket.get(&path).await?)
    };
    Ok(stream::iter(0..head.split_parts.get(&region.0).copied().unwrap_or(0)).then(read))
}

/// Deletes all of a split log but its head and seal, which go on fencing its server. No manifest may name the log.
pub async fn discard(bucket: &Bucket, log: LogId) -> Result<()> {
    let (head, _) = Head::read(bucket, log).await?;
    if head.state() != LogState::Split {
        return Err(ErrorKind::Internal.error(format!("log {log} cannot be discarded before it is split")));
    }
    let kept = [layout::head(log), layout::slot(log, head.end)];
    let paths = bucket.list(&layout::log(log)).await?.into_iter().map(|object| object.location);
    bucket.delete_many(paths.filter(|path| !kept.contains(path)).collect()).await
}
