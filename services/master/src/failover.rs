//! Opens the regions that the assignment state machine finds unassigned.
//!
//! It takes no table's lock and each region goes by itself, so a failover waits for no move, split or other failover.

use std::sync::Arc;
use std::task::Poll;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use staffa_model::{RegionLocation, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use crate::assignment::{Assigner, Attempt, Event};
use crate::catalog_writer::CatalogWriter;
use crate::events::{EventLog, Happening};
use crate::leadership::Leadership;
use crate::metrics::Metrics;

pub struct Failover {
    pub leadership: Arc<Leadership>,
    pub assigner: Arc<Assigner>,
    pub writer: Arc<CatalogWriter>,
    pub events: Arc<EventLog>,
    pub metrics: Metrics,
}

impl Failover {
    pub async fn run(self) {
        let Assigner { membership, states, selector, .. } = &*self.assigner;
        let (permits, mut permit_count) = (Semaphore::new(0), 0);
        let (mut running, mut live) = (FuturesUnordered::new(), None);
        loop {
            let now_live = membership.note_departures();
            if live.as_ref() != Some(&now_live) {
                states.step(Event::Servers(now_live.clone()));
                live = Some(now_live.clone());
                let more = membership.parallel_requests().saturating_sub(permit_count);
                permits.add_permits(more);
                permit_count += more;
            }
            let (attempts, next_tick) = states.tick(&selector.candidates());
            running.extend(attempts.into_iter().map(|attempt| self.run_attempt(attempt, &permits)));
            tokio::select! {
                biased;
                () = membership.until(|| membership.live() != now_live) => {}
                // Those that have ended are taken together, since each turn of this loop looks at every server.
                Some(()) = running.next() => while let Poll::Ready(Some(())) = futures::poll!(running.next()) {},
                () = states.changed.notified() => {}
                () = sleep_until(next_tick.unwrap_or_else(Instant::now)), if next_tick.is_some() => {}
            }
        }
    }

    async fn run_attempt(&self, attempt: Attempt, permits: &Semaphore) {
        let failure = self.open(&attempt, permits).await.err();
        failure.iter().for_each(|error| self.leadership.note_failure(error));
        self.assigner.states.end_attempt(attempt, failure);
    }

    async fn open(&self, Attempt { location, target, .. }: &Attempt, permits: &Semaphore) -> Result<()> {
        let RegionLocation { region, server: last } = location.clone();
        let placed = self.assigner.open_if_wanted(&region, target.clone(), permits).await?;
        self.metrics.failovers.inc_by((last.as_ref() != Some(&placed.server)).into());
        if let Some(last) = last.as_ref().filter(|&last| *last != placed.server) {
            let (table, from, to) = (region.table.clone(), last.address.clone(), placed.server.address.clone());
            let happening = match self.assigner.membership.may_have_failed(last.log) {
                true => Happening::Failover { table, from, to },
                false => Happening::Reopening { table, to },
            };
            self.events.note(happening, 1);
        }
        self.writer.record_location(RegionLocation { region, server: Some(placed.server) }, last).await?;
        placed.damage.map_or(Ok(()), Err)
    }
}
