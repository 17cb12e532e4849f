//! A scan of a view.

use std::cmp::Ordering;

use bytes::Bytes;
use staffa_filter::{CompiledFilter, ValueForm};
use staffa_hbase::Backend;
use staffa_hbase::names::{META, NAMESPACES, cut_at_commas};
use staffa_hbase::reads::Bound;
use staffa_model::{Cell, Result, Row, RowBuilder, Scan, Selection, TableName};

use super::{listings, meta};
use crate::Request;

pub struct ViewScan {
    view: TableName,
    scan: Scan,
    low: Bound,
    high: Bound,
    pub has_ended: bool,
}

impl ViewScan {
    /// `scan`'s own range is not used.
    pub fn new(view: TableName, scan: Scan, start: Bound, stop: Bound) -> Self {
        let (low, high) = if scan.reversed { (stop, start) } else { (start, stop) };
        Self { view, scan, low, high, has_ended: false }
    }

    /// A forward scan of meta lists regions, and gets all at once, so that a merge cannot leave a gap between two pages. A
    /// reversed one looks a row up, and reads only about `wanted`.
    pub async fn next(&mut self, backend: &Backend, request: &Request<'_>, wanted: usize) -> Result<Vec<Row>> {
        let most = if self.scan.reversed && self.scan.select.filter.is_none() { wanted.max(1) } else { usize::MAX };
        let mut rows = match self.view.as_str() {
            META => meta::rows(backend, request, &self.scan, [&self.low.0, &self.high.0], most).await?,
            NAMESPACES => listings::namespaces(backend, &request.call).await?,
            _ => listings::quotas(backend, &request.call).await?,
        };
        rows.sort_by(|one, other| self.order(one.key(), other.key()));
        rows.retain(|row| self.holds(row.key()));
        if self.scan.reversed {
            rows.reverse();
        }
        self.has_ended = rows.len() < most;
        rows.truncate(most);
        if let Some(last) = rows.last() {
            self.high = (Bytes::copy_from_slice(last.key()), false);
        }
        select(rows, &self.scan.select, self.scan.reversed)
    }

    fn order(&self, one: &[u8], other: &[u8]) -> Ordering {
        if self.view.as_str() == META { cut_at_commas(one).cmp(&cut_at_commas(other)) } else { one.cmp(other) }
    }

    fn holds(&self, key: &[u8]) -> bool {
        let is_inside = |(bound, is_included): &Bound, side: Ordering| {
            let order = self.order(key, bound);
            bound.is_empty() || order == side || (order.is_eq() && *is_included)
        };
        is_inside(&self.low, Ordering::Greater) && is_inside(&self.high, Ordering::Less)
    }
}

/// Each column has one version, and a row has few, so a filter is shown every cell and its leaps are not needed.
fn select(rows: Vec<Row>, select: &Selection, reversed: bool) -> Result<Vec<Row>> {
    let (mut selected, filter) = (Vec::new(), select.filter.clone().unwrap_or(staffa_model::Filter::And(Vec::new())));
    let mut filter = CompiledFilter::compile(&filter, reversed)?;
    for row in rows {
        if !filter.start_row(row.key())? {
            continue;
        }
        let is_wanted = |cell: &Cell<'_>| {
            let is_named = |column: &staffa_model::Column| {
                column.family == cell.family && column.qualifier.as_ref().is_none_or(|it| it == cell.qualifier)
            };
            let times = select.time_range_of(cell.family);
            (times.min()..times.max()).contains(&cell.timestamp)
                && (select.columns.is_empty() || select.columns.iter().any(is_named))
        };
        let mut kept = RowBuilder::new(row.key());
        for cell in row.cells().filter(is_wanted) {
            let length = (cell.value.len() as u32).to_be_bytes();
            match (filter.check_cell(&cell).include, filter.value_form()) {
                (false, _) => {}
                (true, ValueForm::Whole) => kept.push(cell),
                (true, ValueForm::Empty) => kept.push(Cell { value: &[], ..cell }),
                (true, ValueForm::Length) => kept.push(Cell { value: &length, ..cell }),
            }
        }
        filter.finish_row(&mut kept)?;
        selected.extend(Some(kept.finish()).filter(|row| !row.is_empty()));
    }
    Ok(selected)
}
