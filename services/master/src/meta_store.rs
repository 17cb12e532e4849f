//! Reading and writing meta, wherever it is served.

use staffa_model::{ErrorKind, Get, Mutation, Result, Scan, ServerInfo, meta};

use crate::catalog::{Catalog, Change, nonce_key};
use crate::{Master, order_call};

impl Master {
    /// Meta's server. If it has none that is alive, it is given one first.
    pub(crate) async fn meta_server(&self) -> Result<ServerInfo> {
        let mut current = self.meta.lock().await;
        if let Some(server) = current.as_ref().filter(|server| self.live_servers().contains(server)) {
            return Ok(server.clone());
        }
        let choice = self.choose_servers(1)?.remove(0);
        let placed = self.open_region(&meta::region(), &meta::table()?, choice).await?;
        placed.damage.map_or(Ok(()), Err)?;
        self.coordinator.set_meta_location(self.epoch, Some(placed.server.clone())).await?;
        Ok(current.insert(placed.server).clone())
    }

    /// Fences older masters out of meta, then reads it all.
    pub(crate) async fn load_catalog(&self) -> Result<()> {
        self.write_meta(&[]).await?;
        let tables = self.network.tables(&self.meta_server().await?.address);
        let (mut catalog, mut position) = (Catalog::built_in()?, None);
        let scan = Scan::all();
        loop {
            let page = tables.scan(&order_call(), &meta::table_name(), &scan, position.as_ref()).await?;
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
        let _turn = self.writing.lock().await;
        let changes = plan(&self.catalog.read())?;
        if changes.is_empty() {
            return Ok(());
        }
        let mutations: Vec<Mutation> = changes.iter().map(Change::mutation).collect();
        if let Err(error) = self.persist(|| self.write_meta(&mutations)).await {
            // The catalog may no longer be what meta holds.
            return Err(self.resign(error));
        }
        let mut catalog = self.catalog.write();
        changes.into_iter().for_each(|change| catalog.apply(change));
        Ok(())
    }

    async fn write_meta(&self, mutations: &[Mutation]) -> Result<()> {
        let written = self.host(&self.meta_server().await?).write_meta(&order_call(), self.epoch, mutations).await;
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotServing) {
            self.meta.lock().await.take();
        }
        written
    }

    /// Whether a command with this nonce has been accepted, by this master or an earlier one.
    pub(crate) async fn has_accepted(&self, nonce: u128) -> Result<bool> {
        let tables = self.network.tables(&self.meta_server().await?.address);
        Ok(!tables.get(&order_call(), &meta::table_name(), &Get::new(nonce_key(nonce))).await?.is_empty())
    }
}
