//! Which cells the delete markers seen so far in a row hide.
//!
//! A marker sorts before every cell that it covers, so one pass is enough.

use std::collections::BTreeMap;

use staffa_model::{CellKind, Family};

use crate::entry::Key;

/// What the markers make of a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Live,
    Hidden,
    /// So are the column's older versions.
    RestHidden,
}

pub enum Markers {
    ByTimestamp(ByTimestamp),
    ByHistory(ByHistory),
}

impl Markers {
    pub fn for_family(family: &Family) -> Self {
        match family.new_version_behavior() {
            true => Self::ByHistory(ByHistory { versions: family.versions() as usize, ..ByHistory::default() }),
            false => Self::ByTimestamp(ByTimestamp::default()),
        }
    }

    #[inline]
    pub fn start_row(&mut self) {
        match self {
            Self::ByTimestamp(markers) => {
                markers.family = None;
                markers.family_versions.clear();
            }
            Self::ByHistory(history) => history.family = Deletions::default(),
        }
    }

    #[inline]
    pub fn start_column(&mut self) {
        match self {
            Self::ByTimestamp(markers) => (markers.column, markers.version) = (None, None),
            Self::ByHistory(history) => {
                history.column = Deletions::default();
                history.newer.clear();
                history.surviving = 0;
            }
        }
    }

    pub fn add(&mut self, marker: &Key<'_>) {
        match self {
            Self::ByTimestamp(markers) => markers.add(marker),
            Self::ByHistory(history) if marker.is_family_marker() => history.family.add(marker),
            Self::ByHistory(history) => history.column.add(marker),
        }
    }

    /// To be asked once of each value, in order.
    #[inline]
    pub fn judge(&mut self, put: &Key<'_>) -> Fate {
        match self {
            Self::ByTimestamp(markers) => markers.judge(put.timestamp),
            Self::ByHistory(history) => history.judge(put),
        }
    }
}

/// HBase's default: a marker hides the timestamps that it covers, even of later writes.
#[derive(Default)]
pub struct ByTimestamp {
    family: Option<i64>,
    /// Falling.
    family_versions: Vec<i64>,
    column: Option<i64>,
    version: Option<i64>,
}

impl ByTimestamp {
    fn add(&mut self, marker: &Key<'_>) {
        let timestamp = Some(marker.timestamp);
        match marker.kind {
            CellKind::DeleteFamily => self.family = self.family.max(timestamp),
            CellKind::DeleteFamilyVersion => self.family_versions.push(marker.timestamp),
            CellKind::DeleteColumn => self.column = self.column.max(timestamp),
            CellKind::Delete => self.version = timestamp,
            CellKind::Put => {}
        }
    }

    #[inline]
    fn judge(&self, timestamp: i64) -> Fate {
        if Some(timestamp) <= self.family.max(self.column) {
            Fate::RestHidden
        } else if self.version == Some(timestamp)
            || self.family_versions.binary_search_by(|at| timestamp.cmp(at)).is_ok()
        {
            Fate::Hidden
        } else {
            Fate::Live
        }
    }
}

const NEVER: u64 = u64::MAX;

/// Markers as (timestamp, sequence number).
#[derive(Default)]
struct Deletions {
    and_below: Vec<(i64, u64)>,
    exactly: BTreeMap<i64, Vec<u64>>,
}

impl Deletions {
    fn add(&mut self, marker: &Key<'_>) {
        match marker.kind {
            CellKind::DeleteFamily | CellKind::DeleteColumn => self.and_below.push((marker.timestamp, marker.sequence)),
            _ => self.exactly.entry(marker.timestamp).or_default().push(marker.sequence),
        }
    }

    /// The first write, not before `put`, that deletes it.
    fn first_to_hit(&self, put: &Key<'_>) -> u64 {
        let below = self.and_below.iter().filter(|(timestamp, _)| *timestamp >= put.timestamp).map(|(_, when)| when);
        let hits = below.chain(self.exactly.get(&put.timestamp).into_iter().flatten());
        hits.copied().filter(|&when| when >= put.sequence).min().unwrap_or(NEVER)
    }
}

/// The sequence numbers between which a version was live.
struct Life {
    timestamp: i64,
    born: u64,
    died: u64,
}

/// `NEW_VERSION_BEHAVIOR`: the answer of replaying the writes in order. A marker hides only earlier writes, and a
/// version that was once pushed out stays out.
#[derive(Default)]
pub struct ByHistory {
    versions: usize,
    family: Deletions,
    column: Deletions,
    /// The column's values so far, which have higher timestamps or are later writes.
    newer: Vec<Life>,
    surviving: usize,
}

impl ByHistory {
    fn judge(&mut self, put: &Key<'_>) -> Fate {
        if self.surviving == self.versions {
            return Fate::RestHidden;
        }
        let overwritten =
            self.newer.last().filter(|life| life.timestamp == put.timestamp).map_or(NEVER, |life| life.born);
        let deleted = self.family.first_to_hit(put).min(self.column.first_to_hit(put)).min(overwritten);
        let died = self.pushed_out(put, deleted).unwrap_or(deleted);
        self.newer.push(Life { timestamp: put.timestamp, born: put.sequence, died });
        self.surviving += usize::from(died == NEVER);
        if died == NEVER { Fate::Live } else { Fate::Hidden }
    }

    /// The first moment before `until` at which the family's share of newer versions was live at once.
    fn pushed_out(&self, put: &Key<'_>, until: u64) -> Option<u64> {
        let overlaps = |life: &&Life| life.born < life.died.min(until) && life.died > put.sequence;
        let lives = self.newer.iter().filter(overlaps);
        let mut changes: Vec<(u64, isize)> =
            lives.flat_map(|life| [(life.born.max(put.sequence), 1), (life.died, -1)]).collect();
        changes.sort_unstable();
        let mut live = 0;
        changes.into_iter().find_map(|(when, change)| {
            live += change;
            (live >= self.versions as isize).then_some(when)
        })
    }
}
