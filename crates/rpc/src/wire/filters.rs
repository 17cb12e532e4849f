//! Filters.

use staffa_filter::{MAX_DEPTH, MAX_TEXT_BYTES, too_deep};
use staffa_model::filter::{BitOp, Comparator, CompareOp, Comparison, FuzzyKey};
use staffa_model::{Error, Filter, Result};

use crate::wire::comparison::Operand;
use crate::wire::filter::Kind;
use crate::wire::{self, CompareOperator, each, known, not_in_api, required};

impl TryFrom<wire::Filter> for Filter {
    type Error = Error;

    /// The decoder has already bounded the depth.
    fn try_from(filter: wire::Filter) -> Result<Self> {
        let bytes = text_bytes(&filter);
        if bytes > MAX_TEXT_BYTES {
            return Err(Error::too_large("the filter's text", bytes, MAX_TEXT_BYTES));
        }
        let test = |comparison: Option<wire::Comparison>| required(comparison, "the filter's comparison")?.try_into();
        Ok(match required(filter.kind, "the filter's kind")? {
            Kind::Text(text) => staffa_filter::parse(text.as_bytes())?,
            Kind::AllOf(list) => Self::And(each(list.filters)?),
            Kind::AnyOf(list) => Self::Or(each(list.filters)?),
            Kind::Skip(inner) => Self::Skip(Box::new((*inner).try_into()?)),
            Kind::WhileMatch(inner) => Self::While(Box::new((*inner).try_into()?)),
            Kind::Row(comparison) => Self::Row(comparison.try_into()?),
            Kind::Prefix(prefix) => Self::Prefix(prefix),
            Kind::InclusiveStop(row) => Self::InclusiveStop(row),
            Kind::Page(rows) => Self::Page(rows),
            Kind::FuzzyRow(fuzzy) => Self::FuzzyRow(
                fuzzy.keys.into_iter().map(|wire::FuzzyKey { key, mask }| FuzzyKey { key, mask }).collect(),
            ),
            Kind::MultiRowRange(filter) => Self::MultiRowRange(filter.ranges.into_iter().map(Into::into).collect()),
            Kind::SingleColumnValue(filter) => Self::SingleColumnValue {
                family: filter.family,
                qualifier: filter.qualifier,
                test: test(filter.comparison)?,
                filter_if_missing: filter.filter_if_missing,
                latest_version_only: !filter.any_version,
                exclude_column: filter.exclude_column,
            },
            Kind::Family(comparison) => Self::Family(comparison.try_into()?),
            Kind::Qualifier(comparison) => Self::Qualifier(comparison.try_into()?),
            Kind::Value(comparison) => Self::Value(comparison.try_into()?),
            Kind::ColumnPrefix(prefix) => Self::ColumnPrefix(prefix),
            Kind::MultipleColumnPrefix(filter) => Self::MultipleColumnPrefix(filter.prefixes),
            Kind::ColumnRange(wire::ColumnRangeFilter { min, min_included, max, max_included }) => {
                Self::ColumnRange { min, min_included, max, max_included }
            }
            Kind::ColumnCountGet(columns) => Self::ColumnCountGet(columns),
            Kind::ColumnPagination(wire::ColumnPaginationFilter { limit, offset, first }) => match (first, offset) {
                (None, _) => Self::ColumnPagination { limit, offset },
                (Some(first), 0) => Self::ColumnPaginationFrom { limit, first },
                _ => return Err(Error::invalid("a page of columns starts at an offset or at a qualifier, not both")),
            },
            Kind::UpToQualifier(filter) => Self::FirstKeyValueMatchingQualifiers(filter.qualifiers),
            Kind::RandomRow(wire::RandomRowFilter { billionths, seed }) => Self::RandomRow { billionths, seed },
            Kind::ColumnValue(wire::ColumnValueFilter { family, qualifier, comparison }) => {
                Self::ColumnValue { family, qualifier, test: test(comparison)? }
            }
            Kind::DependentColumn(wire::DependentColumnFilter { family, qualifier, comparison, drop_column }) => {
                let test = comparison.map(TryInto::try_into).transpose()?;
                Self::DependentColumn { family, qualifier, drop_column, test }
            }
            Kind::Timestamps(filter) => Self::Timestamps(filter.timestamps),
            Kind::KeyOnly(wire::KeyOnlyFilter { length_as_value }) => Self::KeyOnly { length_as_value },
            Kind::FirstKeyOnly(_) => Self::FirstKeyOnly,
            Kind::Predicate(predicate) => Self::Where(predicate.try_into()?),
        })
    }
}

