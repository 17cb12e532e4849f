//! Open scanners by id. One that is abandoned expires, and only whoever opened one finds it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_env::Env;
use staffa_model::{Caller, ErrorKind, Result};
use tokio::time::Instant;

/// How long a scanner lasts after its last use, as in HBase.
pub const SCANNER_LEASE: Duration = Duration::from_secs(60);
/// About the most that a byte of a request takes once it is a scan's column or filter.
pub const HELD_PER_REQUEST_BYTE: usize = 16;
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// A scanner, which one call uses at a time.
pub type Shared<T> = Arc<tokio::sync::Mutex<T>>;

/// Each scanner by its id, with the time that its lease is measured by and its owner.
type Open<T> = BTreeMap<u64, (Shared<T>, Instant, Caller)>;

pub struct Scanners<T> {
    env: Env,
    most: usize,
    open: Arc<Mutex<Open<T>>>,
}

impl<T: Send + 'static> Scanners<T> {
    /// Past `most` scanners, another gets `Busy`.
    pub fn new(env: Env, most: usize) -> Self {
        let scanners = Self { env, most, open: Arc::default() };
        let open = Arc::downgrade(&scanners.open);
        tokio::spawn(async move {
            while let Some(open) = open.upgrade() {
                // A call that is running holds its scanner, and keeps it alive.
                open.lock().retain(|_, (scanner, used, _)| {
                    if Arc::strong_count(scanner) > 1 {
                        *used = Instant::now();
                    }
                    used.elapsed() < SCANNER_LEASE
                });
                drop(open);
                tokio::time::sleep(SWEEP_EVERY).await;
            }
        });
        scanners
    }

    /// Its id is from 1 to `max_id`, and random, so that one from another server or run finds no scanner.
    pub fn open(&self, owner: &Caller, scanner: T, max_id: u64) -> Result<(u64, Shared<T>)> {
        let (mut open, scanner) = (self.open.lock(), Arc::new(tokio::sync::Mutex::new(scanner)));
        if open.len() >= self.most {
            return Err(ErrorKind::Busy.error(format!("the server is at its limit of {} open scanners", self.most)));
        }
        let mut id = 0;
        while id == 0 || open.contains_key(&id) {
            id = self.env.random_u64() % max_id + 1;
        }
        open.insert(id, (scanner.clone(), Instant::now(), owner.clone()));
        Ok((id, scanner))
    }

    /// Also renews its lease.
    pub fn get(&self, caller: &Caller, id: u64) -> Option<Shared<T>> {
        let mut open = self.open.lock();
        let (scanner, used, _) = open.get_mut(&id).filter(|(_, _, owner)| owner == caller)?;
        *used = Instant::now();
        Some(scanner.clone())
    }

    /// Whether it was open.
    pub fn close(&self, caller: &Caller, id: u64) -> bool {
        self.get(caller, id).is_some() && self.open.lock().remove(&id).is_some()
    }
}

#[cfg(test)]
mod tests {
    use staffa_env::SimulatedClock;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_scanner_lasts_while_it_is_used_and_then_makes_room() {
        let owner = &Caller::Anonymous;
        let scanners = Scanners::new(Env::seeded(SimulatedClock::starting_at(0), 1), 2);
        let ((renewed, _), (running, held)) =
            (scanners.open(owner, (), 100).unwrap(), scanners.open(owner, (), 100).unwrap());
        assert_eq!(scanners.open(owner, (), 100).unwrap_err().kind(), ErrorKind::Busy);
        for _ in 0..3 {
            sleep(SCANNER_LEASE / 2).await;
            assert!(scanners.get(owner, renewed).is_some());
        }
        assert!(scanners.get(owner, running).is_some());
        assert!(scanners.get(&Caller::Cluster, running).is_none() && !scanners.close(&Caller::Cluster, running));
        drop(held);
        sleep(SCANNER_LEASE + 2 * SWEEP_EVERY).await;
        assert!(
            scanners.get(owner, renewed).is_none()
                && !scanners.close(owner, running)
                && scanners.open(owner, (), 100).is_ok()
        );
    }
}
