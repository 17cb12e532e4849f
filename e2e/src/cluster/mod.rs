//! A cluster of real processes on loopback: etcd, MinIO, masters, region servers, journal nodes and a gateway.

mod node;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use staffa_client::{Client, ClusterStatus, ServerInfo};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use crate::pki::trusted_client;
use crate::{CLUSTER_SECRET, Delay, Etcd, Metrics, Minio, Output, Pki, TestHost, Usage, run, staffa};
pub use node::{Node, staffad};

/// Longer than any failover, in a debug build on a busy machine.
const PATIENCE: Duration = Duration::from_secs(150);

/// What a [`Cluster`] starts with.
#[derive(Clone)]
pub struct Layout {
    pub masters: usize,
    pub servers: usize,
    pub journals: usize,
    pub journal_flags: Vec<&'static str>,
    pub master_flags: Vec<&'static str>,
    pub server_flags: Vec<&'static str>,
    pub gateway_flags: Vec<&'static str>,
    /// Whether the bucket is reached through [`Cluster::delay`].
    pub has_delay: bool,
    /// Turns authentication on, and TLS everywhere. [`Cluster::client`] then has the cluster's secret.
    pub pki: Option<Pki>,
    /// Another release's program, in place of this build's.
    pub staffad: Option<PathBuf>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            masters: 2,
            servers: 3,
            journals: 0,
            journal_flags: vec!["--size", "32MiB"],
            master_flags: Vec::new(),
            server_flags: Vec::new(),
            gateway_flags: Vec::new(),
            has_delay: false,
            pki: None,
            staffad: None,
        }
    }
}

impl Layout {
    /// Returns once every region server has joined.
    pub async fn start(self) -> Result<Cluster> {
        let mut cluster = self.start_stores().await?;
        cluster.start_nodes().await?;
        Ok(cluster)
    }

    /// Starts only etcd and MinIO.
    pub async fn start_stores(self) -> Result<Cluster> {
        let (etcd, minio) = tokio::try_join!(Etcd::at(self.host()), Minio::at(self.host()))?;
        let (delay, folder) = (Delay::before(minio.address()).await?, TempDir::with_prefix("staffa-cluster-")?);
        Ok(Cluster { nodes: Vec::new(), etcd, minio, delay, layout: self, show_logs: true, folder })
    }

    fn host(&self) -> TestHost {
        TestHost { pki: self.pki.clone(), staffad: self.staffad.clone(), ..TestHost::default() }
    }
}

/// Dropping it kills everything, and prints the end of each log, which a test shows only if it fails.
pub struct Cluster {
    /// Ended ones too.
    nodes: Vec<Node>,
    pub etcd: Etcd,
    pub minio: Minio,
    pub delay: Delay,
    layout: Layout,
    show_logs: bool,
    folder: TempDir,
}

impl Cluster {
    /// Starts the layout's processes, each with new ports and an empty cache, and waits for the region servers. Journal
    /// nodes keep their disks.
    pub async fn start_nodes(&mut self) -> Result<()> {
        self.start_node("gateway", self.layout.gateway_flags.clone()).await?;
        for disk in 0..self.layout.journals {
            self.add_journal(disk).await?;
        }
        for _ in 0..self.layout.servers {
            self.add_server().await?;
        }
        for _ in 0..self.layout.masters {
            self.add_master().await?;
        }
        self.until_settled(self.layout.servers).await.map(drop)
    }

    /// Returns its address.
    pub async fn add_master(&mut self) -> Result<String> {
        let data = self.minio.url("data");
        self.start_node("master", [&["--data", &data], &self.layout.master_flags.clone()[..]].concat()).await
    }

    /// Returns its address.
    pub async fn add_server(&mut self) -> Result<String> {
        let (data, cache) = (self.minio.url("data"), self.folder.path().join(format!("cache-{}", self.nodes.len())));
        let cache = cache.display().to_string();
        let flags = ["--data", &data, "--cache-dir", &cache, "--cache-size", "256MiB"];
        self.start_node("regionserver", [&flags, &self.layout.server_flags.clone()[..]].concat()).await
    }

    /// Returns its address.
    pub async fn add_journal(&mut self, disk: usize) -> Result<String> {
        let (data, directory) = (self.minio.url("data"), self.journal_disk(disk).display().to_string());
        let flags = ["--data", &data, "--dir", &directory];
        self.start_node("journal", [&flags, &self.layout.journal_flags.clone()[..]].concat()).await
    }

    /// The directory of a journal node.
    pub fn journal_disk(&self, disk: usize) -> PathBuf {
        self.folder.path().join(format!("disk-{disk}"))
    }

    /// Adds a server that holds a lease, and advertises an address at which nothing listens.
    pub async fn add_unreachable_server(&mut self) -> Result<()> {
        let data = self.minio.url("data");
        self.start_node("regionserver", vec!["--data", &data, "--advertise", "127.0.0.1:1"]).await.map(drop)
    }

