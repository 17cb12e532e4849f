//! What each table and family holds and does on this server, for Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry};
use staffa_model::{Printable, RegionId, TableName};
use staffa_storage::Region;

/// Past this many families, further tables share the label `(other)`, which is no table's name.
const MAX_FAMILIES: usize = 1000;
const OTHER: &str = "(other)";
const KINDS: [&str; 2] = ["read", "write"];

pub struct TableMetrics {
    regions: IntGaugeVec,
    history_bytes: IntGaugeVec,
    requests: IntCounterVec,
    /// Bytes in MemStores, files, bytes in files, and files that can be merged.
    stores: [IntGaugeVec; 4],
    last: Mutex<Sums>,
}

#[derive(Default)]
struct Sums {
    /// How many, and the bytes of their histories.
    regions: BTreeMap<String, (i64, u64)>,
    stores: BTreeMap<[String; 2], [u64; 4]>,
    /// A region's counts leave with it, so a table's grow by the differences.
    requests: BTreeMap<RegionId, [u64; 2]>,
}

impl TableMetrics {
    pub fn new() -> prometheus::Result<Self> {
        let by_family = |name: &str, help: &str| IntGaugeVec::new(Opts::new(name, help), &["table", "family"]);
        let requests = Opts::new("staffa_table_requests_total", "Rows got or written, and pages scanned");
        let history = Opts::new("staffa_table_history_bytes", "Bytes in the files that only a table's history keeps");
        Ok(Self {
            history_bytes: IntGaugeVec::new(history, &["table"])?,
            regions: IntGaugeVec::new(Opts::new("staffa_table_regions", "A table's open regions"), &["table"])?,
            requests: IntCounterVec::new(requests, &["table", "kind"])?,
            stores: [
                by_family("staffa_family_memstore_bytes", "Memory in a family's MemStores")?,
                by_family("staffa_family_storefiles", "A family's StoreFiles")?,
                by_family("staffa_family_storefile_bytes", "Bytes in a family's StoreFiles")?,
                by_family("staffa_family_mergeable_storefiles", "Those of its StoreFiles that compactions can merge")?,
            ],
            last: Mutex::default(),
        })
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.requests.clone()))?;
        self.stores
            .iter()
            .chain([&self.regions, &self.history_bytes])
            .try_for_each(|gauge| registry.register(Box::new(gauge.clone())))
    }

    pub fn publish(&self, regions: &[Arc<Region>]) {
        let (mut last, mut now, labelled) = (self.last.lock(), Sums::default(), labelled_tables(regions));
        for region in regions {
            let (load, is_labelled) = (region.load(), labelled.contains(&region.info().table));
            let table = if is_labelled { load.region.table.to_string() } else { OTHER.into() };
            let (counts, before) = ([load.reads, load.writes], last.requests.get(&load.region.id));
            for ((kind, count), before) in KINDS.into_iter().zip(counts).zip(before.unwrap_or(&[0; 2])) {
                self.requests
                    .with_label_values(&[&table[..], kind])
                    .inc_by(count.checked_sub(*before).unwrap_or(count));
            }
            now.requests.insert(load.region.id, counts);
            for store in region.family_loads() {
                let family = if is_labelled { Printable(&store.family).to_string() } else { OTHER.into() };
                let [memstore_bytes, files, file_bytes, mergeable_files] =
                    now.stores.entry([table.clone(), family]).or_default();
                *memstore_bytes += store.memstore_bytes;
                *files += store.files;
                *mergeable_files += store.mergeable_files;
                *file_bytes += store.file_bytes;
            }
            let (regions, history_bytes) = now.regions.entry(table).or_default();
            (*regions, *history_bytes) = (*regions + 1, *history_bytes + load.history_bytes);
        }
        self.replace(&last, &now);
        *last = now;
    }

    fn replace(&self, last: &Sums, now: &Sums) {
        for (table, (regions, history_bytes)) in &now.regions {
            self.history_bytes.with_label_values(&[table]).set(*history_bytes as i64);
            self.regions.with_label_values(&[table]).set(*regions);
        }
        for (labels, sums) in &now.stores {
            self.stores.iter().zip(sums).for_each(|(gauge, sum)| gauge.with_label_values(labels).set(*sum as i64));
        }
        // A removal fails only for a series that is not there.
        for table in last.regions.keys().filter(|table| !now.regions.contains_key(*table)) {
            [&self.regions, &self.history_bytes].iter().for_each(|gauge| drop(gauge.remove_label_values(&[table])));
            KINDS.into_iter().for_each(|kind| drop(self.requests.remove_label_values(&[&table[..], kind])));
        }
        for labels in last.stores.keys().filter(|labels| !now.stores.contains_key(*labels)) {
            self.stores.iter().for_each(|gauge| drop(gauge.remove_label_values(labels)));
        }
    }
}

/// The first in order of name, so that the choice is steady.
fn labelled_tables(regions: &[Arc<Region>]) -> BTreeSet<&TableName> {
    let families = |region: &Arc<Region>| region.table().schema.families().len();
    let tables: BTreeMap<_, _> = regions.iter().map(|region| (&region.info().table, families(region))).collect();
    let running_totals = tables.into_iter().scan(0, |total, (table, families)| {
        *total += families;
        (*total <= MAX_FAMILIES).then_some(table)
    });
    running_totals.collect()
}
