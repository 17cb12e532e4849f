//! The indexes and Bloom filters in the block cache.
//!
//! A section's two parts are evicted apart. Where rows are small, an index is a thirtieth of its filter, so all indexes
//! fit long after the filters have ceased to. A get of a row that exists then still reads one block.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use staffa_model::{BlockId, FileId, Result};

use super::bloom;
use super::index::{Index, Section};
use super::tier::{self, Tier};

/// Data takes room back from sections while it misses this many times as often.
const BLOCK_MISSES_PER_SECTION_MISS: u32 = 16;

pub struct SectionCache {
    indexes: Tier<Arc<Index>>,
    filters: Tier<Arc<[u8]>>,
    least_bytes: u64,
    /// For both. Their own capacities are rounded up, and add up to more.
    capacity: AtomicU64,
    /// How much more room they have earned since the last resize, or lost.
    demand: AtomicI64,
}

impl SectionCache {
    pub fn new(least_bytes: usize) -> Self {
        let (indexes, filters) = (tier::new(least_bytes / 2), tier::new(least_bytes / 2));
        let least_bytes = least_bytes as u64;
        Self { indexes, filters, least_bytes, capacity: least_bytes.into(), demand: 0.into() }
    }

    pub fn insert(&self, id: BlockId, section: Section) {
        self.filters.insert(id, section.bloom);
        self.indexes.insert(id, section.index.into());
    }

    #[inline]
    pub fn index(&self, id: &BlockId) -> Option<Arc<Index>> {
        self.indexes.get(id)
    }

    /// Readers that miss together share one `fetch`.
    pub async fn index_or_fetch(
        &self,
        id: BlockId,
        fetch: impl Future<Output = Result<Section>>,
    ) -> Result<Arc<Index>> {
        let index = async {
            let section = fetch.await?;
            self.filters.insert(id, section.bloom);
            Ok(section.index.into())
        };
        self.indexes.get_or_insert_async(&id, index).await
    }

    /// What the section's filter says, if it is here.
    #[inline]
    pub fn may_hold(&self, id: &BlockId, hash: u64) -> Option<bool> {
        self.filters.get(id).map(|filter| bloom::may_hold(&filter, hash))
    }

    /// Makes the next reader of the section fetch it whole.
    pub fn want_filter(&self, id: &BlockId) {
        if !self.filters.contains_key(id) {
            // Unlike `remove`, this leaves a fetch that is under way for others to share.
            self.indexes.remove_if(id, |_| true);
        }
    }

    /// Sections that do not fit take room from data, since every read needs one for each of its files.
    pub fn note_miss(&self, id: BlockId) {
        if !self.has_room() {
            self.demand.fetch_add(id.length.into(), Ordering::Relaxed);
        }
    }

    pub fn note_block_miss(&self, id: BlockId) {
        self.demand.fetch_sub((id.length / BLOCK_MISSES_PER_SECTION_MISS).into(), Ordering::Relaxed);
    }

    /// If only one part is full, it first gets room from the other.
    pub fn has_room(&self) -> bool {
        let both_have_room = || tier::has_room(&self.indexes) && tier::has_room(&self.filters);
        if both_have_room() {
            return true;
        }
        self.divide(self.capacity.load(Ordering::Relaxed));
        both_have_room()
    }

    /// Takes what the sections need of `room`, and returns how much of it data must leave them.
    pub fn resize(&self, room: u64) -> u64 {
        let (demand, least) = (self.demand.swap(0, Ordering::Relaxed), self.least_bytes);
        let wanted = self.capacity.load(Ordering::Relaxed).saturating_add_signed(demand);
        let bytes = wanted.min(room / 16 * 15).min(self.bytes() + least).max(least);
        self.capacity.store(bytes, Ordering::Relaxed);
        self.divide(bytes);
        // Data may use what the sections leave of their least share, but not the room that they are growing into.
        if bytes > least { bytes } else { self.bytes() }
    }

    /// Indexes and filters share what is free. Each can also push the other out, a step at a time, until it has half.
    fn divide(&self, bytes: u64) {
        let (indexes, filters) = (self.indexes.weight(), self.filters.weight());
        let claim = |weight: u64| (weight + self.least_bytes / 8).min(bytes / 2);
        let free = bytes.saturating_sub(indexes + filters);
        let index_bytes = (indexes + free / 2).clamp(claim(indexes), bytes - claim(filters));
        self.indexes.set_capacity(index_bytes);
        self.filters.set_capacity(bytes - index_bytes);
    }

    pub fn bytes(&self) -> u64 {
        self.indexes.weight() + self.filters.weight()
    }

    /// The sections that are here with their filter.
    pub fn ids(&self) -> impl Iterator<Item = BlockId> {
        self.filters.iter().map(|(id, _)| id)
    }

    pub fn weights(&self) -> impl Iterator<Item = (FileId, u64)> {
        tier::weights(&self.indexes).chain(tier::weights(&self.filters))
    }

    pub fn filter_addresses(&self) -> impl Iterator<Item = *const u8> {
        self.filters.iter().map(|(_, filter)| filter.as_ptr())
    }

    pub fn keep_filters_below(&self, address: *const u8) {
        self.filters.retain(|_, filter| filter.as_ptr() < address);
    }

    pub fn forget(&self, files: &[FileId]) {
        self.indexes.retain(|id, _| !files.contains(&id.file));
        self.filters.retain(|id, _| !files.contains(&id.file));
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::LogId;

    use super::*;

    const MIB: u64 = 1 << 20;

    fn id(offset: u64) -> BlockId {
        BlockId { file: FileId { wal: LogId(1), number: 1 }, offset, length: 16 << 10 }
    }

    fn section(index_bytes: usize, filter_bytes: u32) -> Section {
        Section::new(&[&vec![0; index_bytes + filter_bytes as usize][..], &filter_bytes.to_le_bytes()].concat())
    }

    #[test]
    fn sections_that_miss_take_room_from_data_and_give_it_back() {
        let cache = SectionCache::new(2 * MIB as usize);
        let mut taken = 0;
        for offset in 0..10_000 {
            cache.note_miss(id(offset));
            cache.insert(id(offset), section(8 << 10, 8 << 10));
            taken = cache.resize(16 * MIB);
            assert!(cache.bytes() <= taken);
        }
        assert_eq!(taken, 15 * MIB);
        (0..20_000).for_each(|offset| cache.note_block_miss(id(offset)));
        assert!(cache.resize(16 * MIB) <= 2 * MIB);
        assert_eq!(cache.capacity.load(Ordering::Relaxed), 2 * MIB);
    }

    #[test]
    fn data_keeps_what_sections_leave_of_their_share() {
        let cache = SectionCache::new(256 * MIB as usize);
        cache.insert(id(0), section(601, 20 << 10));
        assert!((0..10).all(|_| cache.resize(1536 * MIB) == cache.bytes()));
    }

    #[test]
    fn filters_can_fill_more_than_half_between_two_resizes() {
        let cache = SectionCache::new(8 * MIB as usize);
        (0..1000).take_while(|_| cache.has_room()).for_each(|offset| cache.insert(id(offset), section(600, 20 << 10)));
        assert!((6 * MIB..8 * MIB).contains(&cache.bytes()));
    }

    #[test]
    fn small_indexes_stay_while_their_filters_come_and_go() {
        let cache = SectionCache::new(2 * MIB as usize);
        for offset in 0..800 {
            cache.insert(id(offset), section(600, 20 << 10));
            cache.resize(16 * MIB);
        }
        assert!((0..800).all(|offset| cache.index(&id(offset)).is_some()));
        assert!((20..100).contains(&cache.ids().count()));
    }
}