/// The text at all the leaves, which grows tenfold when parsed.
fn text_bytes(filter: &wire::Filter) -> usize {
    match &filter.kind {
        Some(Kind::Text(text)) => text.len(),
        Some(Kind::AllOf(list) | Kind::AnyOf(list)) => list.filters.iter().map(text_bytes).sum(),
        Some(Kind::Skip(inner) | Kind::WhileMatch(inner)) => text_bytes(inner),
        _ => 0,
    }
}

impl TryFrom<&Filter> for wire::Filter {
    type Error = Error;

    fn try_from(filter: &Filter) -> Result<Self> {
        to_wire(filter, MAX_DEPTH)
    }
}

fn to_wire(filter: &Filter, depth_left: usize) -> Result<wire::Filter> {
    let inner = |filter| match depth_left.checked_sub(1) {
        Some(depth_left) => to_wire(filter, depth_left),
        None => Err(too_deep()),
    };
    let kind = match filter {
        Filter::And(filters) => {
            Kind::AllOf(wire::FilterList { filters: filters.iter().map(inner).collect::<Result<_>>()? })
        }
        Filter::Or(filters) => {
            Kind::AnyOf(wire::FilterList { filters: filters.iter().map(inner).collect::<Result<_>>()? })
        }
        Filter::Skip(filter) => Kind::Skip(Box::new(inner(filter)?)),
        Filter::While(filter) => Kind::WhileMatch(Box::new(inner(filter)?)),
        Filter::Where(predicate) => Kind::Predicate(super::predicates::to_wire(predicate, depth_left)?),
        leaf => leaf_to_wire(leaf.clone())?,
    };
    Ok(wire::Filter { kind: Some(kind) })
}

fn leaf_to_wire(filter: Filter) -> Result<Kind> {
    Ok(match filter {
        Filter::Row(test) => Kind::Row(test.try_into()?),
        Filter::Prefix(prefix) => Kind::Prefix(prefix),
        Filter::InclusiveStop(row) => Kind::InclusiveStop(row),
        Filter::Page(rows) => Kind::Page(rows),
        Filter::FuzzyRow(keys) => Kind::FuzzyRow(wire::FuzzyRowFilter {
            keys: keys.into_iter().map(|FuzzyKey { key, mask }| wire::FuzzyKey { key, mask }).collect(),
        }),
        Filter::MultiRowRange(ranges) => {
            Kind::MultiRowRange(wire::MultiRowRangeFilter { ranges: ranges.into_iter().map(Into::into).collect() })
        }
        Filter::SingleColumnValue {
            family,
            qualifier,
            test,
            filter_if_missing,
            latest_version_only,
            exclude_column,
        } => Kind::SingleColumnValue(wire::SingleColumnValueFilter {
            family,
            qualifier,
            comparison: Some(test.try_into()?),
            filter_if_missing,
            any_version: !latest_version_only,
            exclude_column,
        }),
        Filter::Family(test) => Kind::Family(test.try_into()?),
        Filter::Qualifier(test) => Kind::Qualifier(test.try_into()?),
        Filter::Value(test) => Kind::Value(test.try_into()?),
        Filter::ColumnPrefix(prefix) => Kind::ColumnPrefix(prefix),
        Filter::MultipleColumnPrefix(prefixes) => {
            Kind::MultipleColumnPrefix(wire::MultipleColumnPrefixFilter { prefixes })
        }
        Filter::ColumnRange { min, min_included, max, max_included } => {
            Kind::ColumnRange(wire::ColumnRangeFilter { min, min_included, max, max_included })
        }
        Filter::ColumnCountGet(columns) => Kind::ColumnCountGet(columns),
        Filter::ColumnPagination { limit, offset } => {
            Kind::ColumnPagination(wire::ColumnPaginationFilter { limit, offset, first: None })
        }
        Filter::ColumnPaginationFrom { limit, first } => {
            Kind::ColumnPagination(wire::ColumnPaginationFilter { limit, offset: 0, first: Some(first) })
        }
        Filter::FirstKeyValueMatchingQualifiers(qualifiers) => {
            Kind::UpToQualifier(wire::UpToQualifierFilter { qualifiers })
        }
        Filter::RandomRow { billionths, seed } => Kind::RandomRow(wire::RandomRowFilter { billionths, seed }),
        Filter::ColumnValue { family, qualifier, test } => {
            Kind::ColumnValue(wire::ColumnValueFilter { family, qualifier, comparison: Some(test.try_into()?) })
        }
        Filter::DependentColumn { family, qualifier, drop_column, test } => {
            let comparison = test.map(TryInto::try_into).transpose()?;
            Kind::DependentColumn(wire::DependentColumnFilter { family, qualifier, comparison, drop_column })
        }
        Filter::Timestamps(timestamps) => Kind::Timestamps(wire::TimestampsFilter { timestamps }),
        Filter::KeyOnly { length_as_value } => Kind::KeyOnly(wire::KeyOnlyFilter { length_as_value }),
        Filter::FirstKeyOnly => Kind::FirstKeyOnly(wire::FirstKeyOnlyFilter {}),
        _ => return Err(not_in_api("filter")),
    })
}

