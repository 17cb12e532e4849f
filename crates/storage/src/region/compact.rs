//! Merging a family's StoreFiles.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use staffa_model::{ErrorKind, Family, FileId, KeepDeletedCells, Result};

use super::{Region, history};
use crate::compaction::{Candidates, CompactionMatcher, Depth, policy, rewrite};
use crate::format::counts::Counts;
use crate::format::entry::NONCE_FAMILY;
use crate::query::Store;
use crate::query::merge::{BlockIterator, MergeIterator};
use crate::query::{Moment, ScanTarget};
use crate::storefile::{FileIterator, ReadOptions, StoreFile};

/// As in HBase, a minor compaction that a user asks for takes at least this many files.
const MIN_FILES_ON_REQUEST: usize = 3;
/// The least time between two compactions that only a store's markers call for.
const MARKER_COMPACTION_REST: Duration = Duration::from_secs(10);

/// Which files a compaction takes. One that takes all of a family's is a major one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compaction {
    /// Whatever is due: expired files, files past `threshold` or that slow readers, families that are dense with markers, and those that
    /// have had no major compaction for `major_period`.
    Due { threshold: usize, major_period: Option<Duration> },
    /// Files of like size, in one family or all.
    Minor { family: Option<Bytes> },
    /// Every file, in one family or all. It drops markers with what they hide.
    Major { family: Option<Bytes> },
}

impl Compaction {
    pub fn is_major(&self) -> bool {
        matches!(self, Self::Major { .. })
    }
}

enum Job<'a> {
    Drop(Vec<Arc<StoreFile>>),
    Minor(&'a [Arc<StoreFile>]),
    Major,
    /// A major compaction that flushes first, since the markers may still be in memory.
    DropMarkers,
}

impl<'a> Job<'a> {
    fn merge(store: &'a Store, files: std::ops::Range<usize>) -> Self {
        if files.len() == store.files.len() { Self::Major } else { Self::Minor(&store.files[files]) }
    }
}

impl Region {
    /// Whether [`Self::compact`] would find work.
    pub fn can_compact(&self, compaction: &Compaction) -> bool {
        let view = self.view();
        view.stores.iter().any(|store| self.choose(store, compaction).is_some())
    }

    /// Compacts each family at most once.
    pub async fn compact(self: &Arc<Self>, compaction: Compaction) -> Result<()> {
        if let Compaction::Minor { family: Some(family) } | Compaction::Major { family: Some(family) } = &compaction {
            self.table().schema.family(family)?;
        }
        let region = self.clone();
        let work = async move {
            let _turn = region.compacting.lock().await;
            region.is_compacting_major.store(compaction.is_major(), Ordering::Relaxed);
            let done = region.compact_stores(&compaction).await;
            region.is_compacting_major.store(false, Ordering::Relaxed);
            region.extra_files.store(0, Ordering::Relaxed);
            region.context.note_room();
            done.map_err(|error| error.context(format_args!("cannot compact {region}")))
        };
        self.context.run_in_background(work).await
    }

    /// The most files that any family has in one window of time, where they are to be merged.
    pub fn mergeable_files(&self) -> usize {
        let (view, now_ms) = (self.view(), self.context.env().now_ms());
        view.stores.iter().map(|store| Candidates::new(&view.table, store, now_ms).mergeable()).max().unwrap_or(0)
    }

    async fn compact_stores(&self, compaction: &Compaction) -> Result<()> {
        let families: Vec<_> = self.view().stores.iter().map(|store| store.family.id()).collect();
        for family in families {
            let Some(store) = self.serving_view()?.store(family).cloned() else { continue };
            match self.choose(&store, compaction) {
                None => {}
                Some(Job::Drop(expired)) => {
                    let newest_ms = expired.iter().map(|file| file.info.max_timestamp).max().unwrap_or(0);
                    let purged_ms =
                        if family == NONCE_FAMILY { 0 } else { newest_ms.min(self.state.lock().clock.highest_ms()) };
                    self.swap_files(&expired, None, purged_ms).await?;
                }
                Some(Job::Minor(inputs)) => {
                    let inputs = inputs.to_vec();
                    self.merge_files(store.into_family(), &inputs, Depth::Some).await?;
                }
                Some(Job::Major) => self.merge_all_files(store).await?,
                Some(Job::DropMarkers) => {
                    drop(store);
                    self.flush_through_now().await?;
                    let Some(store) = self.serving_view()?.store(family).cloned() else { continue };
                    self.merge_all_files(store).await?;
                }
            }
        }
        Ok(())
    }

    async fn merge_all_files(&self, store: Store) -> Result<()> {
        store.marker_cost.reset();
        let inputs = store.files.clone();
        let Some(min_put_timestamp) = inputs.iter().map(|file| file.info.min_put_timestamp).min() else {
            return Ok(());
        };
        let keep_markers_from_ms = self.keep_markers_from_ms(&store.family);
        self.merge_files(store.into_family(), &inputs, Depth::All { min_put_timestamp, keep_markers_from_ms }).await
    }

    /// As the family's setting says. Without one, a replicated family keeps them for as long as a peer's put can be late.
    fn keep_markers_from_ms(&self, family: &Family) -> Option<i64> {
        let table = self.table();
        let for_peers =
            || Some(self.context.peer_needs.lock().keep_markers_ms).filter(|&ms| ms > 0).unwrap_or(i64::MAX);
        let own_ms = table.schema.compaction_settings(family).keep_markers_ms;
        let kept_ms = own_ms.or_else(|| (table.is_replicated && family.is_replicated()).then(for_peers))?;
        Some(self.context.env().now_ms().saturating_sub(kept_ms))
    }

