//! Decides when to flush, compact, trim the WAL and warm the caches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use staffa_model::{ErrorKind, RegionId, RegionLoad, Result, meta};
use staffa_storage::{Backlog, Compaction, Region};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, MissedTickBehavior};

use crate::RegionServer;

const TICK: Duration = Duration::from_secs(1);
/// This many small flushes, whose time goes in waiting for the bucket, run in the place of a large one.
const LARGE_FLUSH_SHARES: u32 = 16;
const SMALL_FLUSH_BYTES: usize = 1 << 20;
/// A round looks at every region, so with many of them, events are let gather first.
const PAUSE_PER_1000_REGIONS: Duration = Duration::from_millis(5);
/// While regions keep arriving, as in a failover, the flushes that free their old WALs leave the bucket to the rest.
const QUIET_AFTER_OPEN: Duration = Duration::from_millis(250);
/// How long a few small regions may keep flushed edits in the WAL. With more of them it is longer in proportion, which
/// bounds the requests.
const PIN_PATIENCE: Duration = Duration::from_secs(10);
const FEW_REGIONS: usize = 16;
const HISTORY_JOBS_AT_ONCE: u32 = 4;
const FLUSH_RETRY: Duration = Duration::from_millis(500);
const COMPACTION_RETRY: Duration = Duration::from_secs(30);
const WARN_EVERY: Duration = Duration::from_secs(10);

/// What the scheduler shares with the master's requests.
pub struct Scheduler {
    /// How many compactions run at once, and how many large flushes.
    at_once: u32,
    flush_turns: Semaphore,
    compaction_turns: Semaphore,
    /// At most one of each kind for a region.
    requested: Mutex<BTreeSet<(RegionId, Compaction)>>,
    /// Those that have been taken from `requested`, until they end.
    started: Mutex<BTreeMap<RegionId, Compaction>>,
    /// Whether only the compactions that are asked for run.
    pub compactions_off: AtomicBool,
    wake: Notify,
    last_open: Mutex<Option<Instant>>,
}

impl Scheduler {
    pub fn new(at_once: u32) -> Self {
        Self {
            at_once,
            flush_turns: Semaphore::new((at_once * LARGE_FLUSH_SHARES) as usize),
            compaction_turns: Semaphore::new(at_once as usize),
            requested: Mutex::default(),
            started: Mutex::default(),
            compactions_off: AtomicBool::new(false),
            wake: Notify::new(),
            last_open: Mutex::default(),
        }
    }

    pub fn request(&self, region: RegionId, compaction: Compaction) {
        self.requested.lock().insert((region, compaction));
        self.wake.notify_one();
    }

    /// Marks the regions whose compaction has been asked for, since a client takes "none" for its end.
    pub fn mark_requested(&self, loads: &mut [RegionLoad]) {
        let (requested, started) = (self.requested.lock(), self.started.lock());
        let mut is_major = BTreeMap::<RegionId, bool>::new();
        for (region, compaction) in requested.iter().map(|(region, asked)| (region, asked)).chain(&*started) {
            *is_major.entry(*region).or_default() |= compaction.is_major();
        }
        for load in loads {
            load.compacting |= is_major.contains_key(&load.region.id);
            load.compacting_major |= is_major.get(&load.region.id) == Some(&true);
        }
    }

    pub fn queued_compactions(&self) -> usize {
        self.requested.lock().len()
    }

    pub fn note_open(&self) {
        *self.last_open.lock() = Some(Instant::now());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Flush(RegionId),
    Compact(RegionId),
    History(RegionId),
    Trim,
    Warm,
    Prefetch,
}

#[derive(Default)]
struct Jobs<'a> {
    futures: FuturesUnordered<BoxFuture<'a, (Job, Result<()>)>>,
    /// Each with the shares that it takes.
    running: BTreeMap<Job, u32>,
    /// Jobs that failed, and when they may run again.
    resting: BTreeMap<Job, Instant>,
    last_warning: Option<Instant>,
}

impl<'a> Jobs<'a> {
    fn may_start(&self, job: Job) -> bool {
        !self.running.contains_key(&job) && !self.resting.contains_key(&job)
    }

    fn start(&mut self, job: Job, shares: u32, work: impl Future<Output = Result<()>> + Send + 'a) {
        self.running.insert(job, shares);
        self.futures.push(work.map(move |result| (job, result)).boxed());
    }

    fn shares(&self, is_kind: impl Fn(&Job) -> bool) -> u32 {
        self.running.iter().filter(|(job, _)| is_kind(job)).map(|(_, shares)| shares).sum()
    }

    fn end(&mut self, job: Job, result: Result<()>) {
        self.running.remove(&job);
        if let Err(error) = result {
            if error.kind() != ErrorKind::NotServing && self.last_warning.is_none_or(|last| last.elapsed() > WARN_EVERY)
            {
                self.last_warning = Some(Instant::now());
                tracing::warn!(%error, "a flush, compaction or trim failed, and will be tried again");
            }
            let rest = if matches!(job, Job::Compact(_) | Job::History(_)) { COMPACTION_RETRY } else { FLUSH_RETRY };
            self.resting.insert(job, Instant::now() + rest);
        }
    }
}

