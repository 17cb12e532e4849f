//! What HBase's RPC, Thrift and REST share. Each is a thin translation onto a [`Backend`], and holds no database logic.

mod backend;
pub mod cells;
pub mod compression;
pub mod exception;
pub mod filters;
pub mod names;
pub mod reads;
pub mod schema;
mod spark;
pub mod tags;

/// The messages of `proto/hbase`.
#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod wire {
    include!(concat!(env!("OUT_DIR"), "/hbase.rs"));
}

pub use backend::{Backend, ClientView, Directory, Routing};

/// The release of HBase whose answers Staffa gives, marked as Staffa's. Clients choose features by its numbers.
pub const VERSION: &str = concat!("2.6.4-staffa-", env!("CARGO_PKG_VERSION"));
