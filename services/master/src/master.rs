//! Puts the master's parts together, and starts and stops their tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use prometheus::{PullingGauge, Registry};
use staffa_api::{Admin, Call, Network};
use staffa_bucket::Bucket;
use staffa_coordination::{Coordinator, Lease};
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{
    ClusterStatus, Error, ErrorKind, LogId, ProcedureInfo, RegionId, RegionInfo, Result, ServerInfo, TableName,
};
use staffa_storage::cluster;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::admin::Starting;
use crate::assignment::{Assigner, MetaRegion, RegionStates, ServerSelector};
use crate::balancer::{Balancer, Mover, Normalizer};
use crate::catalog::SharedCatalog;
use crate::catalog_writer::CatalogWriter;
use crate::cleaner::Cleaner;
use crate::config::Config;
use crate::events::{Event, EventLog};
use crate::failover::Failover;
use crate::leadership::{Leadership, is_transient};
use crate::maintenance::Maintenance;
use crate::metrics::Metrics;
use crate::monitor::Monitor;
use crate::procedures::{Executor, Snapshots, SplitMerge, expire_snapshots};
use crate::replication::{self, PeerCommands, PeerConnections, Progress, Replicator};
use crate::servers::{ANSWER_TIME, Heartbeats, LoadTracker, Membership, WalRecovery};

const MAX_WAITING_COMMANDS: usize = 1000;
/// How long a master that is starting bears with transient failures.
const START_PATIENCE: Duration = Duration::from_secs(60);

pub struct Master {
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) coordinator: Arc<dyn Coordinator>,
    pub(crate) assigner: Arc<Assigner>,
    pub(crate) procedures: Arc<Executor>,
    pub(crate) balancer: Arc<Balancer>,
    pub(crate) maintenance: Maintenance,
    pub(crate) peers: PeerCommands,
    pub(crate) replication: Arc<Progress>,
    pub(crate) waiting_commands: Arc<Semaphore>,
    loads: Arc<LoadTracker>,
    events: Arc<EventLog>,
    metrics: Metrics,
    config: Config,
    address: String,
    cluster_id: String,
}

/// What the console shows, beyond what any client can ask.
pub struct Overview {
    pub status: ClusterStatus,
    /// Each region's requests a second, over about the last ten.
    pub rates: BTreeMap<RegionId, f64>,
    /// The incarnations that have asked to be emptied, as a server does before a clean stop.
    pub drained: BTreeSet<LogId>,
    /// How many regions each table has, served or not.
    pub region_counts: BTreeMap<TableName, u64>,
    /// The newest first, since this master became active.
    pub events: Vec<Event>,
}

/// A master that leads, and has yet to read meta. Dropping it resigns.
pub struct ElectedMaster {
    master: Arc<Master>,
    meta: Arc<MetaRegion>,
    lease: Box<dyn Lease>,
}

impl ElectedMaster {
    /// What answers requests until the master is active.
    pub fn admin(&self) -> Arc<dyn Admin> {
        Arc::new(Starting(self.master.clone()))
    }

    /// Waits for a region server, and returns once it has read meta. The master then runs until it is
    /// [stopped](Master::stopped).
    pub async fn activate(self) -> Result<Arc<Master>> {
        let Self { master, meta, lease } = self;
        let (leadership, membership) = (master.leadership.clone(), &master.assigner.membership);
        let load = async {
            tracing::info!(epoch = leadership.epoch, "elected; opening meta, which needs a region server");
            membership.until(|| !membership.live().is_empty()).await;
            leadership.retry(Some(START_PATIENCE), || master.procedures.writer.load()).await
        };
        tokio::select! {
            biased;
            () = lease.lost() => return Err(lease_ended()),
            loaded = load => loaded?,
        }
        tracing::info!(epoch = leadership.epoch, "this master is active");

        // Resigning ends this task too, and dropping the lease lets a standby in.
        master.leadership.spawn(async move {
            lease.lost().await;
            leadership.resign(lease_ended());
        });
        master.spawn_tasks(meta);
        Ok(master)
    }
}

