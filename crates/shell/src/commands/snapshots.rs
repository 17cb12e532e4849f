//! Snapshots.

use jiff::Timestamp;
use staffa_model::{AdminCommand, ErrorKind, SnapshotInfo, SnapshotName, parse_time};

use super::{Command, Offer, name_pattern};
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

const ANY: &str = ".*";

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "snapshot",
        take,
        "Flushes a table and keeps it as it is now, copying no data: for ever, or for TTL seconds. SKIP_FLUSH has no effect.
  snapshot 'users', 'monday'
  snapshot 'users', 'tuesday', {TTL => 7 * 86400}",
    )
    .with_options(&["TTL SKIP_FLUSH"])
    .offering(Offer::Tables, Offer::NOTHING),
    Command::giving("list_snapshots", list, "Lists all snapshots, or those that match.\n  list_snapshots 'mon.*'")
        .offering(Offer::Snapshots, Offer::NOTHING),
    Command::giving(
        "list_table_snapshots",
        list_of_tables,
        "Lists the snapshots of the tables that match.\n  list_table_snapshots 'users'\n  list_table_snapshots 'users', 'mon.*'",
    )
    .offering(Offer::Tables, Offer::Snapshots),
    Command::new(
        "list_snapshot_sizes",
        list_sizes,
        "Lists the bytes of the files that each snapshot keeps, which it may share with tables and other snapshots.
  list_snapshot_sizes",
    ),
    Command::new(
        "clone_snapshot",
        clone,
        "Makes a new table of a snapshot, copying no data.\n  clone_snapshot 'monday', 'users_on_monday'",
    )
    .offering(Offer::Snapshots, Offer::NOTHING),
    Command::new(
        "clone_table",
        clone_table,
        "Makes a new table of another as it is now or, if that keeps a HISTORY, as it stood at a time such as
AT => '2027-01-31T12:00:00Z'. With a time, that table may have been truncated or dropped since.
  clone_table 'users', 'users_now'",
    )
    .with_options(&["AT"])
    .offering(Offer::Tables, Offer::NOTHING),
    Command::new(
        "restore_snapshot",
        |session, arguments| session.execute(AdminCommand::RestoreSnapshot { name: only_name(arguments)? }),
        "Puts a disabled table back as it was in a snapshot, or creates it again.
  disable 'users'
  restore_snapshot 'monday'
  enable 'users'",
    )
    .offering(Offer::Snapshots, Offer::NOTHING),
    Command::new(
        "delete_snapshot",
        |session, arguments| session.execute(AdminCommand::DeleteSnapshot { name: only_name(arguments)? }),
        "Removes a snapshot. Tables that were made of it keep their data.\n  delete_snapshot 'monday'",
    )
    .offering(Offer::Snapshots, Offer::NOTHING),
    Command::new(
        "delete_all_snapshot",
        delete_all,
        "Removes the snapshots that match, once the next line says y.\n  delete_all_snapshot 'tmp_.*'",
    )
    .offering(Offer::Snapshots, Offer::NOTHING),
    Command::new(
        "delete_table_snapshots",
        delete_of_tables,
        "Removes the snapshots of the tables that match, once the next line says y.\n  delete_table_snapshots 'tmp_.*'",
    )
    .offering(Offer::Tables, Offer::Snapshots),
];

fn name(arguments: &mut Arguments) -> Result<SnapshotName> {
    Ok(arguments.next::<String>("the snapshot")?.parse()?)
}

fn only_name(mut arguments: Arguments) -> Result<SnapshotName> {
    let name = name(&mut arguments)?;
    arguments.end().map(|()| name)
}

fn take(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, name) = (arguments.table()?, name(&mut arguments)?);
    let mut options = arguments.options()?;
    options.take::<bool>("SKIP_FLUSH")?;
    // As in HBase, -1 is for ever too.
    let ttl_seconds = options.take::<i64>("TTL")?.unwrap_or(0).try_into().unwrap_or(0);
    session.execute(AdminCommand::snapshot(table, name, ttl_seconds))
}

fn clone(session: &mut Session, mut arguments: Arguments) -> Result {
    let (name, table) = (name(&mut arguments)?, arguments.only_table()?);
    session.execute(AdminCommand::CloneSnapshot { name, table: table.clone() }).map_err(|failure| match failure {
        Failure::Database(error) if error.kind() == ErrorKind::TableExists => {
            Failure::Other(format!("Table already exists: {table}!"))
        }
        other => other,
    })
}

