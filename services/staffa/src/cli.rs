//! The command line.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::server;
use crate::settings::Settings;

/// As clap exits on a bad flag.
const BAD_USAGE: u8 = 2;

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
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return fail(ExitCode::FAILURE, format_args!("cannot start threads: {error}")),
    };
    let status = match command {
        Command::Shell(args) => runtime.block_on(staffa_shell::run(args)),
        Command::Import(args) => runtime.block_on(staffa_import::run(args)),
        Command::Standalone(settings) => match settings.complete(matches.subcommand_matches("standalone")) {
            Err(error) => fail(BAD_USAGE.into(), error),
            Ok(settings) => match runtime.block_on(server::run(settings)) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => fail(ExitCode::FAILURE, error),
            },
        },
    };
    // Dropping the runtime would wait for blocked threads, such as one that reads a terminal or a hung disk.
    runtime.shutdown_background();
    status
}

fn fail(status: ExitCode, error: impl Display) -> ExitCode {
    let _ = writeln!(io::stderr(), "ERROR: {error}");
    status
}
