//! `staffa verify`.

use std::io::{self, Write};
use std::process::ExitCode;

use bytesize::ByteSize;
use staffa_bucket::{Bucket, Options};
use staffa_env::Env;
use staffa_model::{KeyRange, Printable, Result};
use staffa_process::internal;
use staffa_storage::{Damage, Impact, Verdict};

/// When the bucket could not be read, as against 1 for damage.
const UNDECIDED: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "AWS_* variables say how to reach S3. The exit status is 1 for damage, and 2 if the bucket could not be read."
)]
pub struct Args {
    /// Where the database is kept. It may be running
    #[arg(long, env = "STAFFA_DATA", value_name = "DIR | s3://BUCKET/PREFIX", default_value = "staffa-data")]
    data: String,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long, env = "STAFFA_INSTANCE_CREDENTIALS")]
    instance_credentials: bool,
}

pub async fn run(args: Args) -> ExitCode {
    match verify(&args).await {
        Ok(verdict) => {
            // The status tells the verdict whether or not anyone still reads the output.
            let _ = io::stdout().write_all(describe(&verdict).as_bytes());
            if verdict.damage.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "ERROR: cannot verify {}: {error}", args.data);
            UNDECIDED.into()
        }
    }
}

async fn verify(args: &Args) -> Result<Verdict> {
    let options = Options { instance_credentials: args.instance_credentials, ..Options::from_env() };
    staffa_storage::verify(&Bucket::open_beside(&args.data, &options, Env::system().map_err(internal)?)?).await
}

fn describe(Verdict { regions, wals, snapshots, files, file_bytes, damage }: &Verdict) -> String {
    let mut text = String::new();
    for Damage { error, impacts, .. } in damage {
        text += &format!("{error}\n");
        text.extend(impacts.iter().map(|impact| format!("  affects {}\n", name(impact))));
        text += if impacts.is_empty() { "  affects no row\n" } else { "" };
    }
    let outcome = if damage.is_empty() { "No damage".into() } else { format!("{} fault(s)", damage.len()) };
    let size = ByteSize(*file_bytes);
    text + &format!(
        "{outcome} in {regions} region(s), {snapshots} snapshot(s), {wals} WAL(s) and {files} file(s) of {size}\n"
    )
}

fn name(impact: &Impact) -> String {
    match impact {
        Impact::Database => "the whole database, which cannot start".into(),
        Impact::Table(table, range) => format!("table {table}, {}", keys(range)),
        Impact::Snapshot(name, table, range) => format!("snapshot {name} of table {table}, {}", keys(range)),
        Impact::Region(region, range) => format!("region {region}, of no known table, {}", keys(range)),
        Impact::History(of) => format!("the history of {}", name(of)),
    }
}

fn keys(KeyRange { start, stop }: &KeyRange) -> String {
    match (&start[..], &stop[..]) {
        ([], []) => "all keys".into(),
        ([], _) => format!("keys below '{:.128}'", Printable(stop)),
        (_, []) => format!("keys from '{:.128}' on", Printable(start)),
        (_, [last @ .., 0]) => format!("keys from '{:.128}' through '{:.128}'", Printable(start), Printable(last)),
        _ => format!("keys from '{:.128}' and below '{:.128}'", Printable(start), Printable(stop)),
    }
}
