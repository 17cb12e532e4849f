//! One region on a store in memory, with a wall clock that moves only when told.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use staffa_bucket::Bucket;
use staffa_bucket::faults::FaultyStore;
use staffa_env::{Clock, Env};
use staffa_model::{
    ErrorKind, Get, KeyRange, Limits, RegionId, RegionInfo, Result, Row, Scan, TableId, TableInfo, TableSchema,
    TableState,
};
use staffa_storage::{Engine, LeaseTerms, Manifest, Options, Region, takeover};

pub const REGION: RegionId = RegionId(7);
pub const START_MS: i64 = 1_000_000_000;

pub struct StillClock(AtomicI64);

impl StillClock {
    pub fn step(&self, ms: i64) {
        self.0.fetch_add(ms, Ordering::Relaxed);
    }
}

impl Clock for StillClock {
    fn now_ms(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    fn boot_time(&self) -> Duration {
        Duration::ZERO
    }
}

pub struct Rig {
    pub clock: Arc<StillClock>,
    pub store: Arc<FaultyStore>,
    pub bucket: Bucket,
    pub table: TableInfo,
    /// Of the next engine.
    pub options: Options,
    pub engine: Arc<Engine>,
    pub region: Arc<Region>,
}

pub fn options() -> Options {
    let limits = Limits { max_row_bytes: 4 << 20, ..Limits::default() };
    Options {
        memory_bytes: 64 << 20,
        resident_bytes: || None,
        limits,
        max_wal_requests_per_second: 1000,
        lease: LeaseTerms::ByManifest(Duration::ZERO),
        disk_cache: None,
        journal: None,
        background: None,
    }
}

pub fn schema(families: &[(&'static str, &[(&str, &str)])]) -> TableSchema {
    let empty = TableSchema::new("t".parse().unwrap());
    families.iter().fold(empty, |schema, (name, settings)| schema.with_family(*name, settings).unwrap())
}

pub fn region_of(table: &TableInfo) -> RegionInfo {
    RegionInfo { id: REGION, table: table.schema.name().clone(), table_id: table.id, range: KeyRange::all() }
}

pub async fn open(bucket: &Bucket, engine: &Arc<Engine>, table: &TableInfo) -> Result<Arc<Region>> {
    let manifest_version = Manifest::read(bucket, REGION).await?.version();
    engine.open_region(region_of(table), table.clone(), manifest_version).await
}

impl Rig {
    pub async fn new(seed: u64, schema: TableSchema) -> Self {
        let clock = Arc::new(StillClock(START_MS.into()));
        let store = FaultyStore::in_memory(seed);
        let bucket = Bucket::new(store.clone(), Env::seeded(clock.clone(), seed));
        let table = TableInfo::new(TableId(6), schema, 1, TableState::Enabled);
        Manifest::create(&bucket, &region_of(&table)).await.unwrap();
        let engine = Engine::start(bucket.clone(), options()).await.unwrap();
        let region = open(&bucket, &engine, &table).await.unwrap();
        Self { clock, store, bucket, table, options: options(), engine, region }
    }

    /// A table with the one family `f`.
    pub async fn simple(settings: &[(&str, &str)]) -> Self {
        Self::new(1, schema(&[("f", settings)])).await
    }

    /// Takes over the WAL and opens the region on a new engine. The old one is not told.
    pub async fn take_over(&mut self) -> Result<()> {
        takeover::split(&self.bucket, None, self.engine.wal_id()).await?;
        let engine = Engine::start(self.bucket.clone(), self.options.clone()).await?;
        self.region = open(&self.bucket, &engine, &self.table).await?;
        self.engine = engine;
        Ok(())
    }

    pub async fn crash_and_reopen(&mut self) -> Result<()> {
        self.engine.stop(ErrorKind::Unavailable.error("a test crashed it"));
        self.take_over().await
    }

    pub async fn value(&self, row: &'static str, qualifier: &str) -> Option<Vec<u8>> {
        self.region.get(&Get::new(row)).await.unwrap().value("f", qualifier).map(<[u8]>::to_vec)
    }

    pub async fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        let (mut rows, mut position) = (Vec::new(), None);
        loop {
            let page = self.region.scan(scan, position.as_ref()).await?;
            rows.extend(page.rows);
            position = page.next;
            if position.is_none() {
                return Ok(rows);
            }
        }
    }

    pub async fn objects(&self, prefix: &str) -> Vec<staffa_bucket::Path> {
        self.bucket.list(&prefix.into()).await.unwrap().into_iter().map(|object| object.location).collect()
    }
}
