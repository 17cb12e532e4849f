//! How far a WAL's writes have come.
//!
//! A write is *acknowledged* once a takeover would recover it: it can then be answered, read and flushed. It is *in the
//! bucket* once its segment and every earlier one are there, and only such a segment can be trimmed. The first mark is
//! never behind the second.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_model::{Error, ErrorKind, Result};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

/// A segment that is in the bucket and not yet trimmed.
#[derive(Clone)]
pub struct LiveSegment {
    pub number: u64,
    pub last_sequence: u64,
    /// Of its records.
    pub bytes: usize,
    /// A copy of a small one, until it is consolidated.
    pub object: Option<Bytes>,
}

#[derive(Default)]
pub struct Marks {
    pub acknowledged: u64,
    pub in_bucket: u64,
    /// Why writes are not advancing, and since when.
    pub stall: Option<(Error, Instant)>,
}

pub struct Progress {
    marks: watch::Sender<Marks>,
    /// Copies of the marks for readers, who take no lock.
    acknowledged: AtomicU64,
    in_bucket: AtomicU64,
    /// Every segment below this is in the bucket.
    stored_segments: watch::Sender<u64>,
    pub live_segments: Mutex<VecDeque<LiveSegment>>,
    /// Wakes the writers that a write stall holds back.
    room: Arc<Notify>,
}

impl Progress {
    pub fn new(room: Arc<Notify>) -> Self {
        let (marks, acknowledged, in_bucket, stored_segments, live_segments) = Default::default();
        Self { marks, acknowledged, in_bucket, stored_segments, live_segments, room }
    }

    #[inline]
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Ordering::Acquire)
    }

    #[inline]
    pub fn in_bucket(&self) -> u64 {
        self.in_bucket.load(Ordering::Acquire)
    }

    pub fn stored_segments(&self) -> watch::Receiver<u64> {
        self.stored_segments.subscribe()
    }

    /// For a writer that waits.
    pub fn subscribe(&self) -> watch::Receiver<Marks> {
        self.marks.subscribe()
    }

    pub fn waiting_writers(&self) -> usize {
        self.marks.receiver_count()
    }

    pub fn health(&self) -> Result<()> {
        self.marks.borrow().stall.as_ref().map_or(Ok(()), |(cause, _)| Err(cause.clone()))
    }

    pub fn stalled_since(&self) -> Option<Instant> {
        self.marks.borrow().stall.as_ref().map(|(_, since)| *since)
    }

    /// Every write up to `sequence` is durable.
    pub fn acknowledge(&self, sequence: u64) {
        self.acknowledged.fetch_max(sequence, Ordering::AcqRel);
        self.marks.send_modify(|marks| marks.acknowledged = marks.acknowledged.max(sequence));
    }

    /// The next segment is in the bucket, which also acknowledges its writes and ends a stall.
    pub fn note_in_bucket(&self, segment: LiveSegment) {
        let LiveSegment { number, last_sequence, .. } = segment;
        self.live_segments.lock().push_back(segment);
        self.acknowledged.fetch_max(last_sequence, Ordering::AcqRel);
        self.in_bucket.store(last_sequence, Ordering::Release);
        self.marks.send_modify(|marks| {
            *marks =
                Marks { acknowledged: marks.acknowledged.max(last_sequence), in_bucket: last_sequence, stall: None };
        });
        self.stored_segments.send_replace(number + 1);
        self.room.notify_waiters();
    }

    /// Fails the writes that are waiting, and new ones until another segment is stored. So the journal never holds
    /// more than a few seconds of writes.
    pub fn stall(&self, cause: &Error) {
        let cause = ErrorKind::Unavailable.error(format!("the WAL cannot be written: {cause}"));
        let since = self.stalled_since().unwrap_or_else(Instant::now);
        self.marks.send_modify(|marks| marks.stall = Some((cause, since)));
        self.room.notify_waiters();
    }
}
