//! The command line.

use std::path::PathBuf;

use bytes::Bytes;
use jiff::Timestamp;
use staffa_files::delimited::KEY_COLUMN;
use staffa_files::{Format, KeyArgs, SELECTION};
use staffa_model::{Column, Result, Scan, SnapshotName, TableName, TableSchema, TimeRange, from_printable, parse_time};

const YEAR_MS: i64 = 365 * 24 * 3600 * 1000;

/// Writes a table to a file, a pipe or S3.
#[derive(Debug, clap::Args)]
#[command(after_help = r"In keys and columns, \xHH stands for any byte.")]
pub struct Args {
    /// The table to read
    pub(crate) table: TableName,
    /// A path, s3://BUCKET/KEY, or - for standard output. With .gz, .zst, .snappy or .deflate, it is compressed
    pub(crate) file: PathBuf,
    /// [default: as the file's name ends; for standard output, csv]
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// Write a record for each version of each cell, with the schema, for import --cells
    #[arg(long)]
    pub(crate) cells: bool,
    /// What to call the column of row keys
    #[arg(long, value_name = "NAME", default_value = KEY_COLUMN, conflicts_with = "cells")]
    pub(crate) key_column: String,
    /// In CSV and TSV, put no ' before a value that a spreadsheet would run as a formula
    #[arg(long, conflicts_with = "cells")]
    pub(crate) exact: bool,
    /// How many regions to read at once; with 1, the rows are in key order
    #[arg(long, value_name = "COUNT", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub(crate) parallel: u8,
    /// The server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub(crate) connect: String,
    /// Read this snapshot of the table straight from the bucket, with no server
    #[arg(long, value_name = "NAME", requires = "data", conflicts_with = "connect")]
    pub(crate) snapshot: Option<SnapshotName>,
    /// Where the database that has the snapshot is kept. It may be running
    #[arg(long, value_name = "DIR | s3://BUCKET/PREFIX", requires = "snapshot")]
    pub(crate) data: Option<String>,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long)]
    pub(crate) instance_credentials: bool,

    #[command(flatten)]
    keys: KeyArgs,
    /// Only these families or columns
    #[arg(long, value_name = "FAMILY[:QUALIFIER],...", value_delimiter = ',', help_heading = SELECTION)]
    columns: Vec<String>,
    /// Only cells of this time or later: milliseconds, 2027-01-31 (in UTC) or 2027-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = SELECTION)]
    since: Option<i64>,
    /// Only cells from before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = SELECTION)]
    until: Option<i64>,
    /// In HBase's filter language
    #[arg(long, help_heading = SELECTION)]
    filter: Option<String>,
    #[command(flatten)]
    pub(crate) credentials: staffa_client::CredentialArgs,
}

impl Args {
    pub(crate) fn scan(&self, schema: &TableSchema) -> Result<Scan> {
        let mut scan = Scan::new(self.keys.range()?);
        let bytes = |text: &str| -> Bytes { from_printable(text.as_bytes()) };
        for name in &self.columns {
            let (family, qualifier) =
                name.split_once(':').map_or((&name[..], None), |(family, rest)| (family, Some(rest)));
            let family = schema.family(&bytes(family))?.name().clone();
            scan.select.columns.push(Column { family, qualifier: qualifier.map(bytes) });
        }
        scan.select.time_range = TimeRange::new(self.since.unwrap_or(0), self.until.unwrap_or(i64::MAX))?;
        scan.select.filter = self.filter.as_ref().map(|text| staffa_filter::parse(text.as_bytes())).transpose()?;
        scan.select.versions = if self.cells { u32::MAX } else { 1 };
        scan.select.cache_blocks = false;
        Ok(scan)
    }

    /// A year, or seconds since 1970, is also a small number of milliseconds, which a cell may well have.
    pub(crate) fn notes_on_times(&self) -> impl Iterator<Item = String> {
        [("--since", self.since), ("--until", self.until)].into_iter().filter_map(|(flag, ms)| {
            let time = Timestamp::from_millisecond(ms.filter(|ms| (1..YEAR_MS).contains(ms))?).ok()?;
            Some(format!("{flag} is {time}; a plain number counts milliseconds since 1970"))
        })
    }
}
