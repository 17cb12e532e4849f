//! Filling the cache with the blocks of a region that is about to come.

use bytes::Bytes;
use futures::{StreamExt, stream};
use staffa_model::BlockId;

use super::chunk;
use crate::{Engine, layout};

const PARALLEL_READS: usize = 8;
/// Blocks within one such stretch of a file are read by one request.
const STRETCH_BYTES: u64 = 1 << 20;

impl Engine {
    /// Takes at most a quarter of the memory budget. What cannot be read is passed over: it is only a cache.
    pub async fn warm(&self, blocks: &[BlockId]) {
        let mut room = self.options.memory_bytes / 4;
        let fits = |block: &BlockId| room.checked_sub(block.length as usize).map(|left| room = left).is_some();
        let missing = blocks.iter().copied().filter(|block| !self.memory.cache.0.contains_key(block));
        let mut blocks: Vec<BlockId> = missing.take_while(fits).collect();
        blocks.sort_unstable();
        let stretch = |block: &BlockId| (block.file, block.offset / STRETCH_BYTES);
        let reads: Vec<_> =
            blocks.chunk_by(|one, other| stretch(one) == stretch(other)).map(|run| self.read(run)).collect();
        stream::iter(reads).buffer_unordered(PARALLEL_READS).count().await;
    }

    async fn read(&self, run: &[BlockId]) -> Option<()> {
        let end = |block: &BlockId| block.offset.saturating_add(block.length.into());
        let first = run.first()?;
        let bytes =
            self.bucket.get_range(&layout::file(first.file), first.offset..run.iter().map(end).max()?).await.ok()?;
        for block in run {
            let stored = bytes.get((block.offset - first.offset) as usize..(end(block) - first.offset) as usize)?;
            self.memory.cache.0.insert(*block, chunk::decode(Bytes::copy_from_slice(stored), block.offset).ok()?);
        }
        Some(())
    }
}
