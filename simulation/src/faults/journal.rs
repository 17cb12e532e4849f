//! What goes wrong with journal nodes and their disks.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::{fair_weather, interrupt, restart, stop_cleanly};
use crate::cluster::Cluster;
use crate::services::Condition;
use crate::world::{Cut, Host, State, Weather};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JournalFault {
    /// The process alone, or the power too.
    Crash,
    CleanStop,
    /// One disk or all are slow, stalled or full.
    BadDisk,
    /// A disk rots or is wiped.
    DiskLoss,
    /// A region server crashes while some members lack its last entries, and may take a disk with it.
    CrashAmidLag,
    /// A region server crashes just after its members change, while the bucket loses many requests.
    CrashAmidChange,
    /// A region server's lease ends without its knowing, and it may lose its members too, so it writes to the bucket.
    UnnoticedTakeover,
}

impl JournalFault {
    pub const ALL: &[Self] = &[
        Self::Crash,
        Self::Crash,
        Self::CleanStop,
        Self::BadDisk,
        Self::BadDisk,
        Self::DiskLoss,
        Self::CrashAmidLag,
        Self::CrashAmidChange,
    ];
}

pub async fn cause(cluster: &Arc<Cluster>, fault: JournalFault, server: Host) {
    let (world, journals) = (&cluster.world, cluster.disks.keys().copied().collect::<Vec<_>>());
    let journal = world.pick(&journals);
    match fault {
        JournalFault::Crash => {
            let node = cluster.node(journal);
            interrupt(&node, State::Dead).await;
            // Another fault may have started the machine's next run meanwhile.
            if world.chance(0.7) && cluster.node(journal).process.state() == State::Dead {
                cluster.disks[&journal].lose_power();
            }
            restart(cluster, &node).await;
        }
        JournalFault::CleanStop => stop_cleanly(cluster, journal).await,
        JournalFault::BadDisk => {
            let hosts = if world.chance(0.3) { journals } else { vec![journal] };
            let set =
                |condition| hosts.iter().for_each(|host| _ = cluster.disks[host].condition.send_replace(condition));
            world.count("bad disks");
            set(world.pick(&[Condition::Slow, Condition::Stalled, Condition::Full]));
            world.wait(100..=15_000).await;
            set(Condition::Sound);
        }
        JournalFault::DiskLoss => lose_disk(cluster, journal),
        JournalFault::CrashAmidLag => {
            let (id, patience) = (world.tick(), Duration::from_secs(20));
            let lagging = journals.iter().filter(|_| world.chance(0.45));
            world.links.partition(id, lagging.map(|&to| Cut { from: server, to, patience }).collect());
            world.wait(20..=900).await;
            let node = cluster.node(server);
            node.process.set(State::Dead);
            if world.chance(0.4) {
                lose_disk(cluster, journal);
            }
            world.links.heal(id);
            restart(cluster, &node).await;
        }
        JournalFault::CrashAmidChange => crash_amid_change(cluster, server, journal).await,
        JournalFault::UnnoticedTakeover => {
            let (id, patience) = (world.tick(), Duration::from_secs(20));
            let lost = if world.chance(0.5) { journals } else { Vec::new() };
            let cuts = lost.into_iter().chain([Host::Coordinator]).map(|to| Cut { from: server, to, patience });
            world.links.partition(id, cuts.collect());
            cluster.etcd.revoke_server(&cluster.node(server).address);
            world.wait(2000..=3000).await;
            world.links.heal(id);
        }
    }
}

/// Only once in a run, since a second loss may rightly leave regions waiting for an operator.
fn lose_disk(cluster: &Arc<Cluster>, journal: Host) {
    let (world, disk) = (&cluster.world, &cluster.disks[&journal]);
    if world.tally().of("lost disks") > 0 {
        return;
    }
    world.count("lost disks");
    tracing::info!("{journal} loses its disk");
    cluster.node(journal).process.set(State::Dead);
    disk.lose_power();
    if world.chance(0.5) {
        disk.wipe()
    } else {
        disk.rot()
    }
    cluster.revive(journal);
}

async fn crash_amid_change(cluster: &Arc<Cluster>, server: Host, journal: Host) {
    let (world, node) = (&cluster.world, cluster.node(server));
    let (at, fair) = (Some(Host::Bucket), fair_weather(cluster, Some(Host::Bucket)));
    let mut changes = cluster.audit.member_changes.subscribe();
    world.links.set_weather(at, Weather { lose_request: 0.4, ..fair });
    match world.chance(0.35) {
        true => node.terminate.notify_one(),
        false => cluster.node(journal).process.set(State::Dead),
    }
    let change = async { while changes.changed().await.is_ok() && *changes.borrow_and_update() != Some(server) {} };
    drop(timeout(Duration::from_secs(5), change).await);
    world.wait(1..=200).await;
    node.process.set(State::Dead);
    world.links.set_weather(at, fair);
    cluster.revive(journal);
    restart(cluster, &node).await;
}
