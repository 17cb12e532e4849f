//! The cells of one data block, in any of HBase's encodings.
//!
//! ```text
//! key    row length (2) | row | family length (1) | family | qualifier | timestamp (8) | type (1)
//! plain  key length (4) | value length (4) | key | value | [tags length (2) | tags] | [sequence number]
//! ```
//!
//! The others store what differs from the cell before. A key's head is all of it before the timestamp.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::numbers::{counted, length, varint, vlong};
use crate::tags::{Dictionary, Tags, place};

/// A key's timestamp and type.
const TAIL_BYTES: usize = 9;

/// What follows each value in a file.
#[derive(Clone, Copy, Default)]
pub struct CellLayout {
    pub has_tags: bool,
    pub has_compressed_tags: bool,
    pub has_sequences: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Encoding {
    #[default]
    Plain,
    Prefix,
    Diff,
    FastDiff,
}

/// A key, taken apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Key<'a> {
    pub row: &'a [u8],
    pub family: &'a [u8],
    pub qualifier: &'a [u8],
    pub timestamp: i64,
    pub kind: u8,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn parse(mut key: &'a [u8]) -> Option<Self> {
        let row = counted(&mut key)?;
        let family_bytes = key.try_get_u8().ok()?;
        let family = key.split_off(..family_bytes.into())?;
        let (qualifier, &[timestamp @ .., kind]) = key.split_last_chunk::<TAIL_BYTES>()?;
        Some(Self { row, family, qualifier, timestamp: i64::from_be_bytes(timestamp), kind })
    }

    /// The order of two cells of one family.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        (self.row, self.qualifier, other.timestamp, other.kind).cmp(&(
            other.row,
            other.qualifier,
            self.timestamp,
            self.kind,
        ))
    }
}

/// Walks through a block. Its methods give None for one that is malformed.
#[derive(Default)]
pub struct Cells {
    layout: CellLayout,
    encoding: Encoding,
    block: Bytes,
    /// Of the next cell.
    at: usize,
    /// With its length. Under `Diff` and `FastDiff`, only the block's start has it.
    family: Vec<u8>,
    dictionary: Dictionary,

    key: Vec<u8>,
    value: Range<usize>,
    pub tags: Tags,
    pub sequence: i64,
}

impl Cells {
    /// Before the first cell.
    pub fn new(mut block: Bytes, is_encoded: bool, layout: CellLayout) -> Option<Self> {
        let (mut encoding, mut family) = (Encoding::Plain, Vec::new());
        match if is_encoded { Some(block.try_get_u16().ok()?) } else { None } {
            None => {}
            Some(id @ 2..=4) => {
                encoding = [Encoding::Prefix, Encoding::Diff, Encoding::FastDiff][usize::from(id) - 2];
                let _plain_bytes = block.try_get_u32().ok()?;
            }
            // ROW_INDEX_V1: plain cells, an index of their rows, and the cells' length.
            Some(7) => {
                let cell_bytes = u32::from_be_bytes(*block.last_chunk()?) as usize;
                block.truncate(Some(cell_bytes).filter(|&bytes| bytes < block.len())?);
            }
            Some(_) => return None,
        }
        if encoding == Encoding::Diff {
            family.extend_from_slice(block.get(..=usize::from(*block.first()?))?);
        }
        Some(Self { layout, encoding, block, at: family.len(), family, ..Self::default() })
    }

    #[inline]
    pub fn has_next(&self) -> bool {
        self.at < self.block.len()
    }

    /// Moves to the next cell.
    #[inline]
    pub fn step(&mut self) -> Option<()> {
        let block = std::mem::take(&mut self.block);
        let mut rest = &block[self.at..];
        let value_bytes = match self.encoding {
            Encoding::Plain => self.read_plain_key(&mut rest).map(Some),
            Encoding::Prefix => self.read_prefix_key(&mut rest).map(Some),
            Encoding::Diff => self.read_diff_key(&mut rest).map(Some),
            Encoding::FastDiff => self.read_fast_diff_key(&mut rest),
        };
        if let Some(value_bytes) = value_bytes? {
            let value = rest.split_off(..value_bytes)?;
            self.value = place(&block, rest, value);
        }
        if self.layout.has_tags {
            self.tags = self.read_tags(&block, &mut rest)?;
        }
        if self.layout.has_sequences {
            self.sequence = vlong(&mut rest)?;
        }
        self.at = block.len() - rest.len();
        self.block = block;
        Key::parse(&self.key).map(drop)
    }

