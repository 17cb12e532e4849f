//! Indexes of chunks. An index is a block with one group for each chunk.
//!
//! A chunk's key is above all its cells and at or below all those of the next. Its value is its offset and length.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use staffa_model::KeyRange;

use super::bloom;
use crate::format::block::{Block, BlockBuilder};
use crate::format::codec::{put_varint, take_varint, u32_at};
use crate::format::entry::{Entry, Key};
use crate::format::validation;

pub fn add(index: &mut BlockBuilder, bound: Key<'_>, chunk: Range<u64>) {
    let mut value = Vec::new();
    put_varint(&mut value, chunk.start);
    put_varint(&mut value, chunk.end - chunk.start);
    index.start_group(bound.row);
    index.push(&Entry { key: bound, ttl_ms: None, value: &value });
}

pub struct Index(pub Block);

impl Index {
    pub fn len(&self) -> usize {
        self.0.groups()
    }

    /// The first chunk that can hold a cell at or after `key`; `len` if there is none.
    pub fn find(&self, key: &Key<'_>) -> usize {
        let ends_by_key = |chunk: usize| self.0.row(chunk).cmp(key.row).then_with(|| self.bound(chunk).cmp_in_row(key));
        self.0.partition_point(0, |chunk| ends_by_key(chunk).is_le())
    }

    /// The chunks that can hold rows of `range`, which has an end.
    pub fn covering(&self, range: &KeyRange) -> Range<usize> {
        self.find(&Key::row_start(&range.start))..self.len().min(self.find(&Key::row_start(&range.stop)) + 1)
    }

    pub fn bound(&self, chunk: usize) -> Key<'_> {
        self.0.first_entry(chunk).key
    }

    pub fn places(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.len()).map(|chunk| self.place(chunk))
    }

    pub fn place(&self, chunk: usize) -> Range<u64> {
        let (value, mut at) = (self.0.first_entry(chunk).value, 0);
        let offset = take_varint(value, &mut at);
        offset..offset + take_varint(value, &mut at)
    }
}

/// `index | Bloom filter | length of the filter (4)`.
pub struct Section {
    pub index: Index,
    pub bloom: Arc<[u8]>,
}

impl Section {
    /// Of bytes from the bucket.
    pub fn open(bytes: &[u8]) -> Result<Self, String> {
        let parts = bytes.split_last_chunk::<4>().and_then(|(rest, filter_bytes)| {
            rest.split_at_checked(rest.len().checked_sub(u32::from_le_bytes(*filter_bytes) as usize)?)
        });
        let is_sound = parts.is_some_and(|(index, filter)| validation::is_index(index) && bloom::is_whole(filter));
        if is_sound { Ok(Self::new(bytes)) } else { Err(validation::MALFORMED.into()) }
    }

    /// Each part gets memory of its own, since the cache can keep one without the other.
    pub fn new(bytes: &[u8]) -> Self {
        let end = bytes.len() - 4;
        let (index, bloom) = bytes[..end].split_at(end - u32_at(bytes, end) as usize);
        Self { index: Index(Block::new(Bytes::copy_from_slice(index))), bloom: bloom.into() }
    }

    pub fn seal<'a>(index: &'a mut BlockBuilder, bloom: &[u8]) -> &'a [u8] {
        let bytes = index.seal();
        bytes.extend_from_slice(bloom);
        bytes.extend_from_slice(&(bloom.len() as u32).to_le_bytes());
        bytes
    }
}
