//! Remembers each write's nonce and answer, so that a retry changes nothing.
//!
//! A nonce is a cell of the row in a hidden family, so it is logged, flushed and moved with the row, and expires by
//! the family's TTL. Its qualifier is the nonce, and its value the answer:
//!
//! ```text
//! flags (1) | (family | qualifier | timestamp | value)...
//! ```
//!
//! A long value is stored as a [`Reference`], since each append would otherwise store all the earlier ones again.

use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use staffa_model::{
    Cell, CellKind, ClusterVersion, Error, FamilyId, Mutation, NONCE_LIFETIME, Outcome, Result, Row, RowBuilder,
    TableSchema, key_after,
};
use xxhash_rust::xxh3::xxh3_128;

use crate::format::codec::{put_bytes, put_varint, take_bytes, take_varint};
use crate::format::entry::{Entry, Key, NONCE_FAMILY};
use crate::format::wal_record::Edit;
use crate::memstore::iterator::MemStoreIterator;
use crate::query::merge::{BlockIterator, MergeIterator};
use crate::query::{QueryContext, View};
use crate::storefile::{FileIterator, ReadOptions, bloom, hash_row};

pub const LIFETIME_MS: i64 = NONCE_LIFETIME.as_millis() as i64;
const APPLIED: u8 = 1;
/// The write was a retry, so its first attempt may still be on its way.
const RETRY: u8 = 2;
const RETRY_SLOTS: usize = 1 << 14;
const MAX_COPIED_BYTES: usize = 128;

/// Whether an attempt that will skip the look-up may follow this one.
fn is_retry(mutation: &Mutation) -> bool {
    mutation.nonce.is_some_and(|nonce| !nonce.first_attempt) && !mutation.never_first_attempt
}

/// Stands for a value by its length and hash. Appends only add to the end, so every later version begins with it.
///
/// It is stored as the value of a cell whose family is empty.
struct Reference {
    family: FamilyId,
    length: usize,
    hash: u128,
}

impl Reference {
    fn encode(family: FamilyId, value: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_varint(&mut bytes, family.into());
        put_varint(&mut bytes, value.len() as u64);
        bytes.extend_from_slice(&xxh3_128(value).to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Self {
        let mut at = 0;
        let (family, length) = (take_varint(bytes, &mut at) as FamilyId, take_varint(bytes, &mut at) as usize);
        Self { family, length, hash: bytes[at..].try_into().map_or(0, u128::from_le_bytes) }
    }

    /// None once the column has been overwritten or deleted, and its old versions have been dropped.
    async fn resolve(
        &self,
        context: &QueryContext,
        view: &View,
        row: &[u8],
        qualifier: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let Some(store) = view.store(self.family) else { return Ok(None) };
        let options = ReadOptions::of_row(hash_row(row));
        let mut merge = store.merge_files(&context.source, options, None, |file| file.range.contains(row));
        merge.restart(Key::column_start(row, qualifier), &key_after(row));
        loop {
            merge.load().await?;
            let Some(entry) = merge.peek().filter(|entry| entry.key.qualifier == qualifier) else { return Ok(None) };
            if let Some(value) = entry.value.get(..self.length).filter(|value| xxh3_128(value) == self.hash) {
                return Ok(Some(value.into()));
            }
            merge.step();
        }
    }
}

pub fn encode_answer(mutation: &Mutation, outcome: &Outcome, schema: &TableSchema, version: ClusterVersion) -> Vec<u8> {
    let may_refer = version >= ClusterVersion::NONCE_REFERENCES;
    let mut answer = vec![(u8::from(outcome.applied) * APPLIED) | (u8::from(is_retry(mutation)) * RETRY)];
    for cell in outcome.row.cells() {
        let family = schema.family(cell.family).ok().filter(|_| may_refer && cell.value.len() > MAX_COPIED_BYTES);
        let reference = family.map(|family| Reference::encode(family.id(), cell.value));
        put_bytes(&mut answer, if reference.is_some() { &[] } else { cell.family });
        put_bytes(&mut answer, cell.qualifier);
        put_varint(&mut answer, cell.timestamp as u64);
        put_bytes(&mut answer, reference.as_deref().unwrap_or(cell.value));
    }
    answer
}

pub async fn decode_answer(context: &QueryContext, view: &View, key: &[u8], answer: &[u8]) -> Result<Outcome> {
    let (mut row, mut at) = (RowBuilder::new(key), 1);
    while at < answer.len() {
        let (family, qualifier) = (take_bytes(answer, &mut at), take_bytes(answer, &mut at));
        let timestamp = take_varint(answer, &mut at) as i64;
        let cell = Cell {
            family,
            qualifier,
            timestamp,
            kind: CellKind::Put,
            ttl_ms: None,
            value: take_bytes(answer, &mut at),
        };
        if !family.is_empty() {
            row.push(cell);
            continue;
        }
        let reference = Reference::decode(cell.value);
        let value = reference.resolve(context, view, key, qualifier).await?;
        let (store, value) = view.store(reference.family).zip(value).ok_or_else(|| {
            Error::invalid("this append was applied before, and its result has since been overwritten or deleted")
        })?;
        row.push(Cell { family: store.family.name(), value: &value, ..cell });
    }
    Ok(Outcome::new(answer[0] & APPLIED != 0, if row.is_empty() { Row::default() } else { row.finish() }))
}

/// The cell that remembers `answer`.
pub fn edit<'a>(row: &'a [u8], id: &'a [u8], timestamp: i64, answer: &'a [u8]) -> Edit<'a> {
    let key = Key { row, qualifier: id, timestamp, kind: CellKind::Put, sequence: 0 };
    Edit { family: NONCE_FAMILY, entry: Entry { key, ttl_ms: None, value: answer } }
}

