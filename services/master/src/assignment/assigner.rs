//! Opens, closes and retires regions, going by their manifests.

use std::sync::Arc;

use staffa_api::OpenRegion;
use staffa_bucket::Bucket;
use staffa_model::{Error, ErrorKind, RegionId, RegionInfo, RegionLocation, Result, ServerInfo, TableInfo, TableName};
use staffa_storage::{Manifest, StoredManifest};
use tokio::sync::Semaphore;

use super::selector::ServerSelector;
use super::states::RegionStates;
use crate::catalog::SharedCatalog;
use crate::parallel::at_most;
use crate::servers::{Heartbeats, Membership, WalRecovery, master_call};

/// Where a region was sent, and the damage that keeps it from opening there, if any.
pub struct Placement {
    pub server: ServerInfo,
    pub damage: Option<Error>,
}

impl Placement {
    /// Why the region is not served after this attempt.
    pub fn failure(attempt: &Result<Self>) -> Option<&Error> {
        attempt.as_ref().map_or_else(Some, |placed| placed.damage.as_ref())
    }
}

pub struct Assigner {
    pub bucket: Bucket,
    pub epoch: u64,
    pub catalog: SharedCatalog,
    pub membership: Arc<Membership>,
    pub heartbeats: Arc<Heartbeats>,
    pub recovery: Arc<WalRecovery>,
    pub states: Arc<RegionStates>,
    pub selector: Arc<ServerSelector>,
}

impl Assigner {
    /// Opens a region where its manifest says it is or, if that server is dead, on `choice`.
    pub async fn open_region(&self, region: &RegionInfo, table: &TableInfo, choice: ServerInfo) -> Result<Placement> {
        let manifest = self.read_manifest(region.id).await?;
        let (server, manifest_version) = (self.live_owner(&manifest).await?.unwrap_or(choice), manifest.version());
        self.send_open(server, OpenRegion { region: region.clone(), table: table.clone(), manifest_version }).await
    }

    /// As [`Self::open_region`], for a caller who does not hold the table's lock. Each request takes one of `permits`.
    ///
    /// The catalog is read after the manifest. So a procedure that is accepted later finds the region open, or changes
    /// the manifest and defeats the request.
    pub async fn open_if_wanted(
        &self,
        region: &RegionInfo,
        choice: ServerInfo,
        permits: &Semaphore,
    ) -> Result<Placement> {
        let manifest = {
            let _permit = permits.acquire().await;
            self.read_manifest(region.id).await?
        };
        let server = self.live_owner(&manifest).await?.unwrap_or(choice);
        let _permit = permits.acquire().await;
        let table = {
            let catalog = self.catalog.read();
            catalog.should_serve(region).then(|| catalog.table(&region.table).cloned()).transpose()?
        };
        let table = table.ok_or_else(|| ErrorKind::NotServing.error("the region is being closed or replaced"))?;
        self.send_open(server, OpenRegion { region: region.clone(), table, manifest_version: manifest.version() }).await
    }

    /// Opens regions of one table, and returns those whose server has changed.
    pub async fn open_regions(&self, table: &TableName, regions: Vec<RegionLocation>) -> Result<Vec<RegionLocation>> {
        let info = &self.catalog.read().table(table)?.clone();
        let choices = self.selector.choose(regions.len())?;
        let open = |(location, choice): (RegionLocation, ServerInfo)| async move {
            let RegionLocation { region, server: last_server } = location;
            let placed = self.open_region(&region, info, choice).await;
            self.states.report(&region, Placement::failure(&placed));
            let server = Some(placed?.server);
            Ok((server != last_server).then_some(RegionLocation { region, server }))
        };
        let opens = regions.into_iter().zip(choices).map(open).collect();
        Ok(at_most(self.membership.parallel_requests(), opens).await?.into_iter().flatten().collect())
    }

    /// Leaves a region flushed and with no owner, unless it is damaged, and returns its manifest as it then was.
    pub async fn close_region(&self, region: &RegionInfo, mut holder: Option<ServerInfo>) -> Result<StoredManifest> {
        let mut is_damaged = false;
        loop {
            if let Some(holder) = holder.filter(|holder| self.membership.check_alive(holder).is_ok()) {
                self.send_close(&holder, region.id).await?;
            }
            let stored = StoredManifest::read(&self.bucket, region.id).await?;
            if is_damaged || stored.is_flushed() {
                self.states.report(region, None);
                return Ok(stored);
            }
            // A dead owner's region is opened first: for as long as a manifest names it, its files and WAL must stay.
            let table = self.catalog.read().table(&region.table)?.clone();
            (holder, is_damaged) = match self.open_region(region, &table, self.selector.choose(1)?.remove(0)).await {
                Ok(placed) => (Some(placed.server), placed.damage.is_some()),
                // Damage must not keep a table from being disabled and dropped.
                Err(error) if error.kind() == ErrorKind::Corrupt => (None, true),
                Err(error) => return Err(error),
            };
        }
    }

    /// Frees the files of a region that meta no longer lists. A deposed master may have opened it again.
    pub async fn retire(&self, region: RegionId) -> Result<()> {
        loop {
            let stored = StoredManifest::read(&self.bucket, region).await?;
            let owner = match &stored.manifest {
                Ok(manifest) => self.live_owner(manifest).await,
                Err(_) => Ok(None),
            };
            match owner {
                Ok(Some(owner)) => self.send_close(&owner, region).await?,
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                _ => return stored.retire(&self.bucket).await,
            }
        }
    }

    pub async fn send_close(&self, holder: &ServerInfo, region: RegionId) -> Result<()> {
        let (host, call) = (self.membership.host(holder), master_call());
        self.membership.while_alive(holder, host.close_region(&call, self.epoch, region)).await
    }

    async fn send_open(&self, server: ServerInfo, order: OpenRegion) -> Result<Placement> {
        self.heartbeats.check_clock(&server).await?;
        let (host, call) = (self.membership.host(&server), master_call());
        match self.membership.while_alive(&server, host.open_region(&call, self.epoch, &order)).await {
            Ok(()) => Ok(Placement { server, damage: None }),
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => {
                Ok(Placement { server, damage: Some(error) })
            }
            Err(error) => {
                self.membership.exclude(&server);
                Err(error)
            }
        }
    }

    /// A damaged one is read as empty: the request still goes out, so that the server can name the damage to readers.
    async fn read_manifest(&self, region: RegionId) -> Result<Manifest> {
        Ok(StoredManifest::read(&self.bucket, region).await?.manifest.unwrap_or_default())
    }

    /// The manifest's owner if it is alive. A dead one's WAL is taken over first.
    async fn live_owner(&self, manifest: &Manifest) -> Result<Option<ServerInfo>> {
        let Some(owner) = manifest.owner() else { return Ok(None) };
        let live = self.membership.find(owner);
        if live.is_none() {
            self.recovery.recover(owner).await?;
        }
        Ok(live)
    }
}