impl Master {
    /// Waits to be elected.
    pub async fn elect(
        config: Config,
        bucket: Bucket,
        coordinator: Arc<dyn Coordinator>,
        network: Arc<dyn Network>,
        address: String,
    ) -> Result<ElectedMaster> {
        let metrics = Metrics::new().map_err(|error| ErrorKind::Internal.error(error.to_string()))?;
        let cluster_id = cluster::ensure_cluster(&bucket).await?;
        let lease = coordinator.campaign(&address).await?;
        let epoch = cluster::raise_epoch(&bucket, config.owner_id.as_deref()).await?;

        let leadership = Arc::new(Leadership::new(epoch, bucket.env().clone()));
        let events = Arc::new(EventLog::new(bucket.env().clone()));
        let membership = Arc::new(Membership::new(coordinator.servers(), network, events.clone()));
        let recovery =
            WalRecovery::new(bucket.clone(), config.journal.clone(), coordinator.clone(), membership.clone());
        let assigner = new_assigner(bucket, &leadership, recovery, membership.clone(), &metrics);
        let meta = Arc::new(MetaRegion::new(leadership.clone(), coordinator.clone(), assigner.clone()));
        let procedures = new_executor(&leadership, &assigner, &meta, &events, config.meta_piece_bytes);
        let loads = Arc::<LoadTracker>::default();
        let mover = Mover {
            assigner: assigner.clone(),
            meta: meta.clone(),
            writer: procedures.writer.clone(),
            locks: procedures.locks.clone(),
            events: events.clone(),
            metrics: metrics.clone(),
        };
        let own_id = u128::from_str_radix(&cluster_id, 16);
        let own_id =
            own_id.map_err(|error| ErrorKind::Corrupt.error(format!("the cluster's id is damaged: {error}")))?;
        let connections = Arc::new(PeerConnections::new(config.replication.connector.clone(), own_id));
        let (env, catalog) = (assigner.bucket.env().clone(), assigner.catalog.clone());
        let master = Self {
            peers: PeerCommands { procedures: procedures.clone(), connections },
            replication: Arc::new(Progress { env, catalog, queues: Default::default() }),
            balancer: Arc::new(Balancer::new(leadership.clone(), assigner.selector.clone(), loads.clone(), mover)),
            maintenance: Maintenance {
                leadership: leadership.clone(),
                coordinator: coordinator.clone(),
                catalog: assigner.catalog.clone(),
                membership,
            },
            waiting_commands: Arc::new(Semaphore::new(MAX_WAITING_COMMANDS)),
            leadership,
            coordinator,
            assigner,
            procedures,
            loads,
            events,
            metrics,
            config,
            address,
            cluster_id,
        };
        Ok(ElectedMaster { master: Arc::new(master), meta, lease })
    }

    fn spawn_tasks(&self, meta: Arc<MetaRegion>) {
        let Self { leadership, assigner, procedures, loads, metrics, config, .. } = self;
        let failover = Failover {
            leadership: leadership.clone(),
            assigner: assigner.clone(),
            writer: procedures.writer.clone(),
            events: self.events.clone(),
            metrics: metrics.clone(),
        };
        let monitor = Monitor {
            leadership: leadership.clone(),
            assigner: assigner.clone(),
            meta: meta.clone(),
            locks: procedures.locks.clone(),
            loads: loads.clone(),
            busy_rate: config.split_requests_per_second.into(),
        };
        let normalizer = Normalizer {
            config: config.clone(),
            selector: assigner.selector.clone(),
            loads: loads.clone(),
            procedures: procedures.clone(),
        };
        let cleaner = Cleaner {
            bucket: assigner.bucket.clone(),
            leadership: leadership.clone(),
            catalog: assigner.catalog.clone(),
            membership: assigner.membership.clone(),
            recovery: assigner.recovery.clone(),
            loads: loads.clone(),
            snapshots: procedures.snapshots.in_progress.clone(),
            garbage: procedures.garbage.clone(),
            lease: config.lease,
            metrics: metrics.clone(),
        };
        let replicator = Replicator {
            config: config.replication.clone(),
            procedures: procedures.clone(),
            connections: self.peers.connections.clone(),
            progress: self.replication.clone(),
        };
        leadership.spawn(meta.run());
        leadership.spawn(procedures.clone().run());
        leadership.spawn(expire_snapshots(procedures.clone(), config.replication.max_lag));
        leadership.spawn(failover.run());
        leadership.spawn(monitor.run());
        leadership.spawn(self.balancer.clone().run());
        leadership.spawn(normalizer.run());
        leadership.spawn(cleaner.run());
        leadership.spawn(replicator.run());
    }

