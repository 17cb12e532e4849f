//! Writing MemStores out as StoreFiles.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryStreamExt, stream};
use staffa_model::Result;
use tokio::time::Instant;

use super::state::{Cut, Frozen, Unflushed};
use super::{Region, history};
use crate::compaction::{CompactionMatcher, Depth, policy, rewrite};
use crate::memstore::iterator::MemStoreIterator;
use crate::query::Moment;
use crate::query::merge::{BlockIterator, MergeIterator};
use crate::storefile::StoreFile;

const SMALL_FLUSH_BYTES: usize = 8 << 20;
const SMALL_FILES_AT_ONCE: usize = 16;

/// What a region has not yet flushed.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    pub active_bytes: usize,
    /// In a flush that is running, or has failed.
    pub frozen_bytes: usize,
    pub oldest_sequence: Option<u64>,
    pub oldest_arrival: Option<Instant>,
}

impl Region {
    pub fn backlog(&self) -> Backlog {
        let state = self.state.lock();
        let frozen = state.frozen.as_ref().map(|frozen| &frozen.edits);
        let first = frozen.and_then(|edits| edits.first).or(state.active.first);
        Backlog {
            active_bytes: state.active.charge.bytes(),
            frozen_bytes: frozen.map_or(0, |edits| edits.charge.bytes()),
            oldest_sequence: first.map(|(sequence, _)| sequence),
            oldest_arrival: first.map(|(_, arrival)| arrival),
        }
    }

    /// Whether a flush is wanted because scans are quicker in files.
    pub fn scans_pay_for_flush(&self, backlog: &Backlog) -> bool {
        let read_cost = self.view.read().stores.iter().map(|store| store.active.read_cost()).sum();
        policy::scans_pay_for_flush(backlog.active_bytes as u64, read_cost)
    }

    /// Whether a flush is wanted to free the WALs of earlier owners, and none is committing.
    pub fn names_earlier_wals(&self) -> bool {
        self.claim.try_lock().is_ok_and(|claim| !claim.manifest.earlier_wals.is_empty())
    }

    /// Puts every edit so far in StoreFiles, and frees the WALs of earlier owners.
    pub async fn flush(self: &Arc<Self>) -> Result<()> {
        let region = self.clone();
        self.context.run_in_background(async move { region.flush_through_now().await }).await
    }

    /// As [`Self::flush`], for a region that keeps other regions' flushed edits in the WAL. It makes no other one due.
    pub async fn flush_to_trim(self: &Arc<Self>) -> Result<()> {
        let region = self.clone();
        self.context.run_in_background(async move { region.flush_backlog().await }).await
    }

    /// Not to be dropped half way.
    pub(super) async fn flush_through_now(&self) -> Result<()> {
        let last = self.backlog().oldest_sequence.map(|_| self.applied.load(Ordering::Acquire));
        self.flush_backlog().await?;
        self.context.last_flushed.fetch_max(last.unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }

    async fn flush_backlog(&self) -> Result<()> {
        let wanted = self.applied.load(Ordering::Acquire);
        let _turn = self.flushing.lock().await;
        while self.backlog().oldest_sequence.is_some_and(|oldest| oldest <= wanted) {
            let flushed = self.flush_once(true).await;
            *self.flush_failure.lock() = flushed.as_ref().err().cloned();
            self.context.note_room();
            flushed.map_err(|error| error.context(format_args!("cannot flush {self}")))?;
        }
        // The WALs that were replayed may have held nothing to flush.
        let mut claim = self.claim.lock().await;
        if !claim.manifest.earlier_wals.is_empty() {
            self.commit(&mut claim, |manifest| manifest.earlier_wals.clear()).await?;
            self.context.held.note_release();
        }
        Ok(())
    }

    /// Flushes what is frozen or, failing that, what is active. `has_replayed` says that no earlier WAL holds more.
    pub(super) async fn flush_once(&self, has_replayed: bool) -> Result<()> {
        let (context, cut) = (&*self.context, self.freeze());
        self.wait_until_durable(cut.sequence).await?;

        let moment = Moment { sequence: self.oldest_read_point(), now_ms: context.env().now_ms() };
        let ((files, purged_ms), changes) =
            futures::try_join!(self.write_frozen(moment, cut.clock_ms), self.write_frozen_changes())?;

        let mut claim = self.claim.lock().await;
        let frees_wals = has_replayed && !claim.manifest.earlier_wals.is_empty();
        self.commit(&mut claim, |manifest| {
            let changes = changes.as_ref().map(|changes| &changes.listed);
            history::add_files(manifest, (&self.table(), &self.info.range), &files, changes, cut.sequence);
            manifest.clock_ms = cut.clock_ms;
            (manifest.last_retry_ms, manifest.purged_ms) = (cut.last_retry_ms, manifest.purged_ms.max(purged_ms));
            if frees_wals {
                manifest.earlier_wals.clear();
            }
        })
        .await?;

        let flushed = {
            let state = &mut *self.state.lock();
            state.clock.note_purge(purged_ms);
            let view = self.change_view(state, |view| {
                view.stores.iter_mut().for_each(|store| store.frozen = None);
                view.replace_files(&[], &files);
            });
            (view, state.frozen.take())
        };
        drop(flushed);
        if frees_wals {
            context.held.note_release();
        }
        context.metrics.flushes.inc();
        context.metrics.flushed_bytes.inc_by(files.iter().map(|file| file.info.bytes).sum());
        Ok(())
    }

    /// The new files, and the highest timestamp that was purged.
    async fn write_frozen(&self, moment: Moment, clock_ms: i64) -> Result<(Vec<Arc<StoreFile>>, i64)> {
        let view = self.view();
        let mut writes = Vec::new();
        for store in &view.stores {
            let Some(frozen) = store.frozen.as_ref().filter(|frozen| !frozen.is_empty()) else { continue };
            let mut merge = MergeIterator::default();
            merge.add(BlockIterator::Memory(MemStoreIterator::new(frozen, None, None)));
            let mut matcher = CompactionMatcher::new(&store.family, Depth::Some, moment, clock_ms);
            writes.push(async move {
                rewrite(merge, &mut matcher, self.context.new_file(&self.info, &store.family)?)
                    .await
                    .map(|file| (file, matcher.purged_ms))
            });
        }
        // Small files go side by side, since a move waits for them; large ones would each take an upload's buffers.
        let at_once = if self.backlog().frozen_bytes < SMALL_FLUSH_BYTES { SMALL_FILES_AT_ONCE } else { 1 };
        let written: Vec<_> = stream::iter(writes).buffered(at_once).try_collect().await?;
        let purged_ms = written.iter().map(|(_, purged_ms)| *purged_ms).max().unwrap_or(0);
        Ok((written.into_iter().filter_map(|(file, _)| file).map(Arc::new).collect(), purged_ms))
    }

    /// Sets the active MemStores aside, unless a failed flush has left some there.
    fn freeze(&self) -> Cut {
        let state = &mut *self.state.lock();
        if let Some(frozen) = &state.frozen {
            return frozen.cut;
        }
        self.change_view(state, |view| {
            view.stores.iter_mut().for_each(|store| store.frozen = Some(std::mem::take(&mut store.active)));
        });
        let cut = Cut {
            sequence: self.applied.load(Ordering::Acquire),
            clock_ms: state.clock.highest_ms(),
            last_retry_ms: state.last_retry_ms,
        };
        let edits = std::mem::replace(&mut state.active, Unflushed::new(&self.context.memory));
        state.frozen = Some(Frozen { edits, cut });
        cut
    }
}
