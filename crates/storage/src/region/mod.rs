//! A stretch of one table's rows, open on this server.

pub mod bulk_load;
mod clock;
pub mod compact;
pub mod context;
pub mod flush;
mod history;
mod lifecycle;
mod locks;
pub mod memory;
mod multi_row;
mod nonce;
mod plan;
mod split_point;
mod state;
mod throttle;
pub mod write;
mod write_stall;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use parking_lot::{Mutex, RwLock};
use staffa_model::{
    BlockId, CountPage, Error, ErrorKind, Evicted, Get, KeyRange, Printable, RegionInfo, RegionLoad, Result, Row, Scan,
    ScanPage, ScanPosition, TableInfo, meta,
};

use self::context::RegionContext;
use self::state::{Claim, WriteState};
use crate::compaction::Candidates;
use crate::format::entry::NONCE_FAMILY;
use crate::format::layout;
use crate::format::manifest::Manifest;
use crate::heat::{Rank, Samplers};
use crate::query::{self, FamilyLoad, Moment, Page, Query, ReadPoints, ScanTarget, View, Wanted};
use crate::storefile::StoreFile;

pub struct Region {
    context: Arc<RegionContext>,
    info: RegionInfo,
    /// Replaced only under `state`'s lock.
    view: RwLock<Arc<View>>,
    state: Mutex<WriteState>,
    /// Set under `state`'s lock.
    closed: AtomicBool,
    /// Whether writes must wait for a bulk load. Set under `state`'s lock.
    is_attaching: AtomicBool,

    /// The last edit that is whole in the MemStores.
    applied: AtomicU64,
    /// The last edit of earlier owners, or the last bulk load. All up to it are durable, whatever this server's WAL has
    /// acknowledged.
    inherited: AtomicU64,
    /// The last write that was answered before it was durable. Readers wait for it, since its sender expects to see it.
    answered_early: AtomicU64,
    /// Until this time, a retry that an earlier owner saw can still be followed by its first attempt.
    inherited_nonces_until_ms: AtomicU64,
    truncated_sequence: u64,
    read_points: ReadPoints,
    /// Wakes the readers of its history.
    changed: tokio::sync::Notify,

    // Taken in this order.
    compacting: tokio::sync::Mutex<()>,
    flushing: tokio::sync::Mutex<()>,
    claim: tokio::sync::Mutex<Claim>,

    is_compacting_major: AtomicBool,
    /// While a compaction runs, how many files past the threshold a family has.
    extra_files: AtomicUsize,
    /// Why the last flush failed, if it did.
    flush_failure: Mutex<Option<Error>>,
    closing: tokio_util::sync::CancellationToken,
    reads: AtomicU64,
    writes: AtomicU64,
    /// A sample of the rows that requests have lately named.
    recent_rows: Mutex<VecDeque<Vec<u8>>>,
    heat: Arc<Samplers>,
}

impl Region {
    pub fn info(&self) -> &RegionInfo {
        &self.info
    }

    pub fn table(&self) -> Arc<TableInfo> {
        self.view.read().table.clone()
    }

    pub fn load(&self) -> RegionLoad {
        let (view, backlog) = (self.view(), self.backlog());
        let files = || view.files().filter(|file| file.info.family != NONCE_FAMILY);
        let mut load = RegionLoad::new(self.info.clone());
        load.memstore_bytes = (backlog.active_bytes + backlog.frozen_bytes) as u64;
        (load.files, load.file_bytes) = (files().count() as u64, files().map(|file| file.visible_bytes()).sum());
        (load.reads, load.writes) = (self.reads.load(Ordering::Relaxed), self.writes.load(Ordering::Relaxed));
        (load.compacting, load.flushing) = (self.compacting.try_lock().is_err(), self.flushing.try_lock().is_err());
        load.history_bytes = self.state.lock().history.bytes();
        load.compacting_major = self.is_compacting_major.load(Ordering::Relaxed);
        let major = files().filter(|file| file.info.is_major);
        load.major_compacted_ms = major.map(|file| file.info.unswept_since_ms).min().unwrap_or(0);
        load
    }

