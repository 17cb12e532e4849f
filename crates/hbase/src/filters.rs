//! Filters and comparators as Java's client sends them: a class's name, and its fields.

use bytes::Bytes;
use prost::Message;
use staffa_env::Env;
use staffa_filter::{MAX_DEPTH, too_deep};
use staffa_model::filter::{BitOp, Comparator, CompareOp, Comparison, FuzzyKey};
use staffa_model::{Error, Filter, KeyRange, Result};

use crate::exception::unsupported;
use crate::spark;
use crate::wire::{self, JavaObject, Operator};

const PACKAGE: &str = "org.apache.hadoop.hbase.filter.";

/// Decodes a message from a client, with the limit on its fields that gRPC's have.
pub fn decode<M: Message + Default>(bytes: Bytes) -> Result<M> {
    let mut message = M::default();
    staffa_net::decode(&mut message, bytes).map(|_| message)
}

fn fields<M: Message + Default>(object: &JavaObject) -> Result<M> {
    decode(object.fields.clone().unwrap_or_default())
}

fn needs_jvm(what: &str, class: &str) -> Error {
    unsupported(format_args!("the {what} {class:.200}: it has HBase's own, and cannot load Java classes"))
}

pub fn filter(object: &JavaObject, env: &Env) -> Result<Filter> {
    nested(object, env, &mut 0, 0)
}

fn nested(object: &JavaObject, env: &Env, parts: &mut usize, depth: usize) -> Result<Filter> {
    *parts += 1;
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    staffa_filter::check_parts(*parts)?;
    let mut inner = |object: &JavaObject| nested(object, env, parts, depth + 1);
    Ok(match object.class.strip_prefix(PACKAGE).unwrap_or_default() {
        "FilterList" => {
            let list: wire::FilterList = fields(object)?;
            let members = list.members.iter().map(inner).collect::<Result<_>>()?;
            if list.kind == 2 { Filter::Or(members) } else { Filter::And(members) }
        }
        "SkipFilter" => Filter::Skip(Box::new(inner(&fields::<wire::WrappingFilter>(object)?.inner)?)),
        "WhileMatchFilter" => Filter::While(Box::new(inner(&fields::<wire::WrappingFilter>(object)?.inner)?)),
        name => leaf(name, object, env)?,
    })
}

fn leaf(name: &str, object: &JavaObject, env: &Env) -> Result<Filter> {
    let bytes = || Ok::<_, Error>(fields::<wire::OneBytes>(object)?.bytes.unwrap_or_default());
    let list = || Ok::<_, Error>(fields::<wire::ManyBytes>(object)?.list);
    let test = || {
        let wire::Comparison { operator, comparator } = fields::<wire::ComparingFilter>(object)?.comparison;
        comparison(operator, &comparator.unwrap_or_default())
    };
    Ok(match name {
        "RowFilter" => Filter::Row(test()?),
        "FamilyFilter" => Filter::Family(test()?),
        "QualifierFilter" => Filter::Qualifier(test()?),
        "ValueFilter" => Filter::Value(test()?),
        "PrefixFilter" => Filter::Prefix(bytes()?),
        "ColumnPrefixFilter" => Filter::ColumnPrefix(bytes()?),
        "InclusiveStopFilter" => Filter::InclusiveStop(bytes()?),
        "MultipleColumnPrefixFilter" => Filter::MultipleColumnPrefix(list()?),
        "FirstKeyValueMatchingQualifiersFilter" => Filter::FirstKeyValueMatchingQualifiers(list()?),
        "FirstKeyOnlyFilter" => Filter::FirstKeyOnly,
        "KeyOnlyFilter" => Filter::KeyOnly { length_as_value: fields::<wire::OneFlag>(object)?.flag },
        "PageFilter" => Filter::Page(count(fields::<wire::OneNumber>(object)?.number)?),
        "ColumnCountGetFilter" => Filter::ColumnCountGet(count(fields::<wire::OneNumber>(object)?.number)?),
        "TimestampsFilter" => Filter::Timestamps(fields::<wire::TimestampsFilter>(object)?.timestamps),
        "ColumnPaginationFilter" => {
            let wire::PaginationFilter { limit, offset, first } = fields(object)?;
            let limit = count(limit.into())?;
            match first {
                Some(first) => Filter::ColumnPaginationFrom { limit, first },
                None => Filter::ColumnPagination { limit, offset: count(offset.unwrap_or_default().into())? },
            }
        }
        "ColumnRangeFilter" => {
            let ((min, min_included), (max, max_included)) = ends(fields(object)?);
            Filter::ColumnRange { min, min_included, max, max_included }
        }
        "MultiRowRangeFilter" => {
            let ranges = fields::<wire::RowRangesFilter>(object)?.ranges.into_iter().map(ends);
            Filter::MultiRowRange(ranges.map(|(low, high)| KeyRange::between(low, high)).collect())
        }
        "FuzzyRowFilter" => Filter::FuzzyRow(fuzzy_keys(fields(object)?)),
        "RandomRowFilter" => {
            let billionths = (f64::from(fields::<wire::RandomFilter>(object)?.chance) * 1e9) as u32;
            Filter::RandomRow { billionths, seed: env.random_u64() }
        }
        "SingleColumnValueFilter" => single_column(fields(object)?, false)?,
        "SingleColumnValueExcludeFilter" => single_column(fields::<wire::ExcludingFilter>(object)?.inner, true)?,
        "ColumnValueFilter" => {
            let wire::ColumnFilter { family, qualifier, operator, comparator, .. } = fields(object)?;
            let (family, qualifier) = (family.unwrap_or_default(), qualifier.unwrap_or_default());
            Filter::ColumnValue { family, qualifier, test: comparison(operator, &comparator)? }
        }
        "DependentColumnFilter" => {
            let filter: wire::ComparingFilter = fields(object)?;
            let (drop_column, test) = (filter.drop_column(), filter.comparison.comparator.map(|_| test()).transpose()?);
            let (family, qualifier) = (filter.family.unwrap_or_default(), filter.qualifier.unwrap_or_default());
            Filter::DependentColumn { family, qualifier, drop_column, test }
        }
        _ if object.class == spark::CLASS => Filter::Where(spark::predicate(&fields(object)?)?),
        _ => return Err(needs_jvm("filter", &object.class)),
    })
}

