//! Keeps a shipper running for each queue, stores their positions, and says how much history they need.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use staffa_api::is_same_position;
use staffa_model::PeerNeeds;
use tokio::time::sleep;

use super::commands::update_tables;
use super::connection::PeerConnections;
use super::progress::{Progress, QueueProgress};
use super::shipper::Shipper;
use super::source::QueueSource;
use crate::catalog::{Catalog, Change, Queue, QueueId};
use crate::config::ReplicationConfig;
use crate::procedures::Executor;
use crate::servers::HEARTBEAT_EVERY;

const STORE_EVERY: Duration = Duration::from_secs(5);
const UPDATE_TABLES_EVERY: Duration = Duration::from_secs(10);

pub struct Replicator {
    pub config: ReplicationConfig,
    pub procedures: Arc<Executor>,
    pub connections: Arc<PeerConnections>,
    pub progress: Arc<Progress>,
}

impl Replicator {
    pub async fn run(self) {
        let supervise = async {
            loop {
                self.start_shippers();
                self.procedures.assigner.heartbeats.set_peer_needs(self.peer_needs());
                sleep(HEARTBEAT_EVERY).await;
            }
        };
        let store = async {
            loop {
                sleep(STORE_EVERY).await;
                self.store_positions().await;
            }
        };
        // A master that stopped in the middle of a peer's command has left some tables out.
        let update = async {
            loop {
                if let Err(error) = update_tables(&self.procedures).await {
                    self.procedures.leadership.note_failure(&error);
                }
                sleep(UPDATE_TABLES_EVERY).await;
            }
        };
        tokio::join!(supervise, store, update);
    }

    fn start_shippers(&self) {
        let catalog = self.procedures.catalog.read();
        let mut running = self.progress.queues.lock();
        running.retain(|id, _| catalog.queues.contains_key(id));
        for (id, queue) in &catalog.queues {
            if !running.contains_key(id) {
                running.insert(id.clone(), queue.into());
                self.spawn_shipper(id.clone());
            }
        }
    }

    fn spawn_shipper(&self, id: QueueId) {
        let Executor { bucket, catalog, assigner, leadership, writer, .. } = &*self.procedures;
        let shipper = Shipper {
            connection: self.connections.shared(&id.peer),
            source: QueueSource {
                id: id.clone(),
                bucket: bucket.clone(),
                catalog: catalog.clone(),
                membership: assigner.membership.clone(),
                manifests: Arc::default(),
            },
            progress: self.progress.clone(),
            cluster_id: self.connections.cluster_id,
        };
        let writer = writer.clone();
        leadership.spawn(async move {
            shipper.run().await;
            let remove =
                |catalog: &Catalog| Vec::from_iter(catalog.queues.contains_key(&id).then(|| Change::NoQueue(id)));
            let _or_the_master_has_resigned = writer.commit(|catalog| Ok(remove(catalog))).await;
        });
    }

    /// A watermark alone is not stored, so that an idle queue sends the bucket nothing.
    async fn store_positions(&self) {
        let moved = |catalog: &Catalog| -> Vec<Change> {
            let running = self.progress.queues.lock().clone();
            let change = |(id, progress): (QueueId, QueueProgress)| {
                let stored = catalog.queues.get(&id).filter(|stored| has_moved(stored, &progress))?;
                Some(Change::Queue(
                    id,
                    Queue { token: progress.token, watermark_ms: progress.watermark_ms, ..stored.clone() },
                ))
            };
            running.into_iter().filter_map(change).collect()
        };
        if !moved(&self.procedures.catalog.read()).is_empty() {
            let _or_the_master_has_resigned = self.procedures.writer.commit(|catalog| Ok(moved(catalog))).await;
        }
    }

    /// They go by the stored positions, from which the next master would begin.
    fn peer_needs(&self) -> PeerNeeds {
        let earliest_ms = self.progress.env.now_ms() - self.config.max_lag.as_millis() as i64;
        let catalog = self.procedures.catalog.read();
        let (running, mut needed) = (self.progress.queues.lock(), BTreeMap::<u64, i64>::new());
        for (id, stored) in &catalog.queues {
            let unmoved = running.get(id).filter(|progress| !has_moved(stored, progress));
            let watermark_ms = unmoved.map_or(stored.watermark_ms, |progress| progress.watermark_ms);
            // Only a token can tell that writes have expired, so none may before there is one.
            let earliest_ms = if stored.token.is_some() { earliest_ms } else { 0 };
            let since_ms = watermark_ms.max(earliest_ms) - self.config.margin.as_millis() as i64;
            needed.entry(stored.history_id).and_modify(|ms| *ms = since_ms.min(*ms)).or_insert(since_ms);
        }
        PeerNeeds { since_ms: needed, keep_markers_ms: (self.config.max_lag + self.config.margin).as_millis() as i64 }
    }
}

fn has_moved(stored: &Queue, progress: &QueueProgress) -> bool {
    match (&stored.token, &progress.token) {
        (Some(stored), Some(token)) => !is_same_position(stored, token),
        (_, token) => token.is_some(),
    }
}
