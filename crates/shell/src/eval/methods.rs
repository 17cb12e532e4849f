//! The methods of Ruby's numbers, strings, lists and hashes that take no block.

use bytes::Bytes;

use super::{operators, ranges, sprintf};
use crate::failure::{Failure, Result};
use crate::value::{Value, check_size};

pub(super) fn missing(receiver: &Value, name: &str) -> Failure {
    Failure::not_ruby(&format!("{name:.64} on {receiver} with these arguments"))
}

pub(super) fn call(receiver: Value, name: &str, arguments: &[Value]) -> Result<Value> {
    let result = match (&receiver, name, arguments) {
        (_, "!", []) => Some((!receiver.is_true()).into()),
        (&Value::Real(number), "-@", []) => Some(Value::Real(-number)),
        (_, "-@", []) => return operators::apply(Value::Integer(0), "-", &receiver),
        (_, _, [right]) if name != "[]" && !name.starts_with(char::is_alphabetic) => {
            return operators::apply(receiver, name, right);
        }
        (_, "to_s" | "toString", []) => Some(Value::Text(receiver.to_text()?)),
        (_, "inspect", []) => Some(Value::text(receiver.inspect()?)),
        (_, "nil?", []) => Some((receiver == Value::Nil).into()),
        (&Value::Integer(number), ..) => of_integer(number, name, arguments)?,
        (&Value::Real(number), ..) => of_real(number, name, arguments),
        (Value::Text(text), ..) => of_text(text, name, arguments)?,
        (Value::List(items), ..) => of_list(items, name, arguments)?,
        (&Value::Range(first, last), "step", &[Value::Integer(step @ 0..)]) => {
            Some(ranges::stepped(first, last, step)?)
        }
        (&Value::Range(first, last), "include?", &[Value::Integer(number)]) => {
            Some((first..=last).contains(&number).into())
        }
        // In Ruby these depend on whether it was written with two dots or three.
        (Value::Range(..), "include?" | "last", _) => None,
        (Value::Range(..), ..) => of_list(&Value::list(ranges::items(&receiver)?)?.into_items(), name, arguments)?,
        (Value::Hash(pairs), ..) => of_hash(pairs, name, arguments)?,
        _ => None,
    };
    result.ok_or_else(|| missing(&receiver, name))
}

fn of_integer(number: i128, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    Ok(Some(match (name, arguments) {
        ("to_i", []) => Value::Integer(number),
        ("to_f", []) => Value::Real(number as f64),
        ("abs", []) => Value::Integer(number.saturating_abs()),
        ("even?" | "odd?", []) => ((number % 2 == 0) == (name == "even?")).into(),
        ("chr", []) if let Ok(byte) = u8::try_from(number) => Value::Text(vec![byte].into()),
        ("to_s", [Value::Integer(16)]) if number >= 0 => Value::text(format_args!("{number:x}")),
        ("to_s", [Value::Integer(2)]) if number >= 0 => Value::text(format_args!("{number:b}")),
        ("times", []) => Value::Range(0, number.saturating_sub(1)),
        ("upto", &[Value::Integer(last)]) => Value::Range(number, last),
        ("downto", &[Value::Integer(last)]) => ranges::stepped(number, last, -1)?,
        ("step", &[Value::Integer(last), Value::Integer(step)]) => ranges::stepped(number, last, step)?,
        _ => return Ok(None),
    }))
}

fn of_real(number: f64, name: &str, arguments: &[Value]) -> Option<Value> {
    let whole = match (name, arguments) {
        ("to_f", []) => return Some(Value::Real(number)),
        ("to_i", []) => number.trunc(),
        ("round", []) => number.round(),
        ("floor", []) => number.floor(),
        ("ceil", []) => number.ceil(),
        _ => return None,
    };
    (whole.abs() < i128::MAX as f64).then_some(Value::Integer(whole as i128))
}

