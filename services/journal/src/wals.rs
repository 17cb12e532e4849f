//! What a node holds of each WAL, in memory. It changes only by [`Record`]s, so replaying those rebuilds it.

use std::collections::BTreeMap;

use staffa_model::LogId;
use staffa_model::journal::{Entry, Seal, one_message};
use tokio::time::Instant;

/// More than an entry or a record takes on the disk, beyond the writes in it.
const OVERHEAD_BYTES: usize = 64;

/// One change to one WAL. It is safe to repeat.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Record {
    #[prost(fixed64, tag = "1")]
    pub wal: u64,
    /// Drops the entries of the segments below this.
    #[prost(uint64, tag = "2")]
    pub stored_segments: u64,
    #[prost(message, repeated, tag = "3")]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = "4")]
    pub seals: bool,
    /// Drops the WAL, with its seal.
    #[prost(bool, tag = "5")]
    pub forgets: bool,
}

impl Record {
    pub fn of(wal: LogId) -> Self {
        Self { wal: wal.0, ..Self::default() }
    }

    pub fn size_bytes(&self) -> usize {
        OVERHEAD_BYTES + self.entries.iter().map(size_of_entry).sum::<usize>()
    }
}

fn size_of_entry(entry: &Entry) -> usize {
    OVERHEAD_BYTES + entry.records.len()
}

pub struct HeldWal {
    /// By last sequence number, each with the count of checkpoints when it was last written.
    entries: BTreeMap<u64, (Entry, u64)>,
    stored_segments: u64,
    pub is_sealed: bool,
    pub changed: Instant,
}

impl HeldWal {
    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }
}

#[derive(Default)]
pub struct Wals {
    held: BTreeMap<LogId, HeldWal>,
    entry_bytes: usize,
    checkpoints: u64,
}

impl Wals {
    pub fn get(&self, wal: LogId) -> Option<&HeldWal> {
        self.held.get(&wal)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (LogId, &HeldWal)> {
        self.held.iter().map(|(&wal, held)| (wal, held))
    }

    /// More than a checkpoint of everything would take.
    pub fn size_bytes(&self) -> usize {
        self.entry_bytes + OVERHEAD_BYTES * self.held.len()
    }

    pub fn apply(&mut self, record: &Record) {
        let (wal, changed) = (LogId(record.wal), Instant::now());
        let new = || HeldWal { entries: BTreeMap::new(), stored_segments: 0, is_sealed: false, changed };
        let held = self.held.entry(wal).or_insert_with(new);
        held.stored_segments = if record.forgets { u64::MAX } else { held.stored_segments.max(record.stored_segments) };
        (held.is_sealed, held.changed) = (held.is_sealed || record.seals, changed);
        for entry in &record.entries {
            if held.entries.insert(entry.last_sequence, (entry.clone(), self.checkpoints)).is_none() {
                self.entry_bytes += size_of_entry(entry);
            }
        }
        while let Some(first) = held.entries.first_entry().filter(|first| first.get().0.segment < held.stored_segments)
        {
            self.entry_bytes -= size_of_entry(&first.remove().0);
        }
        if record.forgets {
            self.held.remove(&wal);
        }
    }

    pub fn page(&self, seal: Seal) -> Vec<Entry> {
        let later = self.held.get(&seal.wal).into_iter().flat_map(|held| held.entries.range(seal.after_sequence..));
        let is_wanted =
            |entry: &&Entry| entry.last_sequence > seal.after_sequence && entry.segment >= seal.first_segment;
        one_message(later.map(|(_, (entry, _))| entry).filter(is_wanted))
    }

    /// The records that repeat every seal, and `all` entries or those that were last written before the last checkpoint.
    pub fn checkpoint(&mut self, all: bool) -> Vec<Record> {
        let (last, mut records) = (self.checkpoints, Vec::new());
        self.checkpoints += 1;
        for (&wal, held) in &mut self.held {
            let mut record = Record { stored_segments: held.stored_segments, seals: held.is_sealed, ..Record::of(wal) };
            for (entry, written) in held.entries.values_mut().filter(|(_, written)| all || *written < last) {
                record.entries.push(entry.clone());
                *written = self.checkpoints;
            }
            records.push(record);
        }
        records
    }
}
