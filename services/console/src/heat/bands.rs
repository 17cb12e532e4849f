//! Divides a table's keys into the heatmap's bands.
//!
//! Bands must not follow the traffic, or a hot range would be cut finer and look as cool as the rest. So they are equal
//! shares of the keys' shapes: wherever the known keys branch, each branch weighs as many as it next branches into.

use bytes::Bytes;

/// The first key of each band, in order. `keys` are sorted and distinct.
pub fn starts(keys: &[Bytes], bands: usize) -> Vec<Bytes> {
    let mut starts = vec![Bytes::new()];
    cut(keys, 0.0, bands as f64, &mut starts);
    starts
}

/// How many bytes `keys` share, and their groups by the next.
fn branches(keys: &[Bytes]) -> (usize, impl Iterator<Item = &[Bytes]>) {
    let ends = keys.first().zip(keys.last());
    let shared =
        ends.map_or(0, |(first, last)| std::iter::zip(first, last).take_while(|(one, other)| one == other).count());
    (shared, keys.chunk_by(move |one, other| one.get(shared) == other.get(shared)))
}

/// `keys` cover `width` bands from `from` on. A band starts at the branch that is nearest to its place.
fn cut(keys: &[Bytes], mut from: f64, width: f64, starts: &mut Vec<Bytes>) {
    if keys.len() < 2 || (from + width).floor() <= from.floor() {
        return;
    }
    let weight = |branch: &[Bytes]| branches(branch).1.count() as f64;
    let ((shared, all), total) = (branches(keys), branches(keys).1.map(weight).sum::<f64>());
    let mut all = all.peekable();
    while let Some(branch) = all.next() {
        let own_width = width * weight(branch) / total;
        cut(branch, from, own_width, starts);
        let before = from;
        from += own_width;
        let is_due = from.floor() > before.floor() && (starts.len() as f64) <= from;
        if let Some([next, ..]) = all.peek().filter(|_| is_due) {
            starts.push(next.slice(..next.len().min(shared + 1)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(numbers: impl Iterator<Item = u32>) -> Vec<Bytes> {
        numbers.map(|number| format!("user{number:04}").into()).collect()
    }

    #[test]
    fn a_range_with_most_of_the_sampled_keys_gets_only_its_share_of_the_bands() {
        let starts = starts(&keys((0..10_000).filter(|number| number / 1000 == 3 || number % 97 == 0)), 40);
        let hot = starts.iter().filter(|start| start.starts_with(b"user3")).count();
        assert!((39..=41).contains(&starts.len()) && (3..=5).contains(&hot), "{starts:?}");
        assert!(starts[0].is_empty() && starts.is_sorted_by(|one, other| one < other));
    }

    #[test]
    fn keys_that_are_spread_evenly_fill_each_band_alike() {
        let hex = (0..4096).map(|number| format!("{number:03x}").into()).collect();
        for keys in [keys(0..10_000), keys(0..2500), keys(1200..7300), hex] {
            let places = starts(&keys, 40).into_iter().map(|start| keys.partition_point(|key| *key < start));
            let places: Vec<_> = places.chain([keys.len()]).collect();
            let shares: Vec<_> = places.windows(2).map(|pair| (pair[1] - pair[0]) * 4000 / keys.len()).collect();
            assert!(shares.iter().all(|share| (85..=115).contains(share)), "{shares:?}");
        }
    }

    #[test]
    fn a_few_keys_have_a_band_each() {
        assert_eq!(starts(&[], 40), [""]);
        assert_eq!(starts(&["a".into(), "ab".into(), "user5".into()], 40), ["", "ab", "u"]);
    }
}
