//! A region's history, as its manifest lists it: bases, and the files of the changes that follow them.
//!
//! A split narrows the key range of each, and a merge keeps those of both parents. So of two that share a row, the later
//! has all the rows of the earlier, and comes later in its list.

use std::collections::BTreeSet;

use staffa_model::meta::TableRecord;
use staffa_model::{ChangeKind, Error, ErrorKind, KeyRange, TableName, UtcTime};

use super::file_ref::FileRef;

#[derive(Clone, PartialEq, prost::Message)]
pub struct History {
    /// See [`staffa_model::TableInfo::history_id`].
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    /// Every row has one. Its oldest is where its history begins.
    #[prost(message, repeated, tag = "2")]
    pub bases: Vec<Base>,
    #[prost(message, repeated, tag = "3")]
    pub changes: Vec<ChangeFile>,
    /// No later change is committed before this time.
    #[prost(int64, tag = "4")]
    pub clock_ms: i64,
    /// Of the compactions since the last base that have dropped markers.
    #[prost(message, optional, tag = "5")]
    pub purge: Option<Purge>,
}

/// Some rows as they were at one time. With the changes that follow, it gives them at any later time.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Base {
    #[prost(message, required, tag = "1")]
    pub range: KeyRange,
    /// No change in its files was committed after this.
    #[prost(int64, tag = "2")]
    pub time_ms: i64,
    /// Of the last change in its files, or of its event.
    #[prost(uint64, tag = "3")]
    pub sequence: u64,
    #[prost(message, repeated, tag = "4")]
    pub files: Vec<FileRef>,
    #[prost(message, required, tag = "5")]
    pub table: TableRecord,
    /// What has replaced the rows, if it does not follow from the base before.
    #[prost(enumeration = "Event", optional, tag = "6")]
    pub event: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Event {
    Truncate = 0,
    Restore = 1,
}

impl From<Event> for ChangeKind {
    fn from(event: Event) -> Self {
        match event {
            Event::Truncate => Self::Truncate,
            Event::Restore => Self::Restore,
        }
    }
}

/// A StoreFile with one cell for each change: its row is the sequence number, and its timestamp the commit time.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ChangeFile {
    #[prost(message, required, tag = "1")]
    pub file: FileRef,
    /// The table's rows that the region may see in it.
    #[prost(message, required, tag = "2")]
    pub range: KeyRange,
    /// A bulk load's commit time, which is not known until its file has been written.
    #[prost(int64, optional, tag = "3")]
    pub loaded_ms: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Purge {
    /// When the last was.
    #[prost(int64, tag = "1")]
    pub time_ms: i64,
    /// No dropped marker had a higher one.
    #[prost(int64, tag = "2")]
    pub timestamp: i64,
}

/// The changes that a clone applies to its files when it first opens.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Replay {
    #[prost(message, repeated, tag = "1")]
    pub changes: Vec<ChangeFile>,
    /// The last commit time that counts.
    #[prost(int64, tag = "2")]
    pub until_ms: i64,
}

impl ChangeFile {
    pub fn first_ms(&self) -> i64 {
        self.loaded_ms.unwrap_or(self.file.min_put_timestamp)
    }

    pub fn last_ms(&self) -> i64 {
        self.loaded_ms.unwrap_or(self.file.max_timestamp)
    }

    fn narrowed(&self, range: &KeyRange) -> Option<Self> {
        let mut narrowed = Self { range: overlap(&self.range, range)?, ..self.clone() };
        narrowed.file.splits += u32::from(narrowed.range != self.range);
        Some(narrowed)
    }
}

impl Base {
    fn narrowed(&self, range: &KeyRange) -> Option<Self> {
        let range = overlap(&self.range, range)?;
        let files = self.files.iter().filter_map(|file| file.narrowed(&range)).collect();
        Some(Self { range, files, table: self.table.clone(), ..*self })
    }

    /// Whether it has all that the changes of `range` up to `sequence` have made.
    fn covers(&self, range: &KeyRange, sequence: u64) -> bool {
        self.sequence >= sequence && self.range.intersect(range) == *range
    }
}

