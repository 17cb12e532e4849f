//! The master's copy of meta, and the changes that it makes to both.
//!
//! Beside the rows in [`meta`], the master keeps:
//!
//! | Key | Record |
//! |---|---|
//! | `ids` | the last id given to a table or region |
//! | `s/<namespace>` | a namespace's properties |
//! | `p/<table>` | the table's unfinished procedure |
//! | `n/<nonce>` | nothing: a command with this nonce was accepted. It expires. |

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use staffa_model::{
    Edit, ErrorKind, KeyRange, Mutation, NONCE_LIFETIME, Namespace, RegionId, RegionInfo, RegionLocation, Result, Row,
    Settings, TableId, TableInfo, TableName, meta,
};

use crate::procedure::Procedure;

const IDS_KEY: &str = "ids";
const NAMESPACE_PREFIX: &str = "s/";
const PROCEDURE_PREFIX: &str = "p/";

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
    Nonce(u128),
}

impl Change {
    pub fn mutation(&self) -> Mutation {
        match self {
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
        } else {
            return Ok(None);
        }))
    }
}

#[derive(Default)]
pub struct Catalog {
    last_id: u64,
    pub namespaces: BTreeMap<String, Namespace>,
    pub tables: BTreeMap<TableName, TableInfo>,
    /// By table and start key.
    regions: BTreeMap<TableName, BTreeMap<Bytes, RegionLocation>>,
    pub procedures: BTreeMap<TableName, Procedure>,
}

impl Catalog {
    /// What there is before meta has a row.
    pub fn built_in() -> Result<Self> {
        let mut catalog = Self { last_id: meta::REGION_ID.0.max(meta::TABLE_ID.0), ..Self::default() };
        for name in [TableName::DEFAULT_NAMESPACE, TableName::SYSTEM_NAMESPACE] {
            catalog.apply(Change::Namespace(Namespace::new(name, Settings::new())?));
        }
        catalog.apply(Change::Table(meta::table()?));
        Ok(catalog)
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::LastId(last) => self.last_id = last,
            Change::Namespace(namespace) => drop(self.namespaces.insert(namespace.name.clone(), namespace)),
            Change::NoNamespace(name) => drop(self.namespaces.remove(&name)),
            Change::Table(table) => drop(self.tables.insert(table.schema.name().clone(), table)),
            Change::NoTable(name) => {
                self.tables.remove(&name);
                self.regions.remove(&name);
            }
            Change::Region(location) => {
                let regions = self.regions.entry(location.region.table.clone()).or_default();
                regions.insert(location.region.range.start.clone(), location);
            }
            Change::NoRegion(region) => {
                self.regions.get_mut(&region.table).and_then(|regions| regions.remove(&region.range.start));
            }
            Change::Procedure(table, procedure) => drop(self.procedures.insert(table, procedure)),
            Change::NoProcedure(table) => drop(self.procedures.remove(&table)),
            Change::Nonce(_) => {}
        }
    }

    pub fn namespace(&self, name: &str) -> Result<&Namespace> {
        let absent = || ErrorKind::NamespaceNotFound.error(format!("namespace {name} does not exist"));
        self.namespaces.get(name).ok_or_else(absent)
    }

    pub fn table(&self, name: &TableName) -> Result<&TableInfo> {
        self.tables.get(name).ok_or_else(|| ErrorKind::TableNotFound.error(format!("table {name} does not exist")))
    }

    /// In key order.
    pub fn regions(&self, table: &TableName) -> impl Iterator<Item = &RegionLocation> {
        self.regions.get(table).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all_regions(&self) -> impl Iterator<Item = &RegionLocation> {
        self.regions.values().flat_map(BTreeMap::values)
    }

    /// The rows of a new life of `table`, with fresh ids and a region for each of `starts`, the first of them empty.
    pub fn new_life(&self, mut table: TableInfo, starts: &[Bytes]) -> Vec<Change> {
        table.id = TableId(self.last_id + 1);
        let region = |(index, start): (usize, &Bytes)| {
            let range = KeyRange::new(start.clone(), starts.get(index + 1).cloned().unwrap_or_default());
            let id = RegionId(table.id.0 + 1 + index as u64);
            let region = RegionInfo { id, table: table.schema.name().clone(), table_id: table.id, range };
            Change::Region(RegionLocation { region, server: None })
        };
        let mut changes: Vec<Change> = starts.iter().enumerate().map(region).collect();
        changes.extend([Change::LastId(table.id.0 + starts.len() as u64), Change::Table(table)]);
        changes
    }
}
