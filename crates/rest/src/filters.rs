//! A scanner's filter. Its JSON names Java's classes and fields, so it is read as the RPC's form of the same.

use bytes::Bytes;
use prost::Message;
use staffa_env::Env;
use staffa_filter::{MAX_DEPTH, MAX_TEXT_BYTES};
use staffa_hbase::exception::unsupported;
use staffa_hbase::wire::{self, JavaObject};
use staffa_model::{Error, Filter};
use staffa_net::Ticket;

use crate::element::Element;
use crate::{Failure, Result, keys};

/// In the order of their numbers.
const OPERATORS: &[&str] = &["LESS", "LESS_OR_EQUAL", "EQUAL", "NOT_EQUAL", "GREATER_OR_EQUAL", "GREATER", "NO_OP"];
/// The flag that Java's comparator has by default.
const DOT_ALL: i32 = 32;

/// From JSON, or else from the filter language.
pub fn parse(text: &str, env: &Env, ticket: &Ticket) -> Result<Filter> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::too_large("the filter's text", text.len(), MAX_TEXT_BYTES).into());
    }
    if !text.trim_start().starts_with('{') {
        return Ok(staffa_filter::parse(text.as_bytes())?);
    }
    Ok(staffa_hbase::filters::filter(&filter(Element::from_json(text.as_bytes(), ticket)?, 0)?, env)?)
}

fn filter(mut given: Element, depth: usize) -> Result<JavaObject> {
    if depth > MAX_DEPTH {
        return Err(staffa_filter::too_deep().into());
    }
    let class = needed("type", given.text("type")?)?;
    let fields = match &class[..] {
        "FilterList" => {
            let kind = 1 + choice(&mut given, &["MUST_PASS_ALL", "MUST_PASS_ONE"])?;
            wire::FilterList { kind, members: given.list("filters", |it| filter(it, depth + 1))? }.encode_to_vec()
        }
        "SkipFilter" | "WhileMatchFilter" => {
            let inner = filter(needed("filters", given.one("filters")?)?, depth + 1)?;
            wire::WrappingFilter { inner }.encode_to_vec()
        }
        _ => leaf(&class, &mut given)?,
    };
    given.finish().map(|()| object(&class, fields))
}

fn leaf(class: &str, given: &mut Element) -> Result<Vec<u8>> {
    Ok(match class {
        "FirstKeyOnlyFilter" | "KeyOnlyFilter" => Vec::new(),
        "PrefixFilter" | "ColumnPrefixFilter" | "InclusiveStopFilter" => operand(given)?.encode_to_vec(),
        "MultipleColumnPrefixFilter" => {
            wire::ManyBytes { list: given.list("prefixes", Element::into_bytes)? }.encode_to_vec()
        }
        "PageFilter" => wire::OneNumber { number: needed("value", given.value("value")?)? }.encode_to_vec(),
        "ColumnCountGetFilter" => wire::OneNumber { number: needed("limit", given.value("limit")?)? }.encode_to_vec(),
        "ColumnPaginationFilter" => {
            let (limit, offset) = (needed("limit", given.value("limit")?)?, given.value("offset")?);
            wire::PaginationFilter { limit, offset, first: None }.encode_to_vec()
        }
        "RandomRowFilter" => wire::RandomFilter { chance: needed("chance", given.value("chance")?)? }.encode_to_vec(),
        "TimestampsFilter" => {
            let timestamps = given.list("timestamps", |it| keys::parse("a timestamp", it.into_text()?.as_bytes()))?;
            wire::TimestampsFilter { timestamps }.encode_to_vec()
        }
        "ColumnRangeFilter" => bounds(given, "minColumn", "maxColumn")?.encode_to_vec(),
        "MultiRowRangeFilter" => {
            let range =
                |mut it: Element| bounds(&mut it, "startRow", "stopRow").and_then(|ends| it.finish().map(|()| ends));
            wire::RowRangesFilter { ranges: given.list("ranges", range)? }.encode_to_vec()
        }
        "FuzzyRowFilter" => {
            let patterns = given.list("fuzzyKeys", |mut it| {
                let (key, value) = (bytes(&mut it, "key")?, bytes(&mut it, "mask")?);
                it.finish().map(|()| wire::Pair { key, value })
            })?;
            wire::FuzzyFilter { is_new: Some(true), patterns }.encode_to_vec()
        }
        "RowFilter" | "FamilyFilter" | "QualifierFilter" | "ValueFilter" => {
            let (operator, comparator) = (choice(given, OPERATORS)?, needed("comparator", comparator(given)?)?);
            let comparison = wire::Comparison { operator, comparator: Some(comparator) };
            wire::ComparingFilter { comparison, ..Default::default() }.encode_to_vec()
        }
        "DependentColumnFilter" => wire::ComparingFilter {
            comparison: wire::Comparison { operator: choice(given, OPERATORS)?, comparator: comparator(given)? },
            family: Some(bytes(given, "family")?),
            qualifier: given.bytes("qualifier")?,
            drop_column: given.value("dropDependentColumn")?,
        }
        .encode_to_vec(),
        "SingleColumnValueFilter" => single_column(given)?.encode_to_vec(),
        "SingleColumnValueExcludeFilter" => wire::ExcludingFilter { inner: single_column(given)? }.encode_to_vec(),
        _ => return Err(unsupported(format_args!("the filter {class:.200} in JSON")).into()),
    })
}

