//! The command line.

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use staffa_process::{block_on, run_server};

use crate::server;
use crate::settings::Settings;

/// Apache HBase rebuilt in Rust on object storage.
#[derive(Parser)]
#[command(name = "staffa", version)]
enum Command {
    /// Run a whole database in this process
    Standalone(Box<Settings>),
    /// Run HBase's shell commands
    Shell(staffa_shell::Args),
    /// Load a CSV or TSV file with a header into a table
    Import(staffa_import::Args),
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let matches = Command::command().get_matches();
    match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Standalone(settings) => run_server(*settings, matches.subcommand_matches("standalone"), server::run),
        Command::Shell(args) => block_on(staffa_shell::run(args)),
        Command::Import(args) => block_on(staffa_import::run(args)),
    }
}
