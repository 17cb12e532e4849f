//! Replication peers.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_model::{Error, Peer, PeerConfig, PeerStatus, Result, TableName, TableReplication};

use crate::wire::{self, each, list, required};

impl From<PeerConfig> for wire::PeerConfig {
    fn from(config: PeerConfig) -> Self {
        let table = |(table, families): (TableName, BTreeSet<Bytes>)| wire::PeerTable {
            table: table.to_string(),
            families: list(families),
        };
        Self {
            cluster_key: config.cluster_key,
            replicate_all: config.replicates_all,
            namespaces: list(config.namespaces),
            tables: config.tables.into_iter().map(table).collect(),
            bandwidth: config.bandwidth,
            serial: config.is_serial,
            data: config.data,
            configuration: config.configuration,
        }
    }
}

impl TryFrom<wire::PeerConfig> for PeerConfig {
    type Error = Error;

    fn try_from(wire: wire::PeerConfig) -> Result<Self> {
        let mut config = Self::new(wire.cluster_key);
        for wire::PeerTable { table, families } in wire.tables {
            config.add_table(table.parse()?, &families);
        }
        (config.replicates_all, config.namespaces) = (wire.replicate_all, wire.namespaces.into_iter().collect());
        (config.bandwidth, config.is_serial) = (wire.bandwidth, wire.serial);
        (config.data, config.configuration) = (wire.data, wire.configuration);
        Ok(config)
    }
}

impl From<Peer> for wire::Peer {
    fn from(Peer { id, config, is_enabled, .. }: Peer) -> Self {
        Self { id, config: Some(config.into()), disabled: !is_enabled }
    }
}

impl TryFrom<wire::Peer> for Peer {
    type Error = Error;

    fn try_from(peer: wire::Peer) -> Result<Self> {
        Self::new(peer.id, required(peer.config, "the peer's config")?.try_into()?, !peer.disabled)
    }
}

impl From<PeerStatus> for wire::PeerStatus {
    fn from(status: PeerStatus) -> Self {
        Self { peer: Some(status.peer.into()), tables: list(status.tables) }
    }
}

impl TryFrom<wire::PeerStatus> for PeerStatus {
    type Error = Error;

    fn try_from(status: wire::PeerStatus) -> Result<Self> {
        Ok(Self::new(required(status.peer, "the peer")?.try_into()?, each(status.tables)?))
    }
}

impl From<TableReplication> for wire::TableReplication {
    fn from(status: TableReplication) -> Self {
        let TableReplication { table, watermark_ms, lag_ms, last_shipped_ms, shipped_rows, failure, .. } = status;
        Self { table: table.to_string(), watermark_ms, lag_ms, last_shipped_ms, shipped_rows, failure }
    }
}

impl TryFrom<wire::TableReplication> for TableReplication {
    type Error = Error;

    fn try_from(wire: wire::TableReplication) -> Result<Self> {
        let mut status = Self::new(wire.table.parse()?, wire.watermark_ms, wire.lag_ms);
        (status.last_shipped_ms, status.shipped_rows) = (wire.last_shipped_ms, wire.shipped_rows);
        status.failure = wire.failure;
        Ok(status)
    }
}
