//! One process's connection to the coordinator: its watches, and the renewal of its leases.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use staffa_coordination::{Coordinator, Lease};
use staffa_model::{ErrorKind, JournalNode, LogId, Result, ServerInfo};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Keys, LeaseId, SimulatedEtcd};
use crate::world::{Host, Process};

const CALL_TIME: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Connection {
    etcd: Arc<SimulatedEtcd>,
    process: Arc<Process>,
}

impl Connection {
    async fn call<T: Send + 'static>(&self, work: impl FnOnce(&Arc<SimulatedEtcd>) -> T + Send + 'static) -> Result<T> {
        let etcd = self.etcd.clone();
        let answer =
            timeout(CALL_TIME, self.process.exchange(Host::Coordinator, async move { Some(work(&etcd)) })).await;
        answer.ok().flatten().ok_or_else(|| ErrorKind::Unavailable.error("the coordinator did not answer"))
    }

    /// Runs `work` until it ends, is aborted or the process dies.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let process = self.process.clone();
        let task = async move {
            tokio::select! {
                biased;
                () = process.died() => {}
                () = work => {}
            }
        };
        tokio::spawn(task).abort_handle()
    }

    /// The watches start empty, lag, and skip states.
    async fn keep_watching(self, watches: Watches) {
        let (mut seen, mut changes) = (Keys::default(), self.etcd.keys.subscribe());
        while changes.wait_for(|keys| *keys != seen).await.is_ok() {
            let Ok(keys) = self.call(|etcd| etcd.keys.borrow().clone()).await else {
                sleep(RETRY_AFTER).await;
                continue;
            };
            let lag = *self.etcd.watch_lag.lock();
            if self.process.world.chance(lag) {
                self.process.world.count("stale watches");
                self.process.world.wait(100..=8000).await;
                self.process.step(Host::Coordinator).await;
            }
            publish(&watches.servers, keys.servers.values().map(|(server, _)| server.clone()).collect());
            publish(&watches.journals, keys.journals.values().map(|(node, _)| node.clone()).collect());
            publish(&watches.master, keys.master.clone().map(|(address, _)| address));
            publish(&watches.meta, keys.meta.clone());
            seen = keys;
        }
    }

    fn hold(&self, id: LeaseId, length: Duration, sent: Instant, wal: Option<LogId>) -> Box<dyn Lease> {
        let (renewed, held_until) = watch::channel(sent + length);
        let connection = self.clone();
        let keep_renewing = async move {
            let mut next = sent + length / 3;
            loop {
                sleep_until(next).await;
                let sent = Instant::now();
                let renewal = connection.call(move |etcd| {
                    let is_running = etcd.has_key(id) && etcd.renew(id, length);
                    wal.filter(|_| is_running).inspect(|&wal| etcd.note_belief(wal, sent + length));
                    is_running
                });
                let renewal = timeout(length / 3, renewal).await;
                if matches!(renewal, Ok(Ok(false))) || *renewed.borrow() <= Instant::now() {
                    renewed.send_replace(sent.min(Instant::now()));
                    return;
                }
                next = Instant::now() + RETRY_AFTER;
                if let Ok(Ok(true)) = renewal {
                    renewed.send_replace(sent + length);
                    next = sent + length / 3;
                }
            }
        };
        Box::new(HeldLease { connection: self.clone(), id, held_until, renewals: self.spawn(keep_renewing) })
    }
}

fn publish<T: PartialEq>(watch: &watch::Sender<T>, value: T) {
    if *watch.borrow() != value {
        watch.send_replace(value);
    }
}

#[derive(Clone, Default)]
struct Watches {
    servers: watch::Sender<Vec<ServerInfo>>,
    journals: watch::Sender<Vec<JournalNode>>,
    master: watch::Sender<Option<String>>,
    meta: watch::Sender<Option<ServerInfo>>,
}

pub struct Client {
    connection: Connection,
    watches: Watches,
}

impl Client {
    pub fn start(etcd: Arc<SimulatedEtcd>, process: Arc<Process>) -> Self {
        let (connection, watches) = (Connection { etcd, process }, Watches::default());
        connection.spawn(connection.clone().keep_watching(watches.clone()));
        Self { connection, watches }
    }
}

#[async_trait]
impl Coordinator for Client {
    async fn register(&self, server: ServerInfo, lease: Duration) -> Result<Box<dyn Lease>> {
        let (wal, sent) = (server.log, Instant::now());
        let register = move |etcd: &Arc<SimulatedEtcd>| {
            etcd.note_belief(wal, sent + lease);
            etcd.register(server, lease)
        };
        Ok(self.connection.hold(self.connection.call(register).await?, lease, sent, Some(wal)))
    }

    async fn lease_left(&self, wal: LogId, _: Duration) -> Result<Option<Duration>> {
        self.connection.call(move |etcd| etcd.lease_left(wal)).await
    }

    fn servers(&self) -> watch::Receiver<Vec<ServerInfo>> {
        self.watches.servers.subscribe()
    }

    async fn register_journal(&self, node: JournalNode, lease: Duration) -> Result<Box<dyn Lease>> {
        let sent = Instant::now();
        let id = self.connection.call(move |etcd| etcd.register_journal(node, lease)).await?;
        Ok(self.connection.hold(id, lease, sent, None))
    }

    fn journal_nodes(&self) -> watch::Receiver<Vec<JournalNode>> {
        self.watches.journals.subscribe()
    }

    async fn campaign(&self, address: &str) -> Result<Box<dyn Lease>> {
        let mut keys = self.connection.etcd.keys.subscribe();
        loop {
            drop(keys.wait_for(|keys| keys.master.is_none()).await);
            let (address, sent) = (address.to_owned(), Instant::now());
            if let Some(lease) = self.connection.call(move |etcd| etcd.take_office(address)).await? {
                return Ok(self.connection.hold(lease, self.connection.etcd.master_lease, sent, None));
            }
        }
    }

    fn active_master(&self) -> watch::Receiver<Option<String>> {
        self.watches.master.subscribe()
    }

    async fn set_meta_location(&self, epoch: u64, server: Option<ServerInfo>) -> Result<()> {
        self.connection.call(move |etcd| etcd.set_meta(epoch, server)).await?
    }

    fn meta_location(&self) -> watch::Receiver<Option<ServerInfo>> {
        self.watches.meta.subscribe()
    }
}

struct HeldLease {
    connection: Connection,
    id: LeaseId,
    held_until: watch::Receiver<Instant>,
    renewals: AbortHandle,
}

#[async_trait]
impl Lease for HeldLease {
    fn is_held(&self) -> bool {
        Instant::now() < *self.held_until.borrow()
    }

    async fn lost(&self) {
        let mut held_until = self.held_until.clone();
        while self.is_held() {
            let until = *held_until.borrow_and_update();
            tokio::select! {
                biased;
                () = sleep_until(until) => {}
                Ok(()) = held_until.changed() => {}
            }
        }
        self.connection.process.step(Host::Coordinator).await;
    }
}

impl Drop for HeldLease {
    fn drop(&mut self) {
        self.renewals.abort();
        let (connection, id) = (self.connection.clone(), self.id);
        if tokio::runtime::Handle::try_current().is_ok() {
            self.connection.spawn(async move { drop(connection.call(move |etcd| etcd.revoke(id)).await) });
        }
    }
}
