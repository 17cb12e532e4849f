//! The model's traits, carried between processes as gRPC would carry them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::{
    Admin, AdminRequest, AdminResponse, Call, Heartbeat, Journal, Locator, Network, OpenRegion, RegionHost, Tables,
};
use staffa_model::journal::{Append, Seal, SealedPage};
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{
    BlockId, BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, ErrorKind, Evicted, FileId, Get,
    Located, LogId, MultiRowMutation, Mutation, Operation, Outcome, RegionId, Result, Row, RowTarget, Scan, ScanPage,
    ScanPosition, ServerLoad, TableName,
};
use tokio::time::timeout_at;

use crate::world::{Host, Process, State};

/// What a process answers at its address.
#[derive(Clone, Default)]
pub struct Listener {
    pub tables: Option<Weak<dyn Tables>>,
    pub admin: Option<Weak<dyn Admin>>,
    pub locator: Option<Weak<dyn Locator>>,
    pub regions: Option<Weak<dyn RegionHost>>,
    pub journal: Option<Weak<dyn Journal>>,
}

/// Who is, or last was, at each address.
#[derive(Default)]
pub struct Directory {
    addresses: Mutex<BTreeMap<String, (Arc<Process>, Listener)>>,
    /// Each request to write to a table holds that table's token until it has arrived and been answered.
    writes: Mutex<BTreeMap<TableName, Arc<()>>>,
}

impl Directory {
    pub fn listen(&self, address: &str, process: &Arc<Process>, listener: Listener) {
        self.addresses.lock().insert(address.into(), (process.clone(), listener));
    }

    /// Whether a write, perhaps one that its sender has given up or sent again, can still reach the table.
    pub fn has_writes_under_way(&self, table: &TableName) -> bool {
        Arc::strong_count(&self.write_token(table)) > 2
    }

    fn write_token(&self, table: &TableName) -> Arc<()> {
        self.writes.lock().entry(table.clone()).or_default().clone()
    }
}

/// The network as one process sees it.
#[derive(Clone)]
pub struct SimulatedNetwork {
    pub directory: Arc<Directory>,
    pub process: Arc<Process>,
}

impl SimulatedNetwork {
    pub fn peer(&self, address: &str) -> Arc<Peer> {
        Arc::new(Peer { network: self.clone(), address: address.into() })
    }
}

impl Network for SimulatedNetwork {
    fn tables(&self, address: &str) -> Arc<dyn Tables> {
        self.peer(address)
    }

    fn admin(&self, address: &str) -> Arc<dyn Admin> {
        self.peer(address)
    }

    fn region_host(&self, address: &str) -> Arc<dyn RegionHost> {
        self.peer(address)
    }
}

pub struct Peer {
    network: SimulatedNetwork,
    address: Arc<str>,
}

impl Peer {
    /// As on the wire, the time left travels and not the deadline, so a late request gets all of it.
    async fn call<
        S: ?Sized + Send + Sync + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    >(
        &self,
        name: &'static str,
        call: &Call,
        service: fn(Listener) -> Option<Weak<S>>,
        work: impl FnOnce(Arc<S>, Call) -> F + Send + 'static,
    ) -> Result<T> {
        let SimulatedNetwork { directory, process } = self.network.clone();
        let (address, time_left, from) = (self.address.clone(), call.time_left(), process.host);
        let to = directory.addresses.lock().get(&*address).map(|(callee, _)| callee.host);
        let serve = async move {
            let (callee, listener) = directory.addresses.lock().get(&*address).cloned()?;
            let answer = async {
                callee.step(from).await;
                let answer = work(service(listener)?.upgrade()?, Call::within(time_left)).await;
                callee.world.trace((name, answer.as_ref().err().map(|error| error.message())));
                match &answer {
                    Ok(_) => tracing::trace!("{from} -> {address}: {name}"),
                    Err(error) => tracing::debug!("{from} -> {address}: {name}: {:?}: {error}", error.kind()),
                }
                callee.step(from).await;
                Some(answer)
            };
            tokio::select! {
                biased;
                () = callee.until(|state| state == State::Dead) => None,
                answer = answer => answer,
            }
        };
        // A request for an address where nobody has yet been is refused by some machine.
        match timeout_at(call.deadline, process.exchange(to.unwrap_or(Host::Server(usize::MAX)), serve)).await {
            Ok(Some(answer)) => answer,
            Ok(None) => Err(ErrorKind::Unavailable.error(format!("the connection to {} broke", self.address))),
            Err(_) => Err(ErrorKind::DeadlineExceeded.error(format!("timed out waiting for {}", self.address))),
        }
    }
}

/// Calls a method of the peer's `$service` with copies of the arguments in brackets.
macro_rules! forward {
    ($peer:ident, [$($copied:ident),*], $service:ident.$method:ident($call:ident $(, $argument:expr)*)) => {{
        $(let $copied = $copied.to_owned();)*
        $peer.call(stringify!($method), $call, |listener| listener.$service, move |service, $call| async move {
            let _captured = ($(&$copied,)*);
            service.$method(&$call $(, $argument)*).await
        }).await
    }};
}

