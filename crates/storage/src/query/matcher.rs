//! Decides which of one family's stored cells a read returns.
//!
//! The tests run in HBase's order: TTL, markers, time range, columns, versions, filter, versions again.

use std::ops::Range;

use bytes::Bytes;
use staffa_filter::{Advance, CompiledFilter};
use staffa_model::{Cell, CellKind, Family, FamilyId, KeepDeletedCells, Selection, TimeRange};

use super::fate::Fate;
use super::markers::Markers;
use crate::format::entry::{Entry, is_same};
use crate::format::file_ref::FileRef;
use crate::memstore::iterator::Horizon;

/// What the reader does at a cell.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Include,
    Step,
    /// Go to the column [`Matcher::target`].
    Seek,
    /// Nothing more of this family is wanted in this row.
    EndRow,
}

/// The moment at which a read sees the region.
#[derive(Clone, Copy)]
pub struct Moment {
    pub sequence: u64,
    pub now_ms: i64,
}

/// What is being passed over.
#[derive(Clone, Copy, PartialEq)]
enum Skip {
    Nothing,
    Column,
    ToTarget,
    Row,
}

pub struct Matcher {
    pub family: FamilyId,
    name: Bytes,
    /// In order; none means all.
    qualifiers: Vec<Bytes>,
    moment: Moment,
    pub time_range: TimeRange,
    /// If only one version of a column is looked at.
    pub horizon: Option<Horizon>,
    raw: bool,
    sees_past_markers: bool,
    oldest_unexpired: i64,
    min_versions: u32,
    /// How many versions the filter is offered, and how many of those that pass are returned.
    offered_versions: u32,
    returned_versions: u32,
    /// Which of a row's included cells are returned, and how many there have been.
    window: Range<u64>,
    included: u64,
    /// Whether every column is wanted, with no filter and no count of cells.
    wants_all: bool,

    /// How many markers it has met since this was last reset.
    pub markers_read: u64,
    markers: Markers,
    /// Whether one that matters may follow.
    has_family_markers_ahead: bool,
    in_column: bool,
    column: Vec<u8>,
    last_version: Option<(i64, CellKind)>,
    offered: u32,
    returned: u32,
    /// The first of `qualifiers` that is not behind.
    wanted: usize,
    skip: Skip,
    /// A column seldom has more than one version to pass over, and a step costs less than a seek.
    has_stepped: bool,
    target: Vec<u8>,
}

impl Matcher {
    pub fn new(family: &Family, qualifiers: Vec<Bytes>, select: &Selection, raw: bool, moment: Moment) -> Self {
        let stored_versions = if raw { u32::MAX } else { family.versions() };
        let (returned_versions, offset) = (select.versions.min(stored_versions), u64::from(select.family_offset));
        let offered_versions = if select.filter.is_some() { stored_versions } else { returned_versions };
        let time_range = select.time_range_of(family.name());
        let horizon = Horizon { sequence: moment.sequence, before_ms: time_range.max() };
        Self {
            wants_all: qualifiers.is_empty() && select.filter.is_none() && offset == 0 && select.family_limit.is_none(),
            family: family.id(),
            name: family.name().clone(),
            qualifiers,
            moment,
            time_range,
            horizon: (offered_versions == 1 && !raw && !family.new_version_behavior()).then_some(horizon),
            raw,
            sees_past_markers: family.keep_deleted_cells() != KeepDeletedCells::False,
            // As in HBase, a raw scan shows what the family's TTL has expired, for as long as it is stored.
            oldest_unexpired: family.ttl_ms().filter(|_| !raw).map_or(i64::MIN, |ttl| moment.now_ms - ttl),
            min_versions: family.min_versions(),
            offered_versions,
            returned_versions,
            window: offset..select.family_limit.map_or(u64::MAX, |limit| offset + u64::from(limit)),
            included: 0,
            markers_read: 0,
            markers: Markers::for_family(family),
            has_family_markers_ahead: true,
            in_column: false,
            column: Vec::new(),
            last_version: None,
            offered: 0,
            returned: 0,
            wanted: 0,
            skip: Skip::Nothing,
            has_stepped: false,
            target: Vec::new(),
        }
    }

