//! Gives a WAL members while it is being written, and changes them as journal nodes come and go.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_model::{JournalId, JournalNode, JournalUse, Result};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::client::JournalClient;
use super::replicator::Replicator;
use super::selector::MemberSelector;
use crate::metrics::JournalMetrics;
use crate::wal::queue::BATCH_BYTES;
use crate::wal::writer::Wal;

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Within a minute of its last write, a WAL has no members, and so depends on no disk.
const IDLE_AFTER: Duration = Duration::from_secs(50);

pub struct JournalSink {
    client: Arc<dyn JournalClient>,
    pub metrics: JournalMetrics,
    upload_bytes: usize,
    /// As the manifest names them.
    members: Mutex<Vec<JournalNode>>,
    /// Those of them that have failed.
    failed: Mutex<Vec<JournalId>>,
    /// Those that have been slow since the last look.
    slow: Mutex<BTreeSet<JournalId>>,
    leaving: CancellationToken,
    has_left: CancellationToken,
}

/// Tells whether a WAL has been written lately.
#[derive(Default)]
struct IdleTimer {
    last_logged: u64,
    busy_until: Option<Instant>,
}

impl IdleTimer {
    fn is_idle(&mut self, wal: &Wal) -> bool {
        let last_logged = wal.queue.last_logged();
        if std::mem::replace(&mut self.last_logged, last_logged) != last_logged {
            self.busy_until = Some(Instant::now() + IDLE_AFTER);
        }
        self.busy_until.is_none_or(|until| until <= Instant::now())
    }
}

impl JournalSink {
    /// Writers are stopped when `max_unstored_bytes` wait for the bucket, so uploads start well before that.
    pub fn new(client: Arc<dyn JournalClient>, max_unstored_bytes: usize) -> Result<Self> {
        let (metrics, upload_bytes) = (JournalMetrics::new()?, BATCH_BYTES.min(max_unstored_bytes / 4));
        let (members, failed, slow, leaving, has_left) = Default::default();
        Ok(Self { client, metrics, upload_bytes, members, failed, slow, leaving, has_left })
    }

    /// Runs until it has [left](Self::leave), or the WAL is taken over. It takes members only while it `may_start`.
    ///
    /// Not to be dropped while the WAL goes on.
    pub async fn run(&self, wal: &Wal, may_start: impl Fn() -> bool) -> Result<()> {
        let Self { client, metrics, upload_bytes, failed, slow, .. } = self;
        let replicator = Replicator { wal, client: &**client, metrics, upload_bytes: *upload_bytes, failed, slow };
        let (mut selector, mut timer) = (MemberSelector::new(wal.id(), &**client), IdleTimer::default());
        let mut members = Vec::new();
        while !(members.is_empty() && self.leaving.is_cancelled()) {
            let change = async {
                let wanted = self.wait_for_change(wal, &members, &mut selector, &mut timer, &may_start);
                let wanted = self.leaving.run_until_cancelled(wanted).await.unwrap_or_default();
                // The backlog goes while the old members still count, so that writers wait only for a small upload.
                wal.upload_all().await;
                wanted
            };
            let wanted = tokio::select! {
                biased;
                error = replicator.run(&members), if !members.is_empty() => return Err(error),
                wanted = change => wanted,
            };
            // The old members no longer count, and the new ones do not yet: writes are acknowledged from the bucket.
            wal.queue.stop_entries();
            if wanted != members {
                let stored_segments = wal.upload_all().await;
                wal.manifest.set_members(&wanted, stored_segments).await?;
                let addresses: Vec<_> = wanted.iter().map(|member| &member.address).collect();
                tracing::info!(members = ?addresses, "the WAL's journal members have changed");
            }
            members = wanted;
            failed.lock().drain(..).for_each(|node| selector.exclude(node));
            metrics.members.set(members.len() as i64);
            self.members.lock().clone_from(&members);
        }
        self.has_left.cancel();
        Ok(())
    }

    /// Returns the members to have, once they are not the `current` ones.
    async fn wait_for_change(
        &self,
        wal: &Wal,
        current: &[JournalNode],
        selector: &mut MemberSelector<'_>,
        timer: &mut IdleTimer,
        may_start: impl Fn() -> bool,
    ) -> Vec<JournalNode> {
        loop {
            sleep(LOOK_EVERY).await;
            self.failed.lock().iter().for_each(|&node| selector.exclude(node));
            std::mem::take(&mut *self.slow.lock()).into_iter().for_each(|node| selector.note_slow(node));
            let is_wanted = !timer.is_idle(wal) && (!current.is_empty() || may_start());
            let wanted = if is_wanted { selector.select(current).await } else { Vec::new() };
            if wanted != current {
                return wanted;
            }
            if current.is_empty() {
                self.metrics.set_falling_back(is_wanted && !self.client.nodes().is_empty());
            }
        }
    }

    /// Returns once every write is in the bucket and the manifest names no members, as it then never will.
    pub async fn leave(&self) {
        self.leaving.cancel();
        self.has_left.cancelled().await;
    }

    pub fn usage(&self) -> JournalUse {
        let mut usage = JournalUse::default();
        usage.members = self.members.lock().iter().map(|member| member.address.clone()).collect();
        (usage.is_falling_back, usage.sync_micros) = (self.metrics.is_falling_back(), self.metrics.sync_micros());
        usage
    }
}
