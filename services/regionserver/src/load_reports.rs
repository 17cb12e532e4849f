//! Cuts a heartbeat's answer down to what has changed since the last one that the master got.

use std::collections::BTreeMap;

use staffa_model::{RegionId, RegionLoad, ServerLoad};

/// The last numbered report.
#[derive(Default)]
pub(crate) struct LoadReports {
    /// The master's that it went to.
    epoch: u64,
    number: u64,
    regions: BTreeMap<RegionId, RegionLoad>,
}

impl LoadReports {
    /// Numbers a whole `load`. It stays whole unless `known` is the last report, as it is not after a lost answer.
    pub fn next(&mut self, load: &mut ServerLoad, epoch: u64, known: u64) {
        let has_last = known != 0 && (epoch, known) == (self.epoch, self.number);
        (self.epoch, self.number) = (epoch, self.number + 1);
        load.report = self.number;
        let mut last = std::mem::take(&mut self.regions);
        for region in std::mem::take(&mut load.regions) {
            if last.remove(&region.region.id).is_none_or(|last| !has_last || last != region) {
                load.regions.push(region.clone());
            }
            self.regions.insert(region.region.id, region);
        }
        load.closed_regions = has_last.then(|| last.into_keys().collect());
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::{LogId, RegionInfo, ServerInfo, meta};

    use super::*;

    #[test]
    fn a_report_is_a_difference_only_for_the_master_that_has_the_last() {
        let mut reports = LoadReports::default();
        let mut next = |epoch, known, regions: &[(u64, u64)]| {
            let region = |&(id, reads): &(u64, u64)| {
                let mut load = RegionLoad::new(RegionInfo { id: RegionId(id), ..meta::region() });
                load.reads = reads;
                load
            };
            let server = ServerInfo { log: LogId(1), address: String::new() };
            let mut load = ServerLoad::new(server, regions.iter().map(region).collect(), 0);
            reports.next(&mut load, epoch, known);
            (Vec::from_iter(load.regions.iter().map(|load| load.region.id.0)), load.closed_regions)
        };
        assert_eq!(next(1, 0, &[(1, 0), (2, 0), (3, 0)]), (vec![1, 2, 3], None));
        assert_eq!(next(1, 1, &[(1, 0), (2, 5), (4, 0)]), (vec![2, 4], Some(vec![RegionId(3)])));
        assert_eq!(next(1, 1, &[(1, 0)]), (vec![1], None));
        assert_eq!(next(2, 3, &[(1, 0)]), (vec![1], None));
        assert_eq!(next(2, 4, &[(1, 0)]), (vec![], Some(vec![])));
    }
}
