//! Which files to compact, and when.

use std::ops::{Range, RangeInclusive};

use staffa_model::{CompactionPolicy, Family};

use crate::format::counts::Counts;
use crate::format::file_ref::FileRef;

const MAX_FILES_AT_ONCE: usize = 12;
/// A file joins a compaction if it is at most this much larger than the others together.
const RATIO: f64 = 1.2;
/// A file this small joins any.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// A compaction of up to this much is cheap enough to run for the sake of fewer files alone.
const CHEAP_BYTES: u64 = 16 << 20;
/// Larger files wait until there are this many times the threshold,
const WIDE: usize = 3;
/// and none is more than this part of them.
const WIDE_GROWTH: u64 = 4;
/// With this many times the threshold, files are merged whatever their sizes.
const CROWDED: usize = 6;
/// What a compaction or a flush costs however small it is, in bytes that could be rewritten for as much.
const FIXED_COST_BYTES: u64 = 32 << 20;
/// A shared file is rewritten at once if its region sees less than this part of it.
const LEAST_SHARE: u64 = 5;
/// Fewer markers than this slow no read much.
const MIN_MARKERS: u64 = 1000;
/// A store is dense with markers when it has one for this many cells, or a family's for this many rows.
const DENSITY: u64 = 5;
/// A compaction's requests take about as long as reading this many markers, however small the store.
const MARKERS_PER_COMPACTION: u64 = 1_000_000;

/// Of `sizes`, which go from oldest to newest, the runs of `lengths` with the longest first.
fn runs(sizes: &[u64], lengths: RangeInclusive<usize>) -> impl Iterator<Item = impl Iterator<Item = Range<usize>>> {
    lengths.rev().map(|length| (length..=sizes.len()).map(move |end| end - length..end))
}

/// The longest run that `suits`, given its largest file and its total; and of those, the smallest.
fn pick(sizes: &[u64], fewest: usize, suits: impl Fn(Range<usize>, u64, u64) -> bool) -> Option<Range<usize>> {
    let total = |run: &Range<usize>| sizes[run.clone()].iter().sum::<u64>();
    let largest = |run: &Range<usize>| sizes[run.clone()].iter().copied().max().unwrap_or(0);
    runs(sizes, fewest..=MAX_FILES_AT_ONCE.max(fewest))
        .find_map(|runs| runs.filter(|run| suits(run.clone(), largest(run), total(run))).min_by_key(total))
}

fn is_even(largest: u64, total: u64) -> bool {
    largest <= SMALL_FILE_BYTES || largest as f64 <= RATIO * (total - largest) as f64
}

fn pick_if_crowded(sizes: &[u64], threshold: usize) -> Option<Range<usize>> {
    (sizes.len() / CROWDED >= threshold).then(|| pick(sizes, threshold, |run, _, _| run.len() == threshold))?
}

/// The neighbours of like size to merge as HBase would: as soon as there are `threshold` of them.
pub fn pick_minor(sizes: &[u64], threshold: usize) -> Option<Range<usize>> {
    pick(sizes, threshold, |_, largest, total| is_even(largest, total)).or_else(|| pick_if_crowded(sizes, threshold))
}

/// As [`pick_minor`], but only if they are small.
pub fn pick_cheap(sizes: &[u64], threshold: usize) -> Option<Range<usize>> {
    pick(sizes, threshold, |_, largest, total| total <= CHEAP_BYTES && is_even(largest, total))
}

/// The neighbours to merge whether or not anyone reads them. Taking many at once rewrites each byte less often.
pub fn pick_wide(sizes: &[u64], threshold: usize) -> Option<Range<usize>> {
    pick(sizes, threshold.saturating_mul(WIDE), |_, largest, total| largest <= total / WIDE_GROWTH)
        .or_else(|| pick_if_crowded(sizes, threshold))
}

/// The neighbours on which readers have already lost as much as merging them would cost. A reader needs one of them.
pub fn pick_for_reads(sizes: &[u64], read_costs: &[u64]) -> Option<Range<usize>> {
    let lost = |costs: &[u64]| costs.iter().sum::<u64>() - costs.iter().max().unwrap_or(&0);
    (lost(read_costs) >= FIXED_COST_BYTES)
        .then(|| pick(sizes, 2, |run, _, total| lost(&read_costs[run]) >= total + FIXED_COST_BYTES))?
}

/// Whether scans have lost as much on a MemStore as a flush would cost, with the compactions that follow it.
pub fn scans_pay_for_flush(memstore_bytes: u64, read_cost: u64) -> bool {
    read_cost >= 4 * (memstore_bytes + FIXED_COST_BYTES)
}

/// Whether a file that a split has shared is rewritten at once. Otherwise it waits for its next compaction, and keeps
/// the other region's rows in the bucket until then.
pub fn is_worth_unsharing(file: &FileRef, visible_bytes: u64, family: &Family, policy: CompactionPolicy) -> bool {
    // An old window may never be compacted again.
    let is_permanent = matches!(policy, CompactionPolicy::DateTiered(_)) && family.ttl_ms().is_none();
    file.splits > 0 && (is_permanent || file.bytes <= CHEAP_BYTES || visible_bytes < file.bytes / LEAST_SHARE)
}

