//! Loads CSV, TSV, JSON Lines and Parquet files, HFiles and HBase's snapshots into Staffa: `staffa import`.

mod args;
mod cells;
mod column_list;
mod decode;
mod header;
mod hfiles;
mod input;
mod json;
mod lines;
mod load;
mod mapping;
mod parquet;
mod partition;
mod records;
mod report;
mod rows;
mod shared_keys;
mod sink;
pub mod snapshot;
mod sorter;
mod survey;
mod table;

use std::process::ExitCode;

pub use args::Args;

/// Runs the import, and reports on the standard streams. It succeeds only if every line was stored.
pub async fn run(args: Args) -> ExitCode {
    let status = |refused: u64| if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    staffa_files::run_blocking(async move || match &args.snapshot {
        Some(name) => snapshot::run(&args, name).await.map(|()| ExitCode::SUCCESS),
        None if args.hfiles => hfiles::run(&args).await.map(|()| ExitCode::SUCCESS),
        None => load::load(&args).await.map(status),
    })
    .await
}
