//! What happens to a cluster under load. No client may see an error, nothing acknowledged may be lost, and nobody
//! steps in.

use std::time::Duration;

use anyhow::Result;
use staffa_client::{AdminCommand, Get, Mutation};
use staffa_e2e::{Cluster, Layout, Signal, Traffic};
use tokio::time::{sleep, timeout};

/// Longer than the default lease.
const OUTAGE: Duration = Duration::from_secs(5);

pub async fn under_load(layout: Layout) -> Result<(Cluster, Traffic)> {
    let cluster = layout.start().await?;
    let traffic = Traffic::start([cluster.client().await?, cluster.direct_client().await?]).await?;
    Ok((cluster, traffic))
}

/// Small files, so that flushes and compactions are often running when a fault comes.
pub fn flushing_often() -> Layout {
    Layout { server_flags: vec!["--flush-size", "256KiB"], ..Layout::default() }
}

pub async fn finish(cluster: Cluster, mut traffic: Traffic, servers: usize) -> Result<()> {
    traffic.stop().await?;
    cluster.until_settled(servers).await?;
    traffic.check(&cluster.client().await?).await?;
    cluster.discard();
    Ok(())
}

#[tokio::test]
async fn region_servers_are_killed_with_and_without_meta_and_during_a_recovery() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout { servers: 5, ..flushing_often() }).await?;
    let meta = cluster.server_of("hbase:catalog").await?;
    let status = cluster.until_settled(5).await?;
    let plain = status.servers.iter().find(|load| load.server != meta && !load.regions.is_empty()).expect("a server");
    cluster.kill(&plain.server.address).await?;
    cluster.until_settled(4).await?;
    traffic.flows().await?;

    let meta = cluster.server_of("hbase:catalog").await?;
    cluster.kill(&meta.address).await?;
    cluster.until_settled(3).await?;
    traffic.flows().await?;

    let (first, admin) = (cluster.server_of("counters").await?, cluster.client().await?.admin());
    let second =
        cluster.until_settled(3).await?.servers.into_iter().find(|load| load.server != first).expect("a server");
    cluster.kill(&first.address).await?;
    admin.execute(AdminCommand::ReportExit { log: first.log }).await?;
    cluster.kill(&second.server.address).await?;
    finish(cluster, traffic, 1).await
}

#[tokio::test]
async fn the_active_master_is_killed_in_mid_split() -> Result<()> {
    let (mut cluster, traffic) = under_load(Layout { has_delay: true, ..flushing_often() }).await?;
    let (admin, table) = (cluster.client().await?.admin(), "rows".parse()?);
    cluster.until("a standby", |status| status.standby_masters.len() == 1).await?;
    assert!(cluster.shell("status").await?.stdout.starts_with("1 active master, 1 backup masters, 3 servers"));
    cluster.delay.set(Duration::from_millis(200));
    let split = AdminCommand::Split { table: "rows".parse()?, region: None, key: Some("0250".into()) };
    let kill = async {
        let splitting = cluster.until("the split", |status| !status.procedures.is_empty()).await?;
        sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        cluster.kill(&splitting.master).await?;
        cluster.delay.set(Duration::ZERO);
        anyhow::Ok(splitting.master)
    };
    let (split, killed) = tokio::join!(admin.execute(split), kill);
    split?;
    assert_ne!(admin.cluster_status().await?.master, killed?);
    let starts: Vec<_> = admin.list_regions(&table).await?.into_iter().map(|at| at.region.range.start).collect();
    assert_eq!(starts, ["", "0250", "0500", "1000", "1500"]);
    finish(cluster, traffic, 3).await
}

#[tokio::test]
async fn reads_and_writes_go_on_with_no_master() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout { masters: 1, ..flushing_often() }).await?;
    let master = cluster.until_settled(3).await?.master;
    cluster.kill(&master).await?;
    sleep(OUTAGE).await;
    traffic.flows().await?;
    let newcomer = cluster.direct_client().await?.table("counters".parse()?);
    assert!(!newcomer.get(Get::new("counter")).await?.is_empty());
    cluster.add_master().await?;
    finish(cluster, traffic, 3).await
}

