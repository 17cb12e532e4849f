//! The block cache: data blocks and sections, checked and uncompressed.

use std::collections::BTreeSet;
use std::hash::{BuildHasherDefault, DefaultHasher};

use bytes::Bytes;
use futures::future::BoxFuture;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};
use staffa_model::{BlockId, FileId};

/// A cache of blocks as they are stored, below the one in memory.
///
/// It may lose or damage anything: each block is checked, and one that fails is fetched and put again.
pub trait DiskCache: Send + Sync + std::fmt::Debug {
    fn get(&self, block: BlockId) -> BoxFuture<'_, Option<Bytes>>;

    /// Must not wait; it may drop the block.
    fn put(&self, block: BlockId, stored: Bytes);
}

const TYPICAL_BLOCK_BYTES: u64 = 16 << 10;
const ENTRY_BYTES: u64 = 160;

#[derive(Clone)]
pub struct ByMemory;

impl Weighter<BlockId, Bytes> for ByMemory {
    fn weight(&self, _: &BlockId, block: &Bytes) -> u64 {
        // The allocator rounds sizes up, and most of all a block just past a power of two, as blocks are.
        ENTRY_BYTES + block.len() as u64 * 5 / 4
    }
}

/// Its hasher has no random seed, so that a simulation replays.
pub struct BlockCache(pub(super) Cache<BlockId, Bytes, ByMemory, BuildHasherDefault<DefaultHasher>>);

impl BlockCache {
    pub fn new(bytes: usize) -> Self {
        let blocks = (bytes as u64 / TYPICAL_BLOCK_BYTES).max(1) as usize;
        Self(Cache::with(blocks, bytes as u64, ByMemory, BuildHasherDefault::new(), DefaultLifecycle::default()))
    }

    pub fn blocks_of(&self, files: &BTreeSet<FileId>) -> impl Iterator<Item = BlockId> {
        self.0.iter().map(|(block, _)| block).filter(|block| files.contains(&block.file))
    }

    pub fn resize(&self, bytes: usize) {
        self.0.set_capacity(bytes as u64);
    }

    pub fn bytes(&self) -> u64 {
        self.0.weight()
    }

    /// Frees the blocks of files that will not be read again.
    pub fn forget(&self, files: &[FileId]) {
        self.0.retain(|block, _| !files.contains(&block.file));
    }
}
