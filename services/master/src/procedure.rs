//! Procedures: what is left to do of an accepted command.
//!
//! A step does work that is safe to repeat, then one write to meta records its result and removes it. So the next
//! master goes on from wherever this one stops.

use bytes::Bytes;
use futures::future::try_join_all;
use staffa_model::{ErrorKind, RegionId, RegionLocation, Result, TableName, TableState};
use staffa_storage::Manifest;

use crate::catalog::{Catalog, Change};
use crate::{Master, in_parallel, order_call};

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Step {
    CreateManifests = 1,
    /// Opens the regions and marks the table enabled.
    Open = 2,
    /// Closes the regions and marks the table disabled.
    Close = 3,
    PushSchema = 4,
    /// Gives the table a new id and one empty region, and notes the old regions for `Retire`.
    Renew = 5,
    RenewKeepingSplits = 6,
    Retire = 7,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Procedure {
    #[prost(enumeration = "Step", repeated, tag = "1")]
    steps: Vec<i32>,
    /// Regions that meta no longer lists, and whose manifests are to become tombstones.
    #[prost(uint64, repeated, tag = "2")]
    pub retired: Vec<u64>,
}

impl Procedure {
    pub fn of(steps: &[Step]) -> Self {
        Self { steps: steps.iter().map(|&step| step as i32).collect(), retired: Vec::new() }
    }
}

impl Master {
    /// Runs the table's procedure, if it has one, to its end. The caller holds the table's lock.
    pub(crate) async fn finish_procedure(&self, table: &TableName) -> Result<()> {
        loop {
            let Some(mut procedure) = self.catalog.read().procedures.get(table).cloned() else { return Ok(()) };
            let step = procedure.steps.first().and_then(|&step| Step::try_from(step).ok()).ok_or_else(|| {
                ErrorKind::Unsupported.error(format!("table {table} has an unfinished procedure of a later release"))
            })?;
            let moved = self.persist(|| self.do_work(table, step, &procedure)).await?;

            procedure.steps.remove(0);
            self.commit(|catalog| {
                let mut changes = conclude(catalog, table, step, &mut procedure)?;
                changes.extend(moved.into_iter().map(Change::Region));
                changes.push(match procedure.steps.is_empty() {
                    true => Change::NoProcedure(table.clone()),
                    false => Change::Procedure(table.clone(), procedure),
                });
                Ok(changes)
            })
            .await?;
        }
    }

    /// Returns the regions whose server has changed.
    async fn do_work(&self, table: &TableName, step: Step, procedure: &Procedure) -> Result<Vec<RegionLocation>> {
        let regions: Vec<RegionLocation> = self.catalog.read().regions(table).cloned().collect();
        match step {
            Step::CreateManifests => {
                let creates = regions.iter().map(|location| Manifest::create(&self.bucket, location.region.id));
                in_parallel(creates.collect()).await?;
            }
            Step::Open => return self.open_regions(table, regions).await,
            Step::Close => {
                return in_parallel(regions.into_iter().map(|region| self.close_region(region)).collect()).await;
            }
            Step::PushSchema => {
                let (info, call) = (self.catalog.read().table(table)?.clone(), order_call());
                let hosts: Vec<_> = self.live_servers().iter().map(|server| self.host(server)).collect();
                try_join_all(hosts.iter().map(|host| host.update_schema(&call, self.epoch, &info))).await?;
            }
            Step::Renew | Step::RenewKeepingSplits => {}
            Step::Retire => {
                let retires = procedure.retired.iter().map(|&region| Manifest::retire(&self.bucket, RegionId(region)));
                in_parallel(retires.collect()).await?;
                self.garbage.notify_one();
            }
        }
        Ok(Vec::new())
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
            let mut changes = catalog.new_life(in_state(TableState::Enabling)?, &starts);
            changes.extend(gone.iter().map(|&region| Change::NoRegion(region.clone())));
            changes
        }
        Step::CreateManifests | Step::PushSchema | Step::Retire => Vec::new(),
    })
}
