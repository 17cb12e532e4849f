//! Reads HBase's HFiles and snapshots, as streams, from a directory, S3 or HDFS.
//!
//! | Module | Job |
//! |---|---|
//! | `location`, `input` | Where a file is, and reading it ahead of need. |
//! | `block`, `encoding`, `tags`, `index` | The parts of an HFile. |
//! | `file`, `reader` | One HFile: its trailer and properties, and its cells in order. |
//! | `mob`, `merge` | One family's cells from several files, as HBase would read them. |
//! | `snapshot`, `file_set` | The files of a snapshot, and those of a bulk load. |

mod block;
mod encoding;
mod file;
mod file_set;
mod index;
mod input;
mod location;
mod merge;
mod mob;
mod numbers;
mod reader;
mod snapshot;
mod tags;

pub use file_set::{FamilyFile, FileSet};
pub use location::{AllowedFolders, Location};
pub use merge::{Merge, Merged};
pub use snapshot::{Snapshot, SnapshotRegion, check_root};
