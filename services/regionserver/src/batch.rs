//! A batch: its writes share one wait for the WAL, and neighbouring items that read different rows run side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use staffa_model::{Edit, Error, ErrorKind, MAX_BATCH_ITEMS, Operation, Outcome, Result, RowTarget, TableName};
use staffa_storage::{Pending, Region};

use crate::RegionServer;

/// Once the answer is this large, the remaining items are to be sent again.
const ANSWER_BYTES: usize = 8 << 20;
/// How many items run at once, and how many of them may be gets or appends, whose answers can be large.
const PARALLEL_ITEMS: usize = 256;
const PARALLEL_ROWS: usize = 16;
/// While rows are this large they are read one at a time, so that little is read past a full answer.
const LARGE_ROW_BYTES: usize = 256 << 10;

/// An item's outcome and, for a write, its region and what it waits for.
type Ran = Result<(Outcome, Option<(Arc<Region>, Pending)>)>;

struct Batch<'a> {
    server: &'a RegionServer,
    table: &'a TableName,
    results: Vec<Result<Outcome>>,
    answer_bytes: usize,
    /// The writes that are not known to be durable: each one's place and region, and what it waits for.
    unconfirmed: Vec<(usize, Arc<Region>, Pending)>,
    /// Their rows, if the batch has gets, which see only durable writes.
    unconfirmed_rows: Option<BTreeSet<&'a [u8]>>,
    /// Rows with an item that will be sent again. Their later items must not run before it.
    held_rows: BTreeMap<&'a [u8], Error>,
}

pub async fn run(server: &RegionServer, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
    if items.len() > MAX_BATCH_ITEMS {
        let problem = format!("a batch of {} items is too large; the limit is {MAX_BATCH_ITEMS}", items.len());
        return Err(ErrorKind::TooLarge.error(problem));
    }

    let (results, unconfirmed_rows) = (Vec::with_capacity(items.len()), items.iter().any(is_get).then(BTreeSet::new));
    let (answer_bytes, unconfirmed, held_rows) = Default::default();
    let mut batch = Batch { server, table, results, answer_bytes, unconfirmed, unconfirmed_rows, held_rows };
    let mut rows_at_once = 1;
    while batch.answer_bytes < ANSWER_BYTES {
        match &items[batch.results.len()..] {
            [] => break,
            [item, ..] if !may_read(item) => {
                let ran = batch.run_item(item).await;
                batch.push(item, ran);
            }
            [item, ..] if batch.must_confirm_before(item) => batch.confirm(items).await,
            rest => {
                let (group, before) = (batch.independent(rest, rows_at_once), batch.answer_bytes);
                for (item, ran) in group.iter().zip(join_all(group.iter().map(|item| batch.run_item(item))).await) {
                    batch.push(item, ran);
                }
                let are_large = batch.answer_bytes - before > LARGE_ROW_BYTES * rows_at_once;
                rows_at_once = if are_large { 1 } else { PARALLEL_ROWS.min(rows_at_once * 4) };
            }
        }
    }
    batch.confirm(items).await;
    let full = || Err(ErrorKind::Busy.error("the batch's answer is full; send this item again"));
    batch.results.resize_with(items.len(), full);
    Ok(batch.results)
}

fn is_get(item: &Operation) -> bool {
    !matches!(item, Operation::Mutate(_))
}

/// Whether the item can have to wait for a block. A retry looks for its nonce.
fn may_read(item: &Operation) -> bool {
    let Operation::Mutate(mutation) = item else { return true };
    mutation.condition.is_some()
        || mutation.nonce.is_some_and(|nonce| !nonce.first_attempt)
        || !mutation.edits.iter().all(|edit| matches!(edit, Edit::Put { .. }))
}

fn may_answer_much(item: &Operation) -> bool {
    let Operation::Mutate(mutation) = item else { return true };
    mutation.edits.iter().any(|edit| matches!(edit, Edit::Append { .. }))
}

impl<'a> Batch<'a> {
    fn must_confirm_before(&self, item: &Operation) -> bool {
        is_get(item) && self.unconfirmed_rows.as_ref().is_some_and(|rows| rows.contains(&item.row()[..]))
    }

    /// The first of `items` that can run in any order. Up to `most_rows` of them may answer much.
    fn independent(&self, items: &'a [Operation], most_rows: usize) -> &'a [Operation] {
        let (mut rows, mut large) = (BTreeSet::new(), 0);
        let can_join = |item: &&'a Operation| {
            large += usize::from(may_answer_much(item));
            large <= most_rows && rows.insert(item.row()) && !self.must_confirm_before(item)
        };
        &items[..items.iter().take(PARALLEL_ITEMS).take_while(can_join).count()]
    }

    async fn run_item(&self, item: &Operation) -> Ran {
        if let Some(error) = self.held_rows.get(&item.row()[..]) {
            return Err(error.clone());
        }
        match item {
            Operation::Mutate(mutation) => {
                let region = self.server.writable_region(self.table, &mutation.row)?;
                let applied = region.apply(mutation).await?;
                Ok((applied.outcome, Some((region, applied.pending))))
            }
            Operation::Get(get) => {
                let region = self.server.hosted.find(self.table, RowTarget::At(&get.row))?;
                Ok((Outcome::new(true, region.get(get).await?), None))
            }
            _ => Err(ErrorKind::Unsupported.error("this server does not know that kind of batch item")),
        }
    }

    fn push(&mut self, item: &'a Operation, ran: Ran) {
        let result = ran.map(|(outcome, write)| {
            if let Some((region, pending)) = write {
                self.unconfirmed.push((self.results.len(), region, pending));
                self.unconfirmed_rows.iter_mut().for_each(|rows| _ = rows.insert(item.row()));
            }
            self.answer_bytes += outcome.row.size_bytes();
            outcome
        });
        if let Err(error) = &result
            && error.kind().is_retryable()
        {
            self.held_rows.insert(item.row(), error.clone());
        }
        self.results.push(result);
    }

    async fn confirm(&mut self, items: &'a [Operation]) {
        self.unconfirmed_rows.iter_mut().for_each(BTreeSet::clear);
        for (place, region, pending) in std::mem::take(&mut self.unconfirmed) {
            if let Err(error) = region.acknowledge(pending).await {
                self.held_rows.insert(items[place].row(), error.clone());
                self.results[place] = Err(error);
            }
        }
    }
}
