//! Taking over a log whose server is dead, or only thought to be.
//!
//! Every step is safe to repeat, and to race with another recoverer and with the log's own server.

use std::collections::BTreeMap;
use std::ops::Range;

use staffa_bucket::{Attempt, Bucket, Version};
use staffa_env::Planted;
use staffa_model::{ErrorKind, LogId, Result};

use super::head::{Head, LeaseTerms, LogState};
use super::record::{Batch, SEAL, SEAL_BYTES};
use super::split;
use crate::layout;

/// A log's head, as it was read once.
pub struct Sighting {
    log: LogId,
    head: Head,
    version: Version,
}

impl Sighting {
    pub async fn of(bucket: &Bucket, log: LogId) -> Result<Self> {
        Head::read(bucket, log).await.map(|(head, version)| Self { log, head, version })
    }

    pub fn state(&self) -> LogState {
        self.head.state()
    }

    pub fn lease_terms(&self) -> LeaseTerms {
        self.head.lease_terms()
    }

    /// From the floor to the seal. The end means nothing until the log is sealed.
    pub fn slots(&self) -> Range<u64> {
        self.head.floor..self.head.end
    }

    /// The first slots of the rolls that count.
    pub fn rolls(&self) -> &[u64] {
        &self.head.rolls
    }

    /// Freezes the floor of an open log, unless its head has changed since. Returns whether it is certainly closed.
    pub async fn close(&self, bucket: &Bucket) -> Result<bool> {
        if self.state() > LogState::Open {
            return Ok(true);
        }
        let closing = self.head.next(LogState::Closing).encode_for(bucket);
        Ok(matches!(bucket.swap(&layout::head(self.log), closing, &self.version).await?, Attempt::Won(_)))
    }
}

pub async fn state(bucket: &Bucket, log: LogId) -> Result<LogState> {
    Ok(Sighting::of(bucket, log).await?.state())
}

/// Closes and seals the log, so that it acknowledges no more writes, and sorts its edits by region.
pub async fn split(bucket: &Bucket, log: LogId) -> Result<()> {
    loop {
        let (head, version) = Head::read(bucket, log).await?;
        let next = match head.state() {
            LogState::Open => Ok(head.next(LogState::Closing)),
            LogState::Closing => seal(bucket, log, &head).await,
            LogState::Sealed => split::write_parts(bucket, log, &head).await,
            LogState::Split => return Ok(()),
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
    if bucket.env().has_planted(Planted::SkipSeal) {
        return Ok(Head { end, ..head.next(LogState::Sealed) });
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

pub(super) async fn read_batch(bucket: &Bucket, log: LogId, slot: u64) -> Result<Batch> {
    let path = layout::slot(log, slot);
    Batch::open(&path, slot, bucket.get(&path).await?)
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