    pub fn family_loads(&self) -> Vec<FamilyLoad> {
        let (view, now_ms) = (self.view(), self.context.env().now_ms());
        let mergeable = |store| Candidates::new(&view.table, store, now_ms).mergeable() as u64;
        view.user_stores()
            .iter()
            .map(|store| FamilyLoad { mergeable_files: mergeable(store), ..store.load() })
            .collect()
    }

    /// The bytes of the files that hold nonces, which no table's size includes.
    pub fn nonce_bytes(&self) -> u64 {
        self.view().nonces().load().file_bytes
    }

    /// Some of the region's blocks that are in memory.
    pub fn cached_blocks(&self, most: usize) -> Vec<BlockId> {
        let files = self.view().files().map(|file| file.info.id()).collect();
        self.context.queries.source.cache.blocks_of(&files).take(most).collect()
    }

    /// Drops its blocks from memory. Those in the disk cache stay.
    pub fn evict(&self) -> Evicted {
        let blocks = self.cached_blocks(usize::MAX);
        self.context.queries.source.cache.forget(&Vec::from_iter(self.view().files().map(|file| file.info.id())));
        Evicted { blocks: blocks.len() as u64, bytes: blocks.iter().map(|block| u64::from(block.length)).sum() }
    }

    /// Whether [`Self::warm_indexes`] has work.
    pub fn has_cold_indexes(&self) -> bool {
        self.cold_file().is_some()
    }

    /// Reads the indexes and Bloom filters of the files that earlier owners wrote.
    pub async fn warm_indexes(&self) {
        while let Some(file) = self.cold_file() {
            file.warm(&self.context.queries.source).await;
        }
    }

    /// A region that nobody reads needs only the indexes of its shared files, which tell its size.
    fn cold_file(&self) -> Option<Arc<StoreFile>> {
        let (is_read, view) = (self.reads.load(Ordering::Relaxed) > 0, self.serving_view().ok()?);
        let mut files = view.user_stores().iter().flat_map(|store| &store.files);
        files.find(|file| !file.is_warm() && (is_read || file.is_measured_by_index())).cloned()
    }

    pub fn needs_prefetch(&self) -> bool {
        self.view().file_to_prefetch(&self.context.queries.source).is_some()
    }

    /// Reads ahead of need the files of earlier owners that readers keep missing, or whose family asks for it.
    ///
    /// It takes at most the disk cache divided by the number of `regions`, or half.
    pub async fn prefetch(&self, regions: usize) {
        let source = &self.context.queries.source;
        let mut disk_room = source.disk_cache.as_ref().map_or(0, |disk| disk.capacity_bytes() / regions.max(2) as u64);
        while let Some((file, family)) = self.serving_view().ok().and_then(|view| view.file_to_prefetch(source)) {
            self.closing.run_until_cancelled(file.prefetch(source, &family, &mut disk_room)).await;
        }
    }

    pub async fn get(&self, get: &Get) -> Result<Row> {
        get.check()?;
        self.check_row(&get.row)?;
        let rank = self.start_read(&get.row).await?;
        // The view comes first. Its files then kept all that this or any later read point sees, and an edit that it
        // lacks, having gone to a newer MemStore, is missing from every family alike.
        let view = self.serving_view()?;
        let moment = Moment { sequence: self.read_point(), now_ms: self.context.env().now_ms() };
        let query = Query::new(&view.table.schema, &get.select, false, false, moment)?;
        let row = query::get(&self.context.queries, &view, &get.row, query).await?;
        self.heat.reads.note(rank, &get.row, || row.size_bytes());
        Ok(row)
    }

    /// The page at `from`, whose [target](Scan::target) is in this region.
    pub async fn scan(&self, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.read_page(scan, from, Wanted::Rows).await.map(Into::into)
    }

    /// As [`Self::scan`], without the rows.
    pub async fn count(&self, scan: &Scan, from: Option<&ScanPosition>) -> Result<CountPage> {
        self.read_page(scan, from, Wanted::Count).await.map(Into::into)
    }

    async fn read_page(&self, scan: &Scan, from: Option<&ScanPosition>, wanted: Wanted) -> Result<Page> {
        scan.check()?;
        if let Some(position) = from.filter(|from| from.close) {
            query::close_scan(&self.context.scanners, scan, position);
            return Ok(Page::default());
        }
        let start = &scan.remaining(from).start;
        let rank = self.start_read(start).await?;
        let page = query::scan_page(&self.context.queries, &self.context.scanners, self, scan, from, wanted).await?;
        let place = page.pieces.first().map_or(&start.max(&self.info.range.start)[..], Row::key);
        self.heat.reads.note(rank, place, || page.pieces.iter().map(Row::size_bytes).sum());
        Ok(page)
    }

