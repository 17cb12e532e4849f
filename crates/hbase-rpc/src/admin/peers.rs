//! Replication peers.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_api::AdminExt;
use staffa_hbase::exception::{Exception, unsupported};
use staffa_hbase::{names, wire};
use staffa_model::{AdminCommand, Error, Peer, PeerConfig, PeerStatus, Settings, TableName, TableReplication};

use super::ID_OR_PATIENCE;
use crate::{Answer, HbaseRpc, Request, Result};

/// HBase's own, which is the only one that Staffa stands in for.
const USUAL_ENDPOINT: &str = "org.apache.hadoop.hbase.replication.regionserver.HBaseInterClusterReplicationEndpoint";

impl HbaseRpc {
    /// None for any other method.
    pub(super) async fn peers(&self, method: &str, request: &Request<'_>) -> Result<Option<Answer>> {
        let (admin, call) = (&self.backend.admin, &request.call);
        let id = || request.decode::<wire::OneText>().map(|id| id.text);
        let command = match method {
            "ListReplicationPeers" => {
                let pattern = Some(id()?).filter(|pattern| !pattern.is_empty()).unwrap_or_else(|| ".*".into());
                let peers = admin.list_peers(call).await?.into_iter().map(|status| peer_to_wire(status.peer));
                let peers = names::matching_by(peers.collect(), &pattern, |peer| vec![peer.id.clone()])?;
                return Ok(Some(wire::Peers { peers }.into()));
            }
            "GetReplicationPeerConfig" => {
                let wire::Peer { id, config, .. } = peer_to_wire(self.find_peer(request, &id()?).await?);
                return Ok(Some(wire::NamedPeerConfig { id, config }.into()));
            }
            "IsReplicationPeerEnabled" => {
                return Ok(Some(wire::OneFlag { flag: self.find_peer(request, &id()?).await?.is_enabled }.into()));
            }
            "AddReplicationPeer" => {
                let wire::AddPeerCall { id, config, state } = request.decode()?;
                AdminCommand::AddPeer(Peer::new(id, parse_config(config)?, !state.is_disabled)?)
            }
            "UpdateReplicationPeerConfig" => {
                let wire::NamedPeerConfig { id, config } = request.decode()?;
                AdminCommand::UpdatePeer { id, config: parse_config(config)? }
            }
            "EnableReplicationPeer" => AdminCommand::SetPeerEnabled { id: id()?, enabled: true },
            "DisableReplicationPeer" => AdminCommand::SetPeerEnabled { id: id()?, enabled: false },
            "RemoveReplicationPeer" => AdminCommand::RemovePeer { id: id()? },
            _ => return Ok(None),
        };
        admin.execute(call, &command, None).await?;
        Ok(Some(wire::OneNumber { number: ID_OR_PATIENCE }.into()))
    }

    async fn find_peer(&self, request: &Request<'_>, id: &str) -> Result<Peer> {
        let found = self.backend.admin.list_peers(&request.call).await?.into_iter().find(|status| status.peer.id == id);
        let absent = || Exception::new("ReplicationPeerNotFoundException", format!("peer {id:.80} does not exist"));
        Ok(found.ok_or_else(absent)?.peer)
    }
}

fn parse_config(wanted: wire::PeerConfig) -> staffa_model::Result<PeerConfig> {
    if ![USUAL_ENDPOINT, ""].contains(&wanted.endpoint()) {
        return Err(unsupported("a replication endpoint of your own; read the table's change stream in its place"));
    }
    if !wanted.remote_wal_folder().is_empty() {
        return Err(unsupported("synchronous replication"));
    }
    let mut config = PeerConfig::new(wanted.cluster_key());
    (config.bandwidth, config.is_serial) = (wanted.bandwidth().max(0) as u64, wanted.is_serial());
    config.replicates_all = wanted.takes_all.unwrap_or(wanted.tables.is_empty() && wanted.namespaces.is_empty());
    let (taken, excluded) = ((wanted.namespaces, wanted.tables), (wanted.excluded_namespaces, wanted.excluded_tables));
    let ((namespaces, tables), others) = if config.replicates_all { (excluded, taken) } else { (taken, excluded) };
    if !(others.0.is_empty() && others.1.is_empty()) {
        let rule =
            "a peer that replicates all can only exclude namespaces and tables, and any other can only list them";
        return Err(Error::invalid(rule));
    }
    config.namespaces = namespaces.into_iter().collect();
    for wire::PeerTable { table, families } in tables {
        config.add_table(names::table_from_wire(&table.unwrap_or_default())?, &families);
    }
    (config.data, config.configuration) = (parse_pairs(&wanted.notes)?, parse_pairs(&wanted.configuration)?);
    Ok(config)
}

fn parse_pairs(pairs: &[wire::Pair]) -> staffa_model::Result<Settings> {
    let text =
        |bytes: &[u8]| String::from_utf8(bytes.into()).map_err(|_| unsupported("a peer's data that is not UTF-8"));
    pairs.iter().map(|pair| Ok((text(&pair.key)?, text(&pair.value)?))).collect()
}

fn peer_to_wire(Peer { id, config, is_enabled, .. }: Peer) -> wire::Peer {
    let pairs = |all: Settings| {
        all.into_iter().map(|(key, value)| wire::Pair { key: key.into(), value: value.into() }).collect()
    };
    let table = |(table, families): (TableName, BTreeSet<Bytes>)| wire::PeerTable {
        table: Some(names::table_to_wire(&table)),
        families: families.into_iter().collect(),
    };
    let mut described = wire::PeerConfig {
        cluster_key: Some(config.cluster_key),
        notes: pairs(config.data),
        configuration: pairs(config.configuration),
        bandwidth: Some(config.bandwidth.try_into().unwrap_or(i64::MAX)),
        takes_all: Some(config.replicates_all),
        is_serial: Some(config.is_serial),
        ..wire::PeerConfig::default()
    };
    let listed = (config.namespaces.into_iter().collect(), config.tables.into_iter().map(table).collect());
    match config.replicates_all {
        true => (described.excluded_namespaces, described.excluded_tables) = listed,
        false => (described.namespaces, described.tables) = listed,
    }
    wire::Peer { id, state: wire::PeerState { is_disabled: !is_enabled }, config: described }
}

/// One for each peer and table. HBase has no field for a failure, so that goes in the queue's name, which its shell shows.
pub fn shipping_loads(peers: &[PeerStatus]) -> Vec<wire::ShippingLoad> {
    let load = |peer: &Peer, status: &TableReplication| {
        let stall = status.failure.as_ref().map(|cause| format!(", stalled: {cause}")).unwrap_or_default();
        wire::ShippingLoad {
            peer: peer.id.clone(),
            queue: Some(format!("{} of table {}{stall}", peer.id, status.table)),
            last_age_ms: status.lag_ms,
            lag_ms: status.lag_ms,
            queued_wals: 0,
            last_shipped_ms: status.last_shipped_ms as u64,
            next_ms: Some(status.watermark_ms as u64),
            is_running: Some(true),
            has_read_edits: Some(true),
            read_edits: Some(status.shipped_rows),
            shipped_edits: Some(status.shipped_rows),
        }
    };
    peers.iter().flat_map(|status| status.tables.iter().map(|table| load(&status.peer, table))).collect()
}
