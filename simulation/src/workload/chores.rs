//! Administration of the main table while it is in use.

use std::sync::Arc;
use std::time::Duration;

use staffa_client::{AdminClient, Client};
use staffa_model::{AdminCommand, ErrorKind, KeyRange, Result, Scan, SchemaChange, Settings, Switch, meta};
use tokio::time::{Instant, sleep, timeout};

use super::{is_passing, main_table, rows};
use crate::checks::tiling;
use crate::cluster::Cluster;
use crate::plan::SMALL_PIECE_BYTES;
use crate::world::Host;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    SplitAtKey,
    SplitInHalf,
    Merge,
    Move,
    MoveMeta,
    Balance,
    FlipSwitch,
    Decommission,
    Alter,
    Flush,
    Compact,
    /// Checks that the regions in meta tile the key space.
    ReadMeta,
}

impl Chore {
    pub const ALL: &[Self] = &[
        Self::SplitAtKey,
        Self::SplitInHalf,
        Self::Merge,
        Self::Move,
        Self::Move,
        Self::MoveMeta,
        Self::Balance,
        Self::FlipSwitch,
        Self::Decommission,
        Self::Alter,
        Self::Flush,
        Self::Compact,
        Self::ReadMeta,
    ];
}

pub async fn run_until(cluster: Arc<Cluster>, end: Instant) {
    let (world, plan, client) = (&cluster.world, &cluster.plan, cluster.operator());
    while Instant::now() < end {
        sleep(Duration::from_millis(world.number(0..=plan.chore_gap_ms))).await;
        let chore = world.pick(&plan.chores);
        match timeout(PATIENCE, run(&cluster, &client, chore)).await {
            Ok(Ok(())) => world.count("commands"),
            // Another command, or the master, may have been first.
            Ok(Err(error))
                if is_passing(&error)
                    || [ErrorKind::InvalidArgument, ErrorKind::FamilyNotFound].contains(&error.kind())
                    || (plan.has_false_leases && error.kind() == ErrorKind::Corrupt) =>
            {
                tracing::debug!("{chore:?} failed: {error}");
            }
            Ok(Err(error)) => world.violate(format!("{chore:?} failed: {:?}: {error}", error.kind())),
            Err(_) if plan.is_calm => world.violate(format!("{chore:?} took over {PATIENCE:?} with no fault")),
            Err(_) => tracing::debug!("{chore:?} was given up"),
        }
    }
}

async fn run(cluster: &Cluster, client: &Client, chore: Chore) -> Result<()> {
    let (world, admin, table) = (&cluster.world, client.admin(), main_table());
    let regions = admin.list_regions(&table).await?;
    check_tiling(cluster, regions.iter().map(|location| &location.region.range));
    let from = world.below(regions.len());
    let ids: Vec<_> = regions[from..].iter().map(|location| location.region.id).collect();
    let address = cluster.node(Host::Server(world.below(cluster.plan.servers))).address.clone();
    let server = world.chance(0.5).then(|| address.clone());
    let command = match chore {
        Chore::SplitAtKey | Chore::SplitInHalf if regions.len() > 12 => AdminCommand::Merge { regions: ids },
        Chore::SplitAtKey => {
            AdminCommand::Split { table, region: None, key: Some(rows::place(world.below(rows::PLACES)).into()) }
        }
        Chore::SplitInHalf => AdminCommand::Split { table, region: world.chance(0.7).then_some(ids[0]), key: None },
        Chore::Merge => AdminCommand::Merge { regions: ids.into_iter().take(world.pick(&[2, 2, 3])).collect() },
        Chore::Move => AdminCommand::Move { region: ids[0], server },
        Chore::MoveMeta => AdminCommand::Move { region: meta::REGION_ID, server },
        Chore::Balance => AdminCommand::Balance,
        Chore::FlipSwitch => {
            let switch = world.pick(&[Switch::Balance, Switch::Split, Switch::Merge]);
            AdminCommand::SetSwitch { switch, on: world.chance(0.8) }
        }
        Chore::Decommission => {
            let left = execute(&admin, AdminCommand::Decommission { server: address.clone() }).await;
            world.wait(10..=3000).await;
            return execute(&admin, AdminCommand::Recommission { server: address }).await.and(left);
        }
        Chore::Alter => {
            let versions = Settings::from([("VERSIONS".into(), world.number(1..=3).to_string())]);
            let change = world.pick(&[
                SchemaChange::SetFamily { name: "a".into(), settings: versions },
                SchemaChange::SetFamily { name: "x".into(), settings: Settings::new() },
                SchemaChange::DeleteFamily { name: "x".into() },
            ]);
            AdminCommand::AlterTable { table, changes: vec![change] }
        }
        Chore::Flush => AdminCommand::Flush { table: world.pick(&[table, meta::table_name()]) },
        Chore::Compact => {
            AdminCommand::Compact { table, family: None, major: world.chance(0.6), wait: world.chance(0.5) }
        }
        Chore::ReadMeta => return read_meta(cluster, client).await,
    };
    execute(&admin, command).await
}

pub async fn execute(admin: &AdminClient, command: AdminCommand) -> Result<()> {
    tracing::info!("command: {command:?}");
    match admin.execute(command).await {
        // A chore can turn splits and merges off at any time, and no workload needs one to happen.
        Err(error) if error.message().ends_with("switch is off") => Ok(()),
        ended => ended,
    }
}

async fn read_meta(cluster: &Cluster, client: &Client) -> Result<()> {
    let scan = Scan::new(KeyRange::prefix(meta::region_key(&main_table(), b"")));
    let started = Instant::now();
    let rows = client.table(meta::table_name()).scan(scan).collect().await?;
    let regions = rows.iter().map(meta::parse_region).collect::<Result<Vec<_>>>()?;
    // Only one page is sure to be a snapshot, and a page ends after half a second.
    if started.elapsed() < Duration::from_millis(500) && cluster.plan.master.meta_piece_bytes > SMALL_PIECE_BYTES {
        check_tiling(cluster, regions.iter().map(|location| &location.region.range));
    }
    Ok(())
}

fn check_tiling<'a>(cluster: &Cluster, ranges: impl IntoIterator<Item = &'a KeyRange>) {
    tiling::check(ranges).unwrap_or_else(|gap| cluster.world.violate(format!("table {}: {gap}", main_table())));
}
