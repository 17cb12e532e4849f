//! Deletes snapshots whose TTL has passed.

use std::sync::Arc;
use std::time::Duration;

use staffa_model::Switch;
use tokio::time::sleep;

use super::Executor;
use crate::catalog::{Catalog, Change};

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// Until then, whoever comes too late is told that the snapshot has expired, and not that there is none.
const KEPT_MS: i64 = 60_000;

pub async fn expire_snapshots(executor: Arc<Executor>) {
    loop {
        sleep(CHECK_EVERY).await;
        let due_ms = executor.bucket.env().now_ms() - KEPT_MS;
        let deletions = |catalog: &Catalog| -> Vec<Change> {
            let is_on = !catalog.switched_off.contains(&Switch::ExpireSnapshots);
            let expired = catalog.snapshots.values().filter(|snapshot| is_on && snapshot.has_expired(due_ms));
            expired.map(|snapshot| Change::NoSnapshot(snapshot.name.clone())).collect()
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