/// It goes on while compactions are off, since a history must expire.
fn start_history_maintenance(regions: &[Arc<Region>], jobs: &mut Jobs<'_>) {
    for region in regions.iter().filter(|region| region.needs_history_maintenance()) {
        let job = Job::History(region.info().id);
        if jobs.shares(|job| matches!(job, Job::History(_))) >= HISTORY_JOBS_AT_ONCE {
            return;
        } else if jobs.may_start(job) {
            let region = region.clone();
            jobs.start(job, 1, async move { region.maintain_history().await });
        }
    }
}

fn is_small(backlog: &Backlog) -> bool {
    backlog.active_bytes + backlog.frozen_bytes < SMALL_FLUSH_BYTES
}

fn flush_shares(backlog: &Backlog) -> u32 {
    if is_small(backlog) { 1 } else { LARGE_FLUSH_SHARES }
}

/// Tells the small regions, such as an idle meta, that alone keep flushed edits in the WAL, and have for too long.
///
/// Those edits may have been deleted or have expired since, and should not stay in the bucket.
fn pins_flushed_edits(backlogs: &[(&Arc<Region>, Backlog)], last_flushed: u64) -> impl Fn(&Backlog) -> bool + use<> {
    let backlogs = backlogs.iter().map(|(_, backlog)| backlog);
    let needed_from =
        backlogs.clone().filter(|backlog| !is_small(backlog)).filter_map(|backlog| backlog.oldest_sequence);
    let end = needed_from.fold(last_flushed, u64::min);
    let pins = move |backlog: &Backlog| backlog.oldest_sequence.is_some_and(|oldest| oldest < end);
    let patience = PIN_PATIENCE * backlogs.filter(|backlog| pins(backlog)).count().div_ceil(FEW_REGIONS) as u32;
    move |backlog| pins(backlog) && backlog.oldest_arrival.is_some_and(|arrival| arrival.elapsed() >= patience)
}

impl RegionServer {
    pub(crate) async fn flush_in_turn(&self, region: &Arc<Region>) -> Result<()> {
        let _turn = match region.info().id {
            meta::REGION_ID => None,
            _ => self.scheduler.flush_turns.acquire_many(flush_shares(&region.backlog())).await.ok(),
        };
        region.flush().await
    }

    pub(crate) async fn compact_in_turn(&self, region: &Arc<Region>, compaction: Compaction) -> Result<()> {
        let _turn = self.scheduler.compaction_turns.acquire().await;
        region.compact(compaction).await
    }

