//! How a data block or a section is stored.
//!
//! ```text
//! payload | codec (1) | uncompressed length (4) | CRC-32 of all that precedes, started from the chunk's offset (4)
//! ```

use bytes::Bytes;
use staffa_model::Codec;

use super::index::Section;
use crate::format::codec::u32_at;
use crate::format::{prefix_encoding, validation};

const TRAILER_BYTES: usize = 9;
const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const ZSTD: u8 = 2;
/// In the codec's byte: what is compressed is a block's prefix encoding.
const PREFIX_ENCODED: u8 = 0x80;
const ZSTD_LEVEL: i32 = 3;
/// No codec can shrink anything by more. A chunk that claims to have would only have its reader allocate.
const BEST_RATIO: usize = 1 << 16;

/// Compresses chunks, reusing its memory.
pub struct ChunkEncoder {
    codec: Codec,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    scratch: Vec<u8>,
    /// Room for a block's prefix encoding, if blocks get one.
    prefix_encoded: Option<Vec<u8>>,
}

impl ChunkEncoder {
    pub fn new(codec: Codec) -> std::io::Result<Self> {
        let zstd = (codec == Codec::Zstd).then(|| zstd::bulk::Compressor::new(ZSTD_LEVEL)).transpose()?;
        Ok(Self { codec, zstd, scratch: Vec::new(), prefix_encoded: None })
    }

    pub fn encode_prefixes(&mut self) {
        self.prefix_encoded = Some(Vec::new());
    }

    pub fn encodes_prefixes(&self) -> bool {
        self.prefix_encoded.is_some()
    }

    /// As [`Self::encode`], for a data block.
    pub fn encode_block(&mut self, block: &[u8], offset: u64, out: &mut Vec<u8>) {
        let Some(mut encoded) = self.prefix_encoded.take() else { return self.encode(block, offset, out) };
        match prefix_encoding::encode(block, &mut encoded) {
            true => self.append(&encoded, PREFIX_ENCODED, offset, out),
            false => self.encode(block, offset, out),
        }
        self.prefix_encoded = Some(encoded);
    }

    /// Appends the chunk that will lie at `offset`.
    pub fn encode(&mut self, plain: &[u8], offset: u64, out: &mut Vec<u8>) {
        self.append(plain, 0, offset, out);
    }

    fn append(&mut self, plain: &[u8], flags: u8, offset: u64, out: &mut Vec<u8>) {
        let start = out.len();
        // Saving less than an eighth is not worth decompressing for.
        let packed = self.compress(plain).filter(|&(_, length)| length < plain.len() - plain.len() / 8);
        let (codec, payload) = packed.map_or((PLAIN, plain), |(codec, length)| (codec, &self.scratch[..length]));
        out.extend_from_slice(payload);
        out.push(codec | flags);
        out.extend_from_slice(&(plain.len() as u32).to_le_bytes());
        let checksum = checksum(&out[start..], offset);
        out.extend_from_slice(&checksum.to_le_bytes());
    }

    fn compress(&mut self, plain: &[u8]) -> Option<(u8, usize)> {
        if self.codec == Codec::None {
            return None;
        }
        let room = lz4_flex::block::get_maximum_output_size(plain.len());
        if self.scratch.len() < room {
            self.scratch.resize(room, 0);
        }
        match &mut self.zstd {
            Some(zstd) => Some((ZSTD, zstd.compress_to_buffer(plain, &mut self.scratch[..]).ok()?)),
            None => Some((LZ4, lz4_flex::block::compress_into(plain, &mut self.scratch).ok()?)),
        }
    }
}

/// The length of the chunk's payload, or what is wrong with it.
fn check(stored: &[u8], offset: u64) -> Result<usize, String> {
    let payload_bytes = stored.len().checked_sub(TRAILER_BYTES).ok_or("is too short")?;
    if checksum(&stored[..stored.len() - 4], offset) != u32_at(stored, stored.len() - 4) {
        return Err("does not match its checksum".into());
    }
    Ok(payload_bytes)
}

/// The chunk's contents, which may share `stored`'s memory, or what is wrong with it.
fn decode(stored: Bytes, offset: u64) -> Result<Bytes, String> {
    let payload_bytes = check(&stored, offset)?;
    let (payload, length) = (&stored[..payload_bytes], u32_at(&stored, payload_bytes + 1) as usize);
    let plain = match stored[payload_bytes] & !PREFIX_ENCODED {
        PLAIN => return Ok(stored.slice(..payload_bytes)),
        _ if length / BEST_RATIO > payload_bytes => return Err(validation::MALFORMED.into()),
        LZ4 => lz4_flex::block::decompress(payload, length).map_err(|error| error.to_string()),
        ZSTD => zstd::bulk::decompress(payload, length).map_err(|error| error.to_string()),
        codec => Err(format!("codec {codec} is unknown")),
    };
    plain.map(Bytes::from).map_err(|error| format!("cannot be decompressed: {error}"))
}

/// As [`decode`], for a chunk that must be a data block.
pub fn decode_block(stored: Bytes, offset: u64) -> Result<Bytes, String> {
    let codec = stored.len().checked_sub(TRAILER_BYTES).map_or(PLAIN, |at| stored[at]);
    let block = match decode(stored, offset)? {
        encoded if codec & PREFIX_ENCODED != 0 => prefix_encoding::decode(&encoded).map(Bytes::from),
        block => Some(block),
    };
    block.filter(|block| validation::is_block(block)).ok_or_else(|| validation::MALFORMED.into())
}

pub fn decode_section(stored: Bytes, offset: u64) -> Result<Section, String> {
    Section::open(&decode(stored, offset)?)
}

/// Starting from the offset also catches an intact chunk in the wrong place.
pub fn checksum(bytes: &[u8], offset: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(bytes);
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_codec_round_trips_and_shows_damage() {
        let plain = b"abcdefgh".repeat(100);
        for codec in [Codec::None, Codec::Lz4, Codec::Zstd] {
            let mut stored = Vec::new();
            ChunkEncoder::new(codec).unwrap().encode(&plain, 7, &mut stored);
            assert_eq!(stored.len() < plain.len(), codec != Codec::None);
            assert_eq!(decode(stored.clone().into(), 7).unwrap(), plain);
            assert!(decode(stored.clone().into(), 8).is_err());
            for byte in 0..stored.len() {
                let mut damaged = stored.clone();
                damaged[byte] ^= 1;
                assert!(decode(damaged.into(), 7).is_err());
            }
        }
    }
}
