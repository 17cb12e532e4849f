//! The constructors of HBase's filters and comparators.

use std::rc::Rc;

use staffa_model::filter::{BitOp, Comparator, CompareOp, Comparison, FuzzyKey};
use staffa_model::{Filter, KeyRange};

use crate::arguments::FromValue;
use crate::failure::{Failure, Result};
use crate::value::Value::{Boolean, Integer, List, Nil, Object, Text};
use crate::value::{Items, Value};

/// Java's `Pattern.CASE_INSENSITIVE`, and `DOTALL`, which the comparator has by default.
const IGNORE_CASE: i128 = 2;
const DOT_MATCHES_ALL: i128 = 32;

/// Text in the filter language, or one of Java's filters.
impl FromValue for Filter {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        match &value {
            Text(text) => Ok(staffa_filter::parse(text)?),
            _ => filter(&value).ok_or_else(|| Failure::usage(format!("{what} must be a filter, not {value}"))),
        }
    }
}

pub(super) fn construct(class: &str, mut arguments: Vec<Value>) -> Result<Value> {
    // What the setters change has its place from the start.
    if class.starts_with("SingleColumnValue") && arguments.len() == 4 {
        arguments.extend([Boolean(false), Boolean(true)]);
    }
    let object = Object(class.into(), Rc::new(Items::new(arguments)?));
    match class {
        "ArrayList" if object == Object(class.into(), Rc::default()) => Value::list([]),
        _ if filter(&object).is_some() || comparator(&object).is_some() => Ok(object),
        _ if row_range(&object).is_some() || fuzzy_key(&object).is_some() => Ok(object),
        _ => Err(Failure::not_ruby(&format!("{class:.64}.new with these arguments"))),
    }
}

pub(super) fn is_setter(name: &str) -> bool {
    matches!(name, "addFilter" | "setFilterIfMissing" | "setLatestVersionOnly")
}

/// Applies a setter to the arguments of an object's constructor.
pub(super) fn set(class: &str, parts: &mut Items, name: &str, arguments: Vec<Value>) -> Result {
    let mut changed = parts.to_vec();
    match (name, &mut changed[..], &arguments[..]) {
        ("addFilter", _, [member]) if class == "FilterList" && filter(member).is_some() => changed.extend(arguments),
        ("setFilterIfMissing", [_, _, _, _, flag, _], [given @ Boolean(_)])
        | ("setLatestVersionOnly", [_, _, _, _, _, flag], [given @ Boolean(_)]) => *flag = given.clone(),
        _ => return Err(Failure::not_ruby(&format!("{name} on a {class} with these arguments"))),
    }
    *parts = Items::new(changed)?;
    Ok(())
}

fn filter(value: &Value) -> Option<Filter> {
    let Object(class, arguments) = value else { return None };
    let count = |number: &i128| u32::try_from(*number).ok();
    Some(match (class.as_str(), &arguments[..]) {
        ("FilterList", [Text(operator), members @ ..]) if operator == "MUST_PASS_ONE" => Filter::Or(filters(members)?),
        ("FilterList", [Text(operator), members @ ..]) if operator == "MUST_PASS_ALL" => Filter::And(filters(members)?),
        ("FilterList", members) => Filter::And(filters(members)?),
        ("SkipFilter", [inner]) => Filter::Skip(Box::new(filter(inner)?)),
        ("WhileMatchFilter", [inner]) => Filter::While(Box::new(filter(inner)?)),
        ("KeyOnlyFilter", []) => Filter::KeyOnly { length_as_value: false },
        ("KeyOnlyFilter", &[Boolean(length_as_value)]) => Filter::KeyOnly { length_as_value },
        ("FirstKeyOnlyFilter", []) => Filter::FirstKeyOnly,
        ("PrefixFilter", [Text(prefix)]) => Filter::Prefix(prefix.clone()),
        ("InclusiveStopFilter", [Text(row)]) => Filter::InclusiveStop(row.clone()),
        ("PageFilter", &[Integer(rows)]) => Filter::Page(rows.try_into().ok()?),
        ("RowFilter", test) => Filter::Row(comparison(test)?),
        ("FamilyFilter", test) => Filter::Family(comparison(test)?),
        ("QualifierFilter", test) => Filter::Qualifier(comparison(test)?),
        ("ValueFilter", test) => Filter::Value(comparison(test)?),
        ("ColumnPrefixFilter", [Text(prefix)]) => Filter::ColumnPrefix(prefix.clone()),
        ("MultipleColumnPrefixFilter", [List(prefixes)]) => Filter::MultipleColumnPrefix(each(prefixes, bytes)?),
        ("ColumnRangeFilter", [min, Boolean(min_included), max, Boolean(max_included)]) => Filter::ColumnRange {
            min: bytes(min)?,
            min_included: *min_included,
            max: bytes(max)?,
            max_included: *max_included,
        },
        ("ColumnCountGetFilter", [Integer(limit)]) => Filter::ColumnCountGet(count(limit)?),
        ("ColumnPaginationFilter", [Integer(limit), Integer(offset)]) => {
            Filter::ColumnPagination { limit: count(limit)?, offset: count(offset)? }
        }
        ("ColumnPaginationFilter", [Integer(limit), Text(first)]) => {
            Filter::ColumnPaginationFrom { limit: count(limit)?, first: first.clone() }
        }
        ("TimestampsFilter", [List(times)]) => {
            Filter::Timestamps(each(times, |time| i64::from_value(time.clone(), "").ok())?)
        }
        (
            "SingleColumnValueFilter" | "SingleColumnValueExcludeFilter",
            [Text(family), Text(qualifier), test @ .., Boolean(if_missing), Boolean(latest_only)],
        ) => Filter::SingleColumnValue {
            family: family.clone(),
            qualifier: qualifier.clone(),
            test: comparison(test)?,
            filter_if_missing: *if_missing,
            latest_version_only: *latest_only,
            exclude_column: class.contains("Exclude"),
        },
        ("ColumnValueFilter", [Text(family), Text(qualifier), test @ ..]) => {
            Filter::ColumnValue { family: family.clone(), qualifier: qualifier.clone(), test: comparison(test)? }
        }
        ("DependentColumnFilter", [Text(family), Text(qualifier), rest @ ..]) => {
            let (drop_column, test) = match rest {
                [] => (false, None),
                &[Boolean(drop_column)] => (drop_column, None),
                [Boolean(drop_column), test @ ..] => (*drop_column, Some(comparison(test)?)),
                _ => return None,
            };
            Filter::DependentColumn { family: family.clone(), qualifier: qualifier.clone(), drop_column, test }
        }
        ("FuzzyRowFilter", [List(keys)]) => Filter::FuzzyRow(each(keys, fuzzy_key)?),
        ("MultiRowRangeFilter", [List(ranges)]) => Filter::MultiRowRange(each(ranges, row_range)?),
        ("RandomRowFilter", &[Value::Real(share)]) => {
            Filter::RandomRow { billionths: (share.clamp(0.0, 1.0) * 1e9) as u32, seed: fastrand::u64(..) }
        }
        _ => return None,
    })
}

