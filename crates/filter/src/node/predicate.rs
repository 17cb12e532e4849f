//! A predicate, which is shown a row's cells and judges it at its end.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_model::filter::{Field, Predicate, ValueType};
use staffa_model::{Cell, Result};

use crate::limits::Budget;
use crate::{MAX_DEPTH, too_deep};

pub(crate) struct Where {
    predicate: Predicate,
    /// By family and qualifier, the current row's value of each column that the predicate names.
    values: BTreeMap<Bytes, BTreeMap<Bytes, Option<Vec<u8>>>>,
}

impl Where {
    pub fn compile(predicate: &Predicate, depth: usize, budget: &mut Budget) -> Result<Self> {
        let mut compiled = Self { predicate: Predicate::And(Vec::new()), values: BTreeMap::new() };
        compiled.note_columns(predicate, depth, budget)?;
        Ok(Self { predicate: predicate.clone(), ..compiled })
    }

    fn note_columns(&mut self, predicate: &Predicate, depth: usize, budget: &mut Budget) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        budget.add_node()?;
        match predicate {
            Predicate::And(parts) | Predicate::Or(parts) => {
                parts.iter().try_for_each(|part| self.note_columns(part, depth + 1, budget))?
            }
            Predicate::Present(field) | Predicate::Absent(field) | Predicate::Compare { field, .. } => {
                if let Field::Column { family, qualifier } = field {
                    self.values.entry(family.clone()).or_default().insert(qualifier.clone(), None);
                }
            }
        }
        Ok(())
    }

    pub fn note(&mut self, cell: &Cell<'_>) {
        if let Some(value) = self.values.get_mut(cell.family).and_then(|family| family.get_mut(cell.qualifier)) {
            *value = Some(cell.value.to_vec());
        }
    }

    pub fn reset(&mut self) {
        self.values.values_mut().flat_map(BTreeMap::values_mut).for_each(|value| *value = None);
    }

    pub fn passes(&self, key: &[u8]) -> bool {
        self.holds(&self.predicate, key)
    }

    fn holds(&self, predicate: &Predicate, key: &[u8]) -> bool {
        let value = |field: &Field| match field {
            Field::Key => Some(key),
            Field::Column { family, qualifier } => self.values.get(family)?.get(qualifier)?.as_deref(),
        };
        match predicate {
            Predicate::And(parts) => parts.iter().all(|part| self.holds(part, key)),
            Predicate::Or(parts) => parts.iter().any(|part| self.holds(part, key)),
            Predicate::Present(field) => value(field).is_some(),
            Predicate::Absent(field) => value(field).is_none(),
            Predicate::Compare { field, op, value_type, operand } => value(field)
                .is_some_and(|stored| order(*value_type, stored, operand).is_none_or(|order| op.holds(order))),
        }
    }
}

/// None if either is too short for the type.
fn order(value_type: ValueType, stored: &[u8], operand: &[u8]) -> Option<Ordering> {
    macro_rules! both {
        ($number:ty) => {
            (<$number>::from_be_bytes(*stored.first_chunk()?), <$number>::from_be_bytes(*operand.first_chunk()?))
        };
    }
    let integers = |(one, other): (i64, i64)| one.cmp(&other);
    // As in Java, all NaNs are equal, and above every number.
    let floats = |(one, other): (f64, f64)| match one.is_nan() || other.is_nan() {
        true => one.is_nan().cmp(&other.is_nan()),
        false => one.total_cmp(&other),
    };
    Some(match value_type {
        ValueType::Binary => stored.cmp(operand),
        ValueType::BinaryPrefix => stored[..stored.len().min(operand.len())].cmp(operand),
        ValueType::Int16 => integers(widen(both!(i16))),
        ValueType::Int32 => integers(widen(both!(i32))),
        ValueType::Int64 => integers(both!(i64)),
        ValueType::Float32 => floats(widen(both!(f32))),
        ValueType::Float64 => floats(both!(f64)),
    })
}

fn widen<A: Into<B>, B>((one, other): (A, A)) -> (B, B) {
    (one.into(), other.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_ordered_as_in_java() {
        let less = Some(Ordering::Less);
        assert_eq!(order(ValueType::Int16, &(-1_i16).to_be_bytes(), &1_i16.to_be_bytes()), less);
        assert_eq!(order(ValueType::Int32, &(-1_i32).to_be_bytes(), &1_i32.to_be_bytes()), less);
        assert_eq!(order(ValueType::Float32, &(-2_f32).to_be_bytes(), &(-1_f32).to_be_bytes()), less);
        assert_eq!(order(ValueType::Float64, &(-0_f64).to_be_bytes(), &0_f64.to_be_bytes()), less);
        assert_eq!(order(ValueType::Float64, &f64::INFINITY.to_be_bytes(), &(-f64::NAN).to_be_bytes()), less);
        assert_eq!(order(ValueType::Int64, &[0; 7], &[0; 8]), None);
    }
}
