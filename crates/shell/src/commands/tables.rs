//! Finding tables, and taking them in and out of service.

use staffa_model::{AdminCommand, ErrorKind, TableInfo, TableName, TableState};

use super::{Command, name_pattern};
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

pub(super) const COMMANDS: &[Command] = &[
    Command::giving(
        "list",
        |session, arguments| list(session, arguments, None),
        "Lists all tables, or those whose whole name matches a regular expression.\n  list\n  list 'shop:.*'",
    ),
    Command::giving(
        "list_enabled_tables",
        |session, arguments| list(session, arguments, Some(TableState::Enabled)),
        "Lists the tables that are served.\n  list_enabled_tables",
    ),
    Command::giving(
        "list_disabled_tables",
        |session, arguments| list(session, arguments, Some(TableState::Disabled)),
        "Lists the tables that are not served.\n  list_disabled_tables",
    ),
    Command::giving("exists", exists, "Tells whether there is a table of this name.\n  exists 'users'"),
    Command::giving("get_table", get_table, "Gives a handle; see table_help.\n  t = get_table 'users'"),
    Command::new(
        "disable",
        |session, arguments| disable(session, arguments.only_table()?),
        "Stops serving a table, which keeps its data.\n  disable 'users'",
    ),
    Command::new(
        "enable",
        |session, arguments| enable(session, arguments.only_table()?),
        "Serves a disabled table again.\n  enable 'users'",
    ),
    Command::giving(
        "is_enabled",
        |session, arguments| is_in_state(session, arguments, TableState::Enabled),
        "Tells whether a table is served.\n  is_enabled 'users'",
    ),
    Command::giving(
        "is_disabled",
        |session, arguments| is_in_state(session, arguments, TableState::Disabled),
        "Tells whether a table is disabled.\n  is_disabled 'users'",
    ),
    Command::new(
        "drop",
        |session, arguments| drop(session, arguments.only_table()?),
        "Removes a disabled table and its data.\n  disable 'hashed'\n  drop 'hashed'",
    ),
    Command::new(
        "disable_all",
        |session, arguments| for_all(session, arguments, ("Disable", "disabled"), disable),
        "Disables the tables that match, once the next line says y.\n  disable_all 'tmp_.*'",
    ),
    Command::new(
        "enable_all",
        |session, arguments| for_all(session, arguments, ("Enable", "enabled"), enable),
        "Enables the tables that match, once the next line says y.\n  enable_all 'tmp_.*'",
    ),
    Command::new(
        "drop_all",
        |session, arguments| for_all(session, arguments, ("Drop", "dropped"), drop),
        "Drops the disabled tables that match, once the next line says y.\n  drop_all 'tmp_.*'",
    ),
];

/// As in HBase, a pattern with a colon is matched against names that all have their namespace.
fn matching(session: &mut Session, pattern: Option<&str>) -> Result<Vec<TableInfo>> {
    let (regex, is_qualified) = (name_pattern(pattern)?, pattern.is_some_and(|pattern| pattern.contains(':')));
    let mut tables = session.ask(async |admin| admin.list_tables(None).await)?;
    tables.retain(|table| {
        let name = table.schema.name();
        regex.is_match(name.as_str())
            || is_qualified && regex.is_match(&format!("{}:{}", name.namespace(), name.qualifier()))
    });
    Ok(tables)
}

fn list(session: &mut Session, mut arguments: Arguments, state: Option<TableState>) -> Result<Value> {
    let pattern: Option<String> = arguments.optional("the pattern")?;
    arguments.end()?;
    let tables = matching(session, pattern.as_deref())?;
    let in_state = tables.iter().filter(|table| state.is_none_or(|state| table.state == state));
    session.out.listing("TABLE", &in_state.map(|table| table.schema.name()).collect::<Vec<_>>())
}

fn exists(session: &mut Session, arguments: Arguments) -> Result<Value> {
    let table = arguments.only_table()?;
    let is_there = match session.describe(&table) {
        Ok(_) => true,
        Err(Failure::Database(error))
            if matches!(error.kind(), ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound) =>
        {
            false
        }
        Err(failure) => return Err(failure),
    };
    session.out.line(format_args!("Table {table} does {}exist", if is_there { "" } else { "not " }))?;
    Ok(is_there.into())
}

fn get_table(session: &mut Session, arguments: Arguments) -> Result<Value> {
    let table = arguments.only_table()?;
    session.describe(&table).map(|_| Value::Table(table))
}

fn is_in_state(session: &mut Session, arguments: Arguments, state: TableState) -> Result<Value> {
    let table = session.describe(&arguments.only_table()?)?;
    session.out.flag("", table.state == state)
}

fn disable(session: &mut Session, table: TableName) -> Result {
    if session.describe(&table)?.state == TableState::Disabled {
        return Ok(());
    }
    session.execute(AdminCommand::DisableTable { table })
}

fn enable(session: &mut Session, table: TableName) -> Result {
    if session.describe(&table)?.state == TableState::Enabled {
        return Ok(());
    }
    session.execute(AdminCommand::EnableTable { table })
}

fn drop(session: &mut Session, table: TableName) -> Result {
    session.execute(AdminCommand::DropTable { table })
}

fn for_all(
    session: &mut Session,
    mut arguments: Arguments,
    (verb, done): (&str, &str),
    change: fn(&mut Session, TableName) -> Result,
) -> Result {
    let pattern: String = arguments.next("the pattern")?;
    arguments.end()?;
    let names: Vec<_> = matching(session, Some(&pattern))?.iter().map(|table| table.schema.name().clone()).collect();
    if names.is_empty() {
        return session.out.line(format_args!("No tables matched the regex {pattern}"));
    }
    session.out.lines(&names)?;
    if !session.confirm(&format!("{verb} the above {} tables", names.len()))? {
        return Ok(());
    }
    let mut refusals = Vec::new();
    for name in &names {
        match change(session, name.clone()) {
            Err(Failure::Database(error)) => refusals.push(error.to_string()),
            other => other?,
        }
    }
    session.out.line(format_args!("{} tables successfully {done}", names.len() - refusals.len()))?;
    match refusals.len() {
        0 => Ok(()),
        count => Err(Failure::Other(format!("{count} tables not {done}: {}", refusals.join("; ")))),
    }
}
