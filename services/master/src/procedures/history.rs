//! A table's history through the commands that replace its regions, and after it is dropped.

use staffa_bucket::Bucket;
use staffa_env::Env;
use staffa_model::{
    ChangePage, ChangeRead, ErrorKind, PageStart, RegionId, Result, SnapshotInfo, SnapshotName, TableInfo, TableName,
};
use staffa_storage::{Manifest, SnapshotManifest, StoredManifest};

use super::{Executor, peers};
use crate::catalog::{Catalog, Change};
use crate::parallel::in_parallel;

/// Gives each table that a command writes its history, if its setting or a peer needs one, and its queues.
///
/// No server's clock is before `since_ms`.
pub fn complete(catalog: &Catalog, env: &Env, since_ms: i64, changes: &mut Vec<Change>) {
    let mut queues = Vec::new();
    for change in changes.iter_mut() {
        if let Change::Table(table) = change {
            let earlier = catalog.tables.get(table.schema.name()).and_then(|earlier| earlier.history_id);
            table.is_replicated = peers::is_replicated(catalog, table);
            let has_history = table.is_replicated || table.schema.history_ms().is_some();
            table.history_id = has_history.then(|| earlier.unwrap_or_else(|| env.random_u64()));
            queues.extend(peers::queue_changes(catalog, table, since_ms));
        }
    }
    changes.append(&mut queues);
}

/// The manifests of the closed regions that a truncation or a restore replaces, or no manifest if the table's history has
/// not begun. None if only a part of it is left.
pub async fn predecessors(bucket: &Bucket, table: &TableInfo, regions: &[u64]) -> Result<Option<Vec<Manifest>>> {
    let stored =
        in_parallel(regions.iter().map(|&region| StoredManifest::read(bucket, RegionId(region))).collect()).await?;
    // As for a table that got its history while it was disabled.
    let lacks_it =
        |stored: &StoredManifest| stored.manifest.as_ref().is_ok_and(|it| it.history_id() != table.history_id);
    if stored.iter().all(lacks_it) {
        return Ok(Some(Vec::new()));
    }
    let whole = |stored: StoredManifest| {
        let manifest = stored.is_flushed().then_some(stored.manifest.ok()).flatten()?;
        (manifest.history_id() == table.history_id && manifest.region().is_some()).then_some(manifest)
    };
    Ok(stored.into_iter().map(whole).collect())
}

/// Of the tables that had this name and have been dropped, the one that had it at `time_ms` or else next.
pub fn dropped_after<'a>(catalog: &'a Catalog, table: &TableName, time_ms: i64) -> Option<&'a SnapshotInfo> {
    let dropped =
        catalog.snapshots.values().filter(|snapshot| snapshot.table == *table && snapshot.name.is_of_dropped_table());
    dropped.filter(|snapshot| snapshot.created_ms >= time_ms).min_by_key(|snapshot| snapshot.created_ms)
}

pub async fn read_dropped(
    Executor { bucket, catalog, writer, .. }: &Executor,
    table: &TableName,
    read: &ChangeRead,
) -> Result<ChangePage> {
    read.select.check()?;
    let find = || {
        let name =
            if let PageStart::At(at) = read.from { Some(SnapshotName::of_dropped_table(at.history_id)) } else { None };
        let found =
            name.and_then(|name| catalog.read().snapshots.get(&name).filter(|it| it.table == *table).map(|it| it.id));
        found.ok_or_else(|| ErrorKind::SnapshotNotFound.error(format!("no dropped table {table} has that history")))
    };
    // A reader can find the table gone from meta while the write that drops it is still under way.
    if find().is_err() {
        drop(writer.pause().await);
    }
    let id = find()?;
    let page =
        async { staffa_storage::dropped_changes(bucket, &SnapshotManifest::read(bucket, id).await?, read).await }.await;
    // The cleaner takes the files of a snapshot that has just expired.
    find().and(page)
}
