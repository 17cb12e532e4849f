//! Reads on a server that has nothing in its caches.

use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_client::{AdminCommand, Get, Mutation, Scan, Table, TableSchema};
use staffa_e2e::{Cluster, Layout, rows};
use tokio::time::{Instant, sleep};

use super::{Figure, S3_DELAY, WARM_UP, create, execute, journaled, start};

/// They fit in the default budget, so that the second scan is warm.
const ROWS: u64 = 500_000;
const READS: u64 = 500;
const ADDED: Duration = Duration::from_millis(30);

pub async fn run() -> Result<()> {
    let mut cluster = start(Layout { masters: 1, servers: 1, has_delay: true, ..Layout::default() }).await?;
    let name = load_compacted(&cluster).await?.name().clone();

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
        let (cold, requests) = (rows_per_second(&table, Scan::all()).await?, ranged_reads(&mut cluster).await?);
        let warm = rows_per_second(&table, Scan::all()).await?;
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

/// Reads that need many blocks, with the bucket as slow as S3.
pub async fn on_s3() -> Result<Vec<Figure>> {
    let mut cluster = start(Layout { servers: 1, ..journaled() }).await?;
    load_compacted(&cluster).await?;
    let families: Vec<String> = (0..10).map(|family| format!("f{family}")).collect();
    let schema =
        families.iter().try_fold(TableSchema::new("wide".parse()?), |it, name| it.with_family(name.clone(), &[]))?;
    execute(&cluster, AdminCommand::CreateTable { schema, split_keys: Vec::new() }).await?;
    let wide = cluster.client().await?.table("wide".parse()?);
    for file in ["a", "b", "c"] {
        let put = |row: Mutation, family: &String| row.put(family.clone(), file, vec![7; 100]);
        let rows = (0..2000).map(|row| families.iter().fold(Mutation::new(rows::key(row)), put));
        wide.batch(rows).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        execute(&cluster, AdminCommand::Flush { table: wide.name().clone() }).await?;
    }

    let (wide, started) = (cold_table(&mut cluster, "wide").await?, Instant::now());
    ensure!(wide.get(Get::new(rows::key(1000))).await?.cells().count() == 30, "a cell is missing");
    let get_ms = started.elapsed().as_secs_f64() * 1e3;

    let table = cold_table(&mut cluster, "t").await?;
    let (reads_before, minio_before) = (ranged_reads(&mut cluster).await?, cluster.minio.usage()?.cpu);
    let started = Instant::now();
    let increments = (0..600).map(|number| Mutation::new(rows::key(number)).increment("f", "n", 1));
    table.batch(increments).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
    let increments_ms = started.elapsed().as_secs_f64() * 1e3;
    let minio_ms = (cluster.minio.usage()?.cpu - minio_before).as_secs_f64() * 1e3;
    let reads = ranged_reads(&mut cluster).await? - reads_before;

    let forward = rows_per_second(&cold_table(&mut cluster, "t").await?, Scan::all()).await?;
    let reversed = rows_per_second(&cold_table(&mut cluster, "t").await?, Scan::all().reversed()).await?;
    cluster.discard();
    Ok(vec![
        ("On S3, a cold get over 10 families of 3 files", "ms", get_ms),
        ("On S3, a cold batch of 600 increments", "ms", increments_ms),
        ("On S3, a cold batch of 600 increments", "GETs", reads as f64),
        ("On S3, a cold batch of 600 increments", "MinIO's CPU, ms", minio_ms),
        ("On S3, a cold scan", "rows a second", forward),
        ("On S3, a cold reversed scan", "rows a second", reversed),
    ])
}

async fn load_compacted(cluster: &Cluster) -> Result<Table> {
    let name = create(cluster, "t", 1).await?.name().clone();
    let table = cluster.direct_client().await?.table(name.clone());
    rows::load(&table, 0..ROWS).await?;
    execute(cluster, AdminCommand::Flush { table: name.clone() }).await?;
    execute(cluster, AdminCommand::Compact { table: name, family: None, major: true, wait: true }).await?;
    Ok(table)
}

/// A table on a new server, which the client has found and of which no file has been read.
async fn cold_table(cluster: &mut Cluster, name: &str) -> Result<Table> {
    cluster.delay.set(Duration::ZERO);
    restart(cluster).await?;
    let table = cluster.direct_client().await?.table(name.parse()?);
    table.mutate(Mutation::new("~").delete_row()).await?;
    sleep(WARM_UP).await;
    cluster.delay.set(S3_DELAY);
    Ok(table)
}

async fn restart(cluster: &mut Cluster) -> Result<()> {
    cluster.kill_all().await?;
    cluster.start_nodes().await
}

async fn ranged_reads(cluster: &mut Cluster) -> Result<u64> {
    Ok(cluster.bucket_requests().await?.get("get_range").copied().unwrap_or(0))
}

async fn rows_per_second(table: &Table, scan: Scan) -> Result<f64> {
    let (mut scanner, started, mut found) = (table.scan(scan), Instant::now(), 0);
    while scanner.next().await?.is_some() {
        found += 1;
    }
    ensure!(found == ROWS, "the scan gave {found} rows");
    Ok(ROWS as f64 / started.elapsed().as_secs_f64())
}
