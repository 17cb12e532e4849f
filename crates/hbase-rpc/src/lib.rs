//! HBase's own RPC, and the ZooKeeper look-ups that lead a client to it.

mod admin;
mod bulk_load;
mod client;
mod compression;
mod connection;
mod endpoints;
mod frame;
mod greeting;
mod multi;
mod outbox;
mod recent;
mod regions;
mod registry;
mod replication;
mod requests;
mod rows;
mod scan;
mod status;
mod views;
pub mod zookeeper;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use staffa_api::Call;
use staffa_hbase::cells::{CellReader, CellWriter};
use staffa_hbase::exception::{Exception, unsupported};
use staffa_hbase::{Backend, ClientView, wire};
use staffa_hfile::AllowedFolders;
use staffa_model::{ErrorKind, RegionId, RegionInfo, TableName};
use staffa_net::{Budget, Connection, Scanners, Ticket};
use tokio_util::sync::CancellationToken;

use self::bulk_load::BulkLoads;
use self::client::ClientVersion;
use self::recent::Recent;
use self::scan::Scanner;

/// A scanner holds a position, and no rows.
const MAX_SCANNERS: usize = 16_000;
/// For the filters and columns of open scanners.
const MAX_SCANNER_BYTES: usize = 128 << 20;
/// Of regions, of ended scanners, and of flushed tables.
const MAX_REMEMBERED: usize = 100_000;
/// An answer this small is sent however full the budget is.
const SMALL_ANSWER_BYTES: usize = 64 << 10;

type Result<T, E = Exception> = std::result::Result<T, E>;

/// Which calls are answered.
#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    All,
    /// Replicated edits, and the look-ups that their source makes first.
    OfReplication,
}

/// Serves HBase's services, as a rule on the port that gRPC has.
pub struct HbaseRpc {
    backend: Arc<Backend>,
    calls: Calls,
    bulk_loads: Arc<BulkLoads>,
    scanners: Scanners<Scanner>,
    scanner_memory: Arc<Budget>,
    /// The number of each one's next call. Old clients make that call although they were told of the end.
    ended_scanners: Recent<u64, u64>,
    known_regions: Recent<RegionId, RegionInfo>,
    /// By the named procedure, whose caller then asks whether it is done.
    flushed_tables: Recent<TableName, ()>,
    /// The replicated edits that this process has taken.
    sink_load: Mutex<wire::SinkLoad>,
}

/// One call, and its answer's cells.
struct Request<'a> {
    call: Call,
    ticket: &'a Ticket,
    client_view: &'a ClientView,
    client: ClientVersion,
    message: Bytes,
    input: CellReader,
    output: CellWriter,
}

impl Request<'_> {
    fn decode<M: Message + Default>(&self) -> Result<M> {
        self.ticket.charge(self.input.decoded_bytes()?)?;
        self.decode_part(&self.message)
    }

    /// A message that the call's own holds as bytes.
    fn decode_part<M: Message + Default>(&self, part: &Bytes) -> Result<M> {
        let mut message = M::default();
        self.ticket.charge(staffa_net::decode(&mut message, part.clone())? - part.len())?;
        Ok(message)
    }

    /// Charges the rows of the answer. A read that gets `Busy` here gives them up; a write's answer must go anyway.
    fn hold_answer(&self) -> Result<()> {
        let bytes = self.output.bytes();
        Ok(self.ticket.charge(bytes).or_else(|busy| if bytes > SMALL_ANSWER_BYTES { Err(busy) } else { Ok(()) })?)
    }
}

/// The message of an answer.
struct Answer(Vec<u8>);

impl<M: Message> From<M> for Answer {
    fn from(message: M) -> Self {
        Self(message.encode_length_delimited_to_vec())
    }
}

impl HbaseRpc {
    pub fn new(backend: Arc<Backend>, calls: Calls, bulk_load_folders: AllowedFolders) -> Arc<Self> {
        let started_ms = backend.env.now_ms() as u64;
        let sink_load =
            wire::SinkLoad { last_applied_ms: started_ms, started_ms: Some(started_ms), ..Default::default() };
        Arc::new(Self {
            sink_load: sink_load.into(),
            calls,
            bulk_loads: BulkLoads::new(bulk_load_folders),
            scanners: Scanners::new(backend.env.clone(), MAX_SCANNERS),
            scanner_memory: Budget::new(MAX_SCANNER_BYTES),
            ended_scanners: Recent::new(MAX_REMEMBERED),
            known_regions: Recent::new(MAX_REMEMBERED),
            flushed_tables: Recent::new(MAX_REMEMBERED),
            backend,
        })
    }

    async fn answer(&self, service: &str, method: &str, request: &mut Request<'_>) -> Result<Answer> {
        let is_look_up = || service == "ClientMetaService" || matches!(method, "IsMasterRunning" | "GetClusterStatus");
        if self.calls == Calls::OfReplication && !is_look_up() {
            return Err(ErrorKind::AccessDenied.error("this address takes only replicated edits").into());
        }
        match (service, method) {
            ("ClientService", "Get") => self.get(request).await.map(Into::into),
            ("ClientService", "Mutate") => self.mutate(request).await.map(Into::into),
            ("ClientService", "Multi") => Box::pin(self.multi(request)).await.map(Into::into),
            ("ClientService", "Scan") => Box::pin(self.scan(request)).await.map(Into::into),
            ("ClientService", "ExecService") => Box::pin(self.exec_service(request)).await.map(Into::into),
            ("ClientService", "PrepareBulkLoad") => Ok(self.prepare_bulk_load().into()),
            ("ClientService", "BulkLoadHFile") => Box::pin(self.bulk_load(request)).await.map(Into::into),
            ("ClientService", "CleanupBulkLoad") => Ok(wire::Empty {}.into()),
            (_, "ExecRegionServerService" | "ExecMasterService") => {
                let wire::ExecCall { call, .. } = request.decode()?;
                Err(endpoints::no_such_endpoint(&call.service, &call.method))
            }
            ("ClientMetaService", _) => self.registry(method, request.client_view),
            ("MasterService", _) => Box::pin(self.master(method, request)).await,
            ("AdminService", _) => Box::pin(self.region_admin(method, request)).await,
            _ => Err(no_such_method(method)),
        }
    }
}

/// Whether a call takes less than handing it to another thread is worth.
fn is_short(method: &str, message: &Bytes) -> bool {
    match method {
        "Get" | "Mutate" => true,
        "Scan" => scan::is_short(message),
        _ => false,
    }
}

fn no_such_method(method: &str) -> Exception {
    unsupported(format_args!("the call {method:.64}")).into()
}

#[async_trait]
impl staffa_net::Protocol for HbaseRpc {
    async fn serve(self: Arc<Self>, connection: Connection, stopping: CancellationToken) {
        staffa_net::note_end(connection.peer.remote, connection::serve(self, connection, stopping).await);
    }
}
