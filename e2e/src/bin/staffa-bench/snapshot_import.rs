//! `make bench-import`: a snapshot's import from HDFS into a standalone server, beside CopyTable of the same table.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use staffa_client::Scan;
use staffa_e2e::hbase::{ROOT, hadoop, real_hbase, steps};
use staffa_e2e::{Process, Server, Usage};
use tokio::time::{Instant, sleep};

/// Of `MoveIn.java`'s rows: ten cells, each with a key of about 21 bytes and a value of 100.
const ROWS_PER_MEGABYTE: u64 = 1000;
const CELL_BYTES_PER_ROW: f64 = 1210.0;
const SAMPLE_EVERY: Duration = Duration::from_millis(10);

/// `megabytes` is the size of the larger table's values. The smaller has a tenth.
pub async fn run(megabytes: u64) -> Result<()> {
    let real = real_hbase()?;
    let small = import(&real, "tenth", megabytes / 10).await?;
    let large = import(&real, "whole", megabytes).await?;

    let server = Server::start().await?;
    let quorum = server.front_end("ZooKeeper")?;
    steps(&quorum, &["create tenth 0"]).await?;
    let started = Instant::now();
    hadoop(&real, &["mapreduce", "CopyTable", &format!("--peer.adr={quorum}:/hbase"), "tenth"]).await?;
    let copy = started.elapsed();
    check_count(&server, "tenth", megabytes / 10).await?;
    server.discard();
    println!("CopyTable of the smaller: {copy:.1?}, which is {:.1} times the import's", copy.div_duration_f64(small));
    println!("Ten times the data takes {:.1} times as long", large.div_duration_f64(small));
    Ok(())
}

async fn import(real: &str, table: &str, megabytes: u64) -> Result<Duration> {
    steps(real, &[&format!("fill {table} {megabytes}")]).await?;
    let server = Server::start().await?;
    let mut command = server.command("import")?;
    command.args([table, ROOT, "--snapshot", &format!("filled_{table}")]).stdout(Stdio::null());
    command.env("HADOOP_USER_NAME", std::env::var("HADOOP_USER_NAME")?);
    let (mut process, started, mut usage) = (Process::spawn(&mut command)?, Instant::now(), None);
    let status = loop {
        usage = Usage::of(process.pid()).ok().or(usage);
        match process.exit_status()? {
            Some(status) => break status,
            None => sleep(SAMPLE_EVERY).await,
        }
    };
    let (took, usage) = (started.elapsed(), usage.context("the import ended at once")?);
    ensure!(status.success(), "the import ended with {status}");
    check_count(&server, table, megabytes).await?;
    server.discard();
    let cell_megabytes = (megabytes * ROWS_PER_MEGABYTE) as f64 * CELL_BYTES_PER_ROW / 1e6;
    let (rate, mebibytes) = (cell_megabytes / usage.cpu.as_secs_f64(), usage.peak_resident_bytes >> 20);
    println!("{cell_megabytes:.0} MB of cells: {took:.1?}, {rate:.0} MB for each CPU-second, in {mebibytes} MiB");
    Ok(took)
}

async fn check_count(server: &Server, table: &str, megabytes: u64) -> Result<()> {
    let rows = server.client().await?.table(table.parse()?).count(Scan::all()).await?;
    ensure!(rows == megabytes * ROWS_PER_MEGABYTE, "table {table} has {rows} rows");
    Ok(())
}
