//! Splits and merges. They copy no data: the new regions' manifests refer to the old regions' files.
//!
//! Truncating a region is a merge of one, which leaves the files behind.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use staffa_bucket::Bucket;
use staffa_model::{
    AdminCommand, Error, ErrorKind, KeyRange, Printable, RegionId, RegionInfo, RegionLocation, Result, Switch,
    TableName,
};
use staffa_storage::{Manifest, StoredManifest};

use super::checks::{check_enabled, check_switches};
use crate::assignment::{Assigner, RegionStates, ServerSelector};
use crate::catalog::{Catalog, Change, Procedure, SharedCatalog, Step, Successor, Successors};
use crate::events::{EventLog, Happening};
use crate::parallel::in_parallel;
use crate::servers::{Membership, master_call};

const MAX_MERGED_REGIONS: usize = 1000;

/// One region to cut in two, neighbours that become one or, with no cut, one region to truncate.
pub struct SplitOrMerge {
    pub parents: Vec<RegionInfo>,
    pub cut: Option<Bytes>,
}

fn check_can_split_or_merge(catalog: &Catalog, table: &TableName) -> Result<()> {
    if table.is_system() {
        return Err(Error::invalid(format!("table {table} has one region, and cannot be split or merged")));
    }
    check_enabled(catalog.table(table)?)
}

/// The write that accepts splits and merges of different regions of one table.
pub fn accept(catalog: &Catalog, table: &TableName, plans: &[SplitOrMerge], is_automatic: bool) -> Result<Vec<Change>> {
    let is_truncation = matches!(plans, [SplitOrMerge { parents, cut: None }] if parents.len() == 1);
    check_can_split_or_merge(catalog, table)?;
    let mut procedure =
        Procedure::of(&[if is_truncation { Step::TruncateRegion } else { Step::SplitOrMerge }, Step::Retire]);
    let mut ranges = Vec::new();
    for SplitOrMerge { parents, cut } in plans {
        let [first, last] = [parents.first(), parents.last()]
            .map(|parent| parent.filter(|_| parents.iter().all(|parent| catalog.should_serve(parent))));
        let (first, last) = first.zip(last).ok_or_else(|| ErrorKind::Busy.error("the regions have just changed"))?;
        procedure.retired.extend(parents.iter().map(|parent| parent.id.0));
        let (start, stop) = (first.range.start.clone(), last.range.stop.clone());
        ranges.push((KeyRange::new(start, cut.clone().unwrap_or(stop.clone())), catalog.automatic.contains(&first.id)));
        ranges.extend(cut.clone().map(|cut| (KeyRange::new(cut, stop), is_automatic)));
    }
    if ranges.is_empty() {
        return Ok(Vec::new());
    }
    let (first_id, used_ids) = catalog.take_ids(ranges.len());
    let successor = |((range, is_automatic), id)| Successor { id, range, is_automatic };
    procedure.successors = ranges.into_iter().zip(first_id..).map(successor).collect();
    Ok(vec![used_ids, Change::Procedure(table.clone(), procedure)])
}

pub struct SplitMerge {
    pub bucket: Bucket,
    pub catalog: SharedCatalog,
    pub membership: Arc<Membership>,
    pub states: Arc<RegionStates>,
    pub selector: Arc<ServerSelector>,
    pub assigner: Arc<Assigner>,
    pub events: Arc<EventLog>,
}

impl SplitMerge {
    /// What a user's command comes to, or None if it is of another kind. The caller holds the table's lock.
    pub async fn plan(&self, command: &AdminCommand) -> Result<Option<Vec<SplitOrMerge>>> {
        match command {
            AdminCommand::Split { table, region, key } => {
                self.plan_splits(table, *region, key.as_ref()).await.map(Some)
            }
            AdminCommand::Merge { regions } => plan_merge(&self.catalog.read(), regions).map(|merge| Some(vec![merge])),
            AdminCommand::TruncateRegion { table, region } => match self.catalog.read().region(*region)?.region.clone()
            {
                found if found.table == *table => Ok(Some(vec![SplitOrMerge { parents: vec![found], cut: None }])),
                _ => Err(Error::invalid(format!("region {region} is not of table {table}"))),
            },
            _ => Ok(None),
        }
    }

