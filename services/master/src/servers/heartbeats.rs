//! Asks servers for their regions, clocks and versions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use staffa_api::{Call, Heartbeat};
use staffa_env::Env;
use staffa_model::{ClusterVersion, ErrorKind, LogId, PeerNeeds, Result, ServerInfo, ServerLoad};

use super::clocks::{ANSWER_TIME, Clocks, MAX_SKEW_MS};
use super::holdings::Holdings;
use super::membership::{Membership, is_gone};
use crate::leadership::Leadership;
use crate::metrics::Metrics;

pub const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);

pub struct Heartbeats {
    env: Env,
    leadership: Arc<Leadership>,
    membership: Arc<Membership>,
    metrics: Metrics,
    clocks: Mutex<Clocks>,
    versions: Mutex<BTreeMap<LogId, ClusterVersion>>,
    peer_needs: Mutex<PeerNeeds>,
}

impl Heartbeats {
    pub fn new(env: Env, leadership: Arc<Leadership>, membership: Arc<Membership>, metrics: Metrics) -> Self {
        let (clocks, versions, peer_needs) = Default::default();
        Self { env, leadership, membership, metrics, clocks, versions, peer_needs }
    }

    pub fn set_peer_needs(&self, needs: PeerNeeds) {
        *self.peer_needs.lock() = needs;
    }

    /// The answers of the servers that give one in time, each with all its regions.
    pub async fn ask_all(&self) -> Vec<ServerLoad> {
        self.ask_each(|_| None).await
    }

    /// As [`Self::ask_all`], but an answer may have only what differs from the one that `holdings` took last.
    pub async fn ask_for_changes(&self, holdings: &Holdings) -> Vec<ServerLoad> {
        self.ask_each(|server| Some(holdings.report_of(server))).await
    }

    async fn ask_each(&self, known_report: impl Fn(&ServerInfo) -> Option<u64>) -> Vec<ServerLoad> {
        let servers = self.membership.live();
        self.clocks.lock().retain(&servers);
        self.versions.lock().retain(|wal, _| servers.iter().any(|server| server.log == *wal));
        let version_for = self.lowest_version_of_others(&servers);
        let asks: Vec<_> =
            servers.iter().map(|server| self.ask(server, version_for(server), known_report(server))).collect();
        join_all(asks).await.into_iter().flatten().collect()
    }

    async fn ask(&self, server: &ServerInfo, version: ClusterVersion, known_report: Option<u64>) -> Result<ServerLoad> {
        let (call, asked) = (Call::within(ANSWER_TIME), self.env.boot_time());
        let (epoch, peer_needs) = (self.leadership.epoch, self.peer_needs.lock().clone());
        let load = match self
            .membership
            .host(server)
            .load(&call, &Heartbeat { epoch, version, peer_needs, known_report })
            .await
        {
            Ok(load) if load.server != *server => Err(is_gone(server)),
            load => load.inspect(|load| {
                self.clocks.lock().note(&self.env, load, asked);
                self.versions.lock().insert(server.log, load.version);
            }),
        };
        if !load.as_ref().is_ok_and(|load| load.bucket_failure.is_none()) {
            self.membership.exclude(server);
        }
        load.inspect_err(|error| self.leadership.resign_if_fenced(error))
    }

    /// A server that has not answered yet may be of any release.
    fn lowest_version_of_others(&self, live: &[ServerInfo]) -> impl Fn(&ServerInfo) -> ClusterVersion + use<> {
        let versions = self.versions.lock();
        let known = |server: &ServerInfo| (versions.get(&server.log).copied().unwrap_or_default(), server.log);
        let mut sorted: Vec<_> = live.iter().map(known).collect();
        sorted.sort_unstable();
        move |server| sorted.iter().find(|(_, wal)| *wal != server.log).map_or(ClusterVersion::LATEST, |other| other.0)
    }

    pub fn largest_skew_ms(&self) -> u64 {
        self.clocks.lock().largest_skew_ms(&self.env)
    }

    /// Fails for a server that must not be given a region.
    pub async fn check_clock(&self, server: &ServerInfo) -> Result<()> {
        if !self.clocks.lock().has_reading(server.log) {
            let version = self.lowest_version_of_others(&self.membership.live())(server);
            self.membership.while_alive(server, self.ask(server, version, None)).await?;
        }
        if self.clocks.lock().refusable_skew_ms(&self.env, server.log).is_some() {
            // The other servers may show that it is the master's clock that is wrong.
            self.ask_all().await;
        }
        self.refuse_if_skewed(server).await
    }

    pub async fn refuse_if_skewed(&self, server: &ServerInfo) -> Result<()> {
        let Some(skew_ms) = self.clocks.lock().refusable_skew_ms(&self.env, server.log) else { return Ok(()) };
        let cause = format!(
            "the clock of the server at {} is {} s {} the cluster's, and the limit is {} s; synchronize the clocks",
            server.address,
            skew_ms.unsigned_abs() / 1000,
            if skew_ms > 0 { "ahead of" } else { "behind" },
            MAX_SKEW_MS / 1000
        );
        self.metrics.refused_clocks.inc();
        self.membership.exclude(server);
        let call = Call::within(ANSWER_TIME);
        self.membership.host(server).dismiss(&call, self.leadership.epoch, server.log, Some(&cause)).await?;
        Err(ErrorKind::Unavailable.error(cause))
    }
}
