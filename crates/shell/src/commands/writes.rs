//! Changing rows.

use bytes::Bytes;
use staffa_client::Table;
use staffa_model::{
    AdminCommand, Column, DeleteTarget, Durability, Edit, Error, ErrorKind, Filter, Mutation, Outcome, Scan, TimeRange,
};

use super::Command;
use super::cells::ColumnName;
use crate::arguments::{Arguments, FromValue, Pairs};
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

const DELETE_BATCH_ROWS: u32 = 1000;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "put",
        put,
        r#"Writes a value, at the server's time or at a timestamp in milliseconds. TTL is in milliseconds too.
  put 'users', 'ada', 'info:city', 'London'
  put 'users', 'ada', 'info:flags', "\x00\xFF", 1700000000000
  put 'users', 'ada', 'info:token', 'x7', {TTL => 60000}
  put 'users', 'ada', 'info:plan', 'paid', {DURABILITY => 'BUCKET'}"#,
    )
    .with_options(&["TTL DURABILITY ATTRIBUTES"]),
    Command::new(
        "incr",
        increment,
        "Adds 1, or the given amount, to a counter of eight bytes, which starts at 0.
  incr 'users', 'ada', 'info:logins', 10",
    )
    .with_options(&["TTL DURABILITY ATTRIBUTES"]),
    Command::new("append", append, "Adds to the end of a value.\n  append 'users', 'ada', 'info:city', ', UK'")
        .with_options(&["TTL DURABILITY ATTRIBUTES"]),
    Command::new(
        "delete",
        delete,
        "Removes one version of a column: the newest, or the one at a timestamp. An older version then shows.
  delete 'users', 'ada', 'info:token'
  delete 'users', 'ada', 'info:flags', 1700000000000",
    )
    .with_options(&["DURABILITY ATTRIBUTES"]),
    Command::new(
        "deleteall",
        delete_all,
        "Removes every version, up to now or to a timestamp, of a row, a family or a column.
  deleteall 'users', 'ada', 'info:city'
  deleteall 'users', 'ada'
  deleteall 'users', {ROWPREFIXFILTER => 'tmp'}",
    )
    .with_options(&["ROWPREFIXFILTER CACHE DURABILITY ATTRIBUTES"]),
    Command::new(
        "truncate",
        |session, arguments| truncate(session, arguments, false),
        "Empties a table, which then has one region.\n  truncate 'users'",
    ),
    Command::new(
        "truncate_preserve",
        |session, arguments| truncate(session, arguments, true),
        "Empties a table and keeps its split points.\n  truncate_preserve 'events'",
    ),
];

fn durability(options: &mut Pairs) -> Result<Option<Durability>> {
    let parse = |name: String| match name.to_ascii_uppercase().as_str() {
        "USE_DEFAULT" => Ok(Durability::UseDefault),
        "SKIP_WAL" | "ASYNC_WAL" => Ok(Durability::Async),
        "SYNC_WAL" | "FSYNC_WAL" => Ok(Durability::Sync),
        "BUCKET" => Ok(Durability::Bucket),
        _ => Err(Failure::usage("DURABILITY is USE_DEFAULT, SKIP_WAL, ASYNC_WAL, SYNC_WAL, FSYNC_WAL or BUCKET")),
    };
    options.take("DURABILITY")?.map(parse).transpose()
}

/// Gives a write its durability, and returns its TTL.
fn write_options(arguments: Arguments, row: &mut Mutation) -> Result<Option<i64>> {
    let mut options = arguments.options()?;
    row.durability = durability(&mut options)?.unwrap_or_default();
    options.take("TTL")
}

/// The arguments with which a write to one cell begins.
fn place(session: &Session, arguments: &mut Arguments) -> Result<(Table, Mutation, ColumnName)> {
    let (table, row): (_, Bytes) = (session.client.table(arguments.table()?), arguments.next("the row")?);
    Ok((table, Mutation::new(row), arguments.next("the column")?))
}

fn put(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, mut row, column) = place(session, &mut arguments)?;
    let (family, qualifier) = column.single();
    let (value, timestamp) = (arguments.next("the value")?, arguments.optional("the timestamp")?);
    let ttl_ms = write_options(arguments, &mut row)?;
    session.wait(table.mutate(row.edit(Edit::Put { family, qualifier, value, timestamp, ttl_ms }))).map(drop)
}

fn increment(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, mut row, column) = place(session, &mut arguments)?;
    let (family, qualifier) = column.single();
    let amount = arguments.optional("the amount")?.unwrap_or(1);
    let ttl_ms = write_options(arguments, &mut row)?;
    let edit = Edit::Increment { family, qualifier, amount, time_range: TimeRange::ALL, timestamp: None, ttl_ms };
    let outcome = session.wait(table.mutate(row.edit(edit)))?;
    let counter = outcome.row.cells().next().and_then(|cell| cell.counter()).ok_or_else(no_new_value)?;
    session.out.line(format_args!("COUNTER VALUE = {counter}"))
}

