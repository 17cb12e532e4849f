//! Fills the location cache from meta.

use std::sync::Arc;

use staffa_api::{Call, Locator, Tables};
use staffa_model::{ErrorKind, Located, Printable, RegionLocation, Result, RowTarget, TableName};
use tokio::sync::Semaphore;
use tokio::time::timeout_at;

use super::cache::{LocationCache, Route};
use super::silence;

/// The other requests that miss wait their turn, by when one of these has most often found their region too.
const PARALLEL_LOOK_UPS: usize = 4;

pub(super) type Dial = Box<dyn Fn(&str) -> Arc<dyn Tables> + Send + Sync>;

pub(super) struct Locations {
    pub locator: Arc<dyn Locator>,
    pub cache: LocationCache,
    dial: Dial,
    turns: Semaphore,
}

impl Locations {
    pub fn new(locator: Arc<dyn Locator>, dial: Dial) -> Self {
        Self { locator, cache: LocationCache::default(), dial, turns: Semaphore::new(PARALLEL_LOOK_UPS) }
    }

    /// For a place that the cache lacked.
    pub async fn look_up(&self, call: &Call, table: &TableName, target: RowTarget<'_>) -> Result<Arc<Route>> {
        let _turn = timeout_at(call.deadline, self.turns.acquire()).await.map_err(|_| {
            ErrorKind::Unavailable.error(format!("cannot look up a region of {table}: earlier look-ups have no answer"))
        })?;
        if let Some(route) = self.cache.find(table, target) {
            return Ok(route);
        }
        let Located { location, neighbours } = silence::locate(&*self.locator, call, table, target).await?;
        for neighbour in &neighbours {
            self.remember(table, neighbour);
        }
        self.remember(table, &location).ok_or_else(|| {
            let start = Printable(&location.region.range.start);
            ErrorKind::NotServing.error(format!("no server has the region of {table} that starts at '{start:.64}'"))
        })
    }

    /// None if no server has the region.
    fn remember(&self, table: &TableName, RegionLocation { region, server }: &RegionLocation) -> Option<Arc<Route>> {
        let address = &server.as_ref()?.address;
        let is_same = |known: &Arc<Route>| known.range == region.range && known.address == *address;
        Some(self.cache.find(table, RowTarget::At(&region.range.start)).filter(is_same).unwrap_or_else(|| {
            let route = Arc::new(Route::new(&region.range, (self.dial)(address), address.clone()));
            self.cache.insert(table, route.clone());
            route
        }))
    }
}
