//! Replication between real processes. `make e2e-replication` adds real HBase, and keeps each peer away for five minutes.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, kill_process};
use staffa_client::{
    AdminCommand, ChangeSelection, ChangeStart, Client, Edit, Grant, Identity, Mutation, Rights, Scan, Scope, Table,
};
use staffa_e2e::hbase::{real_hbase, steps};
use staffa_e2e::{Cluster, Layout, Pki, Server, Signal, repository, run};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

const CREATE: &str = "create 'both', {NAME => 'f', VERSIONS => 3}, {NAME => 'g', VERSIONS => 3}, SPLITS => ['5']";

fn time_away() -> Result<Duration> {
    Ok(Duration::from_secs(std::env::var("AWAY_SECONDS").map_or(Ok(3), |seconds| seconds.parse())?))
}

/// Writes of every kind to rows that end with one letter, until it is stopped.
struct Writer(watch::Sender<()>, JoinHandle<u64>);

impl Writer {
    fn start(table: Table, letter: char) -> Self {
        let (stop, stopped) = watch::channel(());
        let write = async move {
            let (mut random, mut written) = (fastrand::Rng::with_seed(letter as u64), 0);
            while stopped.has_changed().is_ok() {
                let writes = Vec::from_iter((0..20).map(|_| Self::write(&mut random, letter)));
                // Its own site is killed too.
                written += table.batch(writes).await.map_or(0, |outcomes| outcomes.iter().flatten().count() as u64);
                sleep(Duration::from_millis(20)).await;
            }
            written
        };
        Self(stop, tokio::spawn(write))
    }

    fn write(random: &mut fastrand::Rng, letter: char) -> Mutation {
        let (row, value) = (Mutation::new(format!("{:03}{letter}", random.u32(..1000))), random.u64(..).to_string());
        let (family, qualifier, ttl_ms) = ("g".into(), "ttl".into(), Some(86_400_000));
        match random.u32(..20) {
            0 => row.delete_row(),
            1 => row.delete_family("g"),
            2 => row.delete_column("f", "q").put("g", "q", value),
            3..6 => row.increment("f", "n", 1),
            6 => row.edit(Edit::Put { family, qualifier, value: value.into(), timestamp: None, ttl_ms }),
            _ => row.put("f", "q", value.clone()).put("g", "q", value),
        }
    }

    async fn stop(self) -> Result<()> {
        drop(self.0);
        let written = self.1.await?;
        println!("{written} writes were acknowledged");
        ensure!(written > 200);
        Ok(())
    }
}

/// Until its peer has every write so far. Returns the rows that it has shipped.
pub async fn wait_until_shipped(source: &Client) -> Result<u64> {
    let (now_ms, started) = (staffa_env::Env::system()?.now_ms(), Instant::now());
    loop {
        let tables = source.admin().list_peers().await?.remove(0).tables;
        if tables.iter().all(|table| table.watermark_ms >= now_ms) {
            return Ok(tables.iter().map(|table| table.shipped_rows).sum());
        }
        ensure!(started.elapsed() < Duration::from_secs(180), "replication is at {tables:?}");
        sleep(Duration::from_millis(100)).await;
    }
}

async fn until_status_has(cluster: &Cluster, text: &str) -> Result<()> {
    let started = Instant::now();
    loop {
        let status = cluster.shell("status 'replication'").await?.success()?;
        if status.contains(text) {
            return Ok(());
        }
        ensure!(started.elapsed() < Duration::from_secs(120), "{status}");
        sleep(Duration::from_secs(1)).await;
    }
}

/// Splits, and kills a region server and the active master. It leaves the master's successor.
async fn upset(cluster: &mut Cluster) -> Result<()> {
    let admin = cluster.client().await?.admin();
    for key in ["25", "75"] {
        sleep(Duration::from_secs(1)).await;
        admin.execute(AdminCommand::Split { table: "both".parse()?, region: None, key: Some(key.into()) }).await?;
    }
    let server = cluster.server_of("both").await?.address;
    cluster.kill(&server).await?;
    cluster.kill(&admin.cluster_status().await?.master).await?;
    cluster.until_settled(1).await.map(drop)
}

