//! Takes over the WALs of servers that are gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use parking_lot::Mutex;
use staffa_bucket::Bucket;
use staffa_coordination::Coordinator;
use staffa_model::{Error, ErrorKind, LogId, Result};
use staffa_storage::takeover::{self, VersionedManifest};
use staffa_storage::{JournalClient, LeaseTerms, WalState};
use tokio::sync::OnceCell;

use super::membership::Membership;

/// The takeover of one WAL, which all of its regions wait for.
#[derive(Default)]
struct Takeover {
    done: OnceCell<()>,
    /// How many attempts have failed, and why the last did.
    failures: Mutex<(u64, Option<Error>)>,
}

pub struct WalRecovery {
    bucket: Bucket,
    journal: Option<Arc<dyn JournalClient>>,
    coordinator: Arc<dyn Coordinator>,
    membership: Arc<Membership>,
    takeovers: Mutex<BTreeMap<LogId, Arc<Takeover>>>,
}

impl WalRecovery {
    pub fn new(
        bucket: Bucket,
        journal: Option<Arc<dyn JournalClient>>,
        coordinator: Arc<dyn Coordinator>,
        membership: Arc<Membership>,
    ) -> Self {
        Self { bucket, journal, coordinator, membership, takeovers: Mutex::default() }
    }

    /// Returns once the WAL is split and its server can no longer be answering. `Unavailable` if the server is alive.
    pub async fn recover(&self, wal: LogId) -> Result<()> {
        let shared = self.takeovers.lock().entry(wal).or_default().clone();
        let failures_before = shared.failures.lock().0;
        let recover = || async {
            // Those who waited for an attempt share its failure, or each would make its own in turn.
            let (failures, cause) = shared.failures.lock().clone();
            cause.filter(|_| failures > failures_before).map_or(Ok(()), Err)?;
            let attempt =
                self.fence(wal).and_then(|()| takeover::split(&self.bucket, self.journal.as_deref(), wal)).await;
            attempt.inspect_err(|error| *shared.failures.lock() = (failures + 1, Some(error.clone())))
        };
        let recovered = shared.done.get_or_try_init(recover).await.copied();
        recovered.map_err(|error| error.context(format_args!("cannot recover WAL {wal}")))
    }

    /// Finishes a takeover that is waiting for journal nodes, with those that answer.
    pub async fn abandon_tail(&self, wal: LogId) -> Result<()> {
        let refusal = |why| Err(Error::invalid(format!("nothing waits for WAL {wal}: {why}")));
        match takeover::state(&self.bucket, wal).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => return refusal(error.message()),
            Ok(WalState::Open) => return refusal("its server has not been found dead"),
            state => state?,
        };
        self.fence(wal).await?;
        takeover::abandon_tail(&self.bucket, self.journal.as_deref(), wal).await
    }

    async fn fence(&self, wal: LogId) -> Result<()> {
        loop {
            let manifest = VersionedManifest::read(&self.bucket, wal).await?;
            match manifest.lease_terms() {
                _ if manifest.state() >= WalState::Sealed => return Ok(()),
                // The server answers for one lease after it last saw its WAL manifest open, so the wait follows the close.
                LeaseTerms::ByManifest(lease) => {
                    if manifest.close(&self.bucket).await? {
                        self.wait_out(wal, lease).await;
                        return Ok(());
                    }
                }
                // The wait comes first. A server that gains a lease meanwhile bumps the manifest's version, and the close fails.
                LeaseTerms::Coordinated(lease) => {
                    if manifest.state() == WalState::Open && !self.membership.has_exited(wal) {
                        let alive = || ErrorKind::Unavailable.error("its server is registered");
                        self.wait_out(wal, self.coordinator.lease_left(wal, lease).await?.ok_or_else(alive)?).await;
                    }
                    if manifest.close(&self.bucket).await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn wait_out(&self, wal: LogId, lease: Duration) {
        tracing::info!(%wal, wait = ?lease, "taking over the WAL of a server that is gone");
        let _either_will_do =
            tokio::time::timeout(lease, self.membership.until(|| self.membership.has_exited(wal))).await;
    }

    /// The WALs whose takeover has begun and not ended.
    pub fn recovering(&self) -> Vec<LogId> {
        let live = self.membership.live();
        let mut wals: Vec<LogId> = self
            .takeovers
            .lock()
            .iter()
            .filter(|(_, shared)| !shared.done.initialized())
            .map(|(wal, _)| *wal)
            .collect();
        wals.retain(|wal| live.iter().all(|server| server.log != *wal));
        wals
    }

    /// Why each of those that has failed last did.
    pub fn failures(&self) -> Vec<String> {
        let describe = |wal: LogId| {
            let cause = self.takeovers.lock().get(&wal)?.failures.lock().1.clone()?;
            Some(format!("WAL {wal}: {cause}"))
        };
        self.recovering().into_iter().filter_map(describe).collect()
    }
}
