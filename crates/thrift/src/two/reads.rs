//! Gets and scans, and the rows that they give.

use bytes::Bytes;
use staffa_env::Env;
use staffa_hbase::exception::unsupported;
use staffa_hbase::filters;
use staffa_hbase::reads::plain_scan_range;
use staffa_model::{Cell, Column, Filter, Get, Result, Row, Scan, Selection, TimeRange};

use super::calls::{self, Times};
use crate::codec::{Encode, List, structure};
use crate::options::{self, no_labels, positive};

/// The fields that a get and a scan have alike.
macro_rules! selection {
    ($read:expr, $env:expr) => {{
        if $read.labels.is_some_and(|given| !given.labels.is_empty()) {
            return Err(no_labels());
        }
        if positive($read.replica).is_some() {
            return Err(unsupported("reading from a region's replica"));
        }
        let columns = $read.columns.into_iter().map(|it| Column { family: it.family, qualifier: it.qualifier });
        let mut select = Selection::default();
        select.columns = options::columns(columns);
        select.time_range = $read.times.map_or(Ok(TimeRange::ALL), time_range)?;
        select.versions = options::versions($read.versions);
        select.filter = filter($read.filter_text, $read.filter_object, $env)?;
        select.cache_blocks = $read.cache_blocks;
        select
    }};
}

fn time_range(Times { min, max }: Times) -> Result<TimeRange> {
    TimeRange::new(min, max)
}

/// As in HBase, the object takes the place of the text.
fn filter(text: Option<Bytes>, object: Option<Bytes>, env: &Env) -> Result<Option<Filter>> {
    match object {
        Some(object) => filters::filter(&filters::decode(object)?, env).map(Some),
        None => text.as_deref().map(staffa_filter::parse).transpose(),
    }
}

pub fn get(wanted: calls::Get, env: &Env) -> Result<Get> {
    if wanted.existence_only {
        return Err(unsupported("existence_only in a get, whose answer could not tell; call exists"));
    }
    let mut get = Get::new(wanted.row);
    get.select = selection!(wanted, env);
    get.select.time_range = wanted.timestamp.map_or(Ok(get.select.time_range), TimeRange::at)?;
    get.select.family_limit = wanted.family_limit.and_then(|limit| limit.try_into().ok());
    get.select.family_offset = positive(wanted.family_offset).unwrap_or_default();
    Ok(get)
}

/// A get that finds something if the one wanted would, and as little as is safe.
pub fn probe(wanted: calls::Get, env: &Env) -> Result<Get> {
    let mut get = get(calls::Get { existence_only: false, ..wanted }, env)?;
    if get.select.filter.is_none() && get.select.family_offset == 0 {
        get.select.filter = Some(Filter::And(vec![Filter::FirstKeyOnly, Filter::KeyOnly { length_as_value: false }]));
    }
    Ok(get)
}

pub fn scan(wanted: calls::Scan, env: &Env) -> Result<Scan> {
    let mut scan = Scan::new(plain_scan_range(wanted.start, wanted.stop, wanted.reversed));
    scan.select = selection!(wanted, env);
    for (family, times) in wanted.family_times {
        scan.select.family_time_ranges.push((family, time_range(times)?));
    }
    (scan.reversed, scan.raw) = (wanted.reversed, wanted.attributes.is_raw);
    (scan.batch, scan.limit) = (positive(wanted.batch), positive(wanted.limit).map(Into::into));
    Ok(scan)
}

pub fn rows(rows: Vec<Row>) -> impl Encode {
    List(rows.into_iter().map(row))
}

pub fn row(row: Row) -> impl Encode {
    structure(move |out| {
        out.optional(1, (!row.is_empty()).then(|| row.key()));
        out.field(2, List(row.cells().map(cell)));
        out.field(3, false);
        out.field(4, row.is_partial());
    })
}

fn cell(cell: Cell<'_>) -> impl Encode {
    structure(move |out| {
        out.field(1, cell.family);
        out.field(2, cell.qualifier);
        out.field(3, cell.value);
        out.field(4, cell.timestamp);
        out.field(6, cell.kind as i8);
    })
}
