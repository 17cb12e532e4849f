//! The command line.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use staffa_process::{block_on, create_files_private, run_server};

use crate::settings::Settings;
use crate::{relay, server, verify};

/// Apache HBase rebuilt in Rust on object storage.
#[derive(Parser)]
#[command(name = "staffa", version)]
enum Command {
    /// Run a whole database in this process
    Standalone(Box<Settings>),
    /// Run HBase's shell commands
    Shell(staffa_shell::Args),
    /// Load a CSV, TSV, JSON Lines or Parquet file, HFiles or a snapshot of HBase's into a table
    Import(staffa_import::Args),
    /// Write a table as CSV, TSV, JSON Lines or Parquet
    Export(staffa_export::Args),
    /// Print a table's committed writes as JSON Lines, and follow new ones
    Changes(staffa_changes::Args),
    /// Copy tables to another bucket, and restore them into any cluster
    Backup(staffa_backup::Args),
    /// Move tables in from a running HBase, while its programs go on writing
    Migrate(staffa_migrate::Args),
    /// Let an HBase that has no TLS replicate to a secured Staffa
    Relay(relay::Args),
    /// Read all of a database's objects, change none, and report those that are damaged or missing
    Verify(verify::Args),
    /// Print the script that lets a shell complete this program's arguments
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let matches = Command::command().get_matches();
    match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Standalone(settings) => run_server(*settings, matches.subcommand_matches("standalone"), server::run),
        Command::Shell(args) => block_on(staffa_shell::run(args)),
        Command::Import(args) => {
            create_files_private();
            block_on(staffa_import::run(args))
        }
        Command::Migrate(args) => {
            create_files_private();
            block_on(staffa_migrate::run(args))
        }
        Command::Relay(args) => relay::run(args),
        Command::Export(args) => block_on(staffa_export::run(args)),
        Command::Changes(args) => block_on(staffa_changes::run(args)),
        Command::Backup(args) => {
            create_files_private();
            block_on(staffa_backup::run(args))
        }
        Command::Verify(args) => block_on(verify::run(args)),
        Command::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "staffa", &mut script);
            io::stdout().write_all(&script).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
    }
}
