//! An HFile's blocks, of every kind.
//!
//! ```text
//! block    header | payload | a checksum (4) for each chunk of those two
//! header   magic (8) | length of the rest of the block (4) | the payload's plain length (4) | earlier block (8) |
//!          checksum type (1) | chunk length (4) | length of the header and payload (4)
//! ```

use bytes::{Buf, Bytes};
use crc_fast::{CrcAlgorithm, Digest};
use staffa_hbase::compression::Compression;
use staffa_model::{Error, Result};

use crate::input::Input;

const HEADER_BYTES: usize = 33;
/// A block ends after the cell that fills it, so it can be as large as a cell.
const MAX_BLOCK_BYTES: usize = 128 << 20;

pub const DATA: [u8; 8] = *b"DATABLK*";
pub const ENCODED_DATA: [u8; 8] = *b"DATABLKE";
pub const PROPERTIES: [u8; 8] = *b"FILEINF2";
pub const ROOT_INDEX: [u8; 8] = *b"IDXROOT2";
pub const MIDDLE_INDEX: [u8; 8] = *b"IDXINTE2";
pub const LEAF_INDEX: [u8; 8] = *b"IDXLEAF2";

/// Reads the next block. It gives the magic and the plain payload, unless the block is of none of the `wanted` kinds.
pub async fn read(
    input: &mut Input,
    compression: Option<Compression>,
    wanted: &[[u8; 8]],
) -> Result<Option<([u8; 8], Bytes)>> {
    let (file, offset) = (input.file.clone(), input.offset());
    let damaged = |problem: &str| file.damaged(format_args!("the block at byte {offset} {problem}"));
    let header = input.take(HEADER_BYTES).await?;
    let mut fields = &header[..];
    let (magic, rest_bytes, plain_bytes) = (fields.get_u64().to_be_bytes(), fields.get_u32(), fields.get_u32());
    fields.advance(8);
    let (checksum_type, chunk_bytes, checked_bytes) = (fields.get_u8(), fields.get_u32(), fields.get_u32());
    let (rest_bytes, plain_bytes) = (rest_bytes as usize, plain_bytes as usize);
    if rest_bytes.max(plain_bytes) > MAX_BLOCK_BYTES {
        return Err(damaged("claims to be over 128 MiB"));
    }
    let mut payload = input.take(rest_bytes).await?;
    let payload_bytes = (checked_bytes as usize).checked_sub(HEADER_BYTES).filter(|&bytes| bytes <= rest_bytes);
    let checksums = payload.split_off(payload_bytes.ok_or_else(|| damaged("has lengths that disagree"))?);
    if !is_intact(&header, &payload, &checksums, checksum_type, chunk_bytes as usize) {
        return Err(damaged("fails its checksum"));
    }
    if !wanted.contains(&magic) {
        return Ok(None);
    }
    if let Some(compression) = compression {
        let mut room = plain_bytes;
        let admit = |bytes| room.checked_sub(bytes).map(|left| room = left).ok_or_else(|| Error::invalid("too long"));
        payload = compression.decompress(&payload, admit).map_err(|_| damaged("cannot be decompressed"))?.into();
    }
    if payload.len() == plain_bytes { Ok(Some((magic, payload))) } else { Err(damaged("is not as long as it says")) }
}

fn is_intact(header: &[u8], payload: &[u8], checksums: &[u8], checksum_type: u8, chunk_bytes: usize) -> bool {
    let algorithm = match checksum_type {
        0 => return true,
        1 => CrcAlgorithm::Crc32IsoHdlc,
        2 => CrcAlgorithm::Crc32Iscsi,
        _ => return false,
    };
    let Some(first_bytes) = chunk_bytes.checked_sub(header.len()) else { return false };
    let (first, others) = payload.split_at(first_bytes.min(payload.len()));
    let mut digest = Digest::new(algorithm);
    digest.update(header);
    let sums = [first].into_iter().chain(others.chunks(chunk_bytes)).flat_map(|chunk| {
        digest.update(chunk);
        (digest.finalize_reset() as u32).to_be_bytes()
    });
    sums.eq(checksums.iter().copied())
}
