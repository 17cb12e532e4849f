//! Splits regions that are large or busy, and merges small idle ones that it split before.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use staffa_model::{RegionId, RegionInfo, RegionLocation, Result, Switch, TableName};
use tokio::time::{Instant, sleep};

use crate::assignment::ServerSelector;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::procedures::{Executor, SplitOrMerge, check_switches, submit_automatic};
use crate::servers::LoadTracker;

const PLANS_PER_ROUND: usize = 4;
/// A region that has no key to split at is left alone for this long.
const COOLDOWN: Duration = Duration::from_secs(30);
/// Two regions merge only if together they are under this share of the size at which one splits.
const MERGE_SHARE: u64 = 4;
/// A table is split for load into no more regions than this for each server.
const BUSY_REGIONS_PER_SERVER: usize = 8;

/// When a split of each region was last tried.
type Tried = BTreeMap<RegionId, Instant>;

pub struct Normalizer {
    pub config: Config,
    pub selector: Arc<ServerSelector>,
    pub loads: Arc<LoadTracker>,
    pub procedures: Arc<Executor>,
}

impl Normalizer {
    pub async fn run(self) {
        let mut tried = Tried::new();
        loop {
            let pause = super::pause(&self.selector.catalog.read());
            sleep(pause).await;
            tried.retain(|_, since| since.elapsed() < COOLDOWN);
            if self.selector.states.is_recovering() {
                continue;
            }
            let tables: Vec<_> =
                self.selector.catalog.read().tables.keys().filter(|it| !it.is_system()).cloned().collect();
            for table in &tables {
                if let Err(error) = self.normalize(table, &mut tried).await {
                    self.procedures.leadership.note_failure(&error);
                }
            }
        }
    }

    async fn normalize(&self, table: &TableName, tried: &mut Tried) -> Result<()> {
        let mut plans = Vec::new();
        for (location, by_load) in self.due_splits(table, tried) {
            tried.insert(location.region.id, Instant::now());
            plans.extend(self.procedures.split_merge.plan_midpoint_split(location, by_load).await?);
        }
        if plans.is_empty() {
            plans = self.due_merges(table);
        }
        if plans.is_empty() { Ok(()) } else { submit_automatic(&self.procedures, table, &plans).await }
    }

    /// The size at which the table's regions split, unless the change that `switch` stands for is forbidden.
    fn size_limit(&self, catalog: &Catalog, table: &TableName, switch: Switch) -> Option<u64> {
        let policy = catalog.tables.get(table)?.schema.split_policy();
        let is_allowed = policy.by_size && check_switches(catalog, table, switch).is_ok();
        is_allowed.then(|| policy.max_region_bytes.unwrap_or(self.config.max_region_bytes))
    }

    /// Each with whether it is its load, and not its size, that is too high.
    fn due_splits(&self, table: &TableName, tried: &Tried) -> Vec<(RegionLocation, bool)> {
        let servers = self.selector.eligible().len();
        let catalog = self.selector.catalog.read();
        let Some(limit) = self.size_limit(&catalog, table, Switch::Split) else { return Vec::new() };
        // Splitting for load helps only where another server can take a half.
        let by_load = catalog.tables.get(table).is_some_and(|table| table.schema.split_policy().by_load);
        let can_spread = by_load && servers > 1 && catalog.regions(table).count() < servers * BUSY_REGIONS_PER_SERVER;
        let due = |location: &RegionLocation| {
            let (id, activity) = (location.region.id, self.loads.of(location.region.id)?);
            let is_busy =
                can_spread && activity.busy_since.is_some_and(|since| since.elapsed() >= self.config.split_after);
            let is_free = || !tried.contains_key(&id) && self.selector.states.is_served(id);
            ((activity.bytes > limit || is_busy) && is_free()).then(|| (location.clone(), activity.bytes <= limit))
        };
        catalog.regions(table).filter_map(due).take(PLANS_PER_ROUND).collect()
    }

    fn due_merges(&self, table: &TableName) -> Vec<SplitOrMerge> {
        let catalog = self.selector.catalog.read();
        let limit = self.size_limit(&catalog, table, Switch::Merge);
        let Some(limit) = limit.filter(|_| !catalog.switched_off.contains(&Switch::Normalize)) else {
            return Vec::new();
        };
        let idle_bytes = |region: &RegionInfo| {
            let activity = self.loads.of(region.id)?;
            let is_idle = activity.idle_since?.elapsed() >= self.config.merge_after;
            (is_idle && self.selector.states.is_served(region.id)).then_some(activity.bytes)
        };
        let mut regions = catalog.regions(table).map(|location| &location.region).peekable();
        let mut merges = Vec::new();
        while let Some(left) = regions.next().filter(|_| merges.len() < PLANS_PER_ROUND) {
            let may_join = |right: &&RegionInfo| {
                let bytes = || idle_bytes(left).zip(idle_bytes(right));
                catalog.automatic.contains(&right.id)
                    && bytes().is_some_and(|(left, right)| left + right < limit / MERGE_SHARE)
            };
            if let Some(right) = regions.next_if(may_join) {
                merges.push(SplitOrMerge { parents: vec![left.clone(), right.clone()], cut: None });
            }
        }
        merges
    }
}
