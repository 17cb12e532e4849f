//! The cluster's status.

use staffa_model::{
    ClusterStatus, Error, JournalNode, JournalUse, ProcedureInfo, RegionLoad, Result, ServerLoad, SlowLogEntry, Switch,
};

use super::region::{parse_id, parse_region};
use crate::wire::{self, each, list, not_in_api, required};

impl From<RegionLoad> for wire::RegionLoad {
    fn from(load: RegionLoad) -> Self {
        Self {
            region: Some(load.region.into()),
            memstore_bytes: load.memstore_bytes,
            files: load.files,
            file_bytes: load.file_bytes,
            reads: load.reads,
            writes: load.writes,
            compacting: load.compacting,
            compacting_major: load.compacting_major,
            flushing: load.flushing,
            major_compacted_ms: load.major_compacted_ms,
            history_bytes: load.history_bytes,
        }
    }
}

impl TryFrom<wire::RegionLoad> for RegionLoad {
    type Error = Error;

    fn try_from(wire: wire::RegionLoad) -> Result<Self> {
        let mut load = Self::new(parse_region(wire.region)?);
        load.memstore_bytes = wire.memstore_bytes;
        load.files = wire.files;
        (load.file_bytes, load.history_bytes) = (wire.file_bytes, wire.history_bytes);
        load.reads = wire.reads;
        load.writes = wire.writes;
        (load.compacting, load.compacting_major) = (wire.compacting, wire.compacting_major);
        (load.flushing, load.major_compacted_ms) = (wire.flushing, wire.major_compacted_ms);
        Ok(load)
    }
}

impl From<JournalNode> for wire::JournalNode {
    fn from(JournalNode { id, address, zone, host }: JournalNode) -> Self {
        Self { id: id.to_string(), address, zone, host }
    }
}

impl TryFrom<wire::JournalNode> for JournalNode {
    type Error = Error;

    fn try_from(wire::JournalNode { id, address, zone, host }: wire::JournalNode) -> Result<Self> {
        Ok(Self { id: parse_id(&id)?, address, zone, host })
    }
}

impl From<JournalUse> for wire::JournalUse {
    fn from(JournalUse { members, is_falling_back, unstored_bytes, sync_micros, .. }: JournalUse) -> Self {
        Self { members, falling_back: is_falling_back, unstored_bytes, sync_micros }
    }
}

impl From<wire::JournalUse> for JournalUse {
    fn from(wire: wire::JournalUse) -> Self {
        let mut journal = Self::default();
        (journal.members, journal.is_falling_back) = (wire.members, wire.falling_back);
        (journal.unstored_bytes, journal.sync_micros) = (wire.unstored_bytes, wire.sync_micros);
        journal
    }
}

impl From<ServerLoad> for wire::ServerLoad {
    fn from(ServerLoad { server, regions, bucket_failure, journal, compactions_off, .. }: ServerLoad) -> Self {
        let (server, journal) = (Some(server.into()), Some(journal.into()));
        Self { server, regions: list(regions), bucket_failure, journal, compactions_off }
    }
}

impl TryFrom<wire::ServerLoad> for ServerLoad {
    type Error = Error;

    /// `releases`, `now_ms` and `version` are between a server and the master, so they are not in this message.
    fn try_from(wire: wire::ServerLoad) -> Result<Self> {
        let mut load = Self::new(required(wire.server, "the server")?.try_into()?, each(wire.regions)?, 0);
        (load.bucket_failure, load.compactions_off) = (wire.bucket_failure, wire.compactions_off);
        load.journal = wire.journal.unwrap_or_default().into();
        Ok(load)
    }
}

impl From<SlowLogEntry> for wire::SlowRequest {
    fn from(
        SlowLogEntry { server, started_ms, duration_ms, operation, table, row, failure, .. }: SlowLogEntry,
    ) -> Self {
        Self { server_address: server, started_ms, duration_ms, operation, table, row, failure }
    }
}

impl From<wire::SlowRequest> for SlowLogEntry {
    fn from(wire: wire::SlowRequest) -> Self {
        let mut entry = Self::default();
        (entry.server, entry.started_ms, entry.duration_ms) = (wire.server_address, wire.started_ms, wire.duration_ms);
        (entry.operation, entry.table, entry.row, entry.failure) = (wire.operation, wire.table, wire.row, wire.failure);
        entry
    }
}

