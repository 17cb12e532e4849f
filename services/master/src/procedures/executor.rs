//! Runs procedures.
//!
//! A step does work that is safe to repeat, then one write to meta records its result and removes it. So the next
//! master goes on from wherever this one stops.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use staffa_bucket::Bucket;
use staffa_model::{ErrorKind, RegionId, RegionLocation, Result, SnapshotId, TableName, TableState};
use staffa_storage::{Manifest, SnapshotManifest};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::history;
use super::locks::TableLocks;
use super::snapshots::Snapshots;
use super::split_merge::SplitMerge;
use crate::assignment::Assigner;
use crate::catalog::{Catalog, Change, Procedure, SharedCatalog, Step};
use crate::catalog_writer::CatalogWriter;
use crate::leadership::Leadership;
use crate::parallel::at_most;

const RESUME_EVERY: Duration = Duration::from_secs(5);

pub struct Executor {
    pub bucket: Bucket,
    pub leadership: Arc<Leadership>,
    pub catalog: SharedCatalog,
    pub writer: Arc<CatalogWriter>,
    pub assigner: Arc<Assigner>,
    pub locks: Arc<TableLocks>,
    pub split_merge: SplitMerge,
    pub snapshots: Snapshots,
    /// Wakes the cleaner.
    pub garbage: Arc<Notify>,
}

impl Executor {
    /// Finishes what the last master left, and what damage has held up.
    pub async fn run(self: Arc<Self>) {
        loop {
            let tables: Vec<_> = self.catalog.read().procedures.keys().cloned().collect();
            let resume = |table| {
                let executor = &self;
                async move {
                    let _lock = executor.locks.of(&table).lock_owned().await;
                    if let Err(error) = executor.finish(&table).await {
                        let error = error.context(format_args!("cannot finish the procedure of table {table}"));
                        executor.leadership.note_failure(&error);
                    }
                }
            };
            join_all(tables.into_iter().map(resume)).await;
            sleep(RESUME_EVERY).await;
        }
    }

    /// Runs the table's procedure, if it has one, to its end. The caller holds the table's lock.
    pub async fn finish(&self, table: &TableName) -> Result<()> {
        loop {
            let Some(mut procedure) = self.catalog.read().procedures.get(table).cloned() else { return Ok(()) };
            let step = procedure.steps.first().and_then(|&step| Step::try_from(step).ok()).ok_or_else(|| {
                ErrorKind::Unsupported.error(format!("table {table} has an unfinished procedure of a later release"))
            })?;
            let moved = self.leadership.retry(None, || self.do_work(table, step, &procedure)).await?;

            procedure.steps.remove(0);
            self.writer
                .commit(|catalog| {
                    if matches!(step, Step::SplitOrMerge | Step::TruncateRegion) {
                        let parents = catalog.regions_to_retire(&procedure);
                        procedure.keep_only(&moved, parents.into_iter());
                    }
                    let mut changes = conclude(catalog, table, step, &mut procedure)?;
                    changes.extend(moved.into_iter().map(Change::Region));
                    changes.push(match procedure.steps.is_empty() {
                        true => Change::NoProcedure(table.clone()),
                        false => Change::Procedure(table.clone(), procedure),
                    });
                    Ok(changes)
                })
                .await?;
            if step == Step::Retire {
                self.garbage.notify_one();
            }
        }
    }

    /// Returns the regions whose server has changed.
    async fn do_work(&self, table: &TableName, step: Step, procedure: &Procedure) -> Result<Vec<RegionLocation>> {
        let regions = || -> Vec<RegionLocation> { self.catalog.read().regions(table).cloned().collect() };
        let at_once = self.assigner.membership.parallel_requests();
        match step {
            Step::CreateManifests | Step::CloneManifests => self.create_manifests(table, &regions(), procedure).await?,
            Step::Open => return self.assigner.open_regions(table, regions()).await,
            Step::Close => {
                let close = |RegionLocation { region, server }| async move {
                    let stored = self.assigner.close_region(&region, server).await?;
                    if stored.manifest.is_ok() {
                        stored.bump_version(&self.bucket).await?;
                    }
                    Ok(RegionLocation { region, server: None })
                };
                return at_most(at_once, regions().into_iter().map(close).collect()).await;
            }
            // A request to open reaches whoever has the region, or fences one who cannot be reached.
            Step::PushSchema if self.catalog.read().table(table)?.state == TableState::Enabled => {
                return self.assigner.open_regions(table, regions()).await;
            }
            Step::PushSchema | Step::Renew | Step::RenewKeepingSplits => {}
            Step::Retire => {
                at_most(
                    at_once,
                    procedure.retired.iter().map(|&region| self.assigner.retire(RegionId(region))).collect(),
                )
                .await?;
            }
            Step::SplitOrMerge | Step::TruncateRegion => return self.split_merge.run(table, step, procedure).await,
        }
        Ok(Vec::new())
    }

