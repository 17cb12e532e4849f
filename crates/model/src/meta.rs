//! The meta table: its fixed names, and the rows that more than the master reads.
//!
//! Every row has one cell, `m:v`, holding a protobuf record. The first bytes of the key say which:
//!
//! | Key | Record |
//! |---|---|
//! | `epoch` | the newest master's epoch and the serial number of its last write, eight big-endian bytes each |
//! | `t/<table>` | the table's id, state and schema |
//! | `r/<table> <start key>` | one region and its server |
//! | `x/<name>` | a snapshot |
//! | `p/<table>` | the table's unfinished procedure, which only the master decodes |
//!
//! [`crate::policy`] has those under `u/`, and the master keeps rows of its own under other prefixes.

use bytes::Bytes;
use prost::Message;

use crate::{
    Error, ErrorKind, Family, KeyRange, LogId, Mutation, Printable, RegionId, RegionInfo, RegionLocation, Result, Row,
    RowTarget, Scan, SchemaChange, ServerInfo, Settings, SnapshotId, SnapshotInfo, SnapshotName, TableId, TableInfo,
    TableName, TableSchema, TableState, key_after,
};

pub const REGION_ID: RegionId = RegionId(1);
pub const TABLE_ID: TableId = TableId(1);
pub const FAMILY: &str = "m";
pub const QUALIFIER: &str = "v";
pub const EPOCH_KEY: &str = "epoch";
pub const TABLE_PREFIX: &str = "t/";
pub const REGION_PREFIX: &str = "r/";
pub const SNAPSHOT_PREFIX: &str = "x/";
pub const PROCEDURE_PREFIX: &str = "p/";
const TABLE_NAME: &str = "hbase:catalog";

/// Meta's own name. Only the master writes to it.
pub fn table_name() -> TableName {
    TableName::trusted(TABLE_NAME)
}

/// Meta's schema.
pub fn table() -> Result<TableInfo> {
    let schema = TableSchema::new(table_name()).with_family(FAMILY, &[("IN_MEMORY", "true")])?;
    Ok(TableInfo::new(TABLE_ID, schema, 1, TableState::Enabled))
}

/// Meta's only region.
pub fn region() -> RegionInfo {
    RegionInfo { id: REGION_ID, table: table_name(), table_id: TABLE_ID, range: KeyRange::all() }
}

/// Writes `record` as the row `key`.
pub fn put(key: impl Into<Bytes>, record: &impl Message) -> Mutation {
    Mutation::new(key).put(FAMILY, QUALIFIER, record.encode_to_vec())
}

/// The record in `row`.
pub fn record<M: Message + Default>(row: &Row) -> Result<M> {
    let value = row.value(FAMILY, QUALIFIER).ok_or_else(|| damaged(row, "it has no value"))?;
    M::decode(value).map_err(|error| damaged(row, error))
}

fn damaged(row: &Row, problem: impl std::fmt::Display) -> Error {
    ErrorKind::Corrupt.error(format!("row '{:.128}' of {TABLE_NAME} is damaged: {problem}", Printable(row.key())))
}

pub fn table_key(table: &TableName) -> Bytes {
    format!("{TABLE_PREFIX}{table}").into()
}

pub fn put_table(table: &TableInfo) -> Mutation {
    put(table_key(table.schema.name()), &TableRecord::from(table))
}

pub fn parse_table(row: &Row) -> Result<TableInfo> {
    record::<TableRecord>(row)?.into_table().map_err(|error| damaged(row, error))
}

/// The space cannot be in a table's name, so one table's regions are together and in key order.
pub fn region_key(table: &TableName, start: &[u8]) -> Bytes {
    [REGION_PREFIX.as_bytes(), table.as_str().as_bytes(), b" ", start].concat().into()
}

pub fn put_region(location: &RegionLocation) -> Mutation {
    let RegionLocation { region, server } = location;
    let record = RegionRecord {
        id: region.id.0,
        table: region.table.to_string(),
        table_id: region.table_id.0,
        range: region.range.clone(),
        wal: server.as_ref().map(|server| server.log.0),
        address: server.as_ref().map(|server| server.address.clone()).unwrap_or_default(),
    };
    put(region_key(&region.table, &region.range.start), &record)
}

pub fn parse_region(row: &Row) -> Result<RegionLocation> {
    let RegionRecord { id, table, table_id, range, wal, address } = record(row)?;
    let table = table.parse().map_err(|error| damaged(row, error))?;
    Ok(RegionLocation {
        region: RegionInfo { id: RegionId(id), table, table_id: TableId(table_id), range },
        server: wal.map(|wal| ServerInfo { log: LogId(wal), address }),
    })
}

pub fn snapshot_key(name: &SnapshotName) -> Bytes {
    format!("{SNAPSHOT_PREFIX}{name}").into()
}

