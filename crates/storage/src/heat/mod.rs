//! Where in each table's keys the requests have gone, for the console's heatmap.
//!
//! History is kept by table and key, so it stays when a region splits or leaves.

mod sampler;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use staffa_model::TableId;
use staffa_model::report::{HEAT_SLICES, HEAT_STEPS_MS, HeatSlice, HeatSpot};

pub use self::sampler::Rank;
use self::sampler::{MAX_SAMPLES, SAMPLE_BYTES, Sampler};

/// About how many spots a slice has for reads, and for writes.
const SPOTS: usize = 128;
/// Where memory is short, slices are thinned to this before any is dropped.
const FEWEST_SPOTS: usize = 16;
const FEWEST_SAMPLES: usize = 32;

/// What a table's regions on this server share.
pub struct Samplers {
    pub reads: Sampler,
    pub writes: Sampler,
}

struct Table {
    samplers: Arc<Samplers>,
    /// For each step, from oldest to newest. A slice with no request is left out.
    history: [VecDeque<HeatSlice>; HEAT_STEPS_MS.len()],
}

#[derive(Default)]
struct Tables {
    by_id: BTreeMap<TableId, Table>,
    /// When the slice that is being sampled began.
    open_ms: i64,
}

pub struct Heat {
    /// For the history, and half as much again for the samples.
    budget_bytes: usize,
    tables: Mutex<Tables>,
}

impl Heat {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, tables: Mutex::default() }
    }

    pub fn samplers(&self, table: TableId) -> Arc<Samplers> {
        let by_id = &mut self.tables.lock().by_id;
        let sampler = |tables| Sampler::new(self.samples_each(tables));
        let samplers = Samplers { reads: sampler(by_id.len() + 1), writes: sampler(by_id.len() + 1) };
        by_id.entry(table).or_insert(Table { samplers: samplers.into(), history: Default::default() }).samplers.clone()
    }

    fn samples_each(&self, tables: usize) -> usize {
        (self.budget_bytes / (4 * SAMPLE_BYTES * tables.max(1))).clamp(FEWEST_SAMPLES, MAX_SAMPLES)
    }

    /// Ends the open slice, if its time is up.
    pub fn tidy(&self, now_ms: i64) {
        let Tables { by_id, open_ms } = &mut *self.tables.lock();
        let ended_ms = std::mem::replace(open_ms, start_of(now_ms, HEAT_STEPS_MS[0]));
        if ended_ms == *open_ms {
            return;
        }
        let capacity = self.samples_each(by_id.len());
        for Table { samplers, history } in by_id.values_mut() {
            let [reads, writes] = [&samplers.reads, &samplers.writes].map(|it| thin(it.take(capacity), SPOTS));
            for (slices, step_ms) in history.iter_mut().zip(HEAT_STEPS_MS) {
                add(slices, start_of(ended_ms, step_ms), &reads, &writes);
                // Also from the future, if the clock has been set back.
                slices.retain(|slice| (0..HEAT_SLICES as i64 * step_ms).contains(&(now_ms - slice.start_ms)));
            }
        }
        by_id.retain(|_, table| Arc::strong_count(&table.samplers) > 1 || table.bytes() > 0);

        let mut sizes: Vec<_> = by_id.values_mut().map(|table| (table.bytes(), table)).collect();
        while sizes.iter().map(|(bytes, _)| bytes).sum::<usize>() > self.budget_bytes
            && let Some((bytes, largest)) = sizes.iter_mut().max_by_key(|(bytes, _)| *bytes)
        {
            largest.shrink();
            *bytes = largest.bytes();
        }
    }

    /// With what has been sampled of the open slice.
    pub fn slices(&self, table: TableId, step_ms: i64) -> Vec<HeatSlice> {
        let tables = self.tables.lock();
        let step = HEAT_STEPS_MS.iter().position(|&known| known == step_ms);
        let Some((Table { samplers, history }, step)) = tables.by_id.get(&table).zip(step) else { return Vec::new() };
        let mut slices = history[step].clone();
        add(&mut slices, start_of(tables.open_ms, step_ms), &samplers.reads.spots(), &samplers.writes.spots());
        slices.into()
    }
}

impl Table {
    fn bytes(&self) -> usize {
        let spots = self.history.iter().flatten().flat_map(|slice| slice.reads.iter().chain(&slice.writes));
        spots.map(|spot| size_of::<HeatSpot>() + spot.key.len()).sum()
    }

    /// Halves the detail or, once little of that is left, the time that it covers.
    fn shrink(&mut self) {
        let before = self.bytes();
        for spots in self.history.iter_mut().flatten().flat_map(|slice| [&mut slice.reads, &mut slice.writes]) {
            let wanted = (spots.len() / 2).max(FEWEST_SPOTS);
            *spots = thin(std::mem::take(spots), wanted);
        }
        if self.bytes() == before {
            self.history.iter_mut().for_each(|slices| drop(slices.drain(..slices.len().div_ceil(2))));
        }
    }
}

fn start_of(time_ms: i64, step_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(step_ms)
}

