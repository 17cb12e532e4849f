//! What the cluster has and is doing.

use staffa_model::{AdminCommand, ClusterStatus, JournalUse, RegionLoad};

use super::{Command, Offer, replication};
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::names::{Server, region_name};
use crate::session::Session;
use crate::value::Value;

pub(super) const STATUS: &[Command] = &[Command::new(
    "status",
    status,
    "Shows the servers: 'summary' in one line, 'simple' with each server's load, 'detailed' with each region's.
'replication' shows how far each peer has come, with its lag in milliseconds.
  status
  status 'detailed'",
)
.offering(Offer::Words(&["summary", "simple", "detailed", "replication"]), Offer::NOTHING)];

pub(super) const TOOLS: &[Command] = &[
    Command::giving(
        "list_liveservers",
        list_liveservers,
        "Lists the region servers that are alive.\n  list_liveservers",
    ),
    Command::giving(
        "list_deadservers",
        list_deadservers,
        "Lists the region servers that have stopped or failed, until another comes to the same address.
  list_deadservers",
    ),
    Command::giving(
        "is_in_maintenance_mode",
        |session, arguments| arguments.end().and_then(|()| session.out.flag("", false)),
        "Says false: the master has no such mode.\n  is_in_maintenance_mode",
    ),
    Command::new("rit", rit, "Lists the regions that should be served and are not, each with the cause.\n  rit"),
    Command::new(
        "abandon_wal_tail",
        abandon_wal_tail,
        "Recovers a dead server's WAL without the journal disks that status says it is waiting for.
Acknowledged writes that only those disks have, about the last second's, are lost for good.
  abandon_wal_tail 'WAL'",
    )
    .offering(Offer::NOTHING, Offer::NOTHING),
];

pub(super) const PROCEDURES: &[Command] = &[Command::new(
    "list_procedures",
    list_procedures,
    "Lists the changes to tables that the master has not finished, with the steps that are left.\n  list_procedures",
)];

fn status(session: &mut Session, mut arguments: Arguments) -> Result {
    let form: Option<String> = arguments.optional("the form")?;
    if form.as_deref() == Some("replication") {
        // HBase's third form, 'sink', is about what arrives, which each gateway knows for itself.
        return match arguments.last::<String>()?.as_deref() {
            None | Some("source" | "both") => replication::status(session),
            Some(side) => Err(Failure::not_available(&format!("status 'replication', '{side:.64}'"))),
        };
    }
    arguments.end()?;
    let describe: fn(&ClusterStatus) -> Vec<String> = match form.as_deref() {
        None | Some("summary") => summary,
        Some("simple") => |cluster| servers(cluster, false),
        Some("detailed") => |cluster| servers(cluster, true),
        Some("tasks") => return Err(Failure::not_available("status 'tasks'")),
        Some(_) => return Err(Failure::usage("the form is 'summary', 'simple', 'detailed' or 'replication'")),
    };
    let cluster = session.cluster()?;
    session.out.lines(describe(&cluster))
}

fn summary(cluster: &ClusterStatus) -> Vec<String> {
    let (live, dead) = (Server::live(cluster).len(), dead_servers(cluster).len());
    let load = region_count(cluster) as f64 / live.max(1) as f64;
    let backups = cluster.standby_masters.len();
    let line =
        format!("1 active master, {backups} backup masters, {live} servers, {dead} dead, {load:.4} average load");
    let falling_back = cluster.servers.iter().filter(|server| server.journal.is_falling_back).count();
    let journal = format!("{} journal nodes, {falling_back} servers falling back", cluster.journal_nodes.len());
    let journal = Some(journal).filter(|_| !cluster.journal_nodes.is_empty());
    [line].into_iter().chain(journal).chain(cluster.recovery_failures.clone()).collect()
}

fn servers(cluster: &ClusterStatus, with_regions: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if with_regions {
        lines.push(format!("version {}", cluster.version));
        lines.push(format!("{} regionsInTransition", cluster.regions_in_transition.len()));
        lines.extend(cluster.regions_in_transition.iter().map(|region| format!("    {region}")));
    }
    lines.push(format!("active master:  {}", cluster.master));
    lines.push(format!("{} backup masters", cluster.standby_masters.len()));
    lines.extend(cluster.standby_masters.iter().map(|address| format!("    {address}")));
    lines.push(format!("{} live servers", Server::live(cluster).len()));
    for server in &cluster.servers {
        lines.push(format!("    {} {}", server.server.address, server.server.log));
        lines.push(format!("        numberOfOnlineRegions={}, {}", server.regions.len(), load(&server.regions)));
        lines.extend(server.bucket_failure.iter().map(|cause| format!("        cannot reach the bucket: {cause}")));
        if !(cluster.journal_nodes.is_empty() && server.journal.members.is_empty()) {
            lines.push(format!("        {}", journal_use(&server.journal)));
        }
        for region in server.regions.iter().filter(|_| with_regions) {
            lines.push(format!("        \"{}\"", region_name(&region.region)));
            lines.push(format!("            {}", load(std::slice::from_ref(region))));
        }
    }
    for server in &cluster.unresponsive_servers {
        lines.push(format!("    {} {}", server.address, server.log));
        lines.push("        did not answer the master".into());
    }
    let dead = dead_servers(cluster);
    lines.push(format!("{} dead servers", dead.len()));
    lines.extend(dead.iter().map(|name| format!("    {name}")));
    lines.extend(cluster.recovery_failures.iter().map(|failure| format!("    {failure}")));
    if !cluster.journal_nodes.is_empty() {
        lines.push(format!("{} journal nodes", cluster.journal_nodes.len()));
    }
    for node in &cluster.journal_nodes {
        let zone = Some(&node.zone).filter(|zone| !zone.is_empty()).map(|zone| format!(" in zone {zone}"));
        lines.push(format!("    {node}{}", zone.unwrap_or_default()));
    }
    lines
}