    async fn plan_splits(
        &self,
        table: &TableName,
        only: Option<RegionId>,
        key: Option<&Bytes>,
    ) -> Result<Vec<SplitOrMerge>> {
        let mut regions: Vec<RegionLocation> = {
            let catalog = self.catalog.read();
            check_can_split_or_merge(&catalog, table)?;
            check_switches(&catalog, table, Switch::Split)?;
            match (only, key) {
                (Some(id), _) => {
                    Vec::from_iter(catalog.find_region(id).filter(|at| at.region.table == *table).cloned())
                }
                (_, Some(key)) if !catalog.table(table)?.schema.split_policy().restricts_given_keys => {
                    Vec::from_iter(catalog.region_of(table, key).cloned())
                }
                _ => catalog.regions(table).cloned().collect(),
            }
        };
        if let Some(id) = only.filter(|_| regions.is_empty()) {
            return Err(Error::invalid(format!("table {table} has no region {id}")));
        }
        if let Some(key) = key {
            let is_restricted = self.catalog.read().table(table)?.schema.split_policy().restricts_given_keys;
            let key = &if is_restricted { self.restricted(table, key)? } else { key.clone() };
            AdminCommand::sorted_split_keys(std::slice::from_ref(key))?;
            regions.retain(|location| location.region.range.contains(key) && location.region.range.start != key);
            let parent = regions.pop().ok_or_else(|| {
                Error::invalid(format!(
                    "the key '{:.64}' already starts a region, or is outside the one named",
                    Printable(key)
                ))
            })?;
            return Ok(vec![SplitOrMerge { parents: vec![parent.region], cut: Some(key.clone()) }]);
        }
        let splits =
            in_parallel(regions.into_iter().map(|location| self.plan_midpoint_split(location, false)).collect())
                .await?;
        Ok(splits.into_iter().flatten().collect())
    }

    /// A split in the middle, unless the region's server finds none.
    pub async fn plan_midpoint_split(&self, location: RegionLocation, by_load: bool) -> Result<Option<SplitOrMerge>> {
        let RegionLocation { region, server } = location;
        let server =
            server.ok_or_else(|| ErrorKind::NotServing.error(format!("no server has region {}", region.id)))?;
        let cut = self
            .membership
            .while_alive(&server, self.membership.host(&server).split_key(&master_call(), region.id, by_load))
            .await?;
        let cut = cut.map(|cut| self.restricted(&region.table, &cut)).transpose()?;
        let cut = cut.filter(|cut| region.range.contains(cut) && region.range.start != cut);
        Ok(cut.map(|cut| SplitOrMerge { parents: vec![region], cut: Some(cut) }))
    }

    /// Where the table may be split in the place of `key`.
    fn restricted(&self, table: &TableName, key: &[u8]) -> Result<Bytes> {
        Ok(Bytes::copy_from_slice(self.catalog.read().table(table)?.schema.split_policy().restriction.apply(key)))
    }

