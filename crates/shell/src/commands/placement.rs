//! Which server has which region: moves, the balancer, and taking servers out of service.

use std::collections::{BTreeMap, BTreeSet};

use staffa_model::{AdminCommand, ClusterStatus, LogId, RegionId};

use super::{Command, Offer};
use crate::arguments::{Arguments, FromValue};
use crate::failure::{Failure, Result};
use crate::names::{Server, addresses};
use crate::session::Session;
use crate::value::Value;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "move",
        move_region,
        "Moves a region to a server or, without one, to the other server that has fewest regions.
A server goes by HOST,PORT,RUN as list_liveservers shows it, by HOST,PORT or HOST:PORT, or by its host alone.
  move 'ENCODED_REGIONNAME'
  move 'ENCODED_REGIONNAME', 'SERVER_NAME'",
    )
    .offering(Offer::Regions, Offer::Servers),
    Command::new(
        "balancer",
        balancer,
        "Moves regions until the servers are balanced, even if the balancer is switched off.\n  balancer",
    )
    .offering(Offer::NOTHING, Offer::NOTHING),
    Command::new(
        "decommission_regionservers",
        decommission,
        "Moves every region off servers, and gives none to their addresses until recommission_regionserver.
A host alone stands for every server on it.
  decommission_regionservers 'SERVER_NAME'
  decommission_regionservers ['SERVER_NAME', 'SERVER_NAME'], true",
    )
    .offering(Offer::Servers, Offer::Servers),
    Command::new(
        "recommission_regionserver",
        recommission,
        "Lets a decommissioned server have regions again, and moves to it any that are named.
  recommission_regionserver 'SERVER_NAME'
  recommission_regionserver 'SERVER_NAME', ['ENCODED_REGIONNAME']",
    )
    .offering(Offer::DecommissionedServers, Offer::Regions),
    Command::giving(
        "list_decommissioned_regionservers",
        list_decommissioned,
        "Lists the servers that get no regions, whether or not they are running.\n  list_decommissioned_regionservers",
    ),
];

fn only_address(servers: &[Server<'_>], kind: &str, name: &str) -> Result<String> {
    match <[String; 1]>::try_from(Vec::from_iter(addresses(servers, kind, name)?)) {
        Ok([address]) => Ok(address),
        Err(several) => Err(Failure::Other(format!("'{name}' could be any of {}", several.join(", ")))),
    }
}

fn move_region(session: &mut Session, mut arguments: Arguments) -> Result {
    let (region, name): (_, Option<String>) = (arguments.next("the region")?, arguments.optional("the server")?);
    arguments.end()?;
    let server = name.map(|name| only_address(&Server::live(&session.cluster()?), "live", &name)).transpose()?;
    session.execute(AdminCommand::Move { region, server })
}

fn balancer(session: &mut Session, arguments: Arguments) -> Result {
    for mode in arguments.rest() {
        match String::from_value(mode, "the mode")?.as_str() {
            // Regions in transition never hold this balancer up.
            "force" | "ignore_rit" => {}
            "dry_run" => return Err(Failure::not_available("balancer 'dry_run'")),
            _ => return Err(Failure::usage("the mode is 'ignore_rit', or none")),
        }
    }
    let before = owners(&session.cluster()?);
    session.execute(AdminCommand::Balance)?;
    let after = owners(&session.cluster()?);
    let moves = before.iter().filter(|(region, owner)| after.get(region).is_some_and(|now| now != *owner)).count();
    session.out.line(format_args!("Balancer ran\nMoves calculated: {moves}, moves executed: {moves}"))
}

fn owners(cluster: &ClusterStatus) -> BTreeMap<RegionId, LogId> {
    let servers = cluster.servers.iter();
    servers.flat_map(|load| load.regions.iter().map(|open| (open.region.id, load.server.log))).collect()
}

fn decommission(session: &mut Session, mut arguments: Arguments) -> Result {
    let names: Vec<String> = arguments.next("the server")?;
    let offload = arguments.optional("the argument after the servers")?;
    arguments.end()?;
    if offload == Some(false) {
        return Err(Failure::usage("a decommissioned server cannot keep its regions; leave out false"));
    }
    if names.is_empty() {
        return Err(Failure::usage("the list of servers is empty"));
    }
    // The whole list is checked first, so that a mistake in it moves nothing.
    let cluster = session.cluster()?;
    let live = Server::live(&cluster);
    let mut leaving = BTreeSet::new();
    for name in &names {
        leaving.extend(addresses(&live, "live", name)?);
    }
    let is_out = |address: &str| leaving.iter().chain(&cluster.decommissioned).any(|out| out == address);
    if live.iter().all(|server| is_out(server.address)) {
        return Err(Failure::Other("no other live server could take the regions".into()));
    }
    leaving.into_iter().try_for_each(|server| session.execute(AdminCommand::Decommission { server }))
}

fn recommission(session: &mut Session, mut arguments: Arguments) -> Result {
    let name: String = arguments.next("the server")?;
    let regions: Vec<RegionId> = arguments.optional("a region")?.unwrap_or_default();
    arguments.end()?;
    // The server may have restarted since its name was noted.
    let cluster = session.cluster()?;
    let any_run: Vec<_> = cluster.decommissioned.iter().map(|address| Server { address, run: None }).collect();
    let server = only_address(&any_run, "decommissioned", &name)?;
    session.execute(AdminCommand::Recommission { server: server.clone() })?;
    regions
        .into_iter()
        .try_for_each(|region| session.execute(AdminCommand::Move { region, server: Some(server.clone()) }))
}

fn list_decommissioned(session: &mut Session, arguments: Arguments) -> Result<Value> {
    arguments.end()?;
    let names: Vec<_> = Server::decommissioned(&session.cluster()?).into_iter().map(Server::name).collect();
    session.out.listing("DECOMMISSIONED REGION SERVERS", &names)
}
