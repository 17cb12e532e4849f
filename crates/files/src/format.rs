//! The kinds of file.

use std::path::Path;

use crate::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Csv,
    Tsv,
    /// JSON Lines: one object on each line
    #[value(alias = "json")]
    Jsonl,
    Parquet,
}

impl Format {
    /// By the name's ending before that of its compression, in any letter case.
    pub fn of(file: &Path) -> Option<Self> {
        let file = if Compression::of(file).is_some() { Path::new(file.file_stem()?) } else { file };
        match file.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "json" | "jsonl" | "ndjson" => Some(Self::Jsonl),
            "parquet" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }
}