/// The time of a write that was a retry. A write's nonce is its last edit.
pub fn retry_ms(edits: &[Edit<'_>]) -> Option<i64> {
    let nonce = &edits.last().filter(|edit| edit.family == NONCE_FAMILY)?.entry;
    (nonce.value.first()? & RETRY != 0).then_some(nonce.key.timestamp)
}

/// The search for one nonce. Files can be searched without the row's lock, since they never change.
pub struct Lookup<'a> {
    row: &'a Bytes,
    nonce: [u8; 16],
    /// The files that hold nothing later than this have been searched.
    searched_sequence: u64,
}

impl<'a> Lookup<'a> {
    pub fn new(row: &'a Bytes, nonce: u128) -> Self {
        Self { row, nonce: nonce.to_be_bytes(), searched_sequence: 0 }
    }

    /// The stored answer, if it is in a file that has not been searched or, `with_memstores`, in a MemStore.
    pub async fn find(&mut self, context: &QueryContext, view: &View, with_memstores: bool) -> Result<Option<Vec<u8>>> {
        let (store, oldest_ms) = (view.nonces(), context.source.bucket.env().now_ms() - LIFETIME_MS);
        let (row_hash, mut merge) = (hash_row(self.row), MergeIterator::default());
        for memstore in store.memstores().filter(|_| with_memstores) {
            merge.add(BlockIterator::Memory(MemStoreIterator::new(memstore, Some(row_hash), None)));
        }
        for file in &store.files {
            let info = &file.info;
            if info.max_sequence > self.searched_sequence
                && info.max_timestamp >= oldest_ms
                && info.range.contains(self.row)
            {
                let hash = if info.has_column_filter { bloom::hash_column(row_hash, &self.nonce) } else { row_hash };
                merge.add(BlockIterator::File(FileIterator::new(&context.source, file, ReadOptions::of_row(hash))));
            }
        }
        merge.charge_files();
        merge.restart(Key::column_start(self.row, &self.nonce), &key_after(self.row));
        merge.load().await?;
        self.searched_sequence = store.files.last().map_or(0, |file| file.info.max_sequence);
        let found = merge.peek().filter(|entry| entry.key.qualifier == self.nonce && entry.key.timestamp >= oldest_ms);
        Ok(found.map(|entry| entry.value.into()))
    }
}

/// Which nonces may have been retried lately. Nonces share slots, so it can only err towards "yes".
///
/// A first attempt needs no look-up unless its own retry has overtaken it.
pub struct RetriedNonces(Vec<AtomicI64>);

impl Default for RetriedNonces {
    fn default() -> Self {
        Self((0..RETRY_SLOTS).map(|_| AtomicI64::new(i64::MIN)).collect())
    }
}

impl RetriedNonces {
    /// Whether the mutation's nonce may have been applied before. Only under the row's lock is "no" final.
    pub fn may_repeat(&self, mutation: &Mutation, now_ms: i64) -> bool {
        let Some(nonce) = mutation.nonce else { return false };
        let remembered_until = &self.0[nonce.id as usize % RETRY_SLOTS];
        if is_retry(mutation) {
            remembered_until.fetch_max(now_ms + LIFETIME_MS, Ordering::Relaxed);
        }
        !nonce.first_attempt || now_ms <= remembered_until.load(Ordering::Relaxed)
    }
}
