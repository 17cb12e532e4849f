//! The bytes of one cell, in blocks and in the WAL alike.
//!
//! ```text
//! flags (1) | qualifier length | value length | [timestamp | sequence] | [TTL] | qualifier | value
//! ```
//!
//! Numbers are varints. The readers here trust their input: it is ours, or has passed [`crate::format::validation`].

use staffa_model::CellKind;

use crate::format::entry::{Entry, Key};

pub const KIND: u8 = 0x0F;
/// The timestamp and sequence number are those of the cell before.
pub const SAME_WRITE: u8 = 0x10;
pub const HAS_TTL: u8 = 0x20;

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn take_varint(bytes: &[u8], at: &mut usize) -> u64 {
    if let small @ ..0x80 = bytes[*at] {
        *at += 1;
        return small.into();
    }
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = bytes[*at];
        *at += 1;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

/// Writes `bytes` after their length.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn take_bytes<'a>(bytes: &'a [u8], at: &mut usize) -> &'a [u8] {
    let length = take_varint(bytes, at) as usize;
    *at += length;
    &bytes[*at - length..*at]
}

/// The little-endian number at `at`.
#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    let mut number = [0; 4];
    number.copy_from_slice(&bytes[at..at + 4]);
    u32::from_le_bytes(number)
}

/// Writes a run of cells, without their rows.
#[derive(Default)]
pub struct CellEncoder {
    last_write: Option<(i64, u64)>,
}

impl CellEncoder {
    #[inline]
    pub fn encode(&mut self, out: &mut Vec<u8>, entry: &Entry<'_>) {
        let Key { qualifier, timestamp, kind, sequence, .. } = entry.key;
        let same_write = self.last_write.replace((timestamp, sequence)) == Some((timestamp, sequence));
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        out.push(kind as u8 | flag(same_write, SAME_WRITE) | flag(entry.ttl_ms.is_some(), HAS_TTL));
        put_varint(out, qualifier.len() as u64);
        put_varint(out, entry.value.len() as u64);
        if !same_write {
            put_varint(out, timestamp as u64);
            put_varint(out, sequence);
        }
        if let Some(ttl) = entry.ttl_ms {
            put_varint(out, ttl as u64);
        }
        out.extend_from_slice(qualifier);
        out.extend_from_slice(entry.value);
    }
}

/// The cell last read from a run, as places in its bytes.
#[derive(Clone, Copy)]
pub struct CellDecoder {
    /// Added to each stored sequence number.
    base_sequence: u64,
    timestamp: i64,
    sequence: u64,
    ttl_ms: Option<i64>,
    kind: CellKind,
    qualifier_at: usize,
    value_at: usize,
    pub end: usize,
}

impl Default for CellDecoder {
    fn default() -> Self {
        Self::with_base(0)
    }
}

impl CellDecoder {
    pub fn with_base(base_sequence: u64) -> Self {
        let (timestamp, sequence, ttl_ms, qualifier_at, value_at, end) = Default::default();
        Self { base_sequence, timestamp, sequence, ttl_ms, kind: CellKind::Put, qualifier_at, value_at, end }
    }

    /// Whether the cell that starts at `at` can be read without the one before.
    pub fn has_stamp(bytes: &[u8], at: usize) -> bool {
        bytes[at] & SAME_WRITE == 0
    }

    /// Reads the cell that starts at `at`.
    #[inline(always)]
    pub fn decode(&mut self, bytes: &[u8], mut at: usize) {
        let flags = bytes[at];
        at += 1;
        let qualifier_bytes = take_varint(bytes, &mut at) as usize;
        let value_bytes = take_varint(bytes, &mut at) as usize;
        if flags & SAME_WRITE == 0 {
            self.timestamp = take_varint(bytes, &mut at) as i64;
            self.sequence = take_varint(bytes, &mut at).wrapping_add(self.base_sequence);
        }
        self.ttl_ms = (flags & HAS_TTL != 0).then(|| take_varint(bytes, &mut at) as i64);
        self.kind = CellKind::from_code(flags & KIND).unwrap_or(CellKind::Put);
        self.qualifier_at = at;
        self.value_at = at + qualifier_bytes;
        self.end = self.value_at + value_bytes;
    }

    #[inline]
    pub fn key<'a>(&self, row: &'a [u8], bytes: &'a [u8]) -> Key<'a> {
        let qualifier = &bytes[self.qualifier_at..self.value_at];
        Key { row, qualifier, timestamp: self.timestamp, kind: self.kind, sequence: self.sequence }
    }

    #[inline]
    pub fn entry<'a>(&self, row: &'a [u8], bytes: &'a [u8]) -> Entry<'a> {
        Entry { key: self.key(row, bytes), ttl_ms: self.ttl_ms, value: &bytes[self.value_at..self.end] }
    }
}
