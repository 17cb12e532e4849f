//! YCSB through the Rust client, with rows of 1 KB and durable writes. Each workload is measured over its second half.

mod keys;
mod measure;
mod workload;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use staffa_client::{AdminCommand, Client, Get, Grant, Identity, Rights, Scope, Secret, TableName, TableSchema};
use staffa_e2e::{CLUSTER_SECRET, Minio, Server, Usage};
use tokio::time::Instant;

use measure::{Length, measure};
use workload::{FAMILY, Workload};

const TABLE: &str = "usertable";
const USER: &str = "ycsb";
/// Enough that the server always has a next read waiting.
const SATURATING_READS: u16 = 256;

#[derive(Args)]
#[command(next_help_heading = "YCSB")]
pub struct YcsbOptions {
    /// How many rows to load
    #[arg(long, default_value_t = 500_000, value_parser = value_parser!(u64).range(1000..1 << 40))]
    rows: u64,
    /// How many requests are in flight
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u16).range(1..))]
    threads: u16,
    /// How long each workload runs
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Which workloads follow the load
    #[arg(long, default_value = "ABCDEF")]
    workloads: String,
    /// Keep the data in MinIO, whose CPU and memory then count too
    #[arg(long)]
    minio: bool,
    /// Turn authentication on, and call with a token that has the rights to one family
    #[arg(long)]
    access_control: bool,
    /// Flags for `staffa standalone`
    #[arg(last = true)]
    server_flags: Vec<String>,
}

pub async fn run(options: &YcsbOptions) -> Result<()> {
    let minio = if options.minio { Some(Minio::start().await?) } else { None };
    let mut builder =
        minio.iter().fold(Server::builder().args(&options.server_flags), |builder, minio| builder.minio(minio));
    if options.access_control {
        builder = builder.args(["--authentication"]).env("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET);
    }
    let connect = async |server: &Server, token: Option<Secret>| {
        token.into_iter().fold(Client::builder(), |client, token| client.token(token)).connect(server.address()).await
    };

    let started = Instant::now();
    let mut server = builder.start().await?;
    let client = connect(&server, options.access_control.then(|| CLUSTER_SECRET.into())).await?;
    client.admin().list_tables(None).await?;
    println!("first answer {:.0?} after starting", started.elapsed());

    let name: TableName = TABLE.parse()?;
    let schema = TableSchema::new(name.clone()).with_family(FAMILY, &[])?;
    let split_keys = ["user3", "user5", "user7"].map(Into::into).into();
    client.admin().execute(AdminCommand::CreateTable { schema, split_keys }).await?;
    let token = if options.access_control {
        let grant = Grant::new(USER, Scope::Family(name.clone(), FAMILY.into()), Rights::READ | Rights::WRITE)?;
        client.admin().execute(AdminCommand::Grant { grant, replace: false }).await?;
        Some(client.admin().create_token(USER, Identity::new(USER, Vec::new())?).await?)
    } else {
        None
    };
    let (table, rows) = (connect(&server, token.clone()).await?.table(name.clone()), options.rows);
    let mut runs = vec![("load".to_owned(), Workload::load(table.clone(), rows), Length::Operations(rows))];
    for letter in options.workloads.to_uppercase().chars() {
        let workload = Workload::named(letter, table.clone(), rows).context("--workloads takes the letters A to F")?;
        runs.push((letter.into(), workload, Length::Time(Duration::from_secs(options.seconds.into()))));
    }

    let usage = || [server.usage()].into_iter().chain(minio.iter().map(Minio::usage)).sum();
    for (name, workload, length) in runs {
        let ours =
            measure(&workload, options.threads, length, usage).await.with_context(|| format!("running {name}"))?;
        let [p50, p99] = [ours.p50, ours.p99].map(|latency| latency.as_secs_f64() * 1e3);
        println!(
            "{name:4} {:8.0} ops/s {:7.1} us CPU/op {:6.0} MiB  p50 {p50:6.2} ms  p99 {p99:6.2} ms",
            ours.per_second, ours.cpu_micros, ours.resident_mib
        );
    }
    println!("peak memory {} MiB", server.usage()?.peak_resident_bytes >> 20);

    server.kill().await?;
    let started = Instant::now();
    server.restart().await?;
    ensure!(
        !connect(&server, token).await?.table(name).get(Get::new(keys::key(0))).await?.is_empty(),
        "a row was lost"
    );
    println!("first answer {:.0?} after a kill -9 and a restart", started.elapsed());
    server.discard();
    Ok(())
}

/// Workload C on a table that is already loaded, in microseconds.
pub async fn cpu_for_each_read(
    client: &Client,
    rows: u64,
    seconds: u32,
    usage: impl Fn() -> Result<Usage>,
) -> Result<f64> {
    let reads = Workload::named('C', client.table(TABLE.parse()?), rows).context("no workload C")?;
    let length = Length::Time(2 * Duration::from_secs(seconds.into()));
    Ok(measure(&reads, SATURATING_READS, length, usage).await?.cpu_micros)
}
