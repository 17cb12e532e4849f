//! A backend that records what it is asked and answers as a test tells it, and a server in front of it.

use staffa_model::{BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, Evicted, MultiRowMutation};
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::ClusterIdSource;
use staffa_api::*;
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::*;
use staffa_rpc::Remote;
use staffa_rpc_server::{Handlers, ServerLimits, serve};
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

type Anything = Box<dyn Any + Send>;

#[derive(Default)]
pub struct Backend {
    asked: Mutex<VecDeque<Anything>>,
    answers: Mutex<VecDeque<Result<Anything>>>,
    /// Mutations of rows that start with `held` wait until this is true, or their deadline.
    pub released: watch::Sender<bool>,
    pub arrivals: watch::Sender<usize>,
}

impl Backend {
    pub fn will_answer<T: Any + Send>(&self, answer: T) {
        self.answers.lock().push_back(Ok(Box::new(answer)));
    }

    pub fn will_fail(&self, error: Error) {
        self.answers.lock().push_back(Err(error));
    }

    /// The arguments of the oldest call not yet looked at.
    pub fn asked<T: Any>(&self) -> T {
        *self.asked.lock().pop_front().expect("a call").downcast().expect("a call of another kind")
    }

    /// How many calls have not been looked at.
    pub fn calls(&self) -> usize {
        self.asked.lock().len()
    }

    pub async fn until_arrived(&self, mutations: usize) {
        self.arrivals.subscribe().wait_for(|&arrived| arrived >= mutations).await.expect("the sender is here");
    }

    fn scripted<T: Any>(&self, arguments: impl Any + Send) -> Option<Result<T>> {
        self.asked.lock().push_back(Box::new(arguments));
        Some(self.answers.lock().pop_front()?.map(|answer| *answer.downcast().expect("an answer of another kind")))
    }

    fn answer<T: Any>(&self, arguments: impl Any + Send) -> Result<T> {
        self.scripted(arguments).unwrap_or_else(|| Err(ErrorKind::Internal.error("the test gave no answer")))
    }
}

#[async_trait]
impl Tables for Backend {
    /// Unless told otherwise, a row whose value is its key.
    async fn get(&self, _: &Call, table: &TableName, get: &Get) -> Result<Row> {
        self.scripted((table.clone(), get.clone())).unwrap_or_else(|| Ok(row(&get.row, &[&get.row], false)))
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        self.arrivals.send_modify(|arrived| *arrived += 1);
        let mut released = self.released.subscribe();
        if mutation.row.starts_with(b"held")
            && tokio::time::timeout_at(call.deadline, released.wait_for(|&released| released)).await.is_err()
        {
            return Err(ErrorKind::DeadlineExceeded.error("waiting for the bucket"));
        }
        self.scripted((table.clone(), mutation.clone())).unwrap_or_else(|| Ok(Outcome::new(true, Row::default())))
    }

    async fn mutate_rows(&self, _: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        self.answer((table.clone(), rows.clone()))
    }

    async fn batch(&self, _: &Call, _: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        self.answer(items.to_vec())
    }

    async fn bulk_load(&self, _: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        self.answer((table.clone(), part.clone()))
    }

    async fn changes(&self, _: &Call, _: &TableName, _: &ChangeRead) -> Result<ChangePage> {
        Ok(ChangePage::default())
    }

    async fn scan(&self, _: &Call, _: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.answer((scan.clone(), from.cloned()))
    }

    async fn count(&self, _: &Call, _: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<CountPage> {
        self.answer((scan.clone(), from.cloned()))
    }
}

#[async_trait]
impl Locator for Backend {
    async fn locate(&self, _: &Call, _: &TableName, target: RowTarget<'_>, _: u32) -> Result<Located> {
        self.answer(format!("{target:?}"))
    }
}

#[async_trait]
impl Admin for Backend {
    async fn send(&self, _: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        match request.clone() {
            AdminRequest::Execute { command, nonce } => self.answer((command, nonce)).map(|()| AdminResponse::Done),
            AdminRequest::ListNamespaces => self.answer(()).map(AdminResponse::Namespaces),
            AdminRequest::ListTables { namespace } => self.answer(namespace).map(AdminResponse::Tables),
            AdminRequest::DescribeTable { table } => self.answer(table).map(AdminResponse::Table),
            AdminRequest::ListRegions { table } => self.answer(table).map(AdminResponse::Regions),
            AdminRequest::ClusterStatus => self.answer(()).map(|status| AdminResponse::ClusterStatus(Box::new(status))),
            _ => Err(ErrorKind::Unsupported.error("no test asks for this")),
        }
    }
}

#[async_trait]
impl RegionHost for Backend {
    async fn open_region(&self, _: &Call, epoch: u64, order: &OpenRegion) -> Result<()> {
        self.answer((epoch, order.region.clone(), order.table.clone(), order.manifest_version))
    }

