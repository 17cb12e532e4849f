//! A second cluster, which is the first one's peer and has the first as its own. The faults are in the first, and between the two.

mod link;
mod traffic;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use staffa_client::Client;
use staffa_model::{AdminCommand, Peer, PeerConfig, Result, Row, Scan, TableName, TableSchema};
use tokio::time::{Instant, sleep};

pub use self::link::Link;
use self::traffic::{DROPPED, SHARED, Side};
use crate::checks::Verdict;
use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::workload::{main_table, table_name};
use crate::world::{State, World};

const PEER: &str = "other";
/// A call that was lost in the last fault takes a minute to time out.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(180);

pub struct Sites {
    first: Arc<Cluster>,
    second: Arc<Cluster>,
    /// The rows of [`DROPPED`] whose writes have been acknowledged.
    dropped_rows: parking_lot::Mutex<BTreeSet<String>>,
}

impl Sites {
    /// The main table goes one way, and so does one that is dropped and made again. A third goes both ways.
    pub async fn connect(first: &Arc<Cluster>) -> Result<Self> {
        let world = World::new(first.world.number(0..=u64::MAX));
        let second = Cluster::start(world.clone(), Plan::quiet(&world, 2 << 20));
        first.peer_link.connect(&first.world, Side::Second, second.operator());
        second.peer_link.connect(&first.world, Side::First, first.client(0, false));

        let admin = first.operator().admin();
        admin.execute(add_peer(PeerConfig::new("second"))?).await?;
        for table in [SHARED, DROPPED] {
            admin.create_table(schema(table)?).await?;
        }
        for table in [main_table(), table_name(SHARED), table_name(DROPPED)] {
            admin.execute(AdminCommand::EnableTableReplication { table }).await?;
        }
        let mut back = PeerConfig::new("first");
        back.replicates_all = false;
        back.add_table(table_name(SHARED), &[]);
        second.operator().admin().execute(add_peer(back)?).await?;
        Ok(Self { first: first.clone(), second, dropped_rows: Default::default() })
    }

    pub async fn run_until(&self, end: Instant) {
        let (first, world) = (&self.first, &self.first.world);
        let (near, far) = (first.client(0, false), self.second.operator());
        tokio::join!(
            traffic::write_shared(world, &near, Side::First, end),
            traffic::write_shared(world, &far, Side::Second, end),
            traffic::write_and_drop(first, &near, &self.dropped_rows, end),
            traffic::pause_peer(first, end),
            first.peer_link.cause_faults(end),
            self.second.peer_link.cause_faults(end),
        );
    }

    /// For when the faults are over. The second site is then shut down.
    pub async fn check(self) -> Verdict {
        let (near, started) = (self.first.operator(), Instant::now());
        while let Err(problem) = self.compare().await {
            if started.elapsed() > TIME_TO_CATCH_UP {
                let status =
                    near.admin().list_peers().await.map(|peers| Vec::from_iter(peers.into_iter().map(|it| it.tables)));
                return Err(format!("{problem}, with replication at {status:?}"));
            }
            sleep(Duration::from_secs(2)).await;
        }
        self.first.world.count("comparisons with a peer");
        let removed = near.admin().execute(AdminCommand::RemovePeer { id: PEER.into() }).await;
        self.second.hosts().into_iter().for_each(|host| self.second.node(host).process.set(State::Dead));
        self.first.peer_link.disconnect();
        self.second.peer_link.disconnect();
        removed.map_err(|error| format!("cannot remove the peer: {error}"))
    }

    async fn compare(&self) -> Verdict {
        let (near, far) = (self.first.operator(), self.second.operator());
        let enable = AdminCommand::SetPeerEnabled { id: PEER.into(), enabled: true };
        near.admin().execute(enable).await.map_err(|error| format!("cannot enable the peer: {error}"))?;
        for table in [main_table(), table_name(SHARED)] {
            let (ours, theirs) = (rows(&near, &table).await?, rows(&far, &table).await?);
            let lacking = |one: &[Row], other: &[Row]| one.iter().find(|row| !other.contains(row)).cloned();
            if let Some(row) = (ours != theirs).then(|| lacking(&ours, &theirs).or(lacking(&theirs, &ours))) {
                return Err(format!("only one site's {table} has {row:.300?}"));
            }
        }
        let kept: BTreeSet<_> =
            rows(&far, &table_name(DROPPED)).await?.iter().map(|row| row.key().escape_ascii().to_string()).collect();
        match self.dropped_rows.lock().difference(&kept).next() {
            Some(row) => Err(format!("the peer lacks row {row} of a table that was disabled or dropped")),
            None => Ok(()),
        }
    }
}

fn schema(table: &str) -> Result<TableSchema> {
    TableSchema::new(table_name(table)).with_family("a", &[("REPLICATION_SCOPE", "1")])
}

fn add_peer(config: PeerConfig) -> Result<AdminCommand> {
    Peer::new(PEER, config, true).map(AdminCommand::AddPeer)
}

/// In the families that are replicated.
async fn rows(client: &Client, table: &TableName) -> std::result::Result<Vec<Row>, String> {
    let scan = if *table == main_table() { Scan::all().family("a").family("b") } else { Scan::all() };
    client.table(table.clone()).scan(scan).collect().await.map_err(|error| format!("cannot scan {table}: {error}"))
}