fn count<T: TryFrom<i64>>(number: i64) -> Result<T> {
    number.try_into().map_err(|_| Error::invalid(format!("a filter's limit or offset cannot be {number}")))
}

fn ends(bounds: wire::Bounds) -> ((Bytes, bool), (Bytes, bool)) {
    let (low_included, high_included) = (bounds.low_included(), bounds.high_included());
    ((bounds.low.unwrap_or_default(), low_included), (bounds.high.unwrap_or_default(), high_included))
}

fn single_column(filter: wire::ColumnFilter, exclude_column: bool) -> Result<Filter> {
    Ok(Filter::SingleColumnValue {
        test: comparison(filter.operator, &filter.comparator)?,
        filter_if_missing: filter.filter_if_missing(),
        latest_version_only: filter.latest_version_only(),
        family: filter.family.unwrap_or_default(),
        qualifier: filter.qualifier.unwrap_or_default(),
        exclude_column,
    })
}

/// Most releases send a fixed byte as 0xFF and a free one as 0 or 2. The newest send 0 and 1, as users write them.
///
/// A mask of zeros alone could be either. An old release that means them as free has zeroed the key too.
fn fuzzy_keys(filter: wire::FuzzyFilter) -> Vec<FuzzyKey> {
    let is_new = filter.is_new();
    let pattern = |wire::Pair { key, value: mask }| {
        let is_erased = !is_new && key.iter().chain(&mask).all(|&byte| byte == 0);
        let fixed = if is_erased || mask.iter().any(|&byte| byte > 1) { 0xFF } else { 0 };
        FuzzyKey { key, mask: mask.iter().map(|&byte| u8::from(byte != fixed)).collect() }
    };
    filter.patterns.into_iter().map(pattern).collect()
}

/// None for HBase's `NO_OP`, which nothing passes.
pub fn operator(number: i32) -> Result<Option<CompareOp>> {
    Ok(Some(match Operator::try_from(number).map_err(|_| Error::invalid(format!("{number} is no operator")))? {
        Operator::Less => CompareOp::Less,
        Operator::LessOrEqual => CompareOp::LessOrEqual,
        Operator::Equal => CompareOp::Equal,
        Operator::NotEqual => CompareOp::NotEqual,
        Operator::GreaterOrEqual => CompareOp::GreaterOrEqual,
        Operator::Greater => CompareOp::Greater,
        Operator::Never => return Ok(None),
    }))
}

