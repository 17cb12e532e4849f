//! Chooses moves that even out the servers.
//!
//! The cluster has a cost: for each of region count, load, size and each table's region count, the sum of the squares
//! of the servers' shares. A move is made only if it lowers that by a margin, so the balancer settles.

use std::collections::BTreeMap;

/// The weights of count, load and size.
const WEIGHTS: [f64; 3] = [1.0, 2.0, 1.0];
/// High enough that evening out a table is worth making the counts uneven for one move.
const TABLE_WEIGHT: f64 = 2.0;
/// Below these means per server, differences of load and size count for less and less.
const QUIET_REQUESTS_PER_SECOND: f64 = 200.0;
const SMALL_BYTES: f64 = (256u64 << 20) as f64;
/// The gap that a move closes must be wider than the region by this share.
const MARGIN: f64 = 0.25;
/// Only this many regions are tried against every server. Of more, the most promising are picked first.
const MAX_CANDIDATES: usize = 256;

#[derive(Clone, Debug)]
pub struct Weight {
    pub table: u64,
    /// An index into the servers.
    pub server: usize,
    pub requests_per_second: f64,
    pub bytes: f64,
    pub may_move: bool,
}

/// Each server's share of the count, the load and the size, and of each table. A share of 1 is the mean.
struct Shares {
    scales: [f64; 3],
    totals: Vec<[f64; 3]>,
    tables: BTreeMap<u64, Vec<f64>>,
}

impl Weight {
    fn measures(&self) -> [f64; 3] {
        [1.0, self.requests_per_second, self.bytes]
    }
}

impl Shares {
    fn new(regions: &[Weight], servers: usize) -> Self {
        let mean =
            |measure: usize| regions.iter().map(|region| region.measures()[measure]).sum::<f64>() / servers as f64;
        let scales = [mean(0), mean(1).max(QUIET_REQUESTS_PER_SECOND), mean(2).max(SMALL_BYTES)];
        let mut shares = Self { scales, totals: vec![[0.0; 3]; servers], tables: BTreeMap::new() };
        regions.iter().for_each(|region| shares.add(region, region.server, 1.0));
        shares
    }

    fn of(&self, region: &Weight) -> [f64; 3] {
        [0, 1, 2].map(|measure| region.measures()[measure] / self.scales[measure])
    }

    fn add(&mut self, region: &Weight, server: usize, sign: f64) {
        let (own, servers) = (self.of(region), self.totals.len());
        (0..3).for_each(|measure| self.totals[server][measure] += sign * own[measure]);
        self.tables.entry(region.table).or_insert_with(|| vec![0.0; servers])[server] += sign * own[0];
    }

    /// The best of some servers for a region, and what moving it there gains.
    fn best(&self, region: &Weight, servers: impl Iterator<Item = usize>) -> Option<(f64, usize)> {
        let (own, table) = (self.of(region), &self.tables[&region.table]);
        // Moving a share s across a gap g lowers the sum of squares by 2s(g - s).
        let term = |weight: f64, share: f64, gap: f64| weight * share * (gap - share * (1.0 + MARGIN));
        let gain = |to: usize| {
            let gap = |measure: usize| self.totals[region.server][measure] - self.totals[to][measure];
            let measured: f64 = (0..3).map(|measure| term(WEIGHTS[measure], own[measure], gap(measure))).sum();
            measured + term(TABLE_WEIGHT, own[0], table[region.server] - table[to])
        };
        servers.map(|to| (gain(to), to)).filter(|(gain, _)| *gain > 0.0).max_by(|one, other| one.0.total_cmp(&other.0))
    }

    /// The regions that gain most by moving to the server that has least of a measure, of all three, or of their table.
    fn candidates(&self, regions: &[Weight]) -> Vec<usize> {
        let movable = Vec::from_iter((0..regions.len()).filter(|&index| regions[index].may_move));
        if movable.len() <= MAX_CANDIDATES {
            return movable;
        }
        let least = |share: &dyn Fn(usize) -> f64| {
            (0..self.totals.len()).min_by(|&one, &other| share(one).total_cmp(&share(other))).unwrap_or(0)
        };
        let overall = |server: usize| self.totals[server].iter().sum::<f64>();
        let emptiest = [0, 1, 2].map(|measure| least(&|server| self.totals[server][measure]));
        let emptiest = [&emptiest[..], &[least(&overall)]].concat();
        let of_table = |(&table, shares): (&u64, &Vec<f64>)| {
            (table, least(&|server| TABLE_WEIGHT * shares[server] + self.totals[server][0]))
        };
        let of_tables: BTreeMap<u64, usize> = self.tables.iter().map(of_table).collect();
        let gain = |index: usize| {
            let servers = emptiest.iter().copied().chain([of_tables[&regions[index].table]]);
            Some((self.best(&regions[index], servers)?.0, index))
        };
        let mut gains: Vec<_> = movable.into_iter().filter_map(gain).collect();
        gains.sort_by(|one, other| other.0.total_cmp(&one.0));
        gains.into_iter().take(MAX_CANDIDATES).map(|(_, index)| index).collect()
    }
}

