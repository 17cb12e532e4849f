//! Divides a table's keys into the heatmap's bands.
//!
//! Bands must not follow the traffic, or a hot range would be cut finer and look as cool as the rest. So each region
//! gets an equal share of them and, within a region, so does each next byte of the keys that were seen.

use bytes::Bytes;

/// The first key of each band, in order. `region_starts` begins with the empty key; `keys` are sorted and distinct.
pub fn starts(region_starts: &[Bytes], keys: &[Bytes], bands: usize) -> Vec<Bytes> {
    let places: Vec<usize> = region_starts.iter().map(|start| keys.partition_point(|key| key < start)).collect();
    let group = |(index, start): (usize, &Bytes)| {
        (start.clone(), &keys[places[index]..places.get(index + 1).copied().unwrap_or(keys.len())])
    };
    let mut starts = Vec::new();
    divide(&region_starts.iter().enumerate().map(group).collect::<Vec<_>>(), bands, &mut starts);
    starts
}

/// Each group is a first key, and the keys that were seen from there on.
fn divide(groups: &[(Bytes, &[Bytes])], bands: usize, starts: &mut Vec<Bytes>) {
    if groups.len() >= bands {
        return starts.extend((0..bands).map(|band| groups[band * groups.len() / bands].0.clone()));
    }
    // A group takes no more bands than it has keys, and leaves the rest to the others.
    let mut by_size: Vec<usize> = (0..groups.len()).collect();
    by_size.sort_by_key(|&group| groups[group].1.len());
    let (mut shares, mut left) = (vec![0; groups.len()], bands);
    for (served, group) in by_size.into_iter().enumerate() {
        shares[group] = (left / (groups.len() - served)).min(groups[group].1.len().max(1));
        left -= shares[group];
    }
    for ((start, keys), share) in groups.iter().zip(shares) {
        match keys {
            [first, .., last] if share > 1 => {
                let shared = std::iter::zip(first, last).take_while(|(one, other)| one == other).count();
                let runs = keys.chunk_by(|one, other| one.get(shared) == other.get(shared));
                let mut parts: Vec<_> = runs.map(|run| (run[0].slice(..run[0].len().min(shared + 1)), run)).collect();
                parts[0].0 = start.clone();
                divide(&parts, share, starts);
            }
            _ => starts.push(start.clone()),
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
        let seen = keys((0..10_000).filter(|number| number / 1000 == 3 || number % 97 == 0));
        let starts = starts(&[Bytes::new()], &seen, 40);
        assert_eq!((starts.len(), starts.iter().filter(|start| start.starts_with(b"user3")).count()), (40, 4));
        assert!(starts[0].is_empty() && starts.is_sorted_by(|one, other| one < other));
    }

    #[test]
    fn every_region_starts_a_band_while_there_are_enough() {
        let regions: Vec<_> = [Bytes::new()].into_iter().chain(keys((1..2000).map(|region| region * 5))).collect();
        assert_eq!(starts(&regions[..3], &[], 40), regions[..3]);
        assert_eq!(starts(&regions[..3], &["a".into(), "ab".into()], 40), ["", "ab", "user0005", "user0010"]);
        assert_eq!(starts(&regions, &keys(0..100), 40), regions.iter().step_by(50).cloned().collect::<Vec<_>>());
    }
}
