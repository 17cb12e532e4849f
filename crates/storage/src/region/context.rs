//! What the regions of one server share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use staffa_bucket::Bucket;
use staffa_env::Env;
use staffa_model::{ClusterVersion, Error, ErrorKind, Family, FileId, Limits, LogId, PeerNeeds, RegionInfo, Result};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::locks::RowLocks;
use super::memory::{Memory, ResidentBytes};
use super::nonce::RetriedNonces;
use super::throttle::WriteThrottle;
use crate::heat::Heat;
use crate::metrics::RegionMetrics;
use crate::query::{QueryContext, ScannerRegistry};
use crate::storefile::{BlockSource, DiskCache, FileWriter, HeldFiles};
use crate::wal::journal::JournalClient;
use crate::wal::{LeaseTerms, Wal, WalManifest, WalState};

/// Slowed writers would take this long to fill the whole budget.
const SLOW_BUDGET_SECONDS: usize = 128;
const KEPT_SPLIT_WALS: usize = 16;
/// The heatmap's history takes at most the budget divided by this.
const HEAT_SHARE: usize = 64;

#[derive(Clone, Debug)]
pub struct Options {
    pub memory_bytes: usize,
    pub resident_bytes: ResidentBytes,
    pub limits: Limits,
    pub max_wal_requests_per_second: u32,
    pub lease: LeaseTerms,
    pub disk_cache: Option<Arc<dyn DiskCache>>,
    pub journal: Option<Arc<dyn JournalClient>>,
    /// Where flushes and compactions run, if not on their caller's threads.
    pub background: Option<Handle>,
}

pub struct RegionContext {
    pub bucket: Bucket,
    pub wal: Wal,
    pub queries: QueryContext,
    pub scanners: ScannerRegistry,
    pub memory: Arc<Memory>,
    pub metrics: RegionMetrics,
    pub held: HeldFiles,
    pub heat: Heat,
    pub row_locks: RowLocks,
    pub retried_nonces: RetriedNonces,
    pub write_throttle: WriteThrottle,
    /// The last edit of any flush but those that only free the WAL.
    pub last_flushed: AtomicU64,
    pub cluster_version: AtomicU32,
    pub peer_needs: Mutex<PeerNeeds>,
    /// The manifests of the last few split WALs, which never change. A failover reads one for every region.
    split_wals: Mutex<BTreeMap<LogId, Arc<WalManifest>>>,
    last_file: AtomicU64,
    background: Option<Handle>,
    stop_cause: OnceLock<Error>,
    stopping: CancellationToken,
}

impl RegionContext {
    /// Starts a new WAL.
    pub async fn create(bucket: Bucket, options: &Options) -> Result<Arc<Self>> {
        let source = BlockSource::new(bucket.clone(), options.memory_bytes, options.disk_cache.clone())?;
        let memory = Memory::new(options.memory_bytes, options.resident_bytes, source.clone());
        Ok(Arc::new(Self {
            wal: Wal::create(bucket.clone(), options.lease, memory.room.clone()).await?,
            queries: QueryContext::new(source, options.limits),
            scanners: ScannerRegistry::new(bucket.env().random_u64()),
            memory,
            metrics: RegionMetrics::new()?,
            held: HeldFiles::default(),
            heat: Heat::new(options.memory_bytes / HEAT_SHARE),
            row_locks: RowLocks::default(),
            retried_nonces: RetriedNonces::default(),
            write_throttle: WriteThrottle::new(options.memory_bytes / SLOW_BUDGET_SECONDS),
            last_flushed: 0.into(),
            cluster_version: 0.into(),
            peer_needs: Mutex::default(),
            split_wals: Mutex::default(),
            last_file: 0.into(),
            background: options.background.clone(),
            stop_cause: OnceLock::new(),
            stopping: CancellationToken::new(),
            bucket,
        }))
    }

    pub fn env(&self) -> &Env {
        self.bucket.env()
    }

    pub fn cluster_version(&self) -> ClusterVersion {
        ClusterVersion(self.cluster_version.load(Ordering::Relaxed))
    }

    /// Ends all work at once, as a crash would. Returns the first cause that was given.
    pub fn stop(&self, cause: Error) -> Error {
        let cause = self.stop_cause.get_or_init(|| cause).clone();
        self.stopping.cancel();
        self.wal.stall(&cause);
        cause
    }

    pub async fn stopped(&self) -> Error {
        self.stopping.cancelled().await;
        self.stop_cause.wait().clone()
    }

    #[inline]
    pub fn check_running(&self) -> Result<()> {
        self.stop_cause.get().map_or(Ok(()), |cause| Err(has_stopped(cause)))
    }

    /// Runs `work` in the background until it ends or the server stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work` to its end even if the caller goes away, as anything that makes a compare-and-swap must.
    pub fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.run_on(Handle::current(), Box::pin(work))
    }

    /// As [`Self::run_to_end`], for work that would hold requests up.
    pub fn run_in_background<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.run_on(self.background.clone().unwrap_or_else(Handle::current), Box::pin(work))
    }

    /// `work` is boxed, since each call that passed it on would take its size in stack.
    async fn run_on<T: Send + 'static>(&self, threads: Handle, work: BoxFuture<'static, Result<T>>) -> Result<T> {
        match threads.spawn(self.stopping.clone().run_until_cancelled_owned(work)).await {
            Ok(Some(result)) => result,
            Ok(None) => Err(has_stopped(self.stop_cause.wait())),
            Err(error) => Err(ErrorKind::Internal.error(format!("a task failed: {error}"))),
        }
    }

    /// The manifest of a WAL that must be split.
    pub async fn split_wal(&self, wal: LogId) -> Result<Arc<WalManifest>> {
        if let Some(manifest) = self.split_wals.lock().get(&wal) {
            return Ok(manifest.clone());
        }
        let manifest = Arc::new(WalManifest::read(&self.bucket, wal).await?.0);
        if manifest.state() != WalState::Split {
            return Err(ErrorKind::Unavailable.error(format!("WAL {wal} is not split")));
        }
        let mut known = self.split_wals.lock();
        if known.len() >= KEPT_SPLIT_WALS {
            known.pop_first();
        }
        known.insert(wal, manifest.clone());
        Ok(manifest)
    }

    /// Wakes the writers that a write stall holds back.
    pub fn note_room(&self) {
        self.memory.room.notify_waiters();
    }

    /// The file is held from before its first byte, so the cleaner leaves it alone.
    pub fn new_file<'a>(&'a self, region: &'a RegionInfo, family: &Family) -> Result<FileWriter<'a>> {
        let id = FileId { wal: self.wal.id(), number: self.last_file.fetch_add(1, Ordering::Relaxed) + 1 };
        let mut writer = FileWriter::new(&self.queries.source, self.held.hold(id), region, family)?;
        if family.encodes_prefixes() && self.cluster_version() >= ClusterVersion::PREFIX_ENCODING {
            writer.encode_prefixes();
        }
        Ok(writer)
    }
}

fn has_stopped(cause: &Error) -> Error {
    ErrorKind::Unavailable.error(format!("the server has stopped: {cause}"))
}
