//! Loads CSV and TSV files into Staffa: `staffa import`.

mod args;

use std::process::ExitCode;

pub use args::Args;

/// Runs the import, and reports on the standard streams.
pub async fn run(args: Args) -> ExitCode {
    eprintln!("ERROR: this build cannot import into {}", args.table);
    ExitCode::FAILURE
}
