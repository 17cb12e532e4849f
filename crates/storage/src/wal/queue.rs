//! Writes that have their sequence numbers, gathered in batches for the bucket and in entries for the journal.
//!
//! Writers that have just been answered are likely to write again. If the next batch went at once it would miss them,
//! and they would split into two groups that take turns, at twice the requests. So where several were waiting, a batch
//! waits a moment until as many are again. A lone writer never waits.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use staffa_model::RegionId;
use staffa_model::journal::{Entry, MESSAGE_BYTES};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::format::wal_record::{self, BATCH_HEADER_BYTES, Edit};

/// A batch takes no more writes once it is this large.
pub const BATCH_BYTES: usize = 4 << 20;
/// A batch this large does not wait for the one before.
const EAGER_BYTES: usize = 1 << 20;
/// The longest that a batch is held back while the journal makes its writes durable.
const MAX_DEFERRAL: Duration = Duration::from_secs(1);

pub struct QueuedBatch {
    /// The segment that it becomes.
    pub number: u64,
    /// Room for a header, and then the records.
    pub buffer: Vec<u8>,
    first_sequence: u64,
    pub last_sequence: u64,
    opened: Instant,
}

/// An entry that can still grow.
struct OpenEntry {
    entry: Entry,
    records: Vec<u8>,
}

#[derive(Default)]
struct Batches {
    queued: VecDeque<QueuedBatch>,
    next_number: u64,
    last_sequence: u64,
    /// Of the last write. Numbers can be skipped.
    last_logged: u64,
    /// The size of the last batch, as a guess at the next.
    usual_bytes: usize,
    /// A copy of the writes that the journal has not taken. None while it has no members.
    entries: Option<Vec<OpenEntry>>,
    /// While this is set, a batch is held back until it has this many bytes.
    deferred_bytes: Option<usize>,
    /// No batch with a write up to this one is held back.
    urgent_sequence: u64,
}

impl Batches {
    fn open_batch(&mut self) -> QueuedBatch {
        let mut buffer = Vec::with_capacity(self.usual_bytes);
        buffer.resize(BATCH_HEADER_BYTES, 0);
        self.next_number += 1;
        let (number, first_sequence) = (self.next_number - 1, self.last_sequence);
        QueuedBatch { number, buffer, first_sequence, last_sequence: first_sequence, opened: Instant::now() }
    }

    /// Copies the record that starts at `at` and ends the batch. Returns whether it is the journal's first new work.
    fn copy_for_journal(&mut self, batch: &QueuedBatch, at: usize) -> bool {
        // A record this large fills its batch, which then goes to the bucket at once.
        let record = &batch.buffer[at..];
        let Some(entries) = self.entries.as_mut().filter(|_| record.len() < MESSAGE_BYTES) else { return false };
        let was_empty = entries.is_empty();
        let mut open = entries.pop_if(|open| open.entry.segment == batch.number).unwrap_or_else(|| {
            let (segment, starts_segment, previous_sequence) =
                (batch.number, at == BATCH_HEADER_BYTES, self.last_logged);
            OpenEntry {
                entry: Entry { segment, starts_segment, previous_sequence, ..Entry::default() },
                records: Vec::new(),
            }
        });
        open.entry.last_sequence = batch.last_sequence;
        open.records.extend_from_slice(record);
        entries.push(open);
        was_empty
    }

    fn deferred_until(&self, batch: &QueuedBatch) -> Option<Instant> {
        let is_deferred = batch.buffer.len() < self.deferred_bytes? && batch.first_sequence > self.urgent_sequence;
        is_deferred.then(|| batch.opened + MAX_DEFERRAL)
    }
}

#[derive(Default)]
pub struct BatchQueue {
    batches: Mutex<Batches>,
    /// Wakes the task that writes to the bucket.
    changed: Notify,
    /// Wakes the task that writes to the journal.
    has_entries: Notify,
    /// How many waiting writers the next batch would like to have; 0 once it has them.
    expected_writers: AtomicUsize,
    /// Of the records that are queued or on their way to the bucket.
    unstored_bytes: AtomicUsize,
}

