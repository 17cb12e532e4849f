//! Reads a MemStore by copying a few cells at a time, so that no lock is held in between.

use std::ops::Bound;
use std::sync::atomic::Ordering;

use staffa_model::CellKind;

use super::arena::Arena;
use super::{MemStore, RowCells, StoredRow};
use crate::format::block::{Block, BlockBuilder};
use crate::format::entry::{Entry, Key, KeyBuf, is_past};

/// A reader most often wants only a column's newest versions, so a copy ends after this many.
const VERSIONS_PER_COPY: usize = 6;
const FIRST_COPY_BYTES: usize = 4 << 10;
const COPY_BYTES: usize = 8 << 10;

/// What a reader sees that looks at only one version of each column, where no marker can hide that version alone.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub sequence: u64,
    pub before_ms: i64,
}

impl Horizon {
    /// Whether the reader has no use for what follows in the column. A family's markers lie in the one with no name.
    fn ends_column(self, Entry { key, ttl_ms, .. }: &Entry<'_>) -> bool {
        let is_seen = key.sequence <= self.sequence && key.timestamp < self.before_ms;
        is_seen && key.kind == CellKind::Put && ttl_ms.is_none() && !key.qualifier.is_empty()
    }
}

/// It may miss cells that are inserted meanwhile; those are above the reader's sequence number.
pub struct MemStoreIterator<'a> {
    store: &'a MemStore,
    /// For a read of one row, its hash.
    only_row: Option<u64>,
    horizon: Option<Horizon>,
    /// The first cell that was not copied.
    rest: Option<KeyBuf>,
}

impl<'a> MemStoreIterator<'a> {
    pub fn new(store: &'a MemStore, only_row: Option<u64>, horizon: Option<Horizon>) -> Self {
        Self { store, only_row, horizon, rest: None }
    }

    pub fn memstore(&self) -> &MemStore {
        self.store
    }

    pub fn next_block(&mut self, stop: &[u8]) -> Option<Block> {
        let from = self.rest.take()?;
        self.copy(&from.get(), stop, COPY_BYTES)
    }

    /// A block with the first cell at or after `from`. It may begin earlier in that row.
    pub fn block_at(&mut self, from: &Key<'_>, stop: &[u8]) -> Option<Block> {
        self.copy(from, stop, FIRST_COPY_BYTES)
    }

    /// Whether the cells after the last block all lie at or after `key`.
    pub fn has_reached(&self, key: &Key<'_>) -> bool {
        self.rest.as_ref().is_none_or(|rest| rest.get() >= *key)
    }

    fn copy(&mut self, from: &Key<'_>, stop: &[u8], most_bytes: usize) -> Option<Block> {
        self.rest = None;
        let cells = self.store.cells.read();
        let mut copy = Copying { arena: &cells.arena, horizon: self.horizon, block: None, most_bytes };
        if let Some(hash) = self.only_row {
            self.rest = copy.add(from.row, &cells.rows[cells.find(from.row, hash)?], Some(from));
        } else {
            let rows = cells.by_key.range::<[u8], _>((Bound::Included(from.row), Bound::Unbounded));
            self.rest = rows.take_while(|(row, _)| !is_past(row, stop)).find_map(|(row, &index)| {
                let from = Some(from).filter(|from| copy.block.is_none() && *from.row == **row);
                copy.add(row, &cells.rows[index as usize], from)
            });
            if let Some(block) = &copy.block {
                self.store.scanned_rows.fetch_add(block.groups() as u64, Ordering::Relaxed);
            }
        }
        copy.block.map(BlockBuilder::finish)
    }

    /// The last row below `stop`.
    pub fn row_before(&self, stop: &[u8]) -> Option<Vec<u8>> {
        let end = if stop.is_empty() { Bound::Unbounded } else { Bound::Excluded(stop) };
        let cells = self.store.cells.read();
        cells.by_key.range::<[u8], _>((Bound::Unbounded, end)).next_back().map(|(row, _)| row.to_vec())
    }
}

struct Copying<'a> {
    arena: &'a Arena,
    horizon: Option<Horizon>,
    block: Option<BlockBuilder>,
    most_bytes: usize,
}

impl Copying<'_> {
    /// Returns where the next copy is to start, if this one takes no more.
    fn add(&mut self, row: &[u8], stored: &StoredRow, from: Option<&Key<'_>>) -> Option<KeyBuf> {
        let start = || BlockBuilder::with_capacity(self.most_bytes + self.most_bytes / 4);
        match &stored.cells {
            RowCells::Packed(span) => {
                let block = self.block.get_or_insert_with(start);
                if block.filled() >= self.most_bytes {
                    return Some(Key::row_start(row).into());
                }
                block.start_group(row);
                block.push_packed(self.arena.get(*span));
            }
            RowCells::Sorted(columns) => {
                let (mut from, mut has_group) = (from.filter(|from| **from != Key::row_start(row)), false);
                for column in columns.from(self.arena, from) {
                    for (copied, place) in column.versions(self.arena, from.take()).enumerate() {
                        let (entry, block) = (self.arena.entry(row, place), self.block.get_or_insert_with(start));
                        if copied == VERSIONS_PER_COPY || block.filled() >= self.most_bytes {
                            return Some(entry.key.into());
                        }
                        if !std::mem::replace(&mut has_group, true) {
                            block.start_group(row);
                        }
                        block.push(&entry);
                        if self.horizon.is_some_and(|horizon| horizon.ends_column(&entry)) {
                            break;
                        }
                    }
                }
            }
        }
        None
    }
}