fn journal_use(JournalUse { members, is_falling_back, unstored_bytes, sync_micros, .. }: &JournalUse) -> String {
    let (members, sync_ms) = (members.join(" "), *sync_micros as f64 / 1000.0);
    format!(
        "journalMembers=[{members}], journalSyncMs={sync_ms:.2}, bytesNotInBucket={unstored_bytes}, fallingBack={is_falling_back}"
    )
}

fn region_count(cluster: &ClusterStatus) -> usize {
    cluster.servers.iter().map(|server| server.regions.len()).sum()
}

fn load(regions: &[RegionLoad]) -> String {
    let sum = |part: fn(&RegionLoad) -> u64| regions.iter().map(part).sum::<u64>();
    format!(
        "numberOfStorefiles={}, storefileSizeMB={}, memstoreSizeMB={}, readRequestsCount={}, writeRequestsCount={}",
        sum(|region| region.files),
        sum(|region| region.file_bytes).div_ceil(1 << 20),
        sum(|region| region.memstore_bytes).div_ceil(1 << 20),
        sum(|region| region.reads),
        sum(|region| region.writes),
    )
}

/// A run that is being recovered goes by its id alone if the master has no address for it.
fn dead_servers(cluster: &ClusterStatus) -> Vec<String> {
    let departed = &cluster.departed_servers;
    let nameless = cluster.dead_servers.iter().filter(|&&log| departed.iter().all(|server| server.log != log));
    departed.iter().map(|server| Server::from(server).name()).chain(nameless.map(ToString::to_string)).collect()
}

fn list_liveservers(session: &mut Session, arguments: Arguments) -> Result<Value> {
    arguments.end()?;
    let names: Vec<_> = Server::live(&session.cluster()?).into_iter().map(Server::name).collect();
    session.out.listing("SERVERNAME", &names)
}

fn list_deadservers(session: &mut Session, arguments: Arguments) -> Result<Value> {
    arguments.end()?;
    let names = dead_servers(&session.cluster()?);
    session.out.listing("SERVERNAME", &names)
}

fn rit(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    let regions = session.cluster()?.regions_in_transition;
    session.out.lines(&regions)?;
    session.out.row_count(regions.len())
}

fn abandon_wal_tail(session: &mut Session, mut arguments: Arguments) -> Result {
    let id: String = arguments.next("the WAL")?;
    arguments.end()?;
    let log = id.parse().map_err(|_| Failure::usage("the WAL is 16 hexadecimal digits, as status shows it"))?;
    session.execute(AdminCommand::AbandonWalTail { log })
}

fn list_procedures(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    let procedures = session.cluster()?.procedures;
    session.out.heading("TABLE", "STEPS")?;
    for procedure in &procedures {
        session.out.entry(procedure.table.as_str(), &procedure.steps.join("; "))?;
    }
    session.out.row_count(procedures.len())
}

#[cfg(test)]
mod tests {
    use staffa_model::{LogId, ServerInfo, ServerLoad};

    use super::*;

    #[test]
    fn servers_in_trouble_are_shown_and_counted_once() {
        let server = |number| ServerInfo { log: LogId(number), address: format!("h:{number}") };
        let mut cluster = ClusterStatus::default();
        cluster.servers = vec![ServerLoad::new(server(1), Vec::new(), 0)];
        cluster.servers[0].bucket_failure = Some("no route".into());
        (cluster.unresponsive_servers, cluster.departed_servers) = (vec![server(2)], vec![server(3), server(4)]);
        cluster.dead_servers = vec![LogId(4), LogId(5)];

        assert!(summary(&cluster)[0].contains(" 2 servers, 3 dead, "));
        let wanted = "
        cannot reach the bucket: no route
    h:2 0000000000000002
        did not answer the master
3 dead servers
    h,3,0000000000000003
    h,4,0000000000000004
    0000000000000005";
        let shown = servers(&cluster, false).join("\n");
        assert!(shown.contains(wanted), "{shown}");
    }
}
