//! Replication: the peers, what they get, and how far they have come.

mod config;
mod listing;

use staffa_model::{AdminCommand, Peer, PeerConfig};

pub(super) use self::config::COMMANDS as CONFIG;
pub(super) use self::listing::{COMMANDS as LISTING, status};
use super::{Command, Offer};
use crate::arguments::{Arguments, Pairs};
use crate::failure::{Failure, Result};
use crate::session::Session;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "add_peer",
        add_peer,
        "Adds a cluster that gets the later writes of each family whose REPLICATION_SCOPE is 1: another Staffa, or HBase.
With NAMESPACES or TABLE_CFS, it gets only those.
  add_peer '1', CLUSTER_KEY => 'staffa://other-gateway:16020'
  add_peer '2', CLUSTER_KEY => 'zk1,zk2,zk3:2181:/hbase', STATE => 'DISABLED'
  add_peer '3', CLUSTER_KEY => 'zk1,zk2,zk3:2181:/hbase', NAMESPACES => ['app'], TABLE_CFS => {'log' => ['f']}",
    )
    .with_options(&["CLUSTER_KEY STATE NAMESPACES TABLE_CFS SERIAL DATA CONFIG ENDPOINT_CLASSNAME"])
    .offering(Offer::NOTHING, Offer::Tables),
    for_peer(
        "remove_peer",
        |session, arguments| session.execute(AdminCommand::RemovePeer { id: only_peer(arguments)? }),
        "Removes a peer, and gives up the writes that wait for it.\n  remove_peer '2'",
    ),
    for_peer(
        "disable_peer",
        |session, arguments| session.execute(AdminCommand::SetPeerEnabled { id: only_peer(arguments)?, enabled: false }),
        "Stops shipping to a peer. Its writes are kept for it.\n  disable_peer '1'",
    ),
    for_peer(
        "enable_peer",
        |session, arguments| session.execute(AdminCommand::SetPeerEnabled { id: only_peer(arguments)?, enabled: true }),
        "Ships to a disabled peer again, from where it stopped.\n  enable_peer '1'",
    ),
    Command::new(
        "enable_table_replication",
        enable_table_replication,
        "Creates a table on each peer that would get it and lacks it, and sets every family's REPLICATION_SCOPE to 1.
The rows that it has already are not shipped.
  enable_table_replication 'users'",
    ),
    Command::new(
        "disable_table_replication",
        disable_table_replication,
        "Sets every family's REPLICATION_SCOPE to 0, and gives up the table's writes that wait for a peer.
  disable_table_replication 'users'",
    ),
];

const fn for_peer(name: &'static str, run: super::Function, help: &'static str) -> Command {
    Command::new(name, run, help).offering(Offer::NOTHING, Offer::Tables)
}

fn only_peer(mut arguments: Arguments) -> Result<String> {
    let id = arguments.next("the peer's id")?;
    arguments.end().map(|()| id)
}

fn find_peer(session: &mut Session, id: &str) -> Result<Peer> {
    let peers = session.ask(async |admin| admin.list_peers().await)?;
    let found = peers.into_iter().map(|status| status.peer).find(|peer| peer.id == id);
    found.ok_or_else(|| Failure::Other(format!("peer {id:.80} does not exist")))
}

fn add_peer(session: &mut Session, mut arguments: Arguments) -> Result {
    let id: String = arguments.next("the peer's id")?;
    let mut options = arguments.options()?;
    if options.take::<String>("ENDPOINT_CLASSNAME")?.is_some() {
        return Err(Failure::Other("Staffa runs no Java endpoint; read the table's change stream in its place".into()));
    }
    let key = options.take::<String>("CLUSTER_KEY")?;
    let mut config = PeerConfig::new(key.ok_or_else(|| Failure::usage("give the peer's CLUSTER_KEY"))?);
    let (namespaces, tables) = (options.take::<Vec<String>>("NAMESPACES")?, options.take::<Pairs>("TABLE_CFS")?);
    config.replicates_all = namespaces.is_none() && tables.is_none();
    config.namespaces.extend(namespaces.into_iter().flatten());
    tables.map(|tables| config::add_tables(&mut config, tables)).transpose()?;
    config.is_serial = options.take("SERIAL")?.unwrap_or_default();
    config::add_entries(&mut config, &mut options)?;
    let is_enabled = match options.take::<String>("STATE")?.map(|state| state.to_uppercase()).as_deref() {
        None | Some("ENABLED") => true,
        Some("DISABLED") => false,
        Some(_) => return Err(Failure::usage("STATE is 'ENABLED' or 'DISABLED'")),
    };
    session.execute(AdminCommand::AddPeer(Peer::new(id, config, is_enabled)?))
}

fn enable_table_replication(session: &mut Session, arguments: Arguments) -> Result {
    let table = arguments.only_table()?;
    session.execute(AdminCommand::EnableTableReplication { table: table.clone() })?;
    session.out.line(format_args!("Replication of table '{table}' is enabled"))
}

fn disable_table_replication(session: &mut Session, arguments: Arguments) -> Result {
    let table = arguments.only_table()?;
    let changes = session.describe(&table)?.schema.replication_changes(false);
    session.execute(AdminCommand::AlterTable { table: table.clone(), changes })?;
    session.out.line(format_args!("Replication of table '{table}' is disabled"))
}
