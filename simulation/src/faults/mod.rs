//! What goes wrong. Each fault ends by itself, and several can overlap.

mod journal;

use std::sync::Arc;
use std::time::Duration;

use staffa_model::AdminCommand;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::journal::JournalFault;
use crate::cluster::{Cluster, Node};
use crate::world::{Cut, Fuse, Host, State, Weather};

/// A master bears with the first, and refuses most servers that take the second.
const MAX_CLOCK_STEPS_MS: &[u64] = &[14_000, 120_000];
const FUSE_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    ServerCrash,
    /// While the bucket loses so many requests that its WAL most often has a gap.
    CrashAmidLosses,
    MasterCrash,
    GatewayCrash,
    /// SIGTERM to a region server.
    CleanStop,
    Pause,
    /// Between two random groups of machines.
    Partition,
    /// One machine loses some of its links.
    Isolation,
    /// A server loses every link but those to clients and gateways, for longer than a failover takes.
    Stranding,
    ClockStep,
    EarlyLeaseLoss,
    CoordinatorOutage,
    CoordinatorLoss,
    StaleWatches,
    BucketOutage,
    BadBucket,
    BadNetwork,
    /// Every process, all unsynced bytes and the coordinator's data at once.
    Blackout,
    Journal(JournalFault),
}

impl Fault {
    /// What a plan draws from. The most telling ones come twice.
    pub const ALL: &[Self] = &[
        Self::ServerCrash,
        Self::ServerCrash,
        Self::MasterCrash,
        Self::MasterCrash,
        Self::GatewayCrash,
        Self::CleanStop,
        Self::Pause,
        Self::Pause,
        Self::Partition,
        Self::Isolation,
        Self::Isolation,
        Self::ClockStep,
        Self::EarlyLeaseLoss,
        Self::CoordinatorOutage,
        Self::CoordinatorLoss,
        Self::StaleWatches,
        Self::BucketOutage,
        Self::BadBucket,
        Self::BadBucket,
        Self::BadNetwork,
        Self::BadNetwork,
        Self::Blackout,
    ];
}

/// Causes faults until `end`, and returns when the last is over.
pub async fn cause_until(cluster: &Arc<Cluster>, end: Instant) {
    let (world, plan, mut faults) = (&cluster.world, &cluster.plan, JoinSet::new());
    *cluster.etcd.lies.lock() = plan.has_false_leases;
    while timeout_at(end, sleep(Duration::from_millis(world.number(0..=plan.fault_gap_ms)))).await.is_ok() {
        // Faults in the middle of recovering from another find the most.
        for _ in 0..if plan.has_lone_faults() { 1 } else { world.pick(&[1, 1, 2, 3]) } {
            let (cluster, fault) = (cluster.clone(), world.pick(&plan.faults));
            faults.spawn(async move {
                cluster.world.wait(1..=4000).await;
                tracing::info!("fault: {fault:?}");
                cause(&cluster, fault).await;
            });
        }
        if plan.has_lone_faults() {
            faults.join_next().await;
        }
    }
    faults.join_all().await;
    *cluster.etcd.lies.lock() = false;
}

pub fn fair_weather(cluster: &Cluster, at: Option<Host>) -> Weather {
    let plan = &cluster.plan;
    let latency_ms = if at == Some(Host::Bucket) { plan.bucket_latency_ms } else { plan.network_latency_ms };
    Weather { latency_ms, ..Weather::default() }
}