    #[inline]
    pub fn start_row(&mut self) {
        self.markers.start_row();
        self.has_family_markers_ahead = true;
        (self.in_column, self.wanted, self.skip, self.included) = (false, 0, Skip::Nothing, 0);
    }

    /// Whether [`Self::includes_alone`] can be asked: no cell of the row has been checked, so no marker is known.
    #[inline]
    pub fn can_judge_alone(&self) -> bool {
        self.wants_all && !self.in_column
    }

    /// Whether a cell that is alone in its column is certain to be included. Such a cell need not be checked.
    #[inline]
    pub fn includes_alone(&self, Entry { key, ttl_ms, .. }: &Entry<'_>) -> bool {
        key.kind == CellKind::Put
            && ttl_ms.is_none()
            && key.sequence <= self.moment.sequence
            && (self.time_range.min().max(self.oldest_unexpired)..self.time_range.max()).contains(&key.timestamp)
    }

    /// Whether every cell of the file is certain to be included, or else to be an older version of one that is.
    pub fn includes_all_of(&self, file: &FileRef) -> bool {
        let times = self.time_range.min().max(self.oldest_unexpired)..self.time_range.max();
        let is_plain = !file.has_markers && !file.has_cell_ttls && file.max_sequence <= self.moment.sequence;
        self.wants_all && is_plain && times.contains(&file.min_put_timestamp) && times.contains(&file.max_timestamp)
    }

    /// Whether it returns only some of a row's included cells, by their place.
    pub fn counts_cells(&self) -> bool {
        self.window != (0..u64::MAX)
    }

    #[inline]
    pub fn wants_column(&self, qualifier: &[u8]) -> bool {
        self.qualifiers.is_empty() || self.qualifiers.binary_search_by(|wanted| wanted[..].cmp(qualifier)).is_ok()
    }

    /// Whether it passes over the values that follow a column's first.
    #[inline]
    pub fn sees_one_version(&self) -> bool {
        self.offered_versions == 1 && !self.raw
    }

    pub fn size_bytes(&self) -> usize {
        let named = self.qualifiers.iter().map(|qualifier| size_of::<Bytes>() + qualifier.len());
        size_of::<Self>() + self.column.len() + self.target.len() + named.sum::<usize>()
    }

    pub fn target(&self) -> &[u8] {
        &self.target
    }

    #[inline]
    pub fn cell<'a>(&'a self, entry: &Entry<'a>) -> Cell<'a> {
        let key = entry.key;
        Cell {
            family: &self.name,
            qualifier: key.qualifier,
            timestamp: key.timestamp,
            kind: key.kind,
            ttl_ms: entry.ttl_ms,
            value: entry.value,
        }
    }

