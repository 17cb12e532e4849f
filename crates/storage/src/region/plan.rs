//! Turns a mutation into the cells that it writes, reading the row where that is needed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_model::filter::CompareOp;
use staffa_model::{
    Cell, CellKind, Condition, DeleteTarget, Edit, Error, ErrorKind, Family, Mutation, Printable, Result, Row,
    RowBuilder, Selection, TimeRange, VisibleFamilies,
};

use super::clock::StampRequest;
use crate::format::entry::{Entry, Key};
use crate::format::wal_record;
use crate::query::{self, Moment, Query, QueryContext, View};

/// How a cell gets its timestamp.
#[derive(Clone, Copy)]
enum Stamp {
    Given(i64),
    /// The server's, but not below this.
    AtLeast(i64),
    /// The server's; but if a value has this timestamp and it lies in the future, the next one.
    Over(i64),
}

struct Planned<'a> {
    family: &'a Family,
    qualifier: &'a [u8],
    kind: CellKind,
    stamp: Stamp,
    ttl_ms: Option<i64>,
    value: Cow<'a, [u8]>,
    /// Whether the sender gets the cell back.
    is_answer: bool,
}

impl Planned<'_> {
    fn timestamp(&self, server_ms: i64) -> i64 {
        match self.stamp {
            Stamp::Given(timestamp) => timestamp,
            Stamp::AtLeast(lowest) => server_ms.max(lowest),
            Stamp::Over(old) if old > server_ms => (old + 1).min(i64::MAX - 1),
            Stamp::Over(_) => server_ms,
        }
    }
}

/// The cells of one mutation, all but their server timestamp.
pub struct WritePlan<'a> {
    context: &'a QueryContext,
    view: &'a View,
    row: &'a Bytes,
    moment: Moment,
    cells: Vec<Planned<'a>>,
    /// What appends and row deletes write, which a small request can make large.
    pub grown_bytes: usize,
    /// False if the condition did not hold, which leaves no cells.
    pub applies: bool,
    /// Whether the plan rests on what the row held, acknowledged or not.
    pub has_read: bool,
    pub request: StampRequest,
}

impl<'a> WritePlan<'a> {
    /// The caller holds the row's lock, and `moment` covers every write to the row.
    pub async fn make(
        context: &'a QueryContext,
        view: &'a View,
        mutation: &'a Mutation,
        moment: Moment,
    ) -> Result<Self> {
        Self::join(context, view, &mutation.row, std::iter::once(mutation), moment).await
    }

    /// As [`Self::make`], for mutations of one row that apply only together.
    pub async fn join(
        context: &'a QueryContext,
        view: &'a View,
        row: &'a Bytes,
        mutations: impl Iterator<Item = &'a Mutation> + Clone,
        moment: Moment,
    ) -> Result<Self> {
        let edits = mutations.clone().flat_map(edits_of);
        let (cells, request) = (Vec::with_capacity(edits.clone().count()), StampRequest::default());
        let mut plan =
            Self { context, view, row, moment, cells, grown_bytes: 0, applies: true, has_read: false, request };
        let mut lowest_put = 0;
        for mutation in mutations {
            let Some(condition) = &mutation.condition else { continue };
            // A bad family is an error whether or not the condition holds.
            mutation.edits.iter().filter_map(Edit::family).try_for_each(|family| plan.family(family).map(drop))?;
            match Box::pin(plan.check(condition, &mutation.visible)).await? {
                Some(checked_timestamp) => lowest_put = checked_timestamp.max(lowest_put),
                None => return Ok(Self { applies: false, ..plan }),
            }
        }
        let mut versions_deleted = BTreeMap::new();
        for edit in edits {
            match edit {
                Edit::Put { family, qualifier, value, timestamp, ttl_ms } => {
                    let stamp = given(*timestamp).map_or(Stamp::AtLeast(lowest_put), Stamp::Given);
                    match given(*timestamp) {
                        Some(timestamp) => plan.check_slop(timestamp)?,
                        None => plan.request.add_put(),
                    }
                    let (family, value) = (plan.family(family)?, Cow::Borrowed(&value[..]));
                    let (kind, ttl_ms) = (CellKind::Put, *ttl_ms);
                    plan.cells.push(Planned { family, qualifier, kind, stamp, ttl_ms, value, is_answer: false });
                }
                Edit::Delete { target: DeleteTarget::Version { family, qualifier }, timestamp }
                    if given(*timestamp).is_none() =>
                {
                    let nth = versions_deleted.entry((family, qualifier)).and_modify(|nth| *nth += 1).or_insert(1);
                    Box::pin(plan.delete_newest(family, qualifier, *nth)).await?;
                }
                Edit::Delete { target, timestamp } => plan.delete(target, given(*timestamp))?,
                _ => Box::pin(plan.add_to_value(edit)).await?,
            }
        }
        Ok(plan)
    }

