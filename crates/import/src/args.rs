//! The command line.

use std::path::PathBuf;

use bytes::Bytes;
use clap::value_parser;
use encoding_rs::Encoding;
use staffa_files::{Format, Shard};
use staffa_model::{Error, TableName};

use crate::header::DELIMITERS;
use crate::records::Dialect;

const TEXT: &str = "Text files";
const HBASE: &str = "HBase's files";
/// The flags that say how a file's lines become rows.
const OF_LINES: [&str; 12] = [
    "format",
    "family",
    "key",
    "key_separator",
    "cells",
    "regions",
    "salt",
    "columns",
    "delimiter",
    "encoding",
    "no_quotes",
    "keep_spaces",
];

/// Loads files into a table.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The table to write to; it is created if it is missing
    pub(crate) table: TableName,
    /// Files or folders: a path, s3://BUCKET/KEY, or - for standard input. A folder of HBase's can also be
    /// hdfs://HOST:PORT/PATH
    #[arg(value_name = "FILE", required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// [default: as each file's name ends, or else CSV or TSV]
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// The column family to write to [default: each column is named family:qualifier]
    #[arg(long, conflicts_with_all = ["columns", "cells"])]
    pub(crate) family: Option<String>,
    /// The columns whose values, joined, make the row key
    #[arg(long, value_name = "COL[,COL...]", value_delimiter = ',')]
    #[arg(required_unless_present_any = ["columns", "cells", "snapshot", "hfiles"], conflicts_with_all = ["columns", "cells"])]
    pub(crate) key: Vec<String>,
    /// What joins the parts of a row key, and follows a salt
    #[arg(long, value_name = "TEXT", default_value = "#")]
    pub(crate) key_separator: String,
    /// Restore what export --cells wrote
    #[arg(long)]
    pub(crate) cells: bool,
    /// Split a new table into this many regions, by a sample of the keys [default: one for each 256 MiB of the file]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=10_000))]
    pub(crate) regions: Option<u16>,
    /// Start each key with its CRC-32 modulo this number, as in 07#KEY, which spreads sequential keys
    #[arg(long, value_name = "BUCKETS", value_parser = value_parser!(u16).range(2..=10_000))]
    pub(crate) salt: Option<u16>,
    /// The server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub(crate) connect: String,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long)]
    pub(crate) instance_credentials: bool,

    /// For a file with no header, its fields as ImportTsv lists them, such as HBASE_ROW_KEY,info:name
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "cells", help_heading = TEXT)]
    pub(crate) columns: Vec<String>,
    /// The character between fields, "tab", or a code such as \001 [default: comma, tab, semicolon or bar, whichever the header has]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = TEXT)]
    delimiter: Option<u8>,
    /// The file's encoding, such as windows-1252 or shift_jis [default: UTF-8, or as a byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = TEXT)]
    pub(crate) encoding: Option<&'static Encoding>,
    /// Read " as an ordinary character
    #[arg(long, conflicts_with = "cells", help_heading = TEXT)]
    no_quotes: bool,
    /// Keep the spaces around values that are not in quotes
    #[arg(long, help_heading = TEXT)]
    keep_spaces: bool,

    /// Make the table of this snapshot; FILE is HBase's root folder, or the one that it was exported to
    #[arg(long, value_name = "NAME", conflicts_with_all = OF_LINES, help_heading = HBASE)]
    pub(crate) snapshot: Option<String>,
    /// Be worker I, from 0, of N that share the snapshot's regions
    #[arg(long, value_name = "I/N", requires = "snapshot", help_heading = HBASE)]
    pub(crate) shard: Option<Shard>,
    /// Let no compaction drop a delete marker, since older edits are still to be replicated
    #[arg(long, requires = "snapshot", help_heading = HBASE)]
    pub(crate) keep_markers: bool,
    /// Where the server keeps its data, into which the snapshot is converted [default: where it says]
    #[arg(long, value_name = "DIR | s3://BUCKET/PREFIX", requires = "snapshot", help_heading = HBASE)]
    pub(crate) data: Option<String>,
    /// Bulk load the HFiles in FILE, which has a folder for each family
    #[arg(long, conflicts_with = "snapshot", conflicts_with_all = OF_LINES, help_heading = HBASE)]
    pub(crate) hfiles: bool,
    #[command(flatten)]
    pub(crate) credentials: staffa_client::CredentialArgs,
}

impl Args {
    /// That of HBase's files.
    pub(crate) fn folder(&self) -> staffa_model::Result<staffa_hfile::Location> {
        let [folder] = &self.files[..] else { return Err(Error::invalid("--snapshot and --hfiles take one folder")) };
        staffa_hfile::Location::open(&folder.to_string_lossy(), self.instance_credentials)
    }

    pub(crate) fn flag_unfit_for(&self, format: Option<Format>) -> Option<&'static str> {
        let is_delimited = !matches!(format, Some(Format::Jsonl | Format::Parquet));
        let flags = [
            ("--columns", !self.columns.is_empty() && !is_delimited),
            ("--delimiter", self.delimiter.is_some() && !is_delimited),
            ("--no-quotes", self.no_quotes && !is_delimited),
            ("--keep-spaces", self.keep_spaces && !is_delimited),
            ("--encoding", self.encoding.is_some() && format == Some(Format::Parquet)),
        ];
        flags.into_iter().find_map(|(flag, is_unfit)| is_unfit.then_some(flag))
    }

    /// The ways in which the file may be written, the likeliest first.
    pub(crate) fn dialects(&self) -> impl Iterator<Item = Dialect> {
        let has_header = self.columns.is_empty();
        let delimiters = match (&self.delimiter, self.format) {
            (Some(delimiter), _) => std::slice::from_ref(delimiter),
            (None, Some(Format::Tsv)) => b"\t",
            _ => &DELIMITERS,
        };
        delimiters.iter().map(move |&delimiter| {
            // As ImportTsv and Hive read it. With commas, a file is CSV whether or not it has a header.
            let is_literal = !has_header && delimiter.is_ascii_control();
            let (quotes, keep_spaces) = (!self.no_quotes && !is_literal, self.keep_spaces || !has_header);
            Dialect { delimiter, quotes, keep_spaces, is_marked: false }
        })
    }

    /// As wide as the highest, so that the buckets sort by number.
    pub(crate) fn salt_prefix(&self, bucket: u16) -> String {
        let width = self.salt.map_or(0, |buckets| (buckets - 1).ilog10() as usize + 1);
        format!("{bucket:0width$}{}", self.key_separator)
    }

    pub(crate) fn salted(&self, key: Bytes) -> Bytes {
        let Some(buckets) = self.salt else { return key };
        let bucket = crc32fast::hash(&key) % u32::from(buckets);
        [self.salt_prefix(bucket as u16).as_bytes(), &key].concat().into()
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    let byte = match text.as_bytes() {
        b"tab" | b"\\t" => Some(b'\t'),
        [byte] => Some(*byte),
        [b'\\', b'x' | b'u', ..] => u8::from_str_radix(&text[2..], 16).ok(),
        [b'\\', ..] => u8::from_str_radix(&text[1..], 8).ok(),
        _ => None,
    };
    byte.filter(|byte| byte.is_ascii() && !b"\"\r\n".contains(byte))
        .ok_or(r#"give "tab", or one ASCII character other than a quote or a line end, or its code as \001 or \x01"#)
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("give a name such as windows-1252, utf-16le or gbk")
}
