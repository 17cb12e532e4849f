//! HBase's shell commands, for Staffa.
//!
//! The shell is one blocking loop on a thread of its own: [`input`] gives lines, [`syntax`] makes statements of them,
//! [`eval`] runs each, and [`session`] carries out its commands through the table in [`commands`].

mod arguments;
mod commands;
mod eval;
mod failure;
mod format;
mod input;
mod lookalike;
mod names;
mod output;
mod session;
mod syntax;
mod value;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use staffa_client::CredentialArgs;
use staffa_model::ErrorKind;
use tokio::runtime::Handle;

use input::{Script, Terminal};
use session::Session;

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
    #[command(flatten)]
    pub credentials: CredentialArgs,
}

/// How many statements of a script are well formed. None is run. For the fuzzer.
#[doc(hidden)]
pub fn count_statements(script: &[u8]) -> usize {
    let (mut input, mut lexer) = (Script::new("script", io::Cursor::new(script.to_vec())), syntax::Lexer::default());
    let mut count = 0;
    loop {
        match syntax::next_statement(&mut lexer, &mut input, &|_| false) {
            Ok(Some(_)) => count += 1,
            Ok(None) | Err(failure::Failure::Input(_)) => return count,
            Err(_) => {}
        }
    }
}

/// Runs the shell to its end.
pub async fn run(args: Args) -> ExitCode {
    let runtime = Handle::current();
    let ended = tokio::task::spawn_blocking(move || Ok(open(&args, runtime)?.run(args.noninteractive))).await;
    ended.unwrap_or_else(|error| Err(error.to_string())).unwrap_or_else(|problem: String| {
        eprintln!("ERROR: {problem}");
        ExitCode::FAILURE
    })
}

fn open(args: &Args, runtime: Handle) -> Result<Session, String> {
    let script = match &args.file {
        Some(path) => Some(Script::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?),
        None if io::stdin().is_terminal() && io::stdout().is_terminal() => None,
        None => Some(Script::new("standard input", io::stdin().lock())),
    };
    let builder = args.credentials.builder().map_err(|error| error.to_string())?;
    let client = runtime.block_on(builder.connect(&args.connect)).map_err(|error| {
        if error.kind() == ErrorKind::Unauthenticated || error.message().contains("TLS") {
            format!("{error}\nSee Security in `staffa shell --help`.")
        } else {
            format!("{error}\nStart a server with `staffa standalone`, or name one with --connect.")
        }
    })?;
    if let Some(script) = script {
        return Ok(Session::new(runtime, client, Box::new(script)));
    }
    let terminal = Terminal::open(runtime.clone(), &client);
    let terminal = terminal.map_err(|error| format!("cannot use the terminal: {error}"))?;
    let session = Session::new(runtime, client, Box::new(terminal));
    session.on_terminal(&args.connect).map_err(|error| format!("cannot use the terminal: {error}"))
}
