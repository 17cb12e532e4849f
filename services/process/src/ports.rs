//! The ports of a process: one for gRPC and HBase's RPC, one for HTTP, and a gateway's for HBase's other protocols.

use staffa_hfile::AllowedFolders;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use staffa_access::Authorizer;
use staffa_api::{Admin, Journal, RegionHost, Tables};
use staffa_credentials::Secret;
use staffa_env::Env;
use staffa_gateway::Gateway;
use staffa_hbase::{Backend, Directory};
use staffa_hbase_rpc::{Calls, HbaseRpc};
use staffa_model::{Error, Result};
use staffa_net::{Authenticator, Listener};
use staffa_rpc_server::{Handlers, ServerLimits};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::front_ends::FrontEnds;
use crate::settings::{HbaseSettings, ProcessSettings, SecuritySettings};
use crate::{Monitor, internal};

/// Connections never take these descriptors, which the WAL, StoreFiles, the disk cache and calls to peers need.
const MAX_RESERVED_FILES: usize = 4096;

/// What answers behind a process's ports. No protocol gets any of it but through the authorizer.
pub struct Services {
    pub env: Env,
    pub gateway: Arc<Gateway>,
    pub grpc_tables: Arc<dyn Tables>,
    pub grpc_admin: Arc<dyn Admin>,
    pub hbase_tables: Arc<dyn Tables>,
    pub region_host: Option<Arc<dyn RegionHost>>,
    pub journal: Option<Arc<dyn Journal>>,
    pub directory: Directory,
}

impl Services {
    /// Those of a process that passes everything to its gateway.
    pub fn of(env: Env, gateway: Arc<Gateway>, directory: Directory) -> Self {
        let (grpc_tables, grpc_admin, hbase_tables) = (gateway.clone(), gateway.clone(), gateway.clone());
        Self { env, gateway, grpc_tables, grpc_admin, hbase_tables, region_host: None, journal: None, directory }
    }
}

/// The ports, bound. HTTP is being served, and other connections wait.
pub struct Ports {
    listener: Listener,
    limits: ServerLimits,
    grpc_address: SocketAddr,
    http_address: SocketAddr,
    monitor: Arc<Monitor>,
    authorizer: Arc<Authorizer>,
    binder: Binder,
    front_ends: FrontEnds,
    bulk_load_folders: AllowedFolders,
    /// Whether the user left the choice of ports to the system.
    has_any_port: bool,
}

struct Binder {
    authenticator: Arc<Authenticator>,
    security: SecuritySettings,
    /// HTTP's ports have places of their own, so that health checks get through a flood of clients.
    client_places: Arc<Semaphore>,
    http_places: Arc<Semaphore>,
}

impl Binder {
    fn new(security: &SecuritySettings, authorizer: Arc<Authorizer>) -> Result<Self> {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(u32::MAX.into()) as usize;
        let places = files - (files / 8 * 5).min(MAX_RESERVED_FILES);
        if files < MAX_RESERVED_FILES {
            tracing::warn!("the limit of {files} open files leaves room for only {places} connections");
        }
        let [client_places, http_places] =
            [places - places / 8, places / 8].map(|places| Semaphore::new(places).into());
        Ok(Self {
            authenticator: security.authenticator(authorizer)?,
            security: security.clone(),
            client_places,
            http_places,
        })
    }

    /// A port that leads to users' data.
    async fn bind(&self, flag: &str, address: &str, places: &Arc<Semaphore>) -> Result<(Listener, SocketAddr)> {
        let (listener, address) = self.listen(flag, address, places).await?;
        self.security.check_exposure(address).map_err(|error| error.context(format_args!("cannot use {flag}")))?;
        Ok((listener, address))
    }

    async fn listen(&self, flag: &str, address: &str, places: &Arc<Semaphore>) -> Result<(Listener, SocketAddr)> {
        let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, socket) =
            bound.map_err(|error| Error::invalid(format!("cannot use {flag} {address}: {error}")))?;
        Ok((Listener::new(socket, self.authenticator.clone()).sharing(places.clone()), address))
    }
}

impl Ports {
    pub async fn bind(settings: &ProcessSettings) -> Result<Self> {
        let authorizer = settings.security.authorizer();
        let binder = Binder::new(&settings.security, authorizer.clone())?;
        let (listener, grpc_address) = binder.bind("--listen", &settings.listen, &binder.client_places).await?;
        let (http_listener, http_address) = binder.bind("--http", &settings.http, &binder.http_places).await?;
        let monitor = Monitor::new(settings.memory()).map_err(internal)?;
        tokio::spawn(monitor.clone().serve(http_listener, authorizer.clone()));
        if let Some(address) = &settings.metrics {
            let (listener, address) = binder.listen("--metrics", address, &binder.http_places).await?;
            let token = settings.security.metrics_token.as_ref().map(Secret::digest);
            if token.is_none() && !address.ip().to_canonical().is_loopback() && !settings.security.allow_anonymous {
                let remedy = "give --metrics-token, or --allow-anonymous";
                return Err(Error::invalid(format!(
                    "whoever can reach {address} can see every table's name; {remedy}"
                )));
            }
            tokio::spawn(monitor.clone().serve_metrics(listener, token));
            tracing::info!("serving metrics on {address}");
        }
        Ok(Self {
            listener,
            limits: settings.server_limits(),
            grpc_address,
            http_address,
            monitor,
            authorizer,
            binder,
            front_ends: FrontEnds::default(),
            bulk_load_folders: settings.bulk_load.folders()?,
            has_any_port: settings.listen.ends_with(":0"),
        })
    }

