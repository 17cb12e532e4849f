//! Random writes and reads over few rows, columns and timestamps, so that they collide.

use bytes::Bytes;
use fastrand::Rng;
use staffa_model::filter::{Comparator, CompareOp, Comparison, FuzzyKey};
use staffa_model::{CellKind, Column, DeleteTarget, Edit, Filter, KeyRange, Mutation, Scan, Selection, TimeRange};

use super::oracle::{Cell, Family};
use crate::harness::START_MS;

pub struct Draw {
    pub random: Rng,
    /// Reads take short cuts while a family has no markers.
    cells_for_a_marker: u32,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), cells_for_a_marker: if seed % 3 == 2 { 700 } else { 7 } }
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.random.u32(..chances) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn letters(&mut self, length: usize) -> Bytes {
        (0..length).map(|_| self.pick(b"\0a\xFF")).collect()
    }

    pub fn row(&mut self) -> Bytes {
        let length = self.random.usize(2..=3);
        self.letters(length)
    }

    fn qualifier(&mut self) -> Bytes {
        let length = self.random.usize(..=2);
        self.letters(length)
    }

    fn timestamp(&mut self) -> i64 {
        START_MS - 1000 * self.random.i64(0..12) + 500
    }

    fn value(&mut self) -> Vec<u8> {
        let length = self.pick(&[0, 1, 1, 40, 40, 700]);
        (0..length).map(|_| self.random.u8(b'a'..=b'd')).collect()
    }

    fn cell(&mut self) -> Cell {
        use CellKind::{Delete, DeleteColumn, DeleteFamily, DeleteFamilyVersion, Put};
        let family = self.pick(&Family::EACH);
        let kind = match family {
            _ if !self.one_in(self.cells_for_a_marker) => Put,
            Family::Few => self.pick(&[DeleteColumn, DeleteColumn, DeleteFamily]),
            _ => self.pick(&[Delete, Delete, Delete, DeleteColumn, DeleteColumn, DeleteFamily, DeleteFamilyVersion]),
        };
        let qualifier =
            if matches!(kind, DeleteFamily | DeleteFamilyVersion) { Bytes::new() } else { self.qualifier() };
        let value = if kind == Put { self.value() } else { Vec::new() };
        Cell { family, qualifier: qualifier.into(), timestamp: self.timestamp(), kind, value }
    }

    pub fn write(&mut self) -> (Mutation, Vec<Cell>) {
        let count = self.pick(&[1, 2, 5, 30]);
        let cells: Vec<Cell> = (0..count).map(|_| self.cell()).collect();
        (cells.iter().map(edit).fold(Mutation::new(self.row()), Mutation::edit), cells)
    }

    pub fn selection(&mut self) -> Selection {
        let mut select = Selection::default();
        select.versions = self.pick(&[1, 1, 2, 1000]);
        let mut families = Family::EACH.to_vec();
        if self.one_in(3) {
            let min = self.timestamp() - 4000;
            select.time_range = TimeRange::new(min, i64::MAX).unwrap();
            if self.one_in(2) {
                select.time_range = TimeRange::new(min, min + 1000 * self.random.i64(0..8)).unwrap();
                families.retain(|&family| family != Family::Few);
                select.columns = families.iter().map(|family| column(*family, None)).collect();
            }
        }
        if self.one_in(3) {
            select.columns.clear();
            for _ in 0..self.random.usize(1..6) {
                let qualifier = (!self.one_in(4)).then(|| self.qualifier());
                select.columns.push(column(self.pick(&families), qualifier));
            }
        }
        select.filter = self.one_in(2).then(|| self.filter());
        select.cache_blocks = !self.one_in(4);
        select
    }

    pub fn scan(&mut self) -> Scan {
        let mut scan = Scan::new(if self.one_in(2) { KeyRange::all() } else { self.range() });
        scan.reversed = self.one_in(3);
        scan.limit = self.one_in(4).then(|| self.random.u64(..6));
        scan.page_rows = self.one_in(2).then(|| self.random.u32(1..8));
        scan.page_bytes = self.one_in(2).then(|| self.random.u32(100..4000));
        if self.one_in(10) {
            return scan.raw().family(Family::Kept.name()).versions(1000);
        }
        scan.select = self.selection();
        if !matches!(scan.select.filter, Some(Filter::SingleColumnValue { .. })) {
            scan.batch = self.one_in(4).then(|| self.random.u32(3..20));
        }
        scan
    }

    fn range(&mut self) -> KeyRange {
        let mut ends = [self.qualifier(), self.row()];
        ends.sort();
        KeyRange::new(ends[0].clone(), if self.one_in(4) { Bytes::new() } else { ends[1].clone() })
    }

    fn compare(&mut self, given: impl Into<Bytes>) -> Comparison {
        use CompareOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let op = self.pick(&[Less, LessOrEqual, Equal, NotEqual, GreaterOrEqual, Greater]);
        Comparison { op, comparator: Comparator::Binary(given.into()) }
    }

    fn filter(&mut self) -> Filter {
        match self.random.u32(..10) {
            0 => Filter::FirstKeyOnly,
            1 => Filter::KeyOnly { length_as_value: false },
            2 => Filter::ColumnPagination { limit: self.random.u32(1..5), offset: self.random.u32(..9) },
            3 => Filter::SingleColumnValue {
                family: self.pick(&Family::EACH).name().into(),
                qualifier: self.qualifier(),
                test: self.compare("b"),
                filter_if_missing: self.one_in(2),
                latest_version_only: true,
                exclude_column: false,
            },
            _ => self.stateless_filter(2),
        }
    }

    fn stateless_filter(&mut self, depth: u32) -> Filter {
        let (row, qualifier) = (self.row(), self.qualifier());
        match self.random.u32(..if depth == 0 { 11 } else { 17 }) {
            0 => Filter::Prefix(qualifier),
            1 => Filter::Row(self.compare(row)),
            2 => Filter::MultiRowRange(vec![self.range(), self.range()]),
            3 => {
                Filter::FuzzyRow(vec![FuzzyKey { key: self.letters(2), mask: self.pick(&["\0\x01", "\x01\0"]).into() }])
            }
            4 => Filter::Family(self.compare("history")),
            5 => Filter::Qualifier(self.compare(qualifier)),
            6 => Filter::Value(self.compare("c")),
            7 => Filter::ColumnPrefix(qualifier),
            8 => Filter::MultipleColumnPrefix(vec![self.letters(1), self.letters(2)]),
            9 => {
                let KeyRange { start: min, stop: max } = self.range();
                Filter::ColumnRange { min, min_included: true, max, max_included: false }
            }
            10 => Filter::Timestamps(vec![self.timestamp(), self.timestamp(), self.timestamp()]),
            11..14 => Filter::And(vec![self.stateless_filter(depth - 1), self.stateless_filter(depth - 1)]),
            _ => Filter::Or(vec![self.stateless_filter(depth - 1), self.stateless_filter(depth - 1)]),
        }
    }
}

fn column(family: Family, qualifier: Option<Bytes>) -> Column {
    Column { family: family.name().into(), qualifier }
}

fn edit(cell: &Cell) -> Edit {
    let (family, qualifier) = (Bytes::from(cell.family.name()), Bytes::from(cell.qualifier.clone()));
    let timestamp = Some(cell.timestamp);
    let target = match cell.kind {
        CellKind::Put => {
            return Edit::Put { family, qualifier, value: cell.value.clone().into(), timestamp, ttl_ms: cell.ttl_ms() };
        }
        CellKind::Delete => DeleteTarget::Version { family, qualifier },
        CellKind::DeleteColumn => DeleteTarget::Column { family, qualifier },
        CellKind::DeleteFamilyVersion => DeleteTarget::FamilyVersion { family },
        CellKind::DeleteFamily => DeleteTarget::Family { family },
    };
    Edit::Delete { target, timestamp }
}
