//! One part of the block cache, which evicts by the memory that its entries take.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::FixedState;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};
use staffa_model::{BlockId, FileId};

use super::index::Index;

const TYPICAL_BLOCK_BYTES: usize = 16 << 10;
const ENTRY_BYTES: u64 = 160;

pub trait Cached: Clone {
    /// With what the allocator adds when it rounds sizes up.
    fn memory_bytes(&self) -> usize;
}

/// A data block. It lies just past a power of two, where the rounding is largest.
impl Cached for Bytes {
    fn memory_bytes(&self) -> usize {
        self.len() * 5 / 4
    }
}

impl Cached for Arc<Index> {
    fn memory_bytes(&self) -> usize {
        (size_of::<Index>() + self.0.size_bytes()) * 9 / 8
    }
}

/// A Bloom filter.
impl Cached for Arc<[u8]> {
    fn memory_bytes(&self) -> usize {
        self.len() * 9 / 8
    }
}

#[derive(Clone)]
pub struct ByMemory;

impl<T: Cached> Weighter<BlockId, T> for ByMemory {
    fn weight(&self, _: &BlockId, entry: &T) -> u64 {
        ENTRY_BYTES + entry.memory_bytes() as u64
    }
}

/// Its hasher has no random seed, so that a simulation replays.
pub type Tier<T> = Cache<BlockId, T, ByMemory, FixedState>;

pub fn new<T: Cached>(bytes: usize) -> Tier<T> {
    let chunks = (bytes / TYPICAL_BLOCK_BYTES).max(1);
    Cache::with(chunks, bytes as u64, ByMemory, FixedState::default(), DefaultLifecycle::default())
}

/// The margin is for shards, which fill unevenly.
pub fn has_room<T: Cached>(tier: &Tier<T>) -> bool {
    tier.weight() < tier.capacity() / 16 * 15
}

/// The file and the weight of each entry.
pub fn weights<T: Cached>(tier: &Tier<T>) -> impl Iterator<Item = (FileId, u64)> {
    tier.iter().map(|(id, entry)| (id.file, ByMemory.weight(&id, &entry)))
}
