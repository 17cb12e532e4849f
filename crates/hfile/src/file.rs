//! What an HFile says of itself, in its trailer and its properties.
//!
//! ```text
//! file      (data block | leaf index | Bloom filter)... | other indexes | properties | trailer
//! trailer   magic (8) | message | zeros | minor version (1) | major version (3)
//! ```

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use staffa_hbase::compression::Compression;
use staffa_hbase::wire;
use staffa_model::{Error, ErrorKind, Result};

use crate::encoding::{CellLayout, Key};
use crate::input::{Input, StoredFile};
use crate::{Location, block, index};

const TRAILER_MAGIC: &[u8] = b"TRABLK\"$";
const TRAILER_BYTES: usize = 4096;
const VERSION_2_TRAILER_BYTES: usize = 212;
/// Far more than any file has.
const MAX_INDEX_LEVELS: u32 = 16;
/// About the size of a full block of an index.
const INDEX_PIECE_BYTES: u64 = 128 << 10;

pub struct HFile {
    pub stored: Arc<StoredFile>,
    pub compression: Option<Compression>,
    pub layout: CellLayout,
    /// The offsets of the first data block and the last. None if there are no cells.
    pub data: Option<RangeInclusive<u64>>,
    pub last_key: Bytes,
    /// That of the flush or compaction which wrote it.
    pub sequence: Option<i64>,
    /// When it was written for a bulk load.
    pub bulk_load_ms: Option<i64>,
    /// Whether its cells keep their own sequence numbers when it is bulk-loaded.
    pub keeps_sequences: bool,
    trailer: wire::HfileTrailer,
}

impl HFile {
    pub async fn open(places: Vec<Location>) -> Result<Arc<Self>> {
        let stored = StoredFile::find(places).await?;
        let trailer = read_trailer(&stored).await?;
        let compression = compression_of(&stored, &trailer)?;
        let block = read_block(&stored, compression, trailer.properties_at(), &[block::PROPERTIES]).await?;
        let properties = block.strip_prefix(b"PBUF").map(wire::HfileProperties::decode_length_delimited);
        let pairs =
            properties.and_then(Result::ok).ok_or_else(|| stored.damaged("its properties are malformed"))?.pairs;
        let property = |name: &str| pairs.iter().find(|pair| pair.key == name).map(|pair| &pair.value[..]);
        let flag = |name: &str| property(name).is_some_and(|value| value.iter().any(|&byte| byte != 0));
        let number = |name: &str| property(name).and_then(|value| value.try_into().ok()).map(i64::from_be_bytes);

        let last_key = Bytes::copy_from_slice(property("hfile.LASTKEY").unwrap_or_default());
        // The trailer has no checksum, so it is held against the properties.
        let data = match (trailer.first_block_at(), u64::try_from(trailer.last_block_at())) {
            (-1, _) if last_key.is_empty() => None,
            (0, Ok(last)) if Key::parse(&last_key).is_some() => Some(0..=last),
            _ => return Err(stored.damaged("its trailer disagrees with its properties")),
        };
        let layout = CellLayout {
            has_tags: property("hfile.MAX_TAGS_LEN").is_some(),
            has_compressed_tags: flag("hfile.TAGS_COMPRESSED"),
            has_sequences: flag("KEY_VALUE_VERSION"),
        };
        let (sequence, bulk_load_ms) = (number("MAX_SEQ_ID_KEY"), number("BULKLOAD_TIMESTAMP"));
        let keeps_sequences = flag("SKIP_RESET_SEQ_ID");
        Ok(Arc::new(Self {
            stored,
            compression,
            layout,
            data,
            last_key,
            sequence,
            bulk_load_ms,
            keeps_sequences,
            trailer,
        }))
    }

    /// Empty if there are no cells.
    pub fn last_row(&self) -> &[u8] {
        Key::parse(&self.last_key).unwrap_or_default().row
    }

    /// The offset of the first data block that can hold `row`. There must be cells.
    pub async fn find_block(&self, row: &[u8]) -> Result<u64> {
        let read = |offset, kinds| read_block(&self.stored, self.compression, offset, kinds);
        let malformed = || self.stored.damaged("its index is malformed");
        let root = read(self.trailer.root_index_at(), &[block::ROOT_INDEX]).await?;
        let mut offset = index::find_in_root(&root, self.trailer.root_entries() as usize, row).ok_or_else(malformed)?;
        for _ in 1..self.trailer.index_levels().min(MAX_INDEX_LEVELS) {
            let lower = read(offset, &[block::MIDDLE_INDEX, block::LEAF_INDEX]).await?;
            offset = index::find_in_lower(&lower, row).ok_or_else(malformed)?;
        }
        Ok(offset)
    }
}

async fn read_block(
    stored: &Arc<StoredFile>,
    compression: Option<Compression>,
    offset: u64,
    kinds: &[[u8; 8]],
) -> Result<Bytes> {
    let block = block::read(&mut Input::new(stored.clone(), offset, INDEX_PIECE_BYTES), compression, kinds).await?;
    Ok(block.ok_or_else(|| stored.damaged(format_args!("the block at byte {offset} is of the wrong kind")))?.1)
}

async fn read_trailer(stored: &StoredFile) -> Result<wire::HfileTrailer> {
    let end = stored.read(stored.bytes.saturating_sub(TRAILER_BYTES as u64)..stored.bytes).await?;
    let no_trailer = || ErrorKind::Corrupt.error(format!("{stored} is no HFile, or is truncated: it has no trailer"));
    let trailer_bytes = match end.last_chunk() {
        Some([_, 0, 0, 3]) => TRAILER_BYTES,
        Some([2 | 3, 0, 0, 2]) => VERSION_2_TRAILER_BYTES,
        Some([0 | 1, 0, 0, 1 | 2]) if end.windows(TRAILER_MAGIC.len()).any(|bytes| bytes == TRAILER_MAGIC) => {
            return Err(unreadable(stored, "is from before HBase 0.96; a major compaction rewrites it"));
        }
        _ => return Err(no_trailer()),
    };
    let start = end.len().checked_sub(trailer_bytes).ok_or_else(no_trailer)?;
    let message = end[start..].strip_prefix(TRAILER_MAGIC).ok_or_else(no_trailer)?;
    wire::HfileTrailer::decode_length_delimited(message).map_err(|_| stored.damaged("its trailer is malformed"))
}

fn compression_of(stored: &StoredFile, trailer: &wire::HfileTrailer) -> Result<Option<Compression>> {
    let other = |name| Err(unreadable(stored, &format!("is compressed with {name}; change COMPRESSION, and compact")));
    match trailer.codec() {
        _ if trailer.encryption_key.is_some() => {
            Err(unreadable(stored, "is encrypted; remove ENCRYPTION, and compact"))
        }
        0 => Ok(Some(Compression::Lzo)),
        1 => Ok(Some(Compression::Gzip)),
        2 => Ok(None),
        3 => Ok(Some(Compression::Snappy)),
        4 => Ok(Some(Compression::Lz4)),
        5 => other("BZIP2"),
        6 => Ok(Some(Compression::Zstd)),
        7 => other("LZMA"),
        8 => other("BROTLI"),
        _ => Err(stored.damaged("its trailer names no known codec")),
    }
}

/// For a file that is sound, and that Staffa does not read.
pub fn unreadable(stored: &StoredFile, reason: &str) -> Error {
    ErrorKind::Unsupported.error(format!("Staffa cannot read {stored}, which {reason}"))
}
