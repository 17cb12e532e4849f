//! What the engine tells the console.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_model::TableId;
use staffa_model::report::{FamilyUse, HeatSlice, StorageReport};

use crate::engine::Engine;
use crate::region::context::RegionContext;

impl Engine {
    pub fn report(&self) -> StorageReport {
        let RegionContext { metrics, memory, queries, .. } = &*self.context;
        let (source, wal) = (&queries.source, self.wal_size());
        StorageReport {
            budget_bytes: memory.budget() as u64,
            memstore_bytes: memory.memstore_bytes() as u64,
            held_writes: metrics.held_writes.get(),
            cache_bytes: source.cache.bytes(),
            cache_hits: source.metrics.hits.get(),
            cache_misses: source.metrics.misses.get(),
            disk_cache_hits: source.disk_cache.as_ref().map(|_| source.metrics.disk_hits.get()),
            live_wal_objects: wal.segments as u64,
            live_wal_bytes: wal.bytes as u64,
            logged_bytes: self.wal_metrics.written_bytes.get(),
            commits: self.wal_metrics.commit_seconds.get_sample_count(),
            commit_seconds: self.wal_metrics.commit_seconds.get_sample_sum(),
            flushes: metrics.flushes.get(),
            flushed_bytes: metrics.flushed_bytes.get(),
            compactions: metrics.compactions.get(),
            compacted_bytes: metrics.compacted_bytes.get(),
        }
    }

    /// It looks at every block in the cache.
    pub fn family_uses(&self, table: TableId) -> Vec<FamilyUse> {
        let (mut uses, mut cached) =
            (BTreeMap::<Bytes, FamilyUse>::new(), self.context.queries.source.cache.bytes_by_file());
        let regions = Vec::from_iter(self.regions().into_iter().filter(|region| region.info().table_id == table));
        for load in regions.iter().flat_map(|region| region.family_loads()) {
            let sums = uses.entry(load.family).or_default();
            sums.files += load.files;
            sums.file_bytes += load.file_bytes;
            sums.memstore_bytes += load.memstore_bytes;
            // Taken out, so that a file which two regions share counts once.
            sums.cached_bytes += load.file_ids.iter().filter_map(|file| cached.remove(file)).sum::<u64>();
        }
        let in_all: u64 = regions.iter().map(|region| region.load().memstore_bytes).sum();
        let in_families = uses.values().map(|sums| sums.memstore_bytes).sum();
        uses.entry(Bytes::new()).or_default().memstore_bytes = in_all.saturating_sub(in_families);
        uses.into_iter().map(|(family, sums)| FamilyUse { family, ..sums }).collect()
    }

    pub fn heat(&self, table: TableId, step_ms: i64) -> Vec<HeatSlice> {
        self.context.heat.slices(table, step_ms)
    }
}
