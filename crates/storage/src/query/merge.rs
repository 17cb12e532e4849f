//! One family's cells in order, from all its MemStores and StoreFiles.
//!
//! Moving is synchronous, which keeps the per-cell loop tight. A source that runs off its block is pending until
//! [`MergeIterator::load`] fetches the next.

use futures::future::try_join_all;
use smallvec::SmallVec;
use staffa_model::Result;

use crate::format::block::{Block, BlockCursor, RowEntries};
use crate::format::entry::{Entry, Key, KeyBuf, is_past, is_same};
use crate::memstore::iterator::MemStoreIterator;
use crate::storefile::FileIterator;

/// Where a source's blocks come from.
pub enum BlockIterator<'a> {
    Memory(MemStoreIterator<'a>),
    File(FileIterator<'a>),
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    NextBlock,
    /// After a seek that ran off the block. It is most often the next.
    LaterBlockAtTarget,
    BlockAtTarget,
}

struct Source<'a> {
    blocks: BlockIterator<'a>,
    cursor: BlockCursor,
    /// The rows of a file that its region may see.
    start: &'a [u8],
    stop: &'a [u8],
    /// Whether the file has rows past `stop`.
    is_cut: bool,
}

impl Source<'_> {
    #[inline]
    fn ends_by(&self, row: &[u8], stop: &[u8]) -> bool {
        is_past(row, stop) || (self.is_cut && is_past(row, self.stop))
    }

    /// Moves to the block that it needs. False if it has ended.
    async fn load(&mut self, need: Need, target: Key<'_>, stop: &[u8]) -> Result<bool> {
        let target = target.max(Key::row_start(self.start));
        if need != Need::NextBlock && (is_past(target.row, stop) || is_past(target.row, self.stop)) {
            return Ok(false);
        }
        let Some(block) = self.fetch(need, &target, stop).await? else { return Ok(false) };
        self.cursor = if need == Need::NextBlock { BlockCursor::new(block) } else { BlockCursor::at(block, &target) };
        Ok(true)
    }

    async fn fetch(&mut self, need: Need, target: &Key<'_>, stop: &[u8]) -> Result<Option<Block>> {
        let is_next = match (&self.blocks, need) {
            (BlockIterator::Memory(blocks), Need::LaterBlockAtTarget) => blocks.has_reached(target),
            (BlockIterator::File(blocks), Need::LaterBlockAtTarget) => blocks.has_reached(target),
            _ => need == Need::NextBlock,
        };
        match (&mut self.blocks, is_next) {
            (BlockIterator::Memory(blocks), true) => Ok(blocks.next_block(stop)),
            (BlockIterator::Memory(blocks), false) => Ok(blocks.block_at(target, stop)),
            (BlockIterator::File(blocks), true) => blocks.next_block(stop).await,
            (BlockIterator::File(blocks), false) => blocks.block_at(target).await,
        }
    }
}

#[derive(Default)]
pub struct MergeIterator<'a> {
    sources: Vec<Source<'a>>,
    /// Sources that are at a cell; the last is at the lowest.
    ready: Vec<usize>,
    /// Whether the last ready source is the only one in its row, if that is known.
    has_row_to_itself: Option<bool>,
    /// Whether all the rest of that source's block comes before any other cell and before the end.
    leads_for_block: bool,
    pending: SmallVec<[(u32, Need); 8]>,
    target: KeyBuf,
    stop: SmallVec<[u8; 48]>,
}

impl<'a> MergeIterator<'a> {
    pub fn with_capacity(sources: usize) -> Self {
        Self { sources: Vec::with_capacity(sources), ..Self::default() }
    }

    pub fn add(&mut self, blocks: BlockIterator<'a>) {
        let (start, stop, is_cut) = match &blocks {
            BlockIterator::Memory(_) => (&[][..], &[][..], false),
            BlockIterator::File(blocks) => {
                (&blocks.info().range.start[..], &blocks.info().range.stop[..], blocks.info().splits > 0)
            }
        };
        self.sources.push(Source { blocks, cursor: BlockCursor::default(), start, stop, is_cut });
    }

