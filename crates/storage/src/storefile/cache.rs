//! The block cache: data blocks and sections, checked and uncompressed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use foldhash::fast::FixedState;
use futures::future::BoxFuture;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};
use staffa_model::{BlockId, FileId};

use super::index::Section;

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

const TYPICAL_BLOCK_BYTES: usize = 16 << 10;
const ENTRY_BYTES: u64 = 160;
/// Data takes room back from sections while it misses this many times as often.
const BLOCK_MISSES_PER_SECTION_MISS: u32 = 16;

#[derive(Clone)]
pub struct ByMemory;

fn weight(bytes: usize) -> u64 {
    // The allocator rounds sizes up, and most of all a block just past a power of two, as blocks are.
    ENTRY_BYTES + bytes as u64 * 5 / 4
}

impl Weighter<BlockId, Bytes> for ByMemory {
    fn weight(&self, _: &BlockId, block: &Bytes) -> u64 {
        weight(block.len())
    }
}

impl Weighter<BlockId, Arc<Section>> for ByMemory {
    fn weight(&self, _: &BlockId, section: &Arc<Section>) -> u64 {
        ENTRY_BYTES + (size_of::<Section>() + section.bytes) as u64 * 9 / 8
    }
}

/// Its hasher has no random seed, so that a simulation replays.
pub(super) type Tier<T> = Cache<BlockId, T, ByMemory, FixedState>;

/// Sections are kept apart, so that a scan's data evicts no index or Bloom filter within their least share.
pub struct BlockCache {
    blocks: Tier<Bytes>,
    /// Blocks of `IN_MEMORY` families, which nothing evicts. Those that do not fit go with the rest.
    resident: Tier<Bytes>,
    pub(super) sections: Tier<Arc<Section>>,
    least_section_bytes: u64,
    /// How much more room the sections have earned since the last resize, or lost.
    section_demand: AtomicI64,
}

fn tier<T: Clone>(bytes: usize) -> Tier<T>
where
    ByMemory: Weighter<BlockId, T>,
{
    let chunks = (bytes / TYPICAL_BLOCK_BYTES).max(1);
    Cache::with(chunks, bytes as u64, ByMemory, FixedState::default(), DefaultLifecycle::default())
}

/// The margin is for shards, which fill unevenly.
fn has_room<T: Clone>(tier: &Tier<T>) -> bool
where
    ByMemory: Weighter<BlockId, T>,
{
    tier.weight() < tier.capacity() / 16 * 15
}

impl BlockCache {
    /// Sections may always take `section_bytes` of the `bytes`, and `IN_MEMORY` families a quarter, as in HBase.
    pub fn new(bytes: usize, section_bytes: usize) -> Self {
        let (blocks, resident, sections) = (tier(bytes), tier(bytes / 4), tier(section_bytes));
        Self { blocks, resident, sections, least_section_bytes: section_bytes as u64, section_demand: 0.into() }
    }

    /// Sections that do not fit take room from data, since every read needs one for each of its files.
    pub(super) fn note_section_miss(&self, id: BlockId) {
        if !self.has_room_for_sections() {
            self.section_demand.fetch_add(id.length.into(), Ordering::Relaxed);
        }
    }

    pub(super) fn note_block_miss(&self, id: BlockId) {
        self.section_demand.fetch_sub((id.length / BLOCK_MISSES_PER_SECTION_MISS).into(), Ordering::Relaxed);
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

    fn all_blocks(&self) -> impl Iterator<Item = (BlockId, Bytes)> {
        self.resident.iter().chain(self.blocks.iter())
    }

    /// Sections come first.
    pub fn blocks_of(&self, files: &BTreeSet<FileId>) -> impl Iterator<Item = BlockId> {
        let all = self.sections.iter().map(|(id, _)| id).chain(self.all_blocks().map(|(id, _)| id));
        all.filter(|block| files.contains(&block.file))
    }

    pub fn bytes_by_file(&self) -> BTreeMap<FileId, u64> {
        let sections = self.sections.iter().map(|(id, section)| (id.file, ByMemory.weight(&id, &section)));
        let blocks = self.all_blocks().map(|(id, block)| (id.file, ByMemory.weight(&id, &block)));
        let mut sums = BTreeMap::new();
        sections.chain(blocks).for_each(|(file, bytes)| *sums.entry(file).or_default() += bytes);
        sums
    }

    pub fn resize(&self, bytes: usize) {
        let (room, least) = ((bytes as u64).saturating_sub(self.resident.weight()), self.least_section_bytes);
        let wanted = self.sections.capacity().saturating_add_signed(self.section_demand.swap(0, Ordering::Relaxed));
        let section_bytes = wanted.min(room / 16 * 15).min(self.sections.weight() + least).max(least);
        self.sections.set_capacity(section_bytes);
        // Data may use what the sections leave of their least share, but not the room that they are growing into.
        let reserved = if section_bytes > least { section_bytes } else { 0 };
        self.blocks.set_capacity(room.saturating_sub(reserved.max(self.sections.weight())));
    }

    pub fn bytes(&self) -> u64 {
        self.blocks.weight() + self.resident.weight() + self.sections.weight()
    }

    /// Whether a data block can enter with none leaving.
    pub(super) fn has_room(&self) -> bool {
        has_room(&self.blocks)
    }

    pub(super) fn is_half_empty(&self) -> bool {
        self.blocks.weight() < self.blocks.capacity() / 2
    }

    pub(super) fn has_room_for_sections(&self) -> bool {
        has_room(&self.sections)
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
        self.sections.retain(|block, _| !files.contains(&block.file));
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::LogId;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn sections_that_miss_take_room_from_data_and_give_it_back() {
        let cache = BlockCache::new(16 * MIB, 2 * MIB);
        let id = |offset| BlockId { file: FileId { wal: LogId(1), number: 1 }, offset, length: 16 << 10 };
        let section = Arc::new(Section::new(vec![0; 16 << 10].into()));
        for offset in 0..10_000 {
            cache.note_section_miss(id(offset));
            cache.sections.insert(id(offset), section.clone());
            cache.resize(16 * MIB);
            assert!(cache.sections.weight() + cache.blocks.capacity() < (16 * MIB + 4096) as u64);
        }
        assert_eq!(cache.sections.capacity(), 15 * MIB as u64);
        (0..20_000).for_each(|offset| cache.note_block_miss(id(offset)));
        cache.resize(16 * MIB);
        assert_eq!(cache.sections.capacity(), 2 * MIB as u64);
    }
}