/// Whether a major compaction would pay for itself by the markers that it drops.
///
/// It does if they are a good share of the store, or if reads have spent as long on them as the compaction would take.
pub fn has_costly_markers(store: Counts, markers_read: u64) -> bool {
    let is_dense = store.markers >= store.cells / DENSITY || store.family_markers > store.rows / DENSITY;
    (store.markers >= MIN_MARKERS && is_dense) || markers_read >= store.cells.saturating_add(MARKERS_PER_COMPACTION)
}

/// Whether every cell of the file has passed the family's TTL, so that it can go unread.
pub fn has_expired(file: &FileRef, family: &Family, now_ms: i64) -> bool {
    family.min_versions() == 0 && family.ttl_ms().is_some_and(|ttl| file.max_timestamp < now_ms - ttl)
}

/// Whether a major compaction could find anything to drop in a family with these files.
pub fn may_hold_garbage(files: &[&FileRef], family: &Family, schema_version: u64, now_ms: i64) -> bool {
    match files {
        [] => false,
        [only] => {
            only.swept_under_schema != schema_version
                || only.splits > 0
                || only.has_cell_ttls
                || family.ttl_ms().is_some_and(|ttl| only.min_put_timestamp < now_ms - ttl)
        }
        _ => true,
    }
}

/// Whether a file has deleted cells, or ones that expired before `expired_by_ms`. Nothing else is worth merging the
/// windows of a time series for.
pub fn has_overdue_garbage(file: &FileRef, family: &Family, expired_by_ms: i64) -> bool {
    let has_expired = |ttl: i64| file.min_put_timestamp < expired_by_ms.saturating_sub(ttl);
    file.has_markers || file.has_cell_ttls || family.ttl_ms().is_some_and(has_expired)
}

#[cfg(test)]
mod tests {
    use staffa_model::DateTiers;

    use super::*;

    const MIB: u64 = 1 << 20;

    fn minor(mebibytes: &[u64]) -> Option<Range<usize>> {
        pick_minor(&mebibytes.iter().map(|size| size * MIB).collect::<Vec<_>>(), 3)
    }

    #[test]
    fn files_of_like_size_merge_and_a_giant_is_left_alone() {
        assert_eq!(minor(&[10, 10]), None);
        assert_eq!(minor(&[1000, 10, 10]), None);
        assert_eq!(minor(&[1000, 10, 10, 10]), Some(1..4));
        assert_eq!(minor(&[30, 10, 10, 10]), Some(0..4));
    }

    #[test]
    fn a_crowd_of_uneven_files_merges_its_smallest() {
        let sizes: Vec<u64> = (1..=18).rev().map(|power| 3u64.pow(power) * MIB).collect();
        for pick in [pick_minor, pick_wide] {
            assert_eq!((pick(&sizes[1..], 3), pick(&sizes, 3)), (None, Some(15..18)));
        }
    }

    #[test]
    fn a_load_that_nobody_reads_rewrites_each_byte_at_most_twice() {
        let (mut sizes, mut rewritten, flushes) = (Vec::new(), 0, 200);
        for _ in 0..flushes {
            sizes.push(20 * MIB);
            while let Some(run) = pick_cheap(&sizes, 4).or_else(|| pick_wide(&sizes, 4)) {
                let merged = sizes[run.clone()].iter().sum::<u64>();
                sizes.splice(run, [merged]);
                rewritten += merged;
            }
            assert!(sizes.len() < 24);
        }
        assert!(rewritten <= 2 * flushes * 20 * MIB, "{rewritten}");
    }

    #[test]
    fn a_large_shared_file_is_rewritten_only_if_little_of_it_is_seen_or_it_would_stay_for_ever() {
        let file = FileRef { splits: 1, bytes: 100 * MIB, ..FileRef::default() };
        let tiers = CompactionPolicy::DateTiered(DateTiers { base_window_ms: 10, windows_per_tier: 4, max_age_ms: 99 });
        for (visible_mib, ttl, policy, is_rewritten) in [
            (50, "FOREVER", CompactionPolicy::SizeTiered, false),
            (10, "FOREVER", CompactionPolicy::SizeTiered, true),
            (50, "FOREVER", tiers, true),
            (50, "60", tiers, false),
        ] {
            let family =
                Family::new("f".into(), 1).unwrap().with_settings(&[("TTL".into(), ttl.into())].into()).unwrap();
            assert_eq!(is_worth_unsharing(&file, visible_mib * MIB, &family, policy), is_rewritten);
        }
    }

    #[test]
    fn readers_get_the_merge_that_they_have_paid_for() {
        let sizes = [1000 * MIB, 50 * MIB, 50 * MIB];
        let picks = [100, 200, 600].map(|each| pick_for_reads(&sizes, &[each * MIB; 3]));
        assert_eq!(picks, [None, Some(1..3), Some(0..3)]);
        assert_eq!(pick_for_reads(&sizes, &[u64::MAX / 2, 0, 0]), None);
    }
}
