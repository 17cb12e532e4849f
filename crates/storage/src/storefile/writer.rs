//! Writes a StoreFile as a stream, in memory that does not grow with its rows.

use std::ops::Range;

use bytes::Bytes;
use prost::Message;
use staffa_bucket::Upload;
use staffa_model::{CellKind, ErrorKind, Family, RegionInfo, Result, key_after};
use tokio::sync::OnceCell;

use super::bloom;
use super::cache_on_write::CacheOnWrite;
use super::chunk::ChunkEncoder;
use super::file::{FORMAT, PREFIX_ENCODED_FORMAT, StoreFile, chunk_id, write_id};
use super::held::Hold;
use super::index::{self, Index, Section};
use super::properties::FileProperties;
use super::source::BlockSource;
use crate::format::block::{Block, BlockBuilder};
use crate::format::entry::{Entry, Key, NONCE_FAMILY};
use crate::format::file_ref::FileRef;
use crate::format::layout;

/// A section ends at this many blocks or keys in its filter, which keeps it near 16 KiB for small rows and large.
const SECTION_BLOCKS: usize = 256;
/// With the rest of its last block, a filter then fits in 20 KiB as a block does, so each can reuse the other's memory.
const SECTION_KEYS: usize = 15 << 10;
const SEND_BYTES: usize = 256 << 10;

pub struct FileWriter<'a> {
    caches: CacheOnWrite<'a>,
    upload: Upload,
    hold: Hold,
    region: &'a RegionInfo,
    /// `bytes` counts what is sent and unsent alike.
    pub info: FileRef,
    unsent: Vec<u8>,
    encoder: ChunkEncoder,
    block_bytes: usize,
    has_bloom_filter: bool,
    block: BlockBuilder,
    section: BlockBuilder,
    section_keys: Vec<u64>,
    top: BlockBuilder,
}

impl<'a> FileWriter<'a> {
    pub fn new(source: &'a BlockSource, hold: Hold, region: &'a RegionInfo, family: &Family) -> Result<Self> {
        let encoder = ChunkEncoder::new(family.codec())
            .map_err(|error| ErrorKind::Internal.error(format!("cannot start the compressor: {error}")))?;
        let info = FileRef {
            wal: hold.file.wal.0,
            number: hold.file.number,
            family: family.id(),
            min_put_timestamp: i64::MAX,
            unswept_since_ms: source.bucket.env().now_ms(),
            has_column_filter: family.id() == NONCE_FAMILY,
            ..FileRef::default()
        };
        Ok(Self {
            caches: CacheOnWrite::new(source, family),
            upload: source.bucket.upload(&layout::file(hold.file)),
            hold,
            region,
            info,
            unsent: Vec::new(),
            encoder,
            block_bytes: family.block_bytes(),
            has_bloom_filter: family.has_bloom_filter(),
            block: BlockBuilder::default(),
            section: BlockBuilder::default(),
            section_keys: Vec::new(),
            top: BlockBuilder::default(),
        })
    }

    /// To be called before the first cell.
    pub fn encode_prefixes(&mut self) {
        self.encoder.encode_prefixes();
    }

    /// Adds a cell that sorts after all those before.
    #[inline]
    pub fn push(&mut self, entry: &Entry<'_>) {
        let key = entry.key;
        if self.block.last_row() != key.row {
            self.info.counts.rows += 1;
            self.start_row(key.row);
        } else if self.block.filled() >= 2 * self.block_bytes {
            // Only a wide row is cut, so that most gets read one block.
            // A seek to this column lands in the block that ends here, so its filter must pass the column too.
            self.note_column(&key);
            self.end_block(key, false);
            self.start_row(key.row);
        }
        self.note_column(&key);
        self.block.push(entry);

        let info = &mut self.info;
        info.counts.add_cell(key.kind);
        match key.kind {
            CellKind::Put => info.min_put_timestamp = info.min_put_timestamp.min(key.timestamp),
            _ => info.has_markers = true,
        }
        info.max_timestamp = info.max_timestamp.max(key.timestamp);
        info.max_sequence = info.max_sequence.max(key.sequence);
        info.has_cell_ttls |= entry.ttl_ms.is_some();
    }

