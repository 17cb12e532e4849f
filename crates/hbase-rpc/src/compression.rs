//! Compressed cell blocks, in the forms that [`staffa_hbase::compression`] describes.

use std::io::{self, Write};

use flate2::write::{GzEncoder, ZlibEncoder};
use staffa_hbase::compression::Compression;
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
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(plain).and_then(|()| encoder.finish())
            }
            Self::Zlib => {
                let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(plain).and_then(|()| encoder.finish())
            }
        };
        compressed.map_err(|error| ErrorKind::Internal.error(format!("cannot compress the answer: {error}")))
    }

    /// Refuses a block that grows past `limit`. `admit` is told of each growth, and can refuse it too.
    pub fn decompress(self, block: &[u8], limit: usize, mut admit: impl FnMut(usize) -> Result<()>) -> Result<Vec<u8>> {
        let compression = match self {
            Self::Snappy => Compression::Snappy,
            Self::Lz4 => Compression::Lz4,
            Self::Gzip => Compression::Gzip,
            Self::Zlib => Compression::Zlib,
        };
        let mut plain_bytes = 0;
        compression.decompress(block, |bytes| {
            plain_bytes += bytes;
            match plain_bytes > limit {
                true => Err(Error::too_large("the request, as far as it was decompressed,", plain_bytes, limit)),
                false => admit(bytes),
            }
        })
    }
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
            assert_eq!(compressor.decompress(&block, plain.len(), count).unwrap(), plain);
            assert_eq!(admitted, plain.len());
            assert!(
                compressor.decompress(&block[..block.len() - 20], usize::MAX, |_| Ok(())).is_err(),
                "{compressor:?}"
            );
            assert_eq!(compressor.decompress(&block, 1000, |_| Ok(())).unwrap_err().kind(), ErrorKind::TooLarge);
            let full = || Error::invalid("full");
            assert_eq!(compressor.decompress(&block, usize::MAX, |_| Err(full())), Err(full()));
        }
    }
}
