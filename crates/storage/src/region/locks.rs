//! Row locks. Rows share a fixed number of them, and nobody holds two, so there is no deadlock.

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
}
