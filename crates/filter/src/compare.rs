//! Tests of stored bytes against a comparator.

use bytes::Bytes;
use staffa_model::filter::{Comparator, CompareOp, Comparison};
use staffa_model::{Error, KeyRange, Result, key_after};

use crate::java_regex;
use crate::limits::Budget;

/// The first failure of a pattern. Filters go on as if it had not matched, and the row's end reports it.
pub(crate) type Failure = Option<Error>;

pub(crate) enum Test {
    Whole(CompareOp, Bytes),
    Prefix(CompareOp, Bytes),
    Pattern { wanted: bool, regex: Box<fancy_regex::Regex> },
    Substring { wanted: bool, regex: regex::bytes::Regex },
}

impl Test {
    pub fn compile(Comparison { op, comparator }: &Comparison, budget: &mut Budget) -> Result<Self> {
        let wanted = |name: &str| match op {
            CompareOp::Equal => Ok(true),
            CompareOp::NotEqual => Ok(false),
            _ => Err(Error::invalid(format!("a {name} comparator works only with = and !="))),
        };
        Ok(match comparator {
            Comparator::Binary(given) => Self::Whole(*op, Bytes::copy_from_slice(given)),
            Comparator::BinaryPrefix(given) => Self::Prefix(*op, Bytes::copy_from_slice(given)),
            Comparator::Regex { pattern, ignore_case } => Self::Pattern {
                wanted: wanted("regexstring")?,
                regex: Box::new(java_regex::compile(pattern, *ignore_case, budget)?),
            },
            Comparator::Substring(text) => {
                let allowance = budget.add_pattern(1, java_regex::literal_bytes(text, true))?;
                let regex = regex::bytes::RegexBuilder::new(&regex::escape(text))
                    .case_insensitive(true)
                    .size_limit(allowance.compiled_bytes)
                    .dfa_size_limit(allowance.cache_bytes)
                    .build();
                let regex = regex.map_err(|error| Error::invalid(format!("the substring cannot be used: {error}")))?;
                Self::Substring { wanted: wanted("substring")?, regex }
            }
            other => return Err(Error::invalid(format!("the comparator {other:?} is not supported"))),
        })
    }

    #[inline]
    pub fn passes(&self, stored: &[u8], failure: &mut Failure) -> bool {
        match self {
            Self::Whole(op, given) => op.holds(stored.cmp(given)),
            Self::Prefix(op, given) => op.holds(stored[..stored.len().min(given.len())].cmp(given)),
            Self::Substring { wanted, regex } => regex.is_match(stored) == *wanted,
            Self::Pattern { .. } if failure.is_some() => false,
            Self::Pattern { wanted, regex } => match regex.is_match(&*String::from_utf8_lossy(stored)) {
                Ok(found) => found == *wanted,
                Err(error) => {
                    *failure = Some(Error::invalid(format!("the filter's pattern is too costly to run: {error}")));
                    false
                }
            },
        }
    }

    /// A range that holds every key that passes.
    pub fn key_range(&self) -> KeyRange {
        let equal = match self {
            Self::Whole(_, given) if !given.is_empty() => KeyRange::new(given.clone(), key_after(given)),
            Self::Prefix(_, given) if !given.is_empty() => KeyRange::prefix(given.clone()),
            _ => return KeyRange::all(),
        };
        let (Self::Whole(op, _) | Self::Prefix(op, _)) = self else { return KeyRange::all() };
        match op {
            CompareOp::Less => KeyRange::new("", equal.start),
            CompareOp::LessOrEqual => KeyRange::new("", equal.stop),
            CompareOp::Equal => equal,
            CompareOp::NotEqual => KeyRange::all(),
            CompareOp::GreaterOrEqual => KeyRange::new(equal.start, ""),
            CompareOp::Greater => KeyRange::new(equal.stop, ""),
        }
    }
}
