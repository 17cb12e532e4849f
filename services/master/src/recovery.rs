//! Takes over the logs of servers that are gone.

use std::time::Duration;

use futures::TryFutureExt;
use parking_lot::Mutex;
use staffa_model::{Error, ErrorKind, LogId, Result};
use staffa_storage::takeover::{self, Sighting};
use staffa_storage::{LeaseTerms, LogState};
use tokio::sync::OnceCell;

use crate::Master;

/// The takeover of one log, which all of its regions wait for.
#[derive(Default)]
pub struct Recovery {
    done: OnceCell<()>,
    /// How many attempts have failed, and why the last did.
    failures: Mutex<(u64, Option<Error>)>,
}

impl Master {
    /// Returns once the log is split and its server can no longer be answering. `Unavailable` if the server is alive.
    pub(crate) async fn recover(&self, log: LogId) -> Result<()> {
        let recovery = self.recoveries.lock().entry(log).or_default().clone();
        let failures_before = recovery.failures.lock().0;
        let recover = || async {
            // Those who waited for an attempt share its failure, or each would make its own in turn.
            let (failures, cause) = recovery.failures.lock().clone();
            cause.filter(|_| failures > failures_before).map_or(Ok(()), Err)?;
            let attempt = self.fence(log).and_then(|()| takeover::split(&self.bucket, log)).await;
            attempt.inspect_err(|error| *recovery.failures.lock() = (failures + 1, Some(error.clone())))
        };
        let recovered = recovery.done.get_or_try_init(recover).await.copied();
        recovered.map_err(|error| error.context(format_args!("cannot recover log {log}")))
    }

    async fn fence(&self, log: LogId) -> Result<()> {
        loop {
            let head = Sighting::of(&self.bucket, log).await?;
            match head.lease_terms() {
                _ if head.state() >= LogState::Sealed => return Ok(()),
                // The server answers for one lease after it last saw its head open, so the wait follows the close.
                LeaseTerms::ByHead(lease) => {
                    if head.close(&self.bucket).await? {
                        self.wait_out(log, lease).await;
                        return Ok(());
                    }
                }
                // The wait comes first. A server that gains a lease meanwhile swaps its head, and the close fails.
                LeaseTerms::Coordinated(lease) => {
                    if head.state() == LogState::Open && !self.has_exited(log) {
                        let alive = || ErrorKind::Unavailable.error("its server is registered");
                        self.wait_out(log, self.coordinator.lease_left(log, lease).await?.ok_or_else(alive)?).await;
                    }
                    if head.close(&self.bucket).await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn wait_out(&self, log: LogId, lease: Duration) {
        tracing::info!(%log, wait = ?lease, "taking over the log of a server that is gone");
        let _either_will_do = tokio::time::timeout(lease, self.until(|| self.has_exited(log))).await;
    }

    fn has_exited(&self, log: LogId) -> bool {
        self.roster.borrow().exited.contains(&log)
    }

    /// The logs whose takeover has begun and not ended.
    pub(crate) fn recovering(&self) -> Vec<LogId> {
        let live = self.live_servers();
        let mut logs: Vec<LogId> = self
            .recoveries
            .lock()
            .iter()
            .filter(|(_, recovery)| !recovery.done.initialized())
            .map(|(log, _)| *log)
            .collect();
        logs.retain(|log| live.iter().all(|server| server.log != *log));
        logs
    }
}
