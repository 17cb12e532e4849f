//! Aggregates on the wire.

use staffa_aggregate::{Aggregates, Number, NumberType};
use staffa_model::Result;
use staffa_rpc::wire::number::Kind;
use staffa_rpc::wire::{self, required};

pub(crate) fn number_type(wanted: wire::NumberType) -> Result<NumberType> {
    match wanted {
        wire::NumberType::Unspecified => required(None, "the type of the numbers"),
        wire::NumberType::Int64 => Ok(NumberType::Int64),
        wire::NumberType::Float64 => Ok(NumberType::Float64),
        wire::NumberType::Decimal => Ok(NumberType::Decimal),
    }
}

pub(crate) fn response(Aggregates { rows, values, min, max, sum, .. }: Aggregates) -> wire::AggregateResponse {
    let [min, max, sum] = [min, max, sum].map(|figure| figure.map(number));
    wire::AggregateResponse { rows, values, min, max, sum }
}

fn number(number: Number) -> wire::Number {
    let kind = match number {
        Number::Integer(integer) => integer.try_into().ok().map(Kind::Integer),
        Number::Float(real) => Some(Kind::Real(real)),
        Number::Decimal(_) => None,
    };
    wire::Number { kind: kind.or_else(|| Some(Kind::Decimal(number.to_string()))) }
}
