//! The rows that the master writes to meta.
//!
//! Beside the rows in [`meta`], the master keeps:
//!
//! | Key | Record |
//! |---|---|
//! | `ids` | the last id given to a table or region |
//! | `s/<namespace>` | a namespace's properties |
//! | `a/<region>` | nothing: the master, not a user, chose the region's start key |
//! | `d/<address>` | nothing: the address is decommissioned |
//! | `o/<switch>` | nothing: the switch is off |
//! | `e/<peer>` | a replication peer |
//! | `q/<peer> <table> <number>` | how much of a table's history that peer has got |
//! | `w/`, `w/<number>` | a change that is being written [in pieces](super::pieces) |
//! | `n/<nonce>` | nothing: a command with this nonce was accepted. It expires. |

use bytes::Bytes;
use prost::Message;
use staffa_model::meta::PROCEDURE_PREFIX;
use staffa_model::policy::PolicyChange;
use staffa_model::{
    Edit, ErrorKind, Mutation, NONCE_LIFETIME, Namespace, Peer, RegionId, RegionInfo, RegionLocation, Result, Row,
    Settings, SnapshotInfo, SnapshotName, Switch, TableInfo, TableName, meta,
};

use super::procedure::Procedure;
use super::replication::{PeerRecord, Queue, QueueId};

const IDS_KEY: &str = "ids";
const NAMESPACE_PREFIX: &str = "s/";
const AUTOMATIC_PREFIX: &str = "a/";
const DECOMMISSIONED_PREFIX: &str = "d/";
const SWITCH_PREFIX: &str = "o/";
const PEER_PREFIX: &str = "e/";
const QUEUE_PREFIX: &str = "q/";

#[derive(Clone, PartialEq, Message)]
struct IdsRecord {
    #[prost(uint64, tag = "1")]
    last: u64,
}

#[derive(Clone, PartialEq, Message)]
struct NamespaceRecord {
    #[prost(btree_map = "string, string", tag = "1")]
    properties: Settings,
}

pub fn nonce_key(nonce: u128) -> Bytes {
    format!("n/{nonce:032x}").into()
}

fn queue_key(QueueId { peer, table, number }: &QueueId) -> String {
    format!("{QUEUE_PREFIX}{peer} {table} {number}")
}

