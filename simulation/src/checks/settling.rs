//! What a cluster must come to by itself once faults stop.

use std::collections::BTreeSet;
use std::time::Duration;

use staffa_bucket::Path;
use staffa_client::AdminClient;
use staffa_model::{AdminCommand, Error, Mutation, NONCE_LIFETIME, TableState, meta};
use staffa_storage::layout;
use tokio::time::{Instant, sleep};

use super::{Verdict, tiling};
use crate::cluster::Cluster;
use crate::workload;
use crate::world::Host;

/// An order that was lost in the last fault takes half of this to time out.
const TIME_TO_SERVE: Duration = Duration::from_secs(60);
/// Scheduled compactions of meta go on until its nonces have expired, and the cleaner can then rest for 200 s.
const TIME_TO_REST: Duration = NONCE_LIFETIME.saturating_add(Duration::from_secs(500));
/// Longer than the master leaves a region alone after moving it, so a balancer that shuffles would show.
const SILENCE: Duration = Duration::from_secs(35);

/// Waits until every region is served where meta and its manifest say, and nothing is left half done.
pub async fn serves_again(cluster: &Cluster) -> Verdict {
    let (admin, started) = (cluster.operator().with_timeout(Duration::from_secs(5)).admin(), Instant::now());
    loop {
        match is_serving(cluster, &admin).await {
            Err(_) if started.elapsed() < TIME_TO_SERVE => sleep(Duration::from_secs(1)).await,
            verdict => return verdict.map_err(|problem| format!("{TIME_TO_SERVE:?} after the last fault, {problem}")),
        }
    }
}

async fn is_serving(cluster: &Cluster, admin: &AdminClient) -> Verdict {
    let unanswered = |error: Error| format!("the master does not answer: {error}");
    let status = admin.cluster_status().await.map_err(unanswered)?;
    if status.servers.len() != cluster.plan.servers {
        return Err(format!("the master has {} of {} servers", status.servers.len(), cluster.plan.servers));
    }
    if !(status.regions_in_transition.is_empty() && status.procedures.is_empty() && status.dead_servers.is_empty()) {
        let (regions, procedures, dead) = (status.regions_in_transition, status.procedures, status.dead_servers);
        return Err(format!("work is left: {regions:?}, {procedures:?}, dead servers {dead:?}"));
    }
    let (mut listed, mut assigned) = (BTreeSet::new(), BTreeSet::new());
    for table in admin.list_tables(None).await.map_err(unanswered)?.into_iter().chain(meta::table()) {
        let name = table.schema.name();
        let regions = admin.list_regions(name).await.map_err(unanswered)?;
        tiling::check(regions.iter().map(|location| &location.region.range)).map_err(|gap| format!("{name}: {gap}"))?;
        listed.extend(regions.iter().map(|location| location.region.id));
        match table.state {
            TableState::Enabled => {
                assigned.extend(regions.into_iter().map(|at| (at.region.id, at.server.map(|server| server.log))));
            }
            TableState::Disabled => {}
            state => return Err(format!("table {name} is {state:?}")),
        }
    }
    let served =
        status.servers.iter().flat_map(|load| load.regions.iter().map(|at| (at.region.id, Some(load.server.log))));
    let manifests = cluster.audit.manifests();
    let owned =
        manifests.iter().map(|(&region, manifest)| (region, manifest.owner())).filter(|(_, owner)| owner.is_some());
    for (by, regions) in [("the servers", served.collect::<BTreeSet<_>>()), ("the manifests", owned.collect())] {
        if regions != assigned {
            return Err(format!("meta and {by} differ on {:?}", &regions ^ &assigned));
        }
    }
    let kept = manifests.iter().filter(|(_, manifest)| !manifest.is_retired() || manifest.file_ids().next().is_some());
    match &kept.map(|(&region, _)| region).collect::<BTreeSet<_>>() ^ &listed {
        odd if odd.is_empty() => Ok(()),
        odd => Err(format!("regions {odd:?} have a manifest and no place in meta, or the reverse")),
    }
}

/// Waits until the bucket holds no garbage and gets no requests, which also means that no region moves. No WAL may then
/// depend on a journal node.
pub async fn comes_to_rest(cluster: &Cluster) -> Verdict {
    falls_silent(cluster, true).await?;
    if !leftovers(cluster).is_empty() {
        // An idle cluster does not look at the bucket, so what lands after the cleaner's pass waits for the next.
        cluster.world.count("runs with late garbage");
        let (operator, table) = (cluster.operator(), workload::main_table());
        let failed = |error: Error| format!("a request failed with no fault: {error}");
        operator.table(table.clone()).mutate(Mutation::new("~").put("a", "v", "")).await.map_err(failed)?;
        operator.admin().execute(AdminCommand::Flush { table: table.clone() }).await.map_err(failed)?;
        let compact = AdminCommand::Compact { table, family: None, major: true, wait: true };
        operator.admin().execute(compact).await.map_err(failed)?;
        falls_silent(cluster, false).await?;
    }
    is_serving(cluster, &cluster.operator().admin()).await.map_err(|problem| format!("at rest, {problem}"))
}

async fn falls_silent(cluster: &Cluster, allows_strays: bool) -> Verdict {
    let (admin, started) = (cluster.operator().admin(), Instant::now());
    loop {
        let snapshots = admin.list_snapshots().await.map_err(|error| format!("the master does not answer: {error}"))?;
        *cluster.audit.listed_snapshots.lock() = snapshots.iter().map(|snapshot| snapshot.id).collect();
        match is_at_rest(cluster, allows_strays) {
            Err(_) if started.elapsed() < TIME_TO_REST => sleep(Duration::from_secs(5)).await,
            verdict => return verdict.map_err(|problem| format!("after {TIME_TO_REST:?} with no client, {problem}")),
        }
    }
}

fn is_at_rest(cluster: &Cluster, allows_strays: bool) -> Verdict {
    match leftovers(cluster).into_iter().find(|path| !(allows_strays && cluster.audit.is_stray(path))) {
        Some(path) => Err(format!("{path} is still to be cleaned up")),
        None if !cluster.audit.members.lock().is_empty() => Err("a WAL still has journal members".into()),
        None if cluster.audit.last_request().elapsed() < SILENCE => Err("the cluster still uses the bucket".into()),
        None => Ok(()),
    }
}

/// Garbage, and the WAL manifests of dead servers' WALs that are not done with.
fn leftovers(cluster: &Cluster) -> Vec<Path> {
    let live = (0..cluster.plan.servers).filter_map(|server| *cluster.node(Host::Server(server)).wal.lock()).collect();
    (&cluster.audit.unfinished_wals() - &live)
        .into_iter()
        .map(layout::wal_manifest)
        .chain(cluster.audit.garbage())
        .collect()
}
