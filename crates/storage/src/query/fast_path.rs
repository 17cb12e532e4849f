//! Reads a row straight from one block, where it has only values that the reader can see. Most rows are like that.

use staffa_filter::{Advance, CompiledFilter};
use staffa_model::{CellKind, RowBuilder};

use super::matcher::Matcher;
use super::rows::as_returned;
use crate::format::block::RowEntries;
use crate::format::entry::is_same;

/// Puts in `row` what the matcher and the filter would include, or with `first_only` the first of it.
///
/// False if the row needs the matcher's own judgement. The filter must then forget the row.
#[inline]
pub fn read_row(
    entries: RowEntries<'_>,
    matcher: &Matcher,
    mut filter: Option<&mut CompiledFilter>,
    first_only: bool,
    row: &mut RowBuilder,
) -> bool {
    let mut column: Option<&[u8]> = None;
    for entry in entries {
        let qualifier = entry.key.qualifier;
        let is_older_version = column.replace(qualifier).is_some_and(|last| is_same(last, qualifier));
        if is_older_version || !matcher.wants_column(qualifier) {
            // A marker can hide a later column.
            if entry.key.kind != CellKind::Put || (is_older_version && !matcher.sees_one_version()) {
                return false;
            }
            continue;
        }
        if !matcher.includes_alone(&entry) {
            return false;
        }
        let cell = matcher.cell(&entry);
        let Some(filter) = &mut filter else {
            row.push(cell);
            if first_only {
                break;
            }
            continue;
        };
        let verdict = filter.check_cell(&cell);
        if verdict.include {
            as_returned(cell, Some(&**filter), |cell| row.push(cell));
        }
        match verdict.advance {
            Advance::NextCell | Advance::NextColumn => {}
            Advance::ToColumn(_) => return false,
            Advance::NextFamily => break,
        }
    }
    true
}
