//! One run of a journal node: which appends it takes, and when it forgets a WAL.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use prometheus::Registry;
use staffa_api::{Call, Journal};
use staffa_bucket::Bucket;
use staffa_coordination::Coordinator;
use staffa_model::journal::{Append, Seal, SealedPage};
use staffa_model::{Error, ErrorKind, JournalId, JournalNode, LogId, Result};
use staffa_storage::WalState;
use staffa_storage::takeover::{self, VersionedManifest};
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::disk::Disk;
use crate::metrics::Metrics;
use crate::store::Store;
use crate::wals::{HeldWal, Record};

/// A WAL's writer sends something each second. After this much silence, its manifest says what can be dropped.
const SWEEP_AFTER: Duration = Duration::from_secs(5);
/// A sync that takes this long makes the node unhealthy.
const STALL_AFTER: Duration = Duration::from_secs(5);
/// How long a clean stop waits for the WALs to change their members.
const LEAVE_PATIENCE: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const PARALLEL_READS: usize = 16;

#[derive(Clone, Debug)]
pub struct Config {
    /// The id of the cluster that the bucket holds.
    pub cluster: String,
    pub address: String,
    pub zone: String,
    pub host: String,
    /// Of its registration.
    pub lease: Duration,
}

pub struct Node {
    info: JournalNode,
    lease: Duration,
    bucket: Bucket,
    store: Store,
    /// Shared from reading a new WAL's manifest until its first append is logged, and exclusive while a seal is
    /// forgotten. Otherwise a whole takeover could come between the two, and the append would find no seal.
    admitting: RwLock<()>,
    leaving: CancellationToken,
    metrics: Metrics,
}

impl Node {
    /// Reads the disk. The node answers nothing until it [runs](Self::run).
    pub async fn open(config: Config, disk: Arc<dyn Disk>, bucket: Bucket) -> Result<Arc<Self>> {
        let Config { cluster, address, zone, host, lease } = config;
        let metrics = Metrics::new().map_err(|error| ErrorKind::Internal.error(error.to_string()))?;
        let store = Store::open(disk, &cluster, JournalId(bucket.env().random_u64()), &metrics).await?;
        metrics.max_bytes.set(store.max_bytes as i64);
        let (info, (admitting, leaving)) = (JournalNode { id: store.id, address, zone, host }, Default::default());
        Ok(Arc::new(Self { info, lease, bucket, store, admitting, leaving, metrics }))
    }

