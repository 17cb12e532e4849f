//! Group commit to the bucket: each batch becomes the next segment, and segments are acknowledged in order.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use staffa_bucket::{Attempt, Bucket, Path};
use staffa_model::{Error, ErrorKind, LogId, Result};
use tokio::time::{Instant, sleep, sleep_until};

use super::manifest::taken_over;
use super::progress::{LiveSegment, Progress};
use super::queue::QueuedBatch;
use super::writer::Wal;
use crate::format::layout;
use crate::format::wal_record::{BATCH_HEADER_BYTES, Batch};
use crate::metrics::WalMetrics;

const MAX_IN_FLIGHT: usize = 8;
/// A small batch waits at least this long for the one before, and fills meanwhile.
const OVERLAP_AFTER: Duration = Duration::from_millis(25);
/// The longest that a batch waits for writers to come back.
const MAX_GATHERING: Duration = Duration::from_millis(10);
/// The cap on requests is an average over this long.
const BURST: Duration = Duration::from_millis(100);
/// A batch this small stays in memory until it is consolidated; a larger one is read back.
const KEPT_BATCH_BYTES: usize = 16 << 10;
const MIN_HEDGE_AFTER: Duration = Duration::from_millis(50);
/// A segment that takes this long counts as a stall, though its request goes on.
const STALL_AFTER: Duration = Duration::from_secs(10);

pub struct BucketSink {
    pub bucket: Bucket,
    pub wal: LogId,
    pub max_requests_per_second: u32,
    pub metrics: WalMetrics,
}

impl BucketSink {
    /// Nothing reaches the bucket unless this is running. It returns if the WAL is taken over.
    pub async fn run(&self, Wal { queue, progress, .. }: &Wal) -> Error {
        let spacing = Duration::from_secs(1) / self.max_requests_per_second.max(1);
        let mut in_flight = FuturesOrdered::new();
        let (mut last_sent, mut paid_until) = (Instant::now(), Instant::now());
        let (mut usual_time, mut gather_until) = (Duration::ZERO, Instant::now());
        loop {
            let busy = in_flight.len();
            // On a slow bucket, the requests in flight are spread evenly over the time that one takes.
            let overlap_after = OVERLAP_AFTER.max(usual_time / MAX_IN_FLIGHT as u32);
            let due = async {
                queue.wait_for_batch(busy == 0, if busy == 0 { gather_until } else { last_sent + overlap_after }).await;
                match paid_until.checked_sub(BURST).filter(|&allowed| allowed > Instant::now()) {
                    Some(allowed) => sleep_until(allowed).await,
                    // Writes that arrived together get into one batch.
                    None => tokio::task::yield_now().await,
                }
            };
            tokio::select! {
                biased;
                Some(stored) = in_flight.next() => {
                    let (segment, time): (LiveSegment, Duration) = match stored {
                        Ok(stored) => stored,
                        Err(error) => return error,
                    };
                    usual_time = (usual_time * 7 + time) / 8;
                    gather_until = Instant::now() + usual_time.min(MAX_GATHERING);
                    if progress.health().is_err() {
                        tracing::info!("the WAL can be written again");
                    }
                    queue.note_stored(segment.bytes, progress.waiting_writers());
                    progress.note_in_bucket(segment);
                }
                () = due, if busy < MAX_IN_FLIGHT => {
                    let Some(QueuedBatch { number, buffer, last_sequence, .. }) = queue.take() else { continue };
                    let bytes = buffer.len() - BATCH_HEADER_BYTES;
                    let object = Batch::seal(buffer, self.bucket.env().unique_id(), number, number - busy as u64);
                    let is_kept = bytes <= KEPT_BATCH_BYTES && !self.bucket.is_exclusive();
                    let copy = is_kept.then(|| Bytes::copy_from_slice(&object));
                    let segment = LiveSegment { number, last_sequence, bytes, object: copy };
                    in_flight.push_back(self.send(progress, segment, object, MIN_HEDGE_AFTER.max(usual_time * 4)));
                    last_sent = Instant::now();
                    paid_until = paid_until.max(last_sent) + spacing;
                }
            }
        }
    }

    /// Sends the same bytes until they are stored or the number is another's: a segment is never skipped.
    async fn send(
        &self,
        progress: &Progress,
        segment: LiveSegment,
        object: Bytes,
        hedge_after: Duration,
    ) -> Result<(LiveSegment, Duration)> {
        let path = layout::segment(self.wal, segment.number);
        let mut backoff = self.bucket.env().backoff(Duration::from_millis(20), Duration::from_millis(500));
        loop {
            let started = Instant::now();
            match self.create_hedged(progress, &path, &object, hedge_after).await {
                Ok(Attempt::Won(_)) => {
                    self.metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
                    self.metrics.written_bytes.inc_by(object.len() as u64);
                    return Ok((segment, started.elapsed()));
                }
                Ok(Attempt::Lost(_)) => return Err(taken_over(self.wal)),
                Err(error) => {
                    if progress.health().is_ok() {
                        tracing::warn!(%error, "the WAL cannot be written; writes fail until it can");
                    }
                    progress.stall(&error);
                }
            }
            backoff.wait().await;
        }
    }

    async fn create_hedged(
        &self,
        progress: &Progress,
        path: &Path,
        object: &Bytes,
        hedge_after: Duration,
    ) -> Result<Attempt> {
        let mut first = pin!(self.bucket.create(path, object.clone()));
        let hedge = async {
            // A second request to a slow local disk would only queue behind the first.
            if self.bucket.is_exclusive() {
                std::future::pending::<()>().await;
            }
            sleep(hedge_after).await;
            self.bucket.create(path, object.clone()).await
        };
        let watchdog = async {
            sleep(STALL_AFTER).await;
            progress.stall(&ErrorKind::Unavailable.error(format!("the bucket has not answered for {STALL_AFTER:?}")));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = &mut first => result,
            Ok(attempt) = hedge => Ok(attempt),
            never = watchdog => never,
        }
    }
}
