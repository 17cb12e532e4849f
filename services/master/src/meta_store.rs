//! Reading and writing meta, wherever it is served.

use staffa_model::{ErrorKind, Get, Mutation, Result, Scan, ServerInfo, ServerLoad, meta};

use crate::catalog::{Catalog, Change, nonce_key};
use crate::{Master, order_call};

impl Master {
    /// Meta's server. If it has none that is alive, it is given one first.
    pub(crate) async fn meta_server(&self) -> Result<ServerInfo> {
        let mut current = self.meta.lock().await;
        if let Some(server) = current.as_ref().filter(|server| self.live_servers().contains(server)) {
            return Ok(server.clone());
        }
        self.place_meta(&mut current, self.choose_servers(1)?.remove(0)).await
    }

    async fn place_meta(&self, current: &mut Option<ServerInfo>, choice: ServerInfo) -> Result<ServerInfo> {
        *current = None;
        let placed = self.open_region(&meta::region(), &meta::table()?, choice).await?;
        placed.damage.map_or(Ok(()), Err)?;
        self.coordinator.set_meta_location(self.epoch, Some(placed.server.clone())).await?;
        Ok(current.insert(placed.server).clone())
    }

    pub(crate) async fn move_meta(&self, to: &ServerInfo) -> Result<()> {
        let from = self.meta_server().await?;
        if from == *to {
            return Ok(());
        }
        self.warm(meta::REGION_ID, &from, to).await;
        let _no_write_in_flight = self.writing.lock().await;
        let mut current = self.meta.lock().await;
        *current = None;
        let moved = async {
            self.release(&from, meta::REGION_ID).await?;
            self.place_meta(&mut current, to.clone()).await
        };
        moved.await.map(drop).inspect_err(|_| self.misplaced.notify_one())
    }

    /// Places meta again if its server does not have it, or the coordinator names another.
    pub(crate) async fn check_meta(&self, loads: &[ServerLoad]) -> Result<()> {
        let Ok(mut current) = self.meta.try_lock() else { return Ok(()) };
        let Some(server) = current.clone() else { return Ok(()) };
        let lacks_meta = |load: &ServerLoad| load.regions.iter().all(|load| load.region.id != meta::REGION_ID);
        let is_published = self.coordinator.meta_location().borrow().as_ref() == Some(&server);
        if !is_published || loads.iter().any(|load| load.server == server && lacks_meta(load)) {
            self.place_meta(&mut current, server).await.inspect_err(|_| self.misplaced.notify_one())?;
        }
        Ok(())
    }

    /// Fences older masters out of meta, then reads it all.
    pub(crate) async fn load_catalog(&self) -> Result<()> {
        self.write_meta(0, &[]).await?;
        let server = self.meta_server().await?;
        let tables = self.network.tables(&server.address);
        let (mut catalog, mut position) = (Catalog::built_in()?, None);
        let scan = Scan::all();
        loop {
            let page =
                self.order(&server, tables.scan(&order_call(), &meta::table_name(), &scan, position.as_ref())).await?;
            for row in &page.rows {
                Change::from_row(row)?.into_iter().for_each(|change| catalog.apply(change));
            }
            position = page.next;
            if position.is_none() {
                *self.catalog.write() = catalog;
                return Ok(());
            }
        }
    }

    /// Works out changes from the catalog, and makes them in meta and in the catalog as one step.
    ///
    /// A write that failed may still land, so it is sent until it does. Not to be dropped half way.
    pub(crate) async fn commit(&self, plan: impl FnOnce(&Catalog) -> Result<Vec<Change>>) -> Result<()> {
        let mut serial = self.writing.lock().await;
        let changes = plan(&self.catalog.read())?;
        if changes.is_empty() {
            return Ok(());
        }
        let mutations: Vec<Mutation> = changes.iter().map(Change::mutation).collect();
        *serial += 1;
        if let Err(error) = self.persist(|| self.write_meta(*serial, &mutations)).await {
            // The catalog may no longer be what meta holds.
            return Err(self.resign(error));
        }
        let mut catalog = self.catalog.write();
        changes.into_iter().for_each(|change| catalog.apply(change));
        Ok(())
    }

    async fn write_meta(&self, serial: u64, mutations: &[Mutation]) -> Result<()> {
        let server = self.meta_server().await?;
        let written =
            self.order(&server, self.host(&server).write_meta(&order_call(), self.epoch, serial, mutations)).await;
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotServing) {
            self.meta.lock().await.take();
        }
        written
    }

    /// Whether a command with this nonce has been accepted, by this master or an earlier one.
    pub(crate) async fn has_accepted(&self, nonce: u128) -> Result<bool> {
        let (server, get) = (self.meta_server().await?, Get::new(nonce_key(nonce)));
        let tables = self.network.tables(&server.address);
        Ok(!self.order(&server, tables.get(&order_call(), &meta::table_name(), &get)).await?.is_empty())
    }
}
