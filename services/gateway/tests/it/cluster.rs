//! A gateway in front of pretend servers, which share one meta table and answer with their own addresses.

use staffa_model::{BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, MultiRowMutation};
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::*;
use staffa_coordination::{Coordinator, LocalCoordinator};
use staffa_env::{Env, SimulatedClock};
use staffa_gateway::Gateway;
use staffa_model::*;

#[derive(Default)]
pub struct State {
    meta: BTreeMap<Bytes, Row>,
    /// Every call to these addresses fails.
    pub dead: Vec<&'static str>,
    pub nonces: Vec<Option<Nonce>>,
    pub look_ups: usize,
    /// The size of the value that a get finds.
    pub padding_bytes: usize,
}

pub struct Cluster {
    pub state: Arc<Mutex<State>>,
    pub coordinator: Arc<LocalCoordinator>,
    pub gateway: Arc<Gateway>,
}

impl Cluster {
    /// Table `t` is divided at `m` between the servers `low` and `high`. `s` and `t2` are its neighbours in meta.
    pub async fn new() -> Self {
        let (state, coordinator) = (Arc::<Mutex<State>>::default(), LocalCoordinator::new());
        let network = Arc::new(Server { address: String::new(), state: state.clone() });
        let gateway = Gateway::new(Env::seeded(SimulatedClock::starting_at(0), 1), coordinator.clone(), network);
        let cluster = Self { state, coordinator, gateway: Arc::new(gateway) };
        cluster.place_meta(Some("meta")).await;
        for table in ["s", "t", "t2"] {
            cluster.set_table(table, 7, TableState::Enabled);
            cluster.set_region(table, 7, KeyRange::all(), "other");
        }
        cluster.set_region("t", 7, KeyRange::new("", "m"), "low");
        cluster.set_region("t", 7, KeyRange::new("m", ""), "high");
        cluster
    }

    pub async fn place_meta(&self, address: Option<&str>) {
        self.coordinator.set_meta_location(1, address.map(server)).await.expect("the only epoch");
    }

    pub fn set_table(&self, table: &str, id: u64, state: TableState) {
        let schema = TableSchema::new(name(table)).with_family("f", &[]).expect("a valid family");
        self.write(meta::put_table(&TableInfo::new(TableId(id), schema, 1, state)));
    }

    pub fn set_region(&self, table: &str, table_id: u64, range: KeyRange, address: &str) {
        let region = RegionInfo { id: RegionId(9), table: name(table), table_id: TableId(table_id), range };
        self.write(meta::put_region(&RegionLocation { region, server: Some(server(address)) }));
    }

    fn write(&self, put: Mutation) {
        let [Edit::Put { value, .. }] = &put.edits[..] else { panic!("meta's rows have one cell") };
        self.state.lock().meta.insert(put.row.clone(), row(&put.row, value));
    }
}

pub fn name(table: &str) -> TableName {
    table.parse().expect("a valid name")
}

fn server(address: &str) -> ServerInfo {
    ServerInfo { log: LogId(1), address: address.into() }
}

fn row(key: &[u8], value: &[u8]) -> Row {
    let (mut row, family, qualifier) = (RowBuilder::new(key), meta::FAMILY.as_bytes(), meta::QUALIFIER.as_bytes());
    row.push(Cell { family, qualifier, timestamp: 1, kind: CellKind::Put, ttl_ms: None, value });
    row.finish()
}

struct Server {
    address: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// A row whose key is this server's address.
    fn signature(&self) -> Result<Row> {
        let state = self.state.lock();
        if state.dead.contains(&&*self.address) {
            return Err(ErrorKind::Unavailable.error(format!("{} is dead", self.address)));
        }
        Ok(row(self.address.as_bytes(), &vec![0; state.padding_bytes]))
    }

    fn at(&self, address: &str) -> Arc<Self> {
        Arc::new(Self { address: address.into(), state: self.state.clone() })
    }
}

impl Network for Server {
    fn tables(&self, address: &str) -> Arc<dyn Tables> {
        self.at(address)
    }

    fn admin(&self, address: &str) -> Arc<dyn Admin> {
        self.at(address)
    }

    fn region_host(&self, _: &str) -> Arc<dyn RegionHost> {
        panic!("a gateway gives no orders to region servers")
    }
}

#[async_trait]
impl Tables for Server {
    async fn get(&self, _: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let signature = self.signature()?;
        Ok(if table.is_system() {
            self.state.lock().look_ups += 1;
            tokio::task::yield_now().await;
            self.state.lock().meta.get(&get.row).cloned().unwrap_or_default()
        } else {
            signature
        })
    }

    async fn mutate(&self, _: &Call, _: &TableName, mutation: &Mutation) -> Result<Outcome> {
        self.state.lock().nonces.push(mutation.nonce);
        Ok(Outcome::new(true, self.signature()?))
    }

    async fn mutate_rows(&self, _: &Call, _: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        self.state.lock().nonces.push(rows.nonce);
        self.signature().map(|_| true)
    }

    async fn batch(&self, _: &Call, _: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let mut results = vec![Err(ErrorKind::Busy.error("the answer is full")); items.len()];
        results[0] = Ok(Outcome::new(true, self.signature()?));
        Ok(results)
    }

    async fn bulk_load(&self, _: &Call, _: &TableName, _: &BulkLoadPart) -> Result<BulkLoadProgress> {
        unimplemented!("no test of the gateway makes one")
    }

    async fn changes(&self, _: &Call, _: &TableName, _: &ChangeRead) -> Result<ChangePage> {
        Ok(ChangePage::default())
    }

    /// The rows of meta in the range, after an empty page.
    async fn scan(&self, _: &Call, _: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let (state, mut page) = (self.state.lock(), ScanPage::default());
        match from {
            None => page.next = Some(ScanPosition::default()),
            Some(_) => page.rows.extend(state.meta.values().filter(|row| scan.range.contains(row.key())).cloned()),
        }
        if scan.reversed {
            page.rows.reverse();
        }
        page.rows.truncate(scan.limit.expect("a look-up has a limit") as usize);
        Ok(page)
    }

    async fn count(&self, _: &Call, _: &TableName, _: &Scan, _: Option<&ScanPosition>) -> Result<CountPage> {
        let mut page = CountPage::default();
        page.last_row = self.signature()?.key().to_vec().into();
        Ok(page)
    }
}

#[async_trait]
impl Admin for Server {
    async fn send(&self, _: &Call, _: &AdminRequest) -> Result<AdminResponse> {
        let mut status = ClusterStatus::default();
        status.master = String::from_utf8_lossy(self.signature()?.key()).into();
        Ok(AdminResponse::ClusterStatus(status.into()))
    }
}
