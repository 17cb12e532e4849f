//! The values of a MOB family, which lie in files of their own. The family's cell holds `length (4) | file name`.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_hbase::names;
use staffa_model::{ErrorKind, KeyRange, Printable, RegionId, RegionInfo, Result, TableId};

use crate::encoding::Cells;
use crate::file::HFile;
use crate::reader::Reader;
use crate::snapshot::Root;

/// The start key of the region that stands for a table's MOB files.
pub const REGION_START: &[u8] = b".mob";
/// What the open files may hold in all. Each has a block and a piece.
const MAX_OPEN_BYTES: usize = 32 << 20;
const PIECE_BYTES: u64 = 128 << 10;

/// Finds the values of one family's cells, which must be asked for in order.
pub struct MobFiles {
    root: Root,
    /// By name, each with the number of its last use.
    open: BTreeMap<Bytes, (Reader, u64)>,
    uses: u64,
    value: Vec<u8>,
}

impl MobFiles {
    pub fn new(root: Root) -> Self {
        Self { root, open: BTreeMap::new(), uses: 0, value: Vec::new() }
    }

    pub async fn value_of(&mut self, reference: &Cells) -> Result<&[u8]> {
        let (key, name) = (reference.key(), reference.value().get(4..).unwrap_or_default());
        let (name, mut reader) = match self.open.remove_entry(name) {
            Some((name, (reader, _))) => (name, reader),
            None => (Bytes::copy_from_slice(name), self.open_file(reference, name).await?),
        };
        reader.skip_to(key.row).await?;
        while reader.cell().is_some_and(|cell| cell.key().order(&key).is_lt()) {
            reader.step().await?;
        }
        let Some(cell) = reader.cell().filter(|cell| cell.key() == key) else {
            let (file, row) = (&reader.file.stored, Printable(key.row));
            return Err(ErrorKind::Corrupt.error(format!("the MOB file {file} lacks a value of row '{row:.64}'")));
        };
        cell.value().clone_into(&mut self.value);
        self.uses += 1;
        self.open.insert(name, (reader, self.uses));
        self.close_least_used();
        Ok(&self.value)
    }

    /// After a clone, the file is still the first table's.
    async fn open_file(&self, reference: &Cells, name: &[u8]) -> Result<Reader> {
        let (key, table) = (reference.key(), names::table_from_bytes(reference.mob_table())?);
        let region =
            RegionInfo { id: RegionId(0), table, table_id: TableId(0), range: KeyRange::new(REGION_START, "") };
        let name = String::from_utf8_lossy(name);
        let places = self.root.mob_places(&region.table, &names::encoded_name(&region), key.family, &name)?;
        Reader::open(HFile::open(places).await?, key.row, PIECE_BYTES).await
    }

    fn close_least_used(&mut self) {
        let held = |(reader, _): &(Reader, u64)| PIECE_BYTES as usize + reader.cell().map_or(0, Cells::block_bytes);
        while self.open.len() > 1 && self.open.values().map(held).sum::<usize>() > MAX_OPEN_BYTES {
            let oldest = self.open.values().map(|(_, last_use)| *last_use).min();
            self.open.retain(|_, (_, last_use)| Some(*last_use) != oldest);
        }
    }
}
