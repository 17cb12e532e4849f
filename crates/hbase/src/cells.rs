//! Cell blocks, in which cells travel beside a message.
//!
//! ```text
//! cell   length of the rest (4) | key length (4) | value length (4) | key | value | [tags length (2) | tag...]
//! key    row length (2) | row | family length (1) | family | qualifier | timestamp (8) | kind (1)
//! tag    length of the rest (2) | type (1) | contents
//! ```

use bytes::{Buf, Bytes};
use staffa_model::{Cell, Error, ErrorKind, Printable, Result, Row};

use crate::exception::unsupported;
use crate::{tags, wire};

pub const CODEC_WITH_TAGS: &str = "org.apache.hadoop.hbase.codec.KeyValueCodecWithTags";
/// The parts of a key that have a fixed size.
const KEY_BYTES: usize = 12;
/// Java reads a row's length as a signed number.
const MAX_ROW_BYTES: usize = i16::MAX as usize;
/// In one call.
const MAX_CELLS: usize = 1_000_000;
/// About what a cell takes on its way to the WAL, besides its bytes.
pub const DECODED_CELL_BYTES: usize = 300;
/// A block has a row's key in every cell, so it can be far larger than the rows that were read.
const MAX_ANSWER_BYTES: usize = 256 << 20;

/// How a client wants cells packed.
#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    /// Inside the message.
    None,
    KeyValue,
    KeyValueWithTags,
}

impl Codec {
    pub fn of(class: Option<&str>) -> Option<Self> {
        match class {
            None => Some(Self::None),
            Some("org.apache.hadoop.hbase.codec.KeyValueCodec") => Some(Self::KeyValue),
            Some(CODEC_WITH_TAGS) => Some(Self::KeyValueWithTags),
            Some(_) => None,
        }
    }
}

/// The TTL among a cell's tags. Permissions on a cell can only let more users in, so they are dropped safely.
pub fn ttl_in(tags: &[u8]) -> Result<Option<i64>> {
    ttl_among(tags, |kind| kind == tags::PERMISSIONS)
}

/// As [`ttl_in`], for a cell that HBase has stored. It can have a coprocessor's tags, and a TTL below 0.
pub fn stored_ttl_in(tags: &[u8]) -> Result<Option<i64>> {
    Ok(ttl_among(tags, |kind| !tags::VISIBILITY.contains(&kind))?.map(|ttl_ms| ttl_ms.max(0)))
}

fn ttl_among(mut tags: &[u8], is_dropped: fn(u8) -> bool) -> Result<Option<i64>> {
    let mut ttl_ms = None;
    while !tags.is_empty() {
        match tags.try_get_u16().ok().and_then(|length| tags.split_off(..length.into())) {
            Some([tags::TTL, ttl @ ..]) if ttl.len() == 8 => ttl_ms = ttl.try_into().ok().map(i64::from_be_bytes),
            Some([kind, ..]) if is_dropped(*kind) => {}
            Some([kind, ..]) => return Err(unsupported(format_args!("a tag of type {kind} on a cell"))),
            _ => return Err(Error::invalid("a cell's tags are damaged")),
        }
    }
    Ok(ttl_ms)
}

pub struct CellReader(Bytes);

impl CellReader {
    pub fn new(block: Bytes) -> Self {
        Self(block)
    }

    /// The memory that the cells will take once they are decoded.
    pub fn decoded_bytes(&self) -> Result<usize> {
        let (mut rest, mut cells) = (&self.0[..], 0);
        while let Some(after) = rest.try_get_u32().ok().and_then(|length| rest.get(length as usize..)) {
            (rest, cells) = (after, cells + 1);
        }
        if cells > MAX_CELLS {
            return Err(ErrorKind::TooLarge.error(format!("the call has {cells} cells; the limit is {MAX_CELLS}")));
        }
        Ok(cells * DECODED_CELL_BYTES)
    }

    pub fn take(&mut self, count: u32) -> Result<Vec<wire::Cell>> {
        let damaged = || Error::invalid("the call's block of cells is damaged, or has too few");
        let mut cells = Vec::with_capacity((count as usize).min(self.0.len() / KEY_BYTES));
        for _ in 0..count {
            cells.push(self.next().ok_or_else(damaged)?);
        }
        Ok(cells)
    }

