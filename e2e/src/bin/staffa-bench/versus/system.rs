//! The systems that are compared, each with every process that it needs.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use rustix::process::{Pid, Signal, kill_process};
use staffa_client::Client;
use staffa_e2e::{Cluster, Layout, Metrics, Process, Server, Usage, repository, run, run_within};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::cluster::{S3_DELAY, journaled};

/// The first start also fetches HBase.
const START: Duration = Duration::from_secs(1200);

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum System {
    /// HBase on HDFS, which by default does not sync its log to disk
    Hbase,
    /// The same, with hbase.wal.hsync
    HbaseSynced,
    /// One node of Cassandra 5, whose commit log is synced in groups; for YCSB alone
    Cassandra,
    /// `staffa standalone` on a directory
    Standalone,
    /// A master, a region server and a gateway, on etcd and MinIO
    Cluster,
    /// The engine's floor: RocksDB's db_bench
    Rocksdb,
    /// The socket's floor: a server that only sends answers of the same size
    Echo,
}

impl System {
    /// Java, with the system's client on its class path.
    pub fn java(self) -> Command {
        let mut java = if self == Self::Cassandra { real_cassandra() } else { real_hbase() };
        java.arg("java");
        java
    }
}

/// Where a system keeps its data.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// One copy, close by.
    Local,
    /// HDFS has three DataNodes. The cluster has three journal nodes, and a bucket as slow as S3.
    AsInProduction,
}

fn real_cassandra() -> Command {
    Command::new(repository().join("e2e/cassandra/real-cassandra"))
}

struct Cassandra {
    process: Process,
    _data: TempDir,
}

impl Cassandra {
    async fn start() -> Result<Self> {
        let data = TempDir::with_prefix("real-cassandra-")?;
        let (path, mut serve) = (data.path().join("log"), real_cassandra());
        let log = File::create(&path)?;
        let mut process = Process::spawn(serve.arg("serve").arg(data.path()).stdout(log.try_clone()?).stderr(log))?;
        timeout(START, process.wait_for_text(&path, "Startup complete")).await??;
        Ok(Self { process, _data: data })
    }
}

pub fn real_hbase() -> Command {
    Command::new(repository().join("e2e/hbase/real-hbase"))
}

struct Hbase {
    state: TempDir,
    pids: Vec<(String, u32)>,
}

impl Hbase {
    async fn start(is_synced: bool, servers: usize, storage: Storage) -> Result<Self> {
        let mut hbase = Self { state: TempDir::with_prefix("real-hbase-")?, pids: Vec::new() };
        let mut up = hbase.command("up");
        up.args(["--hdfs", &servers.to_string()]).env("SITE", format!("hbase.wal.hsync={is_synced}"));
        up.env("COPIES", if storage == Storage::Local { "1" } else { "3" });
        run_within(START, &mut up, "").await?.success()?;
        for line in run(&mut hbase.command("pids"), "").await?.success()?.lines() {
            let (name, pid) = line.split_once(' ').context("a process has no id")?;
            hbase.pids.push((name.into(), pid.parse()?));
        }
        Ok(hbase)
    }

    fn command(&self, name: &str) -> Command {
        let mut command = real_hbase();
        command.arg(name).env("REAL_HBASE_STATE", self.state.path());
        command
    }
}

impl Drop for Hbase {
    fn drop(&mut self) {
        if !self.command("down").status().is_ok_and(|status| status.success()) {
            eprintln!("HBase did not stop; its processes were {:?}", self.pids);
        }
    }
}

enum Processes {
    Hbase(Hbase),
    Cassandra(Cassandra),
    Standalone(Box<Server>),
    Cluster(Box<Cluster>),
}

pub struct Running {
    pub system: System,
    pub quorum: String,
    processes: Processes,
}

impl Running {
    /// None if the system cannot have that many region servers, or that storage.
    pub async fn start(system: System, servers: usize, storage: Storage) -> Result<Option<Self>> {
        let (quorum, processes) = match system {
            System::Hbase | System::HbaseSynced => {
                let hbase = Hbase::start(system == System::HbaseSynced, servers, storage).await?;
                ("127.0.0.1:12181".into(), Processes::Hbase(hbase))
            }
            System::Rocksdb | System::Echo => return Ok(None),
            System::Standalone | System::Cassandra if servers > 1 || storage != Storage::Local => return Ok(None),
            System::Cassandra => (String::new(), Processes::Cassandra(Cassandra::start().await?)),
            System::Standalone => {
                let server = Server::start().await?;
                (server.front_end("ZooKeeper")?, Processes::Standalone(server.into()))
            }
            System::Cluster => {
                let layout = if storage == Storage::Local { Layout::default() } else { journaled() };
                let layout = Layout { masters: 1, servers, gateway_flags: vec!["--hbase-direct"], ..layout };
                let mut cluster = layout.start().await?;
                cluster.delay.set(S3_DELAY);
                let gateway = cluster.gateway()?.to_owned();
                (cluster.node(&gateway)?.front_end("ZooKeeper")?, Processes::Cluster(cluster.into()))
            }
        };
        Ok(Some(Self { system, quorum, processes }))
    }

    /// Of all its processes.
    pub fn usage(&self) -> Result<Usage> {
        match &self.processes {
            Processes::Hbase(hbase) => hbase.pids.iter().map(|&(_, pid)| Usage::of(pid)).sum(),
            Processes::Cassandra(cassandra) => Usage::of(cassandra.process.pid()),
            Processes::Standalone(server) => server.usage(),
            Processes::Cluster(cluster) => cluster.usage(),
        }
    }

    /// None for the peers.
    pub async fn metrics(&mut self) -> Result<Option<Metrics>> {
        Ok(match &mut self.processes {
            Processes::Hbase(_) | Processes::Cassandra(_) => None,
            Processes::Standalone(server) => Some(Metrics::of([server.http_address()]).await?),
            Processes::Cluster(cluster) => Some(cluster.metrics().await?),
        })
    }

    /// None for the peers.
    pub async fn rust_client(&self) -> Result<Option<Client>> {
        Ok(match &self.processes {
            Processes::Hbase(_) | Processes::Cassandra(_) => None,
            Processes::Standalone(server) => Some(server.client().await?),
            Processes::Cluster(cluster) => Some(cluster.direct_client().await?),
        })
    }

    /// Nobody tells the master, on either side.
    pub async fn kill_region_server(&mut self) -> Result<()> {
        match &mut self.processes {
            Processes::Hbase(hbase) => {
                let (_, pid) = hbase.pids.iter().find(|(name, _)| name == "regionserver1").context("no server")?;
                Ok(kill_process(Pid::from_raw(i32::try_from(*pid)?).context("no process")?, Signal::KILL)?)
            }
            Processes::Standalone(_) | Processes::Cassandra(_) => bail!("it has no other server"),
            Processes::Cluster(cluster) => {
                let victim = cluster.server_of("through_fault").await?;
                cluster.kill(&victim.address).await
            }
        }
    }

    /// Without printing its logs.
    pub fn stop(self) {
        match self.processes {
            Processes::Hbase(_) | Processes::Cassandra(_) => {}
            Processes::Standalone(server) => server.discard(),
            Processes::Cluster(cluster) => cluster.discard(),
        }
    }
}
