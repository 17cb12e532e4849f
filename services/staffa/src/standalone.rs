//! A master, a region server and a gateway in one process.

use std::sync::Arc;
use std::time::Duration;

use staffa_access::Authorizer;
use staffa_api::ClusterIdSource;
use staffa_bucket::Bucket;
use staffa_client::Client;
use staffa_console::{Console, Level};
use staffa_coordination::LocalCoordinator;
use staffa_env::Env;
use staffa_gateway::Gateway;
use staffa_hbase::{Directory, Routing};
use staffa_master::Master;
use staffa_model::{Error, Result};
use staffa_process::Services;
use staffa_regionserver::{Config, RegionServer};

use crate::network::LocalNetwork;
use crate::shortcut::Shortcut;

/// A whole database on one bucket. It opens no socket.
///
/// ```
/// use staffa::{Config, Standalone};
/// use staffa_bucket::Bucket;
/// use staffa_client::{Get, Mutation, TableSchema};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let bucket = Bucket::in_memory(staffa_env::Env::system()?);
/// let database = Standalone::start(Config::new(64 << 20), bucket.clone(), "test").await?;
/// database.client().admin().create_table(TableSchema::new("t".parse()?).with_family("f", &[])?).await?;
/// database.client().table("t".parse()?).mutate(Mutation::new("row").put("f", "q", "kept")).await?;
/// database.abort().await;
///
/// let database = Standalone::start(Config::new(64 << 20), bucket, "test").await?;
/// let row = database.client().table("t".parse()?).get(Get::new("row")).await?;
/// assert_eq!(row.value("f", "q"), Some(&b"kept"[..]));
/// # Ok(database.shutdown().await?)
/// # }
/// ```
pub struct Standalone {
    env: Env,
    bucket: Bucket,
    cluster_id: String,
    coordinator: Arc<LocalCoordinator>,
    region_server: Arc<RegionServer>,
    master: Arc<Master>,
    gateway: Arc<Gateway>,
}

impl Standalone {
    /// Checks the bucket, takes over from the last run, and returns once every region is open.
    ///
    /// `address` is what the database tells clients that ask where a region is.
    pub async fn start(config: Config, bucket: Bucket, address: &str) -> Result<Self> {
        let master_config = staffa_master::Config::new(config.lease);
        Self::start_with_master(config, master_config, bucket, address).await
    }

    #[doc(hidden)]
    pub async fn start_with_master(
        config: Config,
        mut master_config: staffa_master::Config,
        bucket: Bucket,
        address: &str,
    ) -> Result<Self> {
        bucket.probe().await?;
        let cluster = staffa_storage::cluster::ensure_cluster(&bucket).await?;
        tracing::info!(%cluster, %bucket, "opening the database");

        let (env, coordinator) = (bucket.env().clone(), LocalCoordinator::new());
        // Holding a directory's lock proves the last run dead, so there is no lease to wait out.
        master_config.lease = if bucket.is_exclusive() { Duration::ZERO } else { config.lease };
        let region_server = RegionServer::start(config, bucket.clone(), coordinator.clone(), address.into()).await?;

        let network = Arc::new(LocalNetwork::without_master(env.clone(), region_server.clone()));
        let start_master = async {
            let elected =
                Master::elect(master_config, bucket.clone(), coordinator.clone(), network, address.into()).await?;
            let master = elected.activate().await?;
            if let Err(error) = master.wait_until_serving().await {
                master.shutdown().await;
                return Err(error);
            }
            Ok(master)
        };
        let started = tokio::select! {
            master = start_master => master,
            error = region_server.stopped() => Err(error),
        };
        let master = started.inspect_err(|_| region_server.abort())?;

        let network = Arc::new(LocalNetwork { region_server: region_server.clone(), master: master.clone() });
        let gateway = Arc::new(Gateway::new(env.clone(), coordinator.clone(), network));
        Ok(Self { env, bucket, cluster_id: cluster, coordinator, region_server, master, gateway })
    }

    /// A client that calls the database directly.
    pub fn client(&self) -> Client {
        Client::in_process(self.env.clone(), self.gateway.clone())
    }

    /// `port` is that of gRPC and HBase's RPC.
    pub(crate) fn services(&self, routing: Routing, port: u16) -> Services {
        let (coordinator, id) = (self.coordinator.clone(), self.cluster_id.clone());
        let cluster_id = ClusterIdSource::new(move || Some(id.clone()));
        let directory = Directory { coordinator, cluster_id, routing, port, server_address: None };
        let hbase_tables = Arc::new(Shortcut { server: self.region_server.clone(), gateway: self.gateway.clone() });
        Services { hbase_tables, ..Services::of(self.env.clone(), self.gateway.clone(), directory) }
    }

    pub(crate) fn console(&self, authorizer: &Arc<Authorizer>, level: Level) -> Result<Console> {
        let master = self.master.clone();
        let services =
            staffa_console::Services { bucket: self.bucket.clone(), coordinator: self.coordinator.clone(), tls: None };
        Console::new(services, move || Ok(master.clone()), self.gateway.clone(), authorizer, level)
    }

    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }

    pub fn region_server(&self) -> &Arc<RegionServer> {
        &self.region_server
    }

    /// Waits for the region server or the master to stop, as when another server takes the bucket, and returns why.
    pub async fn stopped(&self) -> Error {
        tokio::select! {
            error = self.region_server.stopped() => error.context("the region server stopped"),
            error = self.master.stopped() => error.context("the master stopped"),
        }
    }

    /// Stops cleanly: flushes every region, so that the next start has nothing to replay.
    pub async fn shutdown(&self) -> Result<()> {
        // The master goes first, or it would reopen the regions that close.
        self.master.shutdown().await;
        self.region_server.shutdown().await
    }

    /// Stops as a crash would, with nothing flushed.
    pub async fn abort(&self) {
        self.region_server.abort();
        self.master.shutdown().await;
    }
}
