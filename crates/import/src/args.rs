//! The command line.

use std::path::PathBuf;

use staffa_model::TableName;

/// Loads a CSV or TSV file with a header into a table.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The table to write to. It is created if it is missing.
    pub(crate) table: TableName,
    /// The file to read, or - for standard input.
    pub file: PathBuf,
}
