//! The machines of a run, and the programs on them, which behave as `staffad` does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use staffa_api::{AdminExt, Call, Network};
use staffa_bucket::Bucket;
use staffa_client::Client;
use staffa_client::routing::Router;
use staffa_coordination::Coordinator;
use staffa_env::{Clock, Env, SimulatedClock};
use staffa_gateway::Gateway;
use staffa_master::{ElectedMaster, Master};
use staffa_model::{AdminCommand, Error, ErrorKind, LogId};
use staffa_regionserver::RegionServer;
use staffa_storage::JournalClient;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::checks::Audit;
use crate::master_cpu;
use crate::plan::Plan;
use crate::replication::Link;
use crate::services::{Directory, Listener, RemoteStore, SimulatedDisk, SimulatedEtcd, SimulatedNetwork};
use crate::world::{Host, Process, State, World};

const START_MS: i64 = 1_800_000_000_000;
const RESTART_AFTER: Duration = Duration::from_millis(200);
const DRAIN_TIME: Duration = Duration::from_secs(30);

pub struct Cluster {
    pub world: Arc<World>,
    pub plan: Plan,
    pub etcd: Arc<SimulatedEtcd>,
    pub audit: Arc<Audit>,
    pub directory: Arc<Directory>,
    pub clocks: BTreeMap<Host, Arc<SimulatedClock>>,
    /// Those of the journal nodes.
    pub disks: BTreeMap<Host, Arc<SimulatedDisk>>,
    pub peer_link: Arc<Link>,
    /// The newest run on each machine.
    nodes: Mutex<BTreeMap<Host, Arc<Node>>>,
}

/// One run of a master, a region server, a journal node or a gateway.
pub struct Node {
    pub process: Arc<Process>,
    pub address: String,
    /// A region server's newest.
    pub wal: Mutex<Option<LogId>>,
    /// A region server's or a journal node's SIGTERM.
    pub terminate: Notify,
}