    fn has_costly_markers(&self, store: &Store) -> bool {
        let (markers_read, rested) = store.marker_cost.get();
        if rested < MARKER_COMPACTION_REST || store.family.keep_deleted_cells() != KeepDeletedCells::False {
            return false;
        }
        let kept_from_ms = self.keep_markers_from_ms(&store.family);
        let droppable = |counts, are_droppable: bool| match are_droppable {
            true => counts,
            false => Counts { markers: 0, family_markers: 0, ..counts },
        };
        // Markers that a major compaction has kept would be kept again.
        let of_file = |file: &Arc<StoreFile>| {
            let is_old = kept_from_ms.is_none_or(|from_ms| file.info.max_timestamp < from_ms);
            droppable(file.info.visible_counts(), file.info.swept_under_schema == 0 && is_old)
        };
        let in_memory = store.memstores().map(|memstore| droppable(memstore.counts(), kept_from_ms.is_none()));
        let counts = in_memory.chain(store.files.iter().map(of_file));
        let markers_read = if kept_from_ms.is_none() { markers_read } else { 0 };
        policy::has_costly_markers(counts.fold(Counts::default(), |sum, counts| sum + counts), markers_read)
            && store.files.last().is_none_or(|file| file.info.max_sequence <= self.oldest_read_point())
    }

    fn choose<'a>(&self, store: &'a Store, compaction: &Compaction) -> Option<Job<'a>> {
        let (table, family, now_ms) = (self.table(), &*store.family, self.context.env().now_ms());
        let (is_nonces, candidates) = (family.id() == NONCE_FAMILY, Candidates::new(&table, store, now_ms));
        let is_named = |name: &Option<Bytes>| !is_nonces && name.as_ref().is_none_or(|name| name == family.name());
        let merge = |files| Job::merge(store, files);
        match compaction {
            Compaction::Major { family } => is_named(family).then_some(Job::Major),
            Compaction::Minor { family } => {
                candidates.on_request(MIN_FILES_ON_REQUEST).filter(|_| is_named(family)).map(merge)
            }
            Compaction::Due { .. } if !table.schema.is_compaction_enabled() && !is_nonces => None,
            Compaction::Due { .. } if self.has_costly_markers(store) => Some(Job::DropMarkers),
            Compaction::Due { threshold, major_period } => {
                let expired = store.files.iter().filter(|file| policy::has_expired(&file.info, family, now_ms));
                if expired.clone().next().is_some() {
                    Some(Job::Drop(expired.cloned().collect()))
                } else if candidates.is_major_due(*major_period) {
                    Some(Job::Major)
                } else {
                    candidates.due(*threshold).map(merge)
                }
            }
        }
    }

    async fn merge_files(&self, family: Arc<Family>, inputs: &[Arc<StoreFile>], depth: Depth) -> Result<()> {
        let context = &*self.context;
        let mut merge = MergeIterator::default();
        for file in inputs {
            merge.add(BlockIterator::File(FileIterator::new(&context.queries.source, file, ReadOptions::UNCACHED)));
        }
        // The family's settings were read earlier, so a later schema version must not be claimed for them.
        let view = self.view();
        let is_current = view.store(family.id()).is_some_and(|now| now.family == family);
        let schema_version = if is_current { view.table.schema_version } else { 0 };
        drop(view);

        let moment = Moment { sequence: self.oldest_read_point(), now_ms: context.env().now_ms() };
        let mut matcher = CompactionMatcher::new(&family, depth, moment, self.state.lock().clock.highest_ms());
        let writer = context.new_file(&self.info, &family)?;
        let merged = self.closing.run_until_cancelled(rewrite(merge, &mut matcher, writer)).await;
        let mut output = merged.ok_or_else(|| ErrorKind::NotServing.error("it is closing"))??;
        if let Some(StoreFile { info, .. }) = &mut output {
            info.is_major = depth != Depth::Some;
            if depth == Depth::Some {
                info.unswept_since_ms = inputs.iter().map(|file| file.info.unswept_since_ms).min().unwrap_or(0);
            } else if !matcher.has_spared_cells {
                info.swept_under_schema = schema_version;
            }
            context.metrics.compacted_bytes.inc_by(info.bytes);
        }
        context.metrics.compactions.inc();
        self.swap_files(inputs, output.map(Arc::new), matcher.purged_ms).await
    }

    async fn swap_files(
        &self,
        inputs: &[Arc<StoreFile>],
        output: Option<Arc<StoreFile>>,
        purged_ms: i64,
    ) -> Result<()> {
        let gone: Vec<FileId> = inputs.iter().map(|file| file.info.id()).collect();
        let mut claim = self.claim.lock().await;
        self.commit(&mut claim, |manifest| {
            // After a merge, a region can see one file through two ranges.
            manifest.files.retain(|file| inputs.iter().all(|input| input.info != *file));
            manifest.files.extend(output.iter().map(|file| file.info.clone()));
            manifest.purged_ms = manifest.purged_ms.max(purged_ms);
            let output = output.as_ref().map(|file| &file.info);
            if output.is_none_or(|file| file.is_major) {
                history::note_purge(manifest, (&self.table(), &self.info.range), inputs, output);
            }
        })
        .await?;
        self.state.lock().clock.note_purge(purged_ms);
        self.change_view(&mut self.state.lock(), |view| view.replace_files(inputs, output.as_slice()));
        if inputs.iter().all(|file| file.info.splits == 0) {
            self.context.queries.source.cache.forget(&gone);
        }
        Ok(())
    }
}
