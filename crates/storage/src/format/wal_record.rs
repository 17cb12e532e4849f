//! What a WAL's objects hold.
//!
//! ```text
//! batch   segment (8) | segments in the bucket when it was sent (8) | record...
//! part    record...     (a consolidated segment, a sealed WAL's tail, or a region's share of a split WAL)
//! record  length of the rest (4) | region | sequence | region's clock | ((family << 1 | new row) | [row] | cell)...
//! ```
//!
//! A record is one atomic write. Its unsized numbers are varints.

use bytes::{Buf, Bytes};
use staffa_bucket::Path;
use staffa_bucket::envelope::{CHECKSUM_BYTES, Format, HEADER_BYTES};
use staffa_model::{Error, FamilyId, RegionId, Result};

use crate::format::codec::{CellDecoder, CellEncoder, put_bytes, put_varint, take_bytes, take_varint, u32_at};
use crate::format::entry::{Entry, Key};
use crate::format::validation;

const BATCH: Format = Format { magic: *b"STWB", version: 1 };
pub const SEAL: Format = Format { magic: *b"STWE", version: 1 };
pub const PART: Format = Format { magic: *b"STWP", version: 1 };

/// A seal has no body, so it is smaller than any batch.
pub const SEAL_BYTES: u64 = (HEADER_BYTES + CHECKSUM_BYTES) as u64;
/// The room that a batch leaves before its records.
pub const BATCH_HEADER_BYTES: usize = HEADER_BYTES + 16;

/// A cell and its family.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub family: FamilyId,
    pub entry: Entry<'a>,
}

impl<'a> Edit<'a> {
    #[inline]
    pub fn entry_at(&self, sequence: u64) -> Entry<'a> {
        Entry { key: Key { sequence, ..self.entry.key }, ..self.entry }
    }
}

pub fn append(out: &mut Vec<u8>, region: RegionId, sequence: u64, clock_ms: i64, edits: &[Edit<'_>]) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    for number in [region.0, sequence, clock_ms as u64] {
        put_varint(out, number);
    }
    let (mut encoder, mut row) = (CellEncoder::default(), None);
    for edit in edits {
        let is_new_row = row.replace(edit.entry.key.row) != Some(edit.entry.key.row);
        put_varint(out, u64::from(edit.family) << 1 | u64::from(is_new_row));
        if is_new_row {
            put_bytes(out, edit.entry.key.row);
        }
        encoder.encode(out, &edit.entry_at(sequence));
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// The value of the cell that holds a write's origins, if it has any. That cell is among the nonces, with no qualifier.
///
/// It starts with a nonce's flags, all clear, since a write's last cell there is read for those.
pub fn encode_origins(origins: &[u128]) -> Option<Vec<u8>> {
    (!origins.is_empty()).then(|| [0].into_iter().chain(origins.iter().flat_map(|id| id.to_be_bytes())).collect())
}

pub fn decode_origins(value: &[u8]) -> Vec<u128> {
    value.get(1..).unwrap_or_default().as_chunks().0.iter().copied().map(u128::from_be_bytes).collect()
}

pub struct Record<'a> {
    pub region: RegionId,
    pub sequence: u64,
    pub clock_ms: i64,
    /// The whole record.
    pub bytes: &'a [u8],
    edits_at: usize,
}

impl<'a> Record<'a> {
    pub fn at_start_of(records: &'a [u8]) -> Self {
        let (bytes, mut at) = (&records[..4 + u32_at(records, 0) as usize], 4);
        let [region, sequence, clock_ms] = [(); 3].map(|()| take_varint(bytes, &mut at));
        Self { region: RegionId(region), sequence, clock_ms: clock_ms as i64, bytes, edits_at: at }
    }

    pub fn edits(&self) -> Vec<Edit<'a>> {
        let (mut at, mut row, mut cell, mut edits) = (self.edits_at, &[][..], CellDecoder::default(), Vec::new());
        while at < self.bytes.len() {
            let tag = take_varint(self.bytes, &mut at);
            if tag & 1 == 1 {
                row = take_bytes(self.bytes, &mut at);
            }
            cell.decode(self.bytes, at);
            at = cell.end;
            edits.push(Edit { family: (tag >> 1) as FamilyId, entry: cell.entry(row, self.bytes) });
        }
        edits
    }
}

pub fn records(mut rest: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let record = (!rest.is_empty()).then(|| Record::at_start_of(rest))?;
        rest = &rest[record.bytes.len()..];
        Some(record)
    })
}

/// One segment's group commit.
pub struct Batch {
    /// Every segment below this was in the bucket, so a gap there is damage and not the WAL's end.
    pub stored_segments: u64,
    pub records: Bytes,
}

impl Batch {
    /// Fills in the first [`BATCH_HEADER_BYTES`] of `buffer`, which its records follow.
    pub fn seal(mut buffer: Vec<u8>, write_id: u128, segment: u64, stored_segments: u64) -> Bytes {
        let header = [&BATCH.begin(write_id)[..], &segment.to_le_bytes(), &stored_segments.to_le_bytes()].concat();
        buffer[..BATCH_HEADER_BYTES].copy_from_slice(&header);
        BATCH.finish(buffer)
    }

    pub fn open(path: &Path, segment: u64, object: Bytes) -> Result<Self> {
        let mut body = BATCH.open(path, object)?;
        match (body.try_get_u64_le(), body.try_get_u64_le()) {
            (Ok(stated), Ok(stored_segments)) if stated == segment => {
                Ok(Self { stored_segments, records: checked(path, body)? })
            }
            _ => Err(Error::corrupt(path, "it belongs in another segment")),
        }
    }
}

/// The records of a part.
pub fn open_part(path: &Path, object: Bytes) -> Result<Bytes> {
    checked(path, PART.open(path, object)?)
}

fn checked(path: &Path, records: Bytes) -> Result<Bytes> {
    if validation::are_records(&records) {
        Ok(records)
    } else {
        Err(Error::corrupt(path, format_args!("it {}", validation::MALFORMED)))
    }
}