/// Runs a function when dropped, as the future of a dead process is.
struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Cluster {
    /// Starts every program, in any order.
    pub fn start(world: Arc<World>, plan: Plan) -> Arc<Self> {
        let hosts = (0..plan.masters).map(Host::Master).chain((0..plan.servers).map(Host::Server));
        let journals = (0..plan.journals).map(Host::Journal);
        let hosts = hosts.chain(journals.clone()).chain((0..plan.gateways).map(Host::Gateway));
        let cluster = Arc::new(Self {
            etcd: SimulatedEtcd::within(&world, plan.server.lease),
            audit: Arc::new(Audit::new(world.clone())),
            directory: Arc::default(),
            clocks: hosts.map(|host| (host, SimulatedClock::starting_at(START_MS))).collect(),
            disks: journals.map(|host| (host, SimulatedDisk::new(world.clone(), plan.disk_bytes))).collect(),
            peer_link: Arc::default(),
            nodes: Mutex::default(),
            world,
            plan,
        });
        cluster.hosts().into_iter().for_each(|host| cluster.launch(host, host.to_string()));
        cluster
    }

    /// The machines that run Staffa.
    pub fn hosts(&self) -> Vec<Host> {
        self.clocks.keys().copied().collect()
    }

    pub fn set_clock(&self, host: Host, ahead_ms: i64) {
        let (clock, true_ms) = (&self.clocks[&host], START_MS + self.world.elapsed().as_millis() as i64);
        clock.step(true_ms + ahead_ms - clock.now_ms());
    }

    pub fn node(&self, host: Host) -> Arc<Node> {
        self.nodes.lock()[&host].clone()
    }

    /// Starts the machine's program again if it is dead. Only a gateway is sure to keep its address.
    pub fn revive(self: &Arc<Self>, host: Host) {
        let last = self.node(host);
        if last.process.state() == State::Dead {
            let keeps_address = matches!(host, Host::Gateway(_)) || self.world.chance(0.6);
            self.launch(
                host,
                if keeps_address { last.address.clone() } else { format!("{host}.{}", self.world.tick()) },
            );
        }
    }

    fn launch(self: &Arc<Self>, host: Host, address: String) {
        tracing::info!("{host} starts at {address}");
        let process = Process::start(&self.world, host);
        let node = Arc::new(Node { process, address, wal: Mutex::default(), terminate: Notify::new() });
        self.nodes.lock().insert(host, node.clone());
        self.directory.listen(&node.address, &node.process, Listener::default());
        let cluster = self.clone();
        tokio::spawn(async move {
            let program = async {
                cluster.world.wait(1..=100).await;
                let coordinator = cluster.etcd.connect_from(node.process.clone());
                match host {
                    Host::Master(_) => cluster.run_master(&node, coordinator).await,
                    Host::Server(_) => cluster.run_server(&node, coordinator).await,
                    Host::Journal(number) => cluster.run_journal(&node, number, coordinator).await,
                    _ => cluster.run_gateway(&node, coordinator).await,
                }
            };
            tokio::select! {
                biased;
                () = node.process.died() => {}
                () = program => node.process.set(State::Dead),
            }
        });
    }

    async fn run_master(&self, node: &Node, coordinator: Arc<dyn Coordinator>) {
        let (bucket, network) = (self.bucket(&node.process), Arc::new(self.network(&node.process)));
        loop {
            let (mut config, address) = (self.plan.master.clone(), node.address.clone());
            config.journal = Some(self.journal_client(&node.process, &*coordinator));
            config.replication.connector = Some(self.peer_link.clone());
            let elected = Master::elect(config, bucket.clone(), coordinator.clone(), network.clone(), address);
            let cause = match master_cpu::count(elected.and_then(ElectedMaster::activate)).await {
                Ok(master) => {
                    self.world.count("masters elected");
                    let _resign = OnExit(|| _ = master.shutdown().now_or_never());
                    let listener = Listener { admin: Some(Arc::downgrade(&master) as _), ..Listener::default() };
                    self.directory.listen(&node.address, &node.process, listener);
                    let cause = master.stopped().await;
                    master.shutdown().await;
                    cause
                }
                Err(cause) => cause,
            };
            self.after_stop(node, &cause).await;
        }
    }

    async fn run_server(&self, node: &Node, coordinator: Arc<dyn Coordinator>) {
        let bucket = self.bucket(&node.process);
        loop {
            let (mut config, address) = (self.plan.server.clone(), node.address.clone());
            config.journal = Some(self.journal_client(&node.process, &*coordinator));
            let cause = match RegionServer::start(config, bucket.clone(), coordinator.clone(), address).await {
                Ok(server) => {
                    let (wal, _abort) = (server.info().log, OnExit(|| server.abort()));
                    tracing::info!("{} has WAL {wal}", node.address);
                    *node.wal.lock() = Some(wal);
                    let (tables, regions) = (Some(Arc::downgrade(&server) as _), Some(Arc::downgrade(&server) as _));
                    self.directory.listen(
                        &node.address,
                        &node.process,
                        Listener { tables, regions, ..Listener::default() },
                    );
                    tokio::select! {
                        biased;
                        cause = server.stopped() => cause,
                        () = node.terminate.notified() => {
                            let gateway = self.gateway(&node.process, coordinator);
                            let drained = gateway.execute(&Call::within(DRAIN_TIME), &AdminCommand::Drain { log: wal }, None).await;
                            let stopped = server.shutdown().await;
                            tracing::info!("{} has drained ({drained:?}) and stopped ({stopped:?})", node.address);
                            if drained.and(stopped).is_ok() {
                                self.world.count("drains");
                            }
                            // The revocation of its lease gets a moment to leave.
                            return self.world.wait(1..=100).await;
                        }
                    }
                }
                Err(cause) => cause,
            };
            self.after_stop(node, &cause).await;
        }
    }

    async fn run_journal(&self, node: &Node, number: usize, coordinator: Arc<dyn Coordinator>) {
        let (process, host) = (&node.process, node.process.host);
        let config = staffa_journal::Config {
            cluster: "simulated".into(),
            address: node.address.clone(),
            zone: (number % 3).to_string(),
            host: host.to_string(),
            lease: self.plan.server.lease,
        };
        loop {
            let disk = self.disks[&host].used_by(process.clone());
            let cause = match staffa_journal::Node::open(config.clone(), disk, self.bucket(process)).await {
                Ok(journal) => {
                    tracing::info!("{} has disk {}", node.address, journal.info().id);
                    let listener = Listener { journal: Some(Arc::downgrade(&journal) as _), ..Listener::default() };
                    self.directory.listen(&node.address, process, listener);
                    tokio::select! {
                        biased;
                        cause = journal.run(&*coordinator) => cause,
                        left = node.terminate.notified().then(|()| journal.leave()) => {
                            return tracing::info!("{} has stopped ({left:?})", node.address);
                        }
                    }
                }
                Err(cause) => cause,
            };
            self.directory.listen(&node.address, process, Listener::default());
            self.after_stop(node, &cause).await;
        }
    }

    async fn run_gateway(&self, node: &Node, coordinator: Arc<dyn Coordinator>) {
        let gateway = Arc::new(self.gateway(&node.process, coordinator));
        let weak = Arc::downgrade(&gateway);
        let listener = Listener {
            tables: Some(weak.clone()),
            admin: Some(weak.clone()),
            locator: Some(weak),
            ..Listener::default()
        };
        self.directory.listen(&node.address, &node.process, listener);
        std::future::pending().await
    }

    /// A person sets the clocks right after a refusal. Any other cause that would need one is a violation.
    async fn after_stop(&self, node: &Node, cause: &Error) {
        tracing::info!("{} has stopped, and starts again: {cause}", node.address);
        if cause.message().contains("synchronize the clocks") {
            self.world.count("refused clocks");
            self.hosts().into_iter().for_each(|host| self.set_clock(host, 0));
        } else if !cause.kind().is_retryable()
            && ![ErrorKind::Fenced, ErrorKind::DeadlineExceeded].contains(&cause.kind())
        {
            self.world.violate(format!("{} stopped for good: {:?}: {cause}", node.address, cause.kind()));
        }
        sleep(RESTART_AFTER).await;
    }

    fn env(&self, host: Host) -> Env {
        let clock = self.clocks.get(&host).cloned().unwrap_or_else(|| SimulatedClock::starting_at(START_MS));
        Env::seeded(clock, self.world.number(0..=u64::MAX))
    }

    fn bucket(&self, process: &Arc<Process>) -> Bucket {
        Bucket::new(
            Arc::new(RemoteStore { audit: self.audit.clone(), process: process.clone() }),
            self.env(process.host),
        )
    }

    fn network(&self, process: &Arc<Process>) -> SimulatedNetwork {
        SimulatedNetwork { directory: self.directory.clone(), process: process.clone() }
    }

    fn journal_client(&self, process: &Arc<Process>, coordinator: &dyn Coordinator) -> Arc<dyn JournalClient> {
        let network = self.network(process);
        staffa_journal::Client::new(coordinator.journal_nodes(), move |address| network.peer(address) as _)
    }

    fn gateway(&self, process: &Arc<Process>, coordinator: Arc<dyn Coordinator>) -> Gateway {
        Gateway::new(self.env(process.host), coordinator, Arc::new(self.network(process)))
    }

    /// A client's machine, and the address of a gateway.
    pub fn outside(&self, number: usize) -> (SimulatedNetwork, String) {
        let gateway = Host::Gateway(self.world.below(self.plan.gateways));
        (self.network(&Process::start(&self.world, Host::Client(number))), gateway.to_string())
    }

    pub fn client(&self, number: usize, is_direct: bool) -> Client {
        let ((network, gateway), env) = (self.outside(number), self.env(Host::Client(number)));
        let gateway = network.peer(&gateway);
        let router = match is_direct {
            true => Router::new(env.clone(), gateway.clone(), move |address| network.tables(address)),
            false => Router::through(env.clone(), gateway.clone()),
        };
        Client::routed(env, router, gateway)
    }

    /// A client for administration, on a machine that no partition touches.
    pub fn operator(&self) -> Client {
        self.client(self.plan.clients.len(), false)
    }
}
