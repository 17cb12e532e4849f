//! The bytes in the bucket, and where each object lives. `docs/formats.md` describes them.

pub mod block;
pub mod change_record;
pub mod codec;
pub mod counts;
pub mod entry;
pub mod file_ref;
pub mod history;
pub mod layout;
pub mod manifest;
pub mod prefix_encoding;
pub mod snapshot_manifest;
pub mod validation;
pub mod wal_record;
