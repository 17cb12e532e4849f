//! Finds regions by reading meta.

use std::sync::Arc;

use async_trait::async_trait;
use staffa_api::{Call, Locator, Network, Tables};
use staffa_model::{
    ErrorKind, Get, Located, RegionLocation, Result, RowTarget, Scan, ServerInfo, TableName, TableState, meta,
};
use tokio::sync::watch;

pub(crate) struct MetaLocator {
    pub meta_location: watch::Receiver<Option<ServerInfo>>,
    pub network: Arc<dyn Network>,
}

#[async_trait]
impl Locator for MetaLocator {
    async fn locate(&self, call: &Call, table: &TableName, target: RowTarget<'_>, neighbours: u32) -> Result<Located> {
        let meta_table = meta::table_name();
        let meta_server = self.meta_location.borrow().clone();
        if *table == meta_table {
            return Ok(RegionLocation { region: meta::region(), server: meta_server }.into());
        }
        let meta_server =
            meta_server.ok_or_else(|| ErrorKind::Unavailable.error(format!("no server has {meta_table}")))?;
        let meta_server = &*self.network.tables(&meta_server.address);

        let (get, (back, forward)) = (Get::new(meta::table_key(table)), meta::locate_scans(table, target, neighbours));
        let (row, back, forward) = tokio::join!(
            meta_server.get(call, &meta_table, &get),
            first_regions(meta_server, call, Some(back)),
            first_regions(meta_server, call, forward),
        );
        let row = row?;
        if row.is_empty() {
            return Err(ErrorKind::TableNotFound.error(format!("table {table} does not exist")));
        }
        let info = meta::parse_table(&row)?;
        if matches!(info.state, TableState::Disabled | TableState::Disabling) {
            return Err(ErrorKind::TableDisabled.error(format!("table {table} is disabled")));
        }

        // The reads are not one snapshot, so a truncate or a drop can come between them.
        let mut found = back?.into_iter().chain(forward.unwrap_or_default()).filter(|at| at.region.table_id == info.id);
        let location = found.next().filter(|location| target.is_in(&location.region.range));
        let location = location
            .ok_or_else(|| ErrorKind::NotServing.error(format!("the regions of table {table} are changing")))?;
        Ok(Located { location, neighbours: found.collect() })
    }
}

/// Those of the first page that has any.
async fn first_regions(meta_server: &dyn Tables, call: &Call, scan: Option<Scan>) -> Result<Vec<RegionLocation>> {
    let (Some(scan), meta_table) = (scan, meta::table_name()) else { return Ok(Vec::new()) };
    let mut page = meta_server.scan(call, &meta_table, &scan, None).await?;
    while page.rows.is_empty() && page.next.is_some() {
        page = meta_server.scan(call, &meta_table, &scan, page.next.as_ref()).await?;
    }
    page.rows.iter().map(meta::parse_region).collect()
}
