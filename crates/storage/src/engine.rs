//! The regions that one server has open, and the WAL that they share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use prometheus::Registry;
use staffa_bucket::Bucket;
use staffa_model::{
    BlockId, ClusterVersion, Error, ErrorKind, FileId, JournalUse, LogId, RegionId, RegionInfo, Result, TableInfo,
};

use crate::metrics::WalMetrics;
use crate::region::Region;
use crate::region::context::{Options, RegionContext};
use crate::wal::BucketSink;
use crate::wal::journal::JournalSink;

/// How much of the WAL a takeover would have to read.
#[derive(Clone, Copy, Debug)]
pub struct WalSize {
    pub segments: usize,
    pub bytes: usize,
    /// Once every edit up to this sequence number is flushed, half of the segments can go.
    pub midpoint: u64,
    /// The last edit of any flush but those [for the WAL's sake](Region::flush_to_trim).
    pub last_flushed: u64,
}

/// The storage of one incarnation of a server. It works until it is [stopped](Self::stop), by its owner or by a takeover.
///
/// The caller opens, closes and releases one region one call at a time.
pub struct Engine {
    pub(crate) context: Arc<RegionContext>,
    pub(crate) wal_metrics: WalMetrics,
    /// None where there can be no journal nodes.
    journal: Option<Arc<JournalSink>>,
    /// Every region that may have unflushed edits in the WAL.
    regions: Mutex<BTreeMap<RegionId, Arc<Region>>>,
}

impl Engine {
    /// Starts a new WAL.
    pub async fn start(bucket: Bucket, options: Options) -> Result<Arc<Self>> {
        let (metrics, context) = (WalMetrics::new()?, RegionContext::create(bucket.clone(), &options).await?);
        let journal = options.journal.map(|client| JournalSink::new(client, context.memory.wal_limit()).map(Arc::new));
        let (journal, wal_metrics) = (journal.transpose()?, metrics.clone());
        let engine = Self { context: context.clone(), wal_metrics, journal, regions: Mutex::default() };
        if let Some((journal, context)) = engine.journal.clone().zip(Some(context.clone())) {
            engine.context.spawn(async move {
                // A master of an earlier release could not take such a WAL over.
                let may_start = || context.cluster_version() >= ClusterVersion::JOURNAL;
                if let Err(cause) = journal.run(&context.wal, may_start).await {
                    context.stop(cause);
                }
            });
        }
        let max_requests_per_second = options.max_wal_requests_per_second;
        let sink = BucketSink { bucket, wal: context.wal.id(), max_requests_per_second, metrics };
        engine.context.spawn(async move { drop(context.stop(sink.run(&context.wal).await)) });
        Ok(Arc::new(engine))
    }

    pub fn wal_id(&self) -> LogId {
        self.context.wal.id()
    }

    /// Claims the manifest if it is at `manifest_version`, and replays earlier owners' WALs. A [flush](Region::flush)
    /// should follow, to free those.
    ///
    /// After an error this server may still own the manifest: open again, or [release](Self::release_region) it.
    pub async fn open_region(
        self: &Arc<Self>,
        info: RegionInfo,
        table: TableInfo,
        manifest_version: u64,
    ) -> Result<Arc<Region>> {
        if self.regions.lock().contains_key(&info.id) {
            return Err(ErrorKind::Unavailable.error(format!("region {} is still open here", info.id)));
        }
        let engine = self.clone();
        let open = async move {
            let region = Arc::new(Region::open(engine.context.clone(), info, table, manifest_version).await?);
            let mut regions = engine.regions.lock();
            engine.check_running()?;
            regions.insert(region.info().id, region.clone());
            Ok(region)
        };
        self.run_to_end(open).await
    }

    /// Stops serving, flushes and gives up the manifest. After an error the region still serves nothing; close it again.
    pub async fn close_region(self: &Arc<Self>, region: &Arc<Region>) -> Result<()> {
        let (engine, region) = (self.clone(), region.clone());
        let close = async move {
            region.close().await?;
            engine.regions.lock().remove(&region.info().id);
            Ok(())
        };
        self.run_to_end(close).await
    }

    /// Gives up the manifest of a region that failed to open, if this server has it.
    pub async fn release_region(&self, region: RegionId) -> Result<()> {
        if self.regions.lock().contains_key(&region) {
            return Ok(());
        }
        let context = self.context.clone();
        self.run_to_end(async move { Region::release(&context, region).await }).await
    }

