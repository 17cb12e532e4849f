//! Writing a change file.

use staffa_model::{CellKind, Family, KeyRange, Result};

use super::file::StoreFile;
use super::writer::FileWriter;
use crate::format::change_record::HISTORY_FAMILY;
use crate::format::entry::{Entry, Key};
use crate::format::history::ChangeFile;

/// Change files are read from end to end, and seldom twice.
pub fn change_family() -> Result<Family> {
    let settings = [("BLOOMFILTER", "NONE"), ("BLOCKSIZE", "65536"), ("BLOCKCACHE", "false")];
    let settings = settings.map(|(name, value)| (name.into(), value.into()));
    Family::new("changes".into(), HISTORY_FAMILY)?.with_settings(&settings.into())
}

/// For a file of [`change_family`].
pub struct ChangeWriter<'a>(pub FileWriter<'a>);

impl ChangeWriter<'_> {
    /// Sequence numbers must rise.
    pub async fn push(&mut self, sequence: u64, commit_ms: i64, change: &[u8]) -> Result<()> {
        let row = &sequence.to_be_bytes();
        let key = Key { row, qualifier: &[], timestamp: commit_ms, kind: CellKind::Put, sequence };
        self.0.push(&Entry { key, ttl_ms: None, value: change });
        if self.0.is_full() { self.0.send().await } else { Ok(()) }
    }

    /// Stores the file, unless it has no changes. `range` is its region's.
    pub async fn finish(self, range: &KeyRange) -> Result<Option<NewChangeFile>> {
        let listed = |file: &StoreFile| ChangeFile { file: file.info.clone(), range: range.clone(), loaded_ms: None };
        Ok(self.0.finish().await?.map(|file| NewChangeFile { listed: listed(&file), _held: file }))
    }
}

/// The cleaner leaves it alone for as long as this lives.
pub struct NewChangeFile {
    pub listed: ChangeFile,
    _held: StoreFile,
}
