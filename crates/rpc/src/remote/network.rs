//! How the processes of a cluster reach each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_api::{Admin, ClusterIdSource, Journal, Network, RegionHost, Tables};
use tokio::time::Instant;

use super::{KeepAlive, Remote};
use crate::Credentials;

/// Past this many, the address that was asked for longest ago is forgotten. Whoever holds its connection keeps it.
const MAX_ADDRESSES: usize = 4096;
/// An address that nobody holds is forgotten when it has not been asked for in this long.
const UNUSED_TIME: Duration = Duration::from_secs(300);
/// Short, because a server's name can pass to another machine, which is out of reach until the old connection is
/// dropped.
const KEEP_ALIVE: KeepAlive = KeepAlive { period: Duration::from_secs(1), patience: Duration::from_secs(4) };

/// One [`Remote`] for each address in use.
pub struct RemoteNetwork {
    connect_timeout: Duration,
    cluster_id: ClusterIdSource,
    credentials: Credentials,
    peers: Mutex<Peers>,
}

#[derive(Default)]
struct Peers {
    by_address: BTreeMap<Arc<str>, Peer>,
    swept_at: Option<Instant>,
}

struct Peer {
    remote: Arc<Remote>,
    asked_at: Instant,
}

impl RemoteNetwork {
    /// A call fails with `Unavailable` if making its connection takes longer than `connect_timeout`.
    pub fn new(connect_timeout: Duration) -> Self {
        Self {
            connect_timeout,
            cluster_id: ClusterIdSource::default(),
            credentials: Credentials::default(),
            peers: Mutex::default(),
        }
    }

    /// A server of any other cluster then answers `NotServing`.
    pub fn in_cluster(self, cluster_id: ClusterIdSource) -> Self {
        Self { cluster_id, ..self }
    }

    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }

    pub fn journal(&self, address: &str) -> Arc<dyn Journal> {
        self.remote(address)
    }

    fn remote(&self, address: &str) -> Arc<Remote> {
        let (now, mut peers) = (Instant::now(), self.peers.lock());
        peers.forget_unused(now);
        if let Some(peer) = peers.by_address.get_mut(address) {
            peer.asked_at = now;
            return peer.remote.clone();
        }
        if peers.by_address.len() >= MAX_ADDRESSES {
            peers.forget_oldest();
        }
        let remote = Arc::new(Remote {
            keep_alive: KEEP_ALIVE,
            cluster_id: self.cluster_id.clone(),
            credentials: self.credentials.clone(),
            delegates: true,
            ..Remote::new(address, self.connect_timeout)
        });
        peers.by_address.insert(remote.address.clone(), Peer { remote: remote.clone(), asked_at: now });
        remote
    }
}

impl Peers {
    fn forget_unused(&mut self, now: Instant) {
        if self.swept_at.is_none_or(|swept_at| now - swept_at >= UNUSED_TIME) {
            self.swept_at = Some(now);
            self.by_address.retain(|_, peer| now - peer.asked_at < UNUSED_TIME || Arc::strong_count(&peer.remote) > 1);
        }
    }

    fn forget_oldest(&mut self) {
        let oldest = self.by_address.values().min_by_key(|peer| peer.asked_at);
        if let Some(address) = oldest.map(|peer| peer.remote.address.clone()) {
            self.by_address.remove(&address);
        }
    }
}

impl Network for RemoteNetwork {
    fn tables(&self, address: &str) -> Arc<dyn Tables> {
        self.remote(address)
    }

    fn admin(&self, address: &str) -> Arc<dyn Admin> {
        self.remote(address)
    }

    fn region_host(&self, address: &str) -> Arc<dyn RegionHost> {
        self.remote(address)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_address_is_kept_while_it_is_held_or_asked_for() {
        let network = RemoteNetwork::new(Duration::ZERO);
        let held = network.remote("127.0.0.1:1");
        let [asked, unused] = ["127.0.0.1:2", "127.0.0.1:3"].map(|address| Arc::downgrade(&network.remote(address)));
        for _ in 0..4 {
            advance(UNUSED_TIME / 2).await;
            network.remote("127.0.0.1:2");
        }
        assert!(Arc::ptr_eq(&held, &network.remote("127.0.0.1:1")));
        assert_eq!((asked.strong_count(), unused.strong_count()), (1, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn past_the_limit_the_oldest_address_goes() {
        let network = RemoteNetwork::new(Duration::ZERO);
        let oldest = Arc::downgrade(&network.remote("127.0.0.2:1"));
        advance(Duration::from_secs(1)).await;
        for port in 1..=MAX_ADDRESSES {
            assert_eq!(oldest.strong_count(), 1);
            network.remote(&format!("127.0.0.1:{port}"));
        }
        assert_eq!((oldest.strong_count(), network.peers.lock().by_address.len()), (0, MAX_ADDRESSES));
    }
}
