//! Filters that judge a row by its key alone, and know where the next key that passes can be.

use bytes::Bytes;
use staffa_model::filter::FuzzyKey;
use staffa_model::{Error, KeyRange, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Leap;
use crate::compare::{Failure, Test};

pub(crate) enum KeyTest {
    /// Sorted, apart and none empty.
    Ranges(Vec<KeyRange>),
    Compare(Test),
    Fuzzy(Vec<FuzzyKey>),
    Random {
        billionths: u32,
        seed: u64,
    },
}

impl KeyTest {
    pub fn ranges(ranges: &[KeyRange]) -> Self {
        let mut sorted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        sorted.sort_by(|one, other| one.start.cmp(&other.start));
        sorted.dedup_by(|next, kept| {
            let overlaps = !kept.ends_by(&next.start);
            if overlaps {
                *kept = hull(kept, next);
            }
            overlaps
        });
        Self::Ranges(sorted)
    }

    pub fn fuzzy(patterns: &[FuzzyKey]) -> Result<Self> {
        let is_sound =
            |FuzzyKey { key, mask }: &FuzzyKey| key.len() == mask.len() && mask.iter().all(|&byte| byte <= 1);
        if !patterns.iter().all(is_sound) {
            return Err(Error::invalid("a fuzzy key's mask needs one byte, 0 or 1, for each byte of the key"));
        }
        Ok(Self::Fuzzy(patterns.to_vec()))
    }

    pub fn passes(&self, key: &[u8], failure: &mut Failure) -> bool {
        match self {
            Self::Ranges(ranges) => {
                ranges.get(ranges.partition_point(|range| range.ends_by(key))).is_some_and(|range| range.contains(key))
            }
            Self::Compare(test) => test.passes(key, failure),
            Self::Random { billionths, seed } => xxh3_64_with_seed(key, *seed) % 1_000_000_000 < u64::from(*billionths),
            Self::Fuzzy(patterns) => patterns.iter().any(|pattern| first_mismatch(pattern, key).is_none()),
        }
    }

    pub fn key_range(&self) -> KeyRange {
        match self {
            Self::Ranges(ranges) => match (ranges.first(), ranges.last()) {
                (Some(first), Some(last)) => hull(first, last),
                _ => KeyRange::new(&b"\0"[..], &b"\0"[..]),
            },
            Self::Compare(test) => test.key_range(),
            Self::Fuzzy(_) | Self::Random { .. } => KeyRange::all(),
        }
    }

    pub fn leap(&self, key: &[u8], reversed: bool) -> Leap {
        match self {
            Self::Ranges(ranges) => leap_between(ranges, key, reversed),
            Self::Compare(test) => leap_between(&[test.key_range()], key, reversed),
            Self::Random { .. } => Leap::NextRow,
            Self::Fuzzy(patterns) => {
                let leaps = patterns.iter().map(|pattern| fuzzy_leap(pattern, key, reversed));
                leaps.fold(Leap::End, |one, other| nearer(one, other, reversed))
            }
        }
    }
}

/// The smallest range that holds both.
pub(crate) fn hull(one: &KeyRange, other: &KeyRange) -> KeyRange {
    let is_open = one.stop.is_empty() || other.stop.is_empty();
    let stop = if is_open { Bytes::new() } else { (&one.stop).max(&other.stop).clone() };
    KeyRange::new((&one.start).min(&other.start).clone(), stop)
}

fn is_nearer(one: &Leap, other: &Leap, reversed: bool) -> bool {
    match (one, other) {
        (Leap::NextRow, _) | (_, Leap::End) => true,
        (_, Leap::NextRow) | (Leap::End, _) => false,
        (Leap::To(one), Leap::To(other)) => (one < other) != reversed,
    }
}

pub(crate) fn nearer(one: Leap, other: Leap, reversed: bool) -> Leap {
    if is_nearer(&one, &other, reversed) { one } else { other }
}

pub(crate) fn farther(one: Leap, other: Leap, reversed: bool) -> Leap {
    if is_nearer(&one, &other, reversed) { other } else { one }
}

fn leap_between(ranges: &[KeyRange], key: &[u8], reversed: bool) -> Leap {
    let (behind, ahead) = ranges.split_at(ranges.partition_point(|range| range.ends_by(key)));
    match (ahead.first(), behind.last()) {
        (Some(range), _) if range.contains(key) => Leap::NextRow,
        (Some(range), _) if !reversed => Leap::To(range.start.clone()),
        (_, Some(range)) if reversed => Leap::To(range.stop.clone()),
        _ => Leap::End,
    }
}

/// As in HBase, a key shorter than the pattern is compared as far as it goes.
fn first_mismatch(pattern: &FuzzyKey, key: &[u8]) -> Option<usize> {
    (0..key.len().min(pattern.key.len())).find(|&at| pattern.mask[at] == 0 && pattern.key[at] != key[at])
}

fn fuzzy_leap(pattern: &FuzzyKey, key: &[u8], reversed: bool) -> Leap {
    let Some(at) = first_mismatch(pattern, key) else { return Leap::NextRow };
    let with_byte = |at: usize, byte: u8| -> Bytes { [&key[..at], &[byte]].concat().into() };
    let wanted = pattern.key[at];
    match (reversed, key[at] < wanted) {
        (false, true) => Leap::To(with_byte(at, wanted)),
        (false, false) => {
            let raisable = (0..at).rev().find(|&free| pattern.mask[free] == 1 && key[free] < u8::MAX);
            raisable.map_or(Leap::End, |free| Leap::To(with_byte(free, key[free] + 1)))
        }
        (true, false) => Leap::To(with_byte(at, wanted + 1)),
        // Only the key that ends just before the mismatch, and those below it, can still pass.
        (true, true) => Leap::To(with_byte(at, 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_makes_progress_and_passes_over_no_match() {
        const BYTES: [u8; 4] = [0, 1, 2, 0xFF];
        let mut keys = vec![Vec::new()];
        for at in 0..21 {
            keys.extend(BYTES.map(|byte| [&keys[at][..], &[byte]].concat()));
        }
        keys.remove(0);
        keys.sort();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut key = || Bytes::from(random.choice(&keys).unwrap().clone());
            let ranges = KeyTest::ranges(&[KeyRange::new(key(), key()), KeyRange::prefix(key())]);
            let fuzzy = [key(), key()].map(|key| FuzzyKey { mask: key.iter().map(|_| random.u8(..2)).collect(), key });
            for test in [ranges, KeyTest::fuzzy(&fuzzy).unwrap()] {
                let (passing, rejected): (Vec<_>, Vec<_>) = keys.iter().partition(|key| test.passes(key, &mut None));
                assert!(passing.iter().all(|key| test.key_range().contains(key)));
                for key in rejected {
                    let (below, above) = passing.split_at(passing.partition_point(|other| *other < key));
                    match test.leap(key, false) {
                        Leap::To(to) => assert!(to > *key && above.iter().all(|other| to <= **other)),
                        leap => assert!(leap == Leap::End && above.is_empty()),
                    }
                    match test.leap(key, true) {
                        Leap::To(to) => assert!(to <= *key && below.iter().all(|other| to > **other)),
                        leap => assert!(leap == Leap::End && below.is_empty()),
                    }
                }
            }
        }
    }
}
