//! Predicates on whole rows.

use staffa_filter::too_deep;
use staffa_model::filter::{Field, Predicate, ValueType};
use staffa_model::{Error, Result};

use super::filters::parse_operator;
use crate::wire::predicate::Kind;
use crate::wire::{self, each, known, required};

const VALUE_TYPES: [(ValueType, wire::ValueType); 7] = [
    (ValueType::Binary, wire::ValueType::Unspecified),
    (ValueType::BinaryPrefix, wire::ValueType::BinaryPrefix),
    (ValueType::Int16, wire::ValueType::Int16),
    (ValueType::Int32, wire::ValueType::Int32),
    (ValueType::Int64, wire::ValueType::Int64),
    (ValueType::Float32, wire::ValueType::Float32),
    (ValueType::Float64, wire::ValueType::Float64),
];

impl From<wire::Field> for Field {
    fn from(wire::Field { family, qualifier }: wire::Field) -> Self {
        if family.is_empty() { Self::Key } else { Self::Column { family, qualifier } }
    }
}

impl From<&Field> for wire::Field {
    fn from(field: &Field) -> Self {
        match field.clone() {
            Field::Key => Self::default(),
            Field::Column { family, qualifier } => Self { family, qualifier },
        }
    }
}

impl TryFrom<wire::Predicate> for Predicate {
    type Error = Error;

    /// The decoder has already bounded the depth.
    fn try_from(predicate: wire::Predicate) -> Result<Self> {
        Ok(match required(predicate.kind, "the predicate's kind")? {
            Kind::AllOf(list) => Self::And(each(list.predicates)?),
            Kind::AnyOf(list) => Self::Or(each(list.predicates)?),
            Kind::Present(field) => Self::Present(field.into()),
            Kind::Absent(field) => Self::Absent(field.into()),
            Kind::Compare(wire::FieldComparison { field, op, r#type, operand }) => {
                let wanted: wire::ValueType = known(r#type, "ValueType")?;
                let value_type = required(VALUE_TYPES.iter().find(|pair| pair.1 == wanted), "the value's type")?.0;
                Self::Compare { field: field.unwrap_or_default().into(), op: parse_operator(op)?, value_type, operand }
            }
        })
    }
}

pub(super) fn to_wire(predicate: &Predicate, depth_left: usize) -> Result<wire::Predicate> {
    let list = |parts: &[Predicate]| {
        let parts = parts.iter().map(|part| to_wire(part, depth_left.checked_sub(1).ok_or_else(too_deep)?));
        parts.collect::<Result<_>>().map(|predicates| wire::PredicateList { predicates })
    };
    let kind = match predicate {
        Predicate::And(parts) => Kind::AllOf(list(parts)?),
        Predicate::Or(parts) => Kind::AnyOf(list(parts)?),
        Predicate::Present(field) => Kind::Present(field.into()),
        Predicate::Absent(field) => Kind::Absent(field.into()),
        Predicate::Compare { field, op, value_type, operand } => Kind::Compare(wire::FieldComparison {
            field: Some(field.into()),
            op: wire::CompareOperator::from(*op).into(),
            r#type: required(VALUE_TYPES.iter().find(|pair| pair.0 == *value_type), "the value's type")?.1.into(),
            operand: operand.clone(),
        }),
    };
    Ok(wire::Predicate { kind: Some(kind) })
}