    /// For a reader's merge. If it has several files, each learns what it costs, which a compaction could save.
    pub fn charge_files(&mut self) {
        let is_file = |source: &&Source<'_>| matches!(source.blocks, BlockIterator::File(_));
        if self.sources.iter().filter(is_file).nth(1).is_some() {
            for source in &mut self.sources {
                if let BlockIterator::File(blocks) = &mut source.blocks {
                    blocks.charge_file();
                }
            }
        }
    }

    /// Starts afresh at `from`, which may lie behind, and ends before the row `stop`.
    pub fn restart(&mut self, from: Key<'_>, stop: &[u8]) {
        self.target.set(from);
        self.stop = SmallVec::from_slice(stop);
        self.ready.clear();
        self.pending.clear();
        self.pending.extend((0..self.sources.len() as u32).map(|source| (source, Need::BlockAtTarget)));
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    #[inline]
    pub fn pending_files(&self) -> usize {
        self.pending
            .iter()
            .filter(|(index, _)| matches!(self.sources[*index as usize].blocks, BlockIterator::File(_)))
            .count()
    }

    /// Whether readers have been finding the lowest cell in memory.
    #[inline]
    pub fn is_at_hot_cell(&self) -> bool {
        self.ready.last().is_some_and(|&source| match &self.sources[source].blocks {
            BlockIterator::Memory(blocks) => blocks.memstore().is_read(),
            BlockIterator::File(blocks) => blocks.was_cached(),
        })
    }

    /// The lowest cell. Only for a merge that is not pending.
    #[inline]
    pub fn peek(&self) -> Option<Entry<'_>> {
        debug_assert!(!self.is_pending());
        self.ready.last().map(|&source| self.sources[source].cursor.entry())
    }

    /// The row of [`Self::peek`].
    #[inline]
    pub fn row(&self) -> Option<&[u8]> {
        debug_assert!(!self.is_pending());
        self.ready.last().map(|&source| self.sources[source].cursor.row())
    }

    /// Moves past the lowest cell. Returns true only if the next is in the same row.
    #[inline]
    pub fn step(&mut self) -> bool {
        let Some(&source) = self.ready.last() else { return false };
        let same_row = self.sources[source].cursor.step();
        if !same_row {
            self.place_again(source);
        } else if !self.has_row_to_itself() {
            self.sift();
        }
        same_row
    }

