//! The master's copy of meta.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;
use staffa_model::policy::Policy;
use staffa_model::{
    Error, ErrorKind, KeyRange, Namespace, Peer, RegionId, RegionInfo, RegionLocation, Result, Settings, SnapshotInfo,
    SnapshotName, Switch, TableId, TableInfo, TableName, TableState, meta,
};

use super::change::Change;
use super::procedure::Procedure;
use super::replication::{Queue, QueueId};

/// Every part of the master reads it, and only the catalog's writer changes it.
pub type SharedCatalog = Arc<RwLock<Catalog>>;

#[derive(Default)]
pub struct Catalog {
    last_id: u64,
    pub namespaces: BTreeMap<String, Namespace>,
    pub tables: BTreeMap<TableName, TableInfo>,
    /// By table and start key.
    regions: BTreeMap<TableName, BTreeMap<Bytes, RegionLocation>>,
    /// The table and start key of each.
    region_keys: BTreeMap<RegionId, (TableName, Bytes)>,
    pub procedures: BTreeMap<TableName, Procedure>,
    /// The regions that each of those is to retire.
    retiring: BTreeMap<TableName, BTreeSet<u64>>,
    pub snapshots: BTreeMap<SnapshotName, SnapshotInfo>,
    /// The regions that the master may merge into the one before.
    pub automatic: BTreeSet<RegionId>,
    pub decommissioned: BTreeSet<String>,
    pub switched_off: BTreeSet<Switch>,
    pub policy: Policy,
    pub peers: BTreeMap<String, Peer>,
    pub queues: BTreeMap<QueueId, Queue>,
    revisions: BTreeMap<TableName, u64>,
    last_revision: u64,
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
            Change::Table(table) => {
                self.last_revision += 1;
                self.revisions.insert(table.schema.name().clone(), self.last_revision);
                self.tables.insert(table.schema.name().clone(), table);
            }
            Change::NoTable(name) => {
                self.revisions.remove(&name);
                self.tables.remove(&name);
                for location in self.regions.remove(&name).unwrap_or_default().into_values() {
                    self.region_keys.remove(&location.region.id);
                }
            }
            Change::Region(location) => {
                let RegionInfo { id, table, range, .. } = location.region.clone();
                let replaced = self.regions.entry(table.clone()).or_default().insert(range.start.clone(), location);
                replaced.and_then(|replaced| self.region_keys.remove(&replaced.region.id));
                self.region_keys.insert(id, (table, range.start));
            }
            Change::NoRegion(region) => {
                let removed =
                    self.regions.get_mut(&region.table).and_then(|regions| regions.remove(&region.range.start));
                removed.and_then(|removed| self.region_keys.remove(&removed.region.id));
            }
            Change::Procedure(table, procedure) => {
                self.retiring.insert(table.clone(), procedure.retired.iter().copied().collect());
                self.procedures.insert(table, procedure);
            }
            Change::Automatic(region, is_set) => set_member(&mut self.automatic, region, is_set),
            Change::Decommissioned(address, is_set) => set_member(&mut self.decommissioned, address, is_set),
            Change::SwitchedOff(switch, is_set) => set_member(&mut self.switched_off, switch, is_set),
            Change::NoProcedure(table) => {
                self.retiring.remove(&table);
                self.procedures.remove(&table);
            }
            Change::Snapshot(snapshot) => drop(self.snapshots.insert(snapshot.name.clone(), snapshot)),
            Change::NoSnapshot(name) => drop(self.snapshots.remove(&name)),
            Change::Policy(change) => self.policy.apply(change),
            Change::Peer(peer) => drop(self.peers.insert(peer.id.clone(), peer)),
            Change::NoPeer(id) => drop(self.peers.remove(&id)),
            Change::Queue(id, queue) => drop(self.queues.insert(id, queue)),
            Change::NoQueue(id) => drop(self.queues.remove(&id)),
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

    pub fn snapshot(&self, name: &SnapshotName) -> Result<&SnapshotInfo> {
        let absent = || ErrorKind::SnapshotNotFound.error(format!("snapshot {name} does not exist"));
        self.snapshots.get(name).ok_or_else(absent)
    }

    /// Changes whenever this master writes the table's row, as it does to enable it.
    pub fn revision(&self, table: &TableName) -> u64 {
        self.revisions.get(table).copied().unwrap_or(0)
    }

