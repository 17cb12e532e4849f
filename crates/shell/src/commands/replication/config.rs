//! The commands that change a peer's configuration. Each reads it, and sends it back whole.

use bytes::Bytes;
use staffa_model::{AdminCommand, PeerConfig, Printable, TableName};

use super::{find_peer, for_peer};
use crate::arguments::{Arguments, FromValue, Pairs};
use crate::commands::Command;
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

pub(in crate::commands) const COMMANDS: &[Command] = &[
    for_peer(
        "set_peer_tableCFs",
        |session, arguments| edit_tables(session, arguments, List::Taken, Edit::Set),
        "Sets the tables that a peer gets, each with some families or with none for all.
  set_peer_tableCFs '3', {'users' => [], 'app:log' => ['f', 'g']}",
    ),
    for_peer(
        "append_peer_tableCFs",
        |session, arguments| edit_tables(session, arguments, List::Taken, Edit::Append),
        "Adds to the tables that a peer gets.\n  append_peer_tableCFs '3', {'orders' => []}",
    ),
    for_peer(
        "remove_peer_tableCFs",
        |session, arguments| edit_tables(session, arguments, List::Taken, Edit::Remove),
        "Takes tables or families from those that a peer gets.\n  remove_peer_tableCFs '3', {'app:log' => ['g']}",
    ),
    for_peer(
        "set_peer_namespaces",
        |session, arguments| edit_namespaces(session, arguments, List::Taken, Edit::Set),
        "Sets the namespaces of which a peer gets every table.\n  set_peer_namespaces '3', ['app', 'billing']",
    ),
    for_peer(
        "append_peer_namespaces",
        |session, arguments| edit_namespaces(session, arguments, List::Taken, Edit::Append),
        "Adds to the namespaces that a peer gets.\n  append_peer_namespaces '3', ['search']",
    ),
    for_peer(
        "remove_peer_namespaces",
        |session, arguments| edit_namespaces(session, arguments, List::Taken, Edit::Remove),
        "Takes namespaces from those that a peer gets.\n  remove_peer_namespaces '3', ['search']",
    ),
    for_peer(
        "set_peer_replicate_all",
        set_replicate_all,
        "Says whether a peer gets all but what it excludes, or only what it lists. Its lists must be empty.
  set_peer_replicate_all '1', true",
    ),
    for_peer(
        "set_peer_exclude_tableCFs",
        |session, arguments| edit_tables(session, arguments, List::Excluded, Edit::Set),
        "Sets the tables and families that a peer which replicates all does not get.
  set_peer_exclude_tableCFs '1', {'scratch' => []}",
    ),
    for_peer(
        "append_peer_exclude_tableCFs",
        |session, arguments| edit_tables(session, arguments, List::Excluded, Edit::Append),
        "Adds to the tables that a peer does not get.\n  append_peer_exclude_tableCFs '1', {'users' => ['secret']}",
    ),
    for_peer(
        "remove_peer_exclude_tableCFs",
        |session, arguments| edit_tables(session, arguments, List::Excluded, Edit::Remove),
        "Lets a peer get tables or families again.\n  remove_peer_exclude_tableCFs '1', {'scratch' => []}",
    ),
    for_peer(
        "set_peer_exclude_namespaces",
        |session, arguments| edit_namespaces(session, arguments, List::Excluded, Edit::Set),
        "Sets the namespaces that a peer which replicates all does not get.\n  set_peer_exclude_namespaces '1', ['test']",
    ),
    for_peer(
        "append_peer_exclude_namespaces",
        |session, arguments| edit_namespaces(session, arguments, List::Excluded, Edit::Append),
        "Adds to the namespaces that a peer does not get.\n  append_peer_exclude_namespaces '1', ['test']",
    ),
    for_peer(
        "remove_peer_exclude_namespaces",
        |session, arguments| edit_namespaces(session, arguments, List::Excluded, Edit::Remove),
        "Lets a peer get namespaces again.\n  remove_peer_exclude_namespaces '1', ['test']",
    ),
    for_peer(
        "set_peer_bandwidth",
        set_bandwidth,
        "Limits the bytes a second that the whole cluster ships to a peer. 0 is no limit.\n  set_peer_bandwidth '1', 2097152",
    ),
    for_peer(
        "set_peer_serial",
        set_serial,
        "Only stores the flag: a row's writes are shipped in order either way.\n  set_peer_serial '1', true",
    ),
    for_peer(
        "update_peer_config",
        |session, arguments| update(session, arguments, |config, rest| add_entries(config, &mut rest.options()?)),
        "Adds entries to a peer's CONFIG or DATA.\n  update_peer_config '1', CONFIG => {'staffa.hbase.user' => 'replicator'}",
    )
    .with_options(&["CONFIG DATA"]),
];