fn overlap(one: &KeyRange, other: &KeyRange) -> Option<KeyRange> {
    Some(one.intersect(other)).filter(|both| !both.is_empty())
}

impl History {
    /// What a region with `range` gets of its parents' histories. None unless all are parts of one.
    pub fn inherited<'a>(range: &KeyRange, parents: impl Iterator<Item = Option<&'a Self>>) -> Option<Self> {
        let parents: Vec<&Self> = parents.collect::<Option<_>>()?;
        let (id, purges) = (parents.first()?.id, parents.iter().filter_map(|parent| parent.purge));
        parents.iter().all(|parent| parent.id == id).then(|| Self {
            id,
            bases: parents.iter().flat_map(|parent| &parent.bases).filter_map(|base| base.narrowed(range)).collect(),
            changes: parents.iter().flat_map(|parent| &parent.changes).filter_map(|it| it.narrowed(range)).collect(),
            clock_ms: parents.iter().map(|parent| parent.clock_ms).max().unwrap_or(0),
            purge: purges.reduce(Purge::and),
        })
    }

    /// One file can come several times.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.bases.iter().flat_map(|base| &base.files).chain(self.changes.iter().map(|changes| &changes.file))
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut FileRef> {
        let of_bases = self.bases.iter_mut().flat_map(|base| &mut base.files);
        of_bases.chain(self.changes.iter_mut().map(|changes| &mut changes.file))
    }

    /// The highest that any base has.
    pub fn schema_version(&self) -> u64 {
        self.bases.iter().map(|base| base.table.schema_version()).max().unwrap_or(0)
    }

    /// For a compaction that has dropped the markers of `inputs`.
    pub fn note_purge<'a>(&mut self, inputs: impl Iterator<Item = &'a FileRef>) {
        let highest = inputs.filter(|file| file.has_markers).map(|file| file.max_timestamp).max();
        let purge = highest.map(|timestamp| Purge { time_ms: self.clock_ms, timestamp });
        self.purge = self.purge.into_iter().chain(purge).reduce(Purge::and);
    }

    pub fn add_base(&mut self, base: Base) {
        (self.clock_ms, self.purge) = (self.clock_ms.max(base.time_ms), None);
        self.bases.push(base);
    }

    /// The earliest horizon at which [`Self::expire`] finds work: the time of the oldest base that follows another.
    pub fn first_replacement_ms(&self) -> Option<i64> {
        let mut starts = BTreeSet::<&[u8]>::new();

        let mut earliest_ms = None::<i64>;
        for base in &self.bases {
            if starts.range(&base.range.start[..]..).next().is_some_and(|start| base.range.contains(start)) {
                earliest_ms = Some(earliest_ms.map_or(base.time_ms, |ms| ms.min(base.time_ms)));
            }
            starts.insert(&base.range.start);
        }
        earliest_ms
    }

    /// Drops what only times before `horizon_ms` need.
    pub fn expire(&mut self, horizon_ms: i64) {
        // Those of the old bases that no later old one replaces, newest first.
        let (mut old, mut kept) = (Vec::<Base>::new(), Vec::new());
        for base in std::mem::take(&mut self.bases).into_iter().rev() {
            if !old.iter().any(|later| later.covers(&base.range, base.sequence)) {
                old.extend((base.time_ms <= horizon_ms).then(|| base.clone()));
                kept.push(base);
            }
        }
        self.bases = kept.into_iter().rev().collect();
        self.changes.retain(|changes| !old.iter().any(|base| base.covers(&changes.range, changes.file.max_sequence)));
    }

    /// The history of the first rows of `range`, as far as they have always been in one region.
    pub fn lineage(&self, range: &KeyRange) -> Option<Lineage<'_>> {
        let has_start = |other: &KeyRange| other.contains(&range.start);
        let bases: Vec<_> = self.bases.iter().filter(|base| has_start(&base.range)).collect();
        let changes = self.changes.iter().filter(|changes| has_start(&changes.range)).collect();
        Some(Lineage { range: bases.first()?.range.intersect(range), bases, changes })
    }
}