async fn cause(cluster: &Arc<Cluster>, fault: Fault) {
    let (world, plan) = (&cluster.world, &cluster.plan);
    let server = Host::Server(world.below(plan.servers));
    let master = cluster.hosts().into_iter().find(|&host| cluster.etcd.is_master(&cluster.node(host).address));
    let master = master.unwrap_or(Host::Master(0));
    let mut victims = vec![server, server, server, master, master, Host::Gateway(0)];
    victims.extend(cluster.disks.keys().take(2));
    let victim = world.pick(&victims);
    let machines = || {
        let clients = (0..plan.clients.len()).map(Host::Client);
        cluster.hosts().into_iter().chain(clients).chain([Host::Bucket, Host::Coordinator])
    };
    match fault {
        Fault::ServerCrash => crash(cluster, server).await,
        Fault::CrashAmidLosses => {
            let (at, fair) = (Some(Host::Bucket), fair_weather(cluster, Some(Host::Bucket)));
            world.links.set_weather(at, Weather { lose_request: 0.5, ..fair });
            world.wait(200..=600).await;
            let node = cluster.node(server);
            node.process.set(State::Dead);
            world.links.set_weather(at, fair);
            restart(cluster, &node).await;
        }
        Fault::MasterCrash => crash(cluster, master).await,
        Fault::GatewayCrash => crash(cluster, Host::Gateway(world.below(plan.gateways))).await,
        Fault::CleanStop => stop_cleanly(cluster, server).await,
        Fault::Journal(fault) => journal::cause(cluster, fault, server).await,
        Fault::Pause => {
            let node = cluster.node(victim);
            interrupt(&node, State::Paused).await;
            world.count("pauses");
            world.wait(500..=20_000).await;
            node.process.set(State::Running);
        }
        Fault::Partition => {
            let (one, other): (Vec<Host>, Vec<Host>) = machines().partition(|_| world.chance(0.5));
            partition(cluster, &one, &other).await;
        }
        Fault::Isolation => {
            let spares_clients = world.chance(0.5);
            let is_cut = |host: &Host| match host {
                Host::Client(_) | Host::Gateway(_) if spares_clients => false,
                _ => *host != victim && world.chance(0.7),
            };
            partition(cluster, &[victim], &machines().filter(is_cut).collect::<Vec<_>>()).await;
        }
        Fault::Stranding => {
            let lost = machines().filter(|host| matches!(host, Host::Master(_) | Host::Bucket | Host::Coordinator));
            let cut = |(from, to)| Cut { from, to, patience: Duration::from_secs(2) };
            let id = world.tick();
            tracing::info!("{server} is stranded");
            world.count("strandings");
            world.links.partition(id, lost.flat_map(|host| [(server, host), (host, server)]).map(cut).collect());
            sleep(4 * plan.server.lease).await;
            world.links.heal(id);
        }
        Fault::CoordinatorOutage => partition(cluster, &[Host::Coordinator], &cluster.hosts()).await,
        Fault::BucketOutage => {
            let cut_off = if world.chance(0.5) { cluster.hosts() } else { vec![server] };
            partition(cluster, &[Host::Bucket], &cut_off).await;
        }
        Fault::ClockStep => {
            world.count("clock steps");
            let step = world.span(1..=world.pick(MAX_CLOCK_STEPS_MS));
            cluster.set_clock(victim, step.as_millis() as i64 * world.pick(&[1, -1]));
        }
        Fault::EarlyLeaseLoss => {
            world.count("early lease losses");
            cluster.etcd.revoke_some(world.pick(&[0.3, 1.0]));
        }
        Fault::CoordinatorLoss => {
            world.count("coordinator losses");
            cluster.etcd.wipe();
        }
        Fault::StaleWatches => {
            *cluster.etcd.watch_lag.lock() = 0.5;
            world.wait(4000..=20_000).await;
            *cluster.etcd.watch_lag.lock() = 0.0;
        }
        Fault::BadBucket => storm(cluster, Some(Host::Bucket)).await,
        Fault::BadNetwork => storm(cluster, None).await,
        Fault::Blackout => {
            world.count("blackouts");
            cluster.hosts().into_iter().for_each(|host| cluster.node(host).process.set(State::Dead));
            cluster.etcd.wipe();
            cluster.disks.values().for_each(|disk| disk.lose_power());
            world.wait(10..=2000).await;
            cluster.hosts().into_iter().for_each(|host| cluster.revive(host));
        }
    }
}

/// Stops a process at one of its next few messages, which is most often in the middle of something.
async fn interrupt(node: &Node, then: State) {
    let (process, world) = (&node.process, &node.process.world);
    let only_with = world.chance(0.7).then_some(Host::Bucket);
    process.light(Fuse { steps_left: world.number(1..=24), only_with, then });
    drop(timeout(FUSE_TIME, process.until(|state| state != State::Running)).await);
    process.set(then);
}

async fn crash(cluster: &Arc<Cluster>, host: Host) {
    let node = cluster.node(host);
    interrupt(&node, State::Dead).await;
    cluster.world.count("crashes");
    restart(cluster, &node).await;
}

async fn stop_cleanly(cluster: &Arc<Cluster>, host: Host) {
    let node = cluster.node(host);
    node.terminate.notify_one();
    // Kubernetes's grace period.
    drop(timeout(Duration::from_secs(30), node.process.died()).await);
    node.process.set(State::Dead);
    restart(cluster, &node).await;
    // So that the next server to stop has somewhere to drain to.
    sleep(Duration::from_secs(1)).await;
}

async fn restart(cluster: &Arc<Cluster>, dead: &Node) {
    let world = &cluster.world;
    let wal = dead.wal.lock().filter(|_| world.chance(0.5));
    let report = async {
        let Some(wal) = wal else { return };
        world.wait(1..=1000).await;
        let admin = cluster.operator().with_timeout(Duration::from_secs(2)).admin();
        if let Ok(Ok(())) = timeout(Duration::from_secs(5), admin.execute(AdminCommand::ReportExit { log: wal })).await
        {
            world.count("reported exits");
        }
    };
    let revive = async {
        world.wait(10..=10_000).await;
        cluster.revive(dead.process.host);
    };
    tokio::join!(report, revive);
}

/// Cuts the links between two groups, one way or both.
async fn partition(cluster: &Cluster, one: &[Host], other: &[Host]) {
    let world = &cluster.world;
    let (out, back) = world.pick(&[(true, true), (true, true), (true, false), (false, true)]);
    let patience = Duration::from_secs(world.pick(&[0, 2, 15, 20]));
    let mut cuts = Vec::new();
    for (&near, &far) in one.iter().flat_map(|near| other.iter().map(move |far| (near, far))) {
        cuts.extend(out.then_some(Cut { from: near, to: far, patience }));
        cuts.extend(back.then_some(Cut { from: far, to: near, patience }));
    }
    let id = world.tick();
    tracing::info!("partition {id} between {one:?} and {other:?}: out {out}, back {back}, patience {patience:?}");
    world.count("partitions");
    world.links.partition(id, cuts);
    world.wait(500..=20_000).await;
    world.links.heal(id);
    tracing::info!("partition {id} is over");
}

async fn storm(cluster: &Cluster, at: Option<Host>) {
    let (world, fair) = (&cluster.world, fair_weather(cluster, at));
    let [slow, lose_request, lose_answer, land_late] = [(); 4].map(|()| world.pick(&[0.0, 0.02, 0.1, 0.3]));
    let weather = Weather { slow, lose_request, lose_answer, land_late, ..fair };
    tracing::info!("at {at:?}: {weather:?}");
    world.links.set_weather(at, weather);
    world.wait(2000..=30_000).await;
    world.links.set_weather(at, fair);
    tracing::info!("at {at:?}: fair weather");
}
