//! Finds a writer whose keys keep rising or falling, whatever else is written.
//!
//! In key order, such a writer's samples lie in one long run for each column, and the runs follow the columns.

use bytes::Bytes;
use staffa_model::report::{HeatSlice, HeatSpot};

/// A column with fewer writes tells nothing.
const FEWEST_WRITES: u64 = 5;
/// Shorter runs come about by chance.
const FEWEST_SPOTS: usize = 3;
/// A run counts if it has one in this many of its column's writes.
const SMALLEST_SHARE: u64 = 10;
const FEWEST_RUNS: usize = 3;
/// More writers than this are spread over the regions, as salted keys are.
const MOST_WRITERS: usize = 2;

/// The writer's busiest column.
pub struct Sequential<'a> {
    pub column: &'a HeatSlice,
    pub requests: u64,
    pub latest_key: &'a Bytes,
}

struct Run<'a> {
    /// The place of its column, from the newest.
    age: usize,
    requests: u64,
    key: &'a Bytes,
}

fn requests(column: &HeatSlice) -> u64 {
    column.writes.iter().map(|spot| spot.requests).sum()
}

/// `columns` go from oldest to newest.
pub fn find(columns: &[HeatSlice]) -> Option<Sequential<'_>> {
    let columns: Vec<_> = columns.iter().rev().filter(|column| requests(column) >= FEWEST_WRITES).collect();
    let runs = long_runs(&columns);
    let chains = |step: isize| runs.chunk_by(move |one, next| one.age.checked_add_signed(step) == Some(next.age));
    let is_current = |chain: &&[Run<'_>]| chain.len() >= FEWEST_RUNS && chain.iter().any(|run| run.age <= 1);
    let writers: Vec<_> = chains(1).chain(chains(-1)).filter(is_current).collect();
    let total = |chain: &&&[Run<'_>]| chain.iter().map(|run| run.requests).sum::<u64>();
    let writer = writers.iter().max_by_key(total).filter(|_| writers.len() <= MOST_WRITERS)?;
    let (busiest, latest) = (writer.iter().max_by_key(|run| run.requests)?, writer.iter().min_by_key(|run| run.age)?);
    Some(Sequential { column: columns[busiest.age], requests: busiest.requests, latest_key: latest.key })
}

/// In key order.
fn long_runs<'a>(columns: &[&'a HeatSlice]) -> Vec<Run<'a>> {
    let aged = |(age, column): (usize, &&'a HeatSlice)| column.writes.iter().map(move |spot| (age, spot));
    let mut spots: Vec<(usize, &HeatSpot)> = columns.iter().enumerate().flat_map(aged).collect();
    spots.sort_by_key(|(_, spot)| &spot.key);
    // Each server has its own spot for a row that has moved.
    spots.dedup_by_key(|(age, spot)| (*age, spot.key.clone()));
    let mut runs: Vec<Run<'a>> = Vec::new();
    for run in spots.chunk_by(|one, next| one.0 == next.0).filter(|run| run.len() >= FEWEST_SPOTS) {
        let ((age, last), requests) = (run[run.len() - 1], run.iter().map(|(_, spot)| spot.requests).sum());
        match runs.last_mut().filter(|before| before.age == age) {
            // Other writes have cut it in pieces.
            Some(before) => (before.requests, before.key) = (before.requests + requests, &last.key),
            None => runs.push(Run { age, requests, key: &last.key }),
        }
    }
    let totals: Vec<_> = columns.iter().map(|column| requests(column)).collect();
    runs.retain(|run| run.requests * SMALLEST_SHARE >= totals[run.age]);
    runs
}
