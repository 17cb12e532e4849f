//! Takes a command from its table's lock to the end of its procedure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use staffa_model::{
    AdminCommand, Caller, ClusterVersion, Durability, Error, ErrorKind, Result, SchemaChange, TableName, TableSchema,
    meta,
};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit};

use super::executor::Executor;
use super::split_merge::{self, SplitOrMerge};
use super::{commands, history, namespaces, peers, policy};
use crate::catalog::{Catalog, Change};
use crate::leadership::is_transient;

/// Once it has the lock, it goes on even if the caller stops waiting. `permit` is held until then.
pub async fn submit(
    executor: &Arc<Executor>,
    command: &AdminCommand,
    caller: &Caller,
    nonce: Option<u128>,
    permit: OwnedSemaphorePermit,
) -> Result<()> {
    let table = table_to_lock(&executor.catalog.read(), command);
    let source = if let AdminCommand::CloneTable { source, .. } = command { source } else { &table };
    let mut locks = BTreeMap::new();
    // In order of name, so that two clones cannot wait for each other.
    for table in BTreeSet::from([source, &table]) {
        locks.insert(table.clone(), executor.locks.of(table).lock_owned().await);
    }
    let (owned, command, caller) = (executor.clone(), command.clone(), caller.clone());
    let work = async move {
        let _held = (permit, locks.remove(&table));
        run(&owned, &table, &command, &caller, nonce, locks.into_values().next()).await
    };
    executor.leadership.run_to_end(work).await
}

/// For the normalizer. What would pass a namespace's quota is left undone.
pub async fn submit_automatic(executor: &Executor, table: &TableName, plans: &[SplitOrMerge]) -> Result<()> {
    let _lock = executor.locks.of(table).lock_owned().await;
    executor.finish(table).await?;
    let accept = |catalog: &Catalog| {
        let changes = split_merge::accept(catalog, table, plans, true)?;
        Ok(if namespaces::check_quotas(catalog, table, &changes).is_ok() { changes } else { Vec::new() })
    };
    executor.writer.commit(accept).await?;
    executor.finish(table).await
}

/// Alters a table that is [out of date](peers::is_outdated), which changes none of its settings.
pub async fn update_table(executor: &Executor, table: &TableName) -> Result<()> {
    let _lock = executor.locks.of(table).lock_owned().await;
    executor.finish(table).await?;
    if !peers::is_outdated(&executor.catalog.read(), table) {
        return Ok(());
    }
    let alter = AdminCommand::AlterTable { table: table.clone(), changes: Vec::new() };
    run(executor, table, &alter, &Caller::Cluster, None, None).await
}

/// Commands for no table share meta's name for their lock.
fn table_to_lock(catalog: &Catalog, command: &AdminCommand) -> TableName {
    let table = match command {
        AdminCommand::Split { table, .. } | AdminCommand::TruncateRegion { table, .. } => Some(table),
        AdminCommand::Merge { regions } => regions.first().and_then(|&id| Some(&catalog.region(id).ok()?.region.table)),
        AdminCommand::RestoreSnapshot { name } => catalog.snapshots.get(name).map(|snapshot| &snapshot.table),
        _ => commands::table_of(command),
    };
    table.cloned().unwrap_or_else(meta::table_name)
}

/// During an upgrade, a process of the older release could not read a table with a setting that it does not know.
async fn check_servers_can_read(executor: &Executor, command: &AdminCommand) -> Result<()> {
    let needs = |schema: &TableSchema| match schema.settings().contains_key("HISTORY") {
        true => Some((ClusterVersion::HISTORY, "HISTORY")),
        false => (schema.durability() == Durability::Bucket).then_some((ClusterVersion::JOURNAL, "DURABILITY BUCKET")),
    };
    let change_needs = |change: &SchemaChange| {
        let mut probe = TableSchema::new(meta::table_name());
        probe.apply(change).ok().and_then(|()| needs(&probe))
    };
    let needed = match command {
        AdminCommand::CreateTable { schema, .. } => needs(schema),
        AdminCommand::AlterTable { changes, .. } => changes.iter().filter_map(change_needs).max(),
        AdminCommand::AddPeer(_) => Some((ClusterVersion::HISTORY, "a peer")),
        _ => None,
    };
    let Some((version, setting)) = needed else { return Ok(()) };
    executor.assigner.heartbeats.ask_all().await.iter().find(|load| load.version < version).map_or(Ok(()), |old| {
        Err(Error::invalid(format!("{setting} needs the server at {} to be upgraded", old.server.address)))
    })
}