    #[inline]
    pub fn check(&mut self, entry: &Entry<'_>, filter: Option<&mut CompiledFilter>) -> Action {
        let key = &entry.key;
        if !self.in_column || !is_same(&self.column, key.qualifier) {
            self.start_column(key.qualifier);
        }
        if self.skip == Skip::Row {
            return Action::EndRow;
        }
        if key.sequence > self.moment.sequence {
            return Action::Step;
        }
        if self.skip != Skip::Nothing && !key.is_family_marker() {
            return self.pass_over();
        }

        if key.timestamp < self.oldest_unexpired && self.min_versions == 0 {
            return self.end_column();
        }
        if entry.has_lapsed(self.moment.now_ms) {
            return Action::Step;
        }
        if !self.raw {
            if key.kind != CellKind::Put {
                self.markers_read += 1;
                let applies = !self.sees_past_markers || key.timestamp < self.time_range.max();
                if applies && self.markers.add(key) {
                    self.has_family_markers_ahead &= !key.is_family_marker();
                    return self.end_column();
                }
                return Action::Step;
            }
            match self.markers.judge(key) {
                Fate::Live => {}
                Fate::Hidden => return Action::Step,
                Fate::RestHidden => return self.end_column(),
            }
        }
        if key.timestamp >= self.time_range.max() {
            return Action::Step;
        }
        if key.timestamp < self.time_range.min() {
            return self.end_column();
        }

        // Of two writes at one timestamp, the later sorts first and wins.
        if self.last_version.replace((key.timestamp, key.kind)) == Some((key.timestamp, key.kind)) {
            return Action::Step;
        }
        self.offered += u32::from(key.kind == CellKind::Put);
        let has_expired = key.timestamp < self.oldest_unexpired && self.offered > self.min_versions;
        if self.offered > self.offered_versions || has_expired || (self.skip != Skip::Nothing && self.raw) {
            return self.end_column();
        }
        if self.offered == self.offered_versions && !self.raw {
            self.skip = Skip::Column;
        }
        match filter.map_or(Action::Include, |filter| self.ask(filter, entry)) {
            Action::Include => self.include(),
            other => other,
        }
    }

    #[inline]
    fn include(&mut self) -> Action {
        let place = self.included;
        self.included += 1;
        if self.included >= self.window.end {
            self.skip = Skip::Row;
        }
        if self.window.contains(&place) { Action::Include } else { Action::Step }
    }

    fn ask(&mut self, filter: &mut CompiledFilter, entry: &Entry<'_>) -> Action {
        let verdict = filter.check_cell(&self.cell(entry));
        match verdict.advance {
            Advance::NextCell => {}
            Advance::ToColumn(qualifier) if *qualifier > *entry.key.qualifier => self.skip_to(&qualifier),
            Advance::NextColumn | Advance::ToColumn(_) => self.skip = Skip::Column,
            Advance::NextFamily => self.skip = Skip::Row,
        }
        if !verdict.include {
            return if self.skip == Skip::Row { Action::EndRow } else { Action::Step };
        }
        self.returned += 1;
        if self.returned > self.returned_versions { self.end_column() } else { Action::Include }
    }

    #[inline]
    fn start_column(&mut self, qualifier: &[u8]) {
        self.in_column = true;
        qualifier.clone_into(&mut self.column);
        self.markers.start_column();
        (self.last_version, self.offered, self.returned, self.has_stepped) = (None, 0, 0, false);
        match self.skip {
            Skip::Row => return,
            Skip::ToTarget if *qualifier < *self.target => return,
            _ => self.skip = Skip::Nothing,
        }
        if !self.qualifiers.is_empty() {
            self.wanted += self.qualifiers[self.wanted..].partition_point(|wanted| **wanted < *qualifier);
            match self.qualifiers.get(self.wanted) {
                None => self.skip = Skip::Row,
                Some(wanted) if **wanted != *qualifier => {
                    wanted[..].clone_into(&mut self.target);
                    self.skip = Skip::ToTarget;
                }
                Some(_) => {}
            }
        }
    }

    fn skip_to(&mut self, qualifier: &[u8]) {
        qualifier.clone_into(&mut self.target);
        self.skip = Skip::ToTarget;
    }

    fn end_column(&mut self) -> Action {
        if self.skip == Skip::Nothing {
            self.skip = Skip::Column;
        }
        self.pass_over()
    }

    fn pass_over(&mut self) -> Action {
        match self.skip {
            Skip::Row => Action::EndRow,
            // The family's markers lie among the cells of the empty qualifier, so none of those is jumped.
            _ if self.column.is_empty() && self.has_family_markers_ahead => Action::Step,
            Skip::Column if !std::mem::replace(&mut self.has_stepped, true) => Action::Step,
            Skip::Column => {
                self.target.clone_from(&self.column);
                self.target.push(0);
                Action::Seek
            }
            _ => Action::Seek,
        }
    }
}
