//! Turns the servers' samples into a grid, the hottest rows, and a verdict on the order of writes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use staffa_model::report::{HEAT_SLICES, HeatSlice, HeatSpot};

use super::{bands, sequential};

const BANDS: usize = 40;
/// A young history is stretched over the width, but no further than this.
const FEWEST_COLUMNS: usize = 12;
const HOT_ROWS: usize = 10;
/// Below this share, a row cannot be told from the noise of sampling.
const HOT_SHARE: f64 = 0.01;
/// So that a row which has just become hot is not hidden by all that went before.
const RECENT_COLUMNS: usize = 3;
const TELLING_REQUESTS: u64 = 100;
/// How many of the latest columns show whether writes are sequential.
const ORDER_COLUMNS: usize = 6;
/// It puts even load in the middle of the third shade.
const DARKEST_OVER_MEAN: f64 = 10.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Reads,
    Writes,
    Bytes,
}

impl Metric {
    fn spots(self, slice: &HeatSlice) -> impl Iterator<Item = &HeatSpot> {
        let reads = slice.reads.iter().filter(move |_| self != Self::Writes);
        reads.chain(slice.writes.iter().filter(move |_| self != Self::Reads))
    }

    /// Each spot's key, its amount, and how much of that is the row's own.
    fn amounts(self, slice: &HeatSlice) -> impl Iterator<Item = (&Bytes, u64, u64)> {
        self.spots(slice).map(move |spot| match self {
            Self::Bytes => (&spot.key, spot.bytes, spot.own_bytes),
            _ => (&spot.key, spot.requests, spot.own_requests),
        })
    }
}

/// Every server's slices together, from oldest to newest, with none left out.
pub struct History {
    columns: Vec<HeatSlice>,
    step_ms: i64,
    now_ms: i64,
}

pub struct Band {
    pub start: Bytes,
    /// An amount a second for each column.
    pub rates: Vec<f64>,
    pub share: f64,
    /// The key that stands for most of it.
    pub centre: Option<Bytes>,
}

pub struct HotRow {
    pub key: Bytes,
    pub share: f64,
    /// An amount a second, in its busiest column.
    pub peak: f64,
}

impl History {
    pub fn new(slices: Vec<HeatSlice>, step_ms: i64, now_ms: i64) -> Self {
        let newest = now_ms / step_ms;
        // A server's clock can be a little ahead.
        let age = |slice: &HeatSlice| (newest - slice.start_ms / step_ms).max(0) as usize;
        let oldest = slices.iter().map(age).filter(|&age| age < HEAT_SLICES).max().unwrap_or(0).max(FEWEST_COLUMNS - 1);
        let empty = |age: usize| HeatSlice { start_ms: (newest - age as i64) * step_ms, ..HeatSlice::default() };
        let mut columns: Vec<_> = (0..=oldest).rev().map(empty).collect();
        for slice in slices.into_iter().filter(|slice| age(slice) <= oldest) {
            let column = &mut columns[oldest - age(&slice)];
            column.reads.extend(slice.reads);
            column.writes.extend(slice.writes);
        }
        Self { columns, step_ms, now_ms }
    }

    pub fn span_ms(&self) -> i64 {
        self.columns.len() as i64 * self.step_ms
    }

    pub fn total(&self, metric: Metric) -> u64 {
        self.columns.iter().flat_map(|column| metric.amounts(column)).map(|(_, amount, _)| amount).sum()
    }

    /// The newest column is not over. Taking it for at least two seconds keeps its first moments from flaring.
    fn rate(&self, column: &HeatSlice, amount: u64) -> f64 {
        amount as f64 * 1e3 / (self.now_ms - column.start_ms).clamp(2000, self.step_ms) as f64
    }

    /// The bands are the same for every metric.
    pub fn bands(&self, metric: Metric, region_starts: &[Bytes]) -> Vec<Band> {
        let keys = self.columns.iter().flat_map(|column| Metric::Bytes.amounts(column)).map(|(key, ..)| key.clone());
        let mut keys: Vec<_> = keys.chain(region_starts.iter().filter(|start| !start.is_empty()).cloned()).collect();
        keys.sort_unstable();
        keys.dedup();
        let band = |start| Band { start, rates: vec![0.0; self.columns.len()], share: 0.0, centre: None };
        let mut bands: Vec<Band> = bands::starts(&keys, BANDS).into_iter().map(band).collect();
        let (total, mut largest) = (self.total(metric).max(1) as f64, vec![0; bands.len()]);
        for (index, column) in self.columns.iter().enumerate() {
            for (key, amount, _) in metric.amounts(column) {
                let place = bands.partition_point(|band| band.start <= key).saturating_sub(1);
                bands[place].rates[index] += self.rate(column, amount);
                bands[place].share += amount as f64 / total;
                if amount >= largest[place] {
                    (largest[place], bands[place].centre) = (amount, Some(key.clone()));
                }
            }
        }
        bands
    }

    /// The hottest first, each with its share of the whole or, if that is more, of the latest columns.
    pub fn hot_rows(&self, metric: Metric) -> Vec<HotRow> {
        let mut rows = self.rows_of(&self.columns, metric);
        rows.extend(self.rows_of(self.latest(RECENT_COLUMNS), metric));
        rows.sort_by(|one, other| other.share.total_cmp(&one.share));
        let mut seen = BTreeSet::new();
        rows.into_iter().filter(|row| seen.insert(row.key.clone())).take(HOT_ROWS).collect()
    }