    #[inline]
    pub fn key(&self) -> Key<'_> {
        Key::parse(&self.key).unwrap_or_default()
    }

    #[inline]
    pub fn key_bytes(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.block[self.value.clone()]
    }

    pub fn mob_table(&self) -> &[u8] {
        &self.block[self.tags.mob_table.clone()]
    }

    pub fn block_bytes(&self) -> usize {
        self.block.len()
    }

    #[inline]
    fn read_tags(&mut self, block: &[u8], rest: &mut &[u8]) -> Option<Tags> {
        let is_plain = self.encoding == Encoding::Plain;
        let length = if is_plain { rest.try_get_u16().ok()?.into() } else { varint(rest)? };
        match self.layout.has_compressed_tags && !is_plain {
            true => self.dictionary.read(block, rest, length),
            false => Tags::plain(block, rest, length),
        }
    }

    // Each of the next four gives the value's length.

    #[inline]
    fn read_plain_key(&mut self, rest: &mut &[u8]) -> Option<usize> {
        let (key_bytes, value_bytes) = (length(rest)?, length(rest)?);
        self.key.clear();
        self.fill_key(rest, key_bytes).map(|()| value_bytes)
    }

    #[inline]
    fn read_prefix_key(&mut self, rest: &mut &[u8]) -> Option<usize> {
        let (suffix_bytes, value_bytes) = (varint(rest)?, varint(rest)?);
        self.keep_shared(rest)?;
        self.key.extend_from_slice(rest.split_off(..suffix_bytes)?);
        Some(value_bytes)
    }

    #[inline]
    fn read_diff_key(&mut self, rest: &mut &[u8]) -> Option<usize> {
        let (flags, last) = (rest.try_get_u8().ok()?, self.key());
        let (last_timestamp, last_kind) = (last.timestamp, last.kind);
        let (key_bytes, value_bytes) = self.read_lengths(rest, flags & 0x01 != 0, flags & 0x02 != 0)?;
        self.read_head(rest, key_bytes)?;
        let mut timestamp = rest.try_get_uint_le(usize::from(flags >> 4 & 0x07) + 1).ok()? as i64;
        if flags & 0x80 != 0 {
            timestamp = timestamp.wrapping_neg();
        }
        if flags & 0x08 != 0 {
            timestamp = last_timestamp.wrapping_sub(timestamp);
        }
        self.key.extend_from_slice(&timestamp.to_be_bytes());
        self.key.push(if flags & 0x04 != 0 { last_kind } else { rest.try_get_u8().ok()? });
        Some(value_bytes)
    }

    /// There is no length if the value is the last cell's.
    #[inline]
    fn read_fast_diff_key(&mut self, rest: &mut &[u8]) -> Option<Option<usize>> {
        let flags = rest.try_get_u8().ok()?;
        let (key_bytes, value_bytes) = self.read_lengths(rest, flags & 0x08 != 0, flags & 0x10 != 0)?;
        let Some(&[last_timestamp @ .., last_kind]) = self.key.last_chunk::<TAIL_BYTES>() else {
            self.keep_shared(rest)?;
            self.fill_key(rest, key_bytes)?;
            let family = Key::parse(&self.key)?.family;
            self.family = [&[family.len() as u8], family].concat();
            return Some(Some(value_bytes));
        };
        self.read_head(rest, key_bytes)?;
        self.key.extend_from_slice(&last_timestamp[..usize::from(flags & 0x07)]);
        self.fill_key(rest, key_bytes - 1)?;
        self.key.push(if flags & 0x20 != 0 { last_kind } else { rest.try_get_u8().ok()? });
        Some((flags & 0x40 == 0).then_some(value_bytes))
    }

    #[inline]
    fn read_lengths(&self, rest: &mut &[u8], is_key_same: bool, is_value_same: bool) -> Option<(usize, usize)> {
        let key_bytes = if is_key_same { self.key.len() } else { varint(rest)? };
        Some((key_bytes, if is_value_same { self.value.len() } else { varint(rest)? }))
    }

    #[inline]
    fn read_head(&mut self, rest: &mut &[u8], key_bytes: usize) -> Option<()> {
        self.keep_shared(rest)?;
        self.fill_key(rest, self.key.len().max(2))?;
        let row_end = 2 + usize::from(u16::from_be_bytes(*self.key.first_chunk()?));
        if self.key.len() <= row_end {
            self.fill_key(rest, row_end)?;
            self.key.extend_from_slice(&self.family);
        }
        self.fill_key(rest, key_bytes.checked_sub(TAIL_BYTES)?)
    }

    /// Cuts the last key to the bytes that the next shares with it.
    #[inline]
    fn keep_shared(&mut self, rest: &mut &[u8]) -> Option<()> {
        varint(rest).filter(|&shared| shared <= self.key.len()).map(|shared| self.key.truncate(shared))
    }

    #[inline]
    fn fill_key(&mut self, rest: &mut &[u8], key_bytes: usize) -> Option<()> {
        rest.split_off(..key_bytes.checked_sub(self.key.len())?).map(|bytes| self.key.extend_from_slice(bytes))
    }
}
