//! What a history costs, and how quickly it is read, with journal nodes and a bucket as slow as S3.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use staffa_client::{AdminCommand, ChangeSelection, ChangeStart, Table};
use staffa_e2e::{Cluster, Layout, rows};
use tokio::time::{Instant, sleep, timeout};

use super::{ROUNDS, S3_DELAY, WRITERS, create, execute, journaled, start};

const LOADED_ROWS: u64 = 200_000;
const WRITES_OF_EACH: u64 = 2000;
const IDLE: Duration = Duration::from_secs(10);

pub async fn run() -> Result<()> {
    for round in 0..2 * ROUNDS {
        let has_history = round % 2 == 1;
        let mut cluster = start(Layout { servers: 1, ..journaled() }).await?;
        let table = create(&cluster, "t", 4).await?;
        if has_history {
            cluster.shell("alter 't', HISTORY => 3600").await?.success()?;
        }
        cluster.delay.set(S3_DELAY);
        if round == 1 {
            idle(&mut cluster, &table).await?;
        }
        let started = Instant::now();
        let load = cpu_micros(&cluster, &table, LOADED_ROWS, rows::load(&table, 0..LOADED_ROWS)).await?;
        let written = started.elapsed();
        if has_history {
            println!("a backlog that was written in {written:.1?} is read in {:.1?}", drain(&table).await?);
        }
        let single = cpu_micros(&cluster, &table, WRITERS as u64 * WRITES_OF_EACH, write_singly(&table)).await?;
        println!(
            "history {has_history}: CPU µs of the cluster and of MinIO for a row in a batch {load:.1?}, and for a single put {single:.1?}"
        );
        if round == 1 {
            follow(&table).await?;
        }
        cluster.discard();
    }
    Ok(())
}

/// For each of the rows, with their flush: of every process but MinIO, which stands in for S3, and of MinIO.
async fn cpu_micros<T>(
    cluster: &Cluster,
    table: &Table,
    rows: u64,
    writes: impl Future<Output = Result<T>>,
) -> Result<[f64; 2]> {
    let used = || {
        let (all, minio) = (cluster.usage()?.cpu, cluster.minio.usage()?.cpu);
        anyhow::Ok([all - minio, minio].map(|cpu| cpu.as_micros() as f64 / rows as f64))
    };
    let before = used()?;
    writes.await?;
    execute(cluster, AdminCommand::Flush { table: table.name().clone() }).await?;
    let after = used()?;
    Ok([after[0] - before[0], after[1] - before[1]])
}

/// When each row was acknowledged.
async fn write_singly(table: &Table) -> Result<BTreeMap<Vec<u8>, Instant>> {
    let write = |writer: u64| async move {
        let mut acknowledged = Vec::new();
        for number in (writer * WRITES_OF_EACH..).take(WRITES_OF_EACH as usize) {
            table.mutate(rows::row(number)).await?;
            acknowledged.push((rows::key(number).into_bytes(), Instant::now()));
        }
        anyhow::Ok(acknowledged)
    };
    Ok(try_join_all((0..WRITERS as u64).map(write)).await?.into_iter().flatten().collect())
}

async fn drain(table: &Table) -> Result<Duration> {
    let (mut cursor, started, mut count) =
        (table.changes(ChangeSelection::default(), &ChangeStart::Earliest, false)?, Instant::now(), 0);
    while let Some(batch) = cursor.next().await? {
        count += batch.changes.len() as u64;
    }
    ensure!(count == LOADED_ROWS, "the stream has {count} changes");
    Ok(started.elapsed())
}

async fn follow(table: &Table) -> Result<()> {
    let mut cursor = table.changes(ChangeSelection::default(), &ChangeStart::Now, true)?;
    cursor.next().await?;
    let read = async {
        let mut arrivals = Vec::new();
        while arrivals.len() < WRITERS * WRITES_OF_EACH as usize {
            let batch = cursor.next().await?.context("the stream has ended")?;
            arrivals.extend(batch.changes.iter().map(|change| (change.rows[0].key().to_vec(), Instant::now())));
        }
        anyhow::Ok(arrivals)
    };
    let (acknowledged, arrivals) = tokio::try_join!(write_singly(table), read)?;
    let mut delays: Vec<_> = arrivals.iter().map(|(row, at)| at.saturating_duration_since(acknowledged[row])).collect();
    delays.sort();
    let [median, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
    println!("a follower has a change {median:.1?} after its acknowledgement, and {p99:.1?} at the p99");
    Ok(())
}

/// The master reads the bucket's owner all the time, so there are some requests with no follower too.
async fn idle(cluster: &mut Cluster, table: &Table) -> Result<()> {
    let mut requests = async || cluster.bucket_requests().await.map(|counts| counts.values().sum::<u64>());
    // The cleaner's pass after the table's creation.
    sleep(IDLE).await;
    let first = requests().await?;
    sleep(IDLE).await;
    let second = requests().await?;
    let mut cursor = table.changes(ChangeSelection::default(), &ChangeStart::Now, true)?;
    let heartbeats = async {
        while cursor.next().await?.is_some() {}
        anyhow::Ok(())
    };
    timeout(IDLE, heartbeats).await.unwrap_or(Ok(()))?;
    let (alone, followed) = (second - first, requests().await? - second);
    println!("in {IDLE:?} the bucket gets {alone} requests from an idle cluster, and {followed} with a follower");
    Ok(())
}
