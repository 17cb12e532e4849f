//! Gets and scans, and the rows that they give.

use bytes::Bytes;
use staffa_hbase::reads::{column, plain_scan_range};
use staffa_model::{Cell, Get, Result, Row, Scan, Selection, TimeRange};

use super::calls::ScanOptions;
use crate::codec::{Encode, List, Map, structure};
use crate::options::{self, Attributes};

pub fn selection(columns: &[Bytes], before: Option<i64>) -> Result<Selection> {
    let mut select = Selection::default();
    select.columns = options::columns(columns.iter().map(column));
    select.time_range = TimeRange::new(0, before.unwrap_or(i64::MAX))?;
    Ok(select)
}

pub fn get(row: Bytes, select: Selection) -> Get {
    let mut get = Get::new(row);
    get.select = select;
    get
}

pub fn scan(wanted: &ScanOptions, attributes: &Attributes) -> Result<Scan> {
    let mut scan = Scan::new(plain_scan_range(wanted.start.clone(), wanted.stop.clone(), wanted.reversed));
    scan.select = selection(&wanted.columns, wanted.before)?;
    scan.select.filter = wanted.filter.as_deref().map(staffa_filter::parse).transpose()?;
    scan.select.cache_blocks = wanted.cache_blocks;
    (scan.reversed, scan.raw, scan.batch) = (wanted.reversed, attributes.is_raw, options::positive(wanted.batch));
    Ok(scan)
}

pub fn cells(row: &Row) -> impl Encode {
    List(row.cells().map(cell))
}

/// Those that exist.
pub fn rows(mut rows: Vec<Row>, sorts_columns: bool) -> impl Encode {
    rows.retain(|row| !row.is_empty());
    List(rows.into_iter().map(move |row| {
        structure(move |out| {
            out.field(1, row.key());
            if sorts_columns {
                out.field(3, List(row.cells().map(named_cell)));
            } else {
                out.field(2, Map(row.cells().map(|it| (name(it), cell(it)))));
            }
        })
    }))
}

fn name(cell: Cell<'_>) -> [&[u8]; 3] {
    [cell.family, b":", cell.qualifier]
}

fn cell(cell: Cell<'_>) -> impl Encode {
    structure(move |out| {
        out.field(1, cell.value);
        out.field(2, cell.timestamp);
    })
}

fn named_cell(named: Cell<'_>) -> impl Encode {
    structure(move |out| {
        out.field(1, name(named));
        out.field(2, cell(named));
    })
}