    /// The open regions, and those that are closing.
    pub fn regions(&self) -> Vec<Arc<Region>> {
        self.regions.lock().values().cloned().collect()
    }

    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        let caches = self.context.queries.source.metrics.collectors();
        let all = caches.into_iter().chain(self.wal_metrics.collectors()).chain(self.context.metrics.collectors());
        let journal = self.journal.iter().flat_map(|journal| journal.metrics.collectors());
        all.chain(journal).try_for_each(|collector| registry.register(collector))
    }

    pub fn journal_use(&self) -> JournalUse {
        let mut usage = self.journal.as_ref().map(|journal| journal.usage()).unwrap_or_default();
        usage.unstored_bytes = self.context.wal.unstored_bytes() as u64;
        usage
    }

    /// Returns once the WAL depends on no journal node, as it then never will.
    pub async fn leave_journal(&self) -> Result<()> {
        let Some(journal) = self.journal.clone() else { return Ok(()) };
        self.run_to_end(async move { journal.leave().map(Ok).await }).await
    }

    /// Ends all work at once, as a crash would. Returns the first cause that was given.
    pub fn stop(&self, cause: Error) -> Error {
        let cause = self.context.stop(cause);
        let regions = std::mem::take(&mut *self.regions.lock());
        drop(regions);
        cause
    }

    /// Waits for the engine to stop, and returns why it did.
    pub async fn stopped(&self) -> Error {
        self.context.stopped().await
    }

    #[inline]
    pub fn check_running(&self) -> Result<()> {
        self.context.check_running()
    }

    /// Fails while writes cannot be made durable.
    pub fn health(&self) -> Result<()> {
        self.check_running()?;
        self.context.wal.health()
    }

    /// How long writes have not been reaching the bucket.
    pub fn stalled_for(&self) -> Option<Duration> {
        self.context.wal.stalled_for()
    }

    /// Runs `work` to its end even if the caller goes away, unless the engine stops.
    pub async fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.context.run_to_end(work).await
    }

    /// Every StoreFile that is being written or may still be read.
    pub fn held_files(&self) -> Vec<FileId> {
        self.context.held.list()
    }

    /// Until it is told, it stores only what every release reads.
    pub fn set_cluster_version(&self, version: ClusterVersion) {
        self.context.cluster_version.store(version.0, std::sync::atomic::Ordering::Relaxed);
    }

    /// Until it is told, a replicated table keeps all of its history and its delete markers.
    pub fn set_peer_needs(&self, needs: staffa_model::PeerNeeds) {
        *self.context.peer_needs.lock() = needs;
    }

    /// Rises whenever a file or an earlier WAL may have become garbage.
    pub fn releases(&self) -> u64 {
        self.context.held.releases()
    }

    /// Reads the blocks of a region that is about to come, up to a quarter of the memory budget.
    pub async fn warm(&self, blocks: &[BlockId]) {
        self.context.queries.source.warm(blocks, self.context.memory.budget() / 4).await;
    }

    /// By how many bytes the MemStores are over the size at which they should be flushed.
    pub fn memstore_excess(&self) -> usize {
        self.context.memory.memstore_bytes().saturating_sub(self.context.memory.memstore_target())
    }

    /// Returns when the MemStores have grown or shrunk noticeably. For one caller only.
    pub async fn memory_changed(&self) {
        self.context.memory.pressure.notified().await;
        self.context.memory.limit_resident_memory();
    }

    pub fn wal_size(&self) -> WalSize {
        let RegionContext { wal, last_flushed, .. } = &*self.context;
        let (segments, bytes) = wal.live_size();
        WalSize { segments, bytes, midpoint: wal.midpoint(), last_flushed: last_flushed.load(Ordering::Relaxed) }
    }

    /// Deletes the segments whose edits are all flushed.
    pub async fn trim_wal(self: &Arc<Self>) -> Result<()> {
        // Read first: an edit that is acknowledged by now is also counted by its region.
        let acknowledged = self.context.wal.acknowledged();
        let unflushed = self.regions().into_iter().filter_map(|region| region.backlog().oldest_sequence);
        let flushed = unflushed.map(|sequence| sequence - 1).fold(acknowledged, u64::min);
        // A stop empties the list of regions, which must not pass for their being flushed.
        self.check_running()?;
        let engine = self.clone();
        self.run_to_end(async move { engine.stop_if_fenced(engine.context.wal.trim(flushed).await) }).await
    }

    /// Proves that no takeover has begun, and defeats one that has read the WAL's manifest and not yet closed it.
    pub async fn bump_wal_manifest(self: &Arc<Self>) -> Result<()> {
        let engine = self.clone();
        self.run_to_end(async move { engine.stop_if_fenced(engine.context.wal.manifest.bump_version().await) }).await
    }

    /// Reads the WAL's manifest, and stops the engine if a takeover has begun.
    pub async fn check_wal_manifest(&self) -> Result<()> {
        self.stop_if_fenced(self.context.wal.manifest.check_open().await)
    }

    fn stop_if_fenced(&self, result: Result<()>) -> Result<()> {
        result.map_err(|error| if error.kind() == ErrorKind::Fenced { self.stop(error) } else { error })
    }

    /// Drops idle scanners, and brings the heatmap and the gauges up to date. To be called about once a second.
    pub fn tick(&self) {
        let RegionContext { queries, scanners, heat, memory, metrics, wal, held, .. } = &*self.context;
        scanners.expire();
        heat.tidy(self.context.env().now_ms());
        queries.source.read_ahead.expire();
        queries.source.cache.forget_resident_except(|| held.list());
        memory.tick();
        queries.source.metrics.bytes.set(queries.source.cache.bytes() as i64);
        metrics.memstore_bytes.set(memory.memstore_bytes() as i64);
        self.wal_metrics.live_bytes.set(wal.live_size().1 as i64);
        self.wal_metrics.unstored_bytes.set(wal.unstored_bytes() as i64);
    }
}
