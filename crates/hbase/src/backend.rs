//! The database as a front end sees it, and as its clients are to see it.

use std::net::SocketAddr;
use std::sync::Arc;

use http::HeaderMap;
use staffa_api::{Admin, AdminExt, Call, ClusterIdSource, Locator, Tables};
use staffa_client::Client;
use staffa_coordination::Coordinator;
use staffa_env::Env;
use staffa_model::{ErrorKind, Limits, LogId, Namespace, Result, ServerInfo, TableName, TableState};
use staffa_net::{Budget, Peer};
use uuid::Uuid;

pub struct Backend {
    pub env: Env,
    /// Answers for rows: a region server, or a gateway.
    pub tables: Arc<dyn Tables>,
    /// A gateway, for reading the catalog from any process.
    pub routed: Arc<dyn Tables>,
    pub admin: Arc<dyn Admin>,
    pub locator: Arc<dyn Locator>,
    client: Client,
    pub directory: Directory,
    pub limits: Limits,
    /// For requests in flight, shared with gRPC.
    pub budget: Arc<Budget>,
}

impl Backend {
    /// One that passes everything to a gateway.
    pub fn new<G>(env: Env, gateway: Arc<G>, directory: Directory, limits: Limits, budget: Arc<Budget>) -> Self
    where
        G: Tables + Admin + Locator + 'static,
    {
        let client = Client::in_process(env.clone(), gateway.clone());
        let (tables, routed, admin) = (gateway.clone(), gateway.clone(), gateway.clone());
        Self { env, tables, routed, admin, locator: gateway, client, directory, limits, budget }
    }

    /// The context that every call made for a peer inherits, or why it may make none. Only HTTP has headers.
    pub async fn admit(&self, peer: &Peer, headers: &HeaderMap) -> Result<Call> {
        let call = peer.call_with(headers)?;
        if peer.needs_identity() {
            self.admin.who_am_i(&call).await?;
        }
        Ok(call)
    }

    /// A client of the gateway, for whoever made `call`. It retries, and its scans outlive moves.
    pub fn client(&self, call: &Call) -> Client {
        self.client.acting_for(call)
    }

    pub async fn namespace(&self, call: &Call, name: &str) -> Result<Namespace> {
        let found = self.admin.list_namespaces(call).await?.into_iter().find(|namespace| namespace.name == name);
        found.ok_or_else(|| ErrorKind::NamespaceNotFound.error(format!("namespace {name:.255} does not exist")))
    }

    /// HBase truncates only a disabled table.
    pub async fn check_disabled(&self, call: &Call, table: &TableName) -> Result<()> {
        match self.admin.describe_table(call, table).await?.state {
            TableState::Enabled => Err(ErrorKind::TableNotDisabled.error(format!("table {table} is enabled"))),
            _ => Ok(()),
        }
    }
}

/// Where clients are told to send their calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routing {
    /// To each region's server, and to the master.
    Direct,
    /// All to this process: at the address given, or else at the one that the client has reached.
    Through(Option<String>),
    /// `Through` for a client on loopback, as one behind a forwarded port is, and otherwise `Direct`.
    ByClient,
}

pub struct Directory {
    pub coordinator: Arc<dyn Coordinator>,
    pub cluster_id: ClusterIdSource,
    pub routing: Routing,
    /// The port of this process's RPC.
    pub port: u16,
    /// The address by which the master knows this process, if it is one of a cluster's region servers.
    pub server_address: Option<String>,
}

/// The cluster as one client sees it.
#[derive(Clone, Debug)]
pub struct ClientView {
    /// This process. Its id stands for no run, since the address may lead to several.
    pub here: ServerInfo,
    pub is_direct: bool,
}

impl Directory {
    /// For a connection to any port of this process.
    pub fn client_view(&self, peer: &Peer) -> ClientView {
        let reached = SocketAddr::new(peer.local.ip().to_canonical(), self.port).to_string();
        let (address, is_direct) = match &self.routing {
            Routing::Direct => (reached, true),
            Routing::Through(address) => (address.clone().unwrap_or(reached), false),
            Routing::ByClient => (reached, !peer.remote.ip().to_canonical().is_loopback()),
        };
        ClientView { here: ServerInfo { log: LogId(1), address }, is_direct }
    }

    /// Spelled as a UUID. HBase parses it as one, and a region server that replicates to it aborts if that fails.
    pub fn cluster_id(&self) -> Result<String> {
        let not_joined = || ErrorKind::Unavailable.error("this process has not joined its cluster");
        let id = self.cluster_id.get().ok_or_else(not_joined)?;
        let damaged = |cause| ErrorKind::Corrupt.error(format!("the cluster's id {id:.64} is damaged: {cause}"));
        Ok(Uuid::try_parse(&id).map_err(damaged)?.hyphenated().to_string())
    }

    /// Every process passes administration on, so with no active master the client may as well wait here.
    pub fn master(&self, client_view: &ClientView) -> ServerInfo {
        let active = self.coordinator.active_master().borrow().clone();
        client_view.server(active.map(|address| ServerInfo { log: client_view.here.log, address }))
    }

    /// The live region servers. To a client that is sent to one address, they are one.
    pub fn servers(&self, client_view: &ClientView) -> Vec<ServerInfo> {
        if client_view.is_direct { self.coordinator.servers().borrow().clone() } else { vec![client_view.here.clone()] }
    }

    pub fn meta_server(&self, client_view: &ClientView) -> ServerInfo {
        client_view.server(self.coordinator.meta_location().borrow().clone())
    }
}

impl ClientView {
    /// Where to send the client for a region. HBase's clients take a region with no server for a fault and back off,
    /// so they are sent here, and learn the cause.
    pub fn server(&self, actual: Option<ServerInfo>) -> ServerInfo {
        actual.filter(|_| self.is_direct).unwrap_or_else(|| self.here.clone())
    }
}
