//! Loads the catalog from meta, and changes the two together.

use std::collections::BTreeSet;
use std::sync::Arc;

use staffa_model::{ErrorKind, Get, Mutation, RegionId, RegionLocation, Result, Scan, ServerInfo, TableName, meta};
use tokio::sync::{Mutex, MutexGuard};

use crate::assignment::{Event, MetaRegion, RegionStates};
use crate::catalog::{Catalog, Change, SharedCatalog, nonce_key, pieces};
use crate::leadership::Leadership;
use crate::servers::{Membership, master_call};

pub struct CatalogWriter {
    leadership: Arc<Leadership>,
    membership: Arc<Membership>,
    meta: Arc<MetaRegion>,
    catalog: SharedCatalog,
    states: Arc<RegionStates>,
    piece_bytes: usize,
    /// The serial number of the last write to meta. Held for a whole write.
    serial: Mutex<u64>,
    /// New locations that wait for a write, each with the server that the catalog had before.
    unrecorded: parking_lot::Mutex<Vec<(RegionLocation, Option<ServerInfo>)>>,
}

impl CatalogWriter {
    pub fn new(
        leadership: Arc<Leadership>,
        membership: Arc<Membership>,
        meta: Arc<MetaRegion>,
        catalog: SharedCatalog,
        states: Arc<RegionStates>,
        piece_bytes: usize,
    ) -> Self {
        let (serial, unrecorded) = Default::default();
        Self { leadership, membership, meta, catalog, states, piece_bytes, serial, unrecorded }
    }

    /// Fences older masters out of meta, then reads it all.
    pub async fn load(&self) -> Result<()> {
        self.write_meta(0, &[]).await?;
        let server = self.meta.server().await?;
        let (tables, name, scan) = (self.membership.tables(&server), meta::table_name(), Scan::all());
        let (mut catalog, mut position, mut left) = (Catalog::built_in()?, None, Vec::new());
        loop {
            let call = master_call();
            let page =
                self.membership.while_alive(&server, tables.scan(&call, &name, &scan, position.as_ref())).await?;
            for row in &page.rows {
                Change::from_row(row)?.into_iter().for_each(|change| catalog.apply(change));
            }
            left.extend(page.rows.into_iter().filter(pieces::is_piece));
            position = page.next;
            if position.is_none() {
                break;
            }
        }
        if !left.is_empty() {
            self.write_all(&mut *self.serial.lock().await, pieces::writes_to_settle(&left)?).await?;
            return Box::pin(self.load()).await;
        }
        self.states.step(Event::Servers(self.membership.live()));
        catalog
            .tables
            .keys()
            .for_each(|table| self.states.step(Event::Table(table.clone(), catalog.regions_to_serve(table))));
        *self.catalog.write() = catalog;
        Ok(())
    }

    /// Works out changes from the catalog, and makes them in meta and in the catalog as one step.
    ///
    /// A write that failed may still take effect, so it is sent until it does. Not to be dropped half way.
    pub async fn commit(&self, plan: impl FnOnce(&Catalog) -> Result<Vec<Change>>) -> Result<()> {
        let mut serial = self.serial.lock().await;
        // A resignation drops the write before this one, which may yet land. Planned from the catalog without it,
        // this one would give the same ids again.
        self.leadership.check_active()?;
        let changes = plan(&self.catalog.read())?;
        if changes.is_empty() {
            return Ok(());
        }
        let mutations = changes.iter().map(Change::mutation).collect();
        self.write_all(&mut serial, pieces::writes_for(mutations, self.piece_bytes)).await?;
        self.apply(changes);
        Ok(())
    }

    async fn write_all(&self, serial: &mut u64, writes: Vec<Vec<Mutation>>) -> Result<()> {
        for mutations in writes {
            *serial += 1;
            let serial = *serial;
            if let Err(error) = self.leadership.retry(None, || self.write_meta(serial, &mutations)).await {
                // The catalog may no longer be what meta holds.
                return Err(self.leadership.resign(error));
            }
        }
        Ok(())
    }

    /// Writes a region's new server to meta, with any others that are waiting, unless meta no longer has `last` for it.
    pub async fn record_location(&self, location: RegionLocation, last: Option<ServerInfo>) -> Result<()> {
        self.unrecorded.lock().push((location, last));
        let changes = |catalog: &Catalog| {
            let is_news = |(now, last): &(RegionLocation, Option<ServerInfo>)| {
                now.server != *last
                    && catalog.should_serve(&now.region)
                    && catalog.current(&now.region).is_some_and(|known| known.server == *last)
            };
            let unrecorded = std::mem::take(&mut *self.unrecorded.lock());
            Ok(unrecorded.into_iter().filter(is_news).map(|(now, _)| Change::Region(now)).collect())
        };
        self.commit(changes).await
    }

    /// No write is in flight while the guard is held.
    pub async fn pause(&self) -> MutexGuard<'_, u64> {
        self.serial.lock().await
    }

    /// Whether a command with this nonce has been accepted, by this master or an earlier one.
    pub async fn has_accepted(&self, nonce: u128) -> Result<bool> {
        let (server, get) = (self.meta.server().await?, Get::new(nonce_key(nonce)));
        let (tables, call, name) = (self.membership.tables(&server), master_call(), meta::table_name());
        Ok(!self.membership.while_alive(&server, tables.get(&call, &name, &get)).await?.is_empty())
    }

    /// The state machine is told under the catalog's lock, so the two never disagree.
    fn apply(&self, changes: Vec<Change>) {
        let mut catalog = self.catalog.write();
        let (mut tables, mut regions) = (BTreeSet::<TableName>::new(), BTreeSet::<RegionId>::new());
        for change in changes {
            match &change {
                Change::Region(RegionLocation { region, .. }) | Change::NoRegion(region) => {
                    let replaced = catalog.region_at(&region.table, &region.range.start);
                    regions.extend(replaced.map(|location| location.region.id).into_iter().chain([region.id]));
                }
                Change::Table(table) => drop(tables.insert(table.schema.name().clone())),
                Change::NoTable(table) => drop(tables.insert(table.clone())),
                // The regions that a procedure is to retire are not served.
                Change::Procedure(table, _) | Change::NoProcedure(table) => {
                    let next = if let Change::Procedure(_, next) = &change { Some(next) } else { None };
                    let procedures = catalog.procedures.get(table).into_iter().chain(next);
                    regions.extend(procedures.flat_map(|procedure| &procedure.retired).map(|&id| RegionId(id)));
                }
                _ => {}
            }
            catalog.apply(change);
        }
        let (mut served, mut gone) = (Vec::new(), Vec::new());
        for id in regions {
            match catalog.find_region(id).filter(|location| catalog.should_serve(&location.region)) {
                Some(location) if tables.contains(&location.region.table) => {}
                Some(location) => served.push(location.clone()),
                None => gone.push(id),
            }
        }
        self.states.step(Event::Regions(served, gone));
        for table in tables {
            let regions = catalog.regions_to_serve(&table);
            self.states.step(Event::Table(table, regions));
        }
    }

    async fn write_meta(&self, serial: u64, mutations: &[Mutation]) -> Result<()> {
        let server = self.meta.server().await?;
        let (host, call) = (self.membership.host(&server), master_call());
        let write = host.write_meta(&call, self.leadership.epoch, serial, mutations);
        let written = self.membership.while_alive(&server, write).await;
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotServing) {
            self.meta.forget_server().await;
        }
        written
    }
}
