//! A coordinator that keeps the letter of [`Coordinator`]'s contract and no more.

mod client;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_coordination::Coordinator;
use staffa_model::{ErrorKind, JournalId, JournalNode, LogId, Result, ServerInfo};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::world::{Host, Process, World};

type LeaseId = u64;

#[derive(Clone, Default, PartialEq)]
struct Keys {
    servers: BTreeMap<LogId, (ServerInfo, LeaseId)>,
    journals: BTreeMap<JournalId, (JournalNode, LeaseId)>,
    master: Option<(String, LeaseId)>,
    meta_epoch: u64,
    meta: Option<ServerInfo>,
}

#[derive(Default)]
struct Leases {
    expiries: BTreeMap<LeaseId, Instant>,
    /// Until when each server can believe in a lease. No real coordinator knows this so exactly, so this one gives
    /// the shortest answer that the contract allows.
    believed_until: BTreeMap<LogId, Instant>,
}

/// The coordinator's servers. Each [connection](Self::connect) stands for one process.
pub struct SimulatedEtcd {
    world: Arc<World>,
    master_lease: Duration,
    keys: watch::Sender<Keys>,
    leases: Mutex<Leases>,
    /// The chance that a watch falls seconds behind at a change.
    pub(crate) watch_lag: Mutex<f64>,
    /// Whether it breaks the contract by saying that no lease is left of any server that is not registered.
    pub(crate) lies: Mutex<bool>,
}

impl SimulatedEtcd {
    /// One that is alone on a healthy network. It runs on the current Tokio runtime, paused or not.
    pub fn new(master_lease: Duration) -> Arc<Self> {
        Self::within(&World::new(0), master_lease)
    }

    pub(crate) fn within(world: &Arc<World>, master_lease: Duration) -> Arc<Self> {
        let (keys, leases, watch_lag, lies) = Default::default();
        Arc::new(Self { world: world.clone(), master_lease, keys, leases, watch_lag, lies })
    }

    pub fn connect(self: &Arc<Self>) -> Arc<dyn Coordinator> {
        self.connect_from(Process::start(&self.world, Host::Client(0)))
    }

    pub(crate) fn connect_from(self: &Arc<Self>, process: Arc<Process>) -> Arc<dyn Coordinator> {
        Arc::new(client::Client::start(self.clone(), process))
    }

    /// Ends every lease, and tells no holder.
    pub fn revoke_leases(&self) {
        self.revoke_some(1.0);
    }

    /// Loses all its data.
    pub fn wipe(&self) {
        self.revoke_leases();
        self.keys.send_replace(Keys::default());
    }

    pub(crate) fn revoke_some(&self, share: f64) {
        let leases: Vec<LeaseId> = self.leases.lock().expiries.keys().copied().collect();
        leases.into_iter().filter(|_| self.world.chance(share)).for_each(|lease| self.revoke(lease));
    }

    pub(crate) fn revoke_server(&self, address: &str) {
        let held = self.keys.borrow().servers.values().find(|(server, _)| server.address == address).map(|key| key.1);
        held.into_iter().for_each(|lease| self.revoke(lease));
    }

    #[cfg(test)]
    pub(crate) fn revoke_master(&self) {
        let held = self.keys.borrow().master.as_ref().map(|&(_, lease)| lease);
        held.into_iter().for_each(|lease| self.revoke(lease));
    }

    pub(crate) fn is_master(&self, address: &str) -> bool {
        self.keys.borrow().master.as_ref().is_some_and(|(master, _)| master == address)
    }

    fn revoke(&self, lease: LeaseId) {
        self.leases.lock().expiries.remove(&lease);
        self.keys.send_if_modified(|keys| {
            let listed = keys.servers.len() + keys.journals.len();
            keys.servers.retain(|_, (_, holder)| *holder != lease);
            keys.journals.retain(|_, (_, holder)| *holder != lease);
            let was_master = keys.master.take_if(|(_, holder)| *holder == lease).is_some();
            was_master || keys.servers.len() + keys.journals.len() < listed
        });
    }

    fn grant(self: &Arc<Self>, length: Duration) -> LeaseId {
        let (lease, etcd) = (self.world.tick(), self.clone());
        self.leases.lock().expiries.insert(lease, Instant::now() + length);
        tokio::spawn(async move {
            let expiry = || etcd.leases.lock().expiries.get(&lease).copied().filter(|&expiry| expiry > Instant::now());
            while let Some(expiry) = expiry() {
                // etcd looks for expired leases twice a second.
                sleep_until(expiry + etcd.world.span(0..=500)).await;
            }
            etcd.revoke(lease);
        });
        lease
    }

    /// A late copy of an earlier registration can take a server's key from its lease.
    fn has_key(&self, lease: LeaseId) -> bool {
        let keys = self.keys.borrow();
        keys.servers
            .values()
            .map(|(_, holder)| holder)
            .chain(keys.journals.values().map(|(_, holder)| holder))
            .chain(keys.master.iter().map(|(_, holder)| holder))
            .any(|&holder| holder == lease)
    }

    /// Returns whether the lease was still running.
    fn renew(&self, lease: LeaseId, length: Duration) -> bool {
        let (now, mut leases) = (Instant::now(), self.leases.lock());
        leases.expiries.get_mut(&lease).filter(|expiry| **expiry > now).map(|expiry| *expiry = now + length).is_some()
    }

    fn note_belief(&self, wal: LogId, until: Instant) {
        let mut leases = self.leases.lock();
        let believed = leases.believed_until.entry(wal).or_insert(until);
        *believed = until.max(*believed);
    }

    fn register(self: &Arc<Self>, server: ServerInfo, length: Duration) -> LeaseId {
        let lease = self.grant(length);
        self.keys.send_modify(|keys| drop(keys.servers.insert(server.log, (server, lease))));
        lease
    }

    fn register_journal(self: &Arc<Self>, node: JournalNode, length: Duration) -> LeaseId {
        let lease = self.grant(length);
        self.keys.send_modify(|keys| drop(keys.journals.insert(node.id, (node, lease))));
        lease
    }

    fn lease_left(&self, wal: LogId) -> Option<Duration> {
        if self.keys.borrow().servers.contains_key(&wal) {
            return None;
        }
        let until = self.leases.lock().believed_until.get(&wal).copied().filter(|_| !*self.lies.lock());
        Some(until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now())))
    }

    fn take_office(self: &Arc<Self>, address: String) -> Option<LeaseId> {
        let is_vacant = self.keys.borrow().master.is_none();
        let lease = is_vacant.then(|| self.grant(self.master_lease))?;
        self.keys.send_modify(|keys| keys.master = Some((address, lease)));
        Some(lease)
    }

    fn set_meta(&self, epoch: u64, server: Option<ServerInfo>) -> Result<()> {
        let newest = self.keys.borrow().meta_epoch;
        if epoch < newest {
            return Err(ErrorKind::Fenced.error(format!("the master of epoch {newest} has replaced that of {epoch}")));
        }
        self.keys.send_modify(|keys| (keys.meta_epoch, keys.meta) = (epoch, server));
        Ok(())
    }
}
