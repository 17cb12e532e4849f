//! Reading rows.

use bytes::Bytes;
use staffa_client::Piece;
use staffa_model::{Get, KeyRange, Printable, Scan, Selection, TimeRange};

use super::Command;
use super::cells::{CellStyle, ColumnName};
use super::regions::split_keys;
use crate::arguments::{Arguments, FromValue, Pairs};
use crate::eval::Host;
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

const SELECTION: &str = "COLUMN COLUMNS FILTER VERSIONS TIMESTAMP TIMERANGE CACHE_BLOCKS";
const RANGE: &str = "STARTROW STOPROW ENDROW ROWPREFIXFILTER REVERSED LIMIT RAW CACHE MAX_RESULT_SIZE";
/// Known so that scripts written for HBase run; every read here is consistent, and of the one copy.
const WITHOUT_EFFECT: &str = "ATTRIBUTES CONSISTENCY ISOLATION_LEVEL READ_TYPE ALLOW_PARTIAL_RESULTS";
const COUNT_INTERVAL_ROWS: u32 = 1000;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "get",
        get,
        r#"Reads one row, or some of its families and columns. A third part of a column's name decodes its value.
  get 'users', 'ada'
  get 'users', 'ada', 'info:city:toString', 'visits'
  get 'users', 'ada', {COLUMN => 'visits', VERSIONS => 5, TIMERANGE => [0, 1700000000000]}
  get 'users', 'ada', FILTER => "ColumnPrefixFilter('c')""#,
    )
    .with_options(&[SELECTION, CellStyle::OPTIONS, WITHOUT_EFFECT]),
    Command::new(
        "scan",
        scan,
        r#"Reads rows in key order, from STARTROW up to but not including STOPROW. RAW also shows delete markers.
  scan 'users', {COLUMNS => ['info:city', 'visits'], STARTROW => 'a', STOPROW => 'c', LIMIT => 10}
  scan 'users', {ROWPREFIXFILTER => 'ad', REVERSED => true, FORMATTER => 'toString'}
  scan 'users', FILTER => "SingleColumnValueFilter('info', 'city', =, 'binary:London', true, true)"
  scan 'users', {RAW => true, VERSIONS => 10}"#,
    )
    .with_options(&[RANGE, "BATCH", SELECTION, CellStyle::OPTIONS, WITHOUT_EFFECT]),
    Command::giving(
        "count",
        count,
        r#"Has the servers count the rows that a scan would give, and reports about every INTERVAL rows.
  count 'users', INTERVAL => 100000
  count 'users', FILTER => "ValueFilter(=, 'substring:london')""#,
    )
    .with_options(&["INTERVAL", RANGE, SELECTION]),
    Command::giving("get_counter", get_counter, "Reads a counter.\n  get_counter 'users', 'ada', 'info:logins'"),
    Command::giving(
        "get_splits",
        get_splits,
        "Lists the keys at which a table is cut into regions.\n  get_splits 'events'",
    ),
];

fn get(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, row): (_, Bytes) = (arguments.table()?, arguments.next("the row")?);
    let (mut columns, mut timestamp) = (Vec::new(), None);
    while let Some(value) = arguments.optional("a column")? {
        match value {
            Value::Integer(_) if !columns.is_empty() => timestamp = Some(("TIMESTAMP".into(), value)),
            _ => columns.extend(Vec::from_value(value, "a column")?),
        }
    }
    let mut options = arguments.options()?;
    options.0.extend(timestamp);
    let mut get = Get::new(row);
    get.select = selection(&mut columns, &mut options)?;
    let style = CellStyle::new(&columns, &mut options)?;

    let row = session.wait(session.client.table(table).get(get))?;
    session.out.heading("COLUMN", "CELL")?;
    for cell in row.cells() {
        session.check_interrupt()?;
        session.out.entry(&style.column(&cell), &style.content(&cell, &session.zone)?)?;
    }
    session.out.row_count(usize::from(!row.is_empty()))
}

/// Adds the columns in `options` to `columns`.
fn selection(columns: &mut Vec<ColumnName>, options: &mut Pairs) -> Result<Selection> {
    for name in ["COLUMN", "COLUMNS"] {
        columns.extend(options.take::<Vec<_>>(name)?.unwrap_or_default());
    }
    let mut select = Selection::default();
    select.columns = columns.iter().map(|name| name.column.clone()).collect();
    select.versions = options.take("VERSIONS")?.unwrap_or(select.versions);
    select.cache_blocks = options.take("CACHE_BLOCKS")?.unwrap_or(select.cache_blocks);
    select.filter = options.take("FILTER")?;
    select.time_range = match (options.take::<Vec<i64>>("TIMERANGE")?.as_deref(), options.take("TIMESTAMP")?) {
        (Some(&[min, max]), _) => TimeRange::new(min, max)?,
        (Some(_), _) => return Err(Failure::usage("TIMERANGE must be [from, until]")),
        (None, Some(timestamp)) => TimeRange::at(timestamp)?,
        (None, None) => TimeRange::ALL,
    };
    Ok(select)
}

