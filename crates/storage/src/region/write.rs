//! Applying a mutation: lock the row, plan its cells, then log and insert them in one step.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use parking_lot::MutexGuard;
use staffa_model::{Durability, Error, ErrorKind, Mutation, Outcome, Result, TimeRange};
use tokio::time::{Instant, sleep_until};

use super::clock::{Stamp, StampRequest};
use super::nonce::Lookup;
use super::plan::WritePlan;
use super::state::WriteState;
use super::write_stall::WriteStall;
use super::{Region, history, nonce};
use crate::format::change_record::OldestVersion;
use crate::format::entry::{Key, NONCE_FAMILY};
use crate::format::file_ref::FileRef;
use crate::format::wal_record::{self, Edit};
use crate::query::{self, Moment, ScanTarget, View};
use crate::storefile::hash_row;

/// A write that is in memory and on its way to the WAL.
#[must_use]
pub struct Applied {
    pub outcome: Outcome,
    /// The outcome may be given once [`Region::acknowledge`] returns for this.
    pub pending: Pending,
}

/// What a write's answer waits for.
#[derive(Clone, Copy)]
pub struct Pending {
    pub(super) sequence: u64,
    pub(super) needs_bucket: bool,
    pub(super) answer_at: Option<Instant>,
}

impl Applied {
    /// An answer that rests on the edits up to `sequence`, and adds none.
    fn unchanged(outcome: Outcome, sequence: u64, durability: Durability) -> Self {
        Self { outcome, pending: Pending { sequence, needs_bucket: durability == Durability::Bucket, answer_at: None } }
    }
}

impl Region {
    pub async fn mutate(&self, mutation: &Mutation) -> Result<Outcome> {
        let Applied { outcome, pending } = self.apply(mutation).await?;
        self.acknowledge(pending).await.map(|()| outcome)
    }

    /// The second half of [`Self::mutate`].
    pub async fn acknowledge(&self, Pending { sequence, needs_bucket, answer_at }: Pending) -> Result<()> {
        self.wait_for_wal(sequence, needs_bucket).await?;
        if let Some(answer_at) = answer_at.filter(|&at| at > Instant::now()) {
            Box::pin(sleep_until(answer_at)).await;
        }
        Ok(())
    }

    /// The first half of [`Self::mutate`], so that the writes of a batch can share one wait.
    pub async fn apply(&self, mutation: &Mutation) -> Result<Applied> {
        mutation.check(&self.view.read().table.schema.limits(self.context.queries.limits))?;
        self.check_row(&mutation.row)?;
        let row_hash = hash_row(&mutation.row);
        let mut lookup = mutation.nonce.map(|nonce| Lookup::new(&mutation.row, nonce.id));
        if let Some(answer) = self.earlier_answer(mutation, lookup.as_mut(), false).await? {
            return Ok(answer);
        }
        let lock = || self.context.row_locks.lock(row_hash ^ self.info.id.0);
        let _row = self.lock_with_room(lock, || mutation.size_bytes()).await?;
        let (moment, view) = self.view_for_planning()?;
        let schema = &view.table.schema;
        let durability = mutation.durability.in_table(schema.durability());
        if let Some(answer) = self.earlier_answer(mutation, lookup.as_mut(), true).await? {
            return Ok(answer);
        }
        let plan = WritePlan::make(&self.context.queries, &view, mutation, moment).await?;
        // Only a retry's failed check needs remembering: its first attempt may yet arrive.
        if !plan.applies && mutation.nonce.is_none_or(|nonce| nonce.first_attempt) {
            return Ok(Applied::unchanged(Outcome::new(false, Default::default()), moment.sequence, durability));
        }

        let oldest_versions = self.oldest_versions(&view, &mutation.row, &plan).await?;
        let mut request = plan.request;
        request.row_hash = row_hash;
        let (mut state, Stamp { ms: server_ms, answer_at }) =
            self.stamp(&view, &mutation.row, &request, moment).await?;
        let outcome = Outcome::new(plan.applies, plan.answer(server_ms));
        let remembered = mutation.nonce.map(|nonce| {
            (nonce.id.to_be_bytes(), nonce::encode_answer(mutation, &outcome, schema, self.context.cluster_version()))
        });
        let (origins, mut edits) = (wal_record::encode_origins(&mutation.origins), plan.edits(server_ms));
        edits.extend(oldest_versions.iter().map(OldestVersion::note));
        edits.extend(origins.as_ref().map(|origins| nonce::edit(&mutation.row, &[], server_ms, origins)));
        edits.extend(remembered.as_ref().map(|(id, answer)| nonce::edit(&mutation.row, id, server_ms, answer)));
        let mut sequence = self.log_and_insert(&mut state, &edits);

        if durability == Durability::Async && !plan.has_read {
            self.answered_early.store(sequence, Ordering::Release);
            sequence = 0;
        }
        state.clock.note(&request, sequence);
        Ok(Applied {
            outcome,
            pending: Pending { sequence, needs_bucket: durability == Durability::Bucket, answer_at },
        })
    }

