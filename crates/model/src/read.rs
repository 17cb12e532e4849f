//! Gets and scans, and the pages in which a scan is answered.

use std::sync::Arc;

use bytes::Bytes;

use crate::limits::check_row_key;
use crate::{Error, Filter, KeyRange, Result, Row, RowTarget};

/// The timestamps from `min`, included, to `max`, excluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    min: i64,
    max: i64,
}

impl TimeRange {
    pub const ALL: Self = Self { min: 0, max: i64::MAX };

    /// Refuses a negative or backward range.
    pub fn new(min: i64, max: i64) -> Result<Self> {
        match (min, max) {
            (..0, _) | (_, ..0) => Err(Error::invalid(format!("the time range [{min}, {max}) cannot be negative"))),
            _ if max < min => Err(Error::invalid(format!("the time range [{min}, {max}) ends before it starts"))),
            _ => Ok(Self { min, max }),
        }
    }

    /// Exactly one timestamp.
    pub fn at(timestamp: i64) -> Result<Self> {
        Self::new(timestamp, timestamp.saturating_add(1))
    }

    pub fn min(self) -> i64 {
        self.min
    }

    pub fn max(self) -> i64 {
        self.max
    }
}

impl Default for TimeRange {
    fn default() -> Self {
        Self::ALL
    }
}

/// One column or, without a qualifier, a whole family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub family: Bytes,
    pub qualifier: Option<Bytes>,
}

/// The families that a caller may read, if that is not all. A read is answered as if the others were empty.
///
/// Access control sets it in the region server's own process. It does not travel.
#[doc(hidden)]
pub type VisibleFamilies = Option<Arc<[Bytes]>>;

/// Which cells of a row a read wants.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// None means every column. A whole family outranks single columns of it.
    pub columns: Vec<Column>,
    pub time_range: TimeRange,
    /// For some families, in the place of `time_range`.
    pub family_time_ranges: Vec<(Bytes, TimeRange)>,
    /// How many versions of each column, at most.
    pub versions: u32,
    pub filter: Option<Filter>,
    /// In each family of a row, passes over this many of the cells that are otherwise wanted.
    pub family_offset: u32,
    /// And then gives at most this many.
    pub family_limit: Option<u32>,
    /// Whether blocks read from the bucket are kept in the cache.
    pub cache_blocks: bool,
    #[doc(hidden)]
    pub visible: VisibleFamilies,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            time_range: TimeRange::ALL,
            family_time_ranges: Vec::new(),
            versions: 1,
            filter: None,
            family_offset: 0,
            family_limit: None,
            cache_blocks: true,
            visible: None,
        }
    }
}

impl Selection {
    pub fn time_range_of(&self, family: &[u8]) -> TimeRange {
        self.family_time_ranges.iter().find(|(name, _)| name == family).map_or(self.time_range, |(_, range)| *range)
    }

    fn check(&self) -> Result<()> {
        if self.versions == 0 { Err(Error::invalid("a read must ask for at least one version")) } else { Ok(()) }
    }
}

macro_rules! selection_methods {
    () => {
        /// Also reads every column of a family.
        pub fn family(mut self, family: impl Into<Bytes>) -> Self {
            self.select.columns.push(Column { family: family.into(), qualifier: None });
            self
        }

        /// Also reads one column.
        pub fn column(mut self, family: impl Into<Bytes>, qualifier: impl Into<Bytes>) -> Self {
            self.select.columns.push(Column { family: family.into(), qualifier: Some(qualifier.into()) });
            self
        }

        /// Reads up to this many versions of each column, in place of one.
        pub fn versions(mut self, versions: u32) -> Self {
            self.select.versions = versions;
            self
        }

        pub fn time_range(mut self, time_range: TimeRange) -> Self {
            self.select.time_range = time_range;
            self
        }

        pub fn filter(mut self, filter: Filter) -> Self {
            self.select.filter = Some(filter);
            self
        }
    };
}

/// A read of one row, in one piece.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Get {
    pub row: Bytes,
    pub select: Selection,
}

impl Get {
    /// The newest version of every column.
    pub fn new(row: impl Into<Bytes>) -> Self {
        Self { row: row.into(), select: Selection::default() }
    }

    selection_methods!();

    /// Refuses what is wrong whatever the table.
    pub fn check(&self) -> Result<()> {
        check_row_key(&self.row)?;
        self.select.check()
    }
}

