//! A region server's settings.

use std::sync::Arc;
use std::time::Duration;

use staffa_model::Limits;
use staffa_storage::{DiskCache, JournalClient, ResidentBytes};
use tokio::runtime::Handle;

/// Each flush and compaction has an upload's buffers, which must fit in what the caches leave of the budget.
const BUDGET_PER_REWRITE_BYTES: usize = 512 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// For MemStores, the block cache and work in flight together.
    pub memory_bytes: usize,
    /// Only for a server that has its process to itself.
    pub resident_bytes: ResidentBytes,
    pub limits: Limits,
    /// A region is flushed when its MemStores reach this size, or sooner if memory is short.
    pub flush_bytes: usize,
    /// A region is flushed when its oldest unflushed edit is this old.
    pub flush_age: Duration,
    /// How many small files of like size start a minor compaction.
    pub compaction_threshold: usize,
    /// How long deleted and expired data may wait for a major compaction. Zero is for ever.
    pub major_compaction_period: Duration,
    pub max_wal_requests_per_second: u32,
    /// Past this many segments or bytes, the regions that pin the oldest segments are flushed.
    pub max_wal_segments: usize,
    pub max_wal_bytes: usize,
    /// How long the server answers after a renewal.
    pub lease: Duration,
    /// Whether every master knows this server through the coordinator, so that a lease is renewed there. If not, it
    /// is renewed by reading the WAL's manifest.
    pub is_coordinated: bool,
    pub disk_cache: Option<Arc<dyn DiskCache>>,
    /// How to reach journal nodes, in a cluster that can have them.
    pub journal: Option<Arc<dyn JournalClient>>,
    /// Where flushes and compactions run, if not on the threads that answer requests.
    pub background: Option<Handle>,
}

impl Config {
    pub fn new(memory_bytes: usize) -> Self {
        Self {
            memory_bytes,
            resident_bytes: || None,
            limits: Limits::default(),
            flush_bytes: 128 << 20,
            flush_age: Duration::from_secs(3600),
            compaction_threshold: 4,
            major_compaction_period: Duration::from_secs(7 * 86_400),
            max_wal_requests_per_second: 1000,
            max_wal_segments: 20_000,
            max_wal_bytes: memory_bytes / 2,
            lease: Duration::from_secs(3),
            is_coordinated: false,
            disk_cache: None,
            journal: None,
            background: None,
        }
    }

    /// How many compactions run at once, and how many large flushes. Together they can use every background thread.
    pub(crate) fn parallel_rewrites(&self) -> u32 {
        let threads = self.background.as_ref().map_or(0, |threads| threads.metrics().num_workers());
        (threads / 2).min(self.memory_bytes / BUDGET_PER_REWRITE_BYTES).max(2) as u32
    }

    /// For a server of a cluster. Its WAL is shorter, since a failover waits for it to be read.
    pub fn coordinated(memory_bytes: usize) -> Self {
        Self { is_coordinated: true, max_wal_bytes: (memory_bytes / 2).min(128 << 20), ..Self::new(memory_bytes) }
    }
}
