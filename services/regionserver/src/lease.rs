//! Whether this server may still answer.
//!
//! The WAL fences writes by itself. A lease keeps a deposed server from answering reads with old data.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use prometheus::IntCounter;
use staffa_coordination::{Coordinator, Lease};
use staffa_env::Env;
use staffa_model::{Error, ErrorKind, Result, ServerInfo};
use staffa_storage::{Engine, LeaseTerms};

/// The coordinator's lease and, where the terms say so, the time since the WAL's manifest was last seen open.
pub struct Leases {
    env: Env,
    terms: LeaseTerms,
    coordinator: Arc<dyn Coordinator>,
    registration: RwLock<Option<Arc<dyn Lease>>>,
    /// By the boot-time clock.
    manifest_open_until_ms: AtomicU64,
    failure: Mutex<Option<Error>>,
}

impl Leases {
    pub fn new(env: Env, terms: LeaseTerms, coordinator: Arc<dyn Coordinator>) -> Self {
        let manifest_open_until_ms = u64::MAX.into();
        Self {
            env,
            terms,
            coordinator,
            registration: RwLock::new(None),
            manifest_open_until_ms,
            failure: Mutex::default(),
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let until_ms = self.manifest_open_until_ms.load(Ordering::Relaxed);
        let is_held = self.registration.read().as_ref().is_some_and(|lease| lease.is_held())
            && (until_ms == u64::MAX || (self.env.boot_time().as_millis() as u64) < until_ms);
        if is_held {
            return Ok(());
        }
        let cause = self.failure.lock().as_ref().map_or("no renewal has been answered".into(), Error::to_string);
        Err(ErrorKind::Unavailable.error(format!("the server cannot renew its lease: {cause}")))
    }

    /// Damage counts only if the lease outlasted the reading: the region's next owner may have compacted the files away.
    pub fn confirm_damage<T>(&self, result: Result<T>) -> Result<T> {
        match &result {
            Err(error) if error.kind() == ErrorKind::Corrupt => self.check().and(result),
            _ => result,
        }
    }

    /// Registers, then swaps the WAL manifest: a takeover that began while the server was away either fails or has won.
    pub async fn gain(&self, engine: &Arc<Engine>, server: &ServerInfo) -> Result<()> {
        let (LeaseTerms::Coordinated(lease) | LeaseTerms::ByManifest(lease)) = self.terms;
        let registration = self.coordinator.register(server.clone(), lease).await?;
        let sent = self.env.boot_time();
        engine.bump_wal_manifest().await?;
        self.saw_manifest_open(sent);
        *self.registration.write() = Some(registration.into());
        self.failure.lock().take();
        Ok(())
    }

    /// Gains a new lease whenever the last has ended, so that an outage of the coordinator moves no region.
    pub async fn keep_registered(&self, engine: &Arc<Engine>, server: &ServerInfo, losses: &IntCounter) {
        loop {
            let registration = self.registration.read().clone();
            if let Some(registration) = registration {
                registration.lost().await;
            }
            self.give_up();
            losses.inc();
            tracing::warn!("the lease has ended; nothing is answered until there is a new one");
            let mut backoff = self.env.backoff(Duration::from_millis(20), Duration::from_millis(500));
            while let Err(error) = self.gain(engine, server).await {
                *self.failure.lock() = Some(error);
                backoff.wait().await;
            }
            tracing::info!("the server has a lease again");
        }
    }

    pub fn give_up(&self) {
        self.registration.write().take();
    }

    /// Reads the WAL manifest again and again, where that is what renews the lease.
    pub async fn keep_reading_manifest(&self, engine: &Engine) {
        let Some(lease) = self.manifest_lease() else { return std::future::pending().await };
        loop {
            tokio::time::sleep(lease / 4).await;
            let sent = self.env.boot_time();
            let slow = || ErrorKind::Unavailable.error(format!("the bucket did not answer within {lease:?}"));
            let failure =
                tokio::time::timeout(lease, engine.check_wal_manifest()).await.unwrap_or_else(|_| Err(slow())).err();
            if failure.is_none() {
                self.saw_manifest_open(sent);
            }
            *self.failure.lock() = failure;
        }
    }

    fn manifest_lease(&self) -> Option<Duration> {
        match self.terms {
            LeaseTerms::ByManifest(lease) if !lease.is_zero() => Some(lease),
            _ => None,
        }
    }

    /// The lease counts from when the request was sent.
    fn saw_manifest_open(&self, sent: Duration) {
        if let Some(lease) = self.manifest_lease() {
            self.manifest_open_until_ms.store((sent + lease).as_millis() as u64, Ordering::Relaxed);
        }
    }
}
