//! What the queues of one peer share: a connection, its bandwidth, and memory for backlogs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use staffa_api::{PeerConnector, ReplicationSink};
use staffa_model::{Error, ErrorKind, Peer, PeerConfig, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

/// How many tables may ship a backlog to one peer at once.
const MAX_BACKLOGS: usize = 4;
/// A failure to connect is given to every queue for this long, so that they do not each wait for their own.
const FAILURE_KEPT: Duration = Duration::from_secs(1);

pub struct PeerConnections {
    connector: Option<Arc<dyn PeerConnector>>,
    pub cluster_id: u128,
    by_peer: Mutex<BTreeMap<String, Weak<PeerConnection>>>,
}

pub struct PeerConnection {
    peers: Arc<PeerConnections>,
    last: tokio::sync::Mutex<Option<Attempt>>,
    pub backlogs: Semaphore,
    /// Until when the bandwidth is used up.
    busy_until: Mutex<Instant>,
}

struct Attempt {
    config: PeerConfig,
    ended: Instant,
    sink: Result<Arc<dyn ReplicationSink>>,
}

impl PeerConnections {
    pub fn new(connector: Option<Arc<dyn PeerConnector>>, cluster_id: u128) -> Self {
        Self { connector, cluster_id, by_peer: Mutex::default() }
    }

    /// It lasts for as long as a queue uses it.
    pub fn shared(self: &Arc<Self>, peer: &str) -> Arc<PeerConnection> {
        let mut by_peer = self.by_peer.lock();
        by_peer.retain(|_, connection| connection.strong_count() > 0);
        by_peer.get(peer).and_then(Weak::upgrade).unwrap_or_else(|| {
            let connection = Arc::new(PeerConnection {
                peers: self.clone(),
                last: Default::default(),
                backlogs: Semaphore::new(MAX_BACKLOGS),
                busy_until: Instant::now().into(),
            });
            by_peer.insert(peer.into(), Arc::downgrade(&connection));
            connection
        })
    }

    pub async fn connect(&self, peer: &Peer) -> Result<Arc<dyn ReplicationSink>> {
        let (key, none) = (&peer.config.cluster_key, || ErrorKind::Unsupported.error("this master reaches no peers"));
        let sink = self.connector.as_ref().ok_or_else(none)?.connect(peer).await;
        let sink = sink.map_err(|error| error.context(format_args!("cannot reach the peer at {key:.256}")))?;
        match sink.cluster_id() == self.cluster_id {
            true => Err(Error::invalid(format!("{key:.256} is this cluster, which cannot be its own peer"))),
            false => Ok(sink),
        }
    }
}

impl PeerConnection {
    pub async fn sink(&self, peer: &Peer) -> Result<Arc<dyn ReplicationSink>> {
        let mut last = self.last.lock().await;
        let holds =
            |last: &&Attempt| last.config == peer.config && (last.sink.is_ok() || last.ended.elapsed() < FAILURE_KEPT);
        if let Some(last) = last.as_ref().filter(holds) {
            return last.sink.clone();
        }
        let sink = self.peers.connect(peer).await;
        last.insert(Attempt { config: peer.config.clone(), ended: Instant::now(), sink }).sink.clone()
    }

    /// The next call finds the peer's servers, its id and its credentials afresh.
    pub async fn discard(&self, failed: &Arc<dyn ReplicationSink>) {
        self.last.lock().await.take_if(|last| last.sink.as_ref().is_ok_and(|sink| Arc::ptr_eq(sink, failed)));
    }

    /// Waits until what has been sent so far fits the peer's bandwidth, and charges it `bytes`.
    pub async fn throttle(&self, peer: &Peer, bytes: usize) {
        if peer.config.bandwidth == 0 {
            return;
        }
        let start = {
            let mut busy_until = self.busy_until.lock();
            let start = Instant::now().max(*busy_until);
            *busy_until = start + Duration::from_secs_f64(bytes as f64 / peer.config.bandwidth as f64);
            start
        };
        sleep_until(start).await;
    }
}
