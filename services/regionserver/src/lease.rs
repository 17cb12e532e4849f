//! Whether this server may still answer.
//!
//! The log fences writes by itself. A lease keeps a deposed server from answering reads with old data.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use staffa_coordination::Lease;
use staffa_env::Env;
use staffa_model::{Error, ErrorKind, Result};
use staffa_storage::Engine;

/// The coordinator's lease and, on a shared bucket, the time since the log's head was last seen open.
pub struct Leases {
    env: Env,
    registration: RwLock<Option<std::sync::Arc<dyn Lease>>>,
    /// By the boot-time clock.
    head_open_until_ms: AtomicU64,
    head_failure: Mutex<Option<Error>>,
}

impl Leases {
    /// `head_open_until` is None where no other server can reach the bucket.
    pub fn new(env: Env, registration: Box<dyn Lease>, head_open_until: Option<Duration>) -> Self {
        Self {
            env,
            registration: RwLock::new(Some(registration.into())),
            head_open_until_ms: head_open_until.map_or(u64::MAX, |until| until.as_millis() as u64).into(),
            head_failure: Mutex::default(),
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if !self.registration.read().as_ref().is_some_and(|lease| lease.is_held()) {
            return Err(ErrorKind::Unavailable.error("the server's lease has ended"));
        }
        let until_ms = self.head_open_until_ms.load(Ordering::Relaxed);
        if until_ms != u64::MAX && self.env.boot_time().as_millis() as u64 >= until_ms {
            let cause = self.head_failure.lock().as_ref().map_or("the bucket is slow".into(), Error::to_string);
            return Err(ErrorKind::Unavailable.error(format!("the server cannot renew its lease: {cause}")));
        }
        Ok(())
    }

    /// Returns when the coordinator's lease has ended.
    pub async fn lost(&self) {
        let registration = self.registration.read().clone();
        if let Some(registration) = registration {
            registration.lost().await;
        }
    }

    pub fn give_up(&self) {
        self.registration.write().take();
    }

    /// Reads the head again and again. Each read that finds it open counts from when it was sent.
    pub async fn keep_reading_head(&self, engine: &Engine, lease: Duration) {
        loop {
            tokio::time::sleep(lease / 4).await;
            let sent = self.env.boot_time();
            let slow = || ErrorKind::Unavailable.error(format!("the bucket did not answer within {lease:?}"));
            let failure = tokio::time::timeout(lease, engine.check_head()).await.unwrap_or_else(|_| Err(slow())).err();
            if failure.is_none() {
                self.head_open_until_ms.store((sent + lease).as_millis() as u64, Ordering::Relaxed);
            }
            *self.head_failure.lock() = failure;
        }
    }
}
