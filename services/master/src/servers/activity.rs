//! Each region's size and request rate, as heartbeats have shown them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use staffa_model::{LogId, RegionId, RegionLoad, ServerInfo, ServerLoad, meta};
use tokio::time::Instant;

use super::HEARTBEAT_EVERY;
use crate::catalog::Catalog;

/// The time over which a region's load is averaged.
const SMOOTHING: Duration = Duration::from_secs(10);
/// A region with fewer requests a second than this is idle.
const IDLE_RATE: f64 = 1.0;
/// Below this, a rate that is falling is taken for 0.
const LEAST_RATE: f64 = 0.01;
const FORGET_EVERY: Duration = Duration::from_secs(60);

/// What heartbeats have shown of a region.
#[derive(Clone, Debug)]
pub struct Activity {
    requests: u64,
    pub bytes: u64,
    /// Requests a second, smoothed.
    pub rate: f64,
    /// Since when every heartbeat has found it over the load at which regions split, or idle.
    pub busy_since: Option<Instant>,
    pub idle_since: Option<Instant>,
}

impl Activity {
    /// `seconds` have passed since the last round.
    fn advance(&mut self, requests: u64, seconds: f64, busy_rate: f64) {
        // A move starts the counters again.
        let rate = requests.checked_sub(self.requests).map_or(self.rate, |requests| requests as f64 / seconds);
        let smoothed = self.rate + (rate - self.rate) * (seconds / SMOOTHING.as_secs_f64()).min(1.0);
        (self.requests, self.rate) = (requests, if smoothed < LEAST_RATE { 0.0 } else { smoothed });
        self.busy_since = (rate >= busy_rate).then(|| self.busy_since.unwrap_or_else(Instant::now));
        self.idle_since = (rate < IDLE_RATE).then(|| self.idle_since.unwrap_or_else(Instant::now));
    }

    /// Whether a round that does not name it would change nothing.
    fn is_settled(&self) -> bool {
        self.rate == 0.0 && self.idle_since.is_some()
    }
}

#[derive(Default)]
pub struct LoadTracker {
    regions: Mutex<BTreeMap<RegionId, Activity>>,
    rounds: Mutex<Rounds>,
    releases: Mutex<Vec<(ServerInfo, u64)>>,
}

#[derive(Default)]
struct Rounds {
    /// When each server last answered, and those of its regions that have not settled.
    servers: BTreeMap<LogId, (Instant, BTreeSet<RegionId>)>,
    last_forgotten: Option<Instant>,
}

impl LoadTracker {
    /// Takes one round of heartbeats, which leave out the regions that have not changed. A region with `busy_rate`
    /// requests a second is busy.
    pub fn record(&self, catalog: &Catalog, loads: &[ServerLoad], busy_rate: f64) {
        let (now, regions, rounds) = (Instant::now(), &mut *self.regions.lock(), &mut *self.rounds.lock());
        for load in loads {
            let (answered, unsettled) = rounds.servers.entry(load.server.log).or_insert_with(|| (now, BTreeSet::new()));
            let seconds = std::mem::replace(answered, now).elapsed().max(HEARTBEAT_EVERY).as_secs_f64();
            let mut quiet = std::mem::take(unsettled);
            load.closed_regions.iter().flatten().for_each(|region| _ = quiet.remove(region));
            for RegionLoad { region, reads, writes, file_bytes, memstore_bytes, .. } in &load.regions {
                let (requests, bytes) = (reads + writes, file_bytes + memstore_bytes);
                let first = Activity { requests, bytes, rate: 0.0, busy_since: None, idle_since: None };
                regions
                    .entry(region.id)
                    .and_modify(|it| it.advance(requests, seconds, busy_rate))
                    .or_insert(first)
                    .bytes = bytes;
                quiet.remove(&region.id);
                unsettled.insert(region.id);
            }
            // A whole report leaves out only the regions that the server no longer has.
            for region in quiet.into_iter().filter(|_| load.closed_regions.is_some()) {
                if let Some(activity) = regions.get_mut(&region) {
                    activity.advance(activity.requests, seconds, busy_rate);
                    unsettled.extend((!activity.is_settled()).then_some(region));
                }
            }
        }
        if rounds.last_forgotten.is_none_or(|last| last.elapsed() >= FORGET_EVERY) {
            // The successors of a split are open before the catalog has them.
            let successors = catalog.procedures.values().flat_map(|procedure| &procedure.successors);
            let successors: BTreeSet<RegionId> = successors.map(|successor| RegionId(successor.id)).collect();
            regions.retain(|&id, _| {
                id == meta::REGION_ID || catalog.find_region(id).is_some() || successors.contains(&id)
            });
            rounds.servers.retain(|_, (answered, _)| answered.elapsed() < FORGET_EVERY);
            rounds.last_forgotten = Some(now);
        }
        *self.releases.lock() = loads.iter().map(|load| (load.server.clone(), load.releases)).collect();
    }

    /// Whoever holds the catalog's lock may call this, and not the other way round.
    pub fn read(&self) -> MutexGuard<'_, BTreeMap<RegionId, Activity>> {
        self.regions.lock()
    }

    pub fn of(&self, region: RegionId) -> Option<Activity> {
        self.read().get(&region).cloned()
    }

    pub fn rates(&self) -> BTreeMap<RegionId, f64> {
        self.read().iter().map(|(&region, activity)| (region, activity.rate)).collect()
    }

    /// The servers that answered the last round, each with how many files and WALs it has let go.
    pub fn releases(&self) -> Vec<(ServerInfo, u64)> {
        self.releases.lock().clone()
    }
}
