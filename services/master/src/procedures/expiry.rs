//! Deletes snapshots whose TTL has passed.

use std::sync::Arc;
use std::time::Duration;

use staffa_model::{SnapshotInfo, SnapshotName, Switch};
use tokio::time::sleep;

use super::Executor;
use crate::catalog::{Catalog, Change};

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// Until then, whoever comes too late is told that the snapshot has expired, and not that there is none.
const KEPT_MS: i64 = 60_000;

/// A dropped table's history also stays for a peer that needs it, for up to `max_lag`.
pub async fn expire_snapshots(executor: Arc<Executor>, max_lag: Duration) {
    loop {
        sleep(CHECK_EVERY).await;
        let due_ms = executor.bucket.env().now_ms() - KEPT_MS;
        let deletions = |catalog: &Catalog| -> Vec<Change> {
            let is_on = !catalog.switched_off.contains(&Switch::ExpireSnapshots);
            let expired = catalog.snapshots.values().filter(|snapshot| is_on && snapshot.has_expired(due_ms));
            let is_needed = |snapshot: &SnapshotInfo| {
                snapshot.created_ms + max_lag.as_millis() as i64 > due_ms
                    && catalog.queues.values().any(|it| SnapshotName::of_dropped_table(it.history_id) == snapshot.name)
            };
            expired
                .filter(|snapshot| !is_needed(snapshot))
                .map(|snapshot| Change::NoSnapshot(snapshot.name.clone()))
                .collect()
        };
        if deletions(&executor.catalog.read()).is_empty() {
            continue;
        }
        match executor.writer.commit(|catalog| Ok(deletions(catalog))).await {
            Ok(()) => executor.garbage.notify_one(),
            Err(error) => executor.leadership.note_failure(&error),
        }
    }
}
