//! Begins and ends a history, gives it new bases, lets it expire, and merges its small files.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use staffa_model::{ErrorKind, Result, TableInfo};

use super::FlushedHistory;
use crate::compaction::policy;
use crate::format::history::{ChangeFile, History};
use crate::format::manifest::Manifest;
use crate::query::changes::ChangeIterator;
use crate::region::Region;
use crate::region::state::Claim;

/// A history expires a base at a time, so it is kept longer than asked by at most this share.
const BASES_PER_PERIOD: i64 = 4;
const MIN_BASE_AGE_MS: i64 = 1000;
/// Change files below this size are merged, so that many small flushes do not make a long manifest.
const SMALL_FILE_BYTES: u64 = 8 << 20;
const FILES_TO_MERGE: usize = 8;

enum Job<'a> {
    AddBase,
    Expire { horizon_ms: i64 },
    Merge(&'a [ChangeFile]),
}

impl Region {
    /// Makes the manifest's history that of the table's schema. Not to be dropped half way.
    pub(in crate::region) async fn settle_history(&self) -> Result<()> {
        let (table, stored_id) = (self.table(), self.claim.lock().await.manifest.history_id());
        if stored_id == table.history_id {
            return self.note_schema(&mut *self.claim.lock().await, &table).await;
        }
        // The first base must have every write that was not recorded.
        self.flush_through_now().await?;
        let restart = |manifest: &mut Manifest| {
            manifest.history = table.history_id.map(|id| History { id, ..History::default() });
            self.add_base(manifest, &table);
        };
        self.commit_while_serving(&mut *self.claim.lock().await, restart).await?;
        self.context.held.note_release();
        Ok(())
    }

    /// Starts a base for a schema that is newer than the history's. It must precede any write under that schema.
    pub(in crate::region) async fn note_schema(&self, claim: &mut Claim, table: &TableInfo) -> Result<()> {
        let history = claim.manifest.history.as_ref().filter(|history| Some(history.id) == table.history_id);
        if history.is_some_and(|history| history.schema_version() < table.schema_version) {
            self.commit_while_serving(claim, |manifest| self.add_base(manifest, table)).await?;
        }
        Ok(())
    }

    fn add_base(&self, manifest: &mut Manifest, table: &TableInfo) {
        let base = manifest.base(table, &self.info.range, self.state.lock().history.tick(self.context.env().now_ms()));
        if let Some(history) = &mut manifest.history {
            history.add_base(base);
        }
    }

    /// A region that has closed may have given its manifest up.
    async fn commit_while_serving(&self, claim: &mut Claim, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        self.check_serving()?;
        self.commit(claim, change).await
    }

    /// Whether [`Self::maintain_history`] would find work.
    pub fn needs_history_maintenance(&self) -> bool {
        let flushed = self.state.lock().history.flushed.clone();
        flushed.is_some_and(|flushed| self.choose_job(&flushed).is_some())
    }

    /// Does one piece of that work.
    pub async fn maintain_history(self: &Arc<Self>) -> Result<()> {
        let region = self.clone();
        let work = async move {
            let Some(flushed) = region.state.lock().history.flushed.clone() else { return Ok(()) };
            let done = match region.choose_job(&flushed) {
                None => Ok(()),
                Some(Job::AddBase) => region.flush_and_add_base().await,
                Some(Job::Expire { horizon_ms }) => region.expire(horizon_ms).await,
                Some(Job::Merge(inputs)) => region.merge_changes(&flushed, inputs).await,
            };
            done.map_err(|error| error.context(format_args!("cannot maintain the history of {region}")))
        };
        self.context.run_to_end(work).await
    }

    /// How far back the history must reach, for its table's setting and for the peers. None until the master has said.
    fn kept_ms(&self, now_ms: i64) -> Option<i64> {
        let table = self.table();
        if !table.is_replicated {
            return table.schema.history_ms();
        }
        let since_ms = *self.context.peer_needs.lock().since_ms.get(&table.history_id?)?;
        Some((now_ms - since_ms).max(table.schema.history_ms().unwrap_or(0)))
    }

    fn choose_job<'a>(
        &self,
        FlushedHistory { history, is_based, replaced_ms, .. }: &'a FlushedHistory,
    ) -> Option<Job<'a>> {
        let now_ms = self.context.env().now_ms();
        let (kept_ms, newest) = (self.kept_ms(now_ms)?, history.bases.last()?);
        if replaced_ms.is_some_and(|replaced_ms| replaced_ms <= now_ms - kept_ms) {
            return Some(Job::Expire { horizon_ms: now_ms - kept_ms });
        }
        let has_changed = !is_based || self.applied.load(Ordering::Acquire) > newest.sequence;
        if has_changed && now_ms - newest.time_ms >= MIN_BASE_AGE_MS.max(kept_ms / BASES_PER_PERIOD) {
            return Some(Job::AddBase);
        }
        let can_merge = |ChangeFile { file, range, loaded_ms }: &ChangeFile| {
            file.bytes < SMALL_FILE_BYTES
                && file.max_sequence > newest.sequence
                && *range == self.info.range
                && loaded_ms.is_none()
        };
        let small = history.changes.rsplit(|changes| !can_merge(changes)).next()?;
        let sizes: Vec<_> = small.iter().map(|changes| changes.file.bytes).collect();
        policy::pick_minor(&sizes, FILES_TO_MERGE).map(|run| Job::Merge(&small[run]))
    }

    async fn flush_and_add_base(&self) -> Result<()> {
        self.flush_through_now().await?;
        // The schema is read under the claim, which an `alter` holds.
        let claim = &mut *self.claim.lock().await;
        self.commit_while_serving(claim, |manifest| self.add_base(manifest, &self.table())).await
    }

    async fn expire(&self, horizon_ms: i64) -> Result<()> {
        let expire = |manifest: &mut Manifest| manifest.history.iter_mut().for_each(|it| it.expire(horizon_ms));
        self.commit_while_serving(&mut *self.claim.lock().await, expire).await?;
        self.context.held.note_release();
        Ok(())
    }

    async fn merge_changes(&self, flushed: &FlushedHistory, inputs: &[ChangeFile]) -> Result<()> {
        let merge = async {
            let mut writer = self.new_change_file()?;
            for listed in inputs {
                let file = &flushed.files[&listed.file.id()];
                let mut changes = ChangeIterator::new(&self.context.queries.source, file, listed, 0);
                while let Some(change) = changes.next().await? {
                    writer.push(change.sequence, change.commit_ms, change.bytes).await?;
                }
            }
            writer.finish(&self.info.range).await
        };
        let merged = self.closing.run_until_cancelled(merge).await;
        let merged = merged.ok_or_else(|| ErrorKind::NotServing.error("it is closing"))??;
        let replace = |manifest: &mut Manifest| {
            let Some(History { changes, .. }) = &mut manifest.history else { return };
            if let Some(first) = changes.windows(inputs.len()).position(|run| run == inputs) {
                changes.splice(first..first + inputs.len(), merged.iter().map(|file| file.listed.clone()));
            }
        };
        self.commit_while_serving(&mut *self.claim.lock().await, replace).await
    }
}