/// A read of many rows, in key order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scan {
    /// From the low key to the high one, in a reversed scan too.
    pub range: KeyRange,
    pub select: Selection,
    /// Rows come from the high key down; cells in a row keep their order.
    pub reversed: bool,
    /// Also returns delete markers and the cells that they hide.
    pub raw: bool,
    /// At most this many rows in all.
    pub limit: Option<u64>,
    /// Cuts rows into pieces of this many cells.
    pub batch: Option<u32>,
    /// Ends a page at this many rows. Like `page_bytes`, it does not change the answer.
    pub page_rows: Option<u32>,
    /// Ends a page at about this many bytes, in the middle of a row if need be.
    pub page_bytes: Option<u32>,
}

impl Scan {
    /// The newest version of every column of the rows in `range`.
    pub fn new(range: KeyRange) -> Self {
        Self { range, ..Self::default() }
    }

    /// The whole table.
    pub fn all() -> Self {
        Self::default()
    }

    /// The rows whose keys begin with `prefix`.
    pub fn prefix(prefix: impl Into<Bytes>) -> Self {
        Self::new(KeyRange::prefix(prefix))
    }

    selection_methods!();

    pub fn reversed(self) -> Self {
        Self { reversed: true, ..self }
    }

    pub fn raw(self) -> Self {
        Self { raw: true, ..self }
    }

    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    pub fn batch(self, cells: u32) -> Self {
        Self { batch: Some(cells), ..self }
    }

    /// The keys that are left to read at `position`.
    pub fn remaining<'a>(&'a self, position: Option<&'a ScanPosition>) -> &'a KeyRange {
        position.map_or(&self.range, |position| &position.remaining)
    }

    /// The place whose region answers the page at `position`.
    pub fn target<'a>(&'a self, position: Option<&'a ScanPosition>) -> RowTarget<'a> {
        let remaining = self.remaining(position);
        if self.reversed { RowTarget::Before(&remaining.stop) } else { RowTarget::At(&remaining.start) }
    }

    /// Refuses what is wrong whatever the table.
    pub fn check(&self) -> Result<()> {
        if self.raw && self.select.columns.iter().any(|column| column.qualifier.is_some()) {
            return Err(Error::invalid("a raw scan can name families but not columns"));
        }
        if [self.batch, self.page_rows, self.page_bytes].contains(&Some(0)) {
            return Err(Error::invalid("a scan's batch and page sizes must be at least 1"));
        }
        self.select.check()
    }
}

/// Where a scan goes on. It is enough by itself: any server that has the region can resume from it, at any time.
///
/// Its protobuf encoding is the API's resume token.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct ScanPosition {
    /// The keys not yet read in full.
    #[prost(message, required, tag = "1")]
    pub remaining: KeyRange,
    /// Whole rows so far, for the limit.
    #[prost(uint64, tag = "2")]
    pub rows_done: u64,
    /// What the filter has counted in this region.
    #[prost(uint64, repeated, tag = "3")]
    pub filter_progress: Vec<u64>,
    /// The open scanner that goes on from here at the same snapshot, or 0. A server without it opens another.
    #[prost(fixed64, tag = "4")]
    pub scanner: u64,
    /// Whether pieces of the first remaining row have been sent.
    #[prost(bool, tag = "5")]
    pub mid_row: bool,
    /// Whether this region has given a row.
    #[prost(bool, tag = "6")]
    pub region_gave_rows: bool,
    /// The sequence number at which the open scanner reads.
    #[prost(uint64, tag = "7")]
    pub read_point: u64,
    /// Fail if the first row has been written after this read point. 0 asks for nothing.
    #[prost(uint64, tag = "8")]
    pub unchanged_since: u64,
    /// The caller has given the scan up. The server drops its open scanner, and answers with an empty last page.
    #[prost(bool, tag = "9")]
    pub close: bool,
}

/// Some rows of a scan, all from one region. A page may be empty and still have a next one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanPage {
    /// Whole rows and pieces of rows; see [`Row::is_partial`].
    pub rows: Vec<Row>,
    /// The snapshot of a half-sent row was lost, so the row starts again: drop its earlier pieces.
    pub restarts_row: bool,
    /// How many rows the server began to read for this page. It does not count those that a filter had it leap over.
    pub rows_scanned: u64,
    /// How many rows it read under a filter, and left out.
    pub rows_filtered: u64,
    /// None at the end of the scan.
    pub next: Option<ScanPosition>,
}

/// The number of rows in one stretch of a scan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CountPage {
    pub rows: u64,
    /// The key of the last row that this page counted, or empty.
    pub last_row: Bytes,
    /// None at the end of the scan.
    pub next: Option<ScanPosition>,
}
