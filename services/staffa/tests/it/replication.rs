//! Replication between whole databases.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use staffa::{Config, Standalone};
use staffa_api::{PeerConnector, ReplicationSink};
use staffa_bucket::Bucket;
use staffa_bucket::faults::FaultyStore;
use staffa_client::{
    AdminCommand, ChangeSelection, ChangeStart, Client, ErrorKind, Grant, Identity, Mutation, Peer, PeerConfig, Rights,
    Row, Scan, SchemaChange, Scope, Table, TableReplication,
};
use staffa_env::{Env, SimulatedClock};
use staffa_model::Caller;
use staffa_replication::StaffaSink;

use crate::bulk_loads::cells;
use crate::harness::{START_MS, authorizer_of, client_of, create, name, pass, put};

const MAX_LAG: u64 = 600;
const SCOPED: &[(&str, &str)] = &[("REPLICATION_SCOPE", "1"), ("VERSIONS", "3")];

/// The sites that can be reached, by cluster key.
#[derive(Default)]
struct Network(Mutex<BTreeMap<String, Client>>);

impl fmt::Debug for Network {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Network")
    }
}

#[async_trait]
impl PeerConnector for Network {
    async fn connect(&self, peer: &Peer) -> staffa_client::Result<Arc<dyn ReplicationSink>> {
        let client = self.0.lock().unwrap().get(&peer.config.cluster_key).cloned();
        Ok(Arc::new(StaffaSink::new(client.ok_or_else(|| ErrorKind::Unavailable.error("nothing is there"))?).await?))
    }
}

struct Site {
    key: &'static str,
    network: Arc<Network>,
    store: Arc<FaultyStore>,
    bucket: Bucket,
    database: Standalone,
}

async fn start(key: &str, network: &Arc<Network>, bucket: &Bucket) -> Standalone {
    let config = Config::new(64 << 20);
    let mut master = staffa_master::Config::new(config.lease);
    master.replication.connector = Some(network.clone());
    (master.replication.max_lag, master.replication.margin) = (Duration::from_secs(MAX_LAG), Duration::from_secs(60));
    let database = Standalone::start_with_master(config, master, bucket.clone(), key).await.unwrap();
    network.0.lock().unwrap().insert(key.into(), database.client());
    database
}

/// They are called `a`, `b` and `c`, and each has the table `t`.
async fn sites<const N: usize>() -> [Site; N] {
    let (network, mut sites) = (Arc::<Network>::default(), Vec::new());
    for (seed, key) in (0..).zip(["a", "b", "c"]).take(N) {
        let store = FaultyStore::in_memory(seed);
        let bucket = Bucket::new(store.clone(), Env::seeded(SimulatedClock::starting_at(START_MS), seed));
        let database = start(key, &network, &bucket).await;
        database.client().admin().execute(create("t", SCOPED, &["m"])).await.unwrap();
        sites.push(Site { key, network: network.clone(), store, bucket, database });
    }
    sites.try_into().ok().unwrap()
}

fn add_peer(key: &str) -> AdminCommand {
    AdminCommand::AddPeer(Peer::new(key, PeerConfig::new(key), true).unwrap())
}

fn set_peer(id: &str, enabled: bool) -> AdminCommand {
    AdminCommand::SetPeerEnabled { id: id.into(), enabled }
}

fn set_family(table: &str, family: &'static str, scope: &str) -> AdminCommand {
    let settings = [("REPLICATION_SCOPE".into(), scope.into())].into();
    AdminCommand::AlterTable {
        table: name(table),
        changes: vec![SchemaChange::SetFamily { name: family.into(), settings }],
    }
}

impl Site {
    async fn run(&self, command: AdminCommand) -> staffa_client::Result<()> {
        self.database.client().admin().execute(command).await
    }

    fn table(&self, table: &str) -> Table {
        self.database.client().table(name(table))
    }

    async fn rows(&self, table: &str) -> Vec<Row> {
        self.table(table).scan(Scan::all().versions(9)).collect().await.unwrap()
    }

    /// Each row's key, with its families.
    async fn outline(&self, table: &str) -> String {
        let row = |row: &Row| {
            [row.key()].into_iter().chain(row.cells().map(|cell| cell.family)).collect::<Vec<_>>().join(&b':')
        };
        String::from_utf8(self.rows(table).await.iter().map(row).collect::<Vec<_>>().join(&b' ')).unwrap()
    }

    /// For the first peer.
    async fn status(&self, table: &str) -> TableReplication {
        let mut tables = self.database.client().admin().list_peers().await.unwrap().remove(0).tables.into_iter();
        tables.find(|status| status.table == name(table)).unwrap()
    }