/// No server's clock is further than this from the master's.
fn clock_spread_ms(executor: &Executor) -> i64 {
    2 * executor.assigner.heartbeats.largest_skew_ms() as i64
}

/// Until every server's clock has passed the time, a write could still be committed by it, and be missing from its clone.
async fn outwait_clocks(executor: &Executor, at_ms: i64) {
    let skew_ms = clock_spread_ms(executor);
    let age_ms = executor.bucket.env().now_ms().saturating_sub(at_ms);
    if (0..=skew_ms).contains(&age_ms) {
        tokio::time::sleep(Duration::from_millis((skew_ms - age_ms) as u64 + 1)).await;
    }
}

async fn run(
    executor: &Executor,
    table: &TableName,
    command: &AdminCommand,
    caller: &Caller,
    nonce: Option<u128>,
    source_lock: Option<OwnedMutexGuard<()>>,
) -> Result<()> {
    executor.finish(table).await?;
    if let Some(nonce) = nonce
        && executor.writer.has_accepted(nonce).await?
    {
        return Ok(());
    }
    if let AdminCommand::CloneTable { source, at_ms, .. } = command {
        executor.finish(source).await?;
        outwait_clocks(executor, at_ms.unwrap_or(i64::MIN)).await;
    }
    check_servers_can_read(executor, command).await?;
    let plans = executor.split_merge.plan(command).await?;
    let prepared = executor.snapshots.prepare(command, table).await?;
    let (env, skew_ms) = (executor.bucket.env(), clock_spread_ms(executor));
    let accept = |catalog: &Catalog| {
        let mut changes = match (&plans, &prepared) {
            (Some(plans), _) => split_merge::accept(catalog, table, plans, false)?,
            (_, Some(prepared)) => prepared.accept(catalog, table)?,
            _ => commands::accept(catalog, command)?,
        };
        namespaces::check_quotas(catalog, table, &changes)?;
        history::complete(catalog, env, env.now_ms() - skew_ms - 1, &mut changes);
        policy::complete(catalog, caller, &mut changes)?;
        Ok(changes.into_iter().chain(nonce.map(Change::Nonce)).collect())
    };
    let accepted = executor.writer.commit(accept).await;
    // A snapshot that is refused here leaves its manifest behind.
    let has_garbage =
        if accepted.is_ok() { matches!(command, AdminCommand::DeleteSnapshot { .. }) } else { prepared.is_some() };
    // A clone's replay can take long, and needs nothing more of its source.
    drop((prepared, source_lock));
    if has_garbage {
        executor.garbage.notify_one();
    }
    accepted?;
    executor.finish(table).await?;

    let mut parents = plans.iter().flatten().flat_map(|plan| &plan.parents);
    if let Some(parent) = parents.find(|parent| executor.catalog.read().current(parent).is_some()) {
        let problem = format!("region {} is left as it was, since it or its neighbour is damaged", parent.id);
        return Err(ErrorKind::Corrupt.error(format!("{problem}; the cluster's status names the damage")));
    }
    if let AdminCommand::EnableTable { .. } = command {
        // The table stays enabled, for the sake of its other regions.
        let unserved = executor.assigner.states.read().in_transition();
        let mut causes =
            unserved.into_iter().filter(|(region, _)| region.table == *table).filter_map(|(_, cause)| cause);
        return causes.find(|cause| !is_transient(cause)).map_or(Ok(()), Err);
    }
    Ok(())
}
