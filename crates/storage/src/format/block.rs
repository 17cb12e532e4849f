//! A sorted run of cells, grouped by row. StoreFiles are made of blocks, and MemStores are read through them.
//!
//! ```text
//! [prefix] | (row length | row | cells)... | each group's offset (4)... | number of groups (4)
//! ```

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::format::codec::{CellDecoder, CellEncoder, put_bytes, take_bytes, u32_at};
use crate::format::entry::{Entry, Key, is_same};

const CACHE_LINE_BYTES: usize = 64;
/// About as many loads as a processor can have in flight.
const PREFETCHED_LINES: usize = 32;

#[derive(Default)]
pub struct BlockBuilder {
    bytes: Vec<u8>,
    offsets: SmallVec<[u32; 16]>,
    row: Range<usize>,
    first_cell_at: usize,
    encoder: CellEncoder,
}

impl BlockBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// The row of the last group; empty if there is none.
    #[inline]
    pub fn last_row(&self) -> &[u8] {
        &self.bytes[self.row.clone()]
    }

    #[inline]
    pub fn start_group(&mut self, row: &[u8]) {
        self.offsets.push(self.bytes.len() as u32);
        put_bytes(&mut self.bytes, row);
        self.row = self.bytes.len() - row.len()..self.bytes.len();
        if self.offsets.len() == 1 {
            self.first_cell_at = self.bytes.len();
        }
        self.encoder = CellEncoder::default();
    }

    /// Adds a cell to the last group.
    #[inline]
    pub fn push(&mut self, entry: &Entry<'_>) {
        self.encoder.encode(&mut self.bytes, entry);
    }

    /// Gives the last group all its cells, as one [`CellEncoder`] wrote them.
    #[inline]
    pub fn push_packed(&mut self, cells: &[u8]) {
        self.bytes.extend_from_slice(cells);
    }

    pub fn groups(&self) -> usize {
        self.offsets.len()
    }

    /// The size without the first row key, so that a long key does not leave each block one cell.
    #[inline]
    pub fn filled(&self) -> usize {
        self.bytes.len() - self.first_cell_at
    }

    /// Puts bytes before the first group, which readers of cells pass over. Only [`Self::seal`] may follow.
    pub fn add_prefix(&mut self, prefix: &[u8]) {
        self.bytes.splice(..0, prefix.iter().copied());
        self.offsets.iter_mut().for_each(|offset| *offset += prefix.len() as u32);
    }

    /// Ends the block and gives its bytes, to which the caller may add. [`Self::clear`] starts the next.
    pub fn seal(&mut self) -> &mut Vec<u8> {
        self.bytes.extend(self.offsets.iter().flat_map(|offset| offset.to_le_bytes()));
        self.bytes.extend_from_slice(&(self.offsets.len() as u32).to_le_bytes());
        &mut self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.clear();
        (self.row, self.first_cell_at) = (0..0, 0);
    }

    pub fn finish(mut self) -> Block {
        Block::new(std::mem::take(self.seal()).into())
    }
}

#[derive(Clone, Default)]
pub struct Block {
    bytes: Bytes,
    groups: usize,
    offsets_at: usize,
    /// See [`crate::format::file_ref::FileRef::base_sequence`].
    base_sequence: u64,
}

impl Block {
    pub fn new(bytes: Bytes) -> Self {
        let groups = u32_at(&bytes, bytes.len() - 4) as usize;
        Self { groups, offsets_at: bytes.len() - 4 - 4 * groups, bytes, base_sequence: 0 }
    }

    pub fn with_base_sequence(self, base_sequence: u64) -> Self {
        Self { base_sequence, ..self }
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn offset(&self, group: usize) -> usize {
        if group < self.groups { u32_at(&self.bytes, self.offsets_at + 4 * group) as usize } else { self.offsets_at }
    }

    /// Loads these bytes into the processor's cache side by side. A search or a decoder would wait for each in turn.
    #[inline]
    fn prefetch(&self, places: impl Iterator<Item = usize>) {
        std::hint::black_box(places.fold(0, |all, at| all ^ self.bytes[at]));
    }

    pub fn prefix(&self) -> &[u8] {
        &self.bytes[..self.offset(0)]
    }

    #[inline]
    pub fn row(&self, group: usize) -> &[u8] {
        take_bytes(&self.bytes, &mut self.offset(group))
    }

    /// How many groups have a lower row.
    #[inline]
    pub fn groups_before(&self, row: &[u8]) -> usize {
        self.partition_point(0, |group| self.row(group) < row)
    }

    pub fn has_row(&self, row: &[u8]) -> bool {
        let group = self.groups_before(row);
        group < self.groups && self.row(group) == row
    }

    pub fn first_entry(&self, group: usize) -> Entry<'_> {
        let mut at = self.offset(group);
        let row = take_bytes(&self.bytes, &mut at);
        let mut cell = CellDecoder::default();
        cell.decode(&self.bytes, at);
        cell.entry(row, &self.bytes)
    }

