//! Finds a StoreFile's blocks through its indexes.

use std::sync::Arc;

use staffa_model::Result;

use super::fetch::{ChunkReader, ReadOptions};
use super::file::StoreFile;
use super::index::Index;
use super::source::BlockSource;
use crate::format::block::Block;
use crate::format::entry::{Key, is_past};
use crate::format::file_ref::FileRef;

/// With fewer sections than this, a file's middle is found from its blocks.
const ENOUGH_SECTIONS: usize = 32;
/// A look at a Bloom filter, and a scan's seek, take as long as compacting this much.
const GET_COST_BYTES: u64 = 512;
const SEEK_COST_BYTES: u64 = 4 << 10;

pub struct FileIterator<'a> {
    chunks: ChunkReader<'a>,
    options: ReadOptions,
    /// Its number, and its index.
    section: Option<(usize, Arc<Index>)>,
    /// The last block given, by its place in `section`.
    block: usize,
}

impl<'a> FileIterator<'a> {
    pub fn new(source: &'a BlockSource, file: &'a StoreFile, options: ReadOptions) -> Self {
        let mut chunks = ChunkReader::new(source, file);
        chunks.caches_blocks = options.cache_blocks;
        Self { chunks, options, section: None, block: 0 }
    }

    pub fn info(&self) -> &'a FileRef {
        &self.chunks.file.info
    }

    /// Adds this read to the file's [read cost](StoreFile::read_cost), now and as it misses the cache.
    pub fn charge_file(&mut self) {
        self.chunks.file.add_read_cost(if self.options.only_row.is_some() { GET_COST_BYTES } else { SEEK_COST_BYTES });
        self.chunks.is_charged = true;
    }

    /// Whether the last block given was in memory.
    #[inline]
    pub fn was_cached(&self) -> bool {
        self.chunks.was_cached
    }

    /// Whether a reader that has passed the last block need pass no other to come to `key`.
    pub fn has_reached(&self, key: &Key<'_>) -> bool {
        let key = &self.as_stored(key);
        self.section.as_ref().is_some_and(|(_, index)| *key < index.bound((self.block + 1).min(index.len() - 1)))
    }

    /// The first block that can hold a cell at or after `key`.
    pub async fn block_at(&mut self, key: &Key<'_>) -> Result<Option<Block>> {
        let (key, source) = (&self.as_stored(key), self.chunks.source);
        let top = self.chunks.file.top(source).await?;
        let number = top.find(key);
        let Some(hash) = self.options.only_row.filter(|_| number < top.len()) else {
            let Some(index) = self.enter(number).await? else { return Ok(None) };
            self.block = index.find(key);
            return self.read_block().await;
        };

        let (sections, id) = (&source.cache.sections, self.chunks.file.chunk(&top.place(number)));
        let mut may_hold = sections.may_hold(&id, hash);
        if may_hold.is_none() && self.info().has_column_filter {
            // Nearly every nonce that is looked up is absent.
            sections.want_filter(&id);
        }
        if may_hold != Some(false) {
            let Some(index) = self.enter(number).await? else { return Ok(None) };
            self.block = index.find(key);
            may_hold = may_hold.or_else(|| sections.may_hold(&id, hash));
        }
        if may_hold == Some(false) {
            source.metrics.hits.inc();
            self.section = None;
            return Ok(None);
        }
        // Fetching a filter would cost as much as fetching the block, so it waits until its lack has cost a read.
        let block = self.read_block().await?;
        if may_hold.is_none() && !self.was_cached() && !block.as_ref().is_some_and(|block| block.has_row(key.row)) {
            self.chunks.charge_miss();
            sections.want_filter(&id);
        }
        Ok(block)
    }

    /// The block after the last one given, unless it lies at or past the row `stop`.
    pub async fn next_block(&mut self, stop: &[u8]) -> Result<Option<Block>> {
        let Some((number, index)) = &self.section else { return Ok(None) };
        if is_past(index.bound(self.block).row, stop) {
            return Ok(None);
        }
        self.block += 1;
        if self.block == index.len() {
            self.block = 0;
            self.enter(number + 1).await?;
        }
        self.read_block().await
    }

    /// The last row below `stop`, which is not empty.
    pub async fn row_before(&mut self, stop: &[u8]) -> Result<Option<Vec<u8>>> {
        self.chunks.is_reversed = true;
        let key = Key::row_start(stop);
        let top = self.chunks.file.top(self.chunks.source).await?;
        for number in (0..top.len().min(top.find(&key) + 1)).rev() {
            let Some(index) = self.enter(number).await? else { break };
            for block in (0..index.len().min(index.find(&key) + 1)).rev() {
                self.block = block;
                let Some(block) = self.read_block().await? else { break };
                if let Some(group) = block.groups_before(stop).checked_sub(1) {
                    return Ok(Some(block.row(group).to_vec()));
                }
            }
        }
        Ok(None)
    }

    /// Rows that cut the file into stretches of about equal size, each with the bytes before it.
    pub async fn sample_keys(&mut self) -> Result<Vec<(Vec<u8>, u64)>> {
        let (top, visible) = (self.chunks.file.top(self.chunks.source).await?, &self.info().range);
        let sections = top.covering(visible);
        let mut marks = Vec::new();
        for number in sections.clone() {
            if sections.len() >= ENOUGH_SECTIONS {
                let start = number.checked_sub(1).map_or(0, |last| top.place(last).end);
                marks.push((top.bound(number).row.to_vec(), top.place(number).start - start));
            } else if let Some(index) = self.enter(number).await? {
                let mark = |block| (index.bound(block).row.to_vec(), index.place(block).end - index.place(block).start);
                marks.extend((0..index.len()).map(mark));
            }
        }
        marks.retain(|(row, _)| *visible.start < **row && **row <= *visible.stop);
        Ok(marks)
    }

    /// For comparing with the keys of the indexes.
    #[inline]
    fn as_stored<'k>(&self, key: &Key<'k>) -> Key<'k> {
        Key { sequence: key.sequence.saturating_sub(self.info().base_sequence), ..*key }
    }

    async fn enter(&mut self, number: usize) -> Result<Option<&Index>> {
        if self.section.as_ref().is_none_or(|(current, _)| *current != number) {
            self.section = None;
            let top = self.chunks.file.top(self.chunks.source).await?;
            if number < top.len() {
                self.section = Some((number, self.chunks.index(top.place(number)).await?));
            }
        }
        Ok(self.section.as_ref().map(|(_, index)| &**index))
    }

    async fn read_block(&mut self) -> Result<Option<Block>> {
        let Some((_, index)) = &self.section else { return Ok(None) };
        let place = index.place(self.block);
        let block = Block::new(self.chunks.block(place, self.options).await?);
        Ok(Some(block.with_base_sequence(self.info().base_sequence)))
    }
}
