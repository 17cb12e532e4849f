//! Reads a StoreFile's blocks: from the cache, or from the bucket with read-ahead.

use std::ops::Range;

use bytes::Bytes;
use staffa_model::{BlockId, Error, KeyRange, Result};

use super::index::Section;
use super::{StoreFile, bloom, chunk};
use crate::Engine;
use crate::block::Block;
use crate::entry::{Key, is_past};

const MAX_READ_AHEAD_BYTES: u64 = 1 << 20;
/// A reader that has gone this far without a jump is likely to go on.
const READ_AHEAD_AFTER_BYTES: u64 = 64 << 10;

/// With fewer sections than this, a file's middle is found from its blocks.
const ENOUGH_SECTIONS: usize = 32;

/// How a reader uses a file.
#[derive(Clone, Copy)]
pub struct Access {
    /// Whether data blocks from the bucket enter the cache.
    pub cache_blocks: bool,
    /// For a read of one row, its hash.
    pub only_row: Option<u64>,
}

pub struct FileFeed<'a> {
    chunks: Chunks<'a>,
    access: Access,
    section: Option<(usize, Section)>,
    /// The last block given, by its place in `section`.
    block: usize,
}

impl<'a> FileFeed<'a> {
    pub fn new(engine: &'a Engine, file: &'a StoreFile, access: Access) -> Self {
        let chunks = Chunks { engine, file, run: 0..0, ahead: Bytes::new(), ahead_at: 0, recent: [None, None] };
        Self { chunks, access, section: None, block: 0 }
    }

    pub fn visible(&self) -> &'a KeyRange {
        &self.chunks.file.info.range
    }

    /// The first block that can hold a cell at or after `key`.
    pub async fn block_at(&mut self, key: &Key<'_>) -> Result<Option<Block>> {
        let only_row = self.access.only_row;
        let number = self.chunks.file.top(self.chunks.engine).await?.find(key);
        match self.enter(number).await? {
            Some(section) if only_row.is_none_or(|hash| bloom::may_hold(&section.bloom, hash)) => {
                self.block = section.index.find(key);
                self.read_block().await
            }
            _ => Ok(None),
        }
    }

    /// The block after the last one given, unless it lies at or past the row `stop`.
    pub async fn next_block(&mut self, stop: &[u8]) -> Result<Option<Block>> {
        let Some((number, section)) = &self.section else { return Ok(None) };
        if is_past(section.index.bound(self.block).row, stop) {
            return Ok(None);
        }
        self.block += 1;
        if self.block == section.index.len() {
            self.block = 0;
            self.enter(number + 1).await?;
        }
        self.read_block().await
    }

    /// The last row below `stop`, which is not empty.
    pub async fn row_before(&mut self, stop: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = Key::row_start(stop);
        let top = self.chunks.file.top(self.chunks.engine).await?;
        for number in (0..top.len().min(top.find(&key) + 1)).rev() {
            let Some(section) = self.enter(number).await? else { break };
            for block in (0..section.index.len().min(section.index.find(&key) + 1)).rev() {
                self.block = block;
                let Some(block) = self.read_block().await? else { break };
                if let Some(group) = block.partition_point(0, |group| block.row(group) < stop).checked_sub(1) {
                    return Ok(Some(block.row(group).to_vec()));
                }
            }
        }
        Ok(None)
    }

    /// Rows that cut the file into stretches of about equal size, each with the bytes before it.
    pub async fn landmarks(&mut self) -> Result<Vec<(Vec<u8>, u64)>> {
        let (top, visible) = (self.chunks.file.top(self.chunks.engine).await?, self.visible());
        let sections =
            top.find(&Key::row_start(&visible.start))..top.len().min(top.find(&Key::row_start(&visible.stop)) + 1);
        let mut marks = Vec::new();
        for number in sections.clone() {
            if sections.len() >= ENOUGH_SECTIONS {
                let start = number.checked_sub(1).map_or(0, |last| top.place(last).end);
                marks.push((top.bound(number).row.to_vec(), top.place(number).start - start));
            } else if let Some(Section { index, .. }) = self.enter(number).await? {
                let mark = |block| (index.bound(block).row.to_vec(), index.place(block).end - index.place(block).start);
                marks.extend((0..index.len()).map(mark));
            }
        }
        marks.retain(|(row, _)| *visible.start < **row && **row <= *visible.stop);
        Ok(marks)
    }

    async fn enter(&mut self, number: usize) -> Result<Option<&Section>> {
        if self.section.as_ref().is_none_or(|(current, _)| *current != number) {
            self.section = None;
            let top = self.chunks.file.top(self.chunks.engine).await?;
            if number < top.len() {
                self.section = Some((number, Section::new(self.chunks.section(top.place(number)).await?)));
            }
        }
        Ok(self.section.as_ref().map(|(_, section)| section))
    }

    async fn read_block(&mut self) -> Result<Option<Block>> {
        let Some((_, section)) = &self.section else { return Ok(None) };
        let place = section.index.place(self.block);
        // Sections lie between data blocks, so the step over one is no jump.
        let run = &mut self.chunks.run;
        let goes_on = place.start == run.end || (self.block == 0 && place.start > run.end && !run.is_empty());
        *run = if goes_on { run.start..place.end } else { place.clone() };
        let covered = place.start - run.start;
        let ahead = if covered < READ_AHEAD_AFTER_BYTES { 0 } else { covered.min(MAX_READ_AHEAD_BYTES) };
        Ok(Some(Block::new(self.chunks.get(place, ahead, self.access.cache_blocks).await?)))
    }
}

