//! The journal node: it holds WALs' newest entries on a disk until they are in the bucket.
//!
//! A node never talks to another. Each WAL has one writer for life, and its manifest in the bucket says which nodes
//! count. The writer's side and the takeover's are in `staffa-storage`.
//!
//! | Module | Job |
//! |---|---|
//! | `disk` | A preallocated file. |
//! | `sector`, `ring` | Checksummed groups in that file, and telling a torn write from damage. |
//! | `wals` | Each WAL's entries and seal, and the records that rebuild them. |
//! | `store` | Group commit of those records. |
//! | `node` | Which appends are taken, and when a WAL is forgotten. |
//! | `client` | How other processes reach nodes. |

mod client;
mod disk;
mod metrics;
mod node;
mod ring;
mod sector;
mod store;
mod wals;

pub use client::Client;
pub use disk::{Disk, FileDisk};
pub use node::{Config, Node};
pub use sector::SECTOR_BYTES;
