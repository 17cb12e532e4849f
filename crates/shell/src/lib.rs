//! HBase's shell commands, for Staffa.

use std::path::PathBuf;
use std::process::ExitCode;

/// The arguments of `staffa shell`.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct Args {
    /// Stop at the first error, with exit status 1
    #[arg(short = 'n', long)]
    pub noninteractive: bool,
    /// The server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub connect: String,
    /// A script to run in place of standard input
    pub file: Option<PathBuf>,
}

/// Runs the shell to its end.
pub async fn run(_args: Args) -> ExitCode {
    eprintln!("ERROR: the shell has no commands yet");
    ExitCode::FAILURE
}