    /// Returns once every region that can open is open.
    pub async fn wait_until_serving(&self) -> Result<()> {
        let started = Instant::now();
        loop {
            self.leadership.check_active()?;
            let unserved = self.assigner.states.read().in_transition();
            match unserved.into_iter().map(|(_, cause)| cause).find(|cause| cause.as_ref().is_none_or(is_transient)) {
                None => return Ok(()),
                Some(Some(cause)) if started.elapsed() > START_PATIENCE => return Err(cause),
                Some(_) => sleep(Duration::from_millis(5)).await,
            }
        }
    }

    /// Stops all work and gives up leadership. The next master finishes any procedure.
    pub async fn shutdown(&self) {
        self.leadership.resign(ErrorKind::Unavailable.error("it was shut down"));
        self.leadership.wait_for_tasks().await;
    }

    /// Waits for the master to resign or be shut down, and returns why.
    pub async fn stopped(&self) -> Error {
        self.leadership.resigned().await
    }

    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        let gauge = |name: &str, help: &str, value: fn(&Assigner) -> f64| {
            let assigner = Arc::downgrade(&self.assigner);
            let value = move || assigner.upgrade().map_or(0.0, |assigner| value(&assigner));
            registry.register(Box::new(PullingGauge::new(name, help, Box::new(value))?))
        };
        gauge("staffa_regions_in_transition", "Regions that should be served and are not", |it| {
            it.states.read().in_transition().len() as f64
        })?;
        gauge("staffa_procedures", "Changes to tables that are not finished", |it| {
            it.catalog.read().procedures.len() as f64
        })?;
        gauge("staffa_log_takeovers", "WALs of dead servers that are being recovered", |it| {
            it.recovery.recovering().len() as f64
        })?;
        gauge(
            "staffa_clock_skew_seconds",
            "The furthest that a server's or the master's clock is from the median",
            |it| it.heartbeats.largest_skew_ms() as f64 / 1000.0,
        )?;
        replication::register_metrics(&self.replication, registry)?;
        self.metrics.register(registry)
    }

    pub(crate) async fn status(&self) -> ClusterStatus {
        let Assigner { membership, heartbeats, recovery, states, catalog, .. } = &*self.assigner;
        let describe = |(region, cause): (RegionInfo, Option<Error>)| {
            let cause = cause.map_or("its server is gone".into(), |cause| cause.to_string());
            format!("region {} of table {}: {cause}", region.id, region.table)
        };
        let mut status = ClusterStatus::default();
        status.cluster_id.clone_from(&self.cluster_id);
        status.data = self.assigner.bucket.url().into();
        status.version = env!("CARGO_PKG_VERSION").into();
        status.master.clone_from(&self.address);
        status.console.clone_from(&self.config.console);
        status.standby_masters = self.coordinator.standby_masters();
        status.standby_masters.retain(|address| *address != self.address);
        status.servers = heartbeats.ask_all().await;
        status.unresponsive_servers = membership.live();
        status.unresponsive_servers.retain(|server| status.servers.iter().all(|load| load.server != *server));
        (status.dead_servers, status.recovery_failures) = (recovery.recovering(), recovery.failures());
        status.journal_nodes = self.coordinator.journal_nodes().borrow().clone();
        status.regions_in_transition = states.read().in_transition().into_iter().map(describe).collect();
        status.departed_servers = membership.departed();
        status.peers = self.replication.peers();
        let catalog = catalog.read();
        status.decommissioned = catalog.decommissioned.iter().cloned().collect();
        status.switched_off = catalog.switched_off.iter().copied().collect();
        let procedures = catalog.procedures.iter();
        status.procedures =
            procedures.map(|(table, steps)| ProcedureInfo::new(table.clone(), steps.describe())).collect();
        status
    }

    pub async fn overview(&self) -> Result<Overview> {
        self.leadership.check_active()?;
        let (status, drained) = (self.status().await, self.assigner.membership.draining());
        let catalog = self.assigner.catalog.read();
        let count = |table: &TableName| (table.clone(), catalog.regions(table).count() as u64);
        let region_counts = catalog.tables.keys().map(count).collect();
        Ok(Overview { status, rates: self.loads.rates(), drained, region_counts, events: self.events.recent() })
    }

    /// Asks each live server that `is_wanted` accepts.
    pub async fn reports(
        &self,
        inquiry: &Inquiry,
        is_wanted: impl Fn(&ServerInfo) -> bool,
    ) -> Vec<(ServerInfo, Result<ServerReport>)> {
        let membership = &self.assigner.membership;
        let ask = |server: ServerInfo| async move {
            let report = membership.host(&server).report(&Call::within(ANSWER_TIME), inquiry).await;
            (server, report)
        };
        let asks: Vec<_> = membership.live().into_iter().filter(is_wanted).map(ask).collect();
        join_all(asks).await
    }
}