    #[inline]
    fn entries(&self, group: usize) -> RowEntries<'_> {
        let (bytes, mut cell) = (&self.bytes[..self.offset(group + 1)], CellDecoder::with_base(self.base_sequence));
        cell.end = self.offset(group);
        RowEntries { row: take_bytes(bytes, &mut cell.end), bytes, cell }
    }

    /// The first group, from `low` on, that is not `before`.
    #[inline]
    pub fn partition_point(&self, mut low: usize, before: impl Fn(usize) -> bool) -> usize {
        let mut high = self.groups;
        while low < high {
            let middle = low.midpoint(high);
            if before(middle) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

/// The cells of one group.
pub struct RowEntries<'a> {
    pub row: &'a [u8],
    bytes: &'a [u8],
    cell: CellDecoder,
}

impl RowEntries<'_> {
    /// Of the cells that are left.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.bytes.len() - self.cell.end
    }
}

impl<'a> Iterator for RowEntries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        (self.cell.end < self.bytes.len()).then(|| {
            self.cell.decode(self.bytes, self.cell.end);
            self.cell.entry(self.row, self.bytes)
        })
    }
}

/// Walks forward through a block in which each row has one group.
#[derive(Default)]
pub struct BlockCursor {
    block: Block,
    group: usize,
    group_end: usize,
    row: Range<usize>,
    cell: CellDecoder,
}

impl BlockCursor {
    pub fn new(block: Block) -> Self {
        let mut cursor = Self { cell: CellDecoder::with_base(block.base_sequence), block, ..Self::default() };
        cursor.enter(0);
        cursor
    }

    /// At the first cell at or after `target`.
    pub fn at(block: Block, target: &Key<'_>) -> Self {
        if block.groups <= PREFETCHED_LINES {
            block.prefetch((0..block.groups).map(|group| block.offset(group)));
        }
        let group = block.groups_before(target.row);
        block.prefetch((block.offset(group)..block.offset(group + 1)).step_by(CACHE_LINE_BYTES).take(PREFETCHED_LINES));
        let mut cursor = Self { cell: CellDecoder::with_base(block.base_sequence), block, ..Self::default() };
        cursor.enter(group);
        cursor.seek_in_row(target);
        cursor
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.group >= self.block.groups
    }

    #[inline]
    pub fn row(&self) -> &[u8] {
        &self.block.bytes[self.row.clone()]
    }

    pub fn last_row(&self) -> &[u8] {
        self.block.row(self.block.groups - 1)
    }

    #[inline]
    pub fn key(&self) -> Key<'_> {
        self.cell.key(self.row(), &self.block.bytes)
    }

    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        self.cell.entry(self.row(), &self.block.bytes)
    }

    /// Moves to the next cell, and says whether it is in the same row.
    #[inline]
    pub fn step(&mut self) -> bool {
        let same_row = self.cell.end < self.group_end;
        if same_row {
            self.cell.decode(&self.block.bytes, self.cell.end);
        } else {
            self.enter(self.group + 1);
        }
        same_row
    }

    /// Moves to the next row.
    #[inline]
    pub fn leave_row(&mut self) {
        self.enter(self.group + 1);
    }

    /// Moves past the cells that `take` accepts, while each is alone in its column and another follows in the row.
    #[inline]
    pub fn take_lone_cells(&mut self, mut take: impl FnMut(&Entry<'_>) -> bool) {
        let bytes = &self.block.bytes[..self.group_end];
        let (row, mut cell) = (&bytes[self.row.clone()], self.cell);
        while cell.end < bytes.len() {
            let (entry, mut next) = (cell.entry(row, bytes), cell);
            next.decode(bytes, cell.end);
            if is_same(entry.key.qualifier, next.key(row, bytes).qualifier) || !take(&entry) {
                break;
            }
            cell = next;
        }
        self.cell = cell;
    }

    /// Offers `take` each row from this one on but the last, which may go on in the next block, until it declines one.
    ///
    /// Returns how many it took. [`Self::pass_rows`] moves past them.
    #[inline]
    pub fn offer_rows(&self, mut take: impl FnMut(RowEntries<'_>) -> bool) -> usize {
        (self.group..self.block.groups - 1).take_while(|&group| take(self.block.entries(group))).count()
    }

    /// Moves past one or more rows, and returns the last of them.
    #[inline]
    pub fn pass_rows(&mut self, rows: usize) -> &[u8] {
        self.enter(self.group + rows);
        self.block.row(self.group - 1)
    }

    /// Moves forward to the first cell at or after `target`.
    pub fn seek(&mut self, target: &Key<'_>) {
        if !self.has_ended() && self.row() < target.row {
            let before = |group: usize| self.block.row(group) < target.row;
            let next = self.group + 1;
            let is_near = next == self.block.groups || !before(next);
            self.enter(if is_near { next } else { self.block.partition_point(next + 1, before) });
        }
        self.seek_in_row(target);
    }

    fn seek_in_row(&mut self, target: &Key<'_>) {
        if !self.has_ended() && self.row() == target.row {
            while self.key().cmp_in_row(target).is_lt() && self.step() {}
        }
    }

    #[inline]
    fn enter(&mut self, group: usize) {
        self.group = group;
        if !self.has_ended() {
            let mut at = self.block.offset(group);
            let row_bytes = take_bytes(&self.block.bytes, &mut at).len();
            self.row = at - row_bytes..at;
            self.group_end = self.block.offset(group + 1);
            self.cell.decode(&self.block.bytes, at);
        }
    }
}
