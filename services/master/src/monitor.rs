//! Sends the heartbeats, and puts right whatever they show to differ from the catalog.

use std::sync::Arc;

use staffa_api::Call;
use staffa_model::{RegionInfo, Result, ServerInfo, ServerLoad, meta};
use staffa_storage::cluster::check_epoch;
use tokio::time::{Instant, sleep, timeout};

use crate::assignment::{Assigner, Event, MetaRegion};
use crate::leadership::Leadership;
use crate::procedures::TableLocks;
use crate::servers::{ANSWER_TIME, HEARTBEAT_EVERY, Holdings, LoadTracker};

pub struct Monitor {
    pub leadership: Arc<Leadership>,
    pub assigner: Arc<Assigner>,
    pub meta: Arc<MetaRegion>,
    pub locks: Arc<TableLocks>,
    pub loads: Arc<LoadTracker>,
    /// A region with this many requests a second is busy.
    pub busy_rate: f64,
}

impl Monitor {
    pub async fn run(self) {
        let Assigner { heartbeats, catalog, states, membership, .. } = &*self.assigner;
        let mut holdings = Holdings::default();
        loop {
            sleep(HEARTBEAT_EVERY).await;
            let (asked, loads) = (Instant::now(), heartbeats.ask_for_changes(&holdings).await);
            self.loads.record(&catalog.read(), &loads, self.busy_rate);
            let due = holdings.update(&membership.live(), &loads);
            let held = |&server: &&ServerInfo| (server.clone(), holdings.regions_of(server).map(|it| it.id).collect());
            states.step(Event::Heartbeats { asked, held: due.iter().map(held).collect() });
            for load in &loads {
                if let Err(error) = heartbeats.refuse_if_skewed(&load.server).await {
                    self.leadership.note_failure(&error);
                }
            }
            if let Err(error) = self.reconcile(&loads, &holdings, &due).await {
                self.leadership.note_failure(&error);
            }
        }
    }

    /// Only the regions of the servers that are `due` are looked at.
    async fn reconcile(&self, loads: &[ServerLoad], holdings: &Holdings, due: &[&ServerInfo]) -> Result<()> {
        let has_answered = |server: &ServerInfo| loads.iter().any(|load| load.server == *server);
        self.meta.check(|server| has_answered(server) && !holdings.has(server, meta::REGION_ID)).await?;
        let catalog = &self.assigner.catalog;
        let is_unwanted = |region: &RegionInfo| region.id != meta::REGION_ID && !catalog.read().should_serve(region);
        for server in due {
            for region in holdings.regions_of(server).filter(|region| is_unwanted(region)) {
                // A deposed master or a late request opened it. Under a procedure it may be a successor, and is left.
                if let Ok(_lock) = self.locks.of(&region.table).try_lock_owned()
                    && is_unwanted(region)
                    && !catalog.read().procedures.contains_key(&region.table)
                {
                    self.assigner.send_close(server, region.id).await?;
                }
            }
        }
        self.dismiss_cut_off(loads).await
    }

    /// A server that cannot reach the bucket gives up its regions, but only if that can help.
    async fn dismiss_cut_off(&self, loads: &[ServerLoad]) -> Result<()> {
        let Assigner { bucket, epoch, membership, .. } = &*self.assigner;
        if loads.iter().all(|load| load.bucket_failure.is_some()) {
            return Ok(());
        }
        for ServerLoad { server, .. } in loads.iter().filter(|load| load.bucket_failure.is_some()) {
            if !matches!(timeout(ANSWER_TIME, check_epoch(bucket, *epoch)).await, Ok(Ok(()))) {
                return Ok(());
            }
            // After an outage that all shared, a server gets a moment to find the bucket again.
            sleep(HEARTBEAT_EVERY).await;
            tracing::warn!(server = server.address, "dismissing a server if it still cannot reach the bucket");
            membership.host(server).dismiss(&Call::within(ANSWER_TIME), *epoch, server.log, None).await?;
        }
        Ok(())
    }
}
