//! Gets a StoreFile's chunks: from memory, from the disk cache, or from the bucket.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use staffa_model::{BlockId, Error, Result};

use super::chunk::{decode_block, decode_section};
use super::file::StoreFile;
use super::index::{Index, Section};
use super::read_ahead::{Direction, Stream};
use super::source::BlockSource;

/// A reader that has gone this far without a jump is likely to go on.
const READ_AHEAD_AFTER_BYTES: u64 = 32 << 10;
/// A step this short, as over a section, is no jump.
const SHORT_STEP_BYTES: u64 = 64 << 10;
/// A reader that has come this far through one file evicts nothing.
const LONG_READ_BYTES: u64 = 4 << 20;
/// A read from a directory, and one from S3, cost as much as compacting this much.
const LOCAL_MISS_COST_BYTES: u64 = 16 << 10;
const REMOTE_MISS_COST_BYTES: u64 = 256 << 10;

type Decode<T> = fn(Bytes, u64) -> Result<T, String>;

/// How a reader uses a file.
#[derive(Clone, Copy)]
pub struct ReadOptions {
    /// Whether data blocks from the bucket enter the cache.
    pub cache_blocks: bool,
    /// Whether they are of an `IN_MEMORY` family.
    pub is_in_memory: bool,
    /// For a read of one row, its hash.
    pub only_row: Option<u64>,
    /// Whether the reader goes on from a scan's last page.
    pub is_later_page: bool,
}

impl ReadOptions {
    /// For background work, which leaves the caches as they are.
    pub const UNCACHED: Self = Self { cache_blocks: false, is_in_memory: false, only_row: None, is_later_page: false };

    pub fn of_row(hash: u64) -> Self {
        Self { cache_blocks: true, only_row: Some(hash), ..Self::UNCACHED }
    }
}

pub struct ChunkReader<'a> {
    pub source: &'a BlockSource,
    pub file: &'a StoreFile,
    /// Whether the reader takes its rows from last to first. It still reads each row forward.
    pub is_reversed: bool,
    /// Whether the last block was in memory.
    pub was_cached: bool,
    /// Whether the misses that a compaction would have saved add to the file's read cost.
    pub is_charged: bool,
    /// Whether what the reader misses says what the cache should hold.
    pub caches_blocks: bool,
    /// What has been read since the last jump.
    run: Range<u64>,
    /// Only a reader that misses the cache needs it.
    missed: Option<Box<Missed>>,
}

#[derive(Default)]
struct Missed {
    stream: Option<Stream>,
    /// The last uncached blocks, by offset. A reversed scan returns to them for each row.
    recent: [Option<(u64, Bytes)>; 2],
}

impl<'a> ChunkReader<'a> {
    pub fn new(source: &'a BlockSource, file: &'a StoreFile) -> Self {
        Self {
            source,
            file,
            is_reversed: false,
            was_cached: false,
            is_charged: false,
            caches_blocks: false,
            run: 0..0,
            missed: None,
        }
    }

    /// That of the section at `place`. If it has to be fetched, its Bloom filter is cached too.
    pub async fn index(&mut self, place: Range<u64>) -> Result<Arc<Index>> {
        let (source, id) = (self.source, self.file.chunk(&place));
        match source.cache.sections.index(&id) {
            Some(index) => {
                source.metrics.hits.inc();
                Ok(index)
            }
            // Boxed, so that the futures of reads that hit the cache stay small.
            None => {
                if self.caches_blocks {
                    source.cache.sections.note_miss(id);
                }
                Box::pin(source.cache.sections.index_or_fetch(id, self.fetch_section(id))).await
            }
        }
    }

    pub async fn block(&mut self, place: Range<u64>, options: ReadOptions) -> Result<Bytes> {
        self.extend_run(&place);
        let id = self.file.chunk(&place);
        let cached = self.source.cache.block(&id);
        self.was_cached = cached.is_some();
        match cached {
            Some(block) => {
                self.source.metrics.hits.inc();
                Ok(block)
            }
            None => Box::pin(self.fetch_block(id, options)).await,
        }
    }

    #[inline]
    fn extend_run(&mut self, place: &Range<u64>) {
        let Range { start, end } = self.run;
        let is_near = start < end && place.start < end + SHORT_STEP_BYTES;
        self.run = match self.is_reversed {
            false if is_near && start <= place.start => start..place.end,
            true if is_near && start < place.end + SHORT_STEP_BYTES => start.min(place.start)..end.max(place.end),
            _ => place.clone(),
        };
    }

    async fn fetch_section(&mut self, id: BlockId) -> Result<Section> {
        self.source.metrics.misses.inc();
        self.charge_miss();
        self.fetch_aside(id).await
    }

    pub fn charge_miss(&self) {
        if self.is_charged {
            let is_local = self.source.bucket.is_exclusive();
            self.file.add_read_cost(if is_local { LOCAL_MISS_COST_BYTES } else { REMOTE_MISS_COST_BYTES });
        }
    }

