//! Journal nodes as real processes: what their loss costs, and what it must not.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use staffa_client::{ClusterStatus, Get};
use staffa_e2e::{Cluster, Layout, Signal, run, staffad};
use tokio::time::sleep;

use crate::cluster_faults::{finish, flushing_often, under_load};

fn journaled() -> Layout {
    Layout { masters: 1, journals: 3, ..Layout::default() }
}

async fn restart(cluster: &mut Cluster, roles: &[&str]) -> Result<()> {
    for address in roles.iter().flat_map(|role| cluster.addresses(role)).collect::<Vec<_>>() {
        cluster.node(&address)?.restart().await?;
    }
    Ok(())
}

#[tokio::test]
async fn nodes_are_frozen_killed_stopped_and_replaced_under_load() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout { masters: 1, journals: 3, ..flushing_often() }).await?;
    let journals = cluster.addresses("journal");
    cluster.until_journaling(3).await?;
    let status = cluster.shell("status 'simple'").await?.success()?;
    assert!(status.contains("3 journal nodes") && status.contains("fallingBack="), "{status}");

    cluster.node(&journals[0])?.signal(Signal::STOP)?;
    cluster.until_journaling(2).await?;
    let victim = cluster.server_of("counters").await?;
    cluster.kill(&victim.address).await?;
    cluster.until_settled(2).await?;
    traffic.flows().await?;

    cluster.kill(&journals[1]).await?;
    cluster.until("a fallback", |status| status.servers.iter().any(|load| load.journal.is_falling_back)).await?;
    traffic.flows().await?;
    cluster.node(&journals[0])?.signal(Signal::CONT)?;
    cluster.add_journal(3).await?;
    cluster.until_journaling(3).await?;

    assert!(cluster.node(&journals[2])?.end_with(Signal::TERM).await?.success());
    let status = cluster.until_journaling(2).await?;
    assert!(status.servers.iter().all(|load| !load.journal.members.contains(&journals[2])));
    finish(cluster, traffic, 2).await
}

#[tokio::test]
async fn every_process_is_killed_under_load_and_a_disk_and_etcd_are_wiped() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout { has_delay: true, ..journaled() }).await?;
    cluster.until_journaling(3).await?;
    // So that the last writes are certain to be nowhere else.
    cluster.delay.set(Duration::from_secs(2));
    traffic.flows().await?;
    cluster.kill_all().await?;
    cluster.delay.set(Duration::ZERO);
    fs::remove_dir_all(cluster.journal_disk(1))?;
    cluster.etcd.wipe()?;
    cluster.etcd.restart().await?;
    restart(&mut cluster, &["gateway", "journal", "regionserver", "master"]).await?;
    finish(cluster, traffic, 3).await
}

#[tokio::test]
async fn after_a_clean_stop_the_bucket_alone_holds_everything() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout { servers: 1, ..journaled() }).await?;
    cluster.until_journaling(3).await?;
    traffic.stop().await?;
    let server = cluster.addresses("regionserver").remove(0);
    assert!(cluster.node(&server)?.end_with(Signal::TERM).await?.success());
    cluster.kill_all().await?;
    (0..3).try_for_each(|disk| fs::remove_dir_all(cluster.journal_disk(disk)))?;
    restart(&mut cluster, &["gateway", "regionserver", "master"]).await?;
    cluster.until_settled(1).await?;
    traffic.check(&cluster.client().await?).await?;
    cluster.discard();
    Ok(())
}

#[tokio::test]
async fn a_node_whose_disk_a_dead_server_names_does_not_stop_cleanly() -> Result<()> {
    let mut cluster = Layout { servers: 1, ..journaled() }.start().await?;
    cluster.shell("create 't', 'f'; put 't', 'r', 'f:q', 'v'").await?.success()?;
    cluster.until_journaling(3).await?;
    for address in ["master", "regionserver"].map(|role| cluster.addresses(role)).concat() {
        cluster.kill(&address).await?;
    }
    // Long enough for the nodes to have swept the silent WAL.
    sleep(Duration::from_secs(11)).await;
    let address = cluster.addresses("journal").remove(0);
    let node = cluster.node(&address)?;
    assert!(!node.end_with(Signal::TERM).await?.success());
    assert!(node.log()?.contains("may still need this disk"), "{}", node.log()?);
    cluster.discard();
    Ok(())
}

