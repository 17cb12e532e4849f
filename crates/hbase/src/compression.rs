//! Reads what Hadoop's codecs write, in cell blocks and in HFiles.
//!
//! ```text
//! Snappy, LZ4, LZO   group...
//! group              its plain length (4) | (compressed length (4) | chunk)...
//! ```

use std::io::Read;

use bytes::Buf;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use staffa_model::{Error, Result};

const STREAM_STEP_BYTES: u64 = 128 << 10;
/// No chunk of Snappy, LZ4 or LZO grows more than this many times.
const MAX_GROWTH: usize = 256;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

#[derive(Clone, Copy, Debug)]
pub enum Compression {
    Snappy,
    Lz4,
    Lzo,
    /// In groups, as HBase's own codecs write it, or in bare frames, as Hadoop's does.
    Zstd,
    Gzip,
    Zlib,
}

impl Compression {
    /// `admit` is told of each growth, and can refuse it.
    pub fn decompress(self, stored: &[u8], admit: impl FnMut(usize) -> Result<()>) -> Result<Vec<u8>> {
        let snappy = |chunk: &[u8], out: &mut [u8]| snap::raw::Decoder::new().decompress(chunk, out).ok();
        let lz4 = |chunk: &[u8], out: &mut [u8]| lz4_flex::block::decompress_into(chunk, out).ok();
        let lzo = |chunk: &[u8], out: &mut [u8]| lzokay::decompress::decompress(chunk, out).ok();
        match self {
            Self::Snappy => read_groups(stored, admit, into_slice(snappy)),
            Self::Lz4 => read_groups(stored, admit, into_slice(lz4)),
            Self::Lzo => read_groups(stored, admit, into_slice(lzo)),
            Self::Zstd if stored.starts_with(&ZSTD_MAGIC) => {
                read_stream(zstd::Decoder::with_buffer(stored).map_err(|_| damaged())?, admit)
            }
            Self::Zstd => read_groups(stored, admit, |chunk, room, plain| {
                let mut frames = zstd::Decoder::with_buffer(chunk).ok()?.take(room as u64 + 1);
                frames.read_to_end(plain).ok().filter(|&read| read <= room)
            }),
            Self::Gzip => read_stream(MultiGzDecoder::new(stored), admit),
            Self::Zlib => read_stream(ZlibDecoder::new(stored), admit),
        }
    }
}

fn damaged() -> Error {
    Error::invalid("a block cannot be decompressed")
}

/// For a codec that needs its room in advance. It gets no more than the chunk can fill, whatever the group claims.
fn into_slice(
    decompress: impl Fn(&[u8], &mut [u8]) -> Option<usize>,
) -> impl Fn(&[u8], usize, &mut Vec<u8>) -> Option<usize> {
    move |chunk, room, plain| {
        let start = plain.len();
        plain.resize(start + room.min(chunk.len() * MAX_GROWTH), 0);
        decompress(chunk, &mut plain[start..]).inspect(|read| plain.truncate(start + read))
    }
}

/// `append` adds a chunk's bytes, up to a number, and says how many they were.
fn read_groups(
    mut rest: &[u8],
    mut admit: impl FnMut(usize) -> Result<()>,
    append: impl Fn(&[u8], usize, &mut Vec<u8>) -> Option<usize>,
) -> Result<Vec<u8>> {
    let length = |rest: &mut &[u8]| rest.try_get_u32().map(|length| length as usize).map_err(|_| damaged());
    let mut plain = Vec::new();
    while !rest.is_empty() {
        let mut room = length(&mut rest)?;
        admit(room)?;
        while room > 0 {
            let chunk_bytes = length(&mut rest)?;
            let chunk = rest.split_off(..chunk_bytes).ok_or_else(damaged)?;
            room -= append(chunk, room, &mut plain).ok_or_else(damaged)?;
        }
    }
    Ok(plain)
}

fn read_stream(mut stream: impl Read, mut admit: impl FnMut(usize) -> Result<()>) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    loop {
        match stream.by_ref().take(STREAM_STEP_BYTES).read_to_end(&mut plain).map_err(|_| damaged())? {
            0 => return Ok(plain),
            read => admit(read)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zstd_is_read_in_bare_frames_and_in_groups() {
        let plain = b"row and cell ".repeat(1000);
        let frame = zstd::encode_all(&plain[..], 1).unwrap();
        let group = |claimed: usize| {
            [&(claimed as u32).to_be_bytes()[..], &(frame.len() as u32).to_be_bytes(), &frame].concat()
        };
        for stored in [frame.clone(), group(plain.len()), [group(plain.len()), vec![0; 4]].concat()] {
            assert_eq!(Compression::Zstd.decompress(&stored, |_| Ok(())).unwrap(), plain);
        }
        for claimed in [plain.len() - 1, plain.len() + 1] {
            assert_eq!(Compression::Zstd.decompress(&group(claimed), |_| Ok(())), Err(damaged()));
        }
    }

    #[test]
    fn a_claimed_length_takes_no_memory() {
        let mut plain = Vec::new();
        into_slice(|_, _| None)(&[1, 2], u32::MAX as usize, &mut plain);
        assert!(plain.capacity() < 1024);
    }
}