impl TryFrom<wire::Comparison> for Comparison {
    type Error = Error;

    fn try_from(comparison: wire::Comparison) -> Result<Self> {
        let comparator = match required(comparison.operand, "the comparison's operand")? {
            Operand::Binary(bytes) => Comparator::Binary(bytes),
            Operand::BinaryPrefix(bytes) => Comparator::BinaryPrefix(bytes),
            Operand::Substring(text) => Comparator::Substring(text),
            Operand::Regex(wire::Regex { pattern, ignore_case }) => Comparator::Regex { pattern, ignore_case },
            Operand::ByteRegex(wire::Regex { pattern, ignore_case }) => Comparator::ByteRegex { pattern, ignore_case },
            Operand::BinaryComponent(wire::BinaryComponent { operand, offset }) => {
                Comparator::BinaryComponent { operand, offset }
            }
            Operand::Long(number) => Comparator::Long(number),
            Operand::Decimal(bytes) => Comparator::Decimal(bytes),
            Operand::BitsAnd(operand) => Comparator::Bits { operand, op: BitOp::And },
            Operand::BitsOr(operand) => Comparator::Bits { operand, op: BitOp::Or },
            Operand::BitsXor(operand) => Comparator::Bits { operand, op: BitOp::Xor },
        };
        Ok(Self { op: parse_operator(comparison.op)?, comparator })
    }
}

impl TryFrom<Comparison> for wire::Comparison {
    type Error = Error;

    fn try_from(comparison: Comparison) -> Result<Self> {
        let operand = match comparison.comparator {
            Comparator::Binary(bytes) => Operand::Binary(bytes),
            Comparator::BinaryPrefix(bytes) => Operand::BinaryPrefix(bytes),
            Comparator::Substring(text) => Operand::Substring(text),
            Comparator::Regex { pattern, ignore_case } => Operand::Regex(wire::Regex { pattern, ignore_case }),
            Comparator::ByteRegex { pattern, ignore_case } => Operand::ByteRegex(wire::Regex { pattern, ignore_case }),
            Comparator::BinaryComponent { operand, offset } => {
                Operand::BinaryComponent(wire::BinaryComponent { operand, offset })
            }
            Comparator::Long(number) => Operand::Long(number),
            Comparator::Decimal(bytes) => Operand::Decimal(bytes),
            Comparator::Bits { operand, op: BitOp::And } => Operand::BitsAnd(operand),
            Comparator::Bits { operand, op: BitOp::Or } => Operand::BitsOr(operand),
            Comparator::Bits { operand, op: BitOp::Xor } => Operand::BitsXor(operand),
            _ => return Err(not_in_api("comparator")),
        };
        Ok(Self { op: CompareOperator::from(comparison.op).into(), operand: Some(operand) })
    }
}

pub(super) fn parse_operator(number: i32) -> Result<CompareOp> {
    Ok(match known(number, "CompareOperator")? {
        CompareOperator::Unspecified => return Err(Error::invalid("the comparison's operator is required")),
        CompareOperator::Equal => CompareOp::Equal,
        CompareOperator::NotEqual => CompareOp::NotEqual,
        CompareOperator::Less => CompareOp::Less,
        CompareOperator::LessOrEqual => CompareOp::LessOrEqual,
        CompareOperator::Greater => CompareOp::Greater,
        CompareOperator::GreaterOrEqual => CompareOp::GreaterOrEqual,
    })
}

impl From<CompareOp> for CompareOperator {
    fn from(op: CompareOp) -> Self {
        match op {
            CompareOp::Equal => Self::Equal,
            CompareOp::NotEqual => Self::NotEqual,
            CompareOp::Less => Self::Less,
            CompareOp::LessOrEqual => Self::LessOrEqual,
            CompareOp::Greater => Self::Greater,
            CompareOp::GreaterOrEqual => Self::GreaterOrEqual,
        }
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::ErrorKind;

    use super::*;

    #[test]
    fn an_operator_is_required() {
        assert_eq!(parse_operator(0).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }

    #[test]
    fn the_leaves_share_the_limit_on_text() {
        let text = format!("PrefixFilter('{}')", "a".repeat(MAX_TEXT_BYTES / 2));
        let filters = vec![wire::Filter { kind: Some(Kind::Text(text)) }; 2];
        let filter = wire::Filter { kind: Some(Kind::AnyOf(wire::FilterList { filters })) };
        assert_eq!(Filter::try_from(filter).unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
