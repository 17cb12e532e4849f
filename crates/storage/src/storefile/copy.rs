//! Copying a StoreFile to another bucket, with every chunk tested on the way.

use std::ops::Range;

use bytes::Bytes;
use staffa_bucket::envelope::{CHECKSUM_BYTES, HEADER_BYTES};
use staffa_bucket::{Bucket, Path};
use staffa_model::{Error, FileId, Result};

use super::chunk;
use super::file::{format_of, open_top, write_id};
use super::index::Index;
use crate::format::file_ref::FileRef;

/// A request reads chunks up to this much, or one that is larger.
const PIECE_BYTES: u64 = 4 << 20;

/// A StoreFile in some bucket, and the id that its top index bears.
pub struct FileLocation<'a> {
    pub bucket: &'a Bucket,
    pub path: Path,
    pub id: FileId,
}

impl FileRef {
    /// The copy appears whole or not at all, and never if the original is damaged. `progress` is told of each piece.
    pub async fn copy(&self, from: &FileLocation<'_>, to: &FileLocation<'_>, progress: impl Fn(u64)) -> Result<()> {
        let read = |place: Range<u64>| from.bucket.get_range(&from.path, place);
        let envelope = read(self.top_place()).await?;
        let top = open_top(&from.path, from.id, envelope.clone())?;
        let damaged = |place: &Range<u64>, problem: String| {
            Error::corrupt(&from.path, format_args!("the block at offset {} {problem}", place.start))
        };
        let mut upload = to.bucket.upload(&to.path);
        for section_place in top.places() {
            let stored = read(section_place.clone()).await?;
            let section = chunk::decode_section(stored.clone(), section_place.start);
            let section = section.map_err(|problem| damaged(&section_place, problem))?;
            for chunks in pieces(&section.index) {
                let start = chunks[0].start;
                let piece = read(start..chunks[chunks.len() - 1].end).await?;
                for place in &chunks {
                    let within = (place.start - start) as usize..(place.end - start) as usize;
                    chunk::decode_block(piece.slice(within), place.start).map_err(|problem| damaged(place, problem))?;
                }
                progress(piece.len() as u64);
                upload.write(piece).await?;
            }
            progress(stored.len() as u64);
            upload.write(stored).await?;
        }
        let format = format_of(&envelope);
        let mut tail = format.begin(write_id(to.id));
        tail.extend_from_slice(&envelope[HEADER_BYTES..envelope.len() - CHECKSUM_BYTES]);
        upload.write(format.finish(tail)).await?;
        upload.write(Bytes::copy_from_slice(&self.index_offset.to_le_bytes())).await?;
        upload.finish().await.map(|()| progress(self.bytes - self.index_offset))
    }
}

/// The chunks of a section, which are neighbours, in runs of one request each.
pub fn pieces(index: &Index) -> Vec<Vec<Range<u64>>> {
    let mut pieces: Vec<Vec<Range<u64>>> = Vec::new();
    for place in index.places() {
        match pieces.last_mut().filter(|piece| place.end - piece[0].start <= PIECE_BYTES) {
            Some(piece) => piece.push(place),
            None => pieces.push(vec![place]),
        }
    }
    pieces
}
