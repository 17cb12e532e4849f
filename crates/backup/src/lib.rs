//! `staffa backup`: copies snapshots to another bucket, and back into any cluster.
//!
//! The files go from bucket to bucket through this program, so the servers do none of the work.

mod args;
mod copy;
mod create;
mod deletions;
mod policy;
mod restore;
mod store;

use std::process::ExitCode;

use bytesize::ByteSize;
use staffa_env::Env;
use staffa_files::say;
use staffa_model::{ErrorKind, Result};

use self::args::Action;
pub use self::args::Args;
use self::store::{Backup, Store};

/// Runs the command, and reports on the standard streams.
pub async fn run(args: Args) -> ExitCode {
    match act(args.action).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => staffa_files::fail(&error),
    }
}

async fn act(action: Action) -> Result<()> {
    let env = Env::system().map_err(|error| ErrorKind::Internal.error(format!("no random numbers: {error}")))?;
    match action {
        Action::Create(args) => create::run(&args, env).await,
        Action::Restore(args) => restore::run(&args, env).await,
        Action::List(location) => {
            Store::open(&location, env)?.list().await?.iter().for_each(|backup| say(&describe(backup)));
            Ok(())
        }
        Action::Delete { location, name } => {
            let store = Store::open(&location, env)?;
            let backup = store.existing(&name).await?;
            store.delete(&backup).await?;
            say(&format!("Deleted backup {name}"));
            if backup.bytes.is_none() && backup.plan.owns_snapshots {
                let id = backup.plan.id;
                say(&format!(
                    "It was unfinished. To free its snapshots, run delete_all_snapshot 'backup-{id:016x}-.*'"
                ));
            }
            Ok(())
        }
    }
}

fn describe(Backup { name, plan, bytes }: &Backup) -> String {
    let time = jiff::Timestamp::from_millisecond(plan.taken_ms).unwrap_or_default();
    let size = bytes.map_or("unfinished".into(), |bytes| ByteSize(bytes).to_string());
    let tables: Vec<&str> = plan.tables().map(|(_, part)| part.table.as_str()).collect();
    format!("{name}\t{time:.0}\t{size}\t{}", tables.join(" "))
}
