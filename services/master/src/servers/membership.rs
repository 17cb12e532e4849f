//! Which servers are alive, and requests that end when their server does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_api::{Call, Network, RegionHost, Tables};
use staffa_model::{Caller, Error, ErrorKind, LogId, Result, ServerInfo};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::events::{EventLog, Happening};

/// How many incarnations that are gone the master remembers.
const REMEMBERED: usize = 1000;
/// Longer than from one heartbeat to the next, even if a server keeps it waiting.
const EXCLUSION_TIME: Duration = Duration::from_secs(5);
/// After this the server carries on with the request, and the master asks again.
const REQUEST_TIME: Duration = Duration::from_secs(30);

const REQUESTS_PER_SERVER: usize = 4;
const PARALLEL_REQUESTS: RangeInclusive<usize> = 32..=512;

/// For one of the master's requests to a region server.
pub fn master_call() -> Call {
    Call::within(REQUEST_TIME).by(Caller::Cluster)
}

pub fn is_gone(server: &ServerInfo) -> Error {
    ErrorKind::Unavailable.error(format!("the server at {} is gone", server.address))
}

pub struct Membership {
    /// The coordinator's list.
    registered: watch::Receiver<Vec<ServerInfo>>,
    /// Incarnations that have been reported to have exited, which the coordinator may still list.
    exited: watch::Sender<BTreeSet<LogId>>,
    draining: Mutex<BTreeSet<LogId>>,
    /// Servers that have lately failed to answer or to open a region, and until when others are preferred.
    excluded: Mutex<BTreeMap<LogId, Instant>>,
    departures: Mutex<Departures>,
    network: Arc<dyn Network>,
    events: Arc<EventLog>,
}

#[derive(Default)]
struct Departures {
    last_live: Vec<ServerInfo>,
    departed: VecDeque<ServerInfo>,
    /// The incarnations that this master has seen go.
    ended: BTreeSet<LogId>,
}

impl Membership {
    pub fn new(registered: watch::Receiver<Vec<ServerInfo>>, network: Arc<dyn Network>, events: Arc<EventLog>) -> Self {
        let (exited, draining, excluded, departures) = Default::default();
        Self { registered, exited, draining, excluded, departures, network, events }
    }

    pub fn live(&self) -> Vec<ServerInfo> {
        let (registered, exited) = (self.registered.borrow(), self.exited.borrow());
        registered.iter().filter(|server| !exited.contains(&server.log)).cloned().collect()
    }

    pub fn check_alive(&self, server: &ServerInfo) -> Result<()> {
        if self.find(server.log).as_ref() == Some(server) { Ok(()) } else { Err(is_gone(server)) }
    }

    /// The live server that has a WAL.
    pub fn find(&self, wal: LogId) -> Option<ServerInfo> {
        self.registered.borrow().iter().find(|server| server.log == wal).filter(|_| !self.has_exited(wal)).cloned()
    }

    /// How many regions a procedure, or the failovers together, work on at once.
    pub fn parallel_requests(&self) -> usize {
        (REQUESTS_PER_SERVER * self.registered.borrow().len())
            .clamp(*PARALLEL_REQUESTS.start(), *PARALLEL_REQUESTS.end())
    }

    /// Returns once a condition on the live servers holds.
    pub async fn until(&self, holds: impl Fn() -> bool) {
        let (mut registered, mut exited) = (self.registered.clone(), self.exited.subscribe());
        registered.mark_unchanged();
        while !holds() {
            tokio::select! {
                biased;
                Ok(()) = registered.changed() => {}
                _ = exited.changed() => {}
            }
        }
    }

    pub fn note_exit(&self, wal: LogId) {
        self.exited.send_modify(|exited| remember(exited, wal));
    }

    pub fn has_exited(&self, wal: LogId) -> bool {
        self.exited.borrow().contains(&wal)
    }

    pub fn note_draining(&self, wal: LogId) {
        remember(&mut self.draining.lock(), wal);
    }

    pub fn draining(&self) -> BTreeSet<LogId> {
        self.draining.lock().clone()
    }

    /// A server can hold its lease and yet be out of the master's reach, or of the bucket's.
    pub fn exclude(&self, server: &ServerInfo) {
        let mut excluded = self.excluded.lock();
        excluded.retain(|_, until| *until > Instant::now());
        excluded.insert(server.log, Instant::now() + EXCLUSION_TIME);
    }

    /// Those of `servers` that are not excluded or, if all are, the one that has been left alone for longest.
    pub fn preferred(&self, servers: &[ServerInfo]) -> Vec<ServerInfo> {
        let (excluded, now) = (self.excluded.lock(), Instant::now());
        let free_at = |server: &ServerInfo| excluded.get(&server.log).map_or(now, |&until| until.max(now));
        let earliest = servers.iter().map(free_at).min();
        servers.iter().filter(|server| Some(free_at(server)) == earliest).cloned().collect()
    }

    /// Notes who has gone since the last call, and returns who is alive.
    pub fn note_departures(&self) -> Vec<ServerInfo> {
        let Departures { last_live, departed, ended } = &mut *self.departures.lock();
        let live = self.live();
        if live == *last_live {
            return live;
        }
        let before = std::mem::replace(last_live, live.clone());
        for gone in before.iter().filter(|server| !live.contains(server)) {
            self.events.note(Happening::Departure { server: gone.address.clone() }, 0);
            remember(ended, gone.log);
        }
        departed.extend(before);
        departed.retain(|gone| live.iter().all(|server| server.address != gone.address));
        departed.drain(..departed.len().saturating_sub(REMEMBERED));
        live
    }

    /// Whether this master has seen the incarnation alive, and it has not asked to stop.
    pub fn may_have_failed(&self, wal: LogId) -> bool {
        let Departures { last_live, ended, .. } = &*self.departures.lock();
        let was_seen = ended.contains(&wal) || last_live.iter().any(|server| server.log == wal);
        was_seen && !self.draining.lock().contains(&wal)
    }

    /// The servers that have gone, and at whose address no other has come.
    pub fn departed(&self) -> Vec<ServerInfo> {
        self.note_departures();
        self.departures.lock().departed.iter().cloned().collect()
    }

    pub fn host(&self, server: &ServerInfo) -> Arc<dyn RegionHost> {
        self.network.region_host(&server.address)
    }

    pub fn tables(&self, server: &ServerInfo) -> Arc<dyn Tables> {
        self.network.tables(&server.address)
    }

    /// Waits for a server's answer only while the server is alive, so that a frozen one holds nothing up.
    pub async fn while_alive<T>(&self, server: &ServerInfo, answer: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            answer = answer => answer,
            () = self.until(|| self.check_alive(server).is_err()) => Err(is_gone(server)),
        }
    }
}

/// Ids rise with time, so the oldest goes first.
fn remember(wals: &mut BTreeSet<LogId>, wal: LogId) {
    if wals.len() >= REMEMBERED {
        wals.pop_first();
    }
    wals.insert(wal);
}
