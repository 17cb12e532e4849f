//! How quickly one cluster ships to another. Both have journal nodes, and a bucket as slow as S3.

use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_client::{AdminCommand, Get, Scan};
use staffa_e2e::{Layout, rows};
use tokio::time::{Instant, sleep};

use super::{S3_DELAY, create, execute, journaled, start};

const LOADED_ROWS: u64 = 200_000;
const SINGLE_WRITES: u64 = 500;

pub async fn run() -> Result<()> {
    let layout = || Layout { servers: 1, ..journaled() };
    let (mut source, peer) = (start(layout()).await?, start(layout()).await?);
    let (table, copy) = (create(&source, "t", 4).await?, create(&peer, "t", 4).await?);
    let add_peer = format!("add_peer 'p', CLUSTER_KEY => 'staffa://{}', STATE => 'DISABLED'", peer.gateway()?);
    source.shell(&format!("{add_peer}\nenable_table_replication 't'")).await?.success()?;
    [&source, &peer].iter().for_each(|cluster| cluster.delay.set(S3_DELAY));

    let started = Instant::now();
    rows::load(&table, 0..LOADED_ROWS).await?;
    let (written, admin, master) =
        (started.elapsed(), source.client().await?.admin(), source.addresses("master").remove(0));
    let (started, before) = (Instant::now(), source.node(&master)?.usage()?);
    execute(&source, AdminCommand::SetPeerEnabled { id: "p".into(), enabled: true }).await?;
    while admin.list_peers().await?[0].tables[0].shipped_rows < LOADED_ROWS {
        sleep(Duration::from_millis(20)).await;
    }
    let (shipped, after) = (started.elapsed(), source.node(&master)?.usage()?);
    ensure!(copy.count(Scan::all()).await? == LOADED_ROWS, "the peer lacks rows");
    let (micros, mebibytes) = ((after.cpu - before.cpu).as_micros() as f64, after.peak_resident_bytes >> 20);
    println!("a backlog that was written in {written:.1?} is shipped to a peer in {shipped:.1?}");
    println!("the master takes {:.1} CPU µs for a row, and {mebibytes} MiB at its peak", micros / LOADED_ROWS as f64);

    let mut delays = Vec::new();
    for number in LOADED_ROWS..LOADED_ROWS + SINGLE_WRITES {
        table.mutate(rows::row(number)).await?;
        let acknowledged = Instant::now();
        while copy.get(Get::new(rows::key(number))).await?.is_empty() {}
        delays.push(acknowledged.elapsed());
    }
    delays.sort();
    let [median, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
    println!("a write can be read on the peer {median:.1?} after its acknowledgement, and {p99:.1?} at the p99");
    source.discard();
    peer.discard();
    Ok(())
}
