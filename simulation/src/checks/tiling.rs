//! Whether a table's regions cover every key once.

use staffa_model::{KeyRange, Printable};

use super::Verdict;

/// `ranges` are in order of start key.
pub fn check<'a>(ranges: impl IntoIterator<Item = &'a KeyRange>) -> Verdict {
    let mut next_start = Some(&[][..]);
    for range in ranges {
        if next_start != Some(&range.start) || range.is_empty() {
            return Err(format!("its regions have a gap or an overlap at '{}'", Printable(&range.start)));
        }
        next_start = Some(&range.stop[..]).filter(|stop| !stop.is_empty());
    }
    next_start.map_or(Ok(()), |stop| Err(format!("its regions end at '{}'", Printable(stop))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tiles(ranges: &[&'static str]) -> bool {
        let bounds = ranges.iter().filter_map(|range| range.split_once('-'));
        check(&bounds.map(|(start, stop)| KeyRange::new(start, stop)).collect::<Vec<_>>()).is_ok()
    }

    #[test]
    fn gaps_overlaps_and_short_ends_are_refused() {
        assert!(tiles(&["-"]) && tiles(&["-b", "b-d", "d-"]));
        for ranges in [&[][..], &["a-"], &["-b"], &["-b", "c-"], &["-c", "b-"], &["-", "-"], &["-b", "b-b", "b-"]] {
            assert!(!tiles(ranges), "{ranges:?}");
        }
    }
}
