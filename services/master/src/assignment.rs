//! Opens regions on live servers, and closes them. A region's manifest, not meta, says who has it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use staffa_model::{
    Error, ErrorKind, OpenOrder, RegionId, RegionInfo, RegionLocation, Result, ServerInfo, TableInfo, TableName,
};
use staffa_storage::{Manifest, Stored};
use tokio::time::timeout;

use crate::catalog::{Catalog, Change};
use crate::{Master, can_pass, in_parallel, order_call};

/// How often a damaged region is tried again.
const DAMAGE_RETRY: Duration = Duration::from_secs(5);
/// Meta learns of this many reopened regions at a time, so that their clients do not wait for all the others.
const REGIONS_PER_COMMIT: usize = 128;

/// Where a region was sent, and the damage that keeps it from opening there, if any.
pub struct Placement {
    pub server: ServerInfo,
    pub damage: Option<Error>,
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
        let manifest = Stored::read(&self.bucket, region.id).await?.manifest.unwrap_or_default();
        let server = self.live_owner(&manifest).await?.unwrap_or(choice);
        let order = OpenOrder { region: region.clone(), table: table.clone(), manifest_version: manifest.version() };
        match self.order(&server, self.host(&server).open_region(&order_call(), self.epoch, &order)).await {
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
        self.try_regions(table, regions).await?.into_iter().filter_map(Result::transpose).collect()
    }

    async fn try_regions(
        &self,
        table: &TableName,
        regions: Vec<RegionLocation>,
    ) -> Result<Vec<Result<Option<RegionLocation>>>> {
        let info = &self.catalog.read().table(table)?.clone();
        let choices = self.choose_servers(regions.len())?;
        let open = |(location, choice): (RegionLocation, ServerInfo)| async move {
            let RegionLocation { region, server: last_server } = location;
            let placed = self.open_region(&region, info, choice).await;
            self.note_trouble(&region, placed.as_ref().map_or_else(Some, |placed| placed.damage.as_ref()));
            let server = placed.map(|placed| Some(placed.server));
            Ok(server.map(|server| (server != last_server).then_some(RegionLocation { region, server })))
        };
        in_parallel(regions.into_iter().zip(choices).map(open).collect()).await
    }

    /// Leaves a region flushed and with no owner, unless it is damaged, and returns its manifest as it then was.
    pub(crate) async fn close_region(&self, region: &RegionInfo, mut holder: Option<ServerInfo>) -> Result<Stored> {
        let mut is_damaged = false;
        loop {
            if let Some(holder) = holder.filter(|holder| self.live_servers().contains(holder)) {
                self.release(&holder, region.id).await?;
            }
            let stored = Stored::read(&self.bucket, region.id).await?;
            if is_damaged || stored.manifest.as_ref().is_ok_and(|manifest| manifest.named_logs().next().is_none()) {
                self.note_trouble(region, None);
                return Ok(stored);
            }
            // A dead owner's region is opened first: for as long as a manifest names it, its files and log must stay.
            let table = self.catalog.read().table(&region.table)?.clone();
            (holder, is_damaged) = match self.open_region(region, &table, self.choose_servers(1)?.remove(0)).await {
                Ok(placed) => (Some(placed.server), placed.damage.is_some()),
                // Damage must not keep a table from being disabled and dropped.
                Err(error) if error.kind() == ErrorKind::Corrupt => (None, true),
                Err(error) => return Err(error),
            };
        }
    }

    pub(crate) async fn release(&self, holder: &ServerInfo, region: RegionId) -> Result<()> {
        self.order(holder, self.host(holder).close_region(&order_call(), self.epoch, region)).await
    }

    /// Frees the files of a region that meta no longer lists. A deposed master may have opened it again.
    pub(crate) async fn retire(&self, region: RegionId) -> Result<()> {
        loop {
            let stored = Stored::read(&self.bucket, region).await?;
            let owner = match &stored.manifest {
                Ok(manifest) => self.live_owner(manifest).await,
                Err(_) => Ok(None),
            };
            match owner {
                Ok(Some(owner)) => self.release(&owner, region).await?,
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                _ => return stored.retire(&self.bucket).await,
            }
        }
    }