impl Purge {
    fn and(self, other: Self) -> Self {
        Self { time_ms: self.time_ms.max(other.time_ms), timestamp: self.timestamp.max(other.timestamp) }
    }
}

/// Some rows whose changes form one sequence.
pub struct Lineage<'a> {
    pub range: KeyRange,
    /// From oldest to newest, as are `changes`. There is at least one.
    pub bases: Vec<&'a Base>,
    pub changes: Vec<&'a ChangeFile>,
}

impl Lineage<'_> {
    /// The rows at `time_ms`, if its history reaches that: a base, and what is to be applied to it.
    pub fn at(&self, time_ms: i64) -> Option<(Base, Option<Replay>)> {
        let base = self.bases.iter().rfind(|base| base.time_ms <= time_ms)?.narrowed(&self.range)?;
        let counts =
            |changes: &&&ChangeFile| changes.file.max_sequence > base.sequence && changes.first_ms() <= time_ms;
        let changes: Vec<_> = self.changes.iter().filter(counts).filter_map(|it| it.narrowed(&self.range)).collect();
        Some((base, (!changes.is_empty()).then_some(Replay { changes, until_ms: time_ms })))
    }
}

/// For a time or a token that comes before `earliest_ms`.
pub fn too_early(table: &TableName, what: impl std::fmt::Display, earliest_ms: i64) -> Error {
    let earliest = UtcTime(earliest_ms);
    ErrorKind::OutsideHistory
        .error(format!("{what} is outside the history of table {table}, which begins at {earliest}"))
}

pub fn no_history(table: &TableName) -> Error {
    ErrorKind::OutsideHistory.error(format!("table {table} keeps no history; give it one with HISTORY => SECONDS"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(range: KeyRange, bases: &[(i64, u64)], changes: &[u64]) -> History {
        let base =
            |&(time_ms, sequence): &(i64, u64)| Base { range: range.clone(), time_ms, sequence, ..Base::default() };
        let file = |&max_sequence: &u64| ChangeFile {
            file: FileRef { max_sequence, ..FileRef::default() },
            range: range.clone(),
            loaded_ms: None,
        };
        History {
            bases: bases.iter().map(base).collect(),
            changes: changes.iter().map(file).collect(),
            ..History::default()
        }
    }

    fn sequences(lineage: Lineage<'_>) -> (KeyRange, Vec<u64>, Vec<u64>) {
        let changes = lineage.changes.iter().map(|changes| changes.file.max_sequence).collect();
        (lineage.range, lineage.bases.iter().map(|base| base.sequence).collect(), changes)
    }

    #[test]
    fn merged_histories_stay_apart_until_a_base_of_both_has_replaced_them() {
        let (low, high, all) = (KeyRange::new("", "m"), KeyRange::new("m", ""), KeyRange::all());
        let parents = [history(low.clone(), &[(10, 0), (30, 5)], &[5, 7]), history(high.clone(), &[(10, 0)], &[90])];
        let mut merged = History::inherited(&all, parents.iter().map(Some)).unwrap();
        let later = history(all.clone(), &[(50, 95)], &[95, 99]);
        merged.bases.extend(later.bases);
        merged.changes.extend(later.changes);

        merged.expire(49);
        assert_eq!(sequences(merged.lineage(&all).unwrap()), (low, vec![5, 95], vec![7, 95, 99]));
        assert_eq!(sequences(merged.lineage(&high).unwrap()), (high, vec![0, 95], vec![90, 95, 99]));
        assert_eq!(merged.first_replacement_ms(), Some(50));
        merged.expire(50);
        assert_eq!(sequences(merged.lineage(&all).unwrap()), (all, vec![95], vec![99]));
    }

    #[test]
    fn a_region_has_a_history_only_if_all_its_parents_share_one() {
        let (one, all) = (history(KeyRange::all(), &[(1, 1)], &[]), KeyRange::all());
        let other = History { id: 2, ..one.clone() };
        assert_eq!(History::inherited(&all, [Some(&one), Some(&other)].into_iter()), None);
        assert_eq!(History::inherited(&all, [Some(&one), None].into_iter()), None);
    }
}
