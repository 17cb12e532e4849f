//! What a WAL's own server does to its manifest. Each call is `Fenced` once a takeover has begun.

use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use staffa_bucket::{Attempt, Bucket, Path, Version};
use staffa_model::{JournalNode, LogId, Result};
use tokio::sync::Mutex;

use super::manifest::{LeaseTerms, WalManifest, WalState, taken_over};
use super::progress::{LiveSegment, Progress};
use super::reader::read_batch;
use crate::format::layout;
use crate::format::wal_record::{Batch, PART};

const PARALLEL_READS: usize = 8;
const MIN_CONSOLIDATED_SEGMENTS: usize = 128;
const MAX_CONSOLIDATED_SEGMENTS: usize = 4096;
const MAX_CONSOLIDATED_BYTES: usize = 8 << 20;

pub struct ManifestOwner {
    pub wal: LogId,
    bucket: Bucket,
    /// Held across a compare-and-swap, so that only one is in flight.
    stored: Mutex<(WalManifest, Version)>,
    /// Objects that the manifest no longer counts, and that are still to be deleted. Held for a whole trim.
    garbage: Mutex<Vec<Path>>,
}

impl ManifestOwner {
    /// Stores the first manifest of a WAL with a new id.
    pub async fn create(bucket: Bucket, terms: LeaseTerms) -> Result<Self> {
        let manifest = WalManifest::first(terms);
        loop {
            // The time comes first only so that listings are in order; the create is what makes the id unique.
            let wal = LogId((bucket.env().now_ms() as u64) << 20 | bucket.env().random_u64() >> 44);
            if let Attempt::Won(version) =
                bucket.create(&layout::wal_manifest(wal), manifest.encode_for(&bucket)).await?
            {
                return Ok(Self { wal, bucket, stored: Mutex::new((manifest, version)), garbage: Mutex::default() });
            }
        }
    }

    /// Deletes the segments that hold nothing above `flushed`, and consolidates a long run of small ones.
    ///
    /// Not to be dropped half way.
    pub async fn trim(&self, progress: &Progress, flushed: u64) -> Result<()> {
        let mut garbage = self.garbage.lock().await;
        // The manifest is not held meanwhile, since regaining a lease needs it. Only a trim changes what is read here.
        let WalManifest { low_water_mark: old_mark, mut consolidated, .. } = self.stored.lock().await.0.clone();
        let (freed, first_needed, loose) = {
            let live = progress.live_segments.lock();
            let freed = live.partition_point(|segment| segment.last_sequence <= flushed);
            let first_needed = live.get(freed).map(|it| it.number).or(live.back().map(|it| it.number + 1));
            let loose = live.range(freed.max(live.partition_point(|segment| segment.number < old_mark))..);
            (
                freed,
                first_needed.unwrap_or(old_mark),
                loose.take(MAX_CONSOLIDATED_SEGMENTS).cloned().collect::<Vec<_>>(),
            )
        };
        let ends = consolidated.iter().skip(1).chain([&old_mark]).take(consolidated.len());
        let spent_count = ends.filter(|&&end| end <= first_needed).count();
        let spent: Vec<u64> = consolidated.drain(..spent_count).collect();
        let mut low_water_mark = old_mark.max(first_needed);
        if let Some(copied) = self.consolidate(&loose).await? {
            consolidated.push(copied.start);
            low_water_mark = copied.end;
        }

        if low_water_mark > old_mark || !spent.is_empty() {
            self.update(|next| WalManifest { low_water_mark, consolidated, ..next }).await?;
            garbage.extend((old_mark..low_water_mark).map(|number| layout::segment(self.wal, number)));
            garbage.extend(spent.into_iter().map(|first| layout::consolidated_segment(self.wal, first)));
        }
        {
            let mut live = progress.live_segments.lock();
            live.drain(..freed);
            live.iter_mut().take_while(|it| it.number < low_water_mark).for_each(|segment| segment.object = None);
        }
        self.bucket.delete_many(garbage.clone()).await?;
        garbage.clear();
        Ok(())
    }

    /// Copies many segments into one object, since a takeover's time on S3 goes by requests. Returns those copied.
    async fn consolidate(&self, segments: &[LiveSegment]) -> Result<Option<Range<u64>>> {
        let mut bytes = 0;
        let fitting = segments.iter().take_while(|segment| {
            bytes += segment.bytes;
            bytes <= MAX_CONSOLIDATED_BYTES
        });
        let segments = &segments[..fitting.count()];
        if segments.len() < MIN_CONSOLIDATED_SEGMENTS || self.bucket.is_exclusive() {
            return Ok(None);
        }
        let mut joined = PART.begin(0);
        let read = |LiveSegment { number, object, .. }| async move {
            match object {
                Some(object) => Batch::open(&layout::segment(self.wal, number), number, object),
                None => read_batch(&self.bucket, self.wal, number).await,
            }
        };
        let mut batches = stream::iter(segments.to_vec()).map(read).buffered(PARALLEL_READS);
        while let Some(batch) = batches.try_next().await? {
            joined.extend_from_slice(&batch.records);
        }
        let (first, object) = (segments[0].number, PART.finish(joined));
        // It is sent until it is stored. A shorter one of the same name, given up on, could otherwise arrive after it.
        let path = layout::consolidated_segment(self.wal, first);
        let mut backoff = self.bucket.env().backoff(Duration::from_millis(20), Duration::from_secs(1));
        while self.bucket.put(&path, object.clone()).await.is_err() {
            backoff.wait().await;
        }
        Ok(Some(first..first + segments.len() as u64))
    }

    /// Defeats a takeover that has read the last version. Not to be dropped half way.
    pub async fn bump_version(&self) -> Result<()> {
        self.update(|next| next).await
    }

    /// Every write that the last members were sent must be in the `stored_segments`. Not to be dropped half way.
    pub async fn set_members(&self, members: &[JournalNode], stored_segments: u64) -> Result<()> {
        let members = members.iter().cloned().map(Into::into).collect();
        self.update(|next| WalManifest { members, members_since: stored_segments, ..next }).await
    }

    pub async fn check_open(&self) -> Result<()> {
        match WalManifest::read(&self.bucket, self.wal).await?.0.state() {
            WalState::Open => Ok(()),
            _ => Err(taken_over(self.wal)),
        }
    }

    async fn update(&self, change: impl FnOnce(WalManifest) -> WalManifest) -> Result<()> {
        let mut stored = self.stored.lock().await;
        let next = change(stored.0.next(WalState::Open));
        let (path, object) = (layout::wal_manifest(self.wal), next.encode_for(&self.bucket));
        let version = self.bucket.compare_and_swap_until_decided(&path, object, &stored.1).await;
        *stored = (next, version.ok_or_else(|| taken_over(self.wal))?);
        Ok(())
    }
}