    pub(crate) fn note_trouble(&self, region: &RegionInfo, trouble: Option<&Error>) {
        let mut troubles = self.troubles.lock();
        match trouble {
            Some(error) if troubles.insert(region.id, error.clone()).as_ref() != Some(error) && !can_pass(error) => {
                tracing::error!(region = %region.id, table = %region.table, %error, "a region cannot be served");
            }
            Some(_) => {}
            None => drop(troubles.remove(&region.id)),
        }
    }

    /// Those of `regions` that should be served, and that no live server is known to serve.
    fn unserved_of<'a>(
        &self,
        catalog: &Catalog,
        regions: impl Iterator<Item = &'a RegionLocation>,
    ) -> Vec<RegionLocation> {
        let (live, troubles) = (self.live_servers(), self.troubles.lock());
        let is_served = |RegionLocation { region, server }: &RegionLocation| {
            server.as_ref().is_some_and(|server| live.contains(server)) && !troubles.contains_key(&region.id)
        };
        regions.filter(|location| !is_served(location) && catalog.should_serve(&location.region)).cloned().collect()
    }

    pub(crate) fn unserved(&self) -> Vec<RegionLocation> {
        let catalog = self.catalog.read();
        self.unserved_of(&catalog, catalog.all_regions())
    }

    /// Opens what is unserved. A table whose lock is taken waits for the next round.
    pub(crate) async fn reassign(&self) -> Result<()> {
        let mut tables = BTreeSet::new();
        let (live, mut dead) = (self.call_roll(), BTreeSet::new());
        for RegionLocation { region, server } in self.unserved() {
            tables.insert(region.table);
            dead.extend(server.filter(|server| !live.contains(server)).map(|server| server.log));
        }
        // Their failures show again when the regions are opened.
        let recoveries = join_all(dead.into_iter().map(|log| self.recover(log)));
        let reopen = in_parallel(tables.into_iter().map(|table| self.reassign_table(table)).collect());
        let (meta, reopened, _) = tokio::join!(self.meta_server(), reopen, recoveries);
        meta.and(reopened).map(drop)
    }

    async fn reassign_table(&self, table: TableName) -> Result<()> {
        let Ok(_turn) = self.table_locks.of(&table).try_lock_owned() else { return Ok(()) };
        let unserved = {
            let catalog = self.catalog.read();
            self.unserved_of(&catalog, catalog.regions(&table))
        };
        let mut failure = None;
        for regions in unserved.chunks(REGIONS_PER_COMMIT) {
            let results = self.try_regions(&table, regions.to_vec()).await?;
            failure = results.iter().find_map(|result| result.clone().err()).or(failure);
            self.commit(|_| Ok(results.into_iter().flatten().flatten().map(Change::Region).collect())).await?;
        }
        failure.map_or(Ok(()), Err)
    }

    pub(crate) async fn keep_assigned(&self) {
        let new_backoff = || self.bucket.env().backoff(Duration::from_millis(20), Duration::from_millis(500));
        let mut backoff = new_backoff();
        loop {
            let live = self.live_servers();
            let failure = self.reassign().await.err();
            failure.iter().for_each(|error| self.note_failure(error));
            let unserved = self.unserved();
            let is_pending =
                |location: &RegionLocation| self.troubles.lock().get(&location.region.id).is_none_or(can_pass);
            let pause = if failure.as_ref().is_some_and(can_pass) || unserved.iter().any(is_pending) {
                backoff.next_pause()
            } else {
                backoff = new_backoff();
                DAMAGE_RETRY
            };
            let news = async {
                tokio::select! {
                    biased;
                    () = self.until(|| self.live_servers() != live) => {}
                    () = self.misplaced.notified() => {}
                }
            };
            let _or_time_is_up = timeout(pause, news).await;
        }
    }
}
