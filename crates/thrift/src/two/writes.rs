//! From Thrift 2's writes to the model's.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_hbase::exception::unsupported;
use staffa_hbase::filters;
use staffa_model::filter::CompareOp;
use staffa_model::{CellKind, Condition, DeleteTarget, Durability, Edit, Error, Mutation, Result, TimeRange};

use super::calls::{Amount, Append, Cell, Change, Column, Delete, Increment, Put, RowChanges, Visibility};
use crate::options::{given, no_labels};

const DELETE_COLUMN: i32 = 0;
const DELETE_COLUMNS: i32 = 1;
const DELETE_FAMILY: i32 = 2;
const DELETE_FAMILY_VERSION: i32 = 3;

fn mutation(
    row: Bytes,
    durability: i32,
    visibility: Option<Visibility>,
    edits: impl Iterator<Item = Result<Edit>>,
) -> Result<Mutation> {
    if visibility.is_some_and(|visibility| !visibility.expression.is_empty()) {
        return Err(no_labels());
    }
    let mut mutation = Mutation::new(row).durability(match durability {
        0 => Durability::UseDefault,
        1 | 2 => Durability::Async,
        3 | 4 => Durability::Sync,
        _ => return Err(Error::invalid(format!("{durability} is no durability"))),
    });
    mutation.edits = edits.collect::<Result<_>>()?;
    Ok(mutation)
}

/// HBase would drop the tags, and store a delete marker as a value.
fn plain(cell: Cell) -> Result<Cell> {
    match cell.kind {
        _ if !cell.tags.is_empty() => Err(no_labels()),
        Some(kind) if kind != 0 && kind != CellKind::Put as i8 => {
            Err(Error::invalid(format!("a cell of type {kind} is no value")))
        }
        _ => Ok(cell),
    }
}

pub fn put(put: Put) -> Result<Mutation> {
    let ttl_ms = put.attributes.ttl_ms()?;
    let edit = |cell| {
        let Cell { family, qualifier, value, timestamp, .. } = plain(cell)?;
        Ok(Edit::Put { family, qualifier, value, timestamp: given(timestamp.or(put.timestamp)), ttl_ms })
    };
    mutation(put.row, put.durability, put.visibility, put.cells.into_iter().map(edit))
}

pub fn delete(Delete { row, mut columns, timestamp, kind, durability, .. }: Delete) -> Result<Mutation> {
    if columns.is_empty() {
        let edit = Edit::Delete { target: DeleteTarget::Row, timestamp: given(timestamp) };
        return mutation(row, durability, None, [Ok(edit)].into_iter());
    }
    if kind == DELETE_FAMILY {
        // In Java, a family's last timestamp replaces its others.
        let mut seen = BTreeSet::new();
        columns.reverse();
        columns.retain(|column| seen.insert(column.family.clone()));
    }
    let edit = |Column { family, qualifier, timestamp }| {
        let qualifier = qualifier.unwrap_or_default();
        let target = match (kind, timestamp) {
            (DELETE_COLUMN, _) => DeleteTarget::Version { family, qualifier },
            (DELETE_COLUMNS, _) => DeleteTarget::Column { family, qualifier },
            (DELETE_FAMILY, _) => DeleteTarget::Family { family },
            (DELETE_FAMILY_VERSION, Some(_)) => DeleteTarget::FamilyVersion { family },
            (DELETE_FAMILY_VERSION, None) => return Err(Error::invalid("DELETE_FAMILY_VERSION needs a timestamp")),
            _ => return Err(Error::invalid(format!("{kind} is no type of delete"))),
        };
        Ok(Edit::Delete { target, timestamp: given(timestamp) })
    };
    mutation(row, durability, None, columns.into_iter().map(edit))
}

pub fn increment(increment: Increment) -> Result<Mutation> {
    let (ttl_ms, time_range) = (increment.attributes.ttl_ms()?, TimeRange::ALL);
    let edit = |Amount { family, qualifier, amount }| {
        Ok(Edit::Increment { family, qualifier, amount, time_range, timestamp: None, ttl_ms })
    };
    mutation(increment.row, increment.durability, increment.visibility, increment.amounts.into_iter().map(edit))
}

pub fn append(append: Append) -> Result<Mutation> {
    let (ttl_ms, time_range) = (append.attributes.ttl_ms()?, TimeRange::ALL);
    let edit = |cell| {
        let Cell { family, qualifier, value, timestamp, .. } = plain(cell)?;
        Ok(Edit::Append { family, qualifier, value, time_range, timestamp: given(timestamp), ttl_ms })
    };
    mutation(append.row, append.durability, append.visibility, append.cells.into_iter().map(edit))
}

/// One mutation, as durable as the most durable of its parts.
pub fn together(RowChanges { row, changes }: RowChanges) -> Result<Mutation> {
    let mut whole = Mutation::new(row).durability(Durability::Async);
    for Change { put: as_put, delete: as_delete } in changes {
        for part in as_put.map(put).into_iter().chain(as_delete.map(delete)) {
            let part = part?;
            check_row(&part.row, &whole.row)?;
            whole.durability = whole.durability.strongest(part.durability);
            whole.edits.extend(part.edits);
        }
    }
    Ok(whole)
}

pub fn check_row(row: &Bytes, expected: &Bytes) -> Result<()> {
    if row == expected { Ok(()) } else { Err(Error::invalid("a condition and its changes must all be of one row")) }
}

/// Without an operator, the test is for equality.
pub fn condition(family: Bytes, qualifier: Bytes, operator: Option<i32>, value: Bytes) -> Result<Condition> {
    let op = operator.map_or(Ok(Some(CompareOp::Equal)), filters::operator)?;
    let op = op.ok_or_else(|| unsupported("a condition with NO_OP"))?;
    Ok(Condition::Value { family, qualifier, op, value, time_range: TimeRange::ALL })
}