fn scan_of(columns: &mut Vec<ColumnName>, options: &mut Pairs) -> Result<Scan> {
    let mut scan = Scan::all();
    scan.select = selection(columns, options)?;
    scan.reversed = options.take("REVERSED")?.unwrap_or(false);
    scan.raw = options.take("RAW")?.unwrap_or(false);
    scan.limit = options.take::<i64>("LIMIT")?.filter(|&rows| rows > 0).map(i64::cast_unsigned);
    scan.batch = options.take("BATCH")?;
    scan.page_rows = options.take("CACHE")?;
    scan.page_bytes = options.take("MAX_RESULT_SIZE")?;

    let start: Bytes = options.take("STARTROW")?.unwrap_or_default();
    let stop: Bytes = options.take("STOPROW")?.or(options.take("ENDROW")?).unwrap_or_default();
    let bounds = match scan.reversed {
        _ if start == stop && !start.is_empty() => KeyRange::row(start),
        true => KeyRange::between((stop, false), (start, true)),
        false => KeyRange::new(start, stop),
    };
    scan.range = bounds.intersect(&KeyRange::prefix(options.take::<Bytes>("ROWPREFIXFILTER")?.unwrap_or_default()));
    Ok(scan)
}

fn scan(session: &mut Session, mut arguments: Arguments) -> Result {
    let table = session.client.table(arguments.table()?);
    let (mut options, mut columns) = (arguments.options()?, Vec::new());
    let scan = scan_of(&mut columns, &mut options)?;
    let style = CellStyle::new(&columns, &mut options)?;

    let batch_cells = scan.batch.map_or(usize::MAX, |cells| cells as usize);
    let (mut scanner, mut rows) = (table.scan(scan), 0);
    let mut next = session.wait(scanner.next_piece())?;
    session.out.heading("ROW", "COLUMN+CELL")?;
    // A wide row comes in pieces, so that it is never held whole. As in HBase, each BATCH of cells counts as a row.
    let mut cells_in_row = 0;
    while let Some(Piece { row, restarts_row, .. }) = next {
        if restarts_row {
            session.out.line("The scan lost its server in the middle of this row, so the row starts again.")?;
            cells_in_row = 0;
        }
        let key = style.name(row.key());
        for cell in row.cells() {
            session.check_interrupt()?;
            let content = style.content(&cell, &session.zone)?;
            session.out.entry(&key, &format!("column={}, {content}", style.column(&cell)))?;
        }
        cells_in_row += row.len();
        if !row.is_partial() {
            rows += std::mem::take(&mut cells_in_row).div_ceil(batch_cells);
        }
        next = session.wait(scanner.next_piece())?;
    }
    session.out.row_count(rows)
}

fn count(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let table = session.client.table(arguments.table()?);
    let interval = arguments.optional("the interval")?;
    let mut options = arguments.options()?;
    let interval = options.take("INTERVAL")?.or(interval).unwrap_or(COUNT_INTERVAL_ROWS);
    if interval == 0 {
        return Err(Failure::usage("INTERVAL must be at least 1"));
    }
    let mut scan = scan_of(&mut Vec::new(), &mut options)?;
    // No rows travel, so CACHE means nothing; a page ends where a report is due.
    scan.page_rows = Some(interval);

    let (mut pages, mut rows) = (table.count_pages(scan), 0);
    while let Some(page) = session.wait(pages.next())? {
        let reports = rows / u64::from(interval);
        rows += page.rows;
        if rows / u64::from(interval) > reports {
            session.out.line(format_args!("Current count: {rows}, row: {}", Printable(&page.last_row)))?;
        }
    }
    session.out.row_count(rows).map(|()| Value::Integer(rows.into()))
}

fn get_counter(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let (table, row): (_, Bytes) = (arguments.table()?, arguments.next("the row")?);
    let (family, qualifier) = arguments.next::<ColumnName>("the column")?.single();
    arguments.end()?;
    let row = session.wait(session.client.table(table).get(Get::new(row).column(family, qualifier)))?;
    let Some(cell) = row.cells().next() else {
        return session.out.line("No counter found at specified coordinates").map(|()| Value::Nil);
    };
    let not_a_counter = || Failure::Other(format!("the cell is {} bytes wide, and a counter is 8", cell.value.len()));
    let counter = cell.counter().ok_or_else(not_a_counter)?;
    session.out.line(format_args!("COUNTER VALUE = {counter}")).map(|()| Value::Integer(counter.into()))
}

fn get_splits(session: &mut Session, arguments: Arguments) -> Result<Value> {
    let keys = split_keys(session, &arguments.only_table()?)?;
    session.out.line(format_args!("Total number of splits = {}", keys.len() + 1))?;
    session.out.lines(keys.iter().map(|key| Printable(key)))?;
    Value::list(keys.iter().map(|key| Value::text(Printable(key))))
}