    /// Says that readers were finding the last cell in memory, so that they go on doing so.
    #[inline]
    pub fn note_hot(&mut self) {
        self.caches.is_hot = true;
    }

    /// Whether it is time to [`Self::send`].
    #[inline]
    pub fn is_full(&self) -> bool {
        self.unsent.len() >= SEND_BYTES
    }

    pub async fn send(&mut self) -> Result<()> {
        let unsent = std::mem::replace(&mut self.unsent, Vec::with_capacity(SEND_BYTES + SEND_BYTES / 4));
        self.caches.disk.keep_pace().await;
        self.upload.write(unsent.into()).await
    }

    /// Stores the file, unless it has no cells.
    pub async fn finish(mut self) -> Result<Option<StoreFile>> {
        if self.block.groups() == 0 {
            return Ok(None);
        }
        let stop = key_after(self.block.last_row());
        self.end_block(Key::row_start(&stop), true);
        self.info.range.stop = stop;

        self.top.add_prefix(&FileProperties::new(self.region, &self.info).encode_to_vec());
        let format = if self.encoder.encodes_prefixes() { PREFIX_ENCODED_FORMAT } else { FORMAT };
        let mut top = format.begin(write_id(self.hold.file));
        let index = Bytes::copy_from_slice(self.top.seal());
        top.extend_from_slice(&index);
        self.info.index_offset = self.info.bytes;
        let tail = [&format.finish(top)[..], &self.info.index_offset.to_le_bytes()].concat();
        self.info.bytes += tail.len() as u64;
        self.unsent.extend_from_slice(&tail);
        self.upload.write(self.unsent.into()).await?;
        self.upload.finish().await?;
        let top = OnceCell::from(Index(Block::new(index)));
        Ok(Some(StoreFile {
            top,
            is_warm: true.into(),
            is_prefetched: true.into(),
            ..StoreFile::new(self.info, Some(self.hold))
        }))
    }

    #[inline]
    fn note_column(&mut self, key: &Key<'_>) {
        if self.info.has_column_filter {
            self.section_keys.push(bloom::hash_column(bloom::hash_row(key.row), key.qualifier));
        }
    }

    fn start_row(&mut self, row: &[u8]) {
        if self.info.range.start.is_empty() {
            self.info.range.start = row.to_vec().into();
        }
        if self.block.filled() >= self.block_bytes {
            // The shortest key between the two rows keeps the index small.
            let shared = std::iter::zip(self.block.last_row(), row).take_while(|(last, next)| last == next).count();
            self.end_block(Key::row_start(&row[..=shared]), false);
        }
        self.block.start_group(row);
        if self.has_bloom_filter {
            self.section_keys.push(bloom::hash_row(row));
        }
    }

    fn end_block(&mut self, bound: Key<'_>, is_last: bool) {
        let block = self.block.seal();
        let encode = |offset, out: &mut _| self.encoder.encode_block(block, offset, out);
        let (place, stored) = append(encode, &mut self.unsent, &mut self.info.bytes);
        self.caches.add_block(chunk_id(self.hold.file, &place), block, stored);
        self.block.clear();
        index::add(&mut self.section, bound, place);

        if is_last || self.section.groups() >= SECTION_BLOCKS || self.section_keys.len() >= SECTION_KEYS {
            let bits = if self.info.has_column_filter { bloom::BITS_PER_NONCE } else { bloom::BITS_PER_ROW };
            let section = Section::seal(&mut self.section, &bloom::build(&self.section_keys, bits));
            let encode = |offset, out: &mut _| self.encoder.encode(section, offset, out);
            let (place, stored) = append(encode, &mut self.unsent, &mut self.info.bytes);
            self.caches.add_section(chunk_id(self.hold.file, &place), section, stored);
            self.section.clear();
            self.section_keys.clear();
            index::add(&mut self.top, bound, place);
        }
    }
}

/// The chunk's place in the file, and its bytes.
fn append<'a>(
    encode: impl FnOnce(u64, &mut Vec<u8>),
    unsent: &'a mut Vec<u8>,
    file_bytes: &mut u64,
) -> (Range<u64>, &'a [u8]) {
    let (offset, before) = (*file_bytes, unsent.len());
    encode(offset, unsent);
    *file_bytes += (unsent.len() - before) as u64;
    (offset..*file_bytes, &unsent[before..])
}