#[derive(PartialEq)]
enum List {
    Taken,
    Excluded,
}

#[derive(PartialEq)]
enum Edit {
    Set,
    Append,
    Remove,
}

fn update(
    session: &mut Session,
    mut arguments: Arguments,
    change: impl FnOnce(&mut PeerConfig, Arguments) -> Result,
) -> Result {
    let id: String = arguments.next("the peer's id")?;
    let mut config = find_peer(session, &id)?.config;
    change(&mut config, arguments)?;
    session.execute(AdminCommand::UpdatePeer { id, config })
}

/// The only argument that is left, if there is one, for a list that the peer must be using.
fn operand<T: FromValue>(config: &PeerConfig, list: List, arguments: Arguments, what: &str) -> Result<Option<T>> {
    if (list == List::Excluded) != config.replicates_all {
        let (does, then) =
            if config.replicates_all { ("replicates all", false) } else { ("gets only what it lists", true) };
        return Err(Failure::Other(format!("the peer {does}; first run set_peer_replicate_all with {then}")));
    }
    arguments.last::<Value>()?.filter(|value| *value != Value::Nil).map(|value| T::from_value(value, what)).transpose()
}

fn edit_namespaces(session: &mut Session, arguments: Arguments, list: List, edit: Edit) -> Result {
    update(session, arguments, |config, rest| {
        let given: Vec<String> = operand(config, list, rest, "the namespaces")?.unwrap_or_default();
        match edit {
            Edit::Set => config.namespaces = given.into_iter().collect(),
            Edit::Append => config.namespaces.extend(given),
            Edit::Remove => config.namespaces.retain(|namespace| !given.contains(namespace)),
        }
        Ok(())
    })
}

fn edit_tables(session: &mut Session, arguments: Arguments, list: List, edit: Edit) -> Result {
    update(session, arguments, |config, rest| {
        let given = operand(config, list, rest, "the tables")?.unwrap_or(Pairs(Vec::new()));
        if edit == Edit::Set {
            config.tables.clear();
        }
        if edit == Edit::Remove { remove_tables(config, given) } else { add_tables(config, given) }
    })
}

fn parse_table((table, families): (String, Value)) -> Result<(TableName, Vec<Bytes>)> {
    let families = if families == Value::Nil { Vec::new() } else { Vec::from_value(families, "a family")? };
    Ok((table.parse()?, families))
}

pub(super) fn add_tables(config: &mut PeerConfig, tables: Pairs) -> Result {
    tables
        .0
        .into_iter()
        .map(parse_table)
        .try_for_each(|parsed| parsed.map(|(table, families)| config.add_table(table, &families)))
}

fn remove_tables(config: &mut PeerConfig, tables: Pairs) -> Result {
    for parsed in tables.0.into_iter().map(parse_table) {
        let (table, families) = parsed?;
        let absent = |what| Failure::Other(format!("the peer's list has no {what}"));
        let listed = config.tables.get_mut(&table).ok_or_else(|| absent(format!("table {table}")))?;
        if let Some(family) = families.iter().find(|family| !listed.remove(*family)) {
            return Err(absent(format!("family '{}' of {table} by name", Printable(family))));
        }
        // With no family left, it would stand for the whole table.
        if families.is_empty() || listed.is_empty() {
            config.tables.remove(&table);
        }
    }
    Ok(())
}

pub(super) fn add_entries(config: &mut PeerConfig, options: &mut Pairs) -> Result {
    for (name, entries) in [("DATA", &mut config.data), ("CONFIG", &mut config.configuration)] {
        entries.extend(options.take::<Pairs>(name)?.map(Pairs::into_text).transpose()?.unwrap_or_default());
    }
    Ok(())
}

fn set_replicate_all(session: &mut Session, arguments: Arguments) -> Result {
    update(session, arguments, |config, mut rest| {
        let wanted: bool = rest.next("the flag")?;
        if wanted != config.replicates_all && !(config.namespaces.is_empty() && config.tables.is_empty()) {
            return Err(Failure::Other("first empty the peer's lists of namespaces and tables".into()));
        }
        config.replicates_all = wanted;
        rest.end()
    })
}

fn set_bandwidth(session: &mut Session, arguments: Arguments) -> Result {
    update(session, arguments, |config, mut rest| {
        config.bandwidth = rest.next("the bandwidth")?;
        rest.end()
    })
}

fn set_serial(session: &mut Session, arguments: Arguments) -> Result {
    update(session, arguments, |config, mut rest| {
        config.is_serial = rest.next("the flag")?;
        rest.end()
    })
}
