//! Shares one budget between MemStores, the block cache and work in flight.
//!
//! The cache takes whatever the MemStores leave, so a server that only reads caches most of its budget. What the
//! allocator keeps besides cannot be counted, so the cache also gives way as the process's resident memory nears the budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::storefile::BlockSource;

/// The cache is resized in steps of this share of the budget.
const STEPS: usize = 64;
/// The program and its buffers take this much however small the budget is, so shrinking the cache would not help.
const FIXED_BYTES: usize = 128 << 20;
/// What was withheld returns by this share of the budget a second.
const RETURN_STEPS: usize = 256;

/// Gives the process's resident memory, where that can be known.
pub type ResidentBytes = fn() -> Option<usize>;

pub struct Memory {
    budget: usize,
    memstore_bytes: AtomicUsize,
    resident_bytes: ResidentBytes,
    /// Taken from the cache. At most a quarter of the budget.
    withheld_bytes: AtomicUsize,
    source: Arc<BlockSource>,
    /// Wakes writers that were held back.
    pub room: Arc<Notify>,
    /// Wakes whoever schedules flushes.
    pub pressure: Notify,
}

impl Memory {
    pub fn new(budget: usize, resident_bytes: ResidentBytes, source: Arc<BlockSource>) -> Arc<Self> {
        let (memstore_bytes, withheld_bytes, room, pressure) = Default::default();
        Arc::new(Self { budget, memstore_bytes, resident_bytes, withheld_bytes, source, room, pressure })
    }

    /// The remaining quarter is for requests, the WAL's batches, read-ahead, and the buffers of flushes and compactions.
    fn shared_bytes(&self) -> usize {
        self.budget / 4 * 3
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    /// Past this, flushes start.
    pub fn memstore_target(&self) -> usize {
        self.budget / 4
    }

    /// Past this, writers are slowed.
    pub fn memstore_brake(&self) -> usize {
        self.budget / 20 * 7
    }

    /// Past this, writers wait.
    pub fn memstore_limit(&self) -> usize {
        self.budget / 5 * 2
    }

    /// How much may wait for the bucket in the WAL's batches.
    pub fn wal_limit(&self) -> usize {
        (self.budget / 16).min(64 << 20)
    }

    #[inline]
    pub fn memstore_bytes(&self) -> usize {
        self.memstore_bytes.load(Ordering::Relaxed)
    }

    /// To be called about once a second.
    pub fn tick(&self) {
        let less = |bytes: usize| Some(bytes.saturating_sub(self.budget / RETURN_STEPS));
        let _it_cannot_fail = self.withheld_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
        self.limit_resident_memory();
    }

    /// It can pass over the whole cache, so writers do not call it.
    pub fn limit_resident_memory(&self) {
        let threshold = self.shared_bytes() + FIXED_BYTES.max(self.budget / 8);
        let excess = (self.resident_bytes)().map_or(0, |resident| resident.saturating_sub(threshold));
        // Not summed, since the allocator takes a while to give back what has been freed. So the process settles a little
        // above the threshold, which is why that lies below the budget.
        self.withheld_bytes.fetch_max(excess.min(self.budget / 4), Ordering::Relaxed);
        self.resize_cache();
        if excess > 0 {
            let step = self.budget / STEPS;
            self.source.cache.defragment(step..=step + excess);
        }
    }

    fn resize_cache(&self) {
        let withheld = self.withheld_bytes.load(Ordering::Relaxed);
        self.source.cache.resize(self.shared_bytes().saturating_sub(withheld + self.memstore_bytes()));
    }

    fn moved(&self, before: usize, after: usize) {
        let step = (self.budget / STEPS).max(1);
        if before / step != after / step {
            self.resize_cache();
            self.pressure.notify_one();
        }
    }
}

/// The memory of one region's MemStores, which returns to the budget when this is dropped.
pub struct Charge {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Charge {
    pub fn new(memory: &Arc<Memory>) -> Self {
        Self { memory: memory.clone(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        let before = self.memory.memstore_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.memory.moved(before, before + bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let before = self.memory.memstore_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
        self.memory.moved(before, before - self.bytes);
        self.memory.room.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use staffa_bucket::Bucket;
    use staffa_env::Env;

    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn the_cache_gives_way_while_the_process_nears_its_budget() {
        static RESIDENT_MIB: AtomicUsize = AtomicUsize::new(0);
        let source = BlockSource::new(Bucket::in_memory(Env::system().unwrap()), 2048 * MIB, None).unwrap();
        let memory = Memory::new(2048 * MIB, || Some(RESIDENT_MIB.load(Ordering::Relaxed) * MIB), source.clone());
        let cache_after = |seconds, resident_mib| {
            RESIDENT_MIB.store(resident_mib, Ordering::Relaxed);
            (0..seconds).for_each(|_| memory.tick());
            source.cache.data_capacity() as usize / MIB
        };
        assert_eq!(cache_after(1, 1792), 1536);
        assert_eq!(cache_after(10, 1892), 1436);
        assert_eq!(cache_after(1, 9000), 1024);
        assert_eq!(cache_after(32, 1000), 1280);
        assert_eq!(cache_after(100, 1000), 1536);
    }
}
