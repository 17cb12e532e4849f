//! One family's newest cells, sorted in memory.

use std::collections::BTreeMap;
use std::ops::Bound;

use parking_lot::RwLock;
use smallvec::SmallVec;

use crate::block::{Block, BlockBuilder};
use crate::entry::{Entry, Key, KeyBuf, is_past};
use crate::packing::{Packer, Unpacker};

const FIRST_PAGE_BYTES: usize = 1 << 10;
const PAGE_BYTES: usize = 256 << 10;
/// The most that packing adds to a cell's qualifier and value.
const PACKING_BYTES: usize = 48;
/// A row's cells are kept in runs no longer than this, so that an insert into a wide row moves few of them.
const RUN_CELLS: usize = 256;
/// A row's share of the tree, whose nodes are about two thirds full, and its first run.
const ROW_BYTES: usize = 144;
/// A reader most often wants only a column's newest versions, so a copy ends after this many.
const VERSIONS_PER_COPY: usize = 6;
const FIRST_COPY_BYTES: usize = 4 << 10;
const COPY_BYTES: usize = 32 << 10;

type RowKey = SmallVec<[u8; 32]>;
type Runs = SmallVec<[Vec<Place>; 1]>;

#[derive(Clone, Copy)]
struct Place {
    page: u32,
    offset: u32,
}

/// Packed cells, in the order in which they came.
#[derive(Default)]
struct Arena {
    pages: Vec<Vec<u8>>,
    filling: usize,
    bytes: usize,
}

impl Arena {
    fn push(&mut self, entry: &Entry<'_>) -> Place {
        let needed = PACKING_BYTES + entry.key.qualifier.len() + entry.value.len();
        let mut page = self.filling;
        if self.pages.get(page).is_none_or(|page| page.capacity() - page.len() < needed) {
            let usual = (self.bytes / 2).clamp(FIRST_PAGE_BYTES, PAGE_BYTES);
            // A large cell gets a page of its own, which leaves no room unused.
            let capacity = if needed > usual / 8 { needed } else { usual };
            page = self.pages.len();
            self.pages.push(Vec::with_capacity(capacity));
            self.bytes += capacity;
            if capacity == usual {
                self.filling = page;
            }
        }
        let place = Place { page: page as u32, offset: self.pages[page].len() as u32 };
        Packer::default().pack(&mut self.pages[page], entry);
        place
    }

    #[inline]
    fn entry<'a>(&'a self, row: &'a [u8], place: Place) -> Entry<'a> {
        let page = &self.pages[place.page as usize];
        let mut cell = Unpacker::default();
        cell.unpack(page, place.offset as usize);
        cell.entry(row, page)
    }

    /// The run and the index in it of the first cell at or after `key`, or the end of the last run.
    fn find(&self, runs: &Runs, key: &Key<'_>) -> (usize, usize) {
        let before = |place: &Place| self.entry(&[], *place).key.cmp_in_row(key).is_lt();
        let ends_before = |run: &Vec<Place>| run.last().is_none_or(before);
        let run = runs[..runs.len() - 1].partition_point(ends_before);
        (run, if ends_before(&runs[run]) { runs[run].len() } else { runs[run].partition_point(before) })
    }
}

#[derive(Default)]
struct Cells {
    arena: Arena,
    rows: BTreeMap<RowKey, Runs>,
    bytes: usize,
}

#[derive(Default)]
pub struct MemStore {
    cells: RwLock<Cells>,
}

impl MemStore {
    /// Adds cells of one row, and returns how much more memory the store takes.
    pub fn insert<'a>(&self, row: &[u8], entries: impl ExactSizeIterator<Item = Entry<'a>>) -> usize {
        let Cells { arena, rows, bytes } = &mut *self.cells.write();
        // Vectors are about half as long again as what they hold.
        let mut grown = entries.len() * size_of::<Place>() * 3 / 2;
        let arena_bytes = arena.bytes;
        let runs = rows.entry(RowKey::from_slice(row)).or_insert_with(|| {
            grown += ROW_BYTES + row.len();
            Runs::from_buf([Vec::with_capacity(entries.len().min(RUN_CELLS))])
        });
        for entry in entries {
            let (run, index) = arena.find(runs, &entry.key);
            runs[run].insert(index, arena.push(&entry));
            if runs[run].len() == RUN_CELLS {
                let upper = runs[run].split_off(RUN_CELLS / 2);
                runs[run].shrink_to_fit();
                runs.insert(run + 1, upper);
            }
        }
        grown += arena.bytes - arena_bytes;
        *bytes += grown;
        grown
    }

    pub fn bytes(&self) -> usize {
        self.cells.read().bytes
    }

    pub fn is_empty(&self) -> bool {
        self.cells.read().rows.is_empty()
    }
}

/// Reads a MemStore by copying a few cells at a time, so that no lock is held in between.
///
/// It may miss cells that are inserted meanwhile; those are above the reader's sequence number.
pub struct MemFeed<'a> {
    store: &'a MemStore,
    /// The first cell that was not copied.
    rest: Option<KeyBuf>,
    copy_bytes: usize,
}

impl<'a> MemFeed<'a> {
    pub fn new(store: &'a MemStore) -> Self {
        Self { store, rest: None, copy_bytes: FIRST_COPY_BYTES }
    }

    pub fn next_block(&mut self, stop: &[u8]) -> Option<Block> {
        let from = self.rest.take()?;
        let copy_bytes = (self.copy_bytes * 2).min(COPY_BYTES);
        self.copy(&from.get(), stop, copy_bytes)
    }

    pub fn block_at(&mut self, from: &Key<'_>, stop: &[u8]) -> Option<Block> {
        self.copy(from, stop, FIRST_COPY_BYTES)
    }

    fn copy(&mut self, from: &Key<'_>, stop: &[u8], copy_bytes: usize) -> Option<Block> {
        (self.rest, self.copy_bytes) = (None, copy_bytes);
        let Cells { arena, rows, .. } = &*self.store.cells.read();
        let mut copy = None::<BlockBuilder>;
        let rows = rows.range::<[u8], _>((Bound::Included(from.row), Bound::Unbounded));
        'rows: for (row, runs) in rows.take_while(|(row, _)| !is_past(row, stop)) {
            let (run, index) = if **row == *from.row { arena.find(runs, from) } else { (0, 0) };
            let places = runs[run][index..].iter().chain(runs[run + 1..].iter().flatten());
            let (mut column, mut versions) = (None, 0);
            for entry in places.map(|&place| arena.entry(row, place)) {
                let copy = copy.get_or_insert_with(|| BlockBuilder::with_capacity(copy_bytes + copy_bytes / 4));
                versions = if column == Some(entry.key.qualifier) { versions + 1 } else { 0 };
                if versions == VERSIONS_PER_COPY || copy.filled() >= copy_bytes {
                    self.rest = Some(entry.key.into());
                    break 'rows;
                }
                if column.replace(entry.key.qualifier).is_none() {
                    copy.start_group(row);
                }
                copy.push(&entry);
            }
        }
        copy.map(BlockBuilder::finish)
    }

    /// The last row below `stop`.
    pub fn row_before(&self, stop: &[u8]) -> Option<Vec<u8>> {
        let end = if stop.is_empty() { Bound::Unbounded } else { Bound::Excluded(stop) };
        self.store.cells.read().rows.range::<[u8], _>((Bound::Unbounded, end)).next_back().map(|(row, _)| row.to_vec())
    }
}
