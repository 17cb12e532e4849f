//! Finds the servers whose wall clock is far from the cluster's. They would give wrong timestamps and expire cells early.
//!
//! The cluster's clock is the median of the master's and the servers', so one wrong master does not refuse them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use staffa_env::Env;
use staffa_model::{LogId, ServerInfo, ServerLoad};

/// How long a server has to answer a heartbeat.
pub const ANSWER_TIME: Duration = Duration::from_secs(2);
/// As `hbase.master.maxclockskew`.
pub const MAX_SKEW_MS: u64 = 30_000;

/// The last reading of each live server's clock.
#[derive(Default)]
pub struct Clocks(BTreeMap<LogId, Reading>);

struct Reading {
    /// Its wall clock less the master's boot-time clock, which never steps. None if the server does not tell.
    offset_ms: Option<i64>,
    has_regions: bool,
}

impl Clocks {
    /// `asked` is when the request for `load` was sent, by the boot-time clock.
    pub fn note(&mut self, env: &Env, load: &ServerLoad, asked: Duration) {
        let answered = env.boot_time();
        // A difference does not say whether any region is left, so a server that has served counts as serving.
        let had_regions = self.0.get(&load.server.log).is_some_and(|last| last.has_regions);
        let has_regions = !load.regions.is_empty() || (load.closed_regions.is_some() && had_regions);
        // After a pause of the master, the reading could be from any moment of it.
        if answered - asked <= 2 * ANSWER_TIME {
            let offset_ms =
                load.now_ms.map(|now_ms| now_ms.saturating_sub(((asked + answered) / 2).as_millis() as i64));
            self.0.insert(load.server.log, Reading { offset_ms, has_regions });
        }
    }

    pub fn has_reading(&self, wal: LogId) -> bool {
        self.0.contains_key(&wal)
    }

    pub fn retain(&mut self, live: &[ServerInfo]) {
        let live: BTreeSet<LogId> = live.iter().map(|server| server.log).collect();
        self.0.retain(|wal, _| live.contains(wal));
    }

    /// The furthest that any clock is from the cluster's, the master's included.
    pub fn largest_skew_ms(&self, env: &Env) -> u64 {
        let (offsets, median) = self.offsets(env);
        offsets.iter().map(|offset| offset.abs_diff(median)).max().unwrap_or(0)
    }

    /// How far ahead a server is, if it must be refused for that. One that is serving is refused only by a majority.
    pub fn refusable_skew_ms(&self, env: &Env, wal: LogId) -> Option<i64> {
        let (reading, (offsets, median)) = (self.0.get(&wal)?, self.offsets(env));
        let skew_ms = reading.offset_ms?.saturating_sub(median);
        let agreeing = offsets.iter().filter(|offset| offset.abs_diff(median) <= MAX_SKEW_MS).count();
        let can_judge = !reading.has_regions || 2 * agreeing > offsets.len();
        (can_judge && skew_ms.unsigned_abs() > MAX_SKEW_MS).then_some(skew_ms)
    }

    /// Every clock's, and their median. Of two in the middle, it is the one nearer to the master's.
    fn offsets(&self, env: &Env) -> (Vec<i64>, i64) {
        let own = env.now_ms() - env.boot_time().as_millis() as i64;
        let mut offsets: Vec<i64> = self.0.values().filter_map(|reading| reading.offset_ms).chain([own]).collect();
        let [low, high] = [offsets.len() - 1, offsets.len()].map(|count| *offsets.select_nth_unstable(count / 2).1);
        let median = own.clamp(low, high);
        (offsets, median)
    }
}

#[cfg(test)]
mod tests {
    use staffa_env::SimulatedClock;

    use super::*;

    /// Which servers are refused, given how many seconds each is ahead of the master.
    fn refused(ahead: &[i64], has_regions: bool) -> Vec<u64> {
        let env = Env::seeded(SimulatedClock::starting_at(0), 1);
        let own = env.now_ms() - env.boot_time().as_millis() as i64;
        let reading =
            |(wal, seconds): (u64, &i64)| (LogId(wal), Reading { offset_ms: Some(own + seconds * 1000), has_regions });
        let clocks = Clocks((0..).zip(ahead).map(reading).collect());
        (0..ahead.len() as u64).filter(|&wal| clocks.refusable_skew_ms(&env, LogId(wal)).is_some()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_server_must_agree_with_the_median_and_a_serving_one_is_outvoted() {
        assert_eq!([refused(&[30], false), refused(&[-31], false), refused(&[-31], true)], [vec![], vec![0], vec![]]);
        assert_eq!(refused(&[0, 86_400], true), [1]);
        assert_eq!(refused(&[600, 600], true), [0; 0], "the master is the wrong one");
        assert_eq!(refused(&[-600, 600, 600], true), [0; 0], "no majority agrees");
    }
}
