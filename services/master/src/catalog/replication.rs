//! Peers and their queues, as meta stores them.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_model::{Peer, PeerConfig, Result, Settings, TableInfo, TableName};

/// The queues of one peer and table name are shipped in this order, so a dropped table's goes before its successor's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId {
    pub peer: String,
    pub table: TableName,
    pub number: u64,
}

/// How much of one table's history a peer has got.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Queue {
    #[prost(fixed64, tag = "1")]
    pub history_id: u64,
    /// Those that the peer gets. A dropped table's are known only from here.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub families: Vec<Bytes>,
    /// Of the change stream, once that has been opened.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub token: Option<Bytes>,
    /// No write that was committed by this time is still to be shipped.
    #[prost(int64, tag = "4")]
    pub watermark_ms: i64,
    /// Whether the history began before the queue, and so has writes that are not for the peer.
    #[prost(bool, tag = "5")]
    pub has_earlier_writes: bool,
}

/// The families of a table that a peer is to get.
pub fn families_for(peer: &Peer, table: &TableInfo) -> Vec<Bytes> {
    let scoped = table.schema.families().iter().filter(|family| family.is_replicated()).map(|family| family.name());
    scoped.filter(|family| peer.config.takes(table.schema.name(), family)).cloned().collect()
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PeerRecord {
    #[prost(string, tag = "1")]
    cluster_key: String,
    #[prost(bool, tag = "2")]
    is_enabled: bool,
    #[prost(bool, tag = "3")]
    replicates_all: bool,
    #[prost(string, repeated, tag = "4")]
    namespaces: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    tables: Vec<TableFamilies>,
    #[prost(uint64, tag = "6")]
    bandwidth: u64,
    #[prost(bool, tag = "7")]
    is_serial: bool,
    #[prost(btree_map = "string, string", tag = "8")]
    data: Settings,
    #[prost(btree_map = "string, string", tag = "9")]
    configuration: Settings,
}

#[derive(Clone, PartialEq, prost::Message)]
struct TableFamilies {
    #[prost(string, tag = "1")]
    table: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    families: Vec<Bytes>,
}

impl From<Peer> for PeerRecord {
    fn from(Peer { config, is_enabled, .. }: Peer) -> Self {
        let table = |(table, families): (TableName, BTreeSet<Bytes>)| TableFamilies {
            table: table.to_string(),
            families: families.into_iter().collect(),
        };
        Self {
            cluster_key: config.cluster_key,
            is_enabled,
            replicates_all: config.replicates_all,
            namespaces: config.namespaces.into_iter().collect(),
            tables: config.tables.into_iter().map(table).collect(),
            bandwidth: config.bandwidth,
            is_serial: config.is_serial,
            data: config.data,
            configuration: config.configuration,
        }
    }
}

impl PeerRecord {
    pub fn into_peer(self, id: &str) -> Result<Peer> {
        let table = |listed: TableFamilies| Ok((listed.table.parse()?, listed.families.into_iter().collect()));
        let mut config = PeerConfig::new(self.cluster_key);
        config.replicates_all = self.replicates_all;
        config.namespaces = self.namespaces.into_iter().collect();
        config.tables = self.tables.into_iter().map(table).collect::<Result<_>>()?;
        (config.bandwidth, config.is_serial) = (self.bandwidth, self.is_serial);
        (config.data, config.configuration) = (self.data, self.configuration);
        Peer::new(id, config, self.is_enabled)
    }
}