fn add(slices: &mut VecDeque<HeatSlice>, start_ms: i64, reads: &[HeatSpot], writes: &[HeatSpot]) {
    if !(reads.is_empty() && writes.is_empty()) {
        let earlier = slices.pop_back_if(|last| last.start_ms == start_ms).unwrap_or_default();
        let join = |earlier: Vec<HeatSpot>, later: &[HeatSpot]| thin([&earlier, later].concat(), SPOTS);
        slices.push_back(HeatSlice {
            start_ms,
            reads: join(earlier.reads, reads),
            writes: join(earlier.writes, writes),
        });
    }
}

/// Sorts the spots, and joins quiet neighbours until about `wanted` are left. Totals and busy rows are kept exactly.
fn thin(mut spots: Vec<HeatSpot>, wanted: usize) -> Vec<HeatSpot> {
    spots.sort_unstable_by(|one, other| one.key.cmp(&other.key));
    spots.dedup_by(|next, kept| {
        let is_same_row = next.key == kept.key;
        if is_same_row {
            (kept.requests, kept.bytes) = (kept.requests + next.requests, kept.bytes + next.bytes);
            kept.own_requests += next.own_requests;
            kept.own_bytes += next.own_bytes;
        }
        is_same_row
    });
    if spots.len() > wanted {
        spots = join_neighbours(&spots, wanted);
    }
    spots.shrink_to_fit();
    spots
}

fn join_neighbours(spots: &[HeatSpot], wanted: usize) -> Vec<HeatSpot> {
    let total = |of: fn(&HeatSpot) -> u64| spots.iter().map(of).sum::<u64>().max(1) as f64;
    let (all_requests, all_bytes) = (total(|spot| spot.requests), total(|spot| spot.bytes));
    let share = |requests: u64, bytes: u64| requests as f64 / all_requests + bytes as f64 / all_bytes;
    let weight = |spot: &HeatSpot| share(spot.requests, spot.bytes);
    // A busy row takes one place however busy it is, and leaves the others to the rest of the table.
    let lower = |full: f64, _| spots.iter().map(|spot| weight(spot).min(full)).sum::<f64>() / wanted as f64;
    let full = (0..8).fold(f64::MAX, lower);

    let mut joined: Vec<HeatSpot> = Vec::new();
    for spot in spots {
        match joined.last_mut().filter(|last| weight(last) < full && weight(spot) < full) {
            None => joined.push(spot.clone()),
            Some(last) => {
                let (requests, bytes) = (last.requests + spot.requests, last.bytes + spot.bytes);
                if share(spot.own_requests, spot.own_bytes) > share(last.own_requests, last.own_bytes) {
                    *last = spot.clone();
                }
                (last.requests, last.bytes) = (requests, bytes);
            }
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use staffa_model::RegionId;

    use super::*;

    const TABLE: TableId = TableId(7);
    const STEP_MS: i64 = HEAT_STEPS_MS[0];

    /// Every `period`th read is of the row `hot`.
    fn read(heat: &Heat, table: TableId, requests: u64, period: u64) {
        let samplers = heat.samplers(table);
        for request in 0..requests {
            let key = if request % period == 0 { "hot".into() } else { format!("{:08x}", request * 40_503 % 65_521) };
            samplers.reads.note(Rank::of(RegionId(8), request), key.as_bytes(), || 10);
        }
    }

    #[test]
    fn totals_and_a_busy_row_are_estimated_whatever_the_clients_rhythm() {
        for (requests, period) in [(100, 4), (200_000, 2), (200_000, 8), (200_000, 13)] {
            let heat = Heat::new(16 << 20);
            read(&heat, TABLE, requests, period);
            heat.tidy(STEP_MS);
            for step_ms in HEAT_STEPS_MS {
                let spots = heat.slices(TABLE, step_ms).remove(0).reads;
                let all: u64 = spots.iter().map(|spot| spot.requests).sum();
                let hot = spots.iter().find(|spot| spot.key == "hot").unwrap().own_requests;
                assert!(spots.len() <= 2 * SPOTS && all.abs_diff(requests) <= requests / 50, "{all} of {requests}");
                assert!(hot.abs_diff(requests / period) <= requests / period / 10, "{hot} of {requests} / {period}");
            }
        }
    }

    #[test]
    fn history_stays_within_its_budget_and_its_span() {
        let heat = Heat::new(100_000);
        for slice in 1..=100 {
            (0..4).for_each(|table| read(&heat, TableId(table), 200, 5));
            heat.tidy(slice * STEP_MS);
            assert!(heat.tables.lock().by_id.values().map(Table::bytes).sum::<usize>() <= 100_000);
        }
        let slices = heat.slices(TableId(0), STEP_MS);
        assert!(slices.len() <= HEAT_SLICES && slices.last().unwrap().start_ms == 99 * STEP_MS);
        heat.tidy(2 * HEAT_SLICES as i64 * HEAT_STEPS_MS[2]);
        assert!(heat.tables.lock().by_id.is_empty());
    }
}