    pub(crate) async fn run_scheduler(&self) {
        let mut jobs = Jobs::default();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some((job, result)) = jobs.futures.next() => jobs.end(job, result),
                _ = ticks.tick() => {
                    self.publish_gauges();
                    if jobs.may_start(Job::Trim) && self.engine.health().is_ok() {
                        jobs.start(Job::Trim, 1, self.engine.trim_wal());
                    }
                    if jobs.may_start(Job::Warm) {
                        jobs.start(Job::Warm, 1, self.warm_indexes());
                    }
                    if jobs.may_start(Job::Prefetch) {
                        jobs.start(Job::Prefetch, 1, self.prefetch());
                    }
                }
                () = self.engine.memory_changed() => {}
                () = self.scheduler.wake.notified() => {}
            }
            if let thousands @ 1.. = self.engine.regions().len() as u32 / 1000 {
                tokio::time::sleep(PAUSE_PER_1000_REGIONS * thousands).await;
            }
            while let Some(Some((job, result))) = jobs.futures.next().now_or_never() {
                jobs.end(job, result);
            }
            jobs.resting.retain(|_, until| *until > Instant::now());
            let regions = self.engine.regions();
            self.start_flushes(&regions, &mut jobs);
            self.start_compactions(&regions, &mut jobs);
            start_history_maintenance(&regions, &mut jobs);
        }
    }

    fn start_flushes<'a>(&'a self, regions: &[Arc<Region>], jobs: &mut Jobs<'a>) {
        let wal = self.engine.wal_size();
        let wal_is_long = wal.segments > self.config.max_wal_segments || wal.bytes > self.config.max_wal_bytes;
        let mut backlogs: Vec<_> = regions.iter().map(|region| (region, region.backlog())).collect();
        backlogs.sort_by_key(|(_, backlog)| std::cmp::Reverse(backlog.active_bytes));

        let is_quiet = self.scheduler.last_open.lock().is_none_or(|at| at.elapsed() >= QUIET_AFTER_OPEN);
        let is_overdue = |region: &Region, backlog: &Backlog| {
            backlog.oldest_arrival.is_some_and(|arrival| arrival.elapsed() >= self.config.flush_age)
                || (wal_is_long && backlog.oldest_sequence.is_some_and(|oldest| oldest <= wal.midpoint))
                || (is_quiet && region.names_earlier_wals())
        };
        // One overdue region goes ahead of the large ones, or under a heavy load a small one would pin the WAL.
        let overdue = (0..backlogs.len()).filter(|&at| is_overdue(backlogs[at].0, &backlogs[at].1));
        if let Some(oldest) = overdue.min_by_key(|&at| backlogs[at].1.oldest_sequence) {
            backlogs[..=oldest].rotate_right(1);
        }

        let pins_wal = pins_flushed_edits(&backlogs, wal.last_flushed);
        let being_freed: usize = backlogs.iter().map(|(_, backlog)| backlog.frozen_bytes).sum();
        let mut excess = self.engine.memstore_excess().saturating_sub(being_freed);
        for (region, backlog) in backlogs {
            let job = Job::Flush(region.info().id);
            let flush_bytes = region.table().schema.flush_bytes().unwrap_or(self.config.flush_bytes as u64);
            let is_due = (excess > 0 && backlog.active_bytes > 0)
                || backlog.active_bytes as u64 >= flush_bytes
                || backlog.frozen_bytes > 0
                || region.scans_pay_for_flush(&backlog)
                || is_overdue(region, &backlog);
            // A large region that is already being flushed will be next; small ones are not flushed in its place.
            excess = excess.saturating_sub(backlog.active_bytes);
            if (is_due || pins_wal(&backlog)) && jobs.may_start(job) {
                let (region, shares) = (region.clone(), flush_shares(&backlog));
                if jobs.shares(|job| matches!(job, Job::Flush(_))) + shares
                    > self.scheduler.at_once * LARGE_FLUSH_SHARES
                {
                    return;
                }
                let flush = async move {
                    if is_due { self.flush_in_turn(&region).await } else { region.flush_to_trim().await }
                };
                jobs.start(job, shares, flush);
            }
        }
    }

    fn start_compactions<'a>(&'a self, regions: &[Arc<Region>], jobs: &mut Jobs<'a>) {
        let mut requested = self.scheduler.requested.lock();
        requested.retain(|(id, _)| self.hosted.get(*id).is_ok());
        let threshold = self.config.compaction_threshold;
        // The regions with most files go first.
        let mut regions = regions.to_vec();
        regions.sort_by_cached_key(|region| std::cmp::Reverse(region.mergeable_files()));
        for region in regions {
            let id = region.info().id;
            region.update_write_stall(threshold);
            if !jobs.may_start(Job::Compact(id))
                || jobs.shares(|job| matches!(job, Job::Compact(_))) >= self.scheduler.at_once
            {
                continue;
            }
            let asked = requested.iter().find(|(region, _)| *region == id).cloned();
            let asked = asked.and_then(|request| requested.take(&request)).map(|(_, compaction)| compaction);
            self.scheduler.started.lock().extend(asked.clone().map(|compaction| (id, compaction)));
            let is_on = !self.scheduler.compactions_off.load(Ordering::Relaxed);
            let due = || is_on.then(|| Compaction::Due { threshold, major_period: self.major_period(id) });
            if let Some(compaction) = asked.or_else(|| due().filter(|due| region.can_compact(due))) {
                jobs.start(Job::Compact(id), 1, async move {
                    let ended = self.compact_in_turn(&region, compaction).await;
                    self.scheduler.started.lock().remove(&id);
                    ended
                });
            }
        }
    }

    async fn warm_indexes(&self) -> Result<()> {
        for region in self.engine.regions().into_iter().filter(|region| region.has_cold_indexes()).collect::<Vec<_>>() {
            region.warm_indexes().await;
        }
        Ok(())
    }

    async fn prefetch(&self) -> Result<()> {
        let mut regions = self.engine.regions();
        let count = regions.len();
        regions.retain(|region| region.needs_prefetch());
        for region in regions {
            // In a task of its own, since decompressing would hold the scheduler up.
            self.engine.run_to_end(async move { region.prefetch(count).map(Ok).await }).await?;
        }
        Ok(())
    }

    /// Up to a quarter less than the setting, so that regions loaded together are not all rewritten together.
    fn major_period(&self, region: RegionId) -> Option<Duration> {
        let period = Some(self.config.major_compaction_period).filter(|period| !period.is_zero())?;
        Some(period - period / 64 * (region.0 % 16) as u32)
    }

    fn publish_gauges(&self) {
        self.engine.tick();
        let regions = self.engine.regions();
        let loads: Vec<_> = regions.iter().map(|region| region.load()).collect();
        self.metrics.tables.publish(&regions);
        self.metrics.lease_held.set(self.leases.check().is_ok().into());
        self.metrics.regions.set(loads.len() as i64);
        self.metrics.files.set(loads.iter().map(|load| load.files as i64).sum());
        self.metrics.file_bytes.set(loads.iter().map(|load| load.file_bytes as i64).sum());
        self.metrics.nonce_bytes.set(regions.iter().map(|region| region.nonce_bytes() as i64).sum());
    }
}
