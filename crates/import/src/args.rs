//! The command line.

use std::path::PathBuf;

use encoding_rs::Encoding;
use staffa_model::TableName;

/// Loads a CSV or TSV file with a header into a table.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The table to write to; it is created if it is missing
    pub(crate) table: TableName,
    /// The file to read, or - for standard input
    pub file: PathBuf,
    /// The column family to write to
    #[arg(long)]
    pub(crate) family: String,
    /// The columns whose values, joined, make the row key
    #[arg(long, required = true, value_name = "COL[,COL...]", value_delimiter = ',')]
    pub(crate) key: Vec<String>,
    /// What joins the parts of a row key
    #[arg(long, value_name = "TEXT", default_value = "#")]
    pub(crate) key_separator: String,
    /// The character between fields, or "tab" [default: comma, tab, semicolon or bar, whichever the header has]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub(crate) delimiter: Option<u8>,
    /// The file's encoding, such as windows-1252 or shift_jis [default: UTF-8, or as a byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
    /// Read " as an ordinary character
    #[arg(long)]
    pub(crate) no_quotes: bool,
    /// Keep the spaces around values that are not in quotes
    #[arg(long)]
    pub(crate) keep_spaces: bool,
    /// The server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub(crate) connect: String,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give \"tab\", or one ASCII character other than a quote or a line end"),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("give a name such as windows-1252, utf-16le or gbk")
}
