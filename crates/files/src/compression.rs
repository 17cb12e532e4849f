//! Whole files that are compressed, as Hadoop and Spark write them.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::path::Path;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};

/// Well under the buffer in which Hadoop reads a block of Snappy.
const SNAPPY_BLOCK_BYTES: usize = 64 << 10;
/// Hadoop writes 256 KiB unless it is told otherwise.
const MAX_SNAPPY_CHUNK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    /// In Hadoop's blocks: `plain length (4) | (compressed length (4) | chunk)...`.
    Snappy,
    /// Hadoop's default codec.
    Deflate,
}

impl Compression {
    /// By the name's ending, in any letter case.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            "snappy" => Some(Self::Snappy),
            "deflate" => Some(Self::Deflate),
            _ => None,
        }
    }

    pub fn decoder(self, input: impl Read + 'static) -> io::Result<impl Read + 'static> {
        let (codec, plain): (_, Box<dyn Read>) = match self {
            Self::Gzip => ("gzip", Box::new(MultiGzDecoder::new(input))),
            Self::Zstd => ("zstd", Box::new(zstd::Decoder::new(input)?)),
            Self::Snappy => ("Hadoop's Snappy", Box::new(SnappyReader::new(input))),
            Self::Deflate => ("deflate", Box::new(ZlibDecoder::new(input))),
        };
        Ok(Decoder { codec, plain })
    }
}

/// Names the codec in its errors.
struct Decoder {
    codec: &'static str,
    plain: Box<dyn Read>,
}

impl Read for Decoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("it is not whole {}: {error}", self.codec));
        self.plain.read(out).map_err(named)
    }
}

struct SnappyReader<R> {
    input: BufReader<R>,
    chunk: Cursor<Vec<u8>>,
    /// The plain bytes of the block that follow `chunk`.
    left_in_block: usize,
}

impl<R: Read> SnappyReader<R> {
    fn new(input: R) -> Self {
        Self { input: BufReader::new(input), chunk: Cursor::default(), left_in_block: 0 }
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let within = |bytes: usize, most: usize| {
            Some(bytes).filter(|&bytes| bytes <= most).ok_or_else(|| io::Error::other("a chunk has a wrong length"))
        };
        let mut stored = vec![0; within(self.length()?, MAX_SNAPPY_CHUNK_BYTES)?];
        self.input.read_exact(&mut stored)?;
        let most = self.left_in_block.min(MAX_SNAPPY_CHUNK_BYTES);
        self.left_in_block -= within(snap::raw::decompress_len(&stored)?, most)?;
        self.chunk = Cursor::new(snap::raw::Decoder::new().decompress_vec(&stored)?);
        Ok(())
    }
}

impl<R: Read> Read for SnappyReader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() {
            match self.left_in_block {
                0 if self.input.fill_buf()?.is_empty() => break,
                0 => self.left_in_block = self.length()?,
                _ => self.read_chunk()?,
            }
        }
        self.chunk.read(out)
    }
}

/// Compresses a file piece by piece, so that its caller decides when the file is ended.
pub(crate) enum Encoder {
    Gzip(GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Snappy,
    Deflate(ZlibEncoder<Vec<u8>>),
}

impl Encoder {
    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::Gzip => Self::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::default())),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Compression::Snappy => Self::Snappy,
            Compression::Deflate => Self::Deflate(ZlibEncoder::new(Vec::new(), flate2::Compression::default())),
        })
    }

    /// Returns the file's next bytes.
    pub fn compress(&mut self, plain: &[u8]) -> io::Result<Vec<u8>> {
        let stored = match self {
            Self::Gzip(encoder) => encoder.write_all(plain).map(|()| encoder.get_mut()),
            Self::Zstd(encoder) => encoder.write_all(plain).map(|()| encoder.get_mut()),
            Self::Deflate(encoder) => encoder.write_all(plain).map(|()| encoder.get_mut()),
            Self::Snappy => return snappy_blocks(plain),
        };
        stored.map(std::mem::take)
    }

    /// Returns the file's last bytes.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Deflate(encoder) => encoder.finish(),
            Self::Snappy => Ok(Vec::new()),
        }
    }
}

fn snappy_blocks(plain: &[u8]) -> io::Result<Vec<u8>> {
    let (mut encoder, mut stored) = (snap::raw::Encoder::new(), Vec::new());
    for block in plain.chunks(SNAPPY_BLOCK_BYTES) {
        let chunk = encoder.compress_vec(block)?;
        stored.extend([block.len(), chunk.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
        stored.extend(chunk);
    }
    Ok(stored)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(compression: Compression, stored: &[u8]) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        compression.decoder(Cursor::new(stored.to_vec()))?.read_to_end(&mut plain).map(|_| plain)
    }

    #[test]
    fn a_file_comes_back_whole_or_not_at_all() {
        let plain: Vec<u8> = (0..40_000).flat_map(|number| format!("{number}\n").into_bytes()).collect();
        for compression in [Compression::Gzip, Compression::Zstd, Compression::Snappy, Compression::Deflate] {
            let mut encoder = Encoder::new(compression).unwrap();
            let mut stored: Vec<u8> = plain.chunks(100_000).flat_map(|it| encoder.compress(it).unwrap()).collect();
            stored.extend(encoder.finish().unwrap());
            assert_eq!(unpacked(compression, &stored).unwrap(), plain);
            for damaged in [&stored[..stored.len() - 1], &stored[..stored.len() / 2], &plain] {
                let error = unpacked(compression, damaged).map(|it| it.len()).unwrap_err();
                assert!(error.to_string().starts_with("it is not whole "), "{compression:?}: {error}");
            }
        }
    }

    #[test]
    fn a_block_of_snappy_can_have_several_chunks_or_none() {
        let chunk = |text: &[u8]| snappy_blocks(text).unwrap().split_off(4);
        let stored = [vec![0, 0, 0, 5], chunk(b"ab"), chunk(b"cde"), vec![0; 4]].concat();
        assert_eq!(unpacked(Compression::Snappy, &stored).unwrap(), b"abcde");
        assert!(unpacked(Compression::Snappy, &[vec![0, 0, 0, 1], chunk(b"ab")].concat()).is_err());
    }
}