fn each<T>(values: &[Value], read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    values.iter().map(read).collect()
}

/// They may come one by one, or in a list.
fn filters(members: &[Value]) -> Option<Vec<Filter>> {
    members.iter().cloned().flat_map(Value::into_items).map(|member| filter(&member)).collect()
}

fn bytes(value: &Value) -> Option<bytes::Bytes> {
    match value {
        Text(text) => Some(text.clone()),
        Nil => Some(bytes::Bytes::new()),
        _ => None,
    }
}

fn comparison(arguments: &[Value]) -> Option<Comparison> {
    let [Text(op), operand] = arguments else { return None };
    let op = match &op[..] {
        b"LESS" => CompareOp::Less,
        b"LESS_OR_EQUAL" => CompareOp::LessOrEqual,
        b"EQUAL" => CompareOp::Equal,
        b"NOT_EQUAL" => CompareOp::NotEqual,
        b"GREATER_OR_EQUAL" => CompareOp::GreaterOrEqual,
        b"GREATER" => CompareOp::Greater,
        _ => return None,
    };
    Some(Comparison { op, comparator: bytes(operand).map(Comparator::Binary).or_else(|| comparator(operand))? })
}

fn comparator(value: &Value) -> Option<Comparator> {
    let Object(class, arguments) = value else { return None };
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
    Some(match (class.as_str(), &arguments[..]) {
        ("BinaryComparator", [Text(operand)]) => Comparator::Binary(operand.clone()),
        ("BinaryPrefixComparator", [Text(operand)]) => Comparator::BinaryPrefix(operand.clone()),
        ("BinaryComponentComparator", [Text(operand), Integer(offset)]) => {
            Comparator::BinaryComponent { operand: operand.clone(), offset: u32::try_from(*offset).ok()? }
        }
        ("SubstringComparator", [Text(part)]) => Comparator::Substring(text(part)?),
        ("RegexStringComparator", [Text(pattern)]) => Comparator::Regex { pattern: text(pattern)?, ignore_case: false },
        ("RegexStringComparator", [Text(pattern), Integer(flags)]) if flags & !IGNORE_CASE == DOT_MATCHES_ALL => {
            Comparator::Regex { pattern: text(pattern)?, ignore_case: flags & IGNORE_CASE != 0 }
        }
        ("LongComparator", &[Integer(number)]) => Comparator::Long(number.try_into().ok()?),
        ("BitComparator", [Text(operand), Text(op)]) => {
            let ops = [("AND", BitOp::And), ("OR", BitOp::Or), ("XOR", BitOp::Xor)];
            Comparator::Bits { operand: operand.clone(), op: ops.into_iter().find(|(name, _)| op == name)?.1 }
        }
        _ => return None,
    })
}

fn row_range(value: &Value) -> Option<KeyRange> {
    match value {
        Object(class, arguments) if class == "RowRange" => match &arguments[..] {
            [low, Boolean(low_included), high, Boolean(high_included)] => {
                Some(KeyRange::between((bytes(low)?, *low_included), (bytes(high)?, *high_included)))
            }
            _ => None,
        },
        _ => None,
    }
}

fn fuzzy_key(value: &Value) -> Option<FuzzyKey> {
    match value {
        Object(class, arguments) if class == "Pair" => match &arguments[..] {
            [Text(key), Text(mask)] => Some(FuzzyKey { key: key.clone(), mask: mask.clone() }),
            _ => None,
        },
        _ => None,
    }
}