    /// Returns where the successors are. Parents of which one is damaged get none; but once a parent is retired,
    /// this only rolls forward.
    pub async fn run(&self, table: &TableName, step: Step, procedure: &Procedure) -> Result<Vec<RegionLocation>> {
        let (info, parents) = {
            let catalog = self.catalog.read();
            let parents = catalog.regions_to_retire(procedure).into_iter();
            (catalog.table(table)?.clone(), parents.cloned().collect::<Vec<_>>())
        };
        let in_key_order = Successors::of(&procedure.successors);
        let successors = |parent: &RegionInfo| in_key_order.overlapping(&parent.range).to_vec();
        // Each split or merge goes through by itself, so that its writers wait for no other.
        let shares_successor =
            |one: &RegionLocation, other: &RegionLocation| successors(&one.region) == successors(&other.region);
        let (info, successors) = (&info, &successors);
        let run = |parents: Vec<RegionLocation>| async move {
            let successors = successors(&parents[0].region);
            let ids: Vec<RegionId> = successors.iter().map(|successor| RegionId(successor.id)).collect();
            let closes = parents.iter().map(|parent| self.assigner.close_region(&parent.region, parent.server.clone()));
            let closed = in_parallel(closes.collect()).await?;
            if let Some(damaged) = closed.iter().position(|stored| !stored.is_flushed()) {
                if closed.iter().any(|stored| stored.manifest.as_ref().is_ok_and(Manifest::is_retired)) {
                    let id = parents[damaged].region.id;
                    return Err(ErrorKind::Corrupt.error(format!("region {id} was damaged in the middle of a merge")));
                }
                // A new version defeats a deposed master that is about to retire them.
                try_join_all(
                    closed
                        .into_iter()
                        .filter(StoredManifest::is_flushed)
                        .map(|stored| stored.bump_version(&self.bucket)),
                )
                .await?;
                return Ok(Vec::new());
            }
            let mut retired =
                try_join_all(closed.into_iter().map(|stored| stored.retire_into(&self.bucket, &ids))).await?;
            if step == Step::TruncateRegion {
                let (range, now_ms) = (&parents[0].region.range, self.bucket.env().now_ms());
                retired.iter_mut().for_each(|manifest| manifest.truncate(info, range, now_ms));
            }
            let retired: &Vec<_> = &parents.iter().map(|parent| parent.region.id).zip(retired).collect();

            // The parent's server has its blocks in the cache.
            let preferred = self.membership.preferred(&self.selector.eligible());
            let choice = &match parents[0].server.clone().filter(|server| preferred.contains(server)) {
                Some(server) => server,
                None => self.selector.choose(1)?.remove(0),
            };
            let open = |successor: &Successor| {
                let range = successor.range.clone();
                let region = RegionInfo { id: RegionId(successor.id), table: table.clone(), table_id: info.id, range };
                async move {
                    Manifest::inherit(&self.bucket, &region, retired).await?;
                    let placed = self.assigner.open_region(&region, info, choice.clone()).await?;
                    self.states.report(&region, placed.damage.as_ref());
                    Ok(RegionLocation { region, server: Some(placed.server) })
                }
            };
            let opened = in_parallel(successors.into_iter().map(open).collect()).await?;
            let table = table.clone();
            if step == Step::SplitOrMerge {
                let happening = if ids.len() > 1 { Happening::Split { table } } else { Happening::Merge { table } };
                self.events.note(happening, parents.len());
            }
            Ok(opened)
        };
        let runs = parents.chunk_by(shares_successor).map(|parents| run(parents.to_vec()));
        Ok(in_parallel(runs.collect()).await?.concat())
    }
}

fn plan_merge(catalog: &Catalog, regions: &[RegionId]) -> Result<SplitOrMerge> {
    if !(2..=MAX_MERGED_REGIONS).contains(&regions.len()) {
        return Err(Error::invalid(format!("a merge takes from 2 to {MAX_MERGED_REGIONS} regions")));
    }
    let mut parents = regions.iter().map(|&id| Ok(catalog.region(id)?.region.clone())).collect::<Result<Vec<_>>>()?;
    parents.sort_by(|one, other| one.range.start.cmp(&other.range.start));
    let are_neighbours = |pair: &&[RegionInfo]| {
        pair[0].table == pair[1].table && !pair[0].range.stop.is_empty() && pair[0].range.stop == pair[1].range.start
    };
    match parents.windows(2).find(|pair| !are_neighbours(pair)) {
        Some(pair) => Err(Error::invalid(format!("regions {} and {} are not neighbours", pair[0].id, pair[1].id))),
        None => check_switches(catalog, &parents[0].table, Switch::Merge).map(|()| SplitOrMerge { parents, cut: None }),
    }
}