    /// What the table's history needs to know of a write that deletes single versions.
    pub(super) async fn oldest_versions<'a>(
        &self,
        view: &View,
        row: &'a [u8],
        plan: &WritePlan<'_>,
    ) -> Result<Vec<OldestVersion<'a>>> {
        if view.table.history_id.is_none() || !plan.deletes_versions() {
            return Ok(Vec::new());
        }
        Box::pin(history::oldest_versions(&self.context.queries, view, row, plan.edits(i64::MAX))).await
    }

    /// Room is judged under the lock, or all the writes that queued for a hot row would get in.
    pub(super) async fn lock_with_room<F: Future>(
        &self,
        lock: impl Fn() -> F,
        bytes: impl Fn() -> usize,
    ) -> Result<F::Output> {
        let mut allowed = WriteStall::None;
        loop {
            let locked = lock().await;
            if self.stall().0 <= allowed {
                return Ok(locked);
            }
            drop(locked);
            allowed = Box::pin(self.wait_for_room(bytes())).await?;
        }
    }

    /// The rows' earlier writes are seen here though they may be unacknowledged; the answer waits for them.
    ///
    /// The view is taken second, so it has every bulk load up to the moment.
    pub(super) fn view_for_planning(&self) -> Result<(Moment, Arc<View>)> {
        let moment = Moment { sequence: self.applied.load(Ordering::Acquire), now_ms: self.context.env().now_ms() };
        Ok((moment, self.writable_view()?))
    }

    /// Whether a write that was planned at `moment` can still be made.
    pub(super) fn check_plan(&self, state: &WriteState, moment: Moment) -> Result<()> {
        self.check_serving()?;
        if self.is_attaching.load(Ordering::Acquire) || state.attached_sequence > moment.sequence {
            return Err(ErrorKind::Busy.error(format!("a bulk load into {self} has overtaken the write")));
        }
        Ok(())
    }

    pub(super) fn writable_view(&self) -> Result<Arc<View>> {
        self.context.wal.health()?;
        let view = self.serving_view()?;
        if view.table.schema.is_read_only() {
            return Err(ErrorKind::ReadOnly.error(format!("table {} is read-only", self.info.table)));
        }
        Ok(view)
    }

    /// Applies plain puts and deletes, one mutation to a row, all or none.
    ///
    /// It takes no row locks and never waits for memory, which suits meta alone: nothing else writes there.
    pub async fn write_meta(&self, mutations: &[Mutation]) -> Result<()> {
        self.context.wal.health()?;
        let view = self.serving_view()?;
        let moment = Moment { sequence: self.applied.load(Ordering::Acquire), now_ms: self.context.env().now_ms() };
        let mut plans = Vec::with_capacity(mutations.len());
        for mutation in mutations {
            self.check_row(&mutation.row)?;
            plans.push(WritePlan::make(&self.context.queries, &view, mutation, moment).await?);
        }
        if !self.is_meta() || plans.iter().any(|plan| plan.has_read) {
            return Err(Error::invalid("only plain puts and deletes to meta can do without row locks"));
        }
        let sequence = {
            let mut state = self.state.lock();
            self.check_serving()?;
            let server_ms = state.clock.stamp_all_rows(self.context.env().now_ms());
            let edits: Vec<_> = plans.iter().flat_map(|plan| plan.edits(server_ms)).collect();
            self.log_and_insert(&mut state, &edits)
        };
        self.wait_until_durable(sequence).await
    }

    /// A write's timestamp, with the lock under which the write must be made.
    async fn stamp(
        &self,
        view: &View,
        row: &Bytes,
        request: &StampRequest,
        planned: Moment,
    ) -> Result<(MutexGuard<'_, WriteState>, Stamp)> {
        let mut last_ms = None;
        loop {
            let times = {
                let mut state = self.state.lock();
                self.check_plan(&state, planned)?;
                last_ms.into_iter().for_each(|ms| state.clock.learn(request.row_hash, ms));
                // Read under the lock, or a write that raced with a later one would take the clock to have stepped back.
                let now_ms = self.context.env().now_ms();
                match state.clock.unknown_times(request, now_ms) {
                    Some(times) => times,
                    None => {
                        let stamp = state.clock.stamp(request, now_ms, self.context.wal.acknowledged());
                        return Ok((state, stamp));
                    }
                }
            };
            last_ms = Some(Box::pin(self.last_timestamp(view, row, times)).await?);
        }
    }

    /// The row's highest timestamp among `times`, or one below them.
    pub(super) async fn last_timestamp(&self, view: &View, row: &[u8], times: TimeRange) -> Result<i64> {
        let matters = |file: &FileRef| file.max_timestamp >= times.min();
        let within = |key: Key<'_>| Some(key.timestamp).filter(|ms| (times.min()..times.max()).contains(ms));
        let found = query::highest_in_row(&self.context.queries, view, row, matters, within).await?;
        Ok(found.unwrap_or(times.min() - 1))
    }

    pub(super) fn log_and_insert(&self, state: &mut WriteState, edits: &[Edit<'_>]) -> u64 {
        let noted = self.with_commit_note(state, edits);
        let logged = noted.as_deref().unwrap_or(edits);
        let sequence = self.context.wal.append(self.info.id, state.clock.highest_ms(), logged);
        self.insert(state, sequence, logged);
        let row = edits.first().map_or(&[][..], |edit| edit.entry.key.row);
        let cells = || edits.iter().filter(|edit| edit.family != NONCE_FAMILY).map(|edit| &edit.entry);
        let bytes = || row.len() + cells().map(|cell| cell.key.qualifier.len() + cell.value.len()).sum::<usize>();
        self.heat.writes.note(self.count_request(&self.writes, row), row, bytes);
        sequence
    }

    pub(super) fn insert(&self, state: &mut WriteState, sequence: u64, edits: &[Edit<'_>]) {
        let grown = self.view.read().insert(sequence, edits);
        let grown = grown + self.record(state, sequence, edits);
        state.last_retry_ms = state.last_retry_ms.max(nonce::retry_ms(edits));
        state.active.add(sequence, grown);
        self.applied.store(sequence, Ordering::Release);
    }

    /// The answer that the mutation's nonce has had. Until the row `is_locked`, only files are searched.
    pub(super) async fn earlier_answer(
        &self,
        mutation: &Mutation,
        lookup: Option<&mut Lookup<'_>>,
        is_locked: bool,
    ) -> Result<Option<Applied>> {
        let may_repeat = |now_ms: i64| {
            self.context.retried_nonces.may_repeat(mutation, now_ms)
                || now_ms as u64 <= self.inherited_nonces_until_ms.load(Ordering::Relaxed)
        };
        let Some(lookup) = lookup.filter(|_| may_repeat(self.context.env().now_ms())) else { return Ok(None) };
        let find = async {
            let view = self.serving_view()?;
            let Some(answer) = lookup.find(&self.context.queries, &view, is_locked).await? else { return Ok(None) };
            let outcome = nonce::decode_answer(&self.context.queries, &view, &mutation.row, &answer).await?;
            let durability = mutation.durability.in_table(view.table.schema.durability());
            Ok(Some(Applied::unchanged(outcome, self.applied.load(Ordering::Acquire), durability)))
        };
        Box::pin(find).await
    }
}
