//! How far each queue has come under this master, which can be further than meta says.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_env::Env;
use staffa_model::{PeerStatus, TableReplication};

use crate::catalog::{Queue, QueueId, SharedCatalog};

pub struct Progress {
    pub env: Env,
    pub catalog: SharedCatalog,
    /// Those that have a shipper.
    pub queues: Mutex<BTreeMap<QueueId, QueueProgress>>,
}

#[derive(Clone, Default)]
pub struct QueueProgress {
    /// The peer has everything before it.
    pub token: Option<Bytes>,
    /// The token's watermark.
    pub watermark_ms: i64,
    /// The oldest write that waits was committed after this. It is later than the watermark if the table was idle before.
    pub waiting_after_ms: i64,
    pub last_shipped_ms: i64,
    pub shipped_rows: u64,
    pub failure: Option<String>,
}

impl From<&Queue> for QueueProgress {
    fn from(queue: &Queue) -> Self {
        Self { token: queue.token.clone(), watermark_ms: queue.watermark_ms, ..Self::default() }
    }
}

impl Progress {
    pub fn peers(&self) -> Vec<PeerStatus> {
        let (now_ms, catalog) = (self.env.now_ms(), self.catalog.read());
        let running = self.queues.lock();
        let describe = |(id, queue): (&QueueId, &Queue)| {
            let progress = running.get(id).cloned().unwrap_or_else(|| queue.into());
            let watermark_ms = progress.watermark_ms.max(progress.waiting_after_ms);
            let mut table =
                TableReplication::new(id.table.clone(), watermark_ms, (now_ms - watermark_ms).max(0) as u64);
            (table.last_shipped_ms, table.shipped_rows) = (progress.last_shipped_ms, progress.shipped_rows);
            table.failure = progress.failure;
            table
        };
        let tables = |peer: &str| {
            let mut tables: Vec<_> = catalog.queues_of(peer).map(describe).collect();
            tables.dedup_by(|later, first| later.table == first.table);
            tables
        };
        catalog.peers.values().map(|peer| PeerStatus::new(peer.clone(), tables(&peer.id))).collect()
    }
}
