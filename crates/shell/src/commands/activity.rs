//! What the region servers are busy with, and what has been slow.

use std::collections::BTreeSet;

use staffa_model::{AdminCommand, Printable, RegionLoad};

use super::{Command, Offer};
use crate::arguments::{Arguments, FromValue};
use crate::failure::{Failure, Result};
use crate::format::LocalTime;
use crate::names::{Server, addresses, region_name};
use crate::session::Session;
use crate::value::Value;

const SLOW_LOG_LIMIT: u32 = 10;

pub(super) const COMMANDS: &[Command] = &[
    Command::giving(
        "compaction_state",
        compaction_state,
        "Tells how a table is being compacted: NONE, MINOR, MAJOR or MAJOR_AND_MINOR.\n  compaction_state 'users'",
    ),
    Command::new(
        "compaction_switch",
        compaction_switch,
        "Allows or stops the compactions that nobody asks for, on all servers or on some, until they restart.
  compaction_switch true
  compaction_switch true, 'SERVER_NAME'",
    )
    .offering(Offer::NOTHING, Offer::Servers),
    Command::new(
        "processlist",
        processlist,
        "Lists the flushes and compactions that are running or waiting, on all servers or on some.
  processlist
  processlist 'general', 'SERVER_NAME'",
    )
    .offering(Offer::Servers, Offer::Servers),
    Command::new(
        "get_slowlog_responses",
        slow_log,
        "Shows the newest requests that took a second or more, on all servers or on some. LIMIT is 10 unless given.
  get_slowlog_responses '*'
  get_slowlog_responses ['SERVER_NAME'], {TABLE_NAME => 'users', LIMIT => 50}",
    )
    .with_options(&["TABLE_NAME LIMIT"])
    .offering(Offer::Servers, Offer::NOTHING),
    Command::new(
        "clear_slowlog_responses",
        clear_slow_log,
        "Empties the slow log of all servers, or of some.\n  clear_slowlog_responses",
    )
    .offering(Offer::Servers, Offer::Servers),
];

/// The addresses of the live servers that go by these names, or of all for none or `*`.
fn chosen(session: &mut Session, names: impl IntoIterator<Item = Value>) -> Result<BTreeSet<String>> {
    let cluster = session.cluster()?;
    let (live, mut chosen) = (Server::live(&cluster), BTreeSet::new());
    for name in names.into_iter().filter(|name| *name != Value::text("*")) {
        chosen.extend(addresses(&live, "live", &String::from_value(name, "a server")?)?);
    }
    Ok(if chosen.is_empty() { live.iter().map(|server| server.address.into()).collect() } else { chosen })
}

fn compaction_state(session: &mut Session, arguments: Arguments) -> Result<Value> {
    let table = arguments.only_table()?;
    session.describe(&table)?;
    let regions = session.cluster()?.servers.into_iter().flat_map(|server| server.regions);
    let compacting: Vec<_> = regions.filter(|load| load.region.table == table && load.compacting).collect();
    let has = |major| compacting.iter().any(|load| load.compacting_major == major);
    let state = match (has(true), has(false)) {
        (true, true) => "MAJOR_AND_MINOR",
        (true, false) => "MAJOR",
        (false, true) => "MINOR",
        (false, false) => "NONE",
    };
    session.out.line(state).map(|()| Value::text(state))
}

fn compaction_switch(session: &mut Session, mut arguments: Arguments) -> Result {
    let on = arguments.next("the setting")?;
    let (servers, before) = (chosen(session, arguments.rest())?, session.cluster()?.servers);
    session.out.heading("SERVER", "PREV_STATE")?;
    for address in &servers {
        session.execute(AdminCommand::SetCompactions { server: Some(address.clone()), on })?;
        if let Some(load) = before.iter().find(|load| load.server.address == *address) {
            session.out.entry(&Server::from(&load.server).name(), &(!load.compactions_off).to_string())?;
        }
    }
    session.out.row_count(servers.len())
}

fn processlist(session: &mut Session, arguments: Arguments) -> Result {
    let mut names = arguments.rest().peekable();
    let is_one_of = |value: &Value, kinds: &[&str]| kinds.iter().any(|kind| *value == Value::text(kind));
    if let Some(kind) = names.next_if(|first| is_one_of(first, &["handler", "rpc", "operation"])) {
        return Err(Failure::not_available(&format!("processlist {kind}")));
    }
    names.next_if(|first| is_one_of(first, &["all", "general"]));
    let (servers, cluster, mut count) = (chosen(session, names)?, session.cluster()?, 0);
    session.out.heading("SERVER", "TASK")?;
    for server in cluster.servers.iter().filter(|load| servers.contains(&load.server.address)) {
        for task in server.regions.iter().flat_map(tasks) {
            session.out.entry(&Server::from(&server.server).name(), &task)?;
            count += 1;
        }
    }
    session.out.row_count(count)
}

fn tasks(load: &RegionLoad) -> impl Iterator<Item = String> {
    let compaction = if load.compacting_major { "Major compacting" } else { "Compacting" };
    let running = [load.flushing.then_some("Flushing"), load.compacting.then_some(compaction)];
    running.into_iter().flatten().map(|task| format!("{task} {}", region_name(&load.region)))
}

fn slow_log(session: &mut Session, mut arguments: Arguments) -> Result {
    let names: Vec<Value> = arguments.optional("the servers")?.unwrap_or_default();
    let mut options = arguments.options()?;
    let (table, limit) = (options.take::<String>("TABLE_NAME")?, options.take("LIMIT")?.unwrap_or(SLOW_LOG_LIMIT));
    let servers = chosen(session, names)?;
    let mut entries = session.ask(async |admin| admin.list_slow_requests().await)?;
    entries.retain(|entry| servers.contains(&entry.server) && table.as_ref().is_none_or(|table| *table == entry.table));
    entries.truncate(limit as usize);
    session.out.heading("SERVER", "REQUEST")?;
    for entry in &entries {
        let started = LocalTime { ms: entry.started_ms, zone: &session.zone };
        let failure = entry.failure.as_ref().map(|cause| format!(", failure={cause}")).unwrap_or_default();
        let (ms, operation, table, row) = (entry.duration_ms, &entry.operation, &entry.table, Printable(&entry.row));
        let request = format!("started={started}, ms={ms}, operation={operation}, table={table}, row={row}{failure}");
        session.out.entry(&entry.server, &request)?;
    }
    session.out.row_count(entries.len())
}

fn clear_slow_log(session: &mut Session, arguments: Arguments) -> Result {
    let servers = chosen(session, arguments.rest())?;
    let count = servers.len();
    servers.into_iter().try_for_each(|server| session.execute(AdminCommand::ClearSlowLog { server: Some(server) }))?;
    session.out.line(format_args!("Cleared Slowlog responses from {count}/{count} RegionServers"))
}