    pub fn peer(&self, id: &str) -> Result<&Peer> {
        self.peers.get(id).ok_or_else(|| Error::invalid(format!("peer {id:.80} does not exist")))
    }

    pub fn queue(&self, id: &QueueId) -> Result<&Queue> {
        self.queues.get(id).ok_or_else(|| Error::invalid(format!("peer {} no longer gets table {}", id.peer, id.table)))
    }

    pub fn queues_of(&self, peer: &str) -> impl Iterator<Item = (&QueueId, &Queue)> {
        self.queues.iter().filter(move |(id, _)| id.peer == peer)
    }

    /// The oldest first.
    pub fn table_queues(&self, peer: &str, table: &TableName) -> impl DoubleEndedIterator<Item = (&QueueId, &Queue)> {
        let id = |number| QueueId { peer: peer.into(), table: table.clone(), number };
        self.queues.range(id(0)..=id(u64::MAX))
    }

    /// In key order.
    pub fn regions(&self, table: &TableName) -> impl Iterator<Item = &RegionLocation> {
        self.regions.get(table).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all_regions(&self) -> impl Iterator<Item = &RegionLocation> {
        self.regions.values().flat_map(BTreeMap::values)
    }

    pub fn region(&self, id: RegionId) -> Result<&RegionLocation> {
        let absent = || Error::invalid(format!("there is no region {id}; it may have been split or merged"));
        self.find_region(id).ok_or_else(absent)
    }

    pub fn find_region(&self, id: RegionId) -> Option<&RegionLocation> {
        self.region_keys.get(&id).and_then(|(table, start)| self.region_at(table, start))
    }

    pub fn region_count(&self) -> usize {
        self.region_keys.len()
    }

    /// Those that a procedure is to retire and that the catalog still has, in key order.
    pub fn regions_to_retire(&self, procedure: &Procedure) -> Vec<&RegionLocation> {
        let mut regions = Vec::from_iter(procedure.retired.iter().filter_map(|&id| self.find_region(RegionId(id))));
        regions.sort_by_key(|location| &location.region.range.start);
        regions
    }

    /// Where the catalog has a region now, if it still has it.
    pub fn current(&self, region: &RegionInfo) -> Option<&RegionLocation> {
        self.region_at(&region.table, &region.range.start).filter(|location| location.region.id == region.id)
    }

    pub fn region_at(&self, table: &TableName, start: &[u8]) -> Option<&RegionLocation> {
        self.regions.get(table)?.get(start)
    }

    pub fn region_of(&self, table: &TableName, row: &[u8]) -> Option<&RegionLocation> {
        let mut earlier = self.regions.get(table)?.range::<[u8], _>((Bound::Unbounded, Bound::Included(row)));
        earlier.next_back().map(|(_, location)| location)
    }

    /// Whether a region should be served: its table is enabled, and it is not being split or merged.
    pub fn should_serve(&self, region: &RegionInfo) -> bool {
        self.current(region).is_some()
            && self.tables.get(&region.table).is_some_and(|table| table.state == TableState::Enabled)
            && self.retiring.get(&region.table).is_none_or(|retiring| !retiring.contains(&region.id.0))
    }

    /// Those of a table that [should be served](Self::should_serve).
    pub fn regions_to_serve(&self, table: &TableName) -> Vec<RegionLocation> {
        self.regions(table).filter(|location| self.should_serve(&location.region)).cloned().collect()
    }

    pub fn has_used_id(&self, region: RegionId) -> bool {
        region.0 <= self.last_id
    }

    /// The first of `count` unused ids, and the change that uses them up.
    pub fn take_ids(&self, count: usize) -> (u64, Change) {
        (self.last_id + 1, Change::LastId(self.last_id + count as u64))
    }

    /// Forgets who chose the start keys of regions that are going.
    pub fn forget_automatic(&self, regions: &[u64]) -> Vec<Change> {
        let known = regions.iter().map(|&region| RegionId(region)).filter(|region| self.automatic.contains(region));
        known.map(|region| Change::Automatic(region, false)).collect()
    }

    /// The rows of `table`, with fresh ids and a region for each of `starts`, the first of them empty.
    pub fn create_table(&self, mut table: TableInfo, starts: &[Bytes]) -> Vec<Change> {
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

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, is_member: bool) {
    if is_member {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
