//! What `staffa standalone` and the roles of `staffad` share: settings, the log, the ports, signals and the disk cache.

mod disk_cache;
mod front_ends;
mod http;
mod log;
mod ports;
pub mod settings;
mod signals;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::ArgMatches;
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use staffa_model::{Error, ErrorKind, Result};
use tracing_subscriber::filter::Targets;

pub use http::Monitor;
pub use ports::{GrpcServer, Ports, Services};
pub use signals::StopSignals;

use self::settings::Settings;

/// As clap exits on a bad flag.
const BAD_USAGE: u8 = 2;
/// macOS has no hard limit on open files, and yet refuses a soft one above this.
const MACOS_OPEN_MAX: u64 = 10_240;

/// Runs a program's main task on threads of its own.
pub fn block_on(main: impl Future<Output = ExitCode>) -> ExitCode {
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return fail(ExitCode::FAILURE, format_args!("cannot start threads: {error}")),
    };
    let status = runtime.block_on(main);
    // Dropping the runtime would wait for blocked threads, such as one that reads a terminal or a hung disk.
    runtime.shutdown_background();
    status
}

/// Completes the settings that were parsed from `given`, starts the log, and runs a server to its end.
pub fn run_server<S: Settings>(
    settings: S,
    given: Option<&ArgMatches>,
    serve: impl AsyncFnOnce(S, StopSignals) -> Result<()>,
) -> ExitCode {
    let settings = match settings::complete(settings, given) {
        Ok(settings) => settings,
        Err(error) => return fail(BAD_USAGE.into(), error),
    };
    let log = settings.process().log.clone();
    run_with_log(log, async |signals| serve(settings, signals).await)
}

/// As [`run_server`], for one that has none of the usual settings.
pub fn run_tool_server(serve: impl AsyncFnOnce(StopSignals) -> Result<()>) -> ExitCode {
    run_with_log(Targets::new().with_default(tracing::Level::INFO), serve)
}

fn run_with_log(filter: Targets, serve: impl AsyncFnOnce(StopSignals) -> Result<()>) -> ExitCode {
    log::start(filter);
    create_files_private();
    // The usual soft limit of 1,024 would let that many idle connections shut every other client out.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum.or(Some(MACOS_OPEN_MAX));
    let _or_it_stays_as_it_is = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    let run = async { serve(StopSignals::listen().map_err(internal)?).await };
    block_on(async { run.await.map_or_else(|error| fail(ExitCode::FAILURE, error), |()| ExitCode::SUCCESS) })
}

/// From now on, only this user can read the files and directories that the process creates.
pub fn create_files_private() {
    umask(Mode::RWXG | Mode::RWXO);
}

/// None on a system other than Linux.
fn resident_bytes() -> Option<usize> {
    let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(pages.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}

/// For a failure that no input or outage explains.
pub fn internal(error: impl Display) -> Error {
    ErrorKind::Internal.error(error.to_string())
}

fn fail(status: ExitCode, error: impl Display) -> ExitCode {
    let _ = writeln!(io::stderr(), "ERROR: {error}");
    status
}