    async fn close_region(&self, _: &Call, epoch: u64, region: RegionId) -> Result<()> {
        self.answer((epoch, region))
    }

    async fn flush_region(&self, _: &Call, region: RegionId) -> Result<()> {
        self.answer(region)
    }

    async fn compact_region(
        &self,
        _: &Call,
        id: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    ) -> Result<()> {
        self.answer((id, family, major, wait))
    }

    async fn write_meta(&self, _: &Call, epoch: u64, serial: u64, mutations: &[Mutation]) -> Result<()> {
        self.answer((epoch, serial, mutations.to_vec()))
    }

    async fn load(&self, _: &Call, heartbeat: &Heartbeat) -> Result<ServerLoad> {
        self.answer(heartbeat.clone())
    }

    async fn held_files(&self, _: &Call, wal: LogId) -> Result<Vec<FileId>> {
        self.answer(wal)
    }

    async fn split_key(&self, _: &Call, region: RegionId, by_load: bool) -> Result<Option<Bytes>> {
        self.answer((region, by_load))
    }

    async fn cached_blocks(&self, _: &Call, region: RegionId) -> Result<Vec<BlockId>> {
        self.answer(region)
    }

    async fn warm(&self, _: &Call, blocks: &[BlockId]) -> Result<()> {
        self.answer(blocks.to_vec())
    }

    async fn set_compactions(&self, _: &Call, on: bool) -> Result<()> {
        self.answer(on)
    }

    async fn clear_slow_log(&self, _: &Call) -> Result<()> {
        self.answer(())
    }

    async fn evict(&self, _: &Call, region: RegionId) -> Result<Evicted> {
        self.answer(region)
    }

    async fn report(&self, _: &Call, _: &Inquiry) -> Result<ServerReport> {
        Err(ErrorKind::Unsupported.error("no console runs here"))
    }

    async fn dismiss(&self, _: &Call, epoch: u64, wal: LogId, refusal: Option<&str>) -> Result<()> {
        self.answer((epoch, wal, refusal.map(String::from)))
    }
}

pub struct Served {
    pub backend: Arc<Backend>,
    pub address: String,
    pub remote: Arc<Remote>,
    /// Dropping it stops the server.
    pub stop: oneshot::Sender<()>,
    pub server: JoinHandle<Result<()>>,
}

impl Served {
    pub async fn start() -> Self {
        Self::with_limits(Limits::default(), 64 << 20).await
    }

    pub async fn in_cluster(cluster_id: ClusterIdSource) -> Self {
        Self::new(Limits::default(), 64 << 20, cluster_id).await
    }

    pub async fn with_limits(limits: Limits, in_flight_bytes: usize) -> Self {
        Self::new(limits, in_flight_bytes, ClusterIdSource::default()).await
    }

    async fn new(limits: Limits, in_flight_bytes: usize, cluster_id: ClusterIdSource) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("the port").to_string();
        let (backend, (stop, stopped)) = (Arc::new(Backend::default()), oneshot::channel());
        let handlers = Handlers::all(backend.clone()).with_region_host(backend.clone()).in_cluster(cluster_id);
        let limits = ServerLimits::new(limits, in_flight_bytes);
        let server = tokio::spawn(serve(listener, handlers, limits, async { drop(stopped.await) }));
        Self { backend, remote: remote(&address), address, stop, server }
    }
}

pub fn remote(address: &str) -> Arc<Remote> {
    Arc::new(Remote::new(address, Duration::from_secs(30)))
}

pub fn call() -> Call {
    Call::within(Duration::from_secs(60))
}

pub fn table() -> TableName {
    "ns:t".parse().expect("a valid name")
}

pub fn row(key: &[u8], values: &[&[u8]], partial: bool) -> Row {
    let mut row = RowBuilder::new(key);
    for value in values {
        row.push(Cell {
            family: b"f",
            qualifier: b"q",
            timestamp: 1_700_000_000_000,
            kind: CellKind::Put,
            ttl_ms: None,
            value,
        });
    }
    row.take(partial)
}

pub fn page(rows: Vec<Row>, next: Option<ScanPosition>) -> ScanPage {
    let mut page = ScanPage::default();
    (page.rows, page.next) = (rows, next);
    page
}

pub fn position(start: &'static str) -> ScanPosition {
    ScanPosition {
        remaining: KeyRange::new(start, "z"),
        rows_done: 3,
        filter_progress: vec![4, 5],
        scanner: 6,
        mid_row: true,
        ..ScanPosition::default()
    }
}
