//! Flushes and compactions of a table: one order for each region, wherever it is by then.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_model::{Admin, AdminCommand, Call, Error, ErrorKind, RegionLocation, Result, TableName};
use tokio::time::{Instant, sleep};

use crate::{Master, commands, in_parallel};

/// How long regions may be away, with none finishing, before the caller hears of it. A move takes far less.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);

impl Master {
    /// A region that has finished is not asked again, or frequent moves would keep a large table from ever finishing.
    pub(crate) async fn order_regions(&self, call: &Call, table: &TableName, command: &AdminCommand) -> Result<()> {
        let finished = &Mutex::new(BTreeSet::new());
        let mut give_up_at = Instant::now() + PATIENCE;
        loop {
            self.check_active()?;
            let mut left = self.regions_for(call, table, command).await?;
            left.retain(|location| !finished.lock().contains(&location.region.id));
            let finished_before = finished.lock().len();
            let orders = left.iter().map(|location| async move {
                self.order_region(call, location, command).await?;
                finished.lock().insert(location.region.id);
                Ok(())
            });
            let result = in_parallel(orders.collect()).await;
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

    async fn regions_for(&self, call: &Call, table: &TableName, command: &AdminCommand) -> Result<Vec<RegionLocation>> {
        commands::check_enabled(self.catalog.read().table(table)?)?;
        let (AdminCommand::FlushRegion { region, .. } | AdminCommand::CompactRegion { region, .. }) = command else {
            return self.list_regions(call, table).await;
        };
        match self.catalog.read().region(*region)?.clone() {
            location if location.region.table == *table => Ok(vec![location]),
            _ => Err(Error::invalid(format!("region {region} is not of table {table}"))),
        }
    }

    async fn order_region(&self, call: &Call, location: &RegionLocation, command: &AdminCommand) -> Result<()> {
        let (id, table) = (location.region.id, &location.region.table);
        let unserved = || ErrorKind::NotServing.error(format!("no server has region {id} of {table}"));
        let host = self.host(location.server.as_ref().ok_or_else(unserved)?);
        match command {
            AdminCommand::Compact { family, major, wait, .. }
            | AdminCommand::CompactRegion { family, major, wait, .. } => {
                host.compact_region(call, id, family.clone(), *major, *wait).await
            }
            _ => host.flush_region(call, id).await,
        }
    }
}
