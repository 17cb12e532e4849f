//! Opens regions on live servers, and closes them. A region's manifest, not meta, says who has it.

use std::collections::BTreeMap;
use std::time::Duration;

use staffa_model::{
    ErrorKind, LogId, OpenOrder, RegionInfo, RegionLocation, Result, ServerInfo, TableInfo, TableName, TableState,
};
use staffa_storage::Manifest;

use crate::catalog::Change;
use crate::{Master, in_parallel, order_call};

/// How often a region that would not open is tried again.
const RETRY_EVERY: Duration = Duration::from_secs(5);

/// Where a region was sent, and the damage that keeps it from opening there, if any.
pub struct Placement {
    pub server: ServerInfo,
    pub damage: Option<staffa_model::Error>,
}

impl Master {
    /// Opens a region where its manifest says it is or, if that server is dead, on `choice`.
    pub(crate) async fn open_region(
        &self,
        region: &RegionInfo,
        table: &TableInfo,
        choice: ServerInfo,
    ) -> Result<Placement> {
        // With a damaged manifest the order still goes out, so that the server can name the damage to readers.
        let manifest = match Manifest::read(&self.bucket, region.id).await {
            Err(error) if error.kind().is_retryable() => return Err(error),
            manifest => manifest.unwrap_or_default(),
        };
        let server = self.live_owner(&manifest).await?.unwrap_or(choice);
        let order = OpenOrder { region: region.clone(), table: table.clone(), manifest_version: manifest.version() };
        match self.host(&server).open_region(&order_call(), self.epoch, &order).await {
            Ok(()) => Ok(Placement { server, damage: None }),
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => {
                Ok(Placement { server, damage: Some(error) })
            }
            Err(error) => Err(error),
        }
    }

    /// The manifest's owner if it is alive. A dead one's log is taken over first.
    async fn live_owner(&self, manifest: &Manifest) -> Result<Option<ServerInfo>> {
        let Some(owner) = manifest.owner() else { return Ok(None) };
        let live = self.live_servers().into_iter().find(|server| server.log == owner);
        if live.is_none() {
            self.recover(owner).await?;
        }
        Ok(live)
    }

    /// Opens regions of one table, and returns those whose server has changed.
    pub(crate) async fn open_regions(
        &self,
        table: &TableName,
        regions: Vec<RegionLocation>,
    ) -> Result<Vec<RegionLocation>> {
        let info = &self.catalog.read().table(table)?.clone();
        let choices = self.choose_servers(regions.len())?;
        let open = |(location, choice): (RegionLocation, ServerInfo)| async move {
            let RegionLocation { region, server: last_server } = location;
            let placed = self.open_region(&region, info, choice).await;
            let trouble = placed.as_ref().map_or_else(Some, |placed| placed.damage.as_ref());
            self.note_trouble(&region, trouble);
            let server = Some(placed?.server);
            Ok((server != last_server).then_some(RegionLocation { region, server }))
        };
        let moved = in_parallel(regions.into_iter().zip(choices).map(open).collect()).await?;
        Ok(moved.into_iter().flatten().collect())
    }

    pub(crate) async fn close_region(&self, location: RegionLocation) -> Result<RegionLocation> {
        let RegionLocation { region, server } = location;
        let owner = async {
            if Manifest::read(&self.bucket, region.id).await?.owner().is_none() {
                return Ok(None);
            }
            // A dead owner's region is opened first: for as long as a manifest names it, its files and log must stay.
            let table = self.catalog.read().table(&region.table)?.clone();
            Result::<_>::Ok(Some(self.open_region(&region, &table, self.choose_servers(1)?.remove(0)).await?.server))
        };
        let holders = match owner.await {
            Ok(owner) => self
                .live_servers()
                .into_iter()
                .filter(|live| [&owner, &server].contains(&&Some(live.clone())))
                .collect(),
            Err(error) if error.kind().is_retryable() => return Err(error),
            // Damage must not keep a table from being disabled and dropped.
            Err(_) => self.live_servers(),
        };
        for holder in holders {
            self.host(&holder).close_region(&order_call(), self.epoch, region.id).await?;
        }
        self.note_trouble(&region, None);
        Ok(RegionLocation { region, server: None })
    }

    /// A server for each of `count` regions, always the one that would have fewest.
    pub(crate) fn choose_servers(&self, count: usize) -> Result<Vec<ServerInfo>> {
        let servers = self.live_servers();
        let mut regions: BTreeMap<LogId, usize> = BTreeMap::new();
        for server in self.catalog.read().all_regions().filter_map(|location| location.server.as_ref()) {
            *regions.entry(server.log).or_default() += 1;
        }
        let choose = |_| {
            let emptiest = servers.iter().min_by_key(|server| regions.get(&server.log).copied().unwrap_or(0));
            let emptiest = emptiest.ok_or_else(|| ErrorKind::Unavailable.error("no region server is alive"))?;
            *regions.entry(emptiest.log).or_default() += 1;
            Ok(emptiest.clone())
        };
        (0..count).map(choose).collect()
    }

    fn note_trouble(&self, region: &RegionInfo, trouble: Option<&staffa_model::Error>) {
        let mut troubles = self.troubles.lock();
        match trouble {
            Some(error) if troubles.insert(region.id, error.clone()).as_ref() != Some(error) => {
                tracing::error!(region = %region.id, table = %region.table, %error, "a region is not being served");
            }
            Some(_) => {}
            None => drop(troubles.remove(&region.id)),
        }
    }

    /// The regions of enabled tables that no live server is serving.
    pub(crate) fn unserved(&self) -> BTreeMap<TableName, Vec<RegionLocation>> {
        let (live, catalog, troubles) = (self.live_servers(), self.catalog.read(), self.troubles.lock());
        let mut unserved = BTreeMap::<_, Vec<_>>::new();
        for location @ RegionLocation { region, server } in catalog.all_regions() {
            let is_enabled = catalog.tables.get(&region.table).is_some_and(|table| table.state == TableState::Enabled);
            let is_served =
                server.as_ref().is_some_and(|server| live.contains(server)) && !troubles.contains_key(&region.id);
            if is_enabled && !is_served {
                unserved.entry(region.table.clone()).or_default().push(location.clone());
            }
        }
        unserved
    }

    /// Opens what is unserved. A table under a procedure waits for the next round.
    pub(crate) async fn reassign(&self) -> Result<()> {
        self.meta_server().await?;
        let reassign = |table: TableName| async move {
            let Ok(_turn) = self.table_locks.of(&table).try_lock_owned() else { return Ok(()) };
            let regions = self.unserved().remove(&table).unwrap_or_default();
            if regions.is_empty() {
                return Ok(());
            }
            let moved = self.open_regions(&table, regions).await?;
            self.commit(|_| Ok(moved.into_iter().map(Change::Region).collect())).await
        };
        in_parallel(self.unserved().into_keys().map(reassign).collect()).await.map(drop)
    }

    pub(crate) async fn keep_assigned(&self) {
        let mut servers = self.coordinator.servers();
        loop {
            if let Ok(Err(_closed)) = tokio::time::timeout(RETRY_EVERY, servers.changed()).await {
                tokio::time::sleep(RETRY_EVERY).await;
            }
            if let Err(error) = self.reassign().await {
                self.note_failure(&error);
            }
        }
    }
}
