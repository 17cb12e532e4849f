//! What the queues of one peer share: a connection, its bandwidth, and memory for backlogs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use staffa_api::{PeerConnector, ReplicationSink};
use staffa_model::{Error, ErrorKind, Peer, PeerConfig, Result};
use tokio::sync::Semaphore;
use tokio::time::Instant;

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
    /// What had been sent beyond the bandwidth, at a time.
    owed_bytes: Mutex<(f64, Instant)>,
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
                owed_bytes: (0.0, Instant::now()).into(),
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

    /// Counts `bytes` against the peer's bandwidth, and returns how long it is until all that has been sent fits.
    pub fn charge(&self, peer: &Peer, bytes: usize) -> Duration {
        let (rate, (owed, since)) = (peer.config.bandwidth as f64, &mut *self.owed_bytes.lock());
        let paid = std::mem::replace(since, Instant::now()).elapsed().as_secs_f64() * rate;
        *owed = if rate == 0.0 { 0.0 } else { (*owed - paid).max(0.0) + bytes as f64 };
        Duration::from_secs_f64(*owed / rate.max(1.0))
    }
}
