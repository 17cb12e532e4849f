//! Loads CSV and TSV files into Staffa: `staffa import`.

mod args;
mod decode;
mod header;
mod load;
mod records;
mod report;
mod rows;
mod shared_keys;

use std::io::{self, Write};
use std::process::ExitCode;

use staffa_model::ErrorKind;
use tokio::runtime::Handle;

pub use args::Args;

/// Runs the import, and reports on the standard streams. It succeeds only if every line was stored.
pub async fn run(args: Args) -> ExitCode {
    let runtime = Handle::current();
    let loaded = tokio::task::spawn_blocking(move || runtime.block_on(load::load(&args))).await;
    match loaded.unwrap_or_else(|lost| Err(ErrorKind::Internal.error(lost.to_string()))) {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(io::stderr(), "ERROR: {error}");
            ExitCode::FAILURE
        }
    }
}