fn append(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, mut row, column) = place(session, &mut arguments)?;
    let (formatter, (family, qualifier)) = (column.formatter.unwrap_or_default(), column.single());
    let value = arguments.next("the value")?;
    let ttl_ms = write_options(arguments, &mut row)?;
    let edit = Edit::Append { family, qualifier, value, time_range: TimeRange::ALL, timestamp: None, ttl_ms };
    let outcome = session.wait(table.mutate(row.edit(edit)))?;
    let cell = outcome.row.cells().next().ok_or_else(no_new_value)?;
    session.out.line(format_args!("CURRENT VALUE = {}", formatter.show(cell.value)?))
}

fn no_new_value() -> Error {
    ErrorKind::Internal.error("the server made the change, but did not send the new value")
}

fn delete(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, mut row, name) = place(session, &mut arguments)?;
    let timestamp = arguments.optional("the timestamp")?;
    write_options(arguments, &mut row)?;
    let target = match (name.column, timestamp) {
        (Column { family, qualifier: Some(qualifier) }, _) => DeleteTarget::Version { family, qualifier },
        (Column { family, qualifier: None }, Some(_)) => DeleteTarget::FamilyVersion { family },
        // HBase writes a marker for this very millisecond, which removes nothing.
        (Column { family, qualifier: None }, None) => DeleteTarget::Family { family },
    };
    session.wait(table.mutate(row.edit(Edit::Delete { target, timestamp }))).map(drop)
}

fn delete_all(session: &mut Session, mut arguments: Arguments) -> Result {
    let table = session.client.table(arguments.table()?);
    let rows = arguments.next("the row")?;
    let target = match arguments.optional::<ColumnName>("the column")?.map(|name| name.column) {
        Some(Column { family, qualifier: Some(qualifier) }) => DeleteTarget::Column { family, qualifier },
        Some(Column { family, qualifier: None }) if !family.is_empty() => DeleteTarget::Family { family },
        _ => DeleteTarget::Row,
    };
    let edit = Edit::Delete { target, timestamp: arguments.optional("the timestamp")? };
    if let Value::Hash(_) = rows {
        let mut rows = arguments.checked(rows)?;
        let durability = durability(&mut arguments.options()?)?.or(durability(&mut rows)?).unwrap_or_default();
        let delete = |key: &[u8]| Mutation::new(key.to_vec()).edit(edit.clone()).durability(durability);
        let prefix = rows.take::<Bytes>("ROWPREFIXFILTER")?.filter(|prefix| !prefix.is_empty());
        let prefix = prefix.ok_or_else(|| Failure::usage("ROWPREFIXFILTER is missing or empty"))?;
        return edit_rows_with_prefix(
            session,
            &table,
            prefix,
            rows.take("CACHE")?.unwrap_or(DELETE_BATCH_ROWS),
            delete,
        );
    }
    let mut row = Mutation::new(Bytes::from_value(rows, "the row")?);
    write_options(arguments, &mut row)?;
    session.wait(table.mutate(row.edit(edit))).map(drop)
}

fn edit_rows_with_prefix(
    session: &mut Session,
    table: &Table,
    prefix: Bytes,
    batch_rows: u32,
    edit: impl Fn(&[u8]) -> Mutation,
) -> Result {
    let keys_only = Filter::And(vec![Filter::FirstKeyOnly, Filter::KeyOnly { length_as_value: false }]);
    let mut scan = Scan::prefix(prefix).filter(keys_only);
    scan.page_rows = Some(batch_rows);
    let (mut scanner, mut batch) = (table.scan(scan), Vec::new());
    loop {
        let row = session.wait(scanner.next())?;
        batch.extend(row.iter().map(|row| edit(row.key())));
        if batch.len() >= batch_rows.min(DELETE_BATCH_ROWS) as usize || row.is_none() && !batch.is_empty() {
            let results = session.wait(table.batch(batch.drain(..)))?;
            results.into_iter().collect::<Result<Vec<Outcome>, Error>>()?;
        }
        if row.is_none() {
            return Ok(());
        }
    }
}

fn truncate(session: &mut Session, arguments: Arguments, preserve_splits: bool) -> Result {
    let table = arguments.only_table()?;
    session.describe(&table)?;
    session.out.line(format_args!("Truncating '{table}' table (it may take a while):"))?;
    session.out.line("Disabling table...\nTruncating table...")?;
    session.execute(AdminCommand::TruncateTable { table, preserve_splits })
}
