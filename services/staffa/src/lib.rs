//! Apache HBase rebuilt in Rust on object storage.
//!
//! This is the `staffa` program, and [`Standalone`]: the same database with no sockets, for tests.

mod cli;
mod network;
mod relay;
mod server;
mod settings;
mod shortcut;
mod standalone;
mod verify;

pub use cli::main;
pub use staffa_regionserver::Config;
pub use standalone::Standalone;