pub fn put_snapshot(snapshot: &SnapshotInfo) -> Mutation {
    let &SnapshotInfo { ref name, id, ref table, created_ms, bytes, is_importing, ttl_seconds } = snapshot;
    let (id, table) = (id.0, table.to_string());
    put(snapshot_key(name), &SnapshotRecord { id, table, created_ms, bytes, is_importing, ttl_seconds })
}

pub fn parse_snapshot(row: &Row) -> Result<SnapshotInfo> {
    let SnapshotRecord { id, table, created_ms, bytes, is_importing, ttl_seconds } = record(row)?;
    let name = String::from_utf8_lossy(row.key().strip_prefix(SNAPSHOT_PREFIX.as_bytes()).unwrap_or_default());
    let name = name.parse().map_err(|error| damaged(row, error))?;
    let table = table.parse().map_err(|error| damaged(row, error))?;
    Ok(SnapshotInfo { name, id: SnapshotId(id), table, created_ms, bytes, is_importing, ttl_seconds })
}

/// The scans whose first row, if the table exists, is the region at `target`. Its neighbours follow, 100 at most.
pub fn locate_scans(table: &TableName, target: RowTarget<'_>, neighbours: u32) -> (Scan, Option<Scan>) {
    let (all, neighbours) = (KeyRange::prefix(region_key(table, b"")), u64::from(neighbours.min(100)));
    let mut range = all.clone();
    match target {
        RowTarget::At(key) => range.stop = key_after(&region_key(table, key)),
        RowTarget::Before([]) => {}
        RowTarget::Before(key) => range.stop = region_key(table, key),
    }
    let (later, back) = (KeyRange::new(range.stop.clone(), all.stop), Scan::new(range).reversed());
    match target {
        RowTarget::At(_) => (back.limit(1), (neighbours > 0).then(|| Scan::new(later).limit(neighbours))),
        RowTarget::Before(_) => (back.limit(1 + neighbours), None),
    }
}

/// A [`TableInfo`] as it is stored.
#[derive(Clone, PartialEq, Message)]
pub struct TableRecord {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(enumeration = "TableState", tag = "3")]
    state: i32,
    #[prost(uint64, tag = "4")]
    schema_version: u64,
    #[prost(message, repeated, tag = "5")]
    families: Vec<FamilyRecord>,
    #[prost(uint32, tag = "6")]
    last_family_id: u32,
    #[prost(btree_map = "string, string", tag = "7")]
    settings: Settings,
    #[prost(bool, tag = "8")]
    began_empty: bool,
    #[prost(fixed64, optional, tag = "9")]
    history_id: Option<u64>,
    #[prost(bool, tag = "10")]
    is_replicated: bool,
}

#[derive(Clone, PartialEq, Message)]
struct FamilyRecord {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
    #[prost(btree_map = "string, string", tag = "3")]
    settings: Settings,
}

#[derive(Clone, PartialEq, Message)]
struct SnapshotRecord {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    table: String,
    #[prost(int64, tag = "3")]
    created_ms: i64,
    #[prost(uint64, tag = "4")]
    bytes: u64,
    #[prost(bool, tag = "5")]
    is_importing: bool,
    #[prost(uint64, tag = "6")]
    ttl_seconds: u64,
}

#[derive(Clone, PartialEq, Message)]
struct RegionRecord {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    table: String,
    #[prost(uint64, tag = "3")]
    table_id: u64,
    #[prost(message, required, tag = "4")]
    range: KeyRange,
    #[prost(fixed64, optional, tag = "5")]
    wal: Option<u64>,
    #[prost(string, tag = "6")]
    address: String,
}

impl From<&TableInfo> for TableRecord {
    fn from(table: &TableInfo) -> Self {
        let family = |family: &Family| FamilyRecord {
            id: family.id(),
            name: family.name().clone(),
            settings: family.settings().clone(),
        };
        Self {
            id: table.id.0,
            name: table.schema.name().to_string(),
            state: table.state as i32,
            schema_version: table.schema_version,
            families: table.schema.families().iter().map(family).collect(),
            last_family_id: table.schema.last_family_id,
            settings: table.schema.settings().clone(),
            began_empty: table.began_empty,
            history_id: table.history_id,
            is_replicated: table.is_replicated,
        }
    }
}

impl TableRecord {
    pub fn schema_version(&self) -> u64 {
        self.schema_version
    }

    pub fn into_table(self) -> Result<TableInfo> {
        let state = TableState::try_from(self.state).map_err(|error| Error::invalid(error.to_string()))?;
        let mut schema = TableSchema::new(self.name.parse()?);
        schema.apply(&SchemaChange::SetTable { settings: self.settings })?;
        schema.last_family_id = self.last_family_id;
        for family in self.families {
            schema.families.push(Family::new(family.name, family.id)?.with_settings(&family.settings)?);
        }
        let table = TableInfo::new(TableId(self.id), schema, self.schema_version, state);
        let Self { began_empty, history_id, is_replicated, .. } = self;
        Ok(TableInfo { began_empty, history_id, is_replicated, ..table })
    }
}