fn clone_table(session: &mut Session, mut arguments: Arguments) -> Result {
    let (source, table) = (arguments.table()?, arguments.table()?);
    let at = arguments.options()?.take::<String>("AT")?;
    let at_ms = at.map(|text| parse_time(&text).map_err(|error| error.context(format_args!("AT cannot be '{text}'"))));
    session.execute(AdminCommand::CloneTable { source, table, at_ms: at_ms.transpose()? })
}

/// Prints the snapshots whose table and name match, and returns them.
fn show(session: &mut Session, tables: &str, names: &str) -> Result<Vec<SnapshotInfo>> {
    let (tables, names) = (name_pattern(Some(tables))?, name_pattern(Some(names))?);
    let mut snapshots = session.ask(async |admin| admin.list_snapshots().await)?;
    snapshots.retain(|snapshot| tables.is_match(snapshot.table.as_str()) && names.is_match(snapshot.name.as_str()));
    session.out.heading("SNAPSHOT", "TABLE + CREATION TIME")?;
    for snapshot in &snapshots {
        let time = match Timestamp::from_millisecond(snapshot.created_ms) {
            _ if snapshot.is_importing => "being copied in".into(),
            Ok(time) => time.to_zoned_datetime(session.zone.clone()).strftime("%F %T %z").to_string(),
            Err(_) => snapshot.created_ms.to_string(),
        };
        session.out.entry(snapshot.name.as_str(), &format!("{} ({time})", snapshot.table))?;
    }
    Ok(snapshots)
}

fn last_pattern(mut arguments: Arguments) -> Result<String> {
    let pattern = arguments.optional("the pattern of snapshots")?;
    arguments.end().map(|()| pattern.unwrap_or_else(|| ANY.into()))
}

fn list(session: &mut Session, arguments: Arguments) -> Result<Value> {
    list_matching(session, ANY, &last_pattern(arguments)?)
}

fn list_of_tables(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let tables: String = arguments.next("the pattern of tables")?;
    list_matching(session, &tables, &last_pattern(arguments)?)
}

fn list_matching(session: &mut Session, tables: &str, names: &str) -> Result<Value> {
    let shown = show(session, tables, names)?;
    session.out.row_count(shown.len())?;
    Value::list(shown.iter().map(|snapshot| Value::text(&snapshot.name)))
}

fn list_sizes(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    let snapshots = session.ask(async |admin| admin.list_snapshots().await)?;
    session.out.heading("SNAPSHOT", "SIZE")?;
    snapshots.iter().try_for_each(|snapshot| session.out.entry(snapshot.name.as_str(), &snapshot.bytes.to_string()))?;
    session.out.row_count(snapshots.len())
}

fn delete_all(session: &mut Session, mut arguments: Arguments) -> Result {
    let names: String = arguments.next("the pattern")?;
    arguments.end()?;
    delete_matching(session, ANY, &names, &format!("the regex {names}"))
}

fn delete_of_tables(session: &mut Session, mut arguments: Arguments) -> Result {
    let (tables, names): (String, _) = (arguments.next("the pattern of tables")?, last_pattern(arguments)?);
    let patterns =
        format!("the table name regular expression {tables} and the snapshot name regular expression {names}");
    delete_matching(session, &tables, &names, &patterns)
}

fn delete_matching(session: &mut Session, tables: &str, names: &str, patterns: &str) -> Result {
    let snapshots = show(session, tables, names)?;
    if snapshots.is_empty() {
        return session.out.line(format_args!("No snapshots matched {patterns}"));
    }
    if !session.confirm(&format!("Delete the above {} snapshots", snapshots.len()))? {
        return Ok(());
    }
    for snapshot in &snapshots {
        session.execute(AdminCommand::DeleteSnapshot { name: snapshot.name.clone() }).map_err(
            |failure| match failure {
                // The usual words would name the pattern.
                Failure::Database(error) => Failure::Other(error.to_string()),
                other => other,
            },
        )?;
    }
    session.out.line(format_args!("{} snapshots successfully deleted.", snapshots.len()))
}
