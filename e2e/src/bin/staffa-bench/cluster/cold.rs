//! Reads of a compacted region on a server that has nothing in its caches.

use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_client::{AdminCommand, Get, Scan, Table};
use staffa_e2e::{Cluster, Layout, rows};
use tokio::time::{Instant, sleep};

use super::{WARM_UP, create, execute, start};

/// They fit in the default budget, so that the second scan is warm.
const ROWS: u64 = 500_000;
const READS: u64 = 500;
const ADDED: Duration = Duration::from_millis(30);

pub async fn run() -> Result<()> {
    let mut cluster = start(Layout { masters: 1, servers: 1, has_delay: true, ..Layout::default() }).await?;
    let name = create(&cluster, "t", 1).await?.name().clone();
    rows::load(&cluster.direct_client().await?.table(name.clone()), 0..ROWS).await?;
    execute(&cluster, AdminCommand::Flush { table: name.clone() }).await?;
    execute(&cluster, AdminCommand::Compact { table: name.clone(), family: None, major: true, wait: true }).await?;

    restart(&mut cluster).await?;
    let table = cluster.direct_client().await?.table(name.clone());
    rows::read(&table, 0).await?;
    // The first read sets the server to fetch the indexes.
    sleep(WARM_UP).await;
    let before = ranged_reads(&mut cluster).await?;
    for number in ROWS..ROWS + READS {
        ensure!(table.get(Get::new(rows::key(number))).await?.is_empty(), "a row was never written");
    }
    let between = ranged_reads(&mut cluster).await?;
    for number in 1..=READS {
        rows::read(&table, number).await?;
    }
    let (absent, present) = (between - before, ranged_reads(&mut cluster).await? - between);
    println!("{READS} cold reads: {present} requests to the bucket; of absent rows, {absent}");

    for added in [Duration::ZERO, ADDED] {
        restart(&mut cluster).await?;
        cluster.delay.set(added);
        let table = cluster.direct_client().await?.table(name.clone());
        let (cold, requests) = (rows_per_second(&table).await?, ranged_reads(&mut cluster).await?);
        let warm = rows_per_second(&table).await?;
        let warm_requests = ranged_reads(&mut cluster).await? - requests;
        println!(
            "{added:?} added to the bucket: a cold scan gives {cold:.0} rows/s in {requests} requests, \
             a warm one {warm:.0} in {warm_requests}: {:.2}",
            cold / warm
        );
    }
    cluster.discard();
    Ok(())
}

async fn restart(cluster: &mut Cluster) -> Result<()> {
    cluster.kill_all().await?;
    cluster.start_nodes().await
}

async fn ranged_reads(cluster: &mut Cluster) -> Result<u64> {
    Ok(cluster.bucket_requests().await?.get("get_range").copied().unwrap_or(0))
}

async fn rows_per_second(table: &Table) -> Result<f64> {
    let (mut scanner, started, mut found) = (table.scan(Scan::all()), Instant::now(), 0);
    while scanner.next().await?.is_some() {
        found += 1;
    }
    ensure!(found == ROWS, "the scan gave {found} rows");
    Ok(ROWS as f64 / started.elapsed().as_secs_f64())
}
