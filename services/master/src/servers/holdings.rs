//! The regions that each server has open, put together from its heartbeats.

use std::collections::{BTreeMap, BTreeSet};

use staffa_model::{LogId, RegionId, RegionInfo, ServerInfo, ServerLoad};

/// Of servers that have opened and closed nothing, about this many regions are checked in a round.
const CHECKED_PER_ROUND: usize = 2000;

#[derive(Default)]
pub struct Holdings {
    servers: BTreeMap<LogId, Holding>,
    /// The last server that had its turn to be checked.
    checked: Option<LogId>,
}

#[derive(Default)]
struct Holding {
    report: u64,
    regions: BTreeMap<RegionId, RegionInfo>,
}

impl Holdings {
    /// The number of the last report that has been taken in, or 0.
    pub fn report_of(&self, server: &ServerInfo) -> u64 {
        self.servers.get(&server.log).map_or(0, |holding| holding.report)
    }

    pub fn regions_of(&self, server: &ServerInfo) -> impl Iterator<Item = &RegionInfo> {
        self.servers.get(&server.log).into_iter().flat_map(|holding| holding.regions.values())
    }

    pub fn has(&self, server: &ServerInfo, region: RegionId) -> bool {
        self.servers.get(&server.log).is_some_and(|holding| holding.regions.contains_key(&region))
    }

    /// Takes in a round of answers. Returns the servers to check against the catalog: those whose regions have changed,
    /// and some others in turn, since the catalog changes too.
    pub fn update<'a>(&mut self, live: &[ServerInfo], loads: &'a [ServerLoad]) -> Vec<&'a ServerInfo> {
        let live: BTreeSet<LogId> = live.iter().map(|server| server.log).collect();
        self.servers.retain(|wal, _| live.contains(wal));
        let (mut due, mut unchanged) = (Vec::new(), Vec::new());
        // One that has answered and then lost its lease is left out, or its difference would pass for all that it has.
        for load in loads.iter().filter(|load| live.contains(&load.server.log)) {
            let holding = self.servers.entry(load.server.log).or_default();
            if holding.apply(load) { &mut due } else { &mut unchanged }.push(&load.server);
        }
        unchanged.sort_by_key(|server| (Some(server.log) <= self.checked, server.log));
        let mut room = CHECKED_PER_ROUND;
        for server in unchanged {
            due.push(server);
            self.checked = Some(server.log);
            room = room.saturating_sub(self.servers[&server.log].regions.len());
            if room == 0 {
                break;
            }
        }
        due
    }
}

impl Holding {
    /// Returns whether its regions may be others now.
    fn apply(&mut self, load: &ServerLoad) -> bool {
        self.report = load.report;
        match &load.closed_regions {
            Some(closed) => closed.iter().for_each(|region| drop(self.regions.remove(region))),
            None => self.regions.clear(),
        }
        let kept = self.regions.len();
        for region in load.regions.iter().map(|load| &load.region) {
            self.regions.entry(region.id).or_insert_with(|| region.clone());
        }
        self.regions.len() > kept || load.closed_regions.as_ref().is_none_or(|closed| !closed.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::{RegionLoad, meta};

    use super::*;

    #[test]
    fn a_server_that_has_changed_is_checked_at_once_and_every_other_in_turn() {
        let servers = Vec::from_iter((0..5).map(|wal| ServerInfo { log: LogId(wal), address: String::new() }));
        let region = |id| RegionLoad::new(RegionInfo { id: RegionId(id), ..meta::region() });
        let whole = |server: &ServerInfo| ServerLoad::new(server.clone(), (0..1000).map(region).collect(), 0);
        let (mut holdings, mut loads) = (Holdings::default(), Vec::from_iter(servers.iter().map(whole)));
        assert_eq!(holdings.update(&servers, &loads).len(), 5);
        loads.iter_mut().for_each(|load| (load.regions, load.closed_regions) = (Vec::new(), Some(Vec::new())));
        let mut due = |loads: &[ServerLoad]| Vec::from_iter(holdings.update(&servers, loads).iter().map(|it| it.log.0));
        assert_eq!([due(&loads), due(&loads), due(&loads)], [[0, 1], [2, 3], [4, 0]]);
        loads[0].closed_regions = Some(vec![RegionId(7)]);
        assert_eq!(due(&loads), [0, 1, 2]);
        assert!(holdings.has(&servers[1], RegionId(7)) && !holdings.has(&servers[0], RegionId(7)));

        loads[0].report = 9;
        holdings.update(&servers[1..], &loads);
        assert_eq!(holdings.report_of(&servers[0]), 0);
    }
}
