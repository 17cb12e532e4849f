//! One table of counters, in regions that can move between servers.

use staffa_model::{BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, MultiRowMutation};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::*;
use staffa_client::{Client, Table};
use staffa_env::{Env, SimulatedClock};
use staffa_model::*;
use staffa_rpc_server::{Handlers, ServerLimits, serve};
use tokio::net::TcpListener;

const PAGE_ROWS: usize = 2;

#[derive(Clone, Copy)]
pub enum Fault {
    /// Fails without acting.
    Refuse(ErrorKind),
    /// Acts, and the answer is lost.
    LoseAnswer,
    /// Acts and answers.
    Spare,
}

#[derive(Default)]
pub struct State {
    pub counters: BTreeMap<Bytes, i64>,
    /// The server of the region that starts at each key.
    pub regions: BTreeMap<Bytes, usize>,
    /// One for each of the next requests.
    pub faults: VecDeque<Fault>,
    /// Given to scans in place of the counters.
    pub pages: VecDeque<ScanPage>,
    /// A batch's items after this many get `Busy`.
    pub max_batch_answers: Option<usize>,
    pub lookups: usize,
    pub requests: usize,
    /// The server and the size of each batch.
    pub batches: Vec<(usize, usize)>,
    pub command_nonces: Vec<Option<u128>>,
    addresses: Vec<String>,
    outcomes: BTreeMap<u128, Outcome>,
}

pub type Cluster = Arc<Mutex<State>>;

/// One server with one region, and no network, so that time can be paused.
pub fn in_process() -> (Cluster, Client) {
    let cluster = Arc::new(Mutex::new(State { regions: [(Bytes::new(), 0)].into(), ..State::default() }));
    let env = Env::seeded(SimulatedClock::starting_at(0), 1);
    let client = Client::in_process(env, Arc::new(Server { number: 0, cluster: cluster.clone() }));
    (cluster, client.with_timeout(Duration::from_secs(30)))
}

/// Two servers on loopback, which divide the keys at `m`, and a client that routes by itself.
pub async fn two_servers() -> (Cluster, Table) {
    let cluster =
        Arc::new(Mutex::new(State { regions: [(Bytes::new(), 0), ("m".into(), 1)].into(), ..State::default() }));
    for number in 0..2 {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        cluster.lock().addresses.push(listener.local_addr().expect("the port").to_string());
        let handlers = Handlers::all(Arc::new(Server { number, cluster: cluster.clone() }));
        tokio::spawn(serve(listener, handlers, ServerLimits::new(Limits::default(), 64 << 20), std::future::pending()));
    }
    let address = cluster.lock().addresses[0].clone();
    (cluster, table(&Client::builder().direct(true).connect(&address).await.expect("a connection")))
}

pub fn table(client: &Client) -> Table {
    client.table("t".parse().expect("a valid name"))
}

pub fn add(row: impl Into<Bytes>) -> Mutation {
    Mutation::new(row).increment("f", "n", 1)
}

pub fn counter(row: &Row) -> Option<i64> {
    row.cell("f", "n")?.counter()
}

pub fn piece(key: &[u8], count: i64, partial: bool) -> Row {
    let mut row = RowBuilder::new(key);
    row.push(Cell {
        family: b"f",
        qualifier: b"n",
        timestamp: 1,
        kind: CellKind::Put,
        ttl_ms: None,
        value: &count.to_be_bytes(),
    });
    row.take(partial)
}

impl State {
    fn region(&self, target: RowTarget<'_>) -> (KeyRange, usize) {
        let (start, server) = self.regions.iter().rfind(|(start, _)| target.reaches(start)).expect("a first region");
        let stop = self.regions.keys().find(|key| *key > start).cloned().unwrap_or_default();
        (KeyRange::new(start.clone(), stop), *server)
    }

    fn served(&self, server: usize, target: RowTarget<'_>) -> Result<KeyRange> {
        let (range, owner) = self.region(target);
        if owner == server { Ok(range) } else { Err(ErrorKind::NotServing.error("the region is elsewhere")) }
    }

    fn get(&self, server: usize, get: &Get) -> Result<Row> {
        self.served(server, RowTarget::At(&get.row))?;
        Ok(self.counters.get(&get.row).map(|&count| piece(&get.row, count, false)).unwrap_or_default())
    }

    /// Adds one. Like a real server, it believes a nonce that says it is new.
    fn mutate(&mut self, server: usize, mutation: &Mutation) -> Result<Outcome> {
        self.served(server, RowTarget::At(&mutation.row))?;
        mutation.check(&Limits::default())?;
        let nonce = mutation.nonce.expect("every write has a nonce");
        if let Some(outcome) = self.outcomes.get(&nonce.id).filter(|_| !nonce.first_attempt) {
            return Ok(outcome.clone());
        }
        let count = self.counters.entry(mutation.row.clone()).or_default();
        *count += 1;
        let outcome = Outcome::new(true, piece(&mutation.row, *count, false));
        self.outcomes.insert(nonce.id, outcome.clone());
        Ok(outcome)
    }

