//! The commands that show peers.

use staffa_model::{Peer, PeerConfig, Printable, TableReplication, UtcTime};

use super::{find_peer, for_peer, only_peer};
use crate::arguments::Arguments;
use crate::commands::{Command, name_pattern};
use crate::failure::Result;
use crate::session::Session;
use crate::value::Value;

pub(in crate::commands) const COMMANDS: &[Command] = &[
    Command::giving(
        "list_peers",
        list_peers,
        "Lists the clusters that this one replicates to. A ! marks what a peer does not get.\n  list_peers",
    ),
    for_peer(
        "get_peer_config",
        |session, arguments| {
            let peer = find_peer(session, &only_peer(arguments)?)?;
            session.out.lines(config_lines(&peer.config))
        },
        "Shows a peer's cluster key, and its CONFIG.\n  get_peer_config '1'",
    ),
    Command::new("list_peer_configs", list_peer_configs, "Shows that of every peer.\n  list_peer_configs"),
    for_peer(
        "show_peer_tableCFs",
        |session, arguments| {
            let config = find_peer(session, &only_peer(arguments)?)?.config;
            session.out.line(if config.replicates_all { String::new() } else { tables(&config) })
        },
        "Shows the tables that a peer lists.\n  show_peer_tableCFs '3'",
    ),
    Command::new(
        "list_replicated_tables",
        list_replicated_tables,
        "Lists the families whose REPLICATION_SCOPE is 1, of all tables or of those that match a pattern.
  list_replicated_tables
  list_replicated_tables 'app:.*'",
    ),
];

fn peers(session: &mut Session, arguments: Arguments) -> Result<Vec<Peer>> {
    arguments.end()?;
    Ok(session.ask(async |admin| admin.list_peers().await)?.into_iter().map(|status| status.peer).collect())
}

fn state(peer: &Peer) -> &'static str {
    if peer.is_enabled { "ENABLED" } else { "DISABLED" }
}

/// As HBase spells them.
fn tables(config: &PeerConfig) -> String {
    let tables = config.tables.iter().map(|(table, families)| {
        let families = Vec::from_iter(families.iter().map(|family| Printable(family).to_string())).join(",");
        let colon = if families.is_empty() { "" } else { ":" };
        format!("{}.{}{colon}{families}", table.namespace(), table.qualifier())
    });
    Vec::from_iter(tables).join(";")
}

fn list_peers(session: &mut Session, arguments: Arguments) -> Result<Value> {
    let peers = peers(session, arguments)?;
    session
        .out
        .line(" PEER_ID CLUSTER_KEY ENDPOINT_CLASSNAME STATE REPLICATE_ALL NAMESPACES TABLE_CFS BANDWIDTH SERIAL")?;
    for peer @ Peer { id, config, .. } in &peers {
        let PeerConfig { cluster_key, replicates_all, bandwidth, is_serial, .. } = config;
        let marked = |list: String| if *replicates_all && !list.is_empty() { format!("!{list}") } else { list };
        let (namespaces, tables) =
            (marked(Vec::from_iter(config.namespaces.clone()).join(";")), marked(tables(config)));
        let state = state(peer);
        session.out.line(format_args!(
            " {id} {cluster_key}  {state} {replicates_all} {namespaces} {tables} {bandwidth} {is_serial}"
        ))?;
    }
    session.out.row_count(peers.len())?;
    Value::list(peers.iter().map(|peer| Value::text(&peer.id)))
}

fn config_lines(config: &PeerConfig) -> Vec<String> {
    let entries = config.configuration.iter().map(|(key, value)| format!(" {key} {value}"));
    [format!(" Cluster Key {}", config.cluster_key)].into_iter().chain(entries).collect()
}

fn list_peer_configs(session: &mut Session, arguments: Arguments) -> Result {
    for peer in peers(session, arguments)? {
        session.out.line(format_args!(" PeerId {}", peer.id))?;
        session.out.lines(config_lines(&peer.config))?;
    }
    Ok(())
}

fn list_replicated_tables(session: &mut Session, mut arguments: Arguments) -> Result {
    let pattern = name_pattern(arguments.optional::<String>("the pattern")?.as_deref())?;
    arguments.end()?;
    let (tables, mut count) = (session.ask(async |admin| admin.list_tables(None).await)?, 0);
    session.out.heading("TABLE:COLUMNFAMILY", "ReplicationType")?;
    for schema in tables.iter().map(|table| &table.schema).filter(|schema| pattern.is_match(schema.name().as_str())) {
        for family in schema.families().iter().filter(|family| family.is_replicated()) {
            session.out.entry(&format!("{}:{}", schema.name(), Printable(family.name())), "GLOBAL")?;
            count += 1;
        }
    }
    session.out.row_count(count)
}

/// For `status 'replication'`.
pub(in crate::commands) fn status(session: &mut Session) -> Result {
    let peers = session.ask(async |admin| admin.list_peers().await)?;
    session.out.line(format_args!("{} peers", peers.len()))?;
    for status in &peers {
        let (peer, lag_ms) = (&status.peer, status.lag_ms());
        let (id, key) = (&peer.id, &peer.config.cluster_key);
        session.out.line(format_args!("    PeerID={id}, {key}, {}, Replication Lag={lag_ms}", state(peer)))?;
        for TableReplication { table, watermark_ms, lag_ms, shipped_rows, failure, .. } in &status.tables {
            let until = UtcTime(*watermark_ms);
            session.out.line(format_args!(
                "        {table}: ShippedUntil={until}, Lag={lag_ms}, ShippedRows={shipped_rows}"
            ))?;
            session.out.lines(failure.iter().map(|cause| format!("            stalled: {cause}")))?;
        }
    }
    Ok(())
}