fn comparison(number: i32, object: &JavaObject) -> Result<Comparison> {
    let constant = |passes: bool| {
        let op = if passes { CompareOp::Equal } else { CompareOp::NotEqual };
        Comparison { op, comparator: Comparator::BinaryPrefix(Bytes::new()) }
    };
    let Some(op) = operator(number)? else { return Ok(constant(false)) };
    // In Java, a comparator that can only match or not calls what does not match "less".
    let (on_match, otherwise) = (op.holds(std::cmp::Ordering::Equal), op.holds(std::cmp::Ordering::Less));
    Ok(match comparator(object)? {
        None => constant(otherwise),
        Some(
            comparator @ (Comparator::Binary(_) | Comparator::BinaryPrefix(_) | Comparator::BinaryComponent { .. }),
        ) => Comparison { op, comparator },
        Some(comparator @ (Comparator::Long(_) | Comparator::Decimal(_))) => Comparison { op, comparator },
        Some(_) if on_match == otherwise => constant(on_match),
        Some(comparator) => {
            Comparison { op: if on_match { CompareOp::Equal } else { CompareOp::NotEqual }, comparator }
        }
    })
}

/// None for `NullComparator`, which no stored value matches.
pub fn comparator(object: &JavaObject) -> Result<Option<Comparator>> {
    let operand = || Ok::<_, Error>(fields::<wire::OperandComparator>(object)?.operand.bytes.unwrap_or_default());
    Ok(Some(match object.class.strip_prefix(PACKAGE).unwrap_or_default() {
        "NullComparator" => return Ok(None),
        "BinaryComparator" => Comparator::Binary(operand()?),
        "BinaryPrefixComparator" => Comparator::BinaryPrefix(operand()?),
        "BigDecimalComparator" => Comparator::Decimal(operand()?),
        "SubstringComparator" => Comparator::Substring(fields::<wire::OneText>(object)?.text),
        "RegexStringComparator" => regex(fields(object)?)?,
        "LongComparator" => match operand()?[..].try_into() {
            Ok(bytes) => Comparator::Long(i64::from_be_bytes(bytes)),
            Err(_) => return Err(Error::invalid("a long comparator's operand must be eight bytes")),
        },
        "BinaryComponentComparator" => {
            let wire::ComponentComparator { operand, offset } = fields(object)?;
            Comparator::BinaryComponent { operand, offset }
        }
        "BitComparator" => match fields::<wire::OperandComparator>(object)?.bit_operation() {
            number @ 1..=3 => {
                Comparator::Bits { operand: operand()?, op: [BitOp::And, BitOp::Or, BitOp::Xor][number as usize - 1] }
            }
            number => return Err(Error::invalid(format!("{number} is no operation on bits"))),
        },
        _ => return Err(needs_jvm("comparator", &object.class)),
    }))
}

fn regex(wire::RegexComparator { mut pattern, flags, charset, engine }: wire::RegexComparator) -> Result<Comparator> {
    const IGNORE_CASE: i32 = 2;
    const COMMENTS: i32 = 4;
    const MULTILINE: i32 = 8;
    const LITERAL: i32 = 16;
    const DOT_ALL: i32 = 32;
    const UNICODE_CASE: i32 = 64;
    let unknown = flags & !(IGNORE_CASE | COMMENTS | MULTILINE | LITERAL | DOT_ALL | UNICODE_CASE);
    if unknown != 0 {
        return Err(unsupported(format_args!("a pattern with the flags {unknown:#x}")));
    }
    if let Some(engine) = engine.filter(|engine| engine != "JAVA") {
        return Err(unsupported(format_args!("the engine {engine:.32} for patterns; use JAVA")));
    }
    if flags & LITERAL != 0 {
        pattern = format!(r"\Q{}\E", pattern.replace(r"\E", r"\E\\E\Q"));
    } else {
        let inline =
            [(flags & DOT_ALL == 0, "(?-s)"), (flags & MULTILINE != 0, "(?m)"), (flags & COMMENTS != 0, "(?x)")];
        pattern = inline.iter().filter(|(is_set, _)| *is_set).map(|(_, text)| *text).chain([&pattern[..]]).collect();
    }
    let ignore_case = flags & IGNORE_CASE != 0;
    match &charset[..] {
        "UTF-8" => Ok(Comparator::Regex { pattern, ignore_case }),
        "ISO-8859-1" => Ok(Comparator::ByteRegex { pattern, ignore_case }),
        _ => Err(unsupported(format_args!("the charset {charset:.32} for patterns; use UTF-8 or ISO-8859-1"))),
    }
}
