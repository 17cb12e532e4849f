//! An open StoreFile.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use bytes::Bytes;
use staffa_bucket::Path;
use staffa_bucket::envelope::Format;
use staffa_model::{BlockId, Error, FileId, Result};
use tokio::sync::OnceCell;

use super::chunk::decode_section;
use super::held::Hold;
use super::index::Index;
use super::source::BlockSource;
use crate::format::block::Block;
use crate::format::file_ref::FileRef;
use crate::format::{layout, validation};

pub const FORMAT: Format = Format { magic: *b"STSF", version: 1 };
/// Of a file whose blocks can be prefix-encoded, which 0.1.0 would take for damaged.
pub(super) const PREFIX_ENCODED_FORMAT: Format = Format { version: 2, ..FORMAT };
/// This much before the top index is read with it. It holds the last section, which in a small file is the only one.
const TAIL_BYTES: u64 = 32 << 10;
/// A smaller file has too few sections to be measured by them.
const MEASURED_FROM_BYTES: u64 = 16 << 20;

/// On a server, its hold keeps the cleaner from the file for as long as this lives.
pub struct StoreFile {
    pub info: FileRef,
    pub(super) path: Path,
    pub(super) top: OnceCell<Index>,
    /// Whether its sections have been put in the cache.
    pub(super) is_warm: AtomicBool,
    /// Whether its blocks have been, as far as they were wanted.
    pub(super) is_prefetched: AtomicBool,
    /// How many of its blocks readers have had to ask the bucket for one by one.
    pub(super) cold_reads: AtomicU32,
    pub(super) read_cost: AtomicU64,
    pub(super) _hold: Option<Hold>,
}

impl StoreFile {
    /// Reads nothing, so that a region opens at once however many files it has.
    pub fn new(info: FileRef, hold: Option<Hold>) -> Self {
        let (top, is_warm, is_prefetched, cold_reads, read_cost) = Default::default();
        Self { path: layout::file(info.id()), info, top, is_warm, is_prefetched, cold_reads, read_cost, _hold: hold }
    }

    /// What readers have spent on it beside other files, in bytes that a compaction could have rewritten for as much.
    pub fn read_cost(&self) -> u64 {
        self.read_cost.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn add_read_cost(&self, bytes: u64) {
        self.read_cost.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Whether [`Self::visible_bytes`] is only a guess until the top index has been read.
    pub fn is_measured_by_index(&self) -> bool {
        self.info.splits > 0 && self.info.bytes > MEASURED_FROM_BYTES
    }

    /// About how much of it the region sees.
    pub fn visible_bytes(&self) -> u64 {
        let Some(top) = self.top.get().filter(|_| self.is_measured_by_index()) else {
            return self.info.visible_bytes();
        };
        let start = |section: usize| section.checked_sub(1).map_or(0, |last| top.place(last).end);
        let sections = top.covering(&self.info.range);
        start(sections.end).saturating_sub(start(sections.start))
    }

    pub(super) fn chunk(&self, place: &Range<u64>) -> BlockId {
        chunk_id(self.info.id(), place)
    }

    pub(super) async fn top(&self, source: &BlockSource) -> Result<&Index> {
        match self.top.get() {
            Some(top) => Ok(top),
            None => Box::pin(self.top.get_or_try_init(|| self.read_top(source))).await,
        }
    }

    async fn read_top(&self, source: &BlockSource) -> Result<Index> {
        let place = self.info.top_place();
        let start = place.start.saturating_sub(TAIL_BYTES);
        let tail = source.bucket.get_range(&self.path, start..place.end).await?;
        let part = |place: &Range<u64>| {
            let within = place.start.checked_sub(start)? as usize..(place.end - start) as usize;
            tail.get(within).map(Bytes::copy_from_slice)
        };
        let top = open_top(&self.path, self.info.id(), part(&place).unwrap_or_default())?;
        if let Some(last) = top.places().last()
            && let Some(Ok(section)) = part(&last).map(|stored| decode_section(stored, last.start))
        {
            source.cache.sections.insert(self.chunk(&last), section);
        }
        Ok(top)
    }
}

/// The format by which a top index is to be read.
pub(super) fn format_of(envelope: &[u8]) -> Format {
    FORMAT.stated_in(envelope, PREFIX_ENCODED_FORMAT.version)
}

pub fn open_top(path: &Path, file: FileId, envelope: Bytes) -> Result<Index> {
    let format = format_of(&envelope);
    let is_ours = envelope.starts_with(&format.begin(write_id(file)));
    let top = format.open(path, envelope)?;
    match (is_ours, validation::is_index(&top)) {
        (true, true) => Ok(Index(Block::new(top))),
        (true, false) => Err(Error::corrupt(path, format_args!("its top index {}", validation::MALFORMED))),
        (false, _) => Err(Error::corrupt(path, "it is another file")),
    }
}

pub(super) fn chunk_id(file: FileId, place: &Range<u64>) -> BlockId {
    BlockId { file, offset: place.start, length: (place.end - place.start) as u32 }
}

pub(super) fn write_id(file: FileId) -> u128 {
    u128::from(file.wal.0) << 64 | u128::from(file.number)
}
