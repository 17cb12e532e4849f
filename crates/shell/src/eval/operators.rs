//! Ruby's operators.

use std::cmp::Ordering;

use super::{ranges, sprintf};
use crate::failure::{Failure, Result};
use crate::value::{Value, check_size};

pub(super) fn real(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Real(number) => Some(number),
        _ => None,
    }
}

pub(super) fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(right)),
        (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        _ => real(left)?.partial_cmp(&real(right)?),
    }
}

pub(super) fn apply(left: Value, operator: &str, right: &Value) -> Result<Value> {
    let order = compare(&left, right);
    Ok(match (left, operator, right) {
        (left, "==" | "!=", _) => (order.map_or(left == *right, Ordering::is_eq) == (operator == "==")).into(),
        (_, "<", _) if let Some(order) = order => order.is_lt().into(),
        (_, "<=", _) if let Some(order) = order => order.is_le().into(),
        (_, ">", _) if let Some(order) = order => order.is_gt().into(),
        (_, ">=", _) if let Some(order) = order => order.is_ge().into(),
        (Value::Integer(first), "..", &Value::Integer(last)) => Value::Range(first, last),
        (Value::Integer(first), "...", &Value::Integer(stop)) => Value::Range(first, stop.saturating_sub(1)),
        (Value::Text(first), ".." | "...", Value::Text(last)) => ranges::of_text(&first, last, operator == "..")?,
        (Value::Integer(left), _, &Value::Integer(right)) => Value::Integer(of_integers(left, operator, right)?),
        (Value::Text(left), "+", Value::Text(right)) => {
            check_size(left.len() + right.len())?;
            // The bytes are taken over if nothing else holds them, so a long sum is not copied again and again.
            let mut text = Vec::from(left);
            text.extend_from_slice(right);
            Value::Text(text.into())
        }
        (Value::Text(text), "*", &Value::Integer(times @ 0..)) => {
            let times = usize::try_from(times).unwrap_or(usize::MAX);
            check_size(text.len().saturating_mul(times))?;
            Value::Text(text.repeat(times).into())
        }
        (Value::Text(pattern), "%", _) => sprintf::format(&pattern, &right.clone().into_items())?,
        (Value::List(left), "+", Value::List(right)) => Value::list(left.iter().chain(right.iter()).cloned())?,
        (left, ..) => {
            let result = real(&left).zip(real(right)).and_then(|(left, right)| of_reals(left, operator, right));
            let advice = if matches!(left, Value::Text(_)) { "; a number becomes text by to_s" } else { "" };
            Value::Real(
                result.ok_or_else(|| Failure::usage(format!("cannot work out {left} {operator} {right}{advice}")))?,
            )
        }
    })
}

/// Division rounds down, and a remainder has the divisor's sign.
fn of_integers(left: i128, operator: &str, right: i128) -> Result<i128> {
    let is_rounded_up = left.checked_rem(right).is_some_and(|rest| rest != 0 && (rest < 0) != (right < 0));
    let result = match operator {
        "/" | "%" if right == 0 => return Err(Failure::usage(format!("{left} is divided by 0"))),
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right).map(|quotient| quotient - i128::from(is_rounded_up)),
        "%" => left.checked_rem(right).map(|rest| if is_rounded_up { rest + right } else { rest }),
        "**" => right.try_into().ok().and_then(|power| left.checked_pow(power)),
        "<<" => right.try_into().ok().and_then(|bits| left.checked_mul(2_i128.checked_pow(bits)?)),
        _ => None,
    };
    result.ok_or_else(|| Failure::usage(format!("{left} {operator} {right} is not a whole number of 128 bits")))
}

fn of_reals(left: f64, operator: &str, right: f64) -> Option<f64> {
    Some(match operator {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        "**" => left.powf(right),
        _ => return None,
    })
}