    /// See [`BlockCursor::take_lone_cells`]. It takes none of a row that several sources have.
    #[inline]
    pub fn take_lone_cells(&mut self, take: impl FnMut(&Entry<'_>) -> bool) {
        if let Some(&source) = self.ready.last()
            && self.has_row_to_itself()
        {
            self.sources[source].cursor.take_lone_cells(take);
        }
    }

    /// Offers `take` the next rows, while each lies whole in one source's block, until it declines one.
    ///
    /// Only for a merge that is at the start of a row. `after` becomes the lowest key above the last row that was taken.
    #[inline]
    pub fn take_rows(&mut self, after: &mut Vec<u8>, mut take: impl FnMut(RowEntries<'_>) -> bool) {
        while let [ref others @ .., lowest] = self.ready[..] {
            let (source, next) = (&self.sources[lowest], others.last().map(|&next| self.sources[next].cursor.row()));
            let mut is_overtaken = false;
            let taken = source.cursor.offer_rows(|entries| {
                is_overtaken = !self.leads_for_block
                    && (next.is_some_and(|next| next <= entries.row) || source.ends_by(entries.row, &self.stop));
                !is_overtaken && take(entries)
            });
            if taken == 0 {
                return;
            }
            self.sources[lowest].cursor.pass_rows(taken).clone_into(after);
            after.push(0);
            self.place_again(lowest);
            if !is_overtaken {
                return;
            }
        }
    }

    #[inline]
    fn has_row_to_itself(&mut self) -> bool {
        *self.has_row_to_itself.get_or_insert_with(|| match self.ready[..] {
            [.., next, lowest] => self.sources[next].cursor.row() != self.sources[lowest].cursor.row(),
            _ => true,
        })
    }

    /// Moves forward to the first cell at or after `target`.
    pub fn seek(&mut self, target: Key<'_>) {
        while let Some(source) = self.ready.pop_if(|source| self.sources[*source].cursor.key() < target) {
            self.sources[source].cursor.seek(&target);
            self.place(source);
        }
        self.aim_pending(target);
    }

    /// A quicker seek to `after`, which is a row and a zero byte, for a merge that has no earlier row.
    #[inline]
    pub fn leave_row(&mut self, after: &[u8]) {
        let row = &after[..after.len() - 1];
        while let Some(&source) = self.ready.last().filter(|&&source| is_same(self.sources[source].cursor.row(), row)) {
            self.sources[source].cursor.leave_row();
            self.place_again(source);
        }
        self.aim_pending(Key::row_start(after));
    }

    #[inline]
    fn aim_pending(&mut self, target: Key<'_>) {
        if self.is_pending() {
            let onward = self.pending.iter_mut().filter(|(_, need)| *need == Need::NextBlock);
            onward.for_each(|(_, need)| *need = Need::LaterBlockAtTarget);
            self.target.set(target);
        }
    }

    /// Fetches the blocks that pending sources wait for.
    pub async fn load(&mut self) -> Result<()> {
        let mut goes_on = self.pending_files() > 1 && Box::pin(self.load_together()).await?;
        while let Some((index, need)) = self.pending.pop() {
            if self.sources[index as usize].load(need, self.target.get(), &self.stop).await? {
                self.place(index as usize);
                goes_on |= need != Need::BlockAtTarget;
            }
        }
        if goes_on && let [others @ .., lowest] = &self.ready[..] {
            let (source, next) = (&self.sources[*lowest], others.last().map(|&next| self.sources[next].cursor.row()));
            let last = source.cursor.last_row();
            self.leads_for_block = !source.ends_by(last, &self.stop) && next.is_none_or(|next| last < next);
        }
        // A long read of cached blocks would otherwise never give up its thread.
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    /// Lets the pending sources wait for the bucket side by side. Returns whether any has gone on from an earlier block.
    async fn load_together(&mut self) -> Result<bool> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_unstable_by_key(|&(index, _)| index);
        let is_pending = |index: u32| pending.binary_search_by_key(&index, |&(index, _)| index).is_ok();
        let sources = (0..).zip(&mut self.sources).filter(|(index, _)| is_pending(*index));
        let (target, stop) = (self.target.get(), &self.stop[..]);
        let loads: Vec<_> =
            sources.zip(&pending).map(|((_, source), &(_, need))| source.load(need, target, stop)).collect();
        let (loaded, mut goes_on) = (try_join_all(loads).await?, false);
        for ((index, need), _) in pending.into_iter().zip(loaded).filter(|&(_, has_block)| has_block) {
            self.place(index as usize);
            goes_on |= need != Need::BlockAtTarget;
        }
        Ok(goes_on)
    }

    /// The last row below `stop`. The merge must be restarted afterwards.
    pub async fn row_before(&mut self, stop: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut last = None;
        for source in &mut self.sources {
            let stop = if stop.is_empty() || is_past(stop, source.stop) { source.stop } else { stop };
            let row = match &mut source.blocks {
                BlockIterator::Memory(blocks) => blocks.row_before(stop),
                BlockIterator::File(blocks) => blocks.row_before(stop).await?,
            };
            last = last.max(row.filter(|row| **row >= *source.start));
        }
        Ok(last)
    }

    /// For the last ready source, once it has moved to another row.
    #[inline]
    fn place_again(&mut self, index: usize) {
        if !self.leads_for_block || self.sources[index].cursor.has_ended() {
            self.ready.pop();
            self.place(index);
        }
    }

    /// Files a source that has moved as ready, pending or ended.
    #[inline]
    fn place(&mut self, index: usize) {
        (self.has_row_to_itself, self.leads_for_block) = (None, false);
        let source = &self.sources[index];
        if source.cursor.has_ended() {
            self.pending.push((index as u32, Need::NextBlock));
        } else if !source.ends_by(source.cursor.row(), &self.stop) {
            self.ready.push(index);
            self.sift();
        }
    }

    /// Moves the last ready source to its place. There are few sources, and it most often stays.
    #[inline]
    fn sift(&mut self) {
        for at in (1..self.ready.len()).rev() {
            if self.sources[self.ready[at]].cursor.key() <= self.sources[self.ready[at - 1]].cursor.key() {
                break;
            }
            self.ready.swap(at, at - 1);
        }
    }
}
