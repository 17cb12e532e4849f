//! Reading one row.

use bytes::Bytes;
use staffa_model::{CellKind, Family, FamilyId, KeyRange, Result, Row, RowBuilder, Selection, TimeRange, key_after};

use super::context::QueryContext;
use super::matcher::{Action, Matcher, Moment};
use super::rows::{Query, RowReader};
use super::view::View;
use crate::format::entry::Key;
use crate::format::file_ref::FileRef;
use crate::storefile::{ReadOptions, hash_row};

/// Room for most rows, so that a row's buffer seldom grows.
const SMALL_ROW_BYTES: usize = 2 << 10;

pub async fn get(context: &QueryContext, view: &View, key: &Bytes, query: Query) -> Result<Row> {
    let range = KeyRange::row(key.clone());
    let mut reader = RowReader::new(context, view, query, &range, Some(hash_row(key)));
    let mut row = RowBuilder::with_capacity(key, SMALL_ROW_BYTES);
    if reader.start_row(key)? {
        reader.restart(key, &range.stop);
        reader.load().await?;
        reader.read_whole_row(key, &mut row).await?;
        reader.query.report_markers(view);
    }
    Ok(if row.size_bytes() < SMALL_ROW_BYTES / 2 { row.take(false) } else { row.finish() })
}

/// The highest of what `measure` gives for a row's stored cells, be they markers, hidden or expired.
///
/// It reads the MemStores, and the files that `matter`.
pub async fn highest_in_row<T: Ord + Copy>(
    context: &QueryContext,
    view: &View,
    row: &[u8],
    matter: impl Fn(&FileRef) -> bool,
    measure: impl Fn(Key<'_>) -> Option<T>,
) -> Result<Option<T>> {
    let (options, mut highest) = (ReadOptions::of_row(hash_row(row)), None);
    for store in view.user_stores() {
        let mut merge =
            store.merge_files(&context.source, options, None, |file| matter(file) && file.range.contains(row));
        merge.restart(Key::row_start(row), &key_after(row));
        loop {
            if merge.is_pending() {
                merge.load().await?;
            }
            let Some(entry) = merge.peek() else { break };
            highest = highest.max(measure(entry.key));
            merge.step();
        }
    }
    Ok(highest)
}

/// Shows `visit` each value that a row's family stores, hidden or not, in one column or in all.
pub async fn each_stored_value(
    context: &QueryContext,
    view: &View,
    (row, family, qualifier): (&[u8], FamilyId, Option<&[u8]>),
    mut visit: impl FnMut(Key<'_>),
) -> Result<()> {
    let Some(store) = view.store(family) else { return Ok(()) };
    let options = ReadOptions::of_row(hash_row(row));
    let mut merge = store.merge_files(&context.source, options, None, |file| file.range.contains(row));
    merge.restart(Key::column_start(row, qualifier.unwrap_or_default()), &key_after(row));
    loop {
        if merge.is_pending() {
            merge.load().await?;
        }
        match merge.peek().filter(|entry| qualifier.is_none_or(|only| entry.key.qualifier == only)) {
            Some(entry) if entry.key.kind == CellKind::Put => visit(entry.key),
            Some(_) => {}
            None => return Ok(()),
        }
        merge.step();
    }
}

/// A value with what a write that builds on it needs.
pub struct Newest {
    pub timestamp: i64,
    pub ttl_ms: Option<i64>,
    pub value: Vec<u8>,
}

/// A column's newest value within `times`. The family need not be in the schema.
pub async fn newest(
    context: &QueryContext,
    view: &View,
    row: &Bytes,
    family: &Family,
    qualifier: &Bytes,
    times: TimeRange,
    moment: Moment,
) -> Result<Option<Newest>> {
    let Some(store) = view.store(family.id()) else { return Ok(None) };
    let mut select = Selection::default();
    select.time_range = times;
    let mut matcher = Matcher::new(family, vec![qualifier.clone()], &select, false, moment);
    let range = KeyRange::row(row.clone());
    let mut merge = store.merge(&context.source, &range, &matcher, ReadOptions::of_row(hash_row(row)));
    merge.restart(Key::row_start(row), &range.stop);
    loop {
        if merge.is_pending() {
            merge.load().await?;
        }
        let Some(entry) = merge.peek() else { return Ok(None) };
        match matcher.check(&entry, None) {
            Action::Step => _ = merge.step(),
            Action::Seek => merge.seek(Key::column_start(row, matcher.target())),
            Action::EndRow => return Ok(None),
            Action::Include => {
                return Ok(Some(Newest {
                    timestamp: entry.key.timestamp,
                    ttl_ms: entry.ttl_ms,
                    value: entry.value.into(),
                }));
            }
        }
    }
}
