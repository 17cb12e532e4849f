//! Puts a new file's chunks in the caches as they are written, so that readers who switch to it miss nothing.

use std::time::Duration;

use bytes::Bytes;
use staffa_model::{BlockId, Family};
use tokio::time::{Instant, timeout};

use super::cache::DiskCache;
use super::index::Section;
use super::source::BlockSource;
use crate::format::entry::NONCE_FAMILY;

const DRAIN_EVERY_BYTES: usize = 1 << 20;
/// A file waits for the disk cache this long in all, and [`PATIENCE_PER_DRAIN`] more for each MiB. After that the cache
/// gets nothing more of it, so a slow disk cannot hold up flushes.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_PER_DRAIN: Duration = Duration::from_millis(15);

/// Fills the disk cache no faster than it can write.
pub struct DiskFiller<'a> {
    disk: Option<&'a dyn DiskCache>,
    undrained_bytes: usize,
    patience: Duration,
}

impl<'a> DiskFiller<'a> {
    pub fn new(source: &'a BlockSource) -> Self {
        Self { disk: source.disk_cache.as_deref(), undrained_bytes: 0, patience: PATIENCE }
    }

    pub fn put(&mut self, id: BlockId, stored: &[u8]) {
        if let Some(disk) = self.disk {
            disk.put(id, Bytes::copy_from_slice(stored));
            self.undrained_bytes += stored.len();
        }
    }

    pub async fn keep_pace(&mut self) {
        if let Some(disk) = self.disk.filter(|_| self.undrained_bytes >= DRAIN_EVERY_BYTES) {
            self.undrained_bytes = 0;
            let started = Instant::now();
            self.disk = timeout(self.patience, disk.drain()).await.ok().map(|()| disk);
            self.patience = (self.patience + PATIENCE_PER_DRAIN).saturating_sub(started.elapsed());
        }
    }
}

pub struct CacheOnWrite<'a> {
    source: &'a BlockSource,
    pub disk: DiskFiller<'a>,
    /// How much more of what nobody has been reading may go to the disk cache. One large compaction must not empty it.
    cold_room: u64,
    caches_blocks: bool,
    is_in_memory: bool,
    is_all_hot: bool,
    /// Whether the block being filled has a cell that readers were finding in memory.
    pub is_hot: bool,
}

impl<'a> CacheOnWrite<'a> {
    pub fn new(source: &'a BlockSource, family: &Family) -> Self {
        let caches_blocks = family.caches_blocks() && family.id() != NONCE_FAMILY;
        Self {
            source,
            disk: DiskFiller::new(source),
            cold_room: source.disk_cache.as_ref().map_or(0, |disk| disk.capacity_bytes() / 2),
            caches_blocks,
            is_in_memory: family.is_in_memory(),
            is_all_hot: family.caches_on_write() || (caches_blocks && (family.is_in_memory() || family.prefetches())),
            is_hot: false,
        }
    }

    pub fn add_block(&mut self, id: BlockId, plain: &[u8], stored: &[u8]) {
        let is_hot = (std::mem::take(&mut self.is_hot) && self.caches_blocks) || self.is_all_hot;
        if is_hot {
            self.source.cache.tier_for(self.is_in_memory).insert(id, Bytes::copy_from_slice(plain));
        }
        self.cold_room = self.cold_room.saturating_sub(stored.len() as u64);
        if is_hot || (self.caches_blocks && self.cold_room > 0) {
            self.disk.put(id, stored);
        }
    }

    /// Indexes and Bloom filters are always cached.
    pub fn add_section(&mut self, id: BlockId, plain: &[u8], stored: &[u8]) {
        self.source.cache.sections.insert(id, Section::new(plain));
        self.disk.put(id, stored);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::BoxFuture;

    use super::*;

    #[derive(Debug)]
    struct DrainsIn(Duration);

    impl DiskCache for DrainsIn {
        fn get(&self, _: BlockId) -> BoxFuture<'_, Option<Bytes>> {
            std::future::ready(None).boxed()
        }

        fn put(&self, _: BlockId, _: Bytes) {}

        fn drain(&self) -> BoxFuture<'_, ()> {
            tokio::time::sleep(self.0).boxed()
        }

        fn capacity_bytes(&self) -> u64 {
            u64::MAX
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_disk_is_given_up_and_a_quick_one_never() {
        for (millis, is_kept, most_seconds) in [(10, true, 11), (500, false, 2)] {
            let (disk, started) = (DrainsIn(Duration::from_millis(millis)), Instant::now());
            let mut filler = DiskFiller { disk: Some(&disk), undrained_bytes: 0, patience: PATIENCE };
            for _ in 0..1000 {
                filler.undrained_bytes = DRAIN_EVERY_BYTES;
                filler.keep_pace().await;
            }
            assert!(filler.disk.is_some() == is_kept && started.elapsed().as_secs() < most_seconds);
        }
    }
}
