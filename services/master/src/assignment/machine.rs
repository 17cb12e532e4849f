//! The assignment state machine: the one place that says where each region stands.
//!
//! It does no I/O and reads no clock. [`Machine::step`] tells it what has happened, and [`Machine::tick`] asks which
//! regions to open. `scripts/` has its tests.
//!
//! ```text
//!             its server goes or lacks it            its pause ends
//!     Open ─────────────────────────────▶ Unassigned ──────────────▶ Opening ──▶ Open
//!      │ ▲                                 ▲      ▲                     │
//!      ▼ │                 the move fails  │      └─────────────────────┘
//!     Moving ──────────────────────────────┘         the attempt fails
//! ```
//!
//! A region that should not be served, as when its table is disabled or it is being split, is not tracked. Procedures
//! open and close those, and the catalog then hands them over.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use staffa_model::{Error, ErrorKind, LogId, RegionId, RegionInfo, RegionLocation, ServerInfo, TableName};
use tokio::time::Instant;

use crate::leadership::{FIRST_RETRY, LONGEST_RETRY, is_transient};

/// How often a damaged region is tried again.
pub const DAMAGE_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum State {
    /// Meta names a live server, which as far as is known has the region.
    Open {
        since: Instant,
    },
    /// A move has it, so its server may rightly lack it.
    Moving,
    /// It is opened at `retry_at`. With no `cause`, it only lacks a live server.
    Unassigned {
        cause: Option<Error>,
        failures: u32,
        retry_at: Instant,
    },
    Opening {
        cause: Option<Error>,
        failures: u32,
        attempt: u64,
        target: LogId,
    },
}

impl State {
    fn unassigned(cause: Option<Error>, now: Instant) -> Self {
        Self::Unassigned { cause, failures: 0, retry_at: now }
    }

    fn after_failure(cause: Error, earlier_failures: u32, now: Instant) -> Self {
        let backoff = (FIRST_RETRY * 2u32.pow(earlier_failures.min(10))).min(LONGEST_RETRY);
        let retry_at = now + if is_transient(&cause) { backoff } else { DAMAGE_RETRY };
        Self::Unassigned { cause: Some(cause), failures: earlier_failures.saturating_add(1), retry_at }
    }

    pub fn is_in_transition(&self) -> bool {
        matches!(self, Self::Unassigned { .. } | Self::Opening { .. })
    }

    pub fn cause(&self) -> Option<&Error> {
        match self {
            Self::Unassigned { cause, .. } | Self::Opening { cause, .. } => cause.as_ref(),
            Self::Open { .. } | Self::Moving => None,
        }
    }
}

pub enum Event {
    /// These are the live servers.
    Servers(Vec<ServerInfo>),
    /// These are all of a table's regions that should be served.
    Table(TableName, Vec<RegionLocation>),
    /// The first should be served, and meta has them there. The second should not.
    Regions(Vec<RegionLocation>, Vec<RegionId>),
    /// What the servers that were `asked` at one time have answered.
    Heartbeats {
        asked: Instant,
        held: BTreeMap<ServerInfo, BTreeSet<RegionId>>,
    },
    MoveBegan(RegionId),
    /// A move or a procedure has opened or closed a region, or has failed to.
    Outcome(RegionId, Option<Error>),
    AttemptEnded(Attempt, Option<Error>),
}

/// A region to open. [`Event::AttemptEnded`] must follow.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub number: u64,
    /// As meta has it.
    pub location: RegionLocation,
    /// The server to use, unless the manifest names a live one.
    pub target: ServerInfo,
}

struct Tracked {
    location: RegionLocation,
    state: State,
}

impl Tracked {
    fn named_wal(&self) -> Option<LogId> {
        self.location.server.as_ref().map(|server| server.log)
    }

    fn counted_wal(&self) -> Option<LogId> {
        if let State::Opening { target, .. } = self.state { Some(target) } else { self.named_wal() }
    }
}

/// Only [`Self::insert`] and [`Self::remove`] change `regions`, and they keep every index but `by_table`.
#[derive(Default)]
pub struct Machine {
    live: BTreeSet<ServerInfo>,
    regions: BTreeMap<RegionId, Tracked>,
    by_table: BTreeMap<TableName, BTreeSet<RegionId>>,
    /// By the server that meta names.
    by_server: BTreeMap<LogId, BTreeSet<RegionId>>,
    /// How many regions each server has, or is being given.
    counts: BTreeMap<LogId, usize>,
    in_transition: BTreeSet<RegionId>,
    /// The unassigned regions, by `retry_at`.
    waiting: BTreeSet<(Instant, RegionId)>,
    /// Those of regions that a procedure has yet to hand over.
    early_failures: BTreeMap<RegionId, Error>,
    last_attempt: u64,
}