    /// Empty ones, or with the files of the procedure's snapshot. They go on from the history of the regions that they replace.
    async fn create_manifests(
        &self,
        name: &TableName,
        regions: &[RegionLocation],
        procedure: &Procedure,
    ) -> Result<()> {
        let (bucket, table) = (&self.bucket, &self.catalog.read().table(name)?.clone());
        let source = match procedure.snapshot {
            Some(snapshot) => Some(SnapshotManifest::read(bucket, SnapshotId(snapshot)).await?),
            None => None,
        };
        let mut parents = Vec::new();
        if table.history_id.is_some() && !procedure.retired.is_empty() {
            match history::predecessors(bucket, table, &procedure.retired).await? {
                Some(manifests) => parents = manifests,
                // So that no reader goes on as if nothing were missing.
                None => {
                    let mut table = table.clone();
                    table.history_id = Some(bucket.env().random_u64());
                    self.writer.commit(|_| Ok(vec![Change::Table(table)])).await?;
                }
            }
        }
        let now_ms = parents.iter().map(Manifest::next_commit_ms).fold(bucket.env().now_ms(), i64::max);
        let parents: Vec<_> = parents.iter().filter_map(|parent| Some((parent.region()?.range, parent))).collect();
        let create = |(index, RegionLocation { region, .. }): (usize, &RegionLocation)| {
            let (region, part) = (region.clone(), source.as_ref().and_then(|source| source.regions().get(index)));
            let overlaps = parents.iter().filter(|(range, _)| !range.intersect(&region.range).is_empty());
            let own: Vec<_> = overlaps.map(|&(_, parent)| parent).collect();
            async move {
                match part {
                    _ if !own.is_empty() => {
                        Manifest::replace(bucket, (table, &region), &own, part.map(|part| &part.manifest), now_ms).await
                    }
                    Some(part) => part.clone_as(bucket, &region).await,
                    None => Manifest::create(bucket, &region).await,
                }
            }
        };
        at_most(self.assigner.membership.parallel_requests(), regions.iter().enumerate().map(create).collect())
            .await
            .map(drop)
    }
}

/// What a step changes in meta, beside the regions that it moved.
fn conclude(catalog: &Catalog, name: &TableName, step: Step, procedure: &mut Procedure) -> Result<Vec<Change>> {
    let in_state = |state: TableState| {
        let mut table = catalog.table(name)?.clone();
        table.state = state;
        Result::<_>::Ok(table)
    };
    Ok(match step {
        Step::Open => vec![Change::Table(in_state(TableState::Enabled)?)],
        Step::Close => vec![Change::Table(in_state(TableState::Disabled)?)],
        Step::Renew | Step::RenewKeepingSplits => {
            let old: Vec<_> = catalog.regions(name).map(|location| &location.region).collect();
            procedure.retired = old.iter().map(|region| region.id.0).collect();
            // A new region's row replaces the old one with its start key; the others are deleted.
            let (kept, gone) = old.split_at(if step == Step::Renew { old.len().min(1) } else { old.len() });
            let starts: Vec<Bytes> = kept.iter().map(|region| region.range.start.clone()).collect();
            let mut table = in_state(TableState::Enabling)?;
            table.began_empty = table.history_id.is_none();
            let mut changes = catalog.create_table(table, &starts);
            changes.extend(gone.iter().map(|&region| Change::NoRegion(region.clone())));
            changes
        }
        Step::SplitOrMerge | Step::TruncateRegion => {
            let starts: BTreeSet<&Bytes> = procedure.successors.iter().map(|next| &next.range.start).collect();
            let parents = catalog.regions_to_retire(procedure).into_iter();
            let gone = parents.filter(|parent| !starts.contains(&parent.region.range.start));
            let automatic = procedure.successors.iter().filter(|successor| successor.is_automatic);
            let automatic = automatic.map(|successor| Change::Automatic(RegionId(successor.id), true));
            gone.map(|parent| Change::NoRegion(parent.region.clone())).chain(automatic).collect()
        }
        Step::Retire => catalog.forget_automatic(&procedure.retired),
        Step::CreateManifests | Step::CloneManifests | Step::PushSchema => Vec::new(),
    })
}
