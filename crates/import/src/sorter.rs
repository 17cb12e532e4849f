//! Sorts rows for a bulk load, in runs: the last in memory, and the others in a temporary file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use staffa_client::{BulkSource, RegionLoader};
use staffa_model::{Cell, ErrorKind, KeyRange, Result, Row, key_after};
use staffa_rpc::wire;

/// A merge holds one of each run.
const BLOCK_BYTES: usize = 64 << 10;

/// Rows of a run, as protobuf messages, compressed.
struct Block {
    last_key: Bytes,
    offset: u64,
    length: usize,
}

type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + Send + 'a>;

/// Rows whose cells are in order, each column once.
#[derive(Default)]
pub struct Sorter {
    in_memory: Vec<Row>,
    memory_bytes: usize,
    file: Option<File>,
    file_bytes: u64,
    /// The earliest first.
    runs: Vec<Vec<Block>>,
    families: BTreeSet<Bytes>,
    keys: Option<KeyRange>,
}

impl Sorter {
    pub fn add(&mut self, row: Row) {
        for cell in row.cells() {
            if !self.families.contains(cell.family) {
                self.families.insert(Bytes::copy_from_slice(cell.family));
            }
        }
        self.memory_bytes += 2 * size_of::<Row>() + row.size_bytes();
        self.in_memory.push(row);
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Must follow the last [`Self::add`], before the rows are loaded. Rows with one key keep their order.
    pub fn sort(&mut self) {
        self.in_memory.sort_by(|one, other| one.key().cmp(other.key()));
        if let Some((first, last)) = self.in_memory.first().zip(self.in_memory.last()) {
            let (start, stop) = (Bytes::copy_from_slice(first.key()), key_after(last.key()));
            let keys = self.keys.take().unwrap_or_else(|| KeyRange::new(start.clone(), stop.clone()));
            self.keys = Some(KeyRange::new(keys.start.min(start), keys.stop.max(stop)));
        }
    }

    /// Moves the rows in memory to the file. If that fails, they stay.
    pub fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        let (mut run, mut plain) = (Vec::new(), Vec::new());
        for (index, row) in self.in_memory.iter().enumerate() {
            wire::Row::from(row.clone()).encode_length_delimited(&mut plain)?;
            if plain.len() >= BLOCK_BYTES || index + 1 == self.in_memory.len() {
                let stored = lz4_flex::compress_prepend_size(&plain);
                file.write_all_at(&stored, self.file_bytes)?;
                run.push(Block {
                    last_key: Bytes::copy_from_slice(row.key()),
                    offset: self.file_bytes,
                    length: stored.len(),
                });
                self.file_bytes += stored.len() as u64;
                plain.clear();
            }
        }
        self.runs.push(run);
        (self.in_memory, self.memory_bytes) = Default::default();
        Ok(())
    }

    /// Each run's rows among `keys`, the earliest run first.
    fn read<'a>(&'a self, keys: &'a KeyRange) -> Vec<Rows<'a>> {
        let mut runs: Vec<Rows<'a>> = Vec::new();
        for (file, run) in self.file.iter().cycle().zip(&self.runs) {
            let blocks = &run[run.partition_point(|block| block.last_key < keys.start)..];
            runs.push(Box::new(blocks.iter().flat_map(|block| match read_block(file, block) {
                Ok(rows) => rows.into_iter().map(Row::try_from).collect(),
                Err(error) => vec![Err(ErrorKind::Unavailable.error(format!("cannot read a temporary file: {error}")))],
            })));
        }
        let first = self.in_memory.partition_point(|row| *row.key() < *keys.start);
        runs.push(Box::new(self.in_memory[first..].iter().cloned().map(Ok)));
        let within = |rows: Rows<'a>| -> Rows<'a> {
            let rows = rows.skip_while(|row| row.as_ref().is_ok_and(|row| *row.key() < *keys.start));
            Box::new(rows.take_while(|row| !row.as_ref().is_ok_and(|row| keys.ends_by(row.key()))))
        };
        runs.into_iter().map(within).collect()
    }