    fn next(&mut self) -> Option<wire::Cell> {
        let mut rest = &self.0[..];
        let length = rest.try_get_u32().ok()? as usize;
        decode(&self.0, rest.get(..length)?).inspect(|_| self.0.advance(4 + length))
    }
}

/// Takes apart a `cell`, without its length, that lies in `block`.
#[inline]
pub fn decode(block: &Bytes, mut cell: &[u8]) -> Option<wire::Cell> {
    let (key_length, value_length) = (cell.try_get_u32().ok()?, cell.try_get_u32().ok()?);
    let (mut key, value) = (cell.split_off(..key_length as usize)?, cell.split_off(..value_length as usize)?);
    let tags = match cell.is_empty() {
        true => None,
        false => Some(
            cell.try_get_u16()
                .ok()
                .filter(|&length| cell.len() == usize::from(length))
                .map(|_| block.slice_ref(cell))?,
        ),
    };
    let row_length = key.try_get_u16().ok()?;
    let row = key.split_off(..row_length.into())?;
    let family_length = key.try_get_u8().ok()?;
    let family = key.split_off(..family_length.into())?;
    let qualifier = key.split_off(..key.len().checked_sub(9)?)?;
    let (timestamp, kind) = (key.get_u64(), key.get_u8().into());
    // Only what is kept becomes a `Bytes`, each of which counts a reference.
    let [row, family, qualifier, value] = [row, family, qualifier, value].map(|part| block.slice_ref(part));
    Some(wire::Cell { row, family, qualifier, timestamp, kind, value, tags })
}

/// Takes an answer's rows. Where the client expects no block, the cells go inside the message.
pub struct CellWriter {
    block: Option<Vec<u8>>,
    has_tags: bool,
    bytes: usize,
}

fn size_in_block(row: &Row) -> usize {
    row.size_bytes() + row.len() * (row.key().len() + 6)
}

impl CellWriter {
    pub fn new(codec: Codec) -> Self {
        Self { block: (codec != Codec::None).then(Vec::new), has_tags: codec == Codec::KeyValueWithTags, bytes: 0 }
    }

    pub fn has_block(&self) -> bool {
        self.block.is_some()
    }

    /// About how much it has taken.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes room for these rows at once.
    #[inline]
    pub fn reserve(&mut self, rows: &[Row]) -> Result<()> {
        let bytes = rows.iter().map(size_in_block).sum();
        if self.bytes + bytes > MAX_ANSWER_BYTES {
            let error =
                Error::too_large("the answer, with a row's key in each cell,", self.bytes + bytes, MAX_ANSWER_BYTES);
            return Err(error.context("ask for fewer columns, or scan with a smaller setMaxResultSize"));
        }
        self.block.iter_mut().for_each(|block| block.reserve(bytes));
        Ok(())
    }

    #[inline]
    pub fn put(&mut self, row: &Row) -> Result<wire::Row> {
        let key = row.key();
        if key.len() > MAX_ROW_BYTES && !row.is_empty() {
            return Err(unsupported(format_args!(
                "giving row '{:.64}' to this client: its key is over 32,767 bytes",
                Printable(key)
            )));
        }
        self.reserve(std::slice::from_ref(row))?;
        self.bytes += size_in_block(row);
        let Some(block) = &mut self.block else {
            let key = Bytes::copy_from_slice(key);
            return Ok(wire::Row {
                cells: row.cells().map(|cell| inline(&key, &cell)).collect(),
                ..wire::Row::default()
            });
        };
        match self.has_tags {
            true => row.cells().for_each(|cell| put_cell_with_tags(block, key, &cell)),
            false => row.cells().for_each(|cell| put_cell(block, key, &cell)),
        }
        Ok(wire::Row { cell_count: Some(row.len() as i32), ..wire::Row::default() })
    }

    pub fn finish(self) -> Vec<u8> {
        self.block.unwrap_or_default()
    }
}

#[inline]
fn put_cell(block: &mut Vec<u8>, row: &[u8], cell: &Cell<'_>) {
    let (key_bytes, value_bytes) = (KEY_BYTES + row.len() + cell.family.len() + cell.qualifier.len(), cell.value.len());
    block.extend_from_slice(&(((8 + key_bytes + value_bytes) as u64) << 32 | key_bytes as u64).to_be_bytes());
    block.extend_from_slice(&(value_bytes as u32).to_be_bytes());
    block.extend_from_slice(&(row.len() as u16).to_be_bytes());
    block.extend_from_slice(row);
    match *cell.family {
        [letter] => block.extend_from_slice(&[1, letter]),
        _ => {
            block.push(cell.family.len() as u8);
            block.extend_from_slice(cell.family);
        }
    }
    block.extend_from_slice(cell.qualifier);
    block.extend_from_slice(&cell.timestamp.to_be_bytes());
    block.push(cell.kind as u8);
    block.extend_from_slice(cell.value);
}

