//! The storage engine. It talks to nothing but the bucket and, through a [`JournalClient`], journal nodes.
//!
//! Each layer uses only those before it:
//!
//! | Module | Job |
//! |---|---|
//! | `format` | Encodings, manifests and the bucket's layout. |
//! | `storefile`, `memstore` | Sorted cells: in the bucket behind caches, and in memory. |
//! | `query` | Merges those, and gives HBase's answers. |
//! | `wal` | Writing, trimming, reading and taking over a write-ahead log. |
//! | `cluster`, `pin` | The objects at the top of the bucket, and readers' pins. |
//! | `reader`, `import`, `verify` | Reading or making a snapshot, or checking a whole database, with no server. |
//! | `compaction`, `region` | One open region: its writes, bulk loads, flushes, compactions and history. |
//! | `engine` | The regions of one server. The region server decides when they flush and compact. |

pub mod cluster;
mod compaction;
mod engine;
mod format;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod heat;
mod import;
mod memstore;
mod metrics;
pub mod pin;
mod query;
mod reader;
mod region;
mod report;
mod storefile;
mod verify;
mod wal;

pub use engine::{Engine, WalSize};
pub use format::file_ref::FileRef;
pub use format::layout;
pub use format::manifest::{Manifest, StoredManifest};
pub use format::snapshot_manifest::{SnapshotManifest, SnapshotRegion};
pub use import::SnapshotImport;
pub use query::FamilyLoad;
pub use reader::{TableReader, disabled_changes, dropped_changes};
pub use region::Region;
pub use region::bulk_load::BulkLoad;
pub use region::compact::Compaction;
pub use region::context::Options;
pub use region::flush::Backlog;
pub use region::memory::ResidentBytes;
pub use region::write::{Applied, Pending};
pub use storefile::{DiskCache, FileLocation, FileProperties, SortedWriter};
pub use verify::{Damage, Impact, Verdict, verify};
pub use wal::journal::JournalClient;
pub use wal::{LeaseTerms, WalListing, WalState, takeover};