    async fn start_read(&self, row: &[u8]) -> Result<Rank> {
        let rank = self.count_request(&self.reads, row);
        self.wait_until_durable(self.answered_early.load(Ordering::Acquire)).await.map(|()| rank)
    }

    /// Waits until the edits up to `sequence`, which this region gave, are acknowledged and can be read.
    pub async fn wait_until_durable(&self, sequence: u64) -> Result<()> {
        self.wait_for_wal(sequence, self.is_meta()).await
    }

    async fn wait_for_wal(&self, sequence: u64, needs_bucket: bool) -> Result<()> {
        match needs_bucket {
            _ if sequence <= self.inherited.load(Ordering::Relaxed) => Ok(()),
            true => self.context.wal.wait_until_in_bucket(sequence).await,
            false => self.context.wal.wait_until_acknowledged(sequence).await,
        }
    }

    /// Meta's edits count only once they are in the bucket: tools read it from there, and no loss of disks may undo one.
    fn is_meta(&self) -> bool {
        self.info.id == meta::REGION_ID
    }

    /// Waits until every edit so far can be read.
    pub async fn wait_until_readable(&self) -> Result<()> {
        self.wait_until_durable(self.applied.load(Ordering::Acquire)).await
    }

    fn oldest_read_point(&self) -> u64 {
        self.read_points.oldest(|| self.read_point())
    }

    fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    fn check_serving(&self) -> Result<()> {
        if self.closed.load(Ordering::Acquire) {
            return Err(ErrorKind::NotServing.error(format!("{self} is closed")));
        }
        self.context.check_running()
    }

    fn check_row(&self, row: &[u8]) -> Result<()> {
        if !self.info.range.contains(row) {
            return Err(ErrorKind::NotServing.error(format!("row '{:.64}' is not in {self}", Printable(row))));
        }
        Ok(())
    }

    fn change_view(&self, _locked: &mut WriteState, change: impl FnOnce(&mut View)) -> Arc<View> {
        let mut view = View::clone(&self.view());
        change(&mut view);
        // Returned, so that a MemStore is not freed under the lock.
        std::mem::replace(&mut self.view.write(), view.into())
    }

    /// Stores the next version of the manifest. Not to be dropped half way.
    async fn commit(&self, claim: &mut Claim, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut manifest = claim.manifest.next();
        if let Some(history) = &mut manifest.history {
            history.clock_ms = self.state.lock().history.tick(self.context.env().now_ms());
        }
        change(&mut manifest);
        let view = self.view();
        manifest.files.retain(|file| view.store(file.family).is_some());

        let (path, object) = (layout::manifest(self.info.id), manifest.encode_for(&self.context.bucket));
        let Some(version) = self.context.bucket.compare_and_swap_until_decided(&path, object, &claim.version).await
        else {
            return Err(self.context.stop(ErrorKind::Fenced.error(format!("another server has taken over {self}"))));
        };
        *claim = Claim { manifest, version };
        self.state.lock().history.adopt(&self.context, &claim.manifest, &self.info.range);
        self.changed.notify_waiters();
        Ok(())
    }
}

impl ScanTarget for Region {
    fn range(&self) -> &KeyRange {
        &self.info.range
    }

    /// The last edit that is both durable and whole in memory.
    fn read_point(&self) -> u64 {
        let durable = if self.is_meta() { self.context.wal.in_bucket() } else { self.context.wal.acknowledged() };
        durable.max(self.inherited.load(Ordering::Relaxed)).min(self.applied.load(Ordering::Acquire))
    }

    fn read_points(&self) -> &ReadPoints {
        &self.read_points
    }

    fn truncated_sequence(&self) -> u64 {
        self.truncated_sequence
    }

    fn serving_view(&self) -> Result<Arc<View>> {
        let view = self.view();
        self.check_serving().map(|()| view)
    }
}

impl std::fmt::Display for Region {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "region {} of table {}", self.info.id, self.info.table)
    }
}
