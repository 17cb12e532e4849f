//! The way from one site's master to the other site. It fails now and then, and checks all that passes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::{PeerConnector, ReplicationSink, RowEdit};
use staffa_client::Client;
use staffa_model::{ErrorKind, Peer, Result, TableName, TableSchema};
use staffa_replication::StaffaSink;
use tokio::time::{Instant, sleep_until};

use super::traffic::{SHARED, Side};
use crate::world::World;

#[derive(Default)]
pub struct Link(Mutex<Option<Arc<FarEnd>>>);

struct FarEnd {
    world: Arc<World>,
    side: Side,
    client: Client,
    is_down: AtomicBool,
    /// By table and row, the commit times that have been sent.
    sent: Mutex<BTreeMap<(TableName, Bytes), BTreeSet<i64>>>,
}

struct CheckedSink {
    end: Arc<FarEnd>,
    sink: StaffaSink,
}

impl Link {
    pub(super) fn connect(&self, world: &Arc<World>, side: Side, client: Client) {
        let (is_down, sent) = Default::default();
        *self.0.lock() = Some(Arc::new(FarEnd { world: world.clone(), side, client, is_down, sent }));
    }

    pub(super) fn disconnect(&self) {
        self.0.lock().take();
    }

    pub(super) async fn cause_faults(&self, until: Instant) {
        let Some(end) = self.0.lock().clone() else { return };
        while Instant::now() < until {
            end.is_down.store(end.world.chance(0.3), Ordering::Relaxed);
            sleep_until(until.min(Instant::now() + end.world.span(100..=30_000))).await;
        }
        end.is_down.store(false, Ordering::Relaxed);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Link")
    }
}

#[async_trait]
impl PeerConnector for Link {
    async fn connect(&self, _: &Peer) -> Result<Arc<dyn ReplicationSink>> {
        let end = self.0.lock().clone().ok_or_else(|| ErrorKind::Unavailable.error("there is no second site"))?;
        end.cross().await?;
        Ok(Arc::new(CheckedSink { sink: StaffaSink::new(end.client.clone()).await?, end }))
    }
}

impl FarEnd {
    /// For a request, or an answer.
    async fn cross(&self) -> Result<()> {
        self.world.wait(1..=200).await;
        match self.is_down.load(Ordering::Relaxed) {
            true => Err(ErrorKind::Unavailable.error("the other site is away")),
            false => Ok(()),
        }
    }

    /// A write may be sent again, but never for the first time after a later one of its row.
    fn check(&self, table: &TableName, RowEdit { row, commit_ms, .. }: &RowEdit) {
        if table.as_str() == SHARED && row.value("a", "by").is_some_and(|writer| writer == self.side.name().as_bytes())
        {
            self.world.violate(format!("{row:?} has looped back to the site where it was written"));
        }
        let mut sent = self.sent.lock();
        let times = sent.entry((table.clone(), Bytes::copy_from_slice(row.key()))).or_default();
        if times.insert(*commit_ms) && times.last() != Some(commit_ms) {
            self.world.violate(format!("{row:.300?} of {table} was shipped after a later write of its row"));
        }
    }
}

#[async_trait]
impl ReplicationSink for CheckedSink {
    fn cluster_id(&self) -> u128 {
        self.sink.cluster_id()
    }

    async fn ship(&self, table: &TableName, edits: &[RowEdit]) -> Result<()> {
        edits.iter().for_each(|edit| self.end.check(table, edit));
        self.end.cross().await?;
        self.sink.ship(table, edits).await?;
        self.end.world.count("batches shipped to a peer");
        self.end.cross().await
    }

    async fn families(&self, table: &TableName) -> Result<Option<Vec<Bytes>>> {
        self.sink.families(table).await
    }

    async fn create_table(&self, schema: &TableSchema, split_keys: &[Bytes]) -> Result<()> {
        self.sink.create_table(schema, split_keys).await
    }
}