#[tokio::test]
async fn a_server_that_is_frozen_past_its_lease_gives_no_old_answer_and_rejoins() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(flushing_often()).await?;
    cluster.shell("create 'fresh', 'f'; put 'fresh', 'r', 'f:q', 'old'").await?.success()?;
    let (frozen, table) = (cluster.server_of("fresh").await?, cluster.client().await?.table("fresh".parse()?));
    // This client sends everything to that server.
    let loyal = staffa_client::Client::connect(&frozen.address).await?.table("fresh".parse()?);
    assert_eq!(loyal.get(Get::new("r")).await?.value("f", "q"), Some(&b"old"[..]));

    cluster.node(&frozen.address)?.signal(Signal::STOP)?;
    table.mutate(Mutation::new("r").put("f", "q", "new")).await?;
    traffic.flows().await?;
    let thaw = async {
        sleep(Duration::from_millis(200)).await;
        cluster.node(&frozen.address)?.signal(Signal::CONT)
    };
    let (answer, thawed) = tokio::join!(timeout(Duration::from_secs(2), loyal.get(Get::new("r"))), thaw);
    thawed?;
    if let Ok(Ok(row)) = answer {
        assert_eq!(row.value("f", "q"), Some(&b"new"[..]));
    }
    let status = cluster.until_settled(3).await?;
    assert!(status.servers.iter().any(|load| load.server.address == frozen.address && load.server.log != frozen.log));
    finish(cluster, traffic, 3).await
}

#[tokio::test]
async fn a_failover_passes_over_a_server_that_is_registered_and_out_of_reach() -> Result<()> {
    let (mut cluster, traffic) = under_load(Layout { masters: 1, servers: 2, ..Layout::default() }).await?;
    cluster.add_unreachable_server().await?;
    cluster.until("the newcomer", |status| status.unresponsive_servers.len() == 1).await?;
    let meta = cluster.server_of("hbase:catalog").await?;
    cluster.kill(&meta.address).await?;
    finish(cluster, traffic, 1).await
}

#[tokio::test]
async fn etcd_is_restarted_and_then_lost() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(flushing_often()).await?;
    cluster.etcd.restart().await?;
    traffic.flows().await?;

    cluster.etcd.stop();
    sleep(OUTAGE).await;
    cluster.etcd.restart().await?;
    cluster.until_settled(3).await?;
    traffic.flows().await?;

    cluster.etcd.wipe()?;
    cluster.etcd.restart().await?;
    finish(cluster, traffic, 3).await
}

#[tokio::test]
async fn minio_is_restarted() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(flushing_often()).await?;
    cluster.minio.restart().await?;
    traffic.flows().await?;
    cluster.minio.stop();
    sleep(OUTAGE).await;
    cluster.minio.restart().await?;
    finish(cluster, traffic, 3).await
}

#[tokio::test]
async fn everything_but_the_bucket_is_lost_with_nothing_flushed() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout::default()).await?;
    cluster.shell("create_namespace 'n'; create 'n:off', 'f'; disable 'n:off'").await?.success()?;
    let tables = cluster.client().await?.admin().list_tables(None).await?;
    traffic.stop().await?;
    let status = cluster.until_settled(3).await?;
    let regions = status.servers.iter().flat_map(|load| &load.regions);
    assert!(regions.filter(|load| load.region.table.to_string() == "rows").any(|load| load.files == 0));

    cluster.kill_all().await?;
    cluster.etcd.wipe()?;
    cluster.etcd.restart().await?;
    cluster.start_nodes().await?;
    let client = cluster.client().await?;
    assert_eq!(client.admin().list_tables(None).await?, tables);
    traffic.check(&client).await?;
    cluster.discard();
    Ok(())
}
