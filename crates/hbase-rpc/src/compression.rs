//! Compressed cell blocks, as Hadoop's codecs write them.
//!
//! ```text
//! Snappy, LZ4   block...
//! block         its plain length (4) | (compressed length (4) | chunk)...
//! ```

use std::io::{self, Read, Write};

use bytes::Buf;
use flate2::Compression;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use staffa_model::{Error, ErrorKind, Result};

/// Hadoop's readers have buffers of 256 KiB, which must hold a chunk whether or not it has shrunk.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Compressor {
    Snappy,
    Lz4,
    Gzip,
    Zlib,
}

impl Compressor {
    /// Hadoop's class, or one of HBase's that writes the same.
    pub fn of(class: &str) -> Option<Self> {
        Some(match class.strip_prefix("org.apache.hadoop.")?.rsplit('.').next()? {
            "SnappyCodec" => Self::Snappy,
            "Lz4Codec" => Self::Lz4,
            "GzipCodec" | "ReusableStreamGzipCodec" => Self::Gzip,
            "DefaultCodec" | "DeflateCodec" => Self::Zlib,
            _ => return None,
        })
    }

    pub fn compress(self, plain: &[u8]) -> Result<Vec<u8>> {
        let compressed = match self {
            Self::Snappy => write_blocks(plain, |chunk| Ok(snap::raw::Encoder::new().compress_vec(chunk)?)),
            Self::Lz4 => write_blocks(plain, |chunk| Ok(lz4_flex::block::compress(chunk))),
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(plain).and_then(|()| encoder.finish())
            }
            Self::Zlib => {
                let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(plain).and_then(|()| encoder.finish())
            }
        };
        compressed.map_err(|error| ErrorKind::Internal.error(format!("cannot compress the answer: {error}")))
    }

    /// `admit` is told of each growth before the memory is taken, and can refuse it.
    pub fn decompress(self, block: &[u8], admit: impl FnMut(usize) -> Result<()>) -> Result<Vec<u8>> {
        match self {
            Self::Snappy => {
                read_blocks(block, admit, |chunk, out| snap::raw::Decoder::new().decompress(chunk, out).ok())
            }
            Self::Lz4 => read_blocks(block, admit, |chunk, out| lz4_flex::block::decompress_into(chunk, out).ok()),
            Self::Gzip => read_stream(MultiGzDecoder::new(block), admit),
            Self::Zlib => read_stream(ZlibDecoder::new(block), admit),
        }
    }
}

fn damaged() -> Error {
    Error::invalid("the call's block of cells cannot be decompressed")
}

fn write_blocks(plain: &[u8], compress: impl Fn(&[u8]) -> io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    for chunk in plain.chunks(CHUNK_BYTES) {
        let compressed = compress(chunk)?;
        out.extend([chunk.len(), compressed.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
        out.extend(compressed);
    }
    Ok(out)
}

fn read_blocks(
    mut rest: &[u8],
    mut admit: impl FnMut(usize) -> Result<()>,
    decompress: impl Fn(&[u8], &mut [u8]) -> Option<usize>,
) -> Result<Vec<u8>> {
    let length = |rest: &mut &[u8]| rest.try_get_u32().map(|length| length as usize).map_err(|_| damaged());
    let mut plain = Vec::new();
    while !rest.is_empty() {
        let (mut filled, block_bytes) = (plain.len(), length(&mut rest)?);
        admit(block_bytes)?;
        plain.resize(filled + block_bytes, 0);
        while filled < plain.len() {
            let chunk_bytes = length(&mut rest)?;
            let chunk = rest.split_off(..chunk_bytes).ok_or_else(damaged)?;
            filled += decompress(chunk, &mut plain[filled..]).ok_or_else(damaged)?;
        }
    }
    Ok(plain)
}

fn read_stream(mut stream: impl Read, mut admit: impl FnMut(usize) -> Result<()>) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    loop {
        match stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut plain).map_err(|_| damaged())? {
            0 => return Ok(plain),
            read => admit(read)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_comes_back_unless_it_is_cut_or_grows_too_large() {
        let plain = b"row and cell ".repeat(CHUNK_BYTES / 4);
        for compressor in [Compressor::Snappy, Compressor::Lz4, Compressor::Gzip, Compressor::Zlib] {
            let (block, mut admitted) = (compressor.compress(&plain).unwrap(), 0);
            let count = |bytes| {
                admitted += bytes;
                Ok(())
            };
            assert_eq!(compressor.decompress(&block, count).unwrap(), plain);
            assert_eq!(admitted, plain.len());
            assert!(compressor.decompress(&block[..block.len() - 20], |_| Ok(())).is_err(), "{compressor:?}");
            assert_eq!(compressor.decompress(&block, |_| Err(Error::invalid("full"))), Err(Error::invalid("full")));
        }
    }
}
