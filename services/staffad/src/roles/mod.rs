//! The roles, and what they share: ports, etcd, a network, and waiting for what they need.

mod current;
pub mod gateway;
pub mod journal;
pub mod master;
mod ownership;
pub mod region_server;

use std::sync::Arc;
use std::time::Duration;

use prometheus::PullingGauge;
use staffa_api::ClusterIdSource;
use staffa_bucket::Bucket;
use staffa_coordination::Coordinator;
use staffa_env::Env;
use staffa_gateway::Gateway;
use staffa_hbase::{Directory, Routing};
use staffa_model::{Error, ErrorKind, Result};
use staffa_process::settings::{DataSettings, ProcessSettings};
use staffa_process::{GrpcServer, Monitor, Ports, Services, StopSignals, internal};
use staffa_rpc::RemoteNetwork;
use staffa_storage::JournalClient;
use tokio::time::{Instant, sleep};

use self::ownership::Ownership;
use crate::{Etcd, EtcdOptions};

const CONNECT_TIME: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// How often a process that is waiting says so.
const REMIND_EVERY: Duration = Duration::from_secs(10);

/// A process of the cluster.
struct Member {
    env: Env,
    etcd: Arc<Etcd>,
    cluster_id: ClusterIdSource,
    network: Arc<RemoteNetwork>,
    gateway: Arc<Gateway>,
    monitor: Arc<Monitor>,
}

impl Member {
    fn new(options: EtcdOptions, process: &ProcessSettings, ports: &Ports) -> Result<Self> {
        let env = Env::system().map_err(internal)?;
        let etcd = Etcd::start(options, env.clone())?;
        let joined = Arc::downgrade(&etcd);
        let cluster_id = ClusterIdSource::new(move || joined.upgrade()?.cluster());
        let network = RemoteNetwork::new(CONNECT_TIME).with_credentials(process.security.credentials()?);
        let network = Arc::new(network.in_cluster(cluster_id.clone()));
        let gateway = Arc::new(Gateway::new(env.clone(), etcd.clone(), network.clone()));
        let member = Self { env, etcd: etcd.clone(), cluster_id, network, gateway, monitor: ports.monitor() };
        member
            .gauge("staffa_etcd_up", "1 while the process is following etcd", move || etcd.health().is_ok().into())?;
        Ok(member)
    }

    fn services(&self, ports: &Ports, routing: Routing) -> Services {
        let (coordinator, cluster_id, port) = (self.etcd.clone(), self.cluster_id.clone(), ports.grpc_address().port());
        let directory = Directory { coordinator, cluster_id, routing, port, server_address: None };
        Services::of(self.env.clone(), self.gateway.clone(), directory)
    }

    fn journal_client(&self) -> Arc<dyn JournalClient> {
        let network = self.network.clone();
        staffa_journal::Client::new(self.etcd.journal_nodes(), move |address| network.journal(address))
    }

    fn gauge(&self, name: &str, help: &str, value: impl Fn() -> usize + Send + Sync + 'static) -> Result<()> {
        let gauge = PullingGauge::new(name, help, Box::new(move || value() as f64)).map_err(internal)?;
        self.monitor.registry().register(Box::new(gauge)).map_err(internal)
    }

    /// Sends no request.
    async fn open_bucket(&self, data: &DataSettings) -> Result<Bucket> {
        let bucket = data.open(self.env.clone()).await?;
        bucket.register_metrics(self.monitor.registry()).map_err(internal)?;
        Ok(bucket)
    }

    /// Waits for the bucket and etcd, checks that they are of one cluster and that no other uses the bucket, and
    /// returns the cluster's id.
    async fn join(&self, bucket: &Bucket, url: &str, ownership: &Ownership) -> Result<String> {
        let join = || async {
            bucket.check_access().await?;
            // Before the bucket is made a cluster, so that a mistyped prefix leaves nothing behind.
            if let Some(owner) = self.etcd.owner().await? {
                let found = staffa_storage::cluster::read_cluster(bucket).await?;
                if found.as_ref() != Some(&owner) {
                    let found = found.map_or("no cluster".into(), |id| format!("cluster {id}"));
                    return Err(Error::invalid(format!(
                        "etcd belongs to another cluster, {owner}, and the bucket holds {found}; \
                         correct --data, or give this cluster its own --etcd-prefix"
                    )));
                }
            }
            bucket.probe().await?;
            let cluster = staffa_storage::cluster::ensure_cluster(bucket).await?;
            self.etcd.join(&cluster).await?;
            ownership.claim().await?;
            Ok(cluster)
        };
        let cluster = self.persist(join).await.map_err(|error| error.context(format_args!("cannot start on {url}")))?;
        tracing::info!(%cluster, data = url, "joined the cluster");
        Ok(cluster)
    }

    /// Repeats a step of the start for as long as its failure can pass.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut backoff = self.env.backoff(RETRY_AFTER, 5 * RETRY_AFTER);
        let mut told_at: Option<Instant> = None;
        loop {
            let cause = match attempt().await {
                Err(cause) if can_pass(&cause) => cause,
                outcome => return outcome,
            };
            if told_at.is_none_or(|told_at| told_at.elapsed() >= REMIND_EVERY) {
                tracing::warn!(%cause, "waiting to start");
                told_at = Some(Instant::now());
            }
            self.monitor.not_ready(format!("waiting to start: {cause}"));
            backoff.wait().await;
        }
    }

    /// Pauses before a new run, or fails if what ended the last needs a person.
    async fn prepare_to_restart(&self, cause: Error) -> Result<()> {
        if !can_pass(&cause) {
            return Err(cause);
        }
        tracing::warn!(%cause, "starting again");
        self.monitor.not_ready(format!("starting again: {cause}"));
        sleep(RETRY_AFTER).await;
        Ok(())
    }

    /// Runs `work` until a signal says to stop, which is Ok, or until something fails for good.
    async fn run_until_signal(
        &self,
        grpc: &mut GrpcServer,
        signals: &mut StopSignals,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        tokio::select! {
            biased;
            failure = work => failure?,
            () = signals.next() => self.monitor.stopping(),
            error = self.etcd.disowned() => return Err(error),
            error = grpc.failed() => return Err(error),
        }
        Ok(())
    }
}

/// In Kubernetes, the cluster's resource chooses the open mode. Its operator may be of a release that does not say so.
async fn bind_ports(process: &mut ProcessSettings) -> Result<Ports> {
    process.security.allow_anonymous |= std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    Ports::bind(process).await
}

/// A run that is fenced is over, but a new one can start.
fn can_pass(error: &Error) -> bool {
    error.kind().is_retryable() || matches!(error.kind(), ErrorKind::Fenced | ErrorKind::DeadlineExceeded)
}
