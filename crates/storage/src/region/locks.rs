//! Row locks. Rows share a fixed number of them, and several are taken in one order, so there is no deadlock.

use std::collections::BTreeSet;

use tokio::sync::{Mutex, MutexGuard};

const LOCKS: usize = 4096;

pub struct RowLocks(Vec<Mutex<()>>);

impl Default for RowLocks {
    fn default() -> Self {
        Self((0..LOCKS).map(|_| Mutex::new(())).collect())
    }
}

impl RowLocks {
    pub async fn lock(&self, row_hash: u64) -> MutexGuard<'_, ()> {
        self.0[row_hash as usize % LOCKS].lock().await
    }

    pub async fn lock_all(&self, row_hashes: impl Iterator<Item = u64>) -> Vec<MutexGuard<'_, ()>> {
        let mut guards = Vec::new();
        for index in row_hashes.map(|hash| hash as usize % LOCKS).collect::<BTreeSet<_>>() {
            guards.push(self.0[index].lock().await);
        }
        guards
    }
}
