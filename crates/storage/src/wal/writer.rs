//! The WAL that a server is writing.

use std::sync::Arc;
use std::time::Duration;

use staffa_bucket::Bucket;
use staffa_model::{Error, ErrorKind, LogId, RegionId, Result};
use tokio::sync::Notify;

use super::manifest::LeaseTerms;
use super::owner::ManifestOwner;
use super::progress::{Marks, Progress};
use super::queue::BatchQueue;
use crate::format::wal_record::Edit;

pub struct Wal {
    pub(super) queue: BatchQueue,
    pub(super) progress: Progress,
    pub manifest: ManifestOwner,
}

impl Wal {
    /// Starts a WAL under a new id. `room` is notified whenever writes advance or stall.
    pub async fn create(bucket: Bucket, terms: LeaseTerms, room: Arc<Notify>) -> Result<Self> {
        let manifest = ManifestOwner::create(bucket, terms).await?;
        Ok(Self { queue: BatchQueue::default(), progress: Progress::new(room), manifest })
    }

    pub fn id(&self) -> LogId {
        self.manifest.wal
    }

    /// Returns the write's sequence number.
    pub fn append(&self, region: RegionId, clock_ms: i64, edits: &[Edit<'_>]) -> u64 {
        self.queue.append(region, clock_ms, edits)
    }

    /// Makes every later sequence number higher than `sequence`.
    pub fn skip_past(&self, sequence: u64) {
        self.queue.skip_past(sequence);
    }

    /// Every write up to this sequence number is durable.
    #[inline]
    pub fn acknowledged(&self) -> u64 {
        self.progress.acknowledged()
    }

    /// Every write up to this sequence number is in the bucket.
    #[inline]
    pub fn in_bucket(&self) -> u64 {
        self.progress.in_bucket()
    }

    /// Of the writes that are not yet in the bucket.
    pub fn unstored_bytes(&self) -> usize {
        self.queue.unstored_bytes()
    }

    /// After an error, the write may still become durable.
    pub async fn wait_until_acknowledged(&self, sequence: u64) -> Result<()> {
        if self.acknowledged() >= sequence {
            return Ok(());
        }
        self.wait_until(|marks| marks.acknowledged >= sequence).await
    }

    /// For a write that must outlast any loss of disks, or that a reader of the bucket alone must see.
    pub async fn wait_until_in_bucket(&self, sequence: u64) -> Result<()> {
        if self.in_bucket() >= sequence {
            return Ok(());
        }
        self.queue.hurry(sequence);
        self.wait_until(|marks| marks.in_bucket >= sequence).await
    }

    /// Waits through any stall until every write so far is in the bucket, and returns how many segments then are.
    pub(super) async fn upload_all(&self) -> u64 {
        let (sequence, mut stored_segments) = (self.queue.last_logged(), self.progress.stored_segments());
        self.queue.hurry(sequence);
        stored_segments.wait_for(|_| self.in_bucket() >= sequence).await.map_or(0, |count| *count)
    }

    async fn wait_until(&self, is_done: impl Fn(&Marks) -> bool) -> Result<()> {
        let mut marks = self.progress.subscribe();
        self.queue.note_waiting(self.progress.waiting_writers());
        match marks.wait_for(|marks| is_done(marks) || marks.stall.is_some()).await.as_deref() {
            Ok(marks @ Marks { stall: Some((cause, _)), .. }) if !is_done(marks) => Err(cause.clone()),
            Ok(_) => Ok(()),
            Err(_) => Err(ErrorKind::Unavailable.error("the WAL is closed")),
        }
    }

    /// Fails while writes are not becoming durable.
    pub fn health(&self) -> Result<()> {
        self.progress.health()
    }

    pub fn stalled_for(&self) -> Option<Duration> {
        self.progress.stalled_since().map(|since| since.elapsed())
    }

    /// Fails the writes that are waiting.
    pub fn stall(&self, cause: &Error) {
        self.progress.stall(cause);
    }

    /// How many segments and bytes a takeover would have to read.
    pub fn live_size(&self) -> (usize, usize) {
        let live = self.progress.live_segments.lock();
        (live.len(), live.iter().map(|segment| segment.bytes).sum())
    }

    /// The sequence number that ends the older half of the live segments.
    pub fn midpoint(&self) -> u64 {
        let live = self.progress.live_segments.lock();
        live.get(live.len() / 2).map_or(0, |segment| segment.last_sequence)
    }

    /// Deletes the segments that hold nothing above `flushed`. Not to be dropped half way.
    pub async fn trim(&self, flushed: u64) -> Result<()> {
        self.manifest.trim(&self.progress, flushed).await
    }
}
