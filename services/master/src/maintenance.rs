//! Flushes, compactions and evictions of a table: one request for each region, wherever it is by then.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_api::{Call, RegionHost};
use staffa_coordination::Coordinator;
use staffa_model::{AdminCommand, Error, ErrorKind, Evicted, RegionId, RegionLocation, Result, TableName, meta};
use tokio::time::{Instant, sleep};

use crate::catalog::SharedCatalog;
use crate::leadership::Leadership;
use crate::parallel::in_parallel;
use crate::procedures::check_enabled;
use crate::servers::Membership;

/// How long regions may be away, with none finishing, before the caller hears of it. A move takes far less.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);

pub struct Maintenance {
    pub leadership: Arc<Leadership>,
    pub coordinator: Arc<dyn Coordinator>,
    pub catalog: SharedCatalog,
    pub membership: Arc<Membership>,
}

impl Maintenance {
    /// A flush or a compaction.
    pub async fn run(&self, call: &Call, table: &TableName, command: &AdminCommand) -> Result<()> {
        let only = match command {
            AdminCommand::FlushRegion { region, .. } | AdminCommand::CompactRegion { region, .. } => Some(*region),
            _ => None,
        };
        let ask = |host: Arc<dyn RegionHost>, id| async move {
            match command {
                AdminCommand::Compact { family, major, wait, .. }
                | AdminCommand::CompactRegion { family, major, wait, .. } => {
                    host.compact_region(call, id, family.clone(), *major, *wait).await
                }
                _ => host.flush_region(call, id).await,
            }
        };
        self.ask_each(table, only, ask).await
    }

    pub async fn clear_block_cache(&self, call: &Call, table: &TableName, only: Option<RegionId>) -> Result<Evicted> {
        let total = &Mutex::new(Evicted::default());
        let ask = |host: Arc<dyn RegionHost>, id| async move {
            let Evicted { blocks, bytes } = host.evict(call, id).await?;
            let mut total = total.lock();
            *total = Evicted { blocks: total.blocks + blocks, bytes: total.bytes + bytes };
            Ok(())
        };
        self.ask_each(table, only, ask).await.map(|()| *total.lock())
    }

    /// A region that has finished is not asked again, or frequent moves would keep a large table from ever finishing.
    async fn ask_each<F: Future<Output = Result<()>> + Send>(
        &self,
        table: &TableName,
        only: Option<RegionId>,
        ask: impl Fn(Arc<dyn RegionHost>, RegionId) -> F + Sync,
    ) -> Result<()> {
        let (ask, finished) = (&ask, &Mutex::new(BTreeSet::new()));
        let mut give_up_at = Instant::now() + PATIENCE;
        loop {
            self.leadership.check_active()?;
            let mut left = self.regions_for(table, only)?;
            left.retain(|location| !finished.lock().contains(&location.region.id));
            let finished_before = finished.lock().len();
            let requests = left.iter().map(|location| async move {
                ask(self.host_of(location)?, location.region.id).await?;
                finished.lock().insert(location.region.id);
                Ok(())
            });
            let result = in_parallel(requests.collect()).await;
            if finished.lock().len() > finished_before {
                give_up_at = Instant::now() + PATIENCE;
            }
            match result {
                Err(error) if error.kind() == ErrorKind::NotServing && Instant::now() < give_up_at => {
                    sleep(PAUSE).await
                }
                result => return result.map(drop),
            }
        }
    }

    fn regions_for(&self, table: &TableName, only: Option<RegionId>) -> Result<Vec<RegionLocation>> {
        check_enabled(self.catalog.read().table(table)?)?;
        let Some(region) = only else {
            if *table == meta::table_name() {
                return Ok(vec![RegionLocation {
                    region: meta::region(),
                    server: self.coordinator.meta_location().borrow().clone(),
                }]);
            }
            return Ok(self.catalog.read().regions(table).cloned().collect());
        };
        match self.catalog.read().region(region)?.clone() {
            location if location.region.table == *table => Ok(vec![location]),
            _ => Err(Error::invalid(format!("region {region} is not of table {table}"))),
        }
    }

    fn host_of(&self, location: &RegionLocation) -> Result<Arc<dyn RegionHost>> {
        let (id, table) = (location.region.id, &location.region.table);
        let unserved = || ErrorKind::NotServing.error(format!("no server has region {id} of {table}"));
        Ok(self.membership.host(location.server.as_ref().ok_or_else(unserved)?))
    }
}
