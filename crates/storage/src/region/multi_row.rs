//! Applying a mutation of several rows. It is one WAL record with one sequence number, so it is atomic as a row's is.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::join_all;
use parking_lot::MutexGuard;
use staffa_model::{Durability, Error, MultiRowMutation, Mutation, Outcome, Printable, Result, Row};

use super::clock::Stamp;
use super::nonce::Lookup;
use super::plan::{WritePlan, reads};
use super::state::WriteState;
use super::write::Pending;
use super::{Region, nonce};
use crate::format::change_record::OldestVersion;
use crate::format::wal_record;
use crate::query::{Moment, View};
use crate::storefile::hash_row;

/// How many rows are read at once to warm the cache.
const PARALLEL_READS: usize = 64;

impl Region {
    /// Returns whether the conditions held. It is never answered before it is durable.
    pub async fn mutate_rows(&self, rows: &MultiRowMutation) -> Result<bool> {
        let (applied, pending) = self.apply_rows(rows).await?;
        self.acknowledge(pending).await.map(|()| applied)
    }

    async fn apply_rows(&self, rows: &MultiRowMutation) -> Result<(bool, Pending)> {
        rows.check(&self.view.read().table.schema.limits(self.context.queries.limits))?;
        self.check_row(rows.first_row())?;
        let mut by_row = BTreeMap::<&Bytes, Vec<&Mutation>>::new();
        rows.mutations.iter().for_each(|mutation| by_row.entry(&mutation.row).or_default().push(mutation));
        // The first row keeps the nonce.
        let mut keeper = Mutation::new(rows.first_row().to_vec());
        keeper.nonce = rows.nonce;
        keeper.durability = rows.mutations.iter().map(|it| it.durability).fold(Durability::Sync, Durability::strongest);
        let mut lookup = rows.nonce.map(|nonce| Lookup::new(&keeper.row, nonce.id));
        if let Some(answer) = self.earlier_answer(&keeper, lookup.as_mut(), false).await? {
            return Ok((answer.outcome.applied, answer.pending));
        }
        self.warm_cache(&by_row).await?;
        let hashes: Vec<u64> = by_row.keys().map(|row| hash_row(row) ^ self.info.id.0).collect();
        let lock = || self.context.row_locks.lock_all(hashes.iter().copied());
        let _rows = self.lock_with_room(lock, || rows.size_bytes()).await?;
        let (moment, view) = self.view_for_planning()?;
        if let Some(answer) = self.earlier_answer(&keeper, lookup.as_mut(), true).await? {
            return Ok((answer.outcome.applied, answer.pending));
        }
        // After the nonce, since a split can have parted the rows of a write that is being sent again.
        if let Some(outside) = by_row.keys().find(|row| !self.info.range.contains(row)) {
            let (first, outside) = (Printable(&keeper.row), Printable(outside));
            return Err(Error::invalid(format!(
                "rows '{first:.64}' and '{outside:.64}' are in different regions, so they cannot change atomically"
            )));
        }

        let plans = self.plan_rows(&view, &by_row, moment).await?;
        let (applied, schema) = (plans.is_some(), &view.table.schema);
        let needs_bucket = keeper.durability.in_table(schema.durability()) == Durability::Bucket;
        // Only a retry's failed check needs remembering: its first attempt may yet arrive.
        if !applied && rows.nonce.is_none_or(|nonce| nonce.first_attempt) {
            return Ok((false, Pending { sequence: moment.sequence, needs_bucket, answer_at: None }));
        }
        let plans = plans.unwrap_or_default();
        let mut oldest_versions = Vec::new();
        for (row, plan) in &plans {
            oldest_versions.extend(self.oldest_versions(&view, row, plan).await?);
        }
        let (mut state, stamps) = self.stamp_rows(&view, &plans, moment).await?;
        let remembered = rows.nonce.map(|nonce| {
            let outcome = Outcome::new(applied, Row::default());
            (nonce.id.to_be_bytes(), nonce::encode_answer(&keeper, &outcome, schema, self.context.cluster_version()))
        });
        let mut edits: Vec<_> = plans.iter().zip(&stamps).flat_map(|((_, plan), stamp)| plan.edits(stamp.ms)).collect();
        edits.extend(oldest_versions.iter().map(OldestVersion::note));
        let origins = rows.mutations.iter().find_map(|mutation| wal_record::encode_origins(&mutation.origins));
        edits.extend(origins.as_ref().map(|origins| nonce::edit(&keeper.row, &[], moment.now_ms, origins)));
        edits.extend(remembered.as_ref().map(|(id, answer)| nonce::edit(&keeper.row, id, moment.now_ms, answer)));
        let sequence = self.log_and_insert(&mut state, &edits);
        plans.iter().for_each(|(_, plan)| state.clock.note(&plan.request, sequence));
        let answer_at = stamps.iter().filter_map(|stamp| stamp.answer_at).max();
        Ok((applied, Pending { sequence, needs_bucket, answer_at }))
    }

