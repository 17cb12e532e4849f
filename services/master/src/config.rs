//! A master's settings.

use std::sync::Arc;
use std::time::Duration;

use staffa_api::PeerConnector;
use staffa_storage::JournalClient;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The region servers' usual lease. A WAL whose server has not registered after five is taken over.
    pub lease: Duration,
    /// A larger region is split, unless its table has its own `MAX_FILESIZE`.
    pub max_region_bytes: u64,
    /// A region that has this many requests a second for `split_after` is split.
    pub split_requests_per_second: u32,
    pub split_after: Duration,
    /// Small neighbours that are idle for this long are merged.
    pub merge_after: Duration,
    /// The `HOST:PORT` of this master's console, to which standbys point.
    pub console: Option<String>,
    /// The id by which its deployment has [claimed](crate::Owner::claim) the bucket, if it has.
    pub owner_id: Option<String>,
    /// How to reach journal nodes, in a cluster that can have them.
    pub journal: Option<Arc<dyn JournalClient>>,
    pub replication: ReplicationConfig,
    /// A larger change to meta is written in pieces of about this size.
    pub meta_piece_bytes: usize,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicationConfig {
    /// How to reach peers, in a cluster that can have them.
    pub connector: Option<Arc<dyn PeerConnector>>,
    /// How far behind a peer may fall before the writes that it needs begin to expire.
    pub max_lag: Duration,
    /// How much more history is kept than the peers need. It must exceed any difference between clocks, and a region
    /// that is being written to flushes four times within it.
    pub margin: Duration,
}

impl Config {
    pub fn new(lease: Duration) -> Self {
        Self {
            lease,
            max_region_bytes: 4 << 30,
            split_requests_per_second: 5000,
            split_after: Duration::from_secs(30),
            merge_after: Duration::from_secs(3600),
            console: None,
            owner_id: None,
            journal: None,
            meta_piece_bytes: 4 << 20,
            replication: ReplicationConfig {
                connector: None,
                max_lag: Duration::from_secs(3 * 86_400),
                margin: Duration::from_secs(3600),
            },
        }
    }
}
