//! What storage publishes to Prometheus.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge, exponential_buckets};
use staffa_model::{ErrorKind, Result};

pub struct CacheMetrics {
    pub hits: IntCounter,
    pub misses: IntCounter,
    pub disk_hits: IntCounter,
    pub bytes: IntGauge,
}

impl CacheMetrics {
    pub fn new() -> Result<Self> {
        Ok(Self {
            hits: counter("staffa_block_cache_hits_total", "Blocks found in the cache")?,
            misses: counter("staffa_block_cache_misses_total", "Blocks not found in the cache")?,
            disk_hits: counter("staffa_disk_cache_hits_total", "Blocks found in the disk cache")?,
            bytes: gauge("staffa_block_cache_bytes", "Memory in the block cache")?,
        })
    }

    pub fn collectors(&self) -> Vec<Box<dyn Collector>> {
        vec![boxed(&self.hits), boxed(&self.misses), boxed(&self.disk_hits), boxed(&self.bytes)]
    }
}

#[derive(Clone)]
pub struct WalMetrics {
    pub commit_seconds: Histogram,
    pub written_bytes: IntCounter,
    pub live_bytes: IntGauge,
    pub unstored_bytes: IntGauge,
}

impl WalMetrics {
    pub fn new() -> Result<Self> {
        let commit_seconds = HistogramOpts::new("staffa_log_commit_seconds", "Time to store one group commit")
            .buckets(exponential_buckets(0.000_25, 2.0, 16).map_err(internal)?);
        Ok(Self {
            commit_seconds: Histogram::with_opts(commit_seconds).map_err(internal)?,
            written_bytes: counter("staffa_log_written_bytes_total", "Bytes written to the WAL")?,
            live_bytes: gauge("staffa_log_live_bytes", "Bytes of the WAL that a takeover would read")?,
            unstored_bytes: gauge("staffa_log_unstored_bytes", "Bytes of the WAL that are not yet in the bucket")?,
        })
    }

    pub fn collectors(&self) -> Vec<Box<dyn Collector>> {
        vec![
            boxed(&self.commit_seconds),
            boxed(&self.written_bytes),
            boxed(&self.live_bytes),
            boxed(&self.unstored_bytes),
        ]
    }
}

pub struct JournalMetrics {
    pub members: IntGauge,
    append_seconds: Histogram,
    /// A moving average of those.
    sync_micros: AtomicU64,
    falling_back: IntGauge,
    fallbacks: IntCounter,
}

impl JournalMetrics {
    pub fn new() -> Result<Self> {
        let append_seconds =
            HistogramOpts::new("staffa_journal_append_seconds", "Time for a member to sync and answer")
                .buckets(exponential_buckets(0.000_125, 2.0, 14).map_err(internal)?);
        Ok(Self {
            members: gauge("staffa_journal_members", "Journal nodes that the WAL is written to")?,
            append_seconds: Histogram::with_opts(append_seconds).map_err(internal)?,
            sync_micros: 0.into(),
            falling_back: gauge("staffa_journal_falling_back", "1 while too few journal nodes answer in time")?,
            fallbacks: counter("staffa_journal_fallbacks_total", "Times that writes began to wait for the bucket")?,
        })
    }

    pub fn note_append(&self, took: Duration) {
        self.append_seconds.observe(took.as_secs_f64());
        let (micros, usual) = (took.as_micros() as u64, self.sync_micros());
        self.sync_micros.store(if usual == 0 { micros } else { (usual * 15 + micros) / 16 }, Ordering::Relaxed);
    }

    pub fn sync_micros(&self) -> u64 {
        self.sync_micros.load(Ordering::Relaxed)
    }

    pub fn set_falling_back(&self, is_falling_back: bool) {
        self.fallbacks.inc_by((is_falling_back && !self.is_falling_back()).into());
        self.falling_back.set(is_falling_back.into());
    }

    pub fn is_falling_back(&self) -> bool {
        self.falling_back.get() != 0
    }

    pub fn collectors(&self) -> Vec<Box<dyn Collector>> {
        vec![boxed(&self.members), boxed(&self.append_seconds), boxed(&self.falling_back), boxed(&self.fallbacks)]
    }
}

pub struct RegionMetrics {
    pub memstore_bytes: IntGauge,
    pub held_writes: IntCounter,
    pub flushes: IntCounter,
    pub flushed_bytes: IntCounter,
    pub bulk_loaded_bytes: IntCounter,
    pub compactions: IntCounter,
    pub compacted_bytes: IntCounter,
}

impl RegionMetrics {
    pub fn new() -> Result<Self> {
        Ok(Self {
            memstore_bytes: gauge("staffa_memstore_bytes", "Memory in MemStores")?,
            held_writes: counter("staffa_held_writes_total", "Writes that waited for memory or a compaction")?,
            flushes: counter("staffa_flushes_total", "Flushes that finished")?,
            flushed_bytes: counter("staffa_flushed_bytes_total", "StoreFile bytes written by flushes")?,
            bulk_loaded_bytes: counter("staffa_bulk_loaded_bytes_total", "StoreFile bytes written by bulk loads")?,
            compactions: counter("staffa_compactions_total", "Compactions that finished")?,
            compacted_bytes: counter("staffa_compacted_bytes_total", "StoreFile bytes written by compactions")?,
        })
    }

    pub fn collectors(&self) -> Vec<Box<dyn Collector>> {
        let counters = [
            &self.held_writes,
            &self.flushes,
            &self.flushed_bytes,
            &self.bulk_loaded_bytes,
            &self.compactions,
            &self.compacted_bytes,
        ];
        counters.into_iter().map(boxed).chain([boxed(&self.memstore_bytes)]).collect()
    }
}

fn counter(name: &str, help: &str) -> Result<IntCounter> {
    IntCounter::new(name, help).map_err(internal)
}

fn gauge(name: &str, help: &str) -> Result<IntGauge> {
    IntGauge::new(name, help).map_err(internal)
}

fn boxed(metric: &(impl Collector + Clone + 'static)) -> Box<dyn Collector> {
    Box::new(metric.clone())
}

fn internal(error: prometheus::Error) -> staffa_model::Error {
    ErrorKind::Internal.error(error.to_string())
}
