//! A file of any format, as the writes that it stands for.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_files::cells::Layout;
use staffa_files::{Format, Progress, Source, unusable};
use staffa_model::{Error, Mutation, Result};

use crate::Args;
use crate::cells::{self, CellLines};
use crate::column_list::ListedRows;
use crate::json::JsonRows;
use crate::parquet::{ParquetFile, ParquetRows};
use crate::rows::Rows;

/// The lines that a record takes. In Parquet, each record counts as a line.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub fn line(number: u64) -> Self {
        Self { first: number, last: number }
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

    /// What the user should know about how the start of the file was read.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// How far it has come, where its reads of the file do not show that.
    fn share_read(&self) -> Option<f64> {
        None
    }
}

/// Reads from the start of the file up to its first row.
pub fn open(source: &mut Source, args: &Args, progress: &Progress) -> Result<Box<dyn Lines>> {
    let format = args.format();
    if let Some(flag) = args.flag_unfit_for(format) {
        return Err(Error::invalid(format!("{flag} does not apply to this kind of file")));
    }
    if format == Some(Format::Parquet) {
        let file = ParquetFile::open(source.file().map_err(unusable)?)?;
        return Ok(if args.cells {
            Box::new(CellLines::of_parquet(file)?)
        } else {
            Box::new(ParquetRows::new(file, args)?)
        });
    }
    let input = progress.follow(source.reader().map_err(unusable)?);
    Ok(match format {
        Some(Format::Jsonl) if args.cells => Box::new(CellLines::of_text(cells::json_records(input, args)?)?),
        Some(Format::Jsonl) => Box::new(JsonRows::open(input, args)?),
        _ if args.cells => Box::new(CellLines::of_text(cells::delimited_records(input, args)?)?),
        _ if !args.columns.is_empty() => Box::new(ListedRows::open(input, args)?),
        _ => Box::new(Rows::open(input, args)?),
    })
}