    async fn history_bytes(&self) -> u64 {
        let servers = self.database.client().admin().cluster_status().await.unwrap().servers;
        servers.iter().flat_map(|server| &server.regions).map(|load| load.history_bytes).sum()
    }

    async fn crash(&mut self) {
        self.database.abort().await;
        self.database = start(self.key, &self.network, &self.bucket).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_gets_the_later_writes_of_the_families_that_it_is_to_get() -> Result<()> {
    let [a, b] = sites().await;
    let history = SchemaChange::SetTable { settings: [("HISTORY".into(), "600".into())].into() };
    a.run(AdminCommand::AlterTable { table: name("t"), changes: vec![history] }).await?;
    for site in [&a, &b] {
        site.run(set_family("t", "g", "0")).await?;
    }
    let write = async |row: &'static str| a.table("t").mutate(put(row).put("g", "q", "v")).await.map(drop);
    write("0").await?;
    pass(1).await;
    a.run(add_peer("b")).await?;
    write("1").await?;
    pass(3).await;
    a.run(set_family("t", "g", "1")).await?;
    write("2").await?;
    pass(3).await;
    let mut config = PeerConfig::new("b");
    config.add_table(name("t"), &["f".into()]);
    a.run(AdminCommand::UpdatePeer { id: "b".into(), config }).await?;
    write("3").await?;
    pass(3).await;
    a.run(AdminCommand::RemovePeer { id: "b".into() }).await?;
    write("4").await?;
    pass(3).await;
    assert_eq!(b.outline("t").await, "1:f 2:f:g 3:g");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_goes_round_three_sites_once() -> Result<()> {
    let sites: [Site; 3] = sites().await;
    for (site, next) in sites.iter().zip(["b", "c", "a"]) {
        site.run(add_peer(next)).await?;
    }
    for site in &sites {
        site.table("t").mutate(Mutation::new(site.key).increment("f", "n", 2)).await?;
        site.table("t").mutate(Mutation::new(site.key).put_at("f", "q", 7, "gone").delete_column("f", "q")).await?;
    }
    sites[0].table("t").bulk_load(&cells(&["x", "y"], 5, "loaded")).await?;
    pass(20).await;
    assert_eq!(sites[0].outline("t").await, "a:f b:f c:f x:f y:f");
    for (site, shipped_rows) in sites.iter().zip([6, 6, 4]) {
        assert_eq!(
            (site.rows("t").await, site.status("t").await.shipped_rows),
            (sites[0].rows("t").await, shipped_rows)
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_lacks_a_table_or_a_family_stalls_that_table_and_misses_nothing() -> Result<()> {
    let [a, b] = sites().await;
    a.run(add_peer("b")).await?;
    a.run(create("u", SCOPED, &[])).await?;
    a.run(set_family("u", "g", "1")).await?;
    a.table("u").mutate(put("1").put("g", "q", "v")).await?;
    a.table("t").mutate(put("2")).await?;
    for (cause, mend) in
        [("table u does not exist", create("u", SCOPED, &[])), ("family 'g'", set_family("u", "g", "0"))]
    {
        pass(60).await;
        let (stalled, other) = (a.status("u").await, a.status("t").await);
        assert!(
            stalled.failure.as_ref().is_some_and(|it| it.contains(cause)) && stalled.lag_ms >= 60_000,
            "{stalled:?}"
        );
        assert!(other.failure.is_none() && other.lag_ms < 3000 && other.shipped_rows == 1, "{other:?}");
        b.run(mend).await?;
    }
    pass(10).await;
    assert_eq!((b.outline("u").await.as_str(), a.status("u").await.failure), ("1:f:g", None));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn writes_are_kept_for_a_peer_up_to_the_limit_and_past_it_none_is_skipped() -> Result<()> {
    let [mut a, b] = sites().await;
    a.run(add_peer("b")).await?;
    for (seconds, first, last) in [(MAX_LAG - 30, "a", "b"), (2 * MAX_LAG, "c", "d")] {
        a.run(set_peer("b", false)).await?;
        a.table("t").mutate(put(first)).await?;
        pass(seconds).await;
        a.crash().await;
        a.table("t").mutate(put(last)).await?;
        a.run(set_peer("b", true)).await?;
        pass(10).await;
        assert_eq!(b.outline("t").await, "a:f b:f");
    }
    let failure = a.status("t").await.failure.unwrap();
    assert!(failure.contains("no longer kept") && failure.contains("begins at"), "{failure}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn nothing_is_kept_once_the_peers_have_it_and_an_idle_peer_costs_no_request() -> Result<()> {
    let [a, b] = sites().await;
    let changes =
        async || a.table("t").changes(ChangeSelection::default(), &ChangeStart::Earliest, false)?.next().await;
    assert_eq!(changes().await.unwrap_err().kind(), ErrorKind::OutsideHistory);
    a.run(add_peer("b")).await?;
    a.table("t").mutate(put("a")).await?;
    pass(30).await;
    assert!(a.history_bytes().await > 0);
    pass(120).await;
    assert_eq!(a.history_bytes().await, 0);
    for command in [set_peer("b", true), AdminCommand::DisableTable { table: name("t") }] {
        a.run(command).await?;
        pass(100).await;
        // A standalone server renews its lease in the bucket, with or without a peer.
        let before = [a.store.requests(), b.store.requests()];
        pass(200).await;
        assert!((a.store.requests() - before[0]).abs_diff(b.store.requests() - before[1]) <= 1);
        assert!(a.status("t").await.lag_ms < 3000);
    }
    a.run(AdminCommand::EnableTable { table: name("t") }).await?;
    a.run(AdminCommand::RemovePeer { id: "b".into() }).await?;
    assert_eq!(changes().await.unwrap_err().kind(), ErrorKind::OutsideHistory);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_truncated_dropped_and_made_again_ships_all_its_writes_in_order() -> Result<()> {
    let [a, b] = sites().await;
    a.run(add_peer("b")).await?;
    a.run(set_peer("b", false)).await?;
    let write =
        async |row: &'static str| a.table("t").batch([put(row), Mutation::new("z").put_at("f", "q", 1, row)]).await;
    write("1").await?;
    a.run(AdminCommand::TruncateTable { table: name("t"), preserve_splits: false }).await?;
    write("2").await?;
    a.run(AdminCommand::DisableTable { table: name("t") }).await?;
    a.run(AdminCommand::DropTable { table: name("t") }).await?;
    a.run(create("t", SCOPED, &[])).await?;
    write("3").await?;
    a.run(AdminCommand::DisableTable { table: name("t") }).await?;
    pass(200).await;
    a.run(set_peer("b", true)).await?;
    pass(30).await;
    assert_eq!(b.outline("t").await, "1:f 2:f 3:f z:f");
    assert_eq!(b.rows("t").await[3].value("f", "q"), Some(&b"3"[..]));
    assert_eq!(a.database.client().admin().list_snapshots().await?, []);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_table_that_was_disabled_before_the_peer_came_is_not_behind() -> Result<()> {
    let [a, b] = sites().await;
    a.run(AdminCommand::DisableTable { table: name("t") }).await?;
    a.run(add_peer("b")).await?;
    pass(200).await;
    let status = a.status("t").await;
    assert!(status.failure.is_none() && status.lag_ms < 3000, "{status:?}");
    a.run(AdminCommand::TruncateTable { table: name("t"), preserve_splits: true }).await?;
    a.table("t").mutate(put("a")).await?;
    pass(3).await;
    assert_eq!(b.outline("t").await, "a:f");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_table_stays_replicated_when_a_snapshot_from_before_is_restored() -> Result<()> {
    let [a, b] = sites().await;
    a.run(set_family("t", "f", "0")).await?;
    a.run(AdminCommand::Snapshot { table: name("t"), name: "s".parse()? }).await?;
    a.run(AdminCommand::AddPeer(Peer::new("b", PeerConfig::new("b"), false)?)).await?;
    a.run(set_family("t", "f", "1")).await?;
    a.table("t").mutate(put("1")).await?;
    a.run(AdminCommand::DisableTable { table: name("t") }).await?;
    a.run(AdminCommand::RestoreSnapshot { name: "s".parse()? }).await?;
    a.run(AdminCommand::EnableTable { table: name("t") }).await?;
    a.table("t").mutate(put("2")).await?;
    a.run(set_peer("b", true)).await?;
    pass(3).await;
    assert_eq!(b.outline("t").await, "1:f 2:f");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dropped_tables_lost_history_stalls_its_successor_until_its_replication_is_begun_again() -> Result<()> {
    let [a, b] = sites().await;
    a.run(AdminCommand::AddPeer(Peer::new("b", PeerConfig::new("b"), false)?)).await?;
    a.table("t").mutate(put("1")).await?;
    a.run(AdminCommand::DisableTable { table: name("t") }).await?;
    a.run(AdminCommand::DropTable { table: name("t") }).await?;
    a.run(create("t", SCOPED, &[])).await?;
    pass(2 * MAX_LAG).await;
    a.run(set_peer("b", true)).await?;
    a.table("t").mutate(put("2")).await?;
    pass(3).await;
    assert!(a.status("t").await.failure.unwrap().contains("no longer kept"));
    for scope in ["0", "1"] {
        a.run(set_family("t", "f", scope)).await?;
    }
    a.table("t").mutate(put("3")).await?;
    pass(3).await;
    assert_eq!(b.outline("t").await, "3:f");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_idle_tables_hold_none_up_and_a_higher_bandwidth_counts_at_once() -> Result<()> {
    let [mut a, b] = sites().await;
    for table in 0..40 {
        a.run(create(&format!("idle{table}"), SCOPED, &[])).await?;
    }
    let mut config = PeerConfig::new("b");
    config.bandwidth = 1;
    a.run(AdminCommand::AddPeer(Peer::new("b", config, true)?)).await?;
    pass(60).await;
    a.crash().await;
    for row in ["1", "2"] {
        a.table("t").mutate(put(row)).await?;
        pass(3).await;
        assert_eq!(b.outline("t").await, "1:f");
    }
    a.run(AdminCommand::UpdatePeer { id: "b".into(), config: PeerConfig::new("b") }).await?;
    pass(1).await;
    assert_eq!(b.outline("t").await, "1:f 2:f");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_site_that_returns_with_an_old_write_brings_back_no_deleted_row() -> Result<()> {
    let [a, b] = sites().await;
    for (site, other) in [(&a, "b"), (&b, "a")] {
        site.run(AdminCommand::AddPeer(Peer::new(other, PeerConfig::new(other), false)?)).await?;
    }
    a.table("t").mutate(put("r")).await?;
    pass(1).await;
    b.table("t").batch([put("r"), Mutation::new("r").delete_row()]).await?;
    let raw_rows_after_compaction = async || {
        b.run(AdminCommand::Flush { table: name("t") }).await?;
        b.run(AdminCommand::Compact { table: name("t"), family: None, major: true, wait: true }).await?;
        b.table("t").count(Scan::all().raw()).await
    };
    pass(200).await;
    assert_eq!(raw_rows_after_compaction().await?, 1);
    tokio::try_join!(a.run(set_peer("b", true)), b.run(set_peer("a", true)))?;
    pass(MAX_LAG).await;
    assert_eq!((a.outline("t").await + &b.outline("t").await, raw_rows_after_compaction().await?), (String::new(), 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_backlogs_share_a_peers_bandwidth() -> Result<()> {
    let [a, b] = sites().await;
    let mut config = PeerConfig::new("b");
    config.bandwidth = 100_000;
    a.run(AdminCommand::AddPeer(Peer::new("b", config, false)?)).await?;
    let tables = ["t0", "t1", "t2", "t3", "t4", "t5"];
    for table in tables {
        a.run(create(table, &[], &["5"])).await?;
        a.run(AdminCommand::EnableTableReplication { table: name(table) }).await?;
        a.table(table)
            .batch((0..200).map(|row| Mutation::new(format!("{}", row * 5)).put("f", "q", vec![0; 10_000])))
            .await?;
    }
    assert_eq!(b.database.client().admin().list_regions(&name("t0")).await?.len(), 2);
    a.run(set_peer("b", true)).await?;
    for (seconds, is_done) in [(90, false), (40, true)] {
        pass(seconds).await;
        let mut rows = 0;
        for table in tables {
            rows += b.table(table).count(Scan::all()).await?;
        }
        assert_eq!(rows == 1200, is_done, "{rows}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_peer_must_be_another_cluster_that_answers_and_only_an_administrator_sees_it() -> Result<()> {
    let [a, _b] = sites().await;
    for (key, cause) in [("a", "its own peer"), ("c", "nothing is there")] {
        let error = a.run(add_peer(key)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains(cause), "{error}");
    }
    a.run(AdminCommand::AddPeer(Peer::new("c", PeerConfig::new("c"), false)?)).await?;
    assert!(a.run(add_peer("c")).await.unwrap_err().message().contains("already exists"));
    assert!(a.run(AdminCommand::UpdatePeer { id: "c".into(), config: PeerConfig::new("b") }).await.is_err());

    let grant = Grant::new("owner", Scope::Namespace("default".into()), Rights::ALL)?;
    a.run(AdminCommand::Grant { grant, replace: false }).await?;
    let owner = Caller::User(Identity::new("owner", Vec::new())?.into());
    let owner = client_of(&a.database, &authorizer_of(&a.database), owner).admin();
    assert_eq!(owner.execute(add_peer("b")).await.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(owner.list_peers().await.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(owner.cluster_status().await?.peers, []);
    Ok(())
}
