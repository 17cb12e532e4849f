//! Prints a table's change stream: `staffa changes`.

mod args;
mod json;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use staffa_files::unusable;
use staffa_model::{Error, ErrorKind, Result};

pub use self::args::Args;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Runs the command, and reports on standard error, since standard output has the changes.
pub async fn run(args: Args) -> ExitCode {
    staffa_files::run_blocking(async move || {
        let cannot = |error: Error| error.context(format_args!("cannot read the changes of {}", args.table));
        print(&args).await.map(|()| ExitCode::SUCCESS).map_err(cannot)
    })
    .await
}

async fn print(args: &Args) -> Result<()> {
    let table = args.credentials.connect(&args.connect).await?.table(args.table.clone());
    let (mut cursor, mut token) = (table.changes(args.selection()?, &args.from, args.follow)?, None);
    let mut out = BufWriter::new(io::stdout());
    loop {
        match cursor.next().await {
            Ok(Some(batch)) => match json::write(&mut out, &batch, args.heartbeats) {
                // As when `head` has had enough.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                written => token = written.map(|()| Some(batch.token)).map_err(unusable)?,
            },
            Ok(None) => break,
            Err(error) if args.follow && is_passing(&error) => {
                let _ = writeln!(io::stderr(), "Trying again: {error}");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Err(error) => return Err(error),
        }
    }
    if let Some(token) = token.filter(|_| !args.follow) {
        let _ = writeln!(io::stderr(), "To go on from here, give --from {}", args::token_text(&token));
    }
    Ok(())
}

fn is_passing(error: &Error) -> bool {
    error.kind().is_retryable() || matches!(error.kind(), ErrorKind::DeadlineExceeded | ErrorKind::TableDisabled)
}
