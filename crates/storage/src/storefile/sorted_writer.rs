//! Writes a StoreFile of cells that come from outside, and so must be checked.

use std::cmp::Ordering;

use staffa_model::{Cell, Error, MAX_QUALIFIER_BYTES, Printable, Result, check_row_key};

use super::file::StoreFile;
use super::writer::FileWriter;
use crate::format::entry::{Entry, Key, KeyBuf};
use crate::format::file_ref::FileRef;

/// Far above any that HBase or Staffa reaches, and far below where a region's next one would overflow.
const MAX_SEQUENCE: u64 = 1 << 60;

pub struct SortedWriter<'a> {
    file: FileWriter<'a>,
    last: KeyBuf,
}

impl<'a> SortedWriter<'a> {
    pub(crate) fn new(file: FileWriter<'a>) -> Self {
        Self { file, last: KeyBuf::default() }
    }

    /// Refuses a cell that sorts before the last, and passes over one that has its key and sequence number.
    ///
    /// Returns whether it took the cell.
    #[inline]
    pub async fn push(&mut self, row: &[u8], cell: &Cell<'_>, sequence: u64) -> Result<bool> {
        let Cell { qualifier, timestamp, kind, ttl_ms, value, .. } = *cell;
        let key = Key { row, qualifier, timestamp, kind, sequence };
        check_row_key(row)?;
        let problem = match key.cmp(&self.last.get()) {
            Ordering::Equal => return Ok(false),
            Ordering::Less => "is out of order",
            _ if timestamp < 0 || ttl_ms.is_some_and(i64::is_negative) => "has a negative timestamp or TTL",
            _ if sequence > MAX_SEQUENCE => "has a sequence number that is too high",
            _ if qualifier.len() > MAX_QUALIFIER_BYTES => "has a qualifier of over 64 KiB",
            _ if key.is_family_marker() && !qualifier.is_empty() => "deletes a family, but has a qualifier",
            _ => {
                self.last.set(key);
                self.file.push(&Entry { key, ttl_ms, value });
                return if self.file.is_full() { self.file.send().await.map(|()| true) } else { Ok(true) };
            }
        };
        let (row, family, qualifier) = (Printable(row), Printable(cell.family), Printable(qualifier));
        Err(Error::invalid(format!("the cell {family}:{qualifier:.64} of row '{row:.64}' at {timestamp} {problem}")))
    }

    /// Stores the file, unless it has no cells.
    pub async fn store(self) -> Result<Option<FileRef>> {
        Ok(self.finish().await?.map(|file| file.info))
    }

    pub(crate) async fn finish(self) -> Result<Option<StoreFile>> {
        self.file.finish().await
    }
}
