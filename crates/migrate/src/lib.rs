//! `staffa migrate`: moves tables in from a running HBase, through its own RPC, while its programs go on writing.
//!
//! A replication peer keeps the source's edits from before a snapshot is taken, and ships them once that is imported.
//! All state is in the two clusters, so a run that is cut off is simply run again.

mod args;
mod cleanup;
mod compare;
mod grants;
mod lag;
mod migration;
mod peer;
mod plan;
mod source;
mod way_back;

use std::process::ExitCode;

pub use self::args::Args;
use self::migration::Migration;
use self::source::Source;

/// Runs the command, and reports on the standard streams.
pub async fn run(args: Args) -> ExitCode {
    staffa_files::run_blocking(async move || {
        let source = Source::connect(args.from.clone(), args.hbase_user.clone()).await?;
        let migration = Migration::connect(&args, &source);
        match &args.abort {
            Some(Some(peer)) => cleanup::abort(&source, Ok(peer.clone())).await,
            Some(None) => cleanup::abort(&source, migration.await.map(|it| it.peer_id)).await,
            None if args.finish => migration.await?.finish().await,
            None => migration.await?.go_on().await,
        }
        .map(|()| ExitCode::SUCCESS)
    })
    .await
}
