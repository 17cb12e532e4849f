//! One write as its table's history keeps it, in memory and in a change file.
//!
//! ```text
//! change  number of families | (family id | name)... | the write's WAL record, less its nonce
//! ```
//!
//! The names are there because a family can be dropped before its changes are read. In the WAL, such a write has notes:
//! edits of no family. Its first edit is one, whose timestamp is the commit time.

use smallvec::SmallVec;
use staffa_model::{Cell, CellKind, Change, Family, FamilyId, RegionId, Row, RowBuilder};

use super::codec::{put_bytes, put_varint, take_bytes, take_varint};
use super::entry::{Entry, Key, NONCE_FAMILY};
use super::wal_record::{self, Edit, Record};

/// The family of notes, and of change files.
pub const HISTORY_FAMILY: FamilyId = FamilyId::MAX;

fn note<'a>(row: &'a [u8], qualifier: &'a [u8], timestamp: i64, value: &'a [u8]) -> Edit<'a> {
    let key = Key { row, qualifier, timestamp, kind: CellKind::Put, sequence: 0 };
    Edit { family: HISTORY_FAMILY, entry: Entry { key, ttl_ms: None, value } }
}

pub fn commit_note(row: &[u8], commit_ms: i64) -> Edit<'_> {
    note(row, &[], commit_ms, &[])
}

/// None if the write is not for the history.
pub fn commit_ms(edits: &[Edit<'_>]) -> Option<i64> {
    edits.first().filter(|edit| edit.family == HISTORY_FAMILY).map(|edit| edit.entry.key.timestamp)
}

/// The oldest version that a column still had when one of its versions was deleted.
///
/// Compactions drop the versions past a family's limit. Without this note, a replay would bring one back.
pub struct OldestVersion<'a> {
    pub row: &'a [u8],
    pub family: [u8; 4],
    pub qualifier: Vec<u8>,
    pub timestamp: i64,
}

impl<'a> OldestVersion<'a> {
    pub fn note(&self) -> Edit<'_> {
        note(self.row, &self.qualifier, self.timestamp, &self.family)
    }

    pub fn of(edit: &Edit<'a>) -> Option<Self> {
        let Entry { key: Key { row, qualifier, timestamp, .. }, value, .. } = edit.entry;
        let family = value.try_into().ok().filter(|_| edit.family == HISTORY_FAMILY)?;
        Some(Self { row, family, qualifier: qualifier.into(), timestamp })
    }
}

/// `families` must have those of the edits.
pub fn encode<'a>(families: impl Iterator<Item = &'a Family>, edits: &[Edit<'_>]) -> Vec<u8> {
    let is_nonce = |edit: &&Edit<'_>| edit.family == NONCE_FAMILY && !edit.entry.key.qualifier.is_empty();
    let edits = &edits[..edits.len() - edits.iter().rev().take_while(is_nonce).count()];
    let is_written = |family: &&Family| edits.iter().any(|edit| edit.family == family.id());
    let families: SmallVec<[_; 4]> = families.filter(is_written).collect();
    let cell_bytes = |edit: &Edit<'_>| 8 + edit.entry.key.qualifier.len() + edit.entry.value.len();
    let row_bytes = edits.first().map_or(0, |edit| edit.entry.key.row.len());
    let mut change = Vec::with_capacity(48 + row_bytes + edits.iter().map(cell_bytes).sum::<usize>());
    put_varint(&mut change, families.len() as u64);
    for family in families {
        put_varint(&mut change, family.id().into());
        put_bytes(&mut change, family.name());
    }
    wal_record::append(&mut change, RegionId(0), 0, 0, edits);
    change
}

/// A change that is ours, or has passed [`super::validation::is_change`].
pub struct ChangeRecord<'a> {
    families: SmallVec<[(FamilyId, &'a [u8]); 4]>,
    pub record: Record<'a>,
}

impl<'a> ChangeRecord<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut at = 0;
        let count = take_varint(bytes, &mut at);
        let families =
            (0..count).map(|_| (take_varint(bytes, &mut at) as FamilyId, take_bytes(bytes, &mut at))).collect();
        Self { families, record: Record::at_start_of(&bytes[at..]) }
    }

    /// Gives `change` the origins, and the cells of the selected families in the rows that are `wanted`.
    pub fn fill(
        &self,
        change: &mut Change,
        is_selected: impl Fn(FamilyId, &[u8]) -> bool,
        wanted: impl Fn(&[u8]) -> bool,
    ) {
        let edits = self.record.edits();
        let origins = edits.iter().find(|edit| edit.family == NONCE_FAMILY);
        change.origins = origins.map_or_else(Vec::new, |edit| wal_record::decode_origins(edit.entry.value));
        let cell = |edit: &Edit<'a>| {
            let &(_, family) = self.families.iter().find(|(id, name)| *id == edit.family && is_selected(*id, name))?;
            let Entry { key: Key { qualifier, timestamp, kind, .. }, ttl_ms, value } = edit.entry;
            Some(Cell { family, qualifier, timestamp, kind, ttl_ms, value })
        };
        let row = |edits: &[Edit<'a>]| -> Option<Row> {
            let key = Some(edits[0].entry.key.row).filter(|key| wanted(key))?;
            let mut cells: SmallVec<[_; 16]> = edits.iter().filter_map(cell).collect();
            // They are logged in order of family id.
            cells.sort_by_key(|cell| cell.family);
            let bytes = cells.iter().map(|cell| 32 + cell.qualifier.len() + cell.value.len()).sum::<usize>();
            let mut row = RowBuilder::with_capacity(key, key.len() + bytes);
            cells.into_iter().for_each(|cell| row.push(cell));
            (!row.is_empty()).then(|| row.finish())
        };
        change.rows = edits.chunk_by(|one, other| one.entry.key.row == other.entry.key.row).filter_map(row).collect();
    }
}
