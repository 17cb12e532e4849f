//! What `staffa import`, `export`, `backup` and `migrate` share: formats, places to read and write, and progress.

pub mod cells;
mod cluster;
mod compression;
pub mod delimited;
pub mod folder;
mod format;
mod keys;
mod location;
mod progress;
mod shard;
mod sink;
mod source;

use std::io::{self, Write};
use std::process::ExitCode;

use staffa_model::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

pub use cluster::Cluster;
pub use compression::Compression;
pub use format::Format;
pub use keys::{KeyArgs, SELECTION};
pub use location::Location;
pub use progress::Progress;
pub use shard::Shard;
pub use sink::Sink;
pub use source::Source;

/// The work is done whether or not anyone still reads the output.
pub fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}

pub fn fail(error: &Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "ERROR: {error}");
    ExitCode::FAILURE
}

/// Runs a command that both waits for the database and blocks on a file, on a thread of its own.
pub async fn run_blocking(command: impl AsyncFnOnce() -> Result<ExitCode> + Send + 'static) -> ExitCode {
    let runtime = Handle::current();
    let ended = tokio::task::spawn_blocking(move || runtime.block_on(command())).await;
    ended.unwrap_or_else(|lost| Err(ErrorKind::Internal.error(lost.to_string()))).unwrap_or_else(|error| fail(&error))
}

/// For a failure to read or write the user's file.
pub fn unusable(error: impl std::fmt::Display) -> Error {
    Error::invalid(error.to_string())
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
