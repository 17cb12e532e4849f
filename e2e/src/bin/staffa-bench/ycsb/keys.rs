//! YCSB's keys, and its ways of choosing one.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use parking_lot::Mutex;

const SKEW: f64 = 0.99;
/// YCSB draws from this many ranks whatever the table's size, and hashes the rank to a row.
const SCRAMBLED_RANKS: u64 = 10_000_000_000;
const SCRAMBLED_ZETA: f64 = 26.469_028_201_783_02;

pub fn key(row: u64) -> String {
    format!("user{}", fnv(row))
}

fn fnv(number: u64) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(1_099_511_628_211);
    (number.to_le_bytes().into_iter().fold(0xCBF2_9CE4_8422_2325, step) as i64).unsigned_abs()
}

/// Numbers new rows, and knows how many can be read.
pub struct Rows {
    next: AtomicU64,
    /// Every row below this is written.
    readable: AtomicU64,
    /// Written above a gap, which lasts for one request.
    early: Mutex<BTreeSet<u64>>,
}

impl Rows {
    pub fn new(loaded: u64) -> Self {
        Self { next: loaded.into(), readable: loaded.into(), early: Mutex::default() }
    }

    /// The first of `count` new rows.
    pub fn claim(&self, count: u64) -> u64 {
        self.next.fetch_add(count, Relaxed)
    }

    pub fn written(&self, row: u64) {
        let mut early = self.early.lock();
        early.insert(row);
        while early.remove(&self.readable()) {
            self.readable.fetch_add(1, Relaxed);
        }
    }

    pub fn readable(&self) -> u64 {
        self.readable.load(Relaxed)
    }
}

/// Which rows are popular.
#[derive(Clone)]
pub enum Popularity {
    /// Some anywhere among `rows`, which includes those that may yet be inserted.
    Scattered { ranks: Zipfian, rows: u64 },
    /// The newest.
    Latest(Zipfian),
}

impl Popularity {
    pub fn scattered(rows: u64) -> Self {
        Self::Scattered { ranks: Zipfian::with_zeta(SCRAMBLED_RANKS, SCRAMBLED_ZETA), rows }
    }

    pub fn latest(rows: u64) -> Self {
        Self::Latest(Zipfian::with_zeta(rows, zeta(0, rows)))
    }

    /// A row below `readable`.
    pub fn choose(&mut self, readable: u64, random: &mut Rng) -> u64 {
        match self {
            Self::Scattered { ranks, rows } => loop {
                let row = fnv(ranks.draw(random)) % *rows;
                if row < readable {
                    return row;
                }
            },
            Self::Latest(ranks) => {
                if readable > ranks.count {
                    *ranks = Zipfian::with_zeta(readable, ranks.zeta + zeta(ranks.count, readable));
                }
                readable - 1 - ranks.draw(random).min(readable - 1)
            }
        }
    }
}

/// Ranks from 0, by the method of Gray and others that YCSB uses.
#[derive(Clone)]
pub struct Zipfian {
    count: u64,
    zeta: f64,
    zeta_of_two: f64,
    eta: f64,
}

impl Zipfian {
    fn with_zeta(count: u64, zeta_of_count: f64) -> Self {
        let zeta_of_two = zeta(0, 2);
        let eta = (1.0 - (2.0 / count as f64).powf(1.0 - SKEW)) / (1.0 - zeta_of_two / zeta_of_count);
        Self { count, zeta: zeta_of_count, zeta_of_two, eta }
    }

    fn draw(&self, random: &mut Rng) -> u64 {
        let uniform = random.f64();
        match uniform * self.zeta {
            ..1.0 => 0,
            weight if weight < self.zeta_of_two => 1,
            _ => (self.count as f64 * (self.eta * uniform - self.eta + 1.0).powf(1.0 / (1.0 - SKEW))) as u64,
        }
    }
}

/// The total weight of the ranks from `start` to `end`.
fn zeta(start: u64, end: u64) -> f64 {
    (start + 1..=end).map(|rank| (rank as f64).powf(-SKEW)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_are_ycsbs() {
        assert_eq!([key(0), key(1)], ["user6284781860667377211", "user8517097267634966620"]);
    }

    #[test]
    fn the_most_popular_row_gets_its_share() {
        let mut random = Rng::with_seed(1);
        let cases = [
            (Popularity::scattered(2000), fnv(0) % 2000, 1.0 / SCRAMBLED_ZETA),
            (Popularity::latest(1000), 1999, 1.0 / zeta(0, 2000)),
        ];
        for (mut popularity, favourite, share) in cases {
            let hits = (0..100_000).filter(|_| popularity.choose(2000, &mut random) == favourite).count();
            assert!((hits as f64 / 100_000.0 - share).abs() < 0.005, "{hits} hits for a share of {share}");
        }
    }

    #[test]
    fn a_row_is_readable_once_all_before_it_are_written() {
        let rows = Rows::new(10);
        rows.written(11);
        assert_eq!(rows.readable(), 10);
        rows.written(10);
        assert_eq!(rows.readable(), 12);
    }
}