/// Up to `most` moves, as (region, server). No region moves twice.
pub fn plan(regions: &[Weight], servers: usize, most: usize) -> Vec<(usize, usize)> {
    let mut shares = Shares::new(regions, servers);
    let (mut candidates, mut moves) = (shares.candidates(regions), Vec::new());
    while moves.len() < most {
        let best = |(place, &index): (usize, &usize)| Some((shares.best(&regions[index], 0..servers)?, place));
        let gains = candidates.iter().enumerate().filter_map(best);
        let Some(((_, to), place)) = gains.max_by(|one, other| one.0.0.total_cmp(&other.0.0)) else { break };
        let index = candidates.remove(place);
        shares.add(&regions[index], regions[index].server, -1.0);
        shares.add(&regions[index], to, 1.0);
        moves.push((index, to));
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(table: u64, server: usize) -> Weight {
        Weight { table, server, requests_per_second: 0.0, bytes: 0.0, may_move: true }
    }

    /// Applies plans until there is none, and returns how many moves that took.
    fn settle(regions: &mut [Weight], servers: usize) -> usize {
        let mut moved = 0;
        while let moves @ [_, ..] = &plan(regions, servers, 8)[..] {
            moves.iter().for_each(|&(region, server)| regions[region].server = server);
            moved += moves.len();
            assert!(moved <= 2 * regions.len(), "it shuffles");
        }
        moved
    }

    fn per_server(regions: &[Weight], servers: usize, measure: impl Fn(&Weight) -> f64) -> Vec<f64> {
        (0..servers).map(|server| regions.iter().filter(|region| region.server == server).map(&measure).sum()).collect()
    }

    #[test]
    fn a_new_server_takes_its_share_and_no_more_moves() {
        let mut regions: Vec<_> = (0..24).map(|region| idle(1, region % 3)).collect();
        assert_eq!(settle(&mut regions, 3), 0);
        assert_eq!(settle(&mut regions, 4), 6);
        assert_eq!(per_server(&regions, 4, |_| 1.0), [6.0; 4]);
    }

    #[test]
    fn a_large_cluster_is_evened_out_too() {
        let mut regions: Vec<_> = (0..600).map(|region| idle(region as u64 / 300, region / 100)).collect();
        settle(&mut regions, 10);
        for table in [0, 1] {
            let counts = per_server(&regions, 10, |region| f64::from(region.table == table));
            assert!(counts.iter().all(|count| (29.0..=31.0).contains(count)), "{counts:?}");
        }
    }

    #[test]
    fn each_table_is_spread_even_where_the_counts_are_even() {
        let mut regions: Vec<_> = (0..16).map(|region| idle(region as u64 / 8, region / 8)).collect();
        settle(&mut regions, 2);
        assert_eq!(per_server(&regions, 2, |region| region.table as f64), [4.0; 2]);
    }

    #[test]
    fn hot_regions_and_large_ones_are_parted() {
        for is_hot in [true, false] {
            let mut regions: Vec<_> = (0..8).map(|region| idle(1, region / 4)).collect();
            for region in &mut regions[..2] {
                (region.requests_per_second, region.bytes) = if is_hot { (5000.0, 0.0) } else { (0.0, 4e9) };
            }
            settle(&mut regions, 2);
            assert_ne!(regions[0].server, regions[1].server);
        }
    }

    #[test]
    fn any_cluster_settles_and_stays_settled_when_its_load_wavers() {
        for seed in 0..200 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let servers = random.usize(1..6);
            let region = |_| Weight {
                requests_per_second: random.f64().powi(8) * 5000.0,
                bytes: random.f64() * 1e9,
                ..idle(random.u64(..3), random.usize(..servers))
            };
            let mut regions: Vec<_> = (0..seed % 60).map(region).collect();
            settle(&mut regions, servers);
            let steady = regions.clone();
            let mut moved = 0;
            for _ in 0..20 {
                for (region, steady) in regions.iter_mut().zip(&steady) {
                    region.requests_per_second = steady.requests_per_second * (0.98 + 0.04 * random.f64());
                }
                moved += settle(&mut regions, servers);
            }
            assert!(moved <= 2 + regions.len() / 5, "seed {seed}: {moved} moves");
        }
    }
}