    /// A usual port that is taken is left out with a warning, since other programs have 8080 and 9090 too.
    pub async fn with_front_ends(self, settings: &HbaseSettings) -> Result<Self> {
        let bind = async |flag: &str, address: &str| self.binder.bind(flag, address, &self.binder.client_places).await;
        let open = async |flag: &str, given: &Option<String>, usual_port: u16| match given.as_deref() {
            Some("off") => Ok(None),
            Some(address) => bind(flag, address).await.map(|(listener, _)| Some(listener)),
            None => {
                let usual = SocketAddr::new(self.grpc_address.ip(), if self.has_any_port { 0 } else { usual_port });
                let bound =
                    bind(flag, &usual.to_string()).await.inspect_err(|error| tracing::warn!("{error}; it is off"));
                Ok(bound.ok().map(|(listener, _)| listener))
            }
        };
        let front_ends = FrontEnds {
            zookeeper: open("--zookeeper", &settings.zookeeper, 2181).await?,
            thrift1: open("--thrift1", &settings.thrift1, 9090).await?,
            thrift2: open("--thrift2", &settings.thrift2, 9091).await?,
            rest: open("--rest", &settings.rest, 8080).await?,
        };
        Ok(Self { front_ends, ..self })
    }

    pub fn authorizer(&self) -> &Arc<Authorizer> {
        &self.authorizer
    }

    pub fn grpc_address(&self) -> SocketAddr {
        self.grpc_address
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub fn monitor(&self) -> Arc<Monitor> {
        self.monitor.clone()
    }

    /// Prints the lines from which scripts learn the ports.
    pub fn announce(&self, news: &str) {
        let mut lines = format!("{news}: gRPC on {}, HTTP on {}\n", self.grpc_address, self.http_address);
        let others: Vec<_> =
            self.front_ends.addresses().iter().map(|(name, address)| format!("{name} on {address}")).collect();
        if !others.is_empty() {
            lines += &format!("For HBase's clients: {}\n", others.join(", "));
        }
        let _ = io::stdout().write_all(lines.as_bytes());
    }

    pub fn serve(self, services: Services) -> GrpcServer {
        let Services { env, gateway, grpc_tables, grpc_admin, hbase_tables, region_host, journal, directory } =
            services;
        self.authorizer.read_policy_from(gateway.router());
        let (guarded, cluster_id) = (self.authorizer.guard(gateway), directory.cluster_id.clone());
        let mut backend = Backend::new(env, guarded.clone(), directory, self.limits.sizes, self.limits.budget.clone());
        backend.tables = self.authorizer.guard(hbase_tables);
        let (stop, backend) = (CancellationToken::new(), Arc::new(backend));

        let hbase_rpc = HbaseRpc::new(backend.clone(), Calls::All, self.bulk_load_folders);
        let handlers = Handlers::new(self.authorizer.guard(grpc_tables), self.authorizer.guard(grpc_admin), guarded);
        let handlers = region_host.into_iter().fold(handlers, Handlers::with_region_host);
        let handlers = journal.into_iter().fold(handlers, Handlers::with_journal);
        let handlers = handlers.in_cluster(cluster_id).with_protocol(hbase_rpc);
        let grpc = staffa_rpc_server::serve(self.listener, handlers, self.limits, stop.clone().cancelled_owned());
        let front_ends = self.front_ends.serve(backend, stop.clone());
        let task = tokio::spawn(async {
            tokio::try_join!(grpc, async {
                front_ends.await;
                Ok(())
            })
            .map(drop)
        });
        GrpcServer { task, stop }
    }
}

/// The gRPC port, being served.
pub struct GrpcServer {
    task: JoinHandle<Result<()>>,
    stop: CancellationToken,
}

impl GrpcServer {
    /// Returns if the listener ends unasked. It must not then be stopped.
    pub async fn failed(&mut self) -> Error {
        self.ended().await.err().unwrap_or_else(|| internal("the gRPC listener stopped"))
    }

    /// Gives the requests in flight a few seconds.
    pub async fn stop(mut self) {
        self.stop.cancel();
        if let Err(error) = self.ended().await {
            tracing::warn!(%error, "the gRPC listener did not stop cleanly");
        }
    }

    async fn ended(&mut self) -> Result<()> {
        (&mut self.task).await.map_err(internal)?
    }
}
