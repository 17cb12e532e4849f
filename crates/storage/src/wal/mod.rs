//! The write-ahead log that a server's regions share.
//!
//! A WAL is a run of numbered segments in the bucket, each one group commit, and a manifest that says which of them
//! count. It hands out the server's sequence numbers, so one number says how far every region is durable.
//!
//! Where there are [journal] nodes, they make each write durable first, and a segment holds about a second of writes.

mod bucket_sink;
pub mod journal;
pub mod manifest;
mod owner;
mod progress;
mod queue;
pub mod reader;
mod split;
mod strays;
pub mod takeover;
mod writer;

pub use bucket_sink::BucketSink;
pub use manifest::{LeaseTerms, WalManifest, WalState};
pub use strays::WalListing;
pub use writer::Wal;
