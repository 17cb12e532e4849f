//! The hot paths of one region, on a bucket in memory: `cargo bench -p staffa-storage`.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use divan::Bencher;
use divan::counter::ItemsCount;
use staffa_bucket::Bucket;
use staffa_env::Env;
use staffa_model::{
    Filter, Get, KeyRange, Limits, Mutation, RegionId, RegionInfo, Scan, TableId, TableInfo, TableSchema, TableState,
};
use staffa_storage::{Engine, LeaseTerms, Manifest, Options, Region};
use tokio::runtime::{Builder, Runtime};

const ROWS: u64 = 50_000;
const FIELDS: [&str; 10] = ["f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7", "f8", "f9"];
const SCAN_ROWS: u64 = 100;
const BATCH_ROWS: u64 = 100;

/// Where the rows are.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    MemStore,
    File,
    /// In a file, with a newer version of one column in the MemStore.
    Both,
}

const LAYOUTS: [Layout; 3] = [Layout::MemStore, Layout::File, Layout::Both];

fn main() {
    divan::main();
}

fn key(row: u64) -> String {
    format!("user{:016x}", row.wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

fn write(row: u64, fields: &[&'static str]) -> Mutation {
    fields.iter().fold(Mutation::new(key(row)), |mutation, &field| mutation.put("f", field, &[7; 100][..]))
}

async fn write_all(region: &Region, mutations: impl Iterator<Item = Mutation>) -> staffa_model::Result<()> {
    for mutation in mutations {
        drop(region.apply(&mutation).await?);
    }
    region.wait_until_readable().await
}

async fn open(layout: Layout) -> Result<Arc<Region>, Box<dyn Error>> {
    let (bucket, id) = (Bucket::in_memory(Env::system()?), RegionId(7));
    let table =
        TableInfo::new(TableId(6), TableSchema::new("t".parse()?).with_family("f", &[])?, 1, TableState::Enabled);
    let options = Options {
        memory_bytes: 4 << 30,
        limits: Limits::default(),
        max_wal_requests_per_second: u32::MAX,
        lease: LeaseTerms::ByManifest(Duration::ZERO),
        disk_cache: None,
        journal: None,
        background: None,
        resident_bytes: || None,
    };
    let region = RegionInfo { id, table: table.schema.name().clone(), table_id: table.id, range: KeyRange::all() };
    Manifest::create(&bucket, &region).await?;
    let manifest_version = Manifest::read(&bucket, id).await?.version();
    let region = Engine::start(bucket, options).await?.open_region(region, table, manifest_version).await?;

    write_all(&region, (0..ROWS).map(|row| write(row, &FIELDS))).await?;
    if layout != Layout::MemStore {
        region.flush().await?;
        for row in 0..ROWS {
            region.get(&Get::new(key(row))).await?;
        }
    }
    if layout == Layout::Both {
        write_all(&region, (0..ROWS).map(|row| write(row, &FIELDS[4..5]))).await?;
    }
    Ok(region)
}

fn prepare(layout: Layout) -> (Runtime, Arc<Region>) {
    let runtime = Builder::new_current_thread().enable_time().build().expect("a runtime");
    let region = runtime.block_on(open(layout)).expect("a region");
    (runtime, region)
}

#[divan::bench(args = LAYOUTS, sample_count = 10_000)]
fn get(bencher: Bencher<'_, '_>, layout: Layout) {
    let (runtime, region) = prepare(layout);
    bencher
        .with_inputs(|| Get::new(key(fastrand::u64(..ROWS))))
        .bench_local_refs(|get| runtime.block_on(region.get(get)).expect("a row"));
}

fn scan_with(bencher: Bencher<'_, '_>, layout: Layout, finish: fn(Scan) -> Scan) {
    let (runtime, region) = prepare(layout);
    bencher
        .counter(ItemsCount::new(SCAN_ROWS))
        .with_inputs(|| finish(Scan::new(KeyRange::new(key(fastrand::u64(..ROWS)), "")).limit(SCAN_ROWS)))
        .bench_local_refs(|scan| runtime.block_on(region.scan(scan, None)).expect("a page"));
}

#[divan::bench(args = LAYOUTS, sample_count = 1000)]
fn scan(bencher: Bencher<'_, '_>, layout: Layout) {
    scan_with(bencher, layout, |scan| scan);
}

#[divan::bench(args = LAYOUTS, sample_count = 1000)]
fn first_keys(bencher: Bencher<'_, '_>, layout: Layout) {
    scan_with(bencher, layout, |scan| scan.filter(Filter::FirstKeyOnly));
}

#[divan::bench(sample_count = 500, sample_size = 1)]
fn put_batch(bencher: Bencher<'_, '_>) {
    let (runtime, region) = prepare(Layout::MemStore);
    bencher
        .counter(ItemsCount::new(BATCH_ROWS))
        .with_inputs(|| (0..BATCH_ROWS).map(|_| write(fastrand::u64(..), &FIELDS)).collect::<Vec<_>>())
        .bench_local_values(|batch| runtime.block_on(write_all(&region, batch.into_iter())).expect("a write"));
}