    pub fn info(&self) -> &JournalNode {
        &self.info
    }

    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        self.metrics.register(registry)
    }

    pub fn health(&self) -> Result<()> {
        match self.store.syncing_for() {
            time if time < STALL_AFTER => Ok(()),
            time => Err(ErrorKind::Unavailable.error(format!("the journal's disk has not answered for {time:.0?}"))),
        }
    }

    /// Registers, and serves until the disk fails.
    pub async fn run(&self, coordinator: &dyn Coordinator) -> Error {
        let chores = async {
            let registration = self.leaving.run_until_cancelled(self.keep_registered(coordinator));
            tokio::join!(registration, self.keep_sweeping()).1
        };
        tokio::select! {
            biased;
            error = self.store.run(&self.metrics) => error,
            never = chores => match never {},
        }
    }

    /// Refuses appends, and waits until no WAL that it knows needs this disk. [`Self::run`] must go on meanwhile.
    pub async fn leave(&self) -> Result<()> {
        self.leaving.cancel();
        let mut needing: Vec<LogId> = self.store.lock().wals.iter().map(|(wal, _)| wal).collect();
        let wait = async {
            while let Some(&wal) = needing.last() {
                match VersionedManifest::read(&self.bucket, wal).await {
                    Ok(manifest) if !self.is_member(&manifest) => _ = needing.pop(),
                    _ => sleep(LOOK_EVERY).await,
                }
            }
        };
        let waited = timeout(LEAVE_PATIENCE, wait).await;
        waited.map_err(|_| ErrorKind::DeadlineExceeded.error(format!("WALs {needing:?} may still need this disk")))
    }

    async fn keep_registered(&self, coordinator: &dyn Coordinator) {
        loop {
            match coordinator.register_journal(self.info.clone(), self.lease).await {
                Ok(lease) => lease.lost().await,
                Err(error) => tracing::debug!(%error, "cannot register"),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn keep_sweeping(&self) -> std::convert::Infallible {
        loop {
            sleep(SWEEP_AFTER).await;
            let is_silent = |(_, held): &(LogId, &HeldWal)| held.changed.elapsed() >= SWEEP_AFTER;
            let silent: Vec<LogId> = self.store.lock().wals.iter().filter(is_silent).map(|(wal, _)| wal).collect();
            let sweep = |wal| async move {
                if let Err(error) = self.sweep(wal).await {
                    tracing::warn!(%error, %wal, "cannot learn which of a WAL's entries are still needed");
                }
            };
            stream::iter(silent).for_each_concurrent(PARALLEL_READS, sweep).await;
        }
    }

    async fn sweep(&self, wal: LogId) -> Result<()> {
        let manifest = VersionedManifest::read(&self.bucket, wal).await?;
        let is_split = manifest.state() == WalState::Split;
        let _no_admission = if is_split { Some(self.admitting.write().await) } else { None };
        let state = &mut *self.store.lock();
        // A WAL that names this disk is remembered though it has no entries, so that a clean stop waits for it.
        let is_unused = |held: &HeldWal| !held.is_sealed && !held.has_entries() && !self.is_member(&manifest);
        let forgets = is_split || state.wals.get(wal).is_none_or(is_unused);
        let record = Record { forgets, stored_segments: manifest.stored_segments(), ..Record::of(wal) };
        self.store.log(state, record).map(drop)
    }

    fn is_member(&self, manifest: &VersionedManifest) -> bool {
        manifest.members().iter().any(|member| member.id == self.info.id)
    }

    async fn take(&self, append: &Append) -> Result<()> {
        let Append { member, wal, stored_segments, .. } = *append;
        let taken_over = || ErrorKind::Fenced.error(format!("WAL {wal} is being taken over"));
        if member != self.info.id {
            return Err(ErrorKind::NotServing.error(format!("the disk here is {}, not {member}", self.info.id)));
        }
        let (is_probe, mut admission) = (stored_segments == 0 && append.entries.is_empty(), None);
        let ticket = loop {
            {
                let state = &mut *self.store.lock();
                match state.wals.get(wal) {
                    Some(held) if held.is_sealed => return Err(taken_over()),
                    // Checked under the lock, so that a clean stop knows every WAL that has had an answer.
                    _ if self.leaving.is_cancelled() => return Err(ErrorKind::NotServing.error("the node is stopping")),
                    // Otherwise the server would take this node as a member, and at once have to replace it.
                    _ if is_probe && state.wals.size_bytes() > self.store.max_bytes / 4 * 3 => {
                        return Err(ErrorKind::Busy.error("the journal is nearly full"));
                    }
                    None if admission.is_none() => {}
                    _ => {
                        let record = Record { stored_segments, entries: append.entries.clone(), ..Record::of(wal) };
                        break self.store.log(state, record)?;
                    }
                }
            }
            admission = Some(self.admitting.read().await);
            if takeover::state(&self.bucket, wal).await? != WalState::Open {
                return Err(taken_over());
            }
        };
        drop(admission);
        self.store.wait_until_synced(ticket).await
    }
}

async fn in_time(call: &Call, work: impl Future<Output = Result<()>>) -> Result<()> {
    let late = |_| Err(ErrorKind::DeadlineExceeded.error("timed out waiting for the journal's disk, or the bucket"));
    timeout_at(call.deadline, work).await.unwrap_or_else(late)
}

#[async_trait]
impl Journal for Node {
    async fn append(&self, call: &Call, append: &Append) -> Result<()> {
        in_time(call, self.take(append)).await
    }

    async fn seal(&self, call: &Call, seal: Seal) -> Result<SealedPage> {
        let ticket = self.store.log(&mut self.store.lock(), Record { seals: true, ..Record::of(seal.wal) })?;
        in_time(call, self.store.wait_until_synced(ticket)).await?;
        Ok(SealedPage { node: self.info.id, entries: self.store.lock().wals.page(seal) })
    }
}