fn new_assigner(
    bucket: Bucket,
    leadership: &Arc<Leadership>,
    recovery: WalRecovery,
    membership: Arc<Membership>,
    metrics: &Metrics,
) -> Arc<Assigner> {
    let (catalog, states) = (SharedCatalog::default(), Arc::<RegionStates>::default());
    let selector = ServerSelector { membership: membership.clone(), catalog: catalog.clone(), states: states.clone() };
    let heartbeats = Heartbeats::new(bucket.env().clone(), leadership.clone(), membership.clone(), metrics.clone());
    Arc::new(Assigner {
        recovery: Arc::new(recovery),
        heartbeats: Arc::new(heartbeats),
        selector: Arc::new(selector),
        epoch: leadership.epoch,
        bucket,
        catalog,
        membership,
        states,
    })
}

fn new_executor(
    leadership: &Arc<Leadership>,
    assigner: &Arc<Assigner>,
    meta: &Arc<MetaRegion>,
    events: &Arc<EventLog>,
    piece_bytes: usize,
) -> Arc<Executor> {
    let Assigner { bucket, catalog, membership, states, selector, .. } = &**assigner;
    let writer = CatalogWriter::new(
        leadership.clone(),
        membership.clone(),
        meta.clone(),
        catalog.clone(),
        states.clone(),
        piece_bytes,
    );
    let writer = Arc::new(writer);
    Arc::new(Executor {
        split_merge: SplitMerge {
            bucket: bucket.clone(),
            catalog: catalog.clone(),
            membership: membership.clone(),
            states: states.clone(),
            selector: selector.clone(),
            assigner: assigner.clone(),
            events: events.clone(),
        },
        snapshots: Snapshots {
            bucket: bucket.clone(),
            leadership: leadership.clone(),
            catalog: catalog.clone(),
            writer: writer.clone(),
            membership: membership.clone(),
            in_progress: Arc::default(),
        },
        bucket: bucket.clone(),
        leadership: leadership.clone(),
        catalog: catalog.clone(),
        writer,
        assigner: assigner.clone(),
        locks: Arc::default(),
        garbage: Arc::default(),
    })
}

fn lease_ended() -> Error {
    ErrorKind::Fenced.error("its lease has ended")
}
