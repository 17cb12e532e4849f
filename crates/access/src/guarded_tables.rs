//! Reads and writes, behind the authorizer.

use std::borrow::Cow;

use async_trait::async_trait;
use staffa_api::{Call, Tables};
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, Condition, CountPage, Get, KeyRange, MultiRowMutation,
    Mutation, Operation, Outcome, Result, Rights, Row, Scan, ScanPage, ScanPosition, Scope, TableName, VisibleFamilies,
};

use crate::catalog::regions_of_one_table;
use crate::permissions::EffectivePermissions;
use crate::{Admitted, Guard};

fn kept_to<'a, R: Clone>(
    request: &'a R,
    visible: &VisibleFamilies,
    field: fn(&mut R) -> &mut VisibleFamilies,
) -> Cow<'a, R> {
    let mut request = Cow::Borrowed(request);
    if visible.is_some() {
        field(request.to_mut()).clone_from(visible);
    }
    request
}

fn check_get(permissions: &EffectivePermissions<'_>, table: &TableName, get: &Get) -> Result<VisibleFamilies> {
    permissions.check_read(table, &get.select, || KeyRange::row(get.row.clone()))
}

fn has_filter(mutation: &Mutation) -> bool {
    matches!(mutation.condition.as_deref(), Some(Condition::Matches { .. }))
}

/// A write that repeats another caller's nonce gets that one's answer.
fn withhold(outcome: &mut Outcome, visible: &VisibleFamilies) {
    if let Some(visible) = visible
        && outcome.row.cells().any(|cell| visible.iter().all(|family| family != cell.family))
    {
        outcome.row = Row::default();
    }
}

impl<T: ?Sized> Guard<T> {
    /// Also says whether the scan is of the catalog, and can meet tables that the caller may not see.
    async fn admit_page<'a>(
        &self,
        (call, operation): (&Call, &str),
        table: &TableName,
        scan: &'a Scan,
        from: Option<&ScanPosition>,
    ) -> Result<(Admitted, Cow<'a, Scan>, bool)> {
        // The position is the caller's word too, and outranks the scan's range.
        let keys = scan.remaining(from);
        let judge = |permissions: &EffectivePermissions<'_>| {
            let hides_tables = permissions.reads_part_of_catalog(table) && regions_of_one_table(keys).is_none();
            Ok((permissions.check_read(table, &scan.select, || keys.clone())?, hides_tables))
        };
        let (admitted, (visible, hides_tables)) = self.authorizer.admit(call, operation, judge).await?;
        if !from.is_some_and(|from| from.close) {
            admitted.start(table, 1)?;
        }
        Ok((admitted, kept_to(scan, &visible, |scan| &mut scan.select.visible), hides_tables))
    }
}

