//! The region server: hosts regions, answers reads and writes, and schedules flushes and compactions.

mod batch;
mod bulk_loads;
mod config;
mod hosted;
mod lease;
mod load_reports;
mod locks;
mod metrics;
mod outage;
mod region_host;
mod report;
mod scheduler;
mod table_metrics;
mod tables;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use prometheus::Registry;
use staffa_bucket::Bucket;
use staffa_coordination::Coordinator;
use staffa_model::{Error, ErrorKind, Result, ServerInfo};
use staffa_storage::{Engine, LeaseTerms, Options, takeover};
use tokio::sync::{Mutex, Semaphore, oneshot};

pub use config::Config;
pub use staffa_storage::DiskCache;

use self::bulk_loads::BulkLoads;
use self::hosted::Hosted;
use self::lease::Leases;
use self::locks::RegionLocks;
use self::metrics::Metrics;
use self::report::SlowRequests;
use self::scheduler::Scheduler;

const PARALLEL_CLOSES: usize = 8;
/// After this, a clean stop leaves the rest to the WAL.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(25);
/// One scan page may be in the making for each this much of the memory budget.
const BUDGET_PER_SCAN_BYTES: usize = 16 << 20;

pub struct RegionServer {
    this: Weak<Self>,
    config: Config,
    info: ServerInfo,
    bucket: Bucket,
    engine: Arc<Engine>,
    leases: Leases,
    hosted: Hosted,
    bulk_loads: BulkLoads,
    scheduler: Scheduler,
    metrics: Metrics,
    slow_requests: SlowRequests,
    last_damage: report::LastDamage,
    started_ms: i64,
    scans: Semaphore,
    /// The highest of any master that has given a request.
    epoch: AtomicU64,
    region_locks: RegionLocks,
    /// Why the bucket has been out of reach for a whole lease.
    outage: parking_lot::Mutex<Option<Error>>,
    refusal: OnceLock<Error>,
    meta_writer: Mutex<()>,
    load_reports: parking_lot::Mutex<load_reports::LoadReports>,
    draining: AtomicBool,
}

impl RegionServer {
    /// Starts a WAL, registers, and waits for the master's requests. It runs until it is [stopped](Self::stopped).
    pub async fn start(
        config: Config,
        bucket: Bucket,
        coordinator: Arc<dyn Coordinator>,
        address: String,
    ) -> Result<Arc<Self>> {
        let metrics = Metrics::new().map_err(|error| ErrorKind::Internal.error(error.to_string()))?;
        let Config { memory_bytes, limits, max_wal_requests_per_second, .. } = config;
        let lease = match config.is_coordinated {
            true => LeaseTerms::Coordinated(config.lease),
            false => LeaseTerms::ByManifest(if bucket.is_exclusive() { Duration::ZERO } else { config.lease }),
        };
        let Config { resident_bytes, disk_cache, journal, background, .. } = config.clone();
        let options = Options {
            memory_bytes,
            resident_bytes,
            limits,
            max_wal_requests_per_second,
            lease,
            disk_cache,
            journal,
            background,
        };
        let engine = Engine::start(bucket.clone(), options).await?;
        let info = ServerInfo { log: engine.wal_id(), address };
        let leases = Leases::new(bucket.env().clone(), lease, coordinator);

        let server = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            scheduler: Scheduler::new(config.parallel_rewrites()),
            scans: Semaphore::new((memory_bytes / BUDGET_PER_SCAN_BYTES).max(4)),
            config,
            info,
            started_ms: bucket.env().now_ms(),
            slow_requests: SlowRequests::default(),
            last_damage: report::LastDamage::default(),
            bulk_loads: BulkLoads::new(engine.clone(), memory_bytes),
            bucket,
            engine,
            leases,
            hosted: Hosted::default(),
            metrics,
            epoch: AtomicU64::new(0),
            region_locks: RegionLocks::default(),
            outage: Default::default(),
            refusal: OnceLock::new(),
            meta_writer: Mutex::new(()),
            load_reports: Default::default(),
            draining: AtomicBool::new(false),
        });
        // In a task, so that a caller who gives up leaves no engine running that nobody can stop.
        let (started, has_started) = oneshot::channel();
        tokio::spawn(server.clone().run(started));
        has_started.await.unwrap_or_else(|_| server.engine.check_running()).map(|()| server)
    }

    async fn run(self: Arc<Self>, mut started: oneshot::Sender<Result<()>>) {
        let serve = async {
            let gained = tokio::select! {
                biased;
                () = started.closed() => Err(ErrorKind::Unavailable.error("its start was given up")),
                gained = self.leases.gain(&self.engine, &self.info) => gained,
            };
            if started.send(gained.clone()).is_ok() && gained.is_ok() {
                let leases = &self.leases;
                tokio::join!(
                    leases.keep_registered(&self.engine, &self.info, &self.metrics.lease_losses),
                    leases.keep_reading_manifest(&self.engine),
                    self.keep_watching_bucket(),
                    self.run_scheduler()
                );
            }
        };
        tokio::select! {
            biased;
            _ = self.engine.stopped() => {}
            () = serve => {}
        }
        self.abort();
    }

    pub fn info(&self) -> &ServerInfo {
        &self.info
    }

    /// Fails, with the cause, while the server cannot take writes.
    pub fn health(&self) -> Result<()> {
        self.engine.health()?;
        self.leases.check()?;
        self.bucket_failure().map_or(Ok(()), Err)
    }

    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        self.engine.register_metrics(registry)?;
        self.metrics.register(registry)
    }

    /// Flushes and releases every region and seals the WAL, so that the next owner replays and waits for nothing.
    ///
    /// An error loses no write: the WAL is then taken over as after a crash.
    pub async fn shutdown(&self) -> Result<()> {
        self.draining.store(true, Ordering::Relaxed);
        let drain = async {
            self.engine.health()?;
            self.engine.leave_journal().await?;
            let closes = stream::iter(self.engine.regions()).map(|region| self.close(region.info().id));
            closes.buffer_unordered(PARALLEL_CLOSES).boxed().try_collect::<()>().await?;
            self.engine.trim_wal().await?;
            self.engine.stop(ErrorKind::Unavailable.error("it was shut down"));
            takeover::split(&self.bucket, None, self.info.log).await
        };
        let late = |_| Err(ErrorKind::DeadlineExceeded.error(format!("the flushes took over {SHUTDOWN_PATIENCE:?}")));
        let drained = tokio::time::timeout(SHUTDOWN_PATIENCE, drain).await.unwrap_or_else(late);
        self.abort();
        drained
    }

    /// Stops at once, as a crash would.
    pub fn abort(&self) {
        self.engine.stop(ErrorKind::Unavailable.error("it was shut down"));
        self.leases.give_up();
        self.hosted.clear();
    }

    /// Waits for the server to stop, and returns why it did.
    pub async fn stopped(&self) -> Error {
        let cause = self.engine.stopped().await;
        self.refusal.get().cloned().unwrap_or(cause)
    }
}
