//! Makes changes to the WALs durable, with one sync for all that came during the last.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use prost::Message;
use staffa_model::{Error, ErrorKind, JournalId, Result};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::disk::Disk;
use crate::metrics::Metrics;
use crate::ring::{Needed, Ring};
use crate::wals::{Record, Wals};

/// The payload of each group.
#[derive(Clone, PartialEq, Message)]
struct Group {
    #[prost(fixed64, tag = "1")]
    node: u64,
    #[prost(string, tag = "2")]
    cluster: String,
    #[prost(message, repeated, tag = "3")]
    records: Vec<Record>,
}

#[derive(Default)]
pub struct State {
    pub wals: Wals,
    /// Applied, and waiting for the next group.
    unwritten: Vec<Record>,
    unwritten_bytes: usize,
    /// How many groups have been started.
    groups: u64,
    syncing_since: Option<Instant>,
}

/// A record's place in the order of syncs.
#[must_use]
pub struct Ticket(u64);

pub struct Store {
    pub id: JournalId,
    pub max_bytes: usize,
    cluster: String,
    state: Mutex<State>,
    has_records: Notify,
    /// How many groups are synced, or why no more will be.
    synced: watch::Sender<Result<u64>>,
    ring: tokio::sync::Mutex<Ring>,
}

fn disk_failed(error: io::Error) -> Error {
    ErrorKind::Unavailable.error(format!("the journal's disk has failed: {error}"))
}