impl Machine {
    pub fn step(&mut self, event: Event, now: Instant) {
        match event {
            Event::Servers(live) => self.set_servers(live.into_iter().collect(), now),
            Event::Table(table, locations) => self.set_table(table, locations, now),
            Event::Regions(served, gone) => self.set_regions(served, gone, now),
            Event::Heartbeats { asked, held } => self.find_missing(asked, &held, now),
            Event::MoveBegan(region) => {
                if let Some(State::Open { .. }) = self.state(region) {
                    self.set_state(region, State::Moving);
                }
            }
            Event::Outcome(region, failure) => match self.state(region) {
                None => match failure {
                    Some(failure) => drop(self.early_failures.insert(region, failure)),
                    None => drop(self.early_failures.remove(&region)),
                },
                // The attempt will tell.
                Some(State::Opening { .. }) => {}
                Some(_) => self.conclude(region, failure, 0, now),
            },
            Event::AttemptEnded(Attempt { number, location, .. }, failure) => {
                // Otherwise the region has been closed since, and the attempt says nothing of it now.
                if let Some(&State::Opening { attempt, failures, .. }) = self.state(location.region.id)
                    && attempt == number
                {
                    self.conclude(location.region.id, failure, failures, now);
                }
            }
        }
    }

    /// Begins an attempt for each region whose pause is over, on the one of `candidates` that has fewest regions.
    pub fn tick(&mut self, candidates: &[ServerInfo], now: Instant) -> Vec<Attempt> {
        let due: Vec<RegionId> = self.waiting.iter().take_while(|(at, _)| *at <= now).map(|(_, id)| *id).collect();
        let mut attempts = Vec::new();
        for (region, target) in due.iter().zip(self.choose(candidates, due.len())) {
            if let Some(Tracked { location, state: State::Unassigned { cause, failures, .. } }) =
                self.regions.get(region)
            {
                self.last_attempt += 1;
                let (attempt, cause, failures) = (self.last_attempt, cause.clone(), *failures);
                let opening = State::Opening { cause, failures, attempt, target: target.log };
                attempts.push(Attempt { number: attempt, location: location.clone(), target });
                self.set_state(*region, opening);
            }
        }
        attempts
    }

    /// When [`Self::tick`] will next have work, if nothing else happens.
    pub fn next_tick(&self) -> Option<Instant> {
        self.waiting.first().map(|(at, _)| *at)
    }

    /// A server for each of `count` regions, always the one that would have fewest. None if there is no candidate.
    pub fn choose(&self, candidates: &[ServerInfo], count: usize) -> Vec<ServerInfo> {
        if count == 0 {
            return Vec::new();
        }
        let weigh = |(index, server): (usize, &ServerInfo)| {
            Reverse((self.counts.get(&server.log).copied().unwrap_or(0), index))
        };
        let mut servers: BinaryHeap<_> = candidates.iter().enumerate().map(weigh).collect();
        let emptiest = |_| {
            let Reverse((regions, index)) = servers.pop()?;
            servers.push(Reverse((regions + 1, index)));
            Some(candidates[index].clone())
        };
        (0..count).map_while(emptiest).collect()
    }

    /// None for a region that should not be served.
    pub fn state(&self, region: RegionId) -> Option<&State> {
        self.regions.get(&region).map(|tracked| &tracked.state)
    }

    #[cfg(test)]
    pub fn regions(&self) -> impl Iterator<Item = (&RegionLocation, &State)> {
        self.regions.values().map(|tracked| (&tracked.location, &tracked.state))
    }

    /// Whether a region is in transition that is expected to open.
    pub fn is_recovering(&self) -> bool {
        self.in_transition.iter().any(|region| self.regions[region].state.cause().is_none_or(is_transient))
    }

    /// The regions that should be served and are not, each with the cause unless it only lacks a server.
    pub fn in_transition(&self) -> Vec<(RegionInfo, Option<Error>)> {
        let unserved = self.in_transition.iter().map(|region| &self.regions[region]);
        unserved.map(|tracked| (tracked.location.region.clone(), tracked.state.cause().cloned())).collect()
    }

    /// Another server may succeed where one has failed, so every pause ends.
    fn set_servers(&mut self, live: BTreeSet<ServerInfo>, now: Instant) {
        if live == self.live {
            return;
        }
        let gone = self.live.difference(&live).filter_map(|server| self.by_server.get(&server.log));
        let concerned: BTreeSet<RegionId> = gone.flatten().chain(&self.in_transition).copied().collect();
        self.live = live;
        for region in concerned {
            if let Some(State::Unassigned { cause, .. }) = self.state(region) {
                self.set_state(region, State::unassigned(cause.clone(), now));
            }
            self.check_server(region, now);
        }
    }