fn parse_queue_id(text: &str) -> Option<QueueId> {
    let mut parts = text.split(' ');
    let (peer, table, number) = (parts.next()?.into(), parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some(QueueId { peer, table, number })
}

/// One row of meta, written or deleted.
#[derive(Clone)]
pub enum Change {
    LastId(u64),
    Namespace(Namespace),
    NoNamespace(String),
    Table(TableInfo),
    NoTable(TableName),
    Region(RegionLocation),
    NoRegion(RegionInfo),
    Procedure(TableName, Procedure),
    NoProcedure(TableName),
    Snapshot(SnapshotInfo),
    NoSnapshot(SnapshotName),
    Nonce(u128),
    Automatic(RegionId, bool),
    Decommissioned(String, bool),
    SwitchedOff(Switch, bool),
    Policy(PolicyChange),
    Peer(Peer),
    NoPeer(String),
    Queue(QueueId, Queue),
    NoQueue(QueueId),
}

impl Change {
    pub fn mutation(&self) -> Mutation {
        let flag =
            |key: String, is_set: bool| if is_set { meta::put(key, &()) } else { Mutation::new(key).delete_row() };
        match self {
            Self::Policy(change) => change.mutation(),
            Self::Automatic(region, is_set) => flag(format!("{AUTOMATIC_PREFIX}{region}"), *is_set),
            Self::Decommissioned(address, is_set) => flag(format!("{DECOMMISSIONED_PREFIX}{address}"), *is_set),
            Self::SwitchedOff(switch, is_set) => flag(format!("{SWITCH_PREFIX}{}", switch.name()), *is_set),
            Self::LastId(last) => meta::put(IDS_KEY, &IdsRecord { last: *last }),
            Self::Namespace(Namespace { name, properties, .. }) => {
                meta::put(format!("{NAMESPACE_PREFIX}{name}"), &NamespaceRecord { properties: properties.clone() })
            }
            Self::NoNamespace(name) => Mutation::new(format!("{NAMESPACE_PREFIX}{name}")).delete_row(),
            Self::Table(table) => meta::put_table(table),
            Self::NoTable(name) => Mutation::new(meta::table_key(name)).delete_row(),
            Self::Region(location) => meta::put_region(location),
            Self::NoRegion(region) => Mutation::new(meta::region_key(&region.table, &region.range.start)).delete_row(),
            Self::Procedure(table, procedure) => meta::put(format!("{PROCEDURE_PREFIX}{table}"), procedure),
            Self::NoProcedure(table) => Mutation::new(format!("{PROCEDURE_PREFIX}{table}")).delete_row(),
            Self::Snapshot(snapshot) => meta::put_snapshot(snapshot),
            Self::NoSnapshot(name) => Mutation::new(meta::snapshot_key(name)).delete_row(),
            Self::Peer(peer) => meta::put(format!("{PEER_PREFIX}{}", peer.id), &PeerRecord::from(peer.clone())),
            Self::NoPeer(id) => Mutation::new(format!("{PEER_PREFIX}{id}")).delete_row(),
            Self::Queue(id, queue) => meta::put(queue_key(id), queue),
            Self::NoQueue(id) => Mutation::new(queue_key(id)).delete_row(),
            Self::Nonce(nonce) => Mutation::new(nonce_key(*nonce)).edit(Edit::Put {
                family: meta::FAMILY.into(),
                qualifier: meta::QUALIFIER.into(),
                value: Bytes::new(),
                timestamp: None,
                ttl_ms: Some(NONCE_LIFETIME.as_millis() as i64),
            }),
        }
    }

    /// The change that wrote `row`, unless the catalog does not keep such rows.
    pub fn from_row(row: &Row) -> Result<Option<Self>> {
        let key = String::from_utf8_lossy(row.key());
        Ok(Some(if key == IDS_KEY {
            Self::LastId(meta::record::<IdsRecord>(row)?.last)
        } else if key.starts_with(meta::TABLE_PREFIX) {
            Self::Table(meta::parse_table(row)?)
        } else if key.starts_with(meta::REGION_PREFIX) {
            Self::Region(meta::parse_region(row)?)
        } else if let Some(name) = key.strip_prefix(NAMESPACE_PREFIX) {
            Self::Namespace(Namespace::new(name, meta::record::<NamespaceRecord>(row)?.properties)?)
        } else if let Some(table) = key.strip_prefix(PROCEDURE_PREFIX) {
            Self::Procedure(table.parse()?, meta::record(row)?)
        } else if key.starts_with(meta::SNAPSHOT_PREFIX) {
            Self::Snapshot(meta::parse_snapshot(row)?)
        } else if let Some(Ok(region)) = key.strip_prefix(AUTOMATIC_PREFIX).map(str::parse) {
            Self::Automatic(region, true)
        } else if let Some(id) = key.strip_prefix(PEER_PREFIX) {
            Self::Peer(meta::record::<PeerRecord>(row)?.into_peer(id)?)
        } else if let Some(id) = key.strip_prefix(QUEUE_PREFIX) {
            let damaged = || ErrorKind::Corrupt.error(format!("the key '{key:.600}' in meta is not a queue's"));
            Self::Queue(parse_queue_id(id).ok_or_else(damaged)?, meta::record(row)?)
        } else if let Some(address) = key.strip_prefix(DECOMMISSIONED_PREFIX) {
            Self::Decommissioned(address.into(), true)
        } else if let Some(switch) = Switch::ALL.iter().find(|it| key.strip_prefix(SWITCH_PREFIX) == Some(it.name())) {
            Self::SwitchedOff(*switch, true)
        } else {
            return Ok(PolicyChange::from_row(row)?.map(Self::Policy));
        }))
    }
}
