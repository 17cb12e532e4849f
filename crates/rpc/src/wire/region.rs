//! Regions, servers and the cluster's status.

use std::str::FromStr;

use staffa_model::{ClusterStatus, Error, RegionInfo, RegionLoad, RegionLocation, Result, ServerInfo, ServerLoad};

use crate::wire::{self, each, required};

pub(super) fn parse_id<Id: FromStr>(text: &str) -> Result<Id> {
    text.parse().map_err(|_| Error::invalid(format!("{text:.64} is not an id")))
}

impl From<RegionInfo> for wire::Region {
    fn from(RegionInfo { id, table, table_id, range }: RegionInfo) -> Self {
        Self { id: id.to_string(), table: table.to_string(), table_id: table_id.to_string(), range: Some(range.into()) }
    }
}

fn parse_region(region: Option<wire::Region>) -> Result<RegionInfo> {
    let wire::Region { id, table, table_id, range } = required(region, "the region")?;
    let range = range.unwrap_or_default().into();
    Ok(RegionInfo { id: parse_id(&id)?, table: table.parse()?, table_id: parse_id(&table_id)?, range })
}

impl From<ServerInfo> for wire::Server {
    fn from(server: ServerInfo) -> Self {
        Self { id: server.log.to_string(), address: server.address }
    }
}

fn parse_server(server: wire::Server) -> Result<ServerInfo> {
    Ok(ServerInfo { log: parse_id(&server.id)?, address: server.address })
}

impl From<RegionLocation> for wire::RegionLocation {
    fn from(location: RegionLocation) -> Self {
        Self { region: Some(location.region.into()), server: location.server.map(Into::into) }
    }
}

impl TryFrom<wire::RegionLocation> for RegionLocation {
    type Error = Error;

    fn try_from(location: wire::RegionLocation) -> Result<Self> {
        Ok(Self { region: parse_region(location.region)?, server: location.server.map(parse_server).transpose()? })
    }
}

impl From<RegionLoad> for wire::RegionLoad {
    fn from(
        RegionLoad { region, memstore_bytes, files, file_bytes, reads, writes, compacting, .. }: RegionLoad,
    ) -> Self {
        Self { region: Some(region.into()), memstore_bytes, files, file_bytes, reads, writes, compacting }
    }
}

impl TryFrom<wire::RegionLoad> for RegionLoad {
    type Error = Error;

    fn try_from(wire: wire::RegionLoad) -> Result<Self> {
        let mut load = Self::new(parse_region(wire.region)?);
        load.memstore_bytes = wire.memstore_bytes;
        load.files = wire.files;
        load.file_bytes = wire.file_bytes;
        load.reads = wire.reads;
        load.writes = wire.writes;
        load.compacting = wire.compacting;
        Ok(load)
    }
}

impl From<ServerLoad> for wire::ServerLoad {
    fn from(load: ServerLoad) -> Self {
        Self { server: Some(load.server.into()), regions: load.regions.into_iter().map(Into::into).collect() }
    }
}

impl TryFrom<wire::ServerLoad> for ServerLoad {
    type Error = Error;

    /// `releases` is between a server and the master, so it is not in the API.
    fn try_from(load: wire::ServerLoad) -> Result<Self> {
        Ok(Self::new(parse_server(required(load.server, "the server")?)?, each(load.regions)?, 0))
    }
}

impl From<ClusterStatus> for wire::GetClusterStatusResponse {
    fn from(status: ClusterStatus) -> Self {
        Self {
            cluster_id: status.cluster_id,
            version: status.version,
            master: status.master,
            servers: status.servers.into_iter().map(Into::into).collect(),
            dead_server_ids: status.dead_servers.iter().map(ToString::to_string).collect(),
            regions_in_transition: status.regions_in_transition,
        }
    }
}

impl TryFrom<wire::GetClusterStatusResponse> for ClusterStatus {
    type Error = Error;

    fn try_from(wire: wire::GetClusterStatusResponse) -> Result<Self> {
        let mut status = Self::default();
        status.cluster_id = wire.cluster_id;
        status.version = wire.version;
        status.master = wire.master;
        status.servers = each(wire.servers)?;
        status.dead_servers = wire.dead_server_ids.iter().map(|id| parse_id(id)).collect::<Result<_>>()?;
        status.regions_in_transition = wire.regions_in_transition;
        Ok(status)
    }
}
