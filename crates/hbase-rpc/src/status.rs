//! The cluster's metrics.

use std::collections::{BTreeMap, BTreeSet};

use staffa_api::AdminExt;
use staffa_hbase::names::{self, server_to_wire};
use staffa_hbase::wire::{self, region_name::Form};
use staffa_model::{
    ClusterStatus, LogId, RegionInfo, RegionLoad, ServerInfo, ServerLoad, Switch, TableName, TableState,
};

use crate::{HbaseRpc, Request, Result, admin, views};

/// The parts that a client can ask for, of those that cost something.
const LIVE_SERVERS: i32 = 2;
const TRANSITIONS: i32 = 7;
const TABLES: i32 = 11;
/// Of a region.
const OPENING: i32 = 2;

impl HbaseRpc {
    pub(crate) async fn cluster_status(&self, request: &Request<'_>) -> Result<wire::StatusAnswer> {
        let parts = request.decode::<wire::Numbers>()?.numbers;
        let wants = |part| parts.is_empty() || parts.contains(&part);
        let mut cluster = self.backend.admin.cluster_status(&request.call).await?;
        // A server must have the name that the client finds in its regions' locations.
        if !request.client_view.is_direct {
            let (here, regions) = (&request.client_view.here, cluster.servers.drain(..).flat_map(|load| load.regions));
            cluster.servers = vec![ServerLoad::new(here.clone(), regions.collect(), 0)];
            (cluster.master, cluster.standby_masters) = (here.address.clone(), Vec::new());
        }
        let master = |address: &String| server_to_wire(&ServerInfo { log: LogId(1), address: address.clone() });
        let mut status = wire::Status {
            version: Some(wire::OneText { text: staffa_hbase::VERSION.into() }),
            cluster_id: Some(wire::OneText { text: self.backend.directory.cluster_id()? }),
            master: Some(master(&cluster.master)),
            standby_masters: cluster.standby_masters.iter().map(master).collect(),
            server_names: cluster.servers.iter().map(|load| server_to_wire(&load.server)).collect(),
            live_servers: cluster.servers.iter().filter(|_| wants(LIVE_SERVERS)).map(live_server).collect(),
            dead_servers: cluster.departed_servers.iter().map(server_to_wire).collect(),
            balancer_on: Some(!cluster.switched_off.contains(&Switch::Balance)),
            ..wire::Status::default()
        };
        // The master ships for every server, and HBase's clients look for that under the servers' names.
        if let Some(first) = status.live_servers.first_mut() {
            first.load.shipping = admin::shipping_loads(&cluster.peers);
            first.load.sink = Some(*self.sink_load.lock());
        }
        if wants(TRANSITIONS) || wants(TABLES) {
            self.add_regions(request, &cluster, &mut status).await?;
        }
        Ok(wire::StatusAnswer { status })
    }

    /// Of a region or, of a table, the earliest of its regions'. 0 if there has been none.
    pub(crate) async fn last_major_compaction(&self, method: &str, request: &Request<'_>) -> Result<i64> {
        let call = &request.call;
        let (table, region) = if method.ends_with("ForRegion") {
            let region = self.named_region(call, &request.decode::<wire::RegionCall>()?.region).await?;
            (region.table, Some(region.id))
        } else {
            (names::table_from_wire(&request.decode::<wire::OneTable>()?.table.unwrap_or_default())?, None)
        };
        // The status leaves out a table that the caller may not see, which would read as never compacted.
        self.backend.admin.describe_table(call, &table).await?;
        let loads = self.backend.admin.cluster_status(call).await?.servers.into_iter().flat_map(|load| load.regions);
        let wanted = loads.filter(|load| load.region.table == table && region.is_none_or(|id| id == load.region.id));
        Ok(wanted.map(|load| load.major_compacted_ms).min().unwrap_or(0))
    }

    async fn add_regions(
        &self,
        request: &Request<'_>,
        cluster: &ClusterStatus,
        status: &mut wire::Status,
    ) -> Result<()> {
        let tables = self.backend.admin.list_tables(&request.call, None).await?;
        let states: BTreeMap<_, _> = tables.iter().map(|table| (table.id, table.state)).collect();
        let open: BTreeSet<_> =
            cluster.servers.iter().flat_map(|server| &server.regions).map(|load| load.region.id).collect();
        let mut counts = BTreeMap::<TableName, wire::RegionCounts>::new();
        for region in views::regions(&self.backend, &request.call, None).await?.into_iter().map(|at| at.region) {
            // The status has no regions of a table that the caller may not see, so they would pass for unserved.
            let Some(&state) = states.get(&region.table_id) else { continue };
            let counts = counts.entry(region.table.clone()).or_default();
            counts.total += 1;
            if open.contains(&region.id) {
                counts.open += 1;
            } else if state == TableState::Disabled {
                counts.closed += 1;
            } else {
                counts.in_transition += 1;
                let state = wire::RegionState { region: names::region_to_wire(&region), state: OPENING };
                status.transitions.push(wire::Transition { name: full_name(&region), state });
            }
        }
        status.tables = counts
            .into_iter()
            .map(|(table, counts)| wire::TableRegions { table: names::table_to_wire(&table), counts })
            .collect();
        Ok(())
    }
}

fn full_name(region: &RegionInfo) -> wire::RegionName {
    wire::RegionName { form: Form::Full.into(), name: names::region_name(region) }
}

fn live_server(load: &ServerLoad) -> wire::LiveServer {
    let requests = Some(load.regions.iter().map(|region| region.reads + region.writes).sum());
    let regions = load.regions.iter().map(region_load).collect();
    let server = server_to_wire(&load.server);
    wire::LiveServer { server, load: wire::ServerLoad { requests, regions, ..wire::ServerLoad::default() } }
}

pub fn region_load(load: &RegionLoad) -> wire::RegionLoad {
    // Rounded up, as in HBase: Spark passes over a region of size 0.
    let mib = |bytes: u64| Some(bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX));
    wire::RegionLoad {
        region: full_name(&load.region),
        files: Some(load.files as u32),
        file_mib: mib(load.file_bytes),
        memstore_mib: mib(load.memstore_bytes),
        reads: Some(load.reads),
        writes: Some(load.writes),
        major_compacted_ms: Some(load.major_compacted_ms),
        compaction: Some(compaction_state(load)),
    }
}

/// 0 is none, 1 a minor compaction and 2 a major one.
pub fn compaction_state(load: &RegionLoad) -> i32 {
    if load.compacting_major { 2 } else { load.compacting.into() }
}
