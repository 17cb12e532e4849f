//! Filling the cache ahead of need.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::{StreamExt, stream};
use staffa_model::{BlockId, Family};

use super::cache_on_write::DiskFiller;
use super::chunk;
use super::fetch::ChunkReader;
use super::file::StoreFile;
use super::source::BlockSource;
use crate::format::layout;

const PARALLEL_READS: usize = 8;
/// Blocks within one such stretch of a file are read by one request.
const STRETCH_BYTES: u64 = 1 << 20;
/// A prefetch leaves most of the bucket's bandwidth to requests.
const PARALLEL_PREFETCHES: usize = 2;
/// A file that has cost this many requests for single blocks is likely to cost many more.
const COLD_READS_BEFORE_PREFETCH: u32 = 16;

fn stretches(blocks: &[BlockId]) -> impl Iterator<Item = &[BlockId]> {
    let stretch = |block: &BlockId| (block.file, block.offset / STRETCH_BYTES);
    blocks.chunk_by(move |one, other| stretch(one) == stretch(other))
}

impl BlockSource {
    /// Reads the blocks of a region that is about to come, up to `room` bytes. What cannot be read is
    /// passed over: it is only a cache.
    pub async fn warm(&self, blocks: &[BlockId], mut room: usize) {
        let fits = |block: &BlockId| room.checked_sub(block.length as usize).map(|left| room = left).is_some();
        let missing = blocks.iter().copied().filter(|block| !self.cache.has_block(block));
        let mut blocks: Vec<BlockId> = missing.take_while(fits).collect();
        blocks.sort_unstable();
        let reads: Vec<_> = stretches(&blocks).map(|run| self.read(run)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(PARALLEL_READS);
        while let Some(read) = reads.next().await {
            for (id, stored) in read.unwrap_or_default() {
                // The region's sections come among its blocks.
                match chunk::decode_section(stored.clone(), id.offset) {
                    Ok(section) => self.cache.sections.insert(id, section),
                    Err(_) => self.cache_block(id, &stored, false),
                }
            }
        }
    }

    /// Chunks of one file, in order, as they are stored.
    async fn read(&self, run: &[BlockId]) -> Option<Vec<(BlockId, Bytes)>> {
        let end = |block: &BlockId| block.offset.saturating_add(block.length.into());
        let first = run.first()?;
        let bytes =
            self.bucket.get_range(&layout::file(first.file), first.offset..run.iter().map(end).max()?).await.ok()?;
        let within = |block: &BlockId| (block.offset - first.offset) as usize..(end(block) - first.offset) as usize;
        Some(run.iter().map(|block| (*block, bytes.slice(within(block)))).collect())
    }

    fn cache_block(&self, id: BlockId, stored: &[u8], is_in_memory: bool) {
        if let Ok(block) = chunk::decode_block(Bytes::copy_from_slice(stored), id.offset) {
            self.cache.tier_for(is_in_memory).insert(id, block);
        }
    }
}

impl StoreFile {
    pub fn is_warm(&self) -> bool {
        self.is_warm.load(Ordering::Relaxed)
    }

    /// Reads the sections that the region can need, as far as they fit. It is tried once, since a read that needs one
    /// fetches it or reports why not.
    pub async fn warm(&self, source: &BlockSource) {
        self.is_warm.store(true, Ordering::Relaxed);
        let Ok(top) = self.top(source).await else { return };
        let sections = stream::iter(top.covering(&self.info.range)).map(|number| async move {
            source.cache.sections.has_room() && ChunkReader::new(source, self).index(top.place(number)).await.is_ok()
        });
        sections.buffer_unordered(PARALLEL_READS).all(std::future::ready).await;
    }

    /// Whether its family asks for a [prefetch](Self::prefetch), or readers are paying for the lack of one.
    pub fn needs_prefetch(&self, source: &BlockSource, family: &Family) -> bool {
        let is_costly =
            || !source.bucket.is_exclusive() && self.cold_reads.load(Ordering::Relaxed) >= COLD_READS_BEFORE_PREFETCH;
        !self.is_prefetched.load(Ordering::Relaxed) && family.caches_blocks() && (family.prefetches() || is_costly())
    }

    /// Reads the blocks that the region can need, in large requests, while a cache has room. It is tried once.
    ///
    /// It evicts nothing from memory, and takes `disk_room` for what it puts on the disk.
    pub async fn prefetch(&self, source: &BlockSource, family: &Family, disk_room: &mut u64) -> Option<()> {
        self.is_prefetched.store(true, Ordering::Relaxed);
        let is_asked_for = family.prefetches() || family.is_in_memory();
        let memory_has_room = || if is_asked_for { source.cache.has_room() } else { source.cache.is_half_empty() };
        let (top, mut disk) = (self.top(source).await.ok()?, DiskFiller::new(source));
        for number in top.covering(&self.info.range) {
            (memory_has_room() || *disk_room > 0).then_some(())?;
            let index = ChunkReader::new(source, self).index(top.place(number)).await.ok()?;
            let blocks = index.covering(&self.info.range).map(|block| self.chunk(&index.place(block)));
            let blocks: Vec<_> = blocks.filter(|block| !source.cache.has_block(block)).collect();
            let reads: Vec<_> = stretches(&blocks).map(|run| source.read(run)).collect();
            let mut reads = stream::iter(reads).buffered(PARALLEL_PREFETCHES);
            while let Some(read) = reads.next().await {
                for (id, stored) in read? {
                    if memory_has_room() {
                        source.cache_block(id, &stored, family.is_in_memory());
                    }
                    if *disk_room > 0 {
                        *disk_room = disk_room.saturating_sub(id.length.into());
                        disk.put(id, &stored);
                    }
                }
                disk.keep_pace().await;
            }
        }
        Some(())
    }
}