/// The master's answer, or its refusal, which names the WAL to give up.
async fn until_waiting(cluster: &Cluster) -> Result<(String, String)> {
    let admin = cluster.client().await?.with_timeout(Duration::from_secs(1)).admin();
    for _ in 0..300 {
        let failures = |status: ClusterStatus| status.recovery_failures.join("\n");
        let said = admin.cluster_status().await.map_or_else(|error| error.to_string(), failures);
        if let Some(wal) = said.split("abandon_wal_tail '").nth(1).and_then(|rest| rest.split('\'').next()) {
            return Ok((wal.to_owned(), said.clone()));
        }
        sleep(Duration::from_millis(200)).await;
    }
    anyhow::bail!("no recovery waits")
}

#[tokio::test]
async fn with_too_many_disks_gone_regions_wait_until_an_operator_gives_the_tail_up() -> Result<()> {
    let mut cluster = Layout { servers: 1, ..journaled() }.start().await?;
    cluster.shell("create 't', 'f'; create 'safe', 'f', {DURABILITY => 'BUCKET'}").await?.success()?;
    let [gateway, master, server] = ["gateway", "master", "regionserver"].map(|role| cluster.addresses(role).remove(0));
    // First with a master that is active, and then with one that needs this very WAL for meta.
    for (round, kills_master) in [false, true].into_iter().enumerate() {
        cluster.shell("put 't', 'wakes', 'f:q', 'v'").await?.success()?;
        let status = cluster.until_journaling(3).await?;
        let live = cluster.shell(&format!("abandon_wal_tail '{}'", status.servers[0].server.log)).await?;
        assert!(live.stderr.contains("has not been found dead"), "{}", live.stderr);

        let writes = [
            format!("put 'safe', 'r', 'f:{round}', 'v', {{DURABILITY => 'SYNC_WAL'}}"),
            format!("put 't', 'r', 'f:{round}', 'v', {{DURABILITY => 'BUCKET'}}"),
        ];
        cluster.shell(&writes[round]).await?.success()?;
        let doomed = cluster.addresses("journal").into_iter().chain([server.clone()]);
        for address in doomed.chain(kills_master.then(|| master.clone())) {
            cluster.kill(&address).await?;
        }
        (0..3).try_for_each(|disk| fs::remove_dir_all(cluster.journal_disk(disk)))?;
        restart(&mut cluster, &["journal", "regionserver", "master"][..2 + usize::from(kills_master)]).await?;

        let (wal, said) = until_waiting(&cluster).await?;
        assert!(status.journal_nodes.iter().all(|node| said.contains(&node.to_string())), "{said}");
        cluster.shell(&format!("abandon_wal_tail '{wal}'")).await?.success()?;
        let log = cluster.node(&gateway)?.log()?;
        let is_audited = |line: &str| ["audit", "abandon_wal_tail", &wal].iter().all(|word| line.contains(word));
        assert!(log.lines().any(is_audited), "{log}");
        let row = cluster.client().await?.table(["safe", "t"][round].parse()?).get(Get::new("r")).await?;
        assert_eq!(row.value("f", round.to_string()), Some(&b"v"[..]));
    }
    cluster.discard();
    Ok(())
}

#[tokio::test]
async fn the_disk_of_another_cluster_is_refused() -> Result<()> {
    let mut cluster = Layout { servers: 1, journals: 1, ..journaled() }.start().await?;
    let node = cluster.until("the node", |status| !status.journal_nodes.is_empty()).await?.journal_nodes.pop();
    cluster.kill(&node.context("no node")?.address).await?;
    let mut other = staffad()?;
    other.args(["journal", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--etcd-prefix=/other", "--etcd"]);
    other.args([cluster.etcd.url(), format!("--data={}", cluster.minio.url("other"))]);
    let ended = run(other.arg("--dir").arg(cluster.journal_disk(0)).envs(cluster.minio.environment()), "").await?;
    assert!(ended.stderr.contains("it holds the journal of cluster"), "{}", ended.stderr);
    assert!(ended.success().is_err());
    cluster.discard();
    Ok(())
}
