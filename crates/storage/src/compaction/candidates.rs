//! A store's files, as the policies see them.

use std::ops::Range;
use std::time::Duration;

use staffa_model::{CompactionPolicy, CompactionSettings, TableInfo};

use super::policy;
use super::windows::windows;
use crate::format::entry::NONCE_FAMILY;
use crate::query::Store;

pub struct Candidates<'a> {
    store: &'a Store,
    schema_version: u64,
    settings: CompactionSettings,
    policy: CompactionPolicy,
    now_ms: i64,
}

impl<'a> Candidates<'a> {
    pub fn new(table: &TableInfo, store: &'a Store, now_ms: i64) -> Self {
        let family = &*store.family;
        let settings = match family.id() {
            NONCE_FAMILY => CompactionSettings::default(),
            _ => table.schema.compaction_settings(family),
        };
        let policy = match settings.policy() {
            // Nothing would ever expire, and the files would pile up.
            CompactionPolicy::Fifo if family.ttl_ms().is_none() || family.min_versions() > 0 => {
                CompactionPolicy::SizeTiered
            }
            policy => policy,
        };
        Self { store, schema_version: table.schema_version, settings, policy, now_ms }
    }

    /// The most files that one window has, where they are to be merged.
    pub fn mergeable(&self) -> usize {
        match self.policy {
            CompactionPolicy::Fifo => 0,
            _ => self.windows().iter().map(Range::len).max().unwrap_or(0),
        }
    }

    /// `period` is the server's.
    pub fn is_major_due(&self, period: Option<Duration>) -> bool {
        let period = self.settings.major_period.map_or(period, |own| Some(own).filter(|own| !own.is_zero()));
        let Some(period) = period else { return false };
        let (due_ms, family) = (self.now_ms.saturating_sub_unsigned(period.as_millis() as u64), &*self.store.family);
        let files = || self.store.files.iter().map(|file| &file.info);
        files().any(|file| file.unswept_since_ms <= due_ms)
            && policy::may_hold_garbage(&files().collect::<Vec<_>>(), family, self.schema_version, self.now_ms)
            && (self.policy == CompactionPolicy::SizeTiered
                || files().any(|file| policy::has_overdue_garbage(file, family, due_ms)))
    }

    /// The files to merge when a user asks for a minor compaction.
    pub fn on_request(&self, threshold: usize) -> Option<Range<usize>> {
        match self.policy {
            CompactionPolicy::SizeTiered => policy::pick_minor(&self.sizes(), threshold),
            _ => self.in_newest_window(|_, sizes| policy::pick_minor(sizes, threshold)),
        }
    }

    /// The files to merge unasked. `threshold` is the server's.
    pub fn due(&self, threshold: usize) -> Option<Range<usize>> {
        let threshold = self.settings.threshold.unwrap_or(threshold).max(2);
        self.in_newest_window(|window, sizes| {
            let files = &self.store.files[window];
            let for_reads = || policy::pick_for_reads(sizes, &Vec::from_iter(files.iter().map(|it| it.read_cost())));
            let shared = || {
                let is_due = |at: &usize| {
                    policy::is_worth_unsharing(&files[*at].info, sizes[*at], &self.store.family, self.policy)
                };
                let mut due = (0..files.len()).filter(is_due).filter(|_| self.store.family.id() != NONCE_FAMILY);
                due.next().map(|first| first..due.next_back().unwrap_or(first) + 1)
            };
            match (self.policy, self.settings.threshold) {
                (CompactionPolicy::Fifo, _) => policy::pick_cheap(sizes, threshold),
                (_, Some(_)) => policy::pick_minor(sizes, threshold).or_else(shared),
                (_, None) => for_reads()
                    .or_else(|| policy::pick_cheap(sizes, threshold))
                    .or_else(|| policy::pick_wide(sizes, threshold))
                    .or_else(shared),
            }
        })
    }

    /// What `pick` takes of the newest window in which it takes anything.
    fn in_newest_window(&self, pick: impl Fn(Range<usize>, &[u64]) -> Option<Range<usize>>) -> Option<Range<usize>> {
        let sizes = self.sizes();
        self.windows().into_iter().rev().find_map(|window| {
            pick(window.clone(), &sizes[window.clone()]).map(|run| window.start + run.start..window.start + run.end)
        })
    }

    fn sizes(&self) -> Vec<u64> {
        self.store.files.iter().map(|file| file.visible_bytes()).collect()
    }

    fn windows(&self) -> Vec<Range<usize>> {
        let newest_ms: Vec<i64> = self.store.files.iter().map(|file| file.info.max_timestamp).collect();
        windows(&newest_ms, &self.store.family, self.policy, self.now_ms)
    }
}
