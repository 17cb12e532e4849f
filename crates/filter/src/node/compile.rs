//! From a filter's syntax tree to its nodes.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_model::{Error, Filter, KeyRange, Result};

use super::{Branch, ColumnName, KeyFilter, Node, SingleColumn, Where};
use crate::compare::Test;
use crate::limits::Budget;
use crate::rows::KeyTest;
use crate::{Advance, MAX_DEPTH, ValueForm, too_deep};

impl Node {
    pub fn compile(filter: &Filter, reversed: bool, depth: usize, budget: &mut Budget) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        budget.add_node()?;
        let mut child = |filter: &Filter| Self::compile(filter, reversed, depth + 1, budget);
        let key_filter = |test: KeyTest| {
            let rejects_unseen = matches!(filter, Filter::Prefix(_));
            let drops_rows = !matches!(filter, Filter::InclusiveStop(_));
            Self::Key(KeyFilter { test, reversed, rejected: rejects_unseen, done: false, rejects_unseen, drops_rows })
        };
        let column =
            |family: &Bytes, qualifier: &Bytes| ColumnName { family: family.clone(), qualifier: qualifier.clone() };
        let open_end = (Bytes::new(), true);

        Ok(match filter {
            Filter::Or(filters) if !filters.is_empty() => {
                Self::Or(filters.iter().map(|filter| child(filter).map(Branch::new)).collect::<Result<_>>()?)
            }
            Filter::And(filters) | Filter::Or(filters) => Self::And(filters.iter().map(child).collect::<Result<_>>()?),
            Filter::Skip(inner) => Self::Skip { inner: Box::new(child(inner)?), rejected: false },
            Filter::While(inner) => Self::While { inner: Box::new(child(inner)?), rejections: 0 },
            Filter::KeyOnly { length_as_value: true } => Self::KeyOnly(ValueForm::Length),
            Filter::KeyOnly { length_as_value: false } => Self::KeyOnly(ValueForm::Empty),
            Filter::FirstKeyOnly => Self::FirstKeyOnly { found: false },
            Filter::Prefix(prefix) => key_filter(KeyTest::ranges(&[KeyRange::prefix(prefix.clone())])),
            Filter::InclusiveStop(last) if reversed => key_filter(KeyTest::ranges(&[KeyRange::new(last.clone(), "")])),
            Filter::InclusiveStop(last) => {
                key_filter(KeyTest::ranges(&[KeyRange::new("", staffa_model::key_after(last))]))
            }
            Filter::Row(test) => key_filter(KeyTest::Compare(Test::compile(test, budget)?)),
            Filter::FuzzyRow(patterns) => key_filter(KeyTest::fuzzy(patterns)?),
            Filter::MultiRowRange(ranges) => key_filter(KeyTest::ranges(ranges)),
            Filter::Page(limit) => Self::Page { limit: *limit, rows: 0 },
            Filter::Family(test) => Self::Family(Test::compile(test, budget)?),
            Filter::Qualifier(test) => Self::Qualifier(Test::compile(test, budget)?),
            Filter::Value(test) => Self::Value(Test::compile(test, budget)?),
            Filter::ColumnPrefix(prefix) => Self::ColumnPrefixes(vec![prefix.clone()]),
            Filter::MultipleColumnPrefix(prefixes) => {
                let mut prefixes = prefixes.clone();
                prefixes.sort();
                prefixes.dedup_by(|longer, kept| longer.starts_with(kept));
                Self::ColumnPrefixes(prefixes)
            }
            Filter::ColumnRange { min, min_included, max, max_included } => Self::ColumnRange {
                min: min.clone(),
                min_included: *min_included || min.is_empty(),
                up_to_max: KeyRange::between(open_end, (max.clone(), *max_included)),
            },
            Filter::ColumnCountGet(limit) => Self::ColumnCount { limit: *limit, seen: 0 },
            Filter::ColumnPagination { limit, offset } => {
                Self::ColumnPage { first: Bytes::new(), offset: *offset, end: offset.saturating_add(*limit), seen: 0 }
            }
            Filter::ColumnPaginationFrom { limit, first } => {
                Self::ColumnPage { first: first.clone(), offset: 0, end: *limit, seen: 0 }
            }
            Filter::FirstKeyValueMatchingQualifiers(qualifiers) => {
                Self::UpToQualifier { qualifiers: qualifiers.iter().cloned().collect(), found: false }
            }
            &Filter::RandomRow { billionths, seed } => key_filter(KeyTest::Random { billionths, seed }),
            Filter::Timestamps(timestamps) => match timestamps.iter().find(|&&timestamp| timestamp < 0) {
                Some(timestamp) => return Err(Error::invalid(format!("the timestamp {timestamp} cannot be negative"))),
                None => Self::Timestamps(timestamps.iter().copied().collect()),
            },
            Filter::SingleColumnValue {
                family,
                qualifier,
                test,
                filter_if_missing,
                latest_version_only,
                exclude_column,
            } => Self::SingleColumn(SingleColumn {
                column: column(family, qualifier),
                test: Test::compile(test, budget)?,
                filter_if_missing: *filter_if_missing,
                latest_version_only: *latest_version_only,
                exclude_column: *exclude_column,
                found: false,
                matched: false,
            }),
            Filter::ColumnValue { family, qualifier, test } => Self::ColumnValue {
                column: column(family, qualifier),
                test: Test::compile(test, budget)?,
                found: false,
            },
            Filter::DependentColumn { family, qualifier, drop_column, test } => Self::Dependent {
                column: column(family, qualifier),
                drop_column: *drop_column,
                test: test.as_ref().map(|test| Test::compile(test, budget)).transpose()?,
                timestamps: BTreeSet::new(),
            },
            Filter::Where(predicate) => Self::Where(Where::compile(predicate, depth, budget)?),
            other => return Err(Error::invalid(format!("the filter {other:?} is not supported"))),
        })
    }
}

impl Branch {
    fn new(node: Node) -> Self {
        Self { node, included: false, passing_over: Advance::NextCell, family: Vec::new(), qualifier: Vec::new() }
    }
}