    async fn start_node(&mut self, role: &str, flags: Vec<&str>) -> Result<String> {
        let etcd = self.etcd.url();
        let arguments: Vec<String> = [role, "--etcd", &etcd].into_iter().chain(flags).map(Into::into).collect();
        let mut environment = self.minio.environment();
        if self.layout.has_delay {
            environment.push(("AWS_ENDPOINT".into(), format!("http://{}", self.delay.address())));
        }
        if let Some(pki) = &self.layout.pki {
            let variables = [
                ("STAFFA_AUTHENTICATION", "true".into()),
                ("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET.into()),
                ("STAFFA_ETCD_CA", pki.authority()),
                ("STAFFA_ETCD_CERT", pki.certificate(Pki::SERVER)),
                ("STAFFA_ETCD_KEY", pki.key(Pki::SERVER)),
            ];
            environment.extend(variables.map(|(name, value)| (name.into(), value)));
        }
        let name = format!("{role}-{}", self.nodes.len());
        let node = Node::start(name, self.layout.host(), self.folder.path(), arguments, environment).await?;
        let address = node.address().to_owned();
        self.nodes.push(node);
        Ok(address)
    }

    /// The latest process at an address.
    pub fn node(&mut self, address: &str) -> Result<&mut Node> {
        self.nodes
            .iter_mut()
            .rfind(|node| node.address() == address)
            .with_context(|| format!("nothing is at {address}"))
    }

    /// Of every `master`, `regionserver`, `journal` or `gateway`, ended ones too.
    pub fn addresses(&self, role: &str) -> Vec<String> {
        self.nodes.iter().filter(|node| node.name.starts_with(role)).map(|node| node.address().to_owned()).collect()
    }

    /// `kill -9`. Fails if the process had ended by itself.
    pub async fn kill(&mut self, address: &str) -> Result<()> {
        self.node(address)?.end_with(Signal::KILL).await.map(drop)
    }

    /// Kills every `staffad` at the same moment.
    pub async fn kill_all(&mut self) -> Result<()> {
        let mut running: Vec<_> = self.nodes.iter_mut().filter_map(|node| node.is_running().then_some(node)).collect();
        running.iter_mut().try_for_each(|node| node.signal(Signal::STOP))?;
        for node in running {
            node.end_with(Signal::KILL).await?;
        }
        Ok(())
    }

    pub fn gateway(&self) -> Result<&str> {
        Ok(self.nodes.iter().rfind(|node| node.name.starts_with("gateway")).context("no gateway")?.address())
    }

    /// A client of the gateway, which outwaits any failover.
    pub async fn client(&self) -> Result<Client> {
        Ok(trusted_client(self.layout.pki.as_ref())?.timeout(PATIENCE).connect(self.gateway()?).await?)
    }

    /// As [`Self::client`], but it goes straight to the region servers.
    pub async fn direct_client(&self) -> Result<Client> {
        Ok(trusted_client(self.layout.pki.as_ref())?.timeout(PATIENCE).direct(true).connect(self.gateway()?).await?)
    }

    /// Pipes `script` to `staffa shell -n`, which stops at the first error.
    pub async fn shell(&self, script: &str) -> Result<Output> {
        run(staffa()?.args(["shell", "-n", "--connect", self.gateway()?]), script).await
    }

    /// The server of a table's first region.
    pub async fn server_of(&self, table: &str) -> Result<ServerInfo> {
        let regions = self.client().await?.admin().list_regions(&table.parse()?).await?;
        regions.into_iter().next().and_then(|location| location.server).context("no server has the region")
    }

    /// Returns the first status of which `holds` is true.
    pub async fn until(&self, what: &str, holds: impl Fn(&ClusterStatus) -> bool) -> Result<ClusterStatus> {
        let (admin, deadline) = (self.client().await?.admin(), Instant::now() + PATIENCE);
        loop {
            let asked = Instant::now();
            match admin.cluster_status().await {
                Ok(status) if holds(&status) => return Ok(status),
                last if Instant::now() > deadline => bail!("waited in vain for {what}: {last:#?}"),
                // A status lists every region, so asking often would slow down what is being waited for.
                _ => sleep((10 * asked.elapsed()).clamp(Duration::from_millis(25), Duration::from_millis(250))).await,
            }
        }
    }

    /// Waits until this many region servers are alive, every region is served and no procedure is left.
    pub async fn until_settled(&self, servers: usize) -> Result<ClusterStatus> {
        let is_settled = |status: &ClusterStatus| {
            status.servers.len() == servers && status.regions_in_transition.is_empty() && status.procedures.is_empty()
        };
        self.until(&format!("a settled cluster of {servers} servers"), is_settled).await
    }

    /// Waits until some region servers write to this many journal nodes, however slowly, and the others are idle.
    pub async fn until_journaling(&self, members: usize) -> Result<ClusterStatus> {
        let is_so = |status: &ClusterStatus| {
            let uses = || status.servers.iter().map(|load| &load.journal);
            uses().any(|it| it.members.len() == members)
                && uses().all(|it| it.members.len() == members || (it.members.is_empty() && !it.is_falling_back))
        };
        self.until(&format!("{members} journal members"), is_so).await
    }

    /// How many requests the running processes have sent to the bucket, by operation.
    pub async fn bucket_requests(&mut self) -> Result<BTreeMap<String, u64>> {
        Ok(self.metrics().await?.bucket_requests())
    }

    /// Of the running processes together.
    pub async fn metrics(&mut self) -> Result<Metrics> {
        let running = self.nodes.iter_mut().filter_map(|node| node.is_running().then_some(&node.http_address[..]));
        Metrics::of(running.collect::<Vec<_>>()).await
    }

    /// Of every process, etcd and MinIO included. Fails if one has ended.
    pub fn usage(&self) -> Result<Usage> {
        self.nodes.iter().map(Node::usage).chain([self.etcd.usage(), self.minio.usage()]).sum()
    }

    /// Drops the cluster without printing its logs.
    pub fn discard(mut self) {
        self.show_logs = false;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in self.nodes.iter().filter(|_| self.show_logs) {
            eprintln!("--- the end of the log of {} on {} ---\n{}", node.name, node.address(), node.log.tail());
        }
    }
}
