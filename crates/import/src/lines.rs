//! A file of any format, as the writes that it stands for.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;

use bytes::Bytes;
use staffa_files::Format;
use staffa_files::cells::Layout;
use staffa_model::{Mutation, Result};

use crate::Args;
use crate::cells::{self, CellLines};
use crate::column_list::ListedRows;
use crate::json::JsonRows;
use crate::parquet::{ParquetFile, ParquetRows};
use crate::partition::Partition;
use crate::rows::Rows;

/// Of [`Span::id`]. The rest are the part's.
const LINE_BITS: u32 = 44;

/// The lines that a record takes. In Parquet, each record counts as a line.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// Which file of the import has them.
    pub part: usize,
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub fn line(number: u64) -> Self {
        Self::lines(number, number)
    }

    pub fn lines(first: u64, last: u64) -> Self {
        Self { part: 0, first, last }
    }

    /// A number for its start, which rises through the import.
    pub fn id(self) -> u64 {
        (self.part as u64) << LINE_BITS | self.first
    }

    pub fn of_id(id: u64) -> Self {
        Self { part: (id >> LINE_BITS) as usize, ..Self::line(id % (1 << LINE_BITS)) }
    }
}

/// One record, as a write or as the reason why it is refused.
pub struct Line {
    pub span: Span,
    pub row: Result<Mutation, String>,
}

/// What a file says of its table before its first row.
pub enum Shape<'a> {
    Families(BTreeSet<Bytes>),
    Layout(&'a Layout),
    /// Any row may bring another family.
    Unknown,
}

pub trait Lines {
    /// An error means that the rest of the file cannot be read.
    fn next(&mut self) -> Result<Option<Line>>;

    fn shape(&self) -> Shape<'_>;

    /// The names that the file gives before its first row.
    fn columns(&self) -> &[Bytes] {
        &[]
    }

    /// The delimiter, if nothing but the lines themselves told it.
    fn guessed_delimiter(&self) -> Option<u8> {
        None
    }

    /// What the user should know about how the start of the file was read.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// How far it has come, where its reads of the file do not show that.
    fn share_read(&self) -> Option<f64> {
        None
    }
}

pub fn of_parquet(file: File, partition: &Partition, args: &Args) -> Result<Box<dyn Lines>> {
    let file = ParquetFile::open(file)?;
    Ok(if args.cells {
        Box::new(CellLines::of_parquet(file)?)
    } else {
        Box::new(ParquetRows::new(file, partition, args)?)
    })
}

/// Reads up to the first row. No format is CSV or TSV.
pub fn of_text(
    input: impl Read + 'static,
    format: Option<Format>,
    partition: &Partition,
    args: &Args,
) -> Result<Box<dyn Lines>> {
    Ok(match format {
        Some(Format::Jsonl) if args.cells => Box::new(CellLines::of_text(cells::json_records(input, args)?)?),
        Some(Format::Jsonl) => Box::new(JsonRows::open(input, partition, args)?),
        _ if args.cells => Box::new(CellLines::of_text(cells::delimited_records(input, args)?)?),
        _ if !args.columns.is_empty() => Box::new(ListedRows::open(input, partition, args)?),
        _ => Box::new(Rows::open(input, partition, args)?),
    })
}