    async fn fetch_block(&mut self, id: BlockId, options: ReadOptions) -> Result<Bytes> {
        let is_first_miss = self.missed.is_none();
        // A get's row, and a scan's later blocks, would have to be read from a merged file too.
        if is_first_miss && options.only_row.is_none() && !options.is_later_page {
            self.charge_miss();
        }
        let (source, missed) = (self.source, self.missed.get_or_insert_default());
        if let Some((_, block)) = missed.recent.iter().flatten().find(|(offset, _)| *offset == id.offset) {
            return Ok(block.clone());
        }
        source.metrics.misses.inc();
        if options.cache_blocks {
            source.cache.sections.note_block_miss(id);
        }
        missed.stream = missed.stream.take().filter(|stream| stream.is_near(&place_of(id)));
        if missed.stream.is_none() && options.only_row.is_none() {
            let direction = if self.is_reversed { Direction::Backward } else { Direction::Forward };
            // Pages of a few rows never go far enough to start one, and would each fetch their block again.
            let start = || {
                let edge = if self.is_reversed { place_of(id).end } else { id.offset };
                (options.is_later_page && is_first_miss)
                    .then(|| source.read_ahead.start(id.file, direction, edge..edge))
            };
            missed.stream = source.read_ahead.resume(id.file, direction, &place_of(id)).or_else(start);
        }
        let is_long = missed.stream.as_ref().is_some_and(|stream| stream.bytes_read() > LONG_READ_BYTES);
        if options.cache_blocks && (!is_long || source.cache.has_room()) {
            let tier = source.cache.tier_for(options.is_in_memory);
            return tier.get_or_insert_async(&id, self.fetch_next(id, true, !is_long)).await;
        }
        let block = self.fetch_next(id, false, false).await?;
        let recent = &mut self.missed.get_or_insert_default().recent;
        *recent = [Some((id.offset, block.clone())), recent[0].take()];
        Ok(block)
    }

    /// Reads ahead where the reader goes straight on, either way.
    async fn fetch_next(&mut self, id: BlockId, to_memory: bool, to_disk: bool) -> Result<Bytes> {
        let place = place_of(id);
        let (direction, read) = match self.is_reversed && place.start == self.run.start {
            true => (Direction::Backward, place.end..self.run.end),
            false => (Direction::Forward, self.run.start..place.start),
        };
        if let Some(block) = self.fetch_from_disk(id, decode_block).await {
            return Ok(block);
        }
        let mut stream = match self.take_stream() {
            Some(stream) => stream,
            None if read.end - read.start >= READ_AHEAD_AFTER_BYTES => {
                self.source.read_ahead.start(id.file, direction, read)
            }
            None => {
                self.file.cold_reads.fetch_add(to_memory.into(), Ordering::Relaxed);
                let stored = self.source.bucket.get_range(&self.file.path, place).await?;
                return self.accept(id, stored, to_disk, decode_block);
            }
        };
        stream.advance(&self.source.read_ahead, &self.source.bucket, self.file, &place).await?;
        let stored = stream.get(&place).await?;
        self.missed.get_or_insert_default().stream = Some(stream);
        // A slice would keep the whole part alive in a cache.
        self.accept(id, if to_memory { Bytes::copy_from_slice(&stored) } else { stored }, to_disk, decode_block)
    }

    /// A section lies after the blocks that it lists, so a stream may have it, and must not move to it.
    async fn fetch_aside(&mut self, id: BlockId) -> Result<Section> {
        let place = place_of(id);
        if let Some(section) = self.fetch_from_disk(id, decode_section).await {
            return Ok(section);
        }
        let Some(mut stream) = self.missed.as_mut().and_then(|it| it.stream.take_if(|stream| stream.holds(&place)))
        else {
            return self.accept(id, self.source.bucket.get_range(&self.file.path, place).await?, true, decode_section);
        };
        let stored = stream.get(&place).await?;
        self.missed.get_or_insert_default().stream = Some(stream);
        self.accept(id, stored, true, decode_section)
    }

    async fn fetch_from_disk<T>(&self, id: BlockId, decode: Decode<T>) -> Option<T> {
        let stored = self.source.disk_cache.as_ref()?.get(id).await?;
        decode(stored, id.offset).ok().inspect(|_| self.source.metrics.disk_hits.inc())
    }

    fn accept<T>(&self, id: BlockId, stored: Bytes, to_disk: bool, decode: Decode<T>) -> Result<T> {
        if let Some(disk) = self.source.disk_cache.as_ref().filter(|_| to_disk) {
            disk.put(id, Bytes::copy_from_slice(&stored));
        }
        let damaged =
            |problem| Error::corrupt(&self.file.path, format_args!("the block at byte {} {problem}", id.offset));
        decode(stored, id.offset).map_err(damaged)
    }

    /// It is put back only if its use ends well.
    fn take_stream(&mut self) -> Option<Stream> {
        self.missed.as_mut()?.stream.take()
    }
}

impl Drop for ChunkReader<'_> {
    fn drop(&mut self) {
        if let Some(stream) = self.take_stream().filter(|stream| stream.is_worth_keeping(self.file)) {
            self.source.read_ahead.leave(stream);
        }
    }
}

fn place_of(id: BlockId) -> Range<u64> {
    id.offset..id.offset + u64::from(id.length)
}