fn of_text(bytes: &Bytes, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    Ok(Some(match (name, arguments) {
        ("to_java_bytes" | "getBytes", []) => Value::Text(bytes.clone()),
        ("bytesize", []) => bytes.len().into(),
        ("empty?", []) => bytes.is_empty().into(),
        ("start_with?", [Value::Text(start)]) => bytes.starts_with(start).into(),
        ("end_with?", [Value::Text(end)]) => bytes.ends_with(end).into(),
        ("rjust" | "ljust", [Value::Integer(width), rest @ ..]) => {
            let filler: &[u8] = match rest {
                [] => b" ",
                [Value::Text(filler)] => filler,
                _ => return Ok(None),
            };
            let width = usize::try_from(*width).unwrap_or(0);
            check_size(width)?;
            Value::Text(sprintf::padded(bytes, width, filler, name == "rjust").into())
        }
        _ => return str::from_utf8(bytes).map_or(Ok(None), |text| of_characters(text, name, arguments)),
    }))
}

fn of_characters(text: &str, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let other = match arguments {
        [Value::Text(other)] => str::from_utf8(other).ok(),
        _ => None,
    };
    Ok(Some(match (name, arguments) {
        ("size" | "length", []) => text.chars().count().into(),
        ("upcase", []) => Value::text(text.to_uppercase()),
        ("downcase", []) => Value::text(text.to_lowercase()),
        ("reverse", []) => Value::text(String::from_iter(text.chars().rev())),
        ("strip", []) => Value::text(text.trim_ascii()),
        ("to_i", []) if let Ok(number) = text.trim_ascii().parse() => Value::Integer(number),
        ("include?", _) if let Some(part) = other => text.contains(part).into(),
        ("split", _) if arguments.is_empty() || other == Some(" ") => {
            Value::list(text.split_ascii_whitespace().map(Value::text))?
        }
        // Ruby drops the empty parts at the end.
        ("split", _) if let Some(separator) = other.filter(|separator| !separator.is_empty()) => {
            Value::list(text.trim_end_matches(separator).split_terminator(separator).map(Value::text))?
        }
        _ => return Ok(None),
    }))
}

fn of_list(items: &[Value], name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let item = |index: i128| {
        let index = usize::try_from(if index < 0 { index + items.len() as i128 } else { index });
        index.ok().and_then(|index| items.get(index)).cloned().unwrap_or(Value::Nil)
    };
    Ok(Some(match (name, arguments) {
        ("to_a", []) => Value::list(items.to_vec())?,
        ("size" | "length" | "count", []) => items.len().into(),
        ("empty?", []) => items.is_empty().into(),
        ("first", []) => item(0),
        ("last", []) => item(-1),
        ("[]", &[Value::Integer(index)]) => item(index),
        ("include?", [wanted]) => items.contains(wanted).into(),
        ("reverse", []) => Value::list(items.iter().rev().cloned())?,
        ("join", [] | [Value::Text(_)]) if !items.iter().any(|item| matches!(item, Value::List(_))) => {
            let (separator, mut text) = (arguments.first().unwrap_or(&Value::Nil).to_text()?, Vec::new());
            for (index, item) in items.iter().enumerate() {
                text.extend_from_slice(if index > 0 { &separator } else { &[] });
                text.extend(item.to_text()?);
                check_size(text.len())?;
            }
            Value::Text(text.into())
        }
        _ => return Ok(None),
    }))
}

fn of_hash(pairs: &[(String, Value)], name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    Ok(Some(match (name, arguments) {
        ("[]", [key]) => {
            let key = key.to_text()?;
            pairs.iter().rfind(|(own, _)| key == own).map_or(Value::Nil, |(_, value)| value.clone())
        }
        ("keys", []) => Value::list(pairs.iter().map(|(key, _)| Value::text(key)))?,
        ("values", []) => Value::list(pairs.iter().map(|(_, value)| value.clone()))?,
        ("merge", [Value::Hash(newer)]) => Value::hash([pairs, newer].concat())?,
        _ => return Ok(None),
    }))
}