    /// The hottest row of the latest columns, if they have enough requests to tell.
    pub fn hottest_now(&self, metric: Metric) -> Option<HotRow> {
        let latest = self.latest(RECENT_COLUMNS);
        let requests: u64 = latest.iter().flat_map(|column| metric.spots(column)).map(|spot| spot.requests).sum();
        let rows = self.rows_of(latest, metric).into_iter().filter(|_| requests >= TELLING_REQUESTS);
        rows.max_by(|one, other| one.share.total_cmp(&other.share))
    }

    fn latest(&self, columns: usize) -> &[HeatSlice] {
        &self.columns[self.columns.len() - columns..]
    }

    fn rows_of(&self, columns: &[HeatSlice], metric: Metric) -> Vec<HotRow> {
        let (mut total, mut rows) = (0, BTreeMap::<&Bytes, (u64, f64)>::new());
        for column in columns {
            let mut own = BTreeMap::<&Bytes, u64>::new();
            // A scan that finds nothing from the table's start names no row.
            for (key, amount, own_amount) in metric.amounts(column) {
                total += amount;
                *own.entry(key).or_default() += if key.is_empty() { 0 } else { own_amount };
            }
            for (key, amount) in own {
                let (sum, peak) = rows.entry(key).or_default();
                (*sum, *peak) = (*sum + amount, peak.max(self.rate(column, amount)));
            }
        }
        let row = |(key, (sum, peak)): (&Bytes, (u64, f64))| HotRow {
            key: key.clone(),
            share: sum as f64 / total as f64,
            peak,
        };
        rows.into_iter().map(row).filter(|row| row.share >= HOT_SHARE).collect()
    }

    /// Where a sequential writer has lately written, and its highest rate.
    pub fn sequential_writes(&self) -> Option<(&Bytes, f64)> {
        let writer = sequential::find(self.latest(ORDER_COLUMNS))?;
        Some((writer.latest_key, self.rate(writer.column, writer.requests)))
    }
}

/// The rate that the darkest shade stands for. Even load is far below it, where sampling's noise changes no shade.
pub fn top_rate(bands: &[Band]) -> f64 {
    let columns = bands.first().map_or(0, |band| band.rates.len());
    let mean = |column: usize| bands.iter().map(|band| band.rates[column]).sum::<f64>() / bands.len() as f64;
    let hottest = bands.iter().flat_map(|band| &band.rates).copied().fold(0.0, f64::max);
    (0..columns).map(|column| mean(column) * DARKEST_OVER_MEAN).fold(hottest, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four columns of 100 writes, whose keys are made of their serial numbers.
    fn history(key: impl Fn(u64) -> String) -> History {
        let spot = |write| HeatSpot { key: key(write).into(), requests: 1, bytes: 9, own_requests: 1, own_bytes: 9 };
        let slice = |column: u64| HeatSlice {
            start_ms: 1_000_000 + column as i64 * 10_000,
            reads: Vec::new(),
            writes: (column * 100..column * 100 + 100).map(spot).collect(),
        };
        History::new((0..4).map(slice).collect(), 10_000, 1_039_999)
    }

    #[test]
    fn only_keys_that_keep_moving_one_way_are_sequential() {
        let is_sequential = |key: fn(u64) -> String| history(key).sequential_writes().is_some();
        assert!(is_sequential(|write| format!("{write:05}")));
        assert!(is_sequential(|write| format!("{:05}", 99_999 - write)));
        assert!(is_sequential(|write| format!(
            "{:05}",
            if write % 4 == 0 { 5000 + write } else { write * 7919 % 10_007 }
        )));
        assert!(!is_sequential(|write| format!("{}#{write:05}", write % 4)));
        assert!(!is_sequential(|write| format!("{}#{write:05}", write % 8)));
        assert!(!is_sequential(|write| format!("{:05}", write * 7919 % 1009)));
        assert!(!is_sequential(|_| "one row".into()));
    }

    #[test]
    fn a_row_that_has_just_become_hot_shows_after_a_far_larger_load() {
        let mut history = history(|_| "new".into());
        history.columns[0].writes.push(HeatSpot { key: "load".into(), requests: 5_000_000, ..HeatSpot::default() });
        assert_eq!(history.hottest_now(Metric::Writes).map(|row| (row.key, row.share)), Some(("new".into(), 1.0)));
        assert_eq!(history.hot_rows(Metric::Writes)[0].key, "new");
    }

    #[test]
    fn a_hot_row_is_listed_and_its_band_is_the_hottest() {
        let history = history(|write| format!("{:04}", if write % 4 == 0 { 500 } else { write * 7919 % 1009 }));
        let rows = history.hot_rows(Metric::Writes);
        assert_eq!(
            rows.iter().map(|row| (&row.key[..], (row.share * 100.0) as u8)).collect::<Vec<_>>(),
            [(&b"0500"[..], 25)]
        );
        let bands = history.bands(Metric::Writes, &[Bytes::new()]);
        let hottest = bands.iter().max_by(|one, other| one.share.total_cmp(&other.share)).unwrap();
        assert!(hottest.start <= "0500" && hottest.share < 0.35 && history.hot_rows(Metric::Reads).is_empty());
    }
}
