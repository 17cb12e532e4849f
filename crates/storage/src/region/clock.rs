//! A region's timestamps. They never go back, and they keep apart the writes to a row that must not share one.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// How far ahead of the wall clock a run of quick writes to one row may push the stamps, to keep its versions apart.
const PUT_LEAD_MS: i64 = 5;
const MAX_LEAD_MS: i64 = 50;
pub const TICK: Duration = Duration::from_millis(1);

/// What a write needs of its timestamp.
#[derive(Clone, Copy, Default)]
pub struct StampRequest {
    pub row_hash: u64,
    /// It writes a value at the server's time.
    pub puts: bool,
    /// It deletes at the server's time.
    pub deletes: bool,
    /// It adds to a value that it has read.
    pub builds_on_row: bool,
}

#[derive(Clone, Copy)]
struct Touch {
    sequence: u64,
    deleted: bool,
}

pub struct RegionClock {
    stamp_ms: i64,
    /// The rows written at `stamp_ms`, by hash.
    touched: BTreeMap<u64, Touch>,
    /// When the stamp last moved on while at its greatest lead.
    pushed_at: Option<Instant>,
}

impl RegionClock {
    /// Past this many rows at one stamp, as when the wall clock has stepped back, the stamp moves on.
    const MAX_TOUCHED: usize = 10_000;

    /// A clock that follows one which reached `last_ms`, and may have deleted any row then.
    pub fn after(last_ms: i64) -> Self {
        Self { stamp_ms: last_ms + 1, touched: BTreeMap::new(), pushed_at: None }
    }

    pub fn last_ms(&self) -> i64 {
        self.stamp_ms
    }

    /// The timestamp for a write, which [`Self::note`] must follow; or None if the write is to wait a [`TICK`].
    ///
    /// Far ahead of the wall clock, the stamp moves no faster than time does, so the lead cannot grow.
    pub fn stamp(&mut self, request: StampRequest, now_ms: i64, confirmed: u64) -> Option<i64> {
        let lead = self.stamp_ms - now_ms;
        let moves_on = |touch: &Touch| {
            // HBase keeps two puts apart when one is sent after the other's answer, since it is slower than its clock.
            touch.deleted
                || (request.builds_on_row && lead < MAX_LEAD_MS)
                || (touch.sequence <= confirmed && lead < PUT_LEAD_MS)
        };
        let is_taken = request.puts && self.touched.get(&request.row_hash).is_some_and(moves_on);
        if is_taken && lead >= MAX_LEAD_MS {
            if self.pushed_at.is_some_and(|pushed| pushed.elapsed() < TICK) {
                return None;
            }
            self.pushed_at = Some(Instant::now());
        }
        if lead < 0 || is_taken || self.touched.len() >= Self::MAX_TOUCHED {
            self.stamp_ms = now_ms.max(self.stamp_ms + 1);
            self.touched.clear();
        }
        Some(self.stamp_ms)
    }

    pub fn note(&mut self, request: StampRequest, sequence: u64) {
        let touch = self.touched.entry(request.row_hash).or_insert(Touch { sequence, deleted: false });
        *touch = Touch { sequence, deleted: touch.deleted || request.deletes };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUT: StampRequest = StampRequest { row_hash: 1, puts: true, deletes: false, builds_on_row: false };
    const DELETE: StampRequest = StampRequest { puts: false, deletes: true, ..PUT };

    fn write(clock: &mut RegionClock, request: StampRequest, now_ms: i64, confirmed: u64) -> i64 {
        let stamp = clock.stamp(request, now_ms, confirmed).unwrap();
        clock.note(request, 1);
        stamp
    }

    #[test]
    fn a_put_follows_a_delete_even_when_the_wall_clock_steps_back() {
        let clock = &mut RegionClock::after(0);
        assert_eq!(write(clock, DELETE, 1000, 0), 1000);
        assert_eq!(write(clock, StampRequest { row_hash: 2, ..PUT }, 1000, 0), 1000);
        assert_eq!(write(clock, PUT, 500, 0), 1001);
        assert_eq!(write(clock, DELETE, 500, 0), 1001);
    }

    #[test]
    fn puts_get_their_own_stamps_only_once_answered_and_only_so_far_ahead() {
        let clock = &mut RegionClock::after(0);
        assert_eq!([(); 2].map(|()| write(clock, PUT, 1000, 0)), [1000, 1000]);
        assert_eq!([(); 7].map(|()| write(clock, PUT, 1000, 1)), [1001, 1002, 1003, 1004, 1005, 1005, 1005]);
    }
}