impl BatchQueue {
    /// Gives a write the next sequence number and a place in the open batch, in one step.
    pub fn append(&self, region: RegionId, clock_ms: i64, edits: &[Edit<'_>]) -> u64 {
        let mut batches = self.batches.lock();
        batches.last_sequence += 1;
        let sequence = batches.last_sequence;
        let open = batches.queued.pop_back_if(|batch| batch.buffer.len() < BATCH_BYTES);
        let mut batch = open.unwrap_or_else(|| batches.open_batch());
        let before = batch.buffer.len();
        wal_record::append(&mut batch.buffer, region, sequence, clock_ms, edits);
        let after = batch.buffer.len();
        batch.last_sequence = sequence;
        let wakes_journal = batches.copy_for_journal(&batch, before);
        batches.last_logged = sequence;
        batches.queued.push_back(batch);
        self.unstored_bytes.fetch_add(after - before, Ordering::Relaxed);
        let has_passed = |bytes: usize| before < bytes && after >= bytes;
        let is_due = has_passed(EAGER_BYTES) || batches.deferred_bytes.is_some_and(has_passed);
        drop(batches);

        if wakes_journal {
            self.has_entries.notify_one();
        }
        if before == BATCH_HEADER_BYTES || is_due {
            self.changed.notify_one();
        }
        sequence
    }

    /// Makes every later sequence number higher than `sequence`.
    pub fn skip_past(&self, sequence: u64) {
        let mut batches = self.batches.lock();
        batches.last_sequence = batches.last_sequence.max(sequence);
    }

    /// The sequence number of the last write.
    pub fn last_logged(&self) -> u64 {
        self.batches.lock().last_logged
    }

    pub fn unstored_bytes(&self) -> usize {
        self.unstored_bytes.load(Ordering::Relaxed)
    }

    /// For when `bytes` of records have reached the bucket, and `writers` were waiting.
    pub fn note_stored(&self, bytes: usize, writers: usize) {
        self.unstored_bytes.fetch_sub(bytes, Ordering::Relaxed);
        self.expected_writers.store(if writers > 1 { writers } else { 0 }, Ordering::Relaxed);
    }

    pub fn note_waiting(&self, writers: usize) {
        if (1..=writers).contains(&self.expected_writers.load(Ordering::Relaxed)) {
            self.expected_writers.store(0, Ordering::Relaxed);
            self.changed.notify_one();
        }
    }

    /// Returns when there is a batch that is not deferred, and is large or has waited `until`. If the sink `is_idle`,
    /// it also returns once the expected writers are back.
    pub async fn wait_for_batch(&self, is_idle: bool, until: Instant) {
        loop {
            let has_gathered = is_idle && self.expected_writers.load(Ordering::Relaxed) == 0;
            let waits_until = {
                let batches = self.batches.lock();
                batches.queued.front().map(|batch| {
                    let gathers = batch.buffer.len() < EAGER_BYTES && !has_gathered;
                    batches.deferred_until(batch).or(gathers.then_some(until))
                })
            };
            match waits_until {
                None => self.changed.notified().await,
                Some(Some(until)) if Instant::now() < until => {
                    let _or_its_time_has_come = timeout_at(until, self.changed.notified()).await;
                }
                Some(_) => return,
            }
        }
    }

    pub fn take(&self) -> Option<QueuedBatch> {
        let mut batches = self.batches.lock();
        let batch = batches.queued.pop_front()?;
        batches.usual_bytes = batch.buffer.len().min(BATCH_BYTES) * 5 / 4;
        Some(batch)
    }

    /// Holds each batch back for a second, or until it has `bytes`. With None, batches go as they come.
    pub fn defer(&self, bytes: Option<usize>) {
        self.batches.lock().deferred_bytes = bytes;
        self.changed.notify_one();
    }

    /// Lets the writes up to `sequence` go to the bucket now.
    pub fn hurry(&self, sequence: u64) {
        let mut batches = self.batches.lock();
        batches.urgent_sequence = batches.urgent_sequence.max(sequence);
        if batches.deferred_bytes.is_some() {
            self.changed.notify_one();
        }
    }

    /// Copies each write from now on for the journal. The earlier ones go to the bucket without delay.
    pub fn start_entries(&self) {
        let mut batches = self.batches.lock();
        (batches.entries, batches.urgent_sequence) = (Some(Vec::new()), batches.last_logged);
    }

    pub fn stop_entries(&self) {
        self.batches.lock().entries = None;
        self.defer(None);
    }

    /// It may also return when there are none.
    pub async fn wait_for_entries(&self) {
        self.has_entries.notified().await;
    }

    pub fn take_entries(&self) -> impl Iterator<Item = Entry> {
        let taken = self.batches.lock().entries.as_mut().map(std::mem::take).unwrap_or_default();
        taken.into_iter().map(|OpenEntry { entry, records }| Entry { records: records.into(), ..entry })
    }
}
