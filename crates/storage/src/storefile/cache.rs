//! The block cache: data blocks and sections, checked and uncompressed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::future::BoxFuture;
use staffa_model::{BlockId, FileId};

use super::section_cache::SectionCache;
use super::tier::{self, Tier, has_room};

/// A cache of blocks as they are stored, below the one in memory.
///
/// It may lose or damage anything: each block is checked, and one that fails is fetched and put again.
pub trait DiskCache: Send + Sync + std::fmt::Debug {
    fn get(&self, block: BlockId) -> BoxFuture<'_, Option<Bytes>>;

    /// Must not wait; it may drop the block.
    fn put(&self, block: BlockId, stored: Bytes);

    /// Returns once it has written what was put, so that the next mebibyte is not dropped.
    fn drain(&self) -> BoxFuture<'_, ()>;

    fn capacity_bytes(&self) -> u64;
}

/// Sections are kept apart, so that a scan's data evicts no index or Bloom filter within their least share.
pub struct BlockCache {
    blocks: Tier<Bytes>,
    /// Blocks of `IN_MEMORY` families, which nothing evicts. Those that do not fit go with the rest.
    resident: Tier<Bytes>,
    pub(super) sections: SectionCache,
    /// The memory over which its entries may be spread: the most that it has held since it was last defragmented.
    peak_bytes: AtomicU64,
}

impl BlockCache {
    /// Sections may always take `section_bytes` of the `bytes`, and `IN_MEMORY` families a quarter, as in HBase.
    pub fn new(bytes: usize, section_bytes: usize) -> Self {
        let (blocks, resident, sections) = (tier::new(bytes), tier::new(bytes / 4), SectionCache::new(section_bytes));
        Self { blocks, resident, sections, peak_bytes: 0.into() }
    }

    #[inline]
    pub(super) fn block(&self, id: &BlockId) -> Option<Bytes> {
        self.blocks.get(id).or_else(|| self.resident.get(id))
    }

    pub(super) fn has_block(&self, id: &BlockId) -> bool {
        self.blocks.contains_key(id) || self.resident.contains_key(id)
    }

    /// Where a new block goes.
    pub(super) fn tier_for(&self, is_in_memory: bool) -> &Tier<Bytes> {
        if is_in_memory && has_room(&self.resident) { &self.resident } else { &self.blocks }
    }

    /// Sections come first.
    pub fn blocks_of(&self, files: &BTreeSet<FileId>) -> impl Iterator<Item = BlockId> {
        let blocks = self.resident.iter().chain(self.blocks.iter()).map(|(id, _)| id);
        self.sections.ids().chain(blocks).filter(|block| files.contains(&block.file))
    }

    pub fn bytes_by_file(&self) -> BTreeMap<FileId, u64> {
        let all = self.sections.weights().chain(tier::weights(&self.resident)).chain(tier::weights(&self.blocks));
        let mut sums = BTreeMap::new();
        all.for_each(|(file, bytes)| *sums.entry(file).or_default() += bytes);
        sums
    }

    pub fn resize(&self, bytes: usize) {
        self.peak_bytes.fetch_max(self.bytes(), Ordering::Relaxed);
        let room = (bytes as u64).saturating_sub(self.resident.weight());
        self.blocks.set_capacity(room.saturating_sub(self.sections.resize(room)));
    }

    /// Lets the allocator have back what the cache has shrunk by. `bytes` is the least that is worth it, and the most to free.
    ///
    /// Eviction leaves holes all over the allocator's pages, which only blocks can fill. So this evicts neighbours in
    /// memory, which empties whole pages. Those that are read again go into the holes.
    pub fn defragment(&self, bytes: RangeInclusive<usize>) {
        let peak = self.peak_bytes.load(Ordering::Relaxed);
        let capacity = self.blocks.capacity() + self.resident.weight() + self.sections.bytes();
        if peak < capacity + *bytes.start() as u64 {
            return;
        }
        let spread = capacity.max(peak.saturating_sub(*bytes.end() as u64));
        let blocks = self.blocks.iter().map(|(_, block)| block.as_ptr());
        let mut addresses: Vec<_> = blocks.chain(self.sections.filter_addresses()).collect();
        let kept = (addresses.len() as f64 * spread as f64 / peak as f64) as usize;
        if kept < addresses.len() {
            let end = *addresses.select_nth_unstable(kept).1;
            self.blocks.retain(|_, block| block.as_ptr() < end);
            self.sections.keep_filters_below(end);
        }
        self.peak_bytes.store(spread, Ordering::Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        self.blocks.weight() + self.resident.weight() + self.sections.bytes()
    }

    pub fn data_capacity(&self) -> u64 {
        self.blocks.capacity()
    }

    /// Whether a data block can enter with none leaving.
    pub(super) fn has_room(&self) -> bool {
        has_room(&self.blocks)
    }

    pub(super) fn is_half_empty(&self) -> bool {
        self.blocks.weight() < self.data_capacity() / 2
    }

    /// Frees the `IN_MEMORY` blocks of the files that are not `held`, which is in order.
    pub fn forget_resident_except(&self, held: impl FnOnce() -> Vec<FileId>) {
        if !self.resident.is_empty() {
            let held = held();
            self.resident.retain(|block, _| held.binary_search(&block.file).is_ok());
        }
    }

    /// Frees the blocks of files that will not be read again.
    pub fn forget(&self, files: &[FileId]) {
        self.blocks.retain(|block, _| !files.contains(&block.file));
        self.resident.retain(|block, _| !files.contains(&block.file));
        self.sections.forget(files);
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::LogId;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_cache_that_has_shrunk_by_half_gives_up_half_of_the_memory_that_it_was_spread_over() {
        let (cache, memory) = (BlockCache::new(32 * MIB, MIB), Bytes::from(vec![0; 16 * MIB]));
        let end = || cache.blocks.iter().map(|(_, block)| block.as_ptr().addr() - memory.as_ptr().addr()).max();
        // In an order that has nothing to do with their places.
        for start in (0..1024).map(|number| number * 389 % 1024 * (16 << 10)) {
            let id = BlockId { file: FileId { wal: LogId(1), number: 1 }, offset: start as u64, length: 1 };
            cache.blocks.insert(id, memory.slice(start..start + (16 << 10)));
        }
        cache.resize(cache.bytes() as usize / 2);
        assert!(end() > Some(15 * MIB));
        cache.defragment(MIB..=5 * MIB);
        assert!((11 * MIB..13 * MIB).contains(&end().unwrap()));
        cache.defragment(MIB..=99 * MIB);
        assert!((7 * MIB..9 * MIB).contains(&end().unwrap()));

        let kept = cache.bytes();
        cache.defragment(MIB..=99 * MIB);
        assert_eq!(cache.bytes(), kept);
    }
}
