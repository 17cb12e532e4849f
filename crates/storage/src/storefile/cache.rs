//! The block cache: data blocks and sections, checked and uncompressed.

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use staffa_model::FileId;

const TYPICAL_BLOCK_BYTES: u64 = 16 << 10;
const ENTRY_BYTES: u64 = 160;

#[derive(Clone)]
pub struct ByMemory;

impl Weighter<(FileId, u64), Bytes> for ByMemory {
    fn weight(&self, _: &(FileId, u64), block: &Bytes) -> u64 {
        // The allocator rounds sizes up, and most of all a block just past a power of two, as blocks are.
        ENTRY_BYTES + block.len() as u64 * 5 / 4
    }
}

/// Blocks by file and offset.
pub struct BlockCache(pub(super) Cache<(FileId, u64), Bytes, ByMemory>);

impl BlockCache {
    pub fn new(bytes: usize) -> Self {
        Self(Cache::with_weighter((bytes as u64 / TYPICAL_BLOCK_BYTES).max(1) as usize, bytes as u64, ByMemory))
    }

    pub fn resize(&self, bytes: usize) {
        self.0.set_capacity(bytes as u64);
    }

    pub fn bytes(&self) -> u64 {
        self.0.weight()
    }

    /// Frees the blocks of files that will not be read again.
    pub fn forget(&self, files: &[FileId]) {
        self.0.retain(|(file, _), _| !files.contains(file));
    }
}
