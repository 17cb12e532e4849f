//! Opens whatever should be served and is not.
//!
//! It takes no table's lock and each region goes by itself, so a failover waits for no move, split or other failover.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use staffa_model::{ErrorKind, RegionLocation, Result, ServerInfo, meta};
use tokio::time::{Instant, sleep_until};

use crate::catalog::{Catalog, Change};
use crate::{Happening, Master, can_pass};

/// How often a damaged region is tried again.
const DAMAGE_RETRY: Duration = Duration::from_secs(5);

/// A region's new place, and the server that the catalog had for it before.
pub type Arrival = (RegionLocation, Option<ServerInfo>);

impl Master {
    /// The regions that should be served, and that no live server is known to serve.
    pub(crate) fn unserved(&self) -> Vec<RegionLocation> {
        let catalog = self.catalog.read();
        let (live, troubles) = (self.live_servers(), self.troubles.lock());
        let is_served = |RegionLocation { region, server }: &RegionLocation| {
            server.as_ref().is_some_and(|server| live.contains(server)) && !troubles.contains_key(&region.id)
        };
        let unserved = catalog.all_regions().filter(|at| !is_served(at) && catalog.should_serve(&at.region));
        unserved.cloned().collect()
    }

    pub(crate) async fn keep_assigned(&self) {
        let new_backoff = || self.bucket.env().backoff(Duration::from_millis(20), Duration::from_millis(500));
        let (mut opens, mut opening, mut backoff) = (FuturesUnordered::new(), BTreeSet::new(), new_backoff());
        loop {
            let (live, mut due) = (self.call_roll(), self.unserved());
            if due.is_empty() && !live.is_empty() {
                backoff = new_backoff();
            }
            due.retain(|location| !opening.contains(&location.region.id));
            if opening.insert(meta::REGION_ID) {
                opens.push(self.ensure_meta().map(|outcome| (meta::REGION_ID, outcome)).boxed());
            }
            // With no server, meta's failure says so and brings the next round.
            let choices = self.choose_servers(due.len()).unwrap_or_default();
            for (location, choice) in due.into_iter().zip(choices) {
                let region = location.region.id;
                opening.insert(region);
                opens.push(self.reopen(location, choice).map(move |outcome| (region, outcome)).boxed());
            }

            let (mut next_round, mut pause) = (Instant::now() + DAMAGE_RETRY, None);
            let mut servers_changed = pin!(self.until(|| self.live_servers() != live));
            loop {
                tokio::select! {
                    biased;
                    () = &mut servers_changed => break,
                    () = self.misplaced.notified() => break,
                    () = sleep_until(next_round) => break,
                    Some((region, outcome)) = opens.next() => {
                        opening.remove(&region);
                        if outcome.inspect_err(|error| self.note_failure(error)).is_err_and(|error| can_pass(&error)) {
                            next_round = next_round.min(Instant::now() + *pause.get_or_insert_with(|| backoff.next_pause()));
                        }
                    }
                }
            }
        }
    }

    async fn reopen(&self, RegionLocation { region, server: last }: RegionLocation, choice: ServerInfo) -> Result<()> {
        let placed = self.open_if_wanted(&region, choice).await;
        if !self.catalog.read().should_serve(&region) {
            // A procedure that fails can leave it to be served after all.
            return Err(ErrorKind::NotServing.error(format!("region {} is being closed or replaced", region.id)));
        }
        self.note_trouble(&region, placed.as_ref().map_or_else(Some, |placed| placed.damage.as_ref()));
        let server = placed?.server;
        self.metrics.reopens.inc_by((last.as_ref() != Some(&server)).into());
        if let Some(last) = last.as_ref().filter(|&last| *last != server) {
            let (table, from, to) = (region.table.clone(), last.address.clone(), server.address.clone());
            self.note_event(Happening::Failover { table, from, to }, 1);
        }
        self.record_arrival((RegionLocation { region, server: Some(server.clone()) }, last)).await?;
        // If it has died meanwhile, the round that its death brought left this region out.
        self.check_alive(&server)
    }

    async fn ensure_meta(&self) -> Result<()> {
        self.check_alive(&self.meta_server().await?)
    }

    /// Writes a region's new place to meta, together with any others that are waiting, unless it has been overtaken.
    pub(crate) async fn record_arrival(&self, arrival: Arrival) -> Result<()> {
        self.arrivals.lock().push(arrival);
        let changes = |catalog: &Catalog| {
            let is_news = |(now, last): &Arrival| {
                now.server != *last
                    && catalog.should_serve(&now.region)
                    && catalog.current(&now.region).is_some_and(|known| known.server == *last)
            };
            let arrivals = std::mem::take(&mut *self.arrivals.lock());
            Ok(arrivals.into_iter().filter(is_news).map(|(now, _)| Change::Region(now)).collect())
        };
        self.commit(changes).await
    }
}
