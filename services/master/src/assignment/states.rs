//! The state machine, shared between the master's tasks.

use parking_lot::{Mutex, MutexGuard};
use staffa_model::{Error, RegionId, RegionInfo, ServerInfo};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::machine::{Attempt, Event, Machine};
use crate::leadership::is_transient;

/// Whoever holds the catalog's lock may call this, and not the other way round.
#[derive(Default)]
pub struct RegionStates {
    machine: Mutex<Machine>,
    /// Wakes the failover task.
    pub changed: Notify,
}

impl RegionStates {
    pub fn step(&self, event: Event) {
        self.machine.lock().step(event, Instant::now());
        self.changed.notify_one();
    }

    /// The attempts to begin, and when to ask again.
    pub fn tick(&self, candidates: &[ServerInfo]) -> (Vec<Attempt>, Option<Instant>) {
        let mut machine = self.machine.lock();
        (machine.tick(candidates, Instant::now()), machine.next_tick().filter(|_| !candidates.is_empty()))
    }

    pub fn read(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock()
    }

    /// Tells how a move or a procedure has fared with a region.
    pub fn report(&self, region: &RegionInfo, failure: Option<&Error>) {
        self.log_damage(region, failure);
        self.step(Event::Outcome(region.id, failure.cloned()));
    }

    pub fn end_attempt(&self, attempt: Attempt, failure: Option<Error>) {
        self.log_damage(&attempt.location.region, failure.as_ref());
        self.step(Event::AttemptEnded(attempt, failure));
    }

    /// Whether it should be served, and is.
    pub fn is_served(&self, region: RegionId) -> bool {
        self.read().state(region).is_some_and(|state| !state.is_in_transition())
    }

    pub fn is_recovering(&self) -> bool {
        self.read().is_recovering()
    }

    fn log_damage(&self, region: &RegionInfo, failure: Option<&Error>) {
        let Some(error) = failure.filter(|error| !is_transient(error)) else { return };
        if self.read().state(region.id).and_then(|state| state.cause()) != failure {
            tracing::error!(region = %region.id, table = %region.table, %error, "a region cannot be served");
        }
    }
}
