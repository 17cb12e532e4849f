//! The Java classes that scripts for HBase's shell use: `Bytes`, constants, and through [`filters`] the filters.

use bytes::Bytes;
use staffa_model::from_printable;

use super::filters;
use crate::failure::{Failure, Result};
use crate::format::Formatter;
use crate::value::{Value, check_size};

/// Each constant stands for its name.
const ENUMS: [(&str, &str); 5] = [
    ("CompareOp", COMPARISONS),
    ("CompareOperator", COMPARISONS),
    ("Operator", "MUST_PASS_ALL MUST_PASS_ONE"),
    ("BitwiseOp", "AND OR XOR"),
    ("KeepDeletedCells", "FALSE TRUE TTL"),
];
const COMPARISONS: &str = "LESS LESS_OR_EQUAL EQUAL NOT_EQUAL GREATER_OR_EQUAL GREATER";

/// A static method or a constant of a class.
pub(super) fn member(class: &str, name: &str, arguments: Vec<Value>) -> Result<Value> {
    let constants = ENUMS.iter().find(|(known, _)| *known == class).map_or("", |(_, constants)| constants);
    let constant = |name: &[u8]| constants.split(' ').find(|known| known.as_bytes() == name).map(Value::text);
    let found = match (class, name, &arguments[..]) {
        (_, "new", _) => return filters::construct(class, arguments),
        (_, "valueOf", [Value::Text(name)]) if !constants.is_empty() => constant(name),
        (_, _, []) if !constants.is_empty() => constant(name.as_bytes()),
        ("CompareFilter", "CompareOp", []) | ("FilterList", "Operator", []) | ("BitComparator", "BitwiseOp", []) => {
            Some(Value::Class(name.into()))
        }
        ("Bytes", ..) => of_bytes(name, &arguments)?,
        ("HConstants", _, []) => hbase_constant(name),
        ("Long", "MAX_VALUE", []) => Some(Value::Integer(i64::MAX.into())),
        ("Integer", "MAX_VALUE", []) => Some(Value::Integer(i32::MAX.into())),
        ("Arrays", "asList", _) => Some(Value::list(arguments.into_iter().flat_map(Value::into_items))?),
        _ => None,
    };
    found.ok_or_else(|| Failure::not_ruby(&format!("{class:.64}.{name:.64}")))
}

fn hbase_constant(name: &str) -> Option<Value> {
    Some(match name {
        "FOREVER" | "ALL_VERSIONS" => Value::Integer(i32::MAX.into()),
        "LATEST_TIMESTAMP" => Value::Integer(i64::MAX.into()),
        "REPLICATION_SCOPE_LOCAL" => Value::Integer(0),
        "REPLICATION_SCOPE_GLOBAL" => Value::Integer(1),
        "DEFAULT_BLOCKSIZE" => Value::Integer(64 << 10),
        "MINUTE_IN_SECONDS" => Value::Integer(60),
        "HOUR_IN_SECONDS" => Value::Integer(3600),
        "DAY_IN_SECONDS" => Value::Integer(86_400),
        "EMPTY_BYTE_ARRAY" | "EMPTY_START_ROW" | "EMPTY_END_ROW" => Value::text(""),
        "NAME" | "VERSIONS" | "IN_MEMORY" | "METADATA" | "CONFIGURATION" => Value::text(name),
        _ => return None,
    })
}

/// JRuby hands a whole number to Java as a long, and any other as a double.
fn of_bytes(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let bytes: Bytes = match (name, arguments) {
        ("toBytes", [Value::Text(text)]) => text.clone(),
        ("toBytes", &[Value::Integer(number)]) if let Ok(long) = i64::try_from(number) => {
            long.to_be_bytes().to_vec().into()
        }
        ("toBytes", [Value::Real(number)]) => number.to_be_bytes().to_vec().into(),
        ("toBytes", &[Value::Boolean(flag)]) => vec![if flag { 0xFF } else { 0 }].into(),
        ("toBytesBinary", [Value::Text(text)]) => from_printable(text),
        ("add", [Value::Text(first), Value::Text(second)]) => {
            check_size(first.len() + second.len())?;
            [first.clone(), second.clone()].concat().into()
        }
        ("toString" | "toStringBinary" | "toHex", [Value::Text(bytes)]) => {
            let text = Formatter::named(name)?.show(bytes)?;
            check_size(text.len())?;
            text.into()
        }
        ("toShort" | "toInt" | "toLong", [Value::Text(bytes)]) => {
            return Ok(Formatter::named(name)?.show(bytes)?.parse().ok().map(Value::Integer));
        }
        _ => return Ok(None),
    };
    Ok(Some(Value::Text(bytes)))
}