    fn set_table(&mut self, table: TableName, locations: Vec<RegionLocation>, now: Instant) {
        let wanted: BTreeSet<RegionId> = locations.iter().map(|location| location.region.id).collect();
        let gone = self.by_table.get(&table).map(|tracked| tracked - &wanted).unwrap_or_default();
        self.set_regions(locations, gone.into_iter().collect(), now);
    }

    fn set_regions(&mut self, served: Vec<RegionLocation>, gone: Vec<RegionId>, now: Instant) {
        for region in gone {
            if let Some(tracked) = self.remove(region) {
                remove_from(&mut self.by_table, &tracked.location.region.table, region);
            }
        }
        served.into_iter().for_each(|location| self.track(location, now));
    }

    fn track(&mut self, location: RegionLocation, now: Instant) {
        let region = location.region.id;
        let state = match self.remove(region) {
            Some(Tracked { location: last, state }) if last == location || !matches!(state, State::Open { .. }) => {
                state
            }
            Some(_) => State::Open { since: now },
            None => {
                self.by_table.entry(location.region.table.clone()).or_default().insert(region);
                State::Open { since: now }
            }
        };
        self.insert(Tracked { location, state });
        match self.early_failures.remove(&region) {
            Some(failure) => self.conclude(region, Some(failure), 0, now),
            None => self.check_server(region, now),
        }
    }

    /// A region can be missing after a move that was cut off, or a late request to close it.
    fn find_missing(&mut self, asked: Instant, held: &BTreeMap<ServerInfo, BTreeSet<RegionId>>, now: Instant) {
        let lacking = held.iter().filter_map(|(server, held)| Some(self.by_server.get(&server.log)?.difference(held)));
        let was_open = |region: &RegionId| matches!(self.state(*region), Some(State::Open { since }) if *since < asked);
        let missing: Vec<RegionId> = lacking.flatten().copied().filter(was_open).collect();
        for region in missing {
            let cause = ErrorKind::NotServing.error("its server does not have it");
            self.set_state(region, State::unassigned(Some(cause), now));
        }
    }

    fn conclude(&mut self, region: RegionId, failure: Option<Error>, earlier_failures: u32, now: Instant) {
        let failed = |cause| State::after_failure(cause, earlier_failures, now);
        self.set_state(region, failure.map_or(State::Open { since: now }, failed));
        self.check_server(region, now);
    }

    /// Brings the state into line with whether meta names a live server.
    fn check_server(&mut self, region: RegionId, now: Instant) {
        let Some(Tracked { location, state }) = self.regions.get(&region) else { return };
        let is_live = location.server.as_ref().is_some_and(|server| self.live.contains(server));
        match state {
            State::Open { .. } | State::Moving if !is_live => self.set_state(region, State::unassigned(None, now)),
            State::Unassigned { cause: None, .. } if is_live => self.set_state(region, State::Open { since: now }),
            _ => {}
        }
    }

    fn set_state(&mut self, region: RegionId, state: State) {
        if let Some(tracked) = self.remove(region) {
            self.insert(Tracked { state, ..tracked });
        }
    }

    fn insert(&mut self, tracked: Tracked) {
        let region = tracked.location.region.id;
        tracked.named_wal().into_iter().for_each(|wal| self.by_server.entry(wal).or_default().extend([region]));
        tracked.counted_wal().into_iter().for_each(|wal| *self.counts.entry(wal).or_default() += 1);
        self.in_transition.extend(tracked.state.is_in_transition().then_some(region));
        if let State::Unassigned { retry_at, .. } = tracked.state {
            self.waiting.insert((retry_at, region));
        }
        self.regions.insert(region, tracked);
    }

    fn remove(&mut self, region: RegionId) -> Option<Tracked> {
        let tracked = self.regions.remove(&region)?;
        tracked.named_wal().into_iter().for_each(|wal| remove_from(&mut self.by_server, &wal, region));
        if let Some(Entry::Occupied(mut count)) = tracked.counted_wal().map(|wal| self.counts.entry(wal)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        self.in_transition.remove(&region);
        if let State::Unassigned { retry_at, .. } = tracked.state {
            self.waiting.remove(&(retry_at, region));
        }
        Some(tracked)
    }
}

fn remove_from<K: Ord>(index: &mut BTreeMap<K, BTreeSet<RegionId>>, key: &K, region: RegionId) {
    if index.get_mut(key).is_some_and(|regions| regions.remove(&region) && regions.is_empty()) {
        index.remove(key);
    }
}
