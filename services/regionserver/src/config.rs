//! A region server's settings.

use std::time::Duration;

use staffa_model::Limits;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// For MemStores, the block cache and work in flight together.
    pub memory_bytes: usize,
    pub limits: Limits,
    /// A region is flushed when its MemStores reach this size, or sooner if memory is short.
    pub flush_bytes: usize,
    /// A region is flushed when its oldest unflushed edit is this old.
    pub flush_age: Duration,
    /// How many files of like size start a minor compaction.
    pub compaction_threshold: usize,
    /// How long deleted and expired data may wait for a major compaction. Zero is for ever.
    pub major_compaction_period: Duration,
    pub max_log_requests_per_second: u32,
    /// Past this many slots, or half the memory budget in bytes, the regions that pin the oldest slots are flushed.
    pub max_log_slots: usize,
    /// On a shared bucket, how long the server answers after it last saw its log open.
    pub lease: Duration,
}

impl Config {
    pub fn new(memory_bytes: usize) -> Self {
        Self {
            memory_bytes,
            limits: Limits::default(),
            flush_bytes: 128 << 20,
            flush_age: Duration::from_secs(3600),
            compaction_threshold: 4,
            major_compaction_period: Duration::from_secs(7 * 86_400),
            max_log_requests_per_second: 1000,
            max_log_slots: 20_000,
            lease: Duration::from_secs(3),
        }
    }
}
