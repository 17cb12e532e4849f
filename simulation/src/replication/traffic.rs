//! What users do to the replicated tables other than the main one, and to the peer.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use staffa_client::Client;
use staffa_model::{AdminCommand, Mutation, Result};
use tokio::time::{Instant, timeout_at};

use super::{PEER, schema};
use crate::cluster::Cluster;
use crate::workload::table_name;
use crate::world::World;

/// Both sites write to it.
pub const SHARED: &str = "shared";
/// It is disabled, dropped and made again while its writes wait.
pub const DROPPED: &str = "dropped";

#[derive(Clone, Copy)]
pub enum Side {
    First,
    Second,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::First => "first",
            Self::Second => "second",
        }
    }
}

/// Each site has rows of its own, since two writes of one column in one millisecond can end either way.
pub async fn write_shared(world: &World, client: &Client, side: Side, end: Instant) {
    let table = client.table(table_name(SHARED));
    while Instant::now() < end {
        let row = Mutation::new(format!("{} {}", world.below(10), side.name()));
        let write = if world.chance(0.2) { row.delete_row() } else { row.put("a", "by", side.name()) };
        let _or_it_is_in_doubt = table.mutate(write).await;
        world.wait(10..=1000).await;
    }
}

pub async fn write_and_drop(cluster: &Cluster, client: &Client, written: &Mutex<BTreeSet<String>>, end: Instant) {
    let (world, admin, table) = (&cluster.world, client.admin(), client.table(table_name(DROPPED)));
    let live = async || -> Result<()> {
        loop {
            for _ in 0..world.number(1..=5) {
                let row = world.tick().to_string();
                table.mutate(Mutation::new(row.clone()).put("a", "v", "")).await?;
                written.lock().insert(row);
            }
            let name = || table.name().clone();
            admin.execute(AdminCommand::DisableTable { table: name() }).await?;
            world.wait(10..=5000).await;
            if world.chance(0.5) {
                admin.execute(AdminCommand::EnableTable { table: name() }).await?;
                continue;
            }
            admin.execute(AdminCommand::DropTable { table: name() }).await?;
            world.count("replicated tables dropped");
            admin.create_table(schema(DROPPED)?).await?;
        }
    };
    // After a failure, a command may still land, so the table is left as it is.
    let _failed_or_over = timeout_at(end, live()).await;
}

pub async fn pause_peer(cluster: &Cluster, end: Instant) {
    let (world, admin) = (&cluster.world, cluster.operator().admin());
    let pause = async {
        loop {
            world.wait(1000..=30_000).await;
            let _either_way =
                admin.execute(AdminCommand::SetPeerEnabled { id: PEER.into(), enabled: world.chance(0.6) }).await;
        }
    };
    let _over: std::result::Result<(), _> = timeout_at(end, pause).await;
}