    /// Row locks are shared with other regions, so many must not be held while rows come from the bucket one by one.
    async fn warm_cache(&self, by_row: &BTreeMap<&Bytes, Vec<&Mutation>>) -> Result<()> {
        let ((moment, view), queries) = (self.view_for_planning()?, &self.context.queries);
        let read_rows: Vec<_> = by_row.iter().filter(|(_, mutations)| mutations.iter().copied().any(reads)).collect();
        for rows in read_rows.chunks(PARALLEL_READS) {
            let mut plans = Vec::new();
            for (row, mutations) in rows {
                plans.push(WritePlan::join(queries, &view, row, mutations.iter().copied(), moment));
            }
            // The plans that count are made under the locks, and meet any error again.
            join_all(plans).await;
        }
        Ok(())
    }

    /// None if a condition does not hold.
    async fn plan_rows<'a>(
        &'a self,
        view: &'a View,
        by_row: &'a BTreeMap<&'a Bytes, Vec<&'a Mutation>>,
        moment: Moment,
    ) -> Result<Option<Vec<(&'a Bytes, WritePlan<'a>)>>> {
        let (queries, mut plans, mut grown_bytes) = (&self.context.queries, Vec::with_capacity(by_row.len()), 0);
        for (&row, mutations) in by_row {
            let mut plan = WritePlan::join(queries, view, row, mutations.iter().copied(), moment).await?;
            if !plan.applies {
                return Ok(None);
            }
            grown_bytes += plan.grown_bytes;
            if grown_bytes > queries.limits.max_request_bytes {
                return Err(Error::too_large(
                    "what the mutations write",
                    grown_bytes,
                    queries.limits.max_request_bytes,
                ));
            }
            plan.request.row_hash = hash_row(row);
            plans.push((row, plan));
        }
        Ok(Some(plans))
    }

    /// Each row's own timestamp, with the lock under which the write must be made.
    async fn stamp_rows(
        &self,
        view: &View,
        plans: &[(&Bytes, WritePlan<'_>)],
        planned: Moment,
    ) -> Result<(MutexGuard<'_, WriteState>, Vec<Stamp>)> {
        // The rows are locked, so what is learnt of them stays true even if the clock forgets it.
        let mut learnt = Vec::new();
        loop {
            let mut unknown = Vec::new();
            {
                let mut state = self.state.lock();
                self.check_plan(&state, planned)?;
                learnt.iter().for_each(|&(row_hash, ms)| state.clock.learn(row_hash, ms));
                let now_ms = self.context.env().now_ms();
                for (row, plan) in plans {
                    let times = state.clock.unknown_times(&plan.request, now_ms);
                    unknown.extend(times.map(|times| (*row, plan.request.row_hash, times)));
                }
                if unknown.is_empty() {
                    let acknowledged = self.context.wal.acknowledged();
                    let stamps = plans.iter().map(|(_, plan)| state.clock.stamp(&plan.request, now_ms, acknowledged));
                    let stamps = stamps.collect();
                    return Ok((state, stamps));
                }
            }
            for (row, row_hash, times) in unknown {
                learnt.push((row_hash, self.last_timestamp(view, row, times).await?));
            }
        }
    }
}