    /// The rows among `keys`, in order of key and then of arrival.
    fn merge<'a>(&'a self, keys: &'a KeyRange) -> Result<impl Iterator<Item = Result<Row>> + Send + 'a> {
        let mut runs: Vec<_> = self.read(keys).into_iter().map(Iterator::peekable).collect();
        let head = |rows: &mut std::iter::Peekable<Rows<'a>>, run: usize| {
            let row = rows.peek().map(|row| row.as_ref().map_err(Clone::clone)).transpose()?;
            Ok(row.map(|row| Reverse((row.key().to_vec(), run))))
        };
        let heads = runs.iter_mut().zip(0..).filter_map(|(rows, run)| head(rows, run).transpose());
        let mut heads = heads.collect::<Result<BinaryHeap<_>>>()?;
        Ok(std::iter::from_fn(move || {
            let Reverse((_, run)) = heads.pop()?;
            let row = runs[run].next()?;
            Some(head(&mut runs[run], run).map(|next| heads.extend(next)).and(row))
        }))
    }
}

fn read_block(file: &File, block: &Block) -> io::Result<Vec<wire::Row>> {
    let mut stored = vec![0; block.length];
    file.read_exact_at(&mut stored, block.offset)?;
    let plain = lz4_flex::decompress_size_prepended(&stored).map_err(io::Error::other)?;
    let (mut rest, mut rows) = (&plain[..], Vec::new());
    while !rest.is_empty() {
        rows.push(wire::Row::decode_length_delimited(&mut rest)?);
    }
    Ok(rows)
}

#[async_trait]
impl BulkSource for Sorter {
    fn families(&self) -> Vec<Bytes> {
        self.families.iter().cloned().collect()
    }

    fn keys(&self) -> Option<KeyRange> {
        self.keys.clone()
    }

    async fn send(&self, keys: &KeyRange, load: &mut RegionLoader) -> Result<()> {
        let mut rows = self.merge(keys)?.peekable();
        while let Some(first) = rows.next().transpose()? {
            let shares_key = |row: &Result<Row>| row.as_ref().is_ok_and(|row| row.key() == first.key());
            if !rows.peek().is_some_and(shares_key) {
                for cell in first.cells() {
                    load.push(first.key(), cell).await?;
                }
                continue;
            }
            // A later row writes over an earlier one's columns.
            let mut columns = BTreeMap::new();
            for row in [Ok(first.clone())].into_iter().chain(std::iter::from_fn(|| rows.next_if(shares_key))) {
                for Cell { family, qualifier, value, .. } in row?.cells() {
                    columns.insert((family.to_vec(), qualifier.to_vec()), value.to_vec());
                }
            }
            for ((family, qualifier), value) in &columns {
                load.push(first.key(), crate::sink::put(family, qualifier, value)).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::RowBuilder;

    use super::*;

    #[test]
    fn rows_come_in_order_of_key_and_then_of_arrival_from_every_run() {
        let (mut random, mut sorter, mut all) = (fastrand::Rng::with_seed(1), Sorter::default(), Vec::new());
        for line in 0..5000 {
            let mut row = RowBuilder::new(format!("{:03}", random.u32(..1000)).as_bytes());
            row.push(crate::sink::put(b"f", b"line", format!("{line:0100}").as_bytes()));
            all.push(row.finish());
            sorter.add(all[line].clone());
            if line % 1500 == 1499 {
                sorter.spill().unwrap();
            }
        }
        sorter.sort();
        all.sort_by(|one, other| one.key().cmp(other.key()));
        assert_eq!((sorter.runs(), sorter.keys()), (3, Some(KeyRange::new("000", "999\0"))));
        for keys in [KeyRange::all(), KeyRange::new("250", "7"), KeyRange::new("x", "")] {
            let merged: Vec<_> = sorter.merge(&keys).unwrap().map(Result::unwrap).collect();
            assert!(merged.iter().eq(all.iter().filter(|row| keys.contains(row.key()))), "{keys:?}");
        }
    }
}
