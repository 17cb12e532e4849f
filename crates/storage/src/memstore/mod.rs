//! One family's newest cells, sorted in memory.

mod arena;
mod columns;
pub mod iterator;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;
use smallvec::SmallVec;
use staffa_model::CellKind;

use self::arena::{Arena, Span, room_for};
use self::columns::Columns;
use crate::format::codec::CellEncoder;
use crate::format::counts::Counts;
use crate::format::entry::Entry;
use crate::storefile::bloom::hash_row;

/// A row's share of the tree, the list and the hash table, each about two thirds full.
const ROW_BYTES: usize = 160;
/// A reader copies a packed row whole, even for one column.
const MAX_PACKED_BYTES: usize = 4 << 10;
/// A longer key is kept only in the tree, and found there.
const MAX_COPIED_KEY_BYTES: usize = 128;

/// A scan takes as long over a row here, beyond one in a block, as a flush takes over this much.
const ROW_COST_BYTES: u64 = 512;

type RowKey = SmallVec<[u8; 32]>;

struct StoredRow {
    /// Empty for a long key.
    key: Span,
    cells: RowCells,
}

enum RowCells {
    /// Those of one small write, as they lie in a block.
    Packed(Span),
    Sorted(Columns),
}

#[derive(Default)]
struct Cells {
    arena: Arena,
    rows: Vec<StoredRow>,
    by_key: BTreeMap<RowKey, u32>,
    /// The first row with each hash. A search of the tree misses the processor's cache at nearly every level.
    by_hash: HashMap<u32, u32>,
    bytes: usize,
    counts: Counts,
}

impl Cells {
    fn find(&self, row: &[u8], hash: u64) -> Option<usize> {
        let first = *self.by_hash.get(&(hash as u32))?;
        let is_it = self.arena.get(self.rows[first as usize].key) == row;
        Some(if is_it { first } else { *self.by_key.get(row)? } as usize)
    }

    fn add_row<'a>(&mut self, row: &[u8], hash: u64, entries: impl ExactSizeIterator<Item = Entry<'a>> + Clone) {
        let copied = if row.len() <= MAX_COPIED_KEY_BYTES { row } else { &[] };
        let key = self.arena.push(copied.len(), |page| page.extend_from_slice(copied));
        let index = self.rows.len();
        self.by_key.insert(RowKey::from_slice(row), index as u32);
        self.by_hash.entry(hash as u32).or_insert(index as u32);
        self.bytes += ROW_BYTES + if row.len() > RowKey::new().inline_size() { row.len() } else { 0 };

        let room = entries.clone().map(|entry| room_for(&entry)).sum();
        let is_in_order = entries.clone().is_sorted_by(|one, next| one.key.cmp_in_row(&next.key).is_lt());
        if room <= MAX_PACKED_BYTES && is_in_order {
            let mut encoder = CellEncoder::default();
            let cells = self.arena.push(room, |page| entries.for_each(|entry| encoder.encode(page, &entry)));
            self.rows.push(StoredRow { key, cells: RowCells::Packed(cells) });
        } else {
            self.rows.push(StoredRow { key, cells: RowCells::Sorted(Columns::with_capacity(entries.len())) });
            self.add_to_row(index, entries);
        }
    }

    fn add_to_row<'a>(&mut self, index: usize, entries: impl ExactSizeIterator<Item = Entry<'a>>) {
        let cells = &mut self.rows[index].cells;
        if let RowCells::Packed(span) = *cells {
            let places = self.arena.places(span);
            let mut columns = Columns::with_capacity(places.len());
            self.bytes += places.into_iter().map(|place| columns.insert(&self.arena, place)).sum::<usize>();
            *cells = RowCells::Sorted(columns);
        }
        if let RowCells::Sorted(columns) = cells {
            for entry in entries {
                let place = self.arena.push_cell(&entry);
                self.bytes += columns.insert(&self.arena, place);
            }
        }
    }

    fn size_bytes(&self) -> usize {
        self.bytes + self.arena.bytes
    }
}

#[derive(Default)]
pub struct MemStore {
    cells: RwLock<Cells>,
    has_version_markers: AtomicBool,
    is_read: AtomicBool,
    scanned_rows: AtomicU64,
}

impl MemStore {
    /// Adds cells of one row, and returns how much more memory the store takes.
    pub fn insert<'a>(&self, row: &[u8], entries: impl ExactSizeIterator<Item = Entry<'a>> + Clone) -> usize {
        if entries.clone().any(|entry| matches!(entry.key.kind, CellKind::Delete | CellKind::DeleteFamilyVersion)) {
            self.has_version_markers.store(true, Ordering::Release);
        }
        let (hash, cells) = (hash_row(row), &mut *self.cells.write());
        let before = cells.size_bytes();
        entries.clone().for_each(|entry| cells.counts.add_cell(entry.key.kind));
        match cells.find(row, hash) {
            Some(index) => cells.add_to_row(index, entries),
            None => cells.add_row(row, hash, entries),
        }
        cells.size_bytes() - before
    }

    #[inline]
    pub fn note_read(&self) {
        // Looked at first, so that readers on different cores share the line.
        if !self.is_read() {
            self.is_read.store(true, Ordering::Relaxed);
        }
    }

    /// Whether its family has been read since it began.
    #[inline]
    pub fn is_read(&self) -> bool {
        self.is_read.load(Ordering::Relaxed)
    }

    /// What scans have lost on it, in bytes that a flush could have written for as much.
    pub fn read_cost(&self) -> u64 {
        self.scanned_rows.load(Ordering::Relaxed) * ROW_COST_BYTES
    }

    /// Whether a marker here can hide a version and leave the older ones.
    pub fn has_version_markers(&self) -> bool {
        self.has_version_markers.load(Ordering::Acquire)
    }

    pub fn counts(&self) -> Counts {
        let cells = self.cells.read();
        Counts { rows: cells.rows.len() as u64, ..cells.counts }
    }

    pub fn bytes(&self) -> usize {
        self.cells.read().size_bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.cells.read().rows.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::entry::Key;

    #[test]
    fn rows_that_share_a_hash_stay_apart() {
        let mut seen = HashMap::new();
        let collides = |number: u32| {
            let row = number.to_string().into_bytes();
            seen.insert(hash_row(&row) as u32, row.clone()).map(|earlier| [earlier, row])
        };
        let (rows, store) = ((0..).find_map(collides).unwrap(), MemStore::default());
        let find = |row: &[u8]| store.cells.read().find(row, hash_row(row));
        for (index, row) in rows.iter().enumerate() {
            assert_eq!(find(row), None);
            for sequence in 1..3 {
                let key = Key { row, qualifier: b"q", timestamp: 1, kind: CellKind::Put, sequence };
                store.insert(row, [Entry { key, ttl_ms: None, value: b"" }].into_iter());
                assert_eq!(find(row), Some(index));
            }
        }
    }
}
