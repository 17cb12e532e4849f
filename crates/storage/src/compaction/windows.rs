//! Groups a family's files by time. Files are merged only within a window, so old ones expire whole and unread.

use std::ops::Range;

use staffa_model::{CompactionPolicy, DateTiers, Family};

/// A family with a TTL has this many windows in it, so its expired cells take at most this part more room.
const WINDOWS_PER_TTL: i64 = 4;

/// The runs of neighbours that lie in one window, given each file's highest timestamp. Files in none are left out.
pub fn windows(newest_ms: &[i64], family: &Family, policy: CompactionPolicy, now_ms: i64) -> Vec<Range<usize>> {
    let start = |ms: i64| match (policy, family.ttl_ms().filter(|_| family.min_versions() == 0)) {
        (CompactionPolicy::DateTiered(tiers), _) => tier_start(tiers, ms, now_ms),
        (_, Some(ttl_ms)) => Some(align(ms, (ttl_ms / WINDOWS_PER_TTL).max(1))),
        (_, None) => Some(0),
    };
    // A file of late cells joins the window before it, and the future counts as now. So there are few windows.
    let mut latest_ms = 0;
    let so_far = newest_ms.iter().map(|&ms| {
        latest_ms = latest_ms.max(ms.min(now_ms));
        latest_ms
    });
    let starts: Vec<_> = so_far.map(start).collect();
    let mut end = 0;
    let runs = starts.chunk_by(|one, next| one == next).filter_map(|run| {
        end += run.len();
        run[0].map(|_| end - run.len()..end)
    });
    runs.collect()
}

fn align(ms: i64, window_ms: i64) -> i64 {
    ms - ms % window_ms
}

/// A window joins the next tier's once the present has left that one.
fn tier_start(tiers: DateTiers, ms: i64, now_ms: i64) -> Option<i64> {
    let (oldest_ms, mut window_ms) = (now_ms.saturating_sub(tiers.max_age_ms), tiers.base_window_ms);
    while let Some(wider_ms) = window_ms.checked_mul(tiers.windows_per_tier)
        && (oldest_ms..align(now_ms, wider_ms)).contains(&align(ms, wider_ms))
    {
        window_ms = wider_ms;
    }
    (ms >= oldest_ms).then(|| align(ms, window_ms))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn family(ttl: &str) -> Family {
        Family::new("f".into(), 1).unwrap().with_settings(&[("TTL".into(), ttl.into())].into()).unwrap()
    }

    #[test]
    fn a_ttl_has_four_windows_which_late_and_future_cells_do_not_break_up() {
        let newest_ms = [1000, 1999, 2000, 3500, 1500, i64::MAX];
        let of = |ttl| windows(&newest_ms, &family(ttl), CompactionPolicy::SizeTiered, 3700);
        assert_eq!(of("4"), [0..2, 2..3, 3..6]);
        assert_eq!(of("FOREVER").into_iter().map(|run| run.len()).collect::<Vec<_>>(), [6]);
    }

    #[test]
    fn tiers_widen_with_age_up_to_the_oldest_that_is_compacted() {
        let of = |max_age_ms| {
            let policy =
                CompactionPolicy::DateTiered(DateTiers { base_window_ms: 10, windows_per_tier: 4, max_age_ms });
            windows(&[5, 150, 165, 195, 205, 215, 219], &family("FOREVER"), policy, 220)
        };
        assert_eq!(of(i64::MAX), [0..2, 2..4, 4..5, 5..7]);
        assert_eq!(of(100), [1..2, 2..4, 4..5, 5..7]);
    }
}