fn put_cell_with_tags(block: &mut Vec<u8>, row: &[u8], cell: &Cell<'_>) {
    let start = block.len();
    put_cell(block, row, cell);
    if let Some(ttl_ms) = cell.ttl_ms {
        block.extend([0, 11, 0, 9, tags::TTL].into_iter().chain(ttl_ms.to_be_bytes()));
        let length = (block.len() - start - 4) as u32;
        block[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}

fn inline(row: &Bytes, cell: &Cell<'_>) -> wire::Cell {
    let [family, qualifier, value] = [cell.family, cell.qualifier, cell.value].map(Bytes::copy_from_slice);
    let (timestamp, kind) = (cell.timestamp as u64, cell.kind as u32);
    wire::Cell { row: row.clone(), family, qualifier, timestamp, kind, value, tags: None }
}

#[cfg(test)]
mod tests {
    use staffa_model::{CellKind, RowBuilder};

    use super::*;

    #[test]
    fn a_block_holds_what_a_message_would_and_any_cut_of_it_is_refused() {
        let mut row = RowBuilder::new(b"row");
        row.push(Cell {
            family: b"f",
            qualifier: b"",
            timestamp: 7,
            kind: CellKind::DeleteFamily,
            ttl_ms: None,
            value: b"",
        });
        row.push(Cell {
            family: b"f",
            qualifier: b"q",
            timestamp: i64::MAX,
            kind: CellKind::Put,
            ttl_ms: None,
            value: b"value",
        });
        let (row, mut writer) = (row.finish(), CellWriter::new(Codec::KeyValue));
        assert_eq!(writer.put(&row).unwrap().cell_count, Some(2));
        let block = Bytes::from(writer.finish());
        assert_eq!(
            CellReader::new(block.clone()).take(2).unwrap(),
            CellWriter::new(Codec::None).put(&row).unwrap().cells
        );
        assert!((0..block.len()).all(|length| CellReader::new(block.slice(..length)).take(2).is_err()));
    }

    #[test]
    fn a_ttl_travels_as_a_tag_and_a_tag_that_would_be_lost_is_refused() {
        let (mut row, mut writer) = (RowBuilder::new(b"r"), CellWriter::new(Codec::KeyValueWithTags));
        row.push(Cell {
            family: b"f",
            qualifier: b"",
            timestamp: 1,
            kind: CellKind::Put,
            ttl_ms: Some(7),
            value: b"v",
        });
        writer.put(&row.finish()).unwrap();
        let cell = CellReader::new(writer.finish().into()).take(1).unwrap().remove(0);
        assert_eq!((ttl_in(cell.tags()), &cell.value[..]), (Ok(Some(7)), &b"v"[..]));
        assert_eq!(ttl_in(b"\0\x02\x02x").unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(stored_ttl_in(b"\0\x02\x02x").unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(stored_ttl_in(&[&b"\0\x02\x50x\0\x09\x08"[..], &(-5i64).to_be_bytes()].concat()), Ok(Some(0)));
        assert_eq!(ttl_in(b"\0\x09\x08").unwrap_err().kind(), ErrorKind::InvalidArgument);
    }

    #[test]
    fn too_many_cells_in_a_call_or_a_key_repeated_too_often_in_an_answer_is_refused() {
        let empty_cells = |count| CellReader::new(vec![0; 4 * count].into()).decoded_bytes();
        assert_eq!(empty_cells(MAX_CELLS), Ok(MAX_CELLS * DECODED_CELL_BYTES));
        assert_eq!(empty_cells(MAX_CELLS + 1).unwrap_err().kind(), ErrorKind::TooLarge);

        let mut row = RowBuilder::new(&[b'k'; MAX_ROW_BYTES]);
        for timestamp in (0..10_000).rev() {
            row.push(Cell { family: b"f", qualifier: b"", timestamp, kind: CellKind::Put, ttl_ms: None, value: b"" });
        }
        assert_eq!(CellWriter::new(Codec::KeyValue).put(&row.finish()).unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