struct Chunks<'a> {
    engine: &'a Engine,
    file: &'a StoreFile,
    /// What has been read since the last jump.
    run: Range<u64>,
    ahead: Bytes,
    ahead_at: u64,
    /// The last uncached blocks, by offset. A reversed scan returns to them for each row.
    recent: [Option<(u64, Bytes)>; 2],
}

impl Chunks<'_> {
    fn id(&self, place: &Range<u64>) -> BlockId {
        BlockId { file: self.file.info.id(), offset: place.start, length: (place.end - place.start) as u32 }
    }

    async fn section(&mut self, place: Range<u64>) -> Result<Bytes> {
        self.get(place, 0, true).await
    }

    async fn get(&mut self, place: Range<u64>, ahead: u64, keep: bool) -> Result<Bytes> {
        match self.engine.memory.cache.0.get(&self.id(&place)) {
            Some(chunk) => {
                self.engine.metrics.cache_hits.inc();
                Ok(chunk)
            }
            // Boxed, so that the futures of reads that hit the cache stay small.
            None => Box::pin(self.miss(place, ahead, keep)).await,
        }
    }

    async fn miss(&mut self, place: Range<u64>, ahead: u64, keep: bool) -> Result<Bytes> {
        let (engine, key) = (self.engine, self.id(&place));
        if let Some((_, block)) = self.recent.iter().flatten().find(|(offset, _)| *offset == place.start) {
            return Ok(block.clone());
        }
        engine.metrics.cache_misses.inc();
        if !keep {
            let block = self.fetch(place, ahead, keep).await?;
            self.recent = [Some((key.offset, block.clone())), self.recent[0].take()];
            return Ok(block);
        }
        let fetch = async {
            let chunk = self.fetch(place, ahead, keep).await?;
            // A slice would keep the whole read-ahead buffer alive in the cache.
            let is_slice = self.ahead.as_ptr_range().contains(&chunk.as_ptr());
            Ok(if is_slice { Bytes::copy_from_slice(&chunk) } else { chunk })
        };
        engine.memory.cache.0.get_or_insert_async(&key, fetch).await
    }

    async fn fetch(&mut self, place: Range<u64>, ahead: u64, keep: bool) -> Result<Bytes> {
        let (bucket, path) = (&self.engine.bucket, &self.file.path);
        let is_buffered = self.ahead_at <= place.start && place.end <= self.ahead_at + self.ahead.len() as u64;
        let (disk, id) = (self.engine.options.disk_cache.as_ref(), self.id(&place));
        if let Some(disk) = disk.filter(|_| !is_buffered)
            && let Some(Ok(chunk)) = disk.get(id).await.map(|stored| chunk::decode(stored, place.start))
        {
            self.engine.metrics.disk_cache_hits.inc();
            return Ok(chunk);
        }
        let stored = if is_buffered || ahead > 0 {
            if !is_buffered {
                let end = (place.end + ahead).min(self.file.info.index_offset);
                (self.ahead, self.ahead_at) = (bucket.get_range(path, place.start..end).await?, place.start);
            }
            self.ahead.slice((place.start - self.ahead_at) as usize..(place.end - self.ahead_at) as usize)
        } else {
            bucket.get_range(path, place.clone()).await?
        };
        if let Some(disk) = disk.filter(|_| keep) {
            disk.put(id, Bytes::copy_from_slice(&stored));
        }
        chunk::decode(stored, place.start)
            .map_err(|problem| Error::corrupt(path, format_args!("the block at byte {} {problem}", place.start)))
    }
}