impl TryFrom<Switch> for wire::Switch {
    type Error = Error;

    fn try_from(switch: Switch) -> Result<Self> {
        match switch {
            Switch::Balance => Ok(Self::Balance),
            Switch::Split => Ok(Self::Split),
            Switch::Merge => Ok(Self::Merge),
            Switch::Normalize => Ok(Self::Normalize),
            Switch::Clean => Ok(Self::Clean),
            Switch::ExpireSnapshots => Ok(Self::ExpireSnapshots),
            Switch::CatalogJanitor => Ok(Self::CatalogJanitor),
            _ => Err(not_in_api("switch")),
        }
    }
}

impl TryFrom<wire::Switch> for Switch {
    type Error = Error;

    fn try_from(switch: wire::Switch) -> Result<Self> {
        match switch {
            wire::Switch::Unspecified => required(None, "the switch"),
            wire::Switch::Balance => Ok(Self::Balance),
            wire::Switch::Split => Ok(Self::Split),
            wire::Switch::Merge => Ok(Self::Merge),
            wire::Switch::Normalize => Ok(Self::Normalize),
            wire::Switch::Clean => Ok(Self::Clean),
            wire::Switch::ExpireSnapshots => Ok(Self::ExpireSnapshots),
            wire::Switch::CatalogJanitor => Ok(Self::CatalogJanitor),
        }
    }
}

impl From<ProcedureInfo> for wire::Procedure {
    fn from(procedure: ProcedureInfo) -> Self {
        Self { table: procedure.table.to_string(), steps: procedure.steps }
    }
}

impl TryFrom<wire::Procedure> for ProcedureInfo {
    type Error = Error;

    fn try_from(procedure: wire::Procedure) -> Result<Self> {
        Ok(Self::new(procedure.table.parse()?, procedure.steps))
    }
}

impl TryFrom<ClusterStatus> for wire::GetClusterStatusResponse {
    type Error = Error;

    fn try_from(status: ClusterStatus) -> Result<Self> {
        Ok(Self {
            cluster_id: status.cluster_id,
            data: status.data,
            version: status.version,
            master: status.master,
            standby_masters: status.standby_masters,
            console: status.console,
            servers: list(status.servers),
            dead_server_ids: status.dead_servers.iter().map(ToString::to_string).collect(),
            regions_in_transition: status.regions_in_transition,
            unresponsive_servers: list(status.unresponsive_servers),
            departed_servers: list(status.departed_servers),
            decommissioned_addresses: status.decommissioned,
            switched_off: list(each::<_, wire::Switch>(status.switched_off)?),
            procedures: list(status.procedures),
            peers: list(status.peers),
            journal_nodes: list(status.journal_nodes),
            recovery_failures: status.recovery_failures,
        })
    }
}

impl TryFrom<wire::GetClusterStatusResponse> for ClusterStatus {
    type Error = Error;

    fn try_from(wire: wire::GetClusterStatusResponse) -> Result<Self> {
        let mut status = Self::default();
        // This leaves out the switches of a newer release.
        status.switched_off = wire.switched_off().filter_map(|switch| switch.try_into().ok()).collect();
        status.cluster_id = wire.cluster_id;
        status.data = wire.data;
        status.version = wire.version;
        status.master = wire.master;
        status.standby_masters = wire.standby_masters;
        status.console = wire.console;
        status.servers = each(wire.servers)?;
        status.dead_servers = wire.dead_server_ids.iter().map(|id| parse_id(id)).collect::<Result<_>>()?;
        status.regions_in_transition = wire.regions_in_transition;
        status.unresponsive_servers = each(wire.unresponsive_servers)?;
        status.departed_servers = each(wire.departed_servers)?;
        status.decommissioned = wire.decommissioned_addresses;
        status.procedures = each(wire.procedures)?;
        status.peers = each(wire.peers)?;
        status.journal_nodes = each(wire.journal_nodes)?;
        status.recovery_failures = wire.recovery_failures;
        Ok(status)
    }
}
