//! One lock for each region, under which it opens and closes. It exists only while someone wants it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use staffa_model::RegionId;
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct RegionLocks(parking_lot::Mutex<BTreeMap<RegionId, Weak<Mutex<()>>>>);

impl RegionLocks {
    pub async fn lock(&self, region: RegionId) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&region).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(region, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}