fn single_column(given: &mut Element) -> Result<wire::ColumnFilter> {
    Ok(wire::ColumnFilter {
        family: Some(bytes(given, "family")?),
        qualifier: given.bytes("qualifier")?,
        operator: choice(given, OPERATORS)?,
        comparator: needed("comparator", comparator(given)?)?,
        filter_if_missing: given.value("ifMissing")?,
        latest_version_only: given.value("latestVersion")?.or(Some(true)),
    })
}

fn bounds(given: &mut Element, low: &str, high: &str) -> Result<wire::Bounds> {
    Ok(wire::Bounds {
        low: given.bytes(low)?,
        low_included: given.value(&format!("{low}Inclusive"))?,
        high: given.bytes(high)?,
        high_included: given.value(&format!("{high}Inclusive"))?,
    })
}

fn comparator(filter: &mut Element) -> Result<Option<JavaObject>> {
    let Some(mut given) = filter.one("comparator")? else { return Ok(None) };
    let class = needed("type", given.text("type")?)?;
    let fields = match &class[..] {
        "NullComparator" => Vec::new(),
        "BinaryComparator" | "BinaryPrefixComparator" => {
            wire::OperandComparator { operand: operand(&mut given)?, bit_operation: None }.encode_to_vec()
        }
        "BitComparator" => {
            let bit_operation = Some(1 + choice(&mut given, &["AND", "OR", "XOR"])?);
            wire::OperandComparator { operand: operand(&mut given)?, bit_operation }.encode_to_vec()
        }
        "SubstringComparator" => wire::OneText { text: needed("value", given.text("value")?)? }.encode_to_vec(),
        "RegexStringComparator" => {
            let pattern = needed("value", given.text("value")?)?;
            wire::RegexComparator { pattern, flags: DOT_ALL, charset: "UTF-8".into(), engine: None }.encode_to_vec()
        }
        _ => return Err(unsupported(format_args!("the comparator {class:.200} in JSON")).into()),
    };
    given.finish().map(|()| Some(object(&class, fields)))
}

fn object(class: &str, fields: Vec<u8>) -> JavaObject {
    JavaObject { class: format!("org.apache.hadoop.hbase.filter.{class}"), fields: Some(fields.into()) }
}

/// The place of `op` among `names`.
fn choice(given: &mut Element, names: &[&str]) -> Result<i32> {
    let op = needed("op", given.text("op")?)?;
    let place = names.iter().position(|name| *name == op).map(|place| place as i32);
    place.ok_or_else(|| Failure::invalid(format!("op cannot be '{op:.32}'; it is one of {}", names.join(", "))))
}

fn operand(given: &mut Element) -> Result<wire::OneBytes> {
    Ok(wire::OneBytes { bytes: Some(bytes(given, "value")?) })
}

fn bytes(given: &mut Element, name: &str) -> Result<Bytes> {
    needed(name, given.bytes(name)?)
}

fn needed<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Failure::invalid(format!("the filter lacks the field {name}")))
}
