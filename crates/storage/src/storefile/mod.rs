//! Immutable, sorted files of one family's cells.
//!
//! ```text
//! (data block... | section)... | top index | offset of the top index (8)
//! ```
//!
//! A section indexes the data blocks before it and holds the Bloom filter of their rows. The top index, which lists
//! the sections, is all that an open file keeps in memory. It starts with the file's properties.

pub mod bloom;
mod cache;
mod cache_on_write;
mod changes;
pub mod chunk;
mod copy;
mod fetch;
mod file;
mod held;
pub mod index;
mod iterator;
mod properties;
mod read_ahead;
mod section_cache;
mod sorted_writer;
mod source;
mod tier;
mod warm;
mod writer;

pub use bloom::hash_row;
pub use cache::DiskCache;
pub use changes::{ChangeWriter, NewChangeFile, change_family};
pub use copy::{FileLocation, pieces};
pub use fetch::ReadOptions;
#[cfg(feature = "fuzzing")]
pub use file::FORMAT;
pub use file::{StoreFile, open_top};
pub use held::HeldFiles;
pub use iterator::FileIterator;
pub use properties::FileProperties;
pub use sorted_writer::SortedWriter;
pub use source::BlockSource;
pub use writer::FileWriter;