impl Store {
    /// A disk that is blank or damaged takes `new_id`, so that nobody takes what it lacks for never written.
    pub async fn open(disk: Arc<dyn Disk>, cluster: &str, new_id: JournalId, metrics: &Metrics) -> Result<Self> {
        let (mut wals, mut last, mut undecodable) = (Wals::default(), None, None);
        let replay = |payload: &[u8]| match Group::decode(payload) {
            Ok(group) => {
                group.records.iter().for_each(|record| wals.apply(record));
                last = Some((JournalId(group.node), group.cluster));
            }
            Err(error) => undecodable = Some(error.to_string()),
        };
        let (mut ring, damage) = Ring::open(disk, replay).await.map_err(disk_failed)?;
        let id = match (last, damage.or(undecodable)) {
            (Some((_, owner)), _) if owner != cluster => {
                let problem =
                    format!("it holds the journal of cluster {owner}, and the bucket holds cluster {cluster}");
                return Err(Error::invalid(format!("{problem}; correct --data, or give this node an empty --dir")));
            }
            (Some((id, _)), None) => id,
            (last, Some(damage)) => {
                let old_id = last.map(|(id, _)| tracing::field::display(id));
                tracing::error!(damage, old_id, %new_id, "the journal cannot be trusted, and goes on under a new id");
                metrics.damaged.set(1);
                new_id
            }
            (None, None) => new_id,
        };
        let group = Group { node: id.0, cluster: cluster.into(), records: wals.checkpoint(true) };
        ring.append(&group.encode_to_vec(), Needed::Nothing).await.map_err(disk_failed)?;
        ring.erase_damage().await.map_err(disk_failed)?;
        Ok(Self {
            id,
            max_bytes: ring.max_live_bytes(),
            cluster: group.cluster,
            state: Mutex::new(State { wals, ..State::default() }),
            has_records: Notify::new(),
            synced: watch::Sender::new(Ok(0)),
            ring: ring.into(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Applies the record at once. `Busy` if it has entries for which there is no room.
    pub fn log(&self, state: &mut State, record: Record) -> Result<Ticket> {
        let bytes = record.size_bytes();
        // Even a full journal takes what frees it. A stalled disk takes nothing.
        let held_bytes = if record.entries.is_empty() { 0 } else { state.wals.size_bytes() };
        if held_bytes + state.unwritten_bytes + bytes > self.max_bytes {
            if !record.entries.is_empty() {
                let _ = self.log(state, Record { entries: Vec::new(), ..record })?;
            }
            return Err(ErrorKind::Busy.error(format!("the journal is full; its limit is {} bytes", self.max_bytes)));
        }
        state.wals.apply(&record);
        state.unwritten.push(record);
        state.unwritten_bytes += bytes;
        self.has_records.notify_one();
        Ok(Ticket(state.groups + 1))
    }

    /// Every record that was logged before the ticket's is then synced too.
    pub async fn wait_until_synced(&self, Ticket(group): Ticket) -> Result<()> {
        let mut synced = self.synced.subscribe();
        let synced = synced.wait_for(|synced| !matches!(synced, Ok(count) if *count < group)).await;
        synced.map_err(|_| ErrorKind::Unavailable.error("the journal is closed"))?.clone().map(drop)
    }

    /// How long the sync in progress has taken.
    pub fn syncing_for(&self) -> Duration {
        self.lock().syncing_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Nothing is synced unless this is running. After a failed write, only opening the disk again tells what it holds.
    pub async fn run(&self, metrics: &Metrics) -> Error {
        let mut ring = self.ring.lock().await;
        loop {
            self.has_records.notified().await;
            let (started, needed) =
                (Instant::now(), if ring.is_checkpoint_due() { Needed::SinceLastCheckpoint } else { Needed::AsBefore });
            let (records, count) = {
                let state = &mut *self.lock();
                if state.unwritten.is_empty() {
                    continue;
                }
                let mut records = std::mem::take(&mut state.unwritten);
                if needed != Needed::AsBefore {
                    records.extend(state.wals.checkpoint(false));
                }
                (state.unwritten_bytes, state.groups, state.syncing_since) = (0, state.groups + 1, Some(started));
                metrics.held_bytes.set(state.wals.size_bytes() as i64);
                (records, state.groups)
            };
            let payload = Group { node: self.id.0, cluster: self.cluster.clone(), records }.encode_to_vec();
            if let Err(error) = ring.append(&payload, needed).await.map_err(disk_failed) {
                self.synced.send_modify(|synced| *synced = Err(error.clone()));
                return error;
            }
            self.synced.send_modify(|synced| *synced = Ok(count));
            self.lock().syncing_since = None;
            metrics.sync_seconds.observe(started.elapsed().as_secs_f64());
            metrics.written_bytes.inc_by(payload.len() as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::LogId;
    use staffa_model::journal::{Entry, Seal};

    use super::*;
    use crate::disk::memory::MemoryDisk;

    async fn open(disk: &Arc<MemoryDisk>, new_id: u64) -> Store {
        Store::open(disk.clone(), "ours", JournalId(new_id), &Metrics::new().unwrap()).await.unwrap()
    }

    async fn write(store: &Store, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let write = async {
            for record in records {
                let ticket = store.log(&mut store.lock(), record)?;
                store.wait_until_synced(ticket).await?;
            }
            Ok(())
        };
        let metrics = Metrics::new().unwrap();
        tokio::select! {
            error = store.run(&metrics) => Err(error),
            written = write => written,
        }
    }

    fn append(wal: u64, segment: u64, stored_segments: u64) -> Record {
        let entry = Entry { segment, last_sequence: segment + 1, records: vec![7; 5000].into(), ..Entry::default() };
        Record { stored_segments, entries: vec![entry], ..Record::of(LogId(wal)) }
    }

    fn segments(store: &Store, wal: u64) -> Vec<u64> {
        let page = store.lock().wals.page(Seal { wal: LogId(wal), first_segment: 0, after_sequence: 0 });
        page.into_iter().map(|entry| entry.segment).collect()
    }

    #[tokio::test]
    async fn old_entries_and_seals_outlast_many_laps_and_restarts() {
        let disk = MemoryDisk::holding(vec![0; 512 << 10]);
        let mut store = open(&disk, 1).await;
        write(&store, [append(1, 0, 0), append(1, 1, 0), Record { seals: true, ..Record::of(LogId(1)) }])
            .await
            .unwrap();
        let mut next = 1;
        for count in [1, 17, 35, 200, 90] {
            write(&store, (next..next + count).map(|segment| append(2, segment, segment))).await.unwrap();
            next += count;
            store = open(&disk, 2).await;
            assert_eq!(
                (store.id, segments(&store, 1), segments(&store, 2)),
                (JournalId(1), vec![0, 1], vec![next - 1])
            );
            assert!(store.lock().wals.get(LogId(1)).unwrap().is_sealed);
        }
    }

    #[tokio::test]
    async fn a_full_journal_refuses_entries_until_some_are_dropped() {
        let store = open(&MemoryDisk::holding(vec![0; 512 << 10]), 1).await;
        let refusal = write(&store, (0..20).map(|segment| append(1, segment, 0))).await.unwrap_err();
        assert_eq!((refusal.kind(), segments(&store, 1).len()), (ErrorKind::Busy, 12));
        // A refused append still says what can be dropped.
        write(&store, [append(1, 12, 12)]).await.unwrap_err();
        write(&store, [append(1, 12, 12)]).await.unwrap();
    }

    #[tokio::test]
    async fn a_damaged_disk_keeps_what_is_sound_under_a_new_id() {
        let disk = MemoryDisk::holding(vec![0; 512 << 10]);
        write(&open(&disk, 1).await, (0..3).map(|segment| append(1, segment, 0))).await.unwrap();
        disk.0.lock()[4096 + 8192 + 100] ^= 1;
        for new_id in [2, 3] {
            let store = open(&disk, new_id).await;
            assert_eq!((store.id, segments(&store, 1)), (JournalId(2), vec![0, 2]));
        }
    }

    #[tokio::test]
    async fn wide_damage_costs_the_id_once_if_it_is_needed_and_else_never() {
        for (from, id) in [(0, 2), (64 << 10, 1)] {
            let disk = MemoryDisk::holding(vec![0; 512 << 10]);
            open(&disk, 1).await;
            disk.0.lock()[from..].fill(0x5a);
            for segment in 0..30 {
                let store = open(&disk, 2 + segment).await;
                assert_eq!(store.id, JournalId(id));
                write(&store, [append(1, segment, segment)]).await.unwrap();
            }
        }
    }

    #[tokio::test]
    async fn the_disk_of_another_cluster_is_refused() {
        let disk = MemoryDisk::holding(vec![0; 512 << 10]);
        open(&disk, 1).await;
        let refusal = Store::open(disk.clone(), "theirs", JournalId(2), &Metrics::new().unwrap()).await.err().unwrap();
        assert!(refusal.message().starts_with("it holds the journal of cluster ours"), "{refusal}");
        assert_eq!(open(&disk, 2).await.id, JournalId(1));
    }
}