#[async_trait]
impl Tables for Peer {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        forward!(self, [table, get], tables.get(call, &table, &get))
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        let _under_way = self.network.directory.write_token(table);
        forward!(self, [table, mutation, _under_way], tables.mutate(call, &table, &mutation))
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        let _under_way = self.network.directory.write_token(table);
        forward!(self, [table, rows, _under_way], tables.mutate_rows(call, &table, &rows))
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let _under_way = self.network.directory.write_token(table);
        forward!(self, [table, items, _under_way], tables.batch(call, &table, &items))
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        forward!(self, [table, part], tables.bulk_load(call, &table, &part))
    }

    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        forward!(self, [table, read], tables.changes(call, &table, &read))
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let from = from.cloned();
        forward!(self, [table, scan], tables.scan(call, &table, &scan, from.as_ref()))
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        let from = from.cloned();
        forward!(self, [table, scan], tables.count(call, &table, &scan, from.as_ref()))
    }
}

#[async_trait]
impl Locator for Peer {
    async fn locate(&self, call: &Call, table: &TableName, target: RowTarget<'_>, neighbours: u32) -> Result<Located> {
        match target {
            RowTarget::At(key) => {
                forward!(self, [table, key], locator.locate(call, &table, RowTarget::At(&key), neighbours))
            }
            RowTarget::Before(key) => {
                forward!(self, [table, key], locator.locate(call, &table, RowTarget::Before(&key), neighbours))
            }
        }
    }
}

#[async_trait]
impl Admin for Peer {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        forward!(self, [request], admin.send(call, &request))
    }
}

#[async_trait]
impl Journal for Peer {
    async fn append(&self, call: &Call, append: &Append) -> Result<()> {
        let answer = forward!(self, [append], journal.append(call, &append));
        match &answer {
            Ok(()) if !append.entries.is_empty() => self.network.process.world.count("journal appends"),
            Err(error) if error.kind() == ErrorKind::Busy => self.network.process.world.count("full journals"),
            _ => {}
        }
        answer
    }

    async fn seal(&self, call: &Call, seal: Seal) -> Result<SealedPage> {
        forward!(self, [], journal.seal(call, seal))
    }
}

#[async_trait]
impl RegionHost for Peer {
    async fn open_region(&self, call: &Call, epoch: u64, order: &OpenRegion) -> Result<()> {
        self.network.process.world.count("orders to open");
        forward!(self, [order], regions.open_region(call, epoch, &order))
    }

    async fn close_region(&self, call: &Call, epoch: u64, region: RegionId) -> Result<()> {
        forward!(self, [], regions.close_region(call, epoch, region))
    }

    async fn flush_region(&self, call: &Call, region: RegionId) -> Result<()> {
        forward!(self, [], regions.flush_region(call, region))
    }

    async fn compact_region(
        &self,
        call: &Call,
        region: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    ) -> Result<()> {
        forward!(self, [], regions.compact_region(call, region, family, major, wait))
    }

    async fn write_meta(&self, call: &Call, epoch: u64, serial: u64, mutations: &[Mutation]) -> Result<()> {
        mutations.iter().for_each(|_| self.network.process.world.count("rows written to meta"));
        forward!(self, [mutations], regions.write_meta(call, epoch, serial, &mutations))
    }

    async fn load(&self, call: &Call, heartbeat: &Heartbeat) -> Result<ServerLoad> {
        forward!(self, [heartbeat], regions.load(call, &heartbeat))
    }

    async fn held_files(&self, call: &Call, wal: LogId) -> Result<Vec<FileId>> {
        forward!(self, [], regions.held_files(call, wal))
    }

    async fn split_key(&self, call: &Call, region: RegionId, by_load: bool) -> Result<Option<Bytes>> {
        forward!(self, [], regions.split_key(call, region, by_load))
    }

    async fn cached_blocks(&self, call: &Call, region: RegionId) -> Result<Vec<BlockId>> {
        forward!(self, [], regions.cached_blocks(call, region))
    }

    async fn warm(&self, call: &Call, blocks: &[BlockId]) -> Result<()> {
        forward!(self, [blocks], regions.warm(call, &blocks))
    }

    async fn set_compactions(&self, call: &Call, on: bool) -> Result<()> {
        forward!(self, [], regions.set_compactions(call, on))
    }

    async fn clear_slow_log(&self, call: &Call) -> Result<()> {
        forward!(self, [], regions.clear_slow_log(call))
    }

    async fn evict(&self, call: &Call, region: RegionId) -> Result<Evicted> {
        forward!(self, [], regions.evict(call, region))
    }

    async fn report(&self, _: &Call, _: &Inquiry) -> Result<ServerReport> {
        Err(ErrorKind::Unsupported.error("no console runs here"))
    }

    async fn dismiss(&self, call: &Call, epoch: u64, wal: LogId, refusal: Option<&str>) -> Result<()> {
        let refusal = refusal.map(String::from);
        forward!(self, [refusal], regions.dismiss(call, epoch, wal, refusal.as_deref()))
    }
}