    fn scan(&mut self, server: usize, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        if let Some(page) = self.pages.pop_front() {
            return Ok(page);
        }
        let mut remaining = scan.remaining(from).clone();
        let here = self.served(server, scan.target(from))?.intersect(&remaining);
        let mut rows: Vec<_> = self.counters.iter().filter(|(key, _)| here.contains(key)).collect();
        if scan.reversed {
            rows.reverse();
        }
        let (end, boundary) = match (scan.reversed, rows.get(PAGE_ROWS)) {
            (false, next) => (&mut remaining.start, next.map_or(here.stop, |(key, _)| (*key).clone())),
            (true, next) => (&mut remaining.stop, next.map_or(here.start, |(key, _)| key_after(key))),
        };
        *end = boundary.clone();
        let mut page = ScanPage::default();
        page.rows = rows.iter().take(PAGE_ROWS).map(|(key, count)| piece(key, **count, false)).collect();
        page.next =
            (!boundary.is_empty() && !remaining.is_empty()).then(|| ScanPosition { remaining, ..Default::default() });
        Ok(page)
    }
}

struct Server {
    number: usize,
    cluster: Cluster,
}

impl Server {
    fn request<T>(&self, act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.cluster.lock();
        state.requests += 1;
        match state.faults.pop_front().unwrap_or(Fault::Spare) {
            Fault::Refuse(kind) => Err(kind.error("refused by the test")),
            Fault::LoseAnswer => act(&mut state).and(Err(ErrorKind::Unavailable.error("the answer was lost"))),
            Fault::Spare => act(&mut state),
        }
    }
}

#[async_trait]
impl Tables for Server {
    async fn get(&self, _: &Call, _: &TableName, get: &Get) -> Result<Row> {
        self.request(|state| state.get(self.number, get))
    }

    async fn mutate(&self, _: &Call, _: &TableName, mutation: &Mutation) -> Result<Outcome> {
        self.request(|state| state.mutate(self.number, mutation))
    }

    async fn mutate_rows(&self, _: &Call, _: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        let mut first = rows.mutations[0].clone();
        first.nonce = rows.nonce;
        self.request(|state| state.mutate(self.number, &first)).map(|outcome| outcome.applied)
    }

    async fn batch(&self, _: &Call, _: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        self.request(|state| {
            state.batches.push((self.number, items.len()));
            let answers = state.max_batch_answers.unwrap_or(usize::MAX);
            let result = |(place, item): (usize, &Operation)| match item {
                _ if place >= answers => Err(ErrorKind::Busy.error("the answer is full")),
                Operation::Get(get) => state.get(self.number, get).map(|row| Outcome::new(true, row)),
                Operation::Mutate(mutation) => state.mutate(self.number, mutation),
                _ => unsupported(),
            };
            Ok(items.iter().enumerate().map(result).collect())
        })
    }

    async fn bulk_load(&self, _: &Call, _: &TableName, _: &BulkLoadPart) -> Result<BulkLoadProgress> {
        unimplemented!("bulk loads are tested on a whole database")
    }

    async fn changes(&self, _: &Call, _: &TableName, _: &ChangeRead) -> Result<ChangePage> {
        Ok(ChangePage::default())
    }

    async fn scan(&self, _: &Call, _: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.request(|state| state.scan(self.number, scan, from))
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        let (page, mut count) = (self.scan(call, table, scan, from).await?, CountPage::default());
        (count.rows, count.next) = (page.rows.len() as u64, page.next);
        Ok(count)
    }
}

#[async_trait]
impl Locator for Server {
    async fn locate(&self, _: &Call, table: &TableName, target: RowTarget<'_>, _: u32) -> Result<Located> {
        let mut state = self.cluster.lock();
        state.lookups += 1;
        let (range, server) = state.region(target);
        Ok(Located::from(RegionLocation {
            region: RegionInfo { id: RegionId(1), table: table.clone(), table_id: TableId(1), range },
            server: Some(ServerInfo { log: LogId(1), address: state.addresses[server].clone() }),
        }))
    }
}

#[async_trait]
impl Admin for Server {
    async fn send(&self, _: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        let AdminRequest::Execute { nonce, .. } = request else { return unsupported() };
        self.cluster.lock().command_nonces.push(*nonce);
        self.request(|_| Ok(AdminResponse::Done))
    }
}

fn unsupported<T>() -> Result<T> {
    Err(ErrorKind::Unsupported.error("the pretend cluster does not do that"))
}