    /// The cells to log, in the order of each family's store. Of two at one key, the later edit wins.
    pub fn edits(&self, server_ms: i64) -> Vec<wal_record::Edit<'_>> {
        let mut edits = Vec::with_capacity(self.cells.len() + 1);
        edits.extend(self.cells.iter().rev().map(|cell| {
            let timestamp = cell.timestamp(server_ms);
            let key = Key { row: self.row, qualifier: cell.qualifier, timestamp, kind: cell.kind, sequence: 0 };
            wal_record::Edit { family: cell.family.id(), entry: Entry { key, ttl_ms: cell.ttl_ms, value: &cell.value } }
        }));
        edits.sort_by(|one, other| {
            one.family.cmp(&other.family).then_with(|| one.entry.key.cmp_in_row(&other.entry.key))
        });
        edits.dedup_by(|one, other| one.family == other.family && one.entry.key.cmp_in_row(&other.entry.key).is_eq());
        edits
    }

    pub fn deletes_versions(&self) -> bool {
        self.cells.iter().any(|cell| matches!(cell.kind, CellKind::Delete | CellKind::DeleteFamilyVersion))
    }

    /// The cells that increments and appends write.
    pub fn answer(&self, server_ms: i64) -> Row {
        let mut cells: Vec<_> = self.cells.iter().rev().filter(|cell| cell.is_answer).collect();
        if cells.is_empty() {
            return Row::default();
        }
        cells.sort_by_key(|cell| (cell.family.name(), cell.qualifier));
        cells.dedup_by_key(|cell| (cell.family.id(), cell.qualifier));
        let mut row = RowBuilder::new(self.row);
        for cell in cells {
            let (family, timestamp) = (cell.family.name(), cell.timestamp(server_ms));
            // A retry's answer is the same, and it does not keep the TTL.
            let (qualifier, kind, value) = (cell.qualifier, cell.kind, &cell.value);
            row.push(Cell { family, qualifier, timestamp, kind, ttl_ms: None, value });
        }
        row.finish()
    }

    fn family(&self, name: &[u8]) -> Result<&'a Family> {
        self.view.table.schema.family(name)
    }

    fn check_slop(&self, timestamp: i64) -> Result<()> {
        match self.view.table.schema.timestamp_slop_ms() {
            Some(slop_ms) if timestamp > self.moment.now_ms.saturating_add(slop_ms) => Err(Error::invalid(format!(
                "the timestamp {timestamp} is more than {slop_ms} ms ahead of the server's clock, which the table forbids"
            ))),
            _ => Ok(()),
        }
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.grown_bytes += bytes;
        match self.context.limits.max_request_bytes {
            limit if self.grown_bytes > limit => {
                Err(Error::too_large("what the mutation writes", self.grown_bytes, limit))
            }
            _ => Ok(()),
        }
    }

    fn mark(&mut self, family: &'a Family, qualifier: &'a [u8], kind: CellKind, timestamp: Option<i64>) {
        let (stamp, value) = (timestamp.map_or(Stamp::AtLeast(0), Stamp::Given), Cow::Borrowed(&[][..]));
        self.cells.push(Planned { family, qualifier, kind, stamp, ttl_ms: None, value, is_answer: false });
    }

    fn delete(&mut self, target: &'a DeleteTarget, timestamp: Option<i64>) -> Result<()> {
        self.request.deletes |= timestamp.is_none();
        let (family, qualifier, kind) = match target {
            DeleteTarget::Row => {
                let families = self.view.table.schema.families();
                self.grow(families.len() * size_of::<Planned<'_>>())?;
                families.iter().for_each(|family| self.mark(family, &[], CellKind::DeleteFamily, timestamp));
                return Ok(());
            }
            DeleteTarget::Family { family } => (family, &[][..], CellKind::DeleteFamily),
            DeleteTarget::FamilyVersion { family } => (family, &[][..], CellKind::DeleteFamilyVersion),
            DeleteTarget::Column { family, qualifier } => (family, &qualifier[..], CellKind::DeleteColumn),
            DeleteTarget::Version { family, qualifier } => (family, &qualifier[..], CellKind::Delete),
        };
        self.mark(self.family(family)?, qualifier, kind, timestamp);
        Ok(())
    }

    async fn delete_newest(&mut self, family: &[u8], qualifier: &'a Bytes, nth: u32) -> Result<()> {
        let family = self.family(family)?;
        let versions = self.read_column(family, qualifier, nth, TimeRange::ALL).await?;
        self.request.deletes = true;
        let timestamp = versions.cells().nth(nth as usize - 1).map(|cell| cell.timestamp);
        self.mark(family, qualifier, CellKind::Delete, timestamp);
        Ok(())
    }

    /// Plans an increment or an append.
    async fn add_to_value(&mut self, edit: &'a Edit) -> Result<()> {
        let (Edit::Increment { family, qualifier, time_range, timestamp, ttl_ms, .. }
        | Edit::Append { family, qualifier, time_range, timestamp, ttl_ms, .. }) = edit
        else {
            return Err(ErrorKind::Unsupported.error("this server does not know that kind of edit"));
        };
        let family = self.family(family)?;
        self.has_read = true;
        let old = query::newest(self.context, self.view, self.row, family, qualifier, *time_range, self.moment).await?;
        let old_value = old.as_ref().map(|old| &old.value[..]);
        let value = match edit {
            Edit::Increment { amount, .. } => {
                let count = old_value.map_or(Ok(0), |value| counter(family, qualifier, value))?;
                count.wrapping_add(*amount).to_be_bytes().to_vec()
            }
            Edit::Append { value, .. } => [old_value.unwrap_or_default(), value].concat(),
            _ => Vec::new(),
        };
        self.view.table.schema.limits(self.context.limits).check_cell(
            self.row,
            family.name(),
            qualifier,
            value.len(),
        )?;
        self.grow(value.len())?;

        let stamp = match (&old, given(*timestamp)) {
            (None, Some(timestamp)) => self.check_slop(timestamp).map(|()| Stamp::Given(timestamp))?,
            _ => {
                self.request.add_counter(family);
                Stamp::Over(old.as_ref().map_or(0, |old| old.timestamp))
            }
        };
        let ttl_ms = ttl_ms.or(old.and_then(|old| old.ttl_ms));
        let (kind, value) = (CellKind::Put, Cow::Owned(value));
        self.cells.push(Planned { family, qualifier, kind, stamp, ttl_ms, value, is_answer: true });
        Ok(())
    }

    /// If the condition holds, the timestamp of the cell that it tested, or 0.
    async fn check(&mut self, condition: &Condition, visible: &VisibleFamilies) -> Result<Option<i64>> {
        match condition {
            Condition::Value { family, qualifier, op, value, time_range } => {
                let row = self.read_column(self.family(family)?, qualifier, 1, *time_range).await?;
                let stored = row.cells().next();
                let holds = match stored {
                    _ if value.is_empty() => {
                        stored.is_none_or(|cell| cell.value.is_empty()) != (*op == CompareOp::NotEqual)
                    }
                    Some(cell) => op.holds(value[..].cmp(cell.value)),
                    None => false,
                };
                Ok(holds.then(|| stored.map_or(0, |cell| cell.timestamp)))
            }
            Condition::Matches { filter, time_range } => {
                let mut select = Selection::default();
                (select.filter, select.time_range, select.visible) =
                    (Some(filter.clone()), *time_range, visible.clone());
                let query = Query::new(&self.view.table.schema, &select, false, false, self.moment)?;
                self.has_read = true;
                Ok(query::get(self.context, self.view, self.row, query)
                    .await?
                    .cells()
                    .next()
                    .map(|cell| cell.timestamp))
            }
            _ => Err(ErrorKind::Unsupported.error("this server does not know that kind of condition")),
        }
    }

    async fn read_column(
        &mut self,
        family: &Family,
        qualifier: &Bytes,
        versions: u32,
        times: TimeRange,
    ) -> Result<Row> {
        let mut select = Selection::default();
        (select.versions, select.time_range) = (versions, times);
        self.has_read = true;
        query::get(self.context, self.view, self.row, Query::of_column(family, qualifier.clone(), &select, self.moment))
            .await
    }
}

/// Whether planning the mutation reads its row.
pub fn reads(mutation: &Mutation) -> bool {
    let reads = |edit: &Edit| match edit {
        Edit::Delete { target: DeleteTarget::Version { .. }, timestamp } => given(*timestamp).is_none(),
        Edit::Put { .. } | Edit::Delete { .. } => false,
        _ => true,
    };
    mutation.condition.is_some() || mutation.edits.iter().any(reads)
}

fn edits_of(mutation: &Mutation) -> &[Edit] {
    &mutation.edits
}

/// HBase's clients send the highest timestamp to mean none.
fn given(timestamp: Option<i64>) -> Option<i64> {
    timestamp.filter(|&timestamp| timestamp != i64::MAX)
}

fn counter(family: &Family, qualifier: &[u8], value: &[u8]) -> Result<i64> {
    value.try_into().map(i64::from_be_bytes).map_err(|_| {
        let (family, qualifier, width) = (Printable(family.name()), Printable(qualifier), value.len());
        ErrorKind::NotACounter
            .error(format!("{family}:{qualifier:.64} is not a counter: it is {width} bytes wide, not 8"))
    })
}