/// The writes that have come from the peer must all be the peer's own.
async fn assert_no_loop(table: &Table, own_letter: u8) -> Result<()> {
    let (mut changes, mut arrived) = (table.changes(ChangeSelection::default(), &ChangeStart::Earliest, false)?, 0);
    while let Some(batch) = changes.next().await? {
        for change in batch.changes.iter().filter(|change| !change.origins.is_empty()) {
            assert!(change.origins.len() == 1 && change.rows[0].key().last() != Some(&own_letter), "{change:?}");
            arrived += 1;
        }
    }
    assert!(arrived > 100);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn two_clusters_replicate_both_ways_through_crashes_splits_and_an_absence() -> Result<()> {
    let layout = || Layout { servers: 2, server_flags: vec!["--flush-size", "256KiB"], ..Layout::default() }.start();
    let (mut one, mut other) = tokio::try_join!(layout(), layout())?;
    let add_peer = |to: &Cluster| anyhow::Ok(format!("add_peer 'site', CLUSTER_KEY => 'staffa://{}'", to.gateway()?));
    one.shell(&format!("{CREATE}\n{}\nenable_table_replication 'both'", add_peer(&other)?)).await?.success()?;
    other.shell(&format!("{}\nenable_table_replication 'both'", add_peer(&one)?)).await?.success()?;
    let clients = [one.client().await?, other.client().await?];
    let tables = clients.each_ref().map(|client| client.table("both".parse().unwrap()));
    let writers = [Writer::start(tables[0].clone(), 'a'), Writer::start(tables[1].clone(), 'b')];
    tokio::try_join!(upset(&mut one), upset(&mut other))?;

    let gateway = other.gateway()?.to_owned();
    let nodes =
        [other.until_settled(1).await?.servers.remove(0).server.address, other.addresses("master").remove(0), gateway];
    other.kill_all().await?;
    sleep(time_away()?).await;
    until_status_has(&one, "stalled: ").await?;
    let master = one.until_settled(1).await?.master;
    let metrics = one.node(&master)?.http_get("/metrics").await?.1;
    assert!(metrics.contains("staffa_replication_stalled_tables{peer=\"site\"} 1"), "{metrics}");
    assert!(one.node(&master)?.http_get("/").await?.1.contains("Replication to 1 peer is stalled"));
    for address in nodes {
        other.node(&address)?.restart().await?;
    }
    other.until_settled(1).await?;
    sleep(Duration::from_secs(2)).await;

    for writer in writers {
        writer.stop().await?;
    }
    tokio::try_join!(wait_until_shipped(&clients[0]), wait_until_shipped(&clients[1]))?;
    let scan = Scan::all().versions(3);
    let (ours, theirs) = tokio::try_join!(tables[0].scan(scan.clone()).collect(), tables[1].scan(scan).collect())?;
    assert_eq!(ours.iter().zip(&theirs).find(|(one, other)| one != other), None);
    assert!(ours.len() == theirs.len() && ours.len() > 500);
    tokio::try_join!(assert_no_loop(&tables[0], b'a'), assert_no_loop(&tables[1], b'b'))?;
    one.discard();
    other.discard();
    Ok(())
}

#[tokio::test]
async fn a_secured_peer_is_reached_with_the_credentials_of_its_id() -> Result<()> {
    let (pki, folder) = (Pki::new().await?, TempDir::new()?);
    let source = Server::builder().args(["--peer-credentials".as_ref(), folder.path().as_os_str()]).start().await?;
    let peer = Server::builder().secured(&pki).start().await?;
    let (copy, admin) = (peer.create_table("t").await?, peer.client().await?.admin());
    let token = admin.create_token("site", Identity::new("replicator", Vec::new())?).await?;
    let add_peer = format!("add_peer 'dr', CLUSTER_KEY => 'staffa://{}'", peer.address());
    fs::write(folder.path().join("dr.token"), format!("{}\n", token.reveal()))?;
    assert!(source.shell(&add_peer).await?.stderr.contains("need dr.ca.crt"));
    fs::copy(pki.authority(), folder.path().join("dr.ca.crt"))?;
    let script = format!("{add_peer}\ncreate 't', {{NAME => 'f', REPLICATION_SCOPE => 1}}\nput 't', 'r', 'f:q', 'v'");
    source.shell(&script).await?.success()?;
    let started = Instant::now();
    while !source.shell("status 'replication'").await?.success()?.contains("insufficient permissions") {
        ensure!(started.elapsed() < Duration::from_secs(60), "the missing right is not named");
    }
    let grant = Grant::new("replicator", Scope::Table("t".parse()?), Rights::WRITE)?;
    admin.execute(AdminCommand::Grant { grant, replace: false }).await?;
    assert_eq!((wait_until_shipped(&source.client().await?).await?, copy.count(Scan::all()).await?), (1, 1));
    source.discard();
    peer.discard();
    Ok(())
}

#[tokio::test]
async fn the_shell_changes_what_a_peer_gets_and_hbases_protocol_carries_it() -> Result<()> {
    let (source, peer) = (Server::start().await?, Server::start().await?);
    let key = format!("{}:/hbase", peer.front_end("ZooKeeper")?);
    let script = format!(
        "create 't', 'f', 'g', SPLITS => ['m']
        add_peer 1, CLUSTER_KEY => '{key}', TABLE_CFS => {{'t' => ['f', 'g'], 'ns:u' => []}}, CONFIG => {{'k' => 'v'}}
        enable_table_replication 't'
        remove_peer_tableCFs '1', {{'t' => 'g'}}
        append_peer_namespaces '1', ['x', 'y']
        set_peer_bandwidth '1', 1000000
        add_peer '2', CLUSTER_KEY => 'staffa://127.0.0.1:1', STATE => 'DISABLED'
        set_peer_exclude_tableCFs '2', {{'t' => []}}
        put 't', 'r', 'f:q', 'v'
        put 't', 's', 'g:q', 'v'
        list_peers
        get_peer_config '1'
        list_replicated_tables"
    );
    let printed = source.shell(&script).await?.success()?;
    for line in [
        &format!(" 1 {key}  ENABLED false x;y ns.u;default.t:f 1000000 false\n"),
        " 2 staffa://127.0.0.1:1  DISABLED true  !default.t 0 false\n",
        &format!(" Cluster Key {key}\n k v\n"),
        " t:f GLOBAL\n t:g GLOBAL\n",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    wait_until_shipped(&source.client().await?).await?;
    assert!(peer.shell("scan 't'").await?.success()?.contains("value=v\n1 row(s)"));
    for (command, cause) in [
        ("append_peer_tableCFs '2', {'t' => []}", "first run set_peer_replicate_all with false"),
        ("set_peer_replicate_all '1', true", "first empty"),
        ("remove_peer_tableCFs '1', {'ns:u' => ['f']}", "no family 'f' of ns:u"),
        ("enable_peer '3'", "peer 3 does not exist"),
        ("add_peer 'a-b', CLUSTER_KEY => 'zk'", "letters, digits or _"),
        ("add_peer '3', CLUSTER_KEY => 'http://zk', STATE => 'DISABLED'", "a cluster key is staffa://"),
    ] {
        let refusal = source.shell(command).await?.stderr;
        assert!(refusal.contains(cause), "{refusal}");
    }
    source.discard();
    peer.discard();
    Ok(())
}

async fn signal_hbase(signal: Signal) -> Result<()> {
    let pids = run(Command::new(repository().join("e2e/hbase/real-hbase")).arg("pids"), "").await?.success()?;
    let pid = pids.lines().find_map(|line| line.strip_prefix("master ")).context("HBase does not run")?;
    Ok(kill_process(Pid::from_raw(pid.parse()?).context("no process has id 0")?, signal)?)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make e2e-replication"]
async fn a_cluster_and_real_hbase_replicate_both_ways_through_crashes_splits_and_an_absence() -> Result<()> {
    let (real, layout) =
        (real_hbase()?, Layout { servers: 2, server_flags: vec!["--flush-size", "256KiB"], ..Layout::default() });
    let mut cluster = layout.start().await?;
    let gateway = cluster.gateway()?.to_owned();
    let (quorum, client) = (cluster.node(&gateway)?.front_end("ZooKeeper")?, cluster.client().await?);
    cluster.shell(CREATE).await?.success()?;
    // Java's own Admin, which creates the table on HBase.
    steps(&quorum, &[&format!("peer out {real}:/hbase both"), "replicate both"]).await?;
    steps(&real, &[&format!("peer back {quorum}:/hbase both"), "replicate both"]).await?;
    let table = client.table("both".parse()?);
    let writer = Writer::start(table.clone(), 'a');
    steps(&real, &["edit both 1"]).await?;
    upset(&mut cluster).await?;
    // These overwrite cells at a few timestamps, so only their order decides what is read.
    steps(
        &quorum,
        &["create ordered 0", &format!("peer rest {real}:/hbase ordered"), "replicate ordered", "edit ordered 1"],
    )
    .await?;

    signal_hbase(Signal::STOP).await?;
    let edited = steps(&quorum, &["edit ordered 2", "edit ordered 3"]).await;
    sleep(time_away()?).await;
    signal_hbase(Signal::CONT).await?;
    edited?;
    let lag_ms = client.admin().list_peers().await?[0].lag_ms();
    assert!(u128::from(lag_ms) >= time_away()?.as_millis(), "{lag_ms}");
    steps(&real, &["wide both 1"]).await?;
    writer.stop().await?;

    let (started, mut sides) = (Instant::now(), [String::new(), "unread".into()]);
    while sides[0] != sides[1] && started.elapsed() < Duration::from_secs(300) {
        sides = [steps(&real, &["cells both ordered"]).await?, steps(&quorum, &["cells both ordered"]).await?];
    }
    crate::move_in::assert_same(&sides[0], &sides[1]);
    println!("{} cells are equal", sides[0].lines().count());
    assert_no_loop(&table, b'a').await?;

    cluster
        .shell("alter 'both', {NAME => 'h', REPLICATION_SCOPE => 1}\nput 'both', 'r', 'h:q', 'v'")
        .await?
        .success()?;
    until_status_has(&cluster, "family h does not exist").await?;
    steps(&real, &["unpeer back"]).await?;
    cluster.discard();
    Ok(())
}