#[async_trait]
impl<T: Tables + ?Sized> Tables for Guard<T> {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let judge = |permissions: &EffectivePermissions<'_>| {
            Ok((check_get(permissions, table, get)?, permissions.reads_part_of_catalog(table)))
        };
        let (admitted, (visible, hides_tables)) = self.authorizer.admit(call, "get", judge).await?;
        admitted.start(table, 1)?;
        let get = kept_to(get, &visible, |get| &mut get.select.visible);
        let mut row = self.service.get(&admitted.call, table, &get).await?;
        if hides_tables {
            Box::pin(self.hide_tables(&admitted.call, std::slice::from_mut(&mut row))).await?;
        }
        admitted.count_bytes(table, || row.size_bytes());
        Ok(row)
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        let judge = |permissions: &EffectivePermissions<'_>| {
            permissions.check_write(table, mutation).map(|()| permissions.readable(table))
        };
        let (admitted, visible) = self.authorizer.admit(call, "mutate", judge).await?;
        admitted.start(table, 1)?;
        admitted.count_bytes(table, || mutation.size_bytes());
        let mutation = kept_to(mutation, if has_filter(mutation) { &visible } else { &None }, |it| &mut it.visible);
        let mut outcome = self.service.mutate(&admitted.call, table, &mutation).await?;
        withhold(&mut outcome, &visible);
        Ok(outcome)
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        let judge = |permissions: &EffectivePermissions<'_>| {
            for mutation in &rows.mutations {
                match mutation.condition.as_deref() {
                    Some(condition) if mutation.edits.is_empty() => permissions.check_condition(table, condition)?,
                    _ => permissions.check_write(table, mutation)?,
                }
            }
            Ok(permissions.readable(table))
        };
        let (admitted, visible) = self.authorizer.admit(call, "mutate_rows", judge).await?;
        admitted.start(table, rows.mutations.len())?;
        admitted.count_bytes(table, || rows.size_bytes());
        let mut rows = Cow::Borrowed(rows);
        if visible.is_some() && rows.mutations.iter().any(has_filter) {
            rows.to_mut().mutations.iter_mut().for_each(|mutation| mutation.visible.clone_from(&visible));
        }
        self.service.mutate_rows(&admitted.call, table, &rows).await
    }

    /// If any item is refused, none runs.
    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let judge = |permissions: &EffectivePermissions<'_>| {
            if table.is_system() {
                permissions.require(Rights::ADMIN, &Scope::Global)?;
            }
            for item in items {
                match item {
                    Operation::Get(get) => check_get(permissions, table, get).map(drop)?,
                    Operation::Mutate(mutation) => permissions.check_write(table, mutation)?,
                    _ => permissions.require_cluster()?,
                }
            }
            Ok(permissions.readable(table).filter(|_| !table.is_system()))
        };
        let (admitted, visible) = self.authorizer.admit(call, "batch", judge).await?;
        admitted.start(table, items.len())?;
        let written = |item: &Operation| if let Operation::Mutate(mutation) = item { mutation.size_bytes() } else { 0 };
        admitted.count_bytes(table, || items.iter().map(written).sum());

        let mut items = Cow::Borrowed(items);
        if visible.is_some() && items.iter().any(|item| !matches!(item, Operation::Mutate(it) if !has_filter(it))) {
            for item in items.to_mut() {
                match item {
                    Operation::Get(get) => get.select.visible.clone_from(&visible),
                    Operation::Mutate(mutation) => mutation.visible.clone_from(&visible),
                    _ => {}
                }
            }
        }
        let mut outcomes = self.service.batch(&admitted.call, table, &items).await?;
        outcomes.iter_mut().flatten().for_each(|outcome| withhold(outcome, &visible));
        admitted.count_bytes(table, || outcomes.iter().flatten().map(|outcome| outcome.row.size_bytes()).sum());
        Ok(outcomes)
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        let judge = |permissions: &EffectivePermissions<'_>| permissions.check_bulk_load(table, &part.families);
        let (admitted, ()) = self.authorizer.admit(call, "bulk_load", judge).await?;
        admitted.start(table, 1)?;
        admitted.count_bytes(table, || part.size_bytes());
        self.service.bulk_load(&admitted.call, table, part).await
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let (admitted, scan, hides_tables) = self.admit_page((call, "scan"), table, scan, from).await?;
        if hides_tables {
            return Box::pin(self.scan_visible_tables(&admitted.call, &scan, scan.remaining(from))).await;
        }
        let page = self.service.scan(&admitted.call, table, &scan, from).await?;
        admitted.count_bytes(table, || page.rows.iter().map(Row::size_bytes).sum());
        Ok(page)
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        let (admitted, scan, hides_tables) = self.admit_page((call, "count"), table, scan, from).await?;
        if hides_tables {
            let rows = Box::pin(self.scan_visible_tables(&admitted.call, &scan, scan.remaining(from))).await?.rows;
            let mut page = CountPage::default();
            (page.rows, page.last_row) = (rows.len() as u64, rows.last().map_or(&[][..], Row::key).to_vec().into());
            return Ok(page);
        }
        self.service.count(&admitted.call, table, &scan, from).await
    }

    /// It counts as no request, or an idle stream would use up a quota.
    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        let judge = |permissions: &EffectivePermissions<'_>| permissions.check_changes(table, &read.select.families);
        let ((admitted, families), mut read) = (self.authorizer.admit(call, "changes", judge).await?, read.clone());
        admitted.start(table, 0)?;
        read.select.families = families;
        let page = self.service.changes(&admitted.call, table, &read).await?;
        admitted.count_bytes(table, || page.size_bytes());
        Ok(page)
    }
}
