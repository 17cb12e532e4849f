//! Tests of stored bytes against a comparator.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;
use staffa_model::filter::{BitOp, Comparator, CompareOp, Comparison};
use staffa_model::{Error, KeyRange, Result, key_after};

use crate::java_regex;
use crate::limits::Budget;

/// Comparing longer numbers would take too long.
const MAX_DECIMAL_BYTES: usize = 1 << 10;

/// The first failure of a test. Filters go on as if it had not matched, and the row's end reports it.
pub(crate) type Failure = Option<Error>;

pub(crate) enum Test {
    Whole(CompareOp, Bytes),
    Prefix(CompareOp, Bytes),
    Component(CompareOp, Bytes, usize),
    Long(CompareOp, i64),
    Decimal(CompareOp, BigDecimal),
    Bits { wanted: bool, operand: Bytes, op: BitOp },
    Pattern { wanted: bool, regex: Box<fancy_regex::Regex>, is_of_bytes: bool },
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
            Comparator::BinaryComponent { operand, offset } => Self::Component(*op, operand.clone(), *offset as usize),
            Comparator::Long(given) => Self::Long(*op, *given),
            Comparator::Decimal(given) => Self::Decimal(*op, decimal(given)?),
            Comparator::Bits { operand, op } => {
                Self::Bits { wanted: wanted("bit")?, operand: operand.clone(), op: *op }
            }
            Comparator::Regex { pattern, ignore_case } | Comparator::ByteRegex { pattern, ignore_case } => {
                Self::Pattern {
                    is_of_bytes: matches!(comparator, Comparator::ByteRegex { .. }),
                    wanted: wanted("regexstring")?,
                    regex: Box::new(java_regex::compile(pattern, *ignore_case, budget)?),
                }
            }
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
            _ if failure.is_some() => false,
            _ => self.passes_slowly(stored).unwrap_or_else(|error| {
                *failure = Some(error);
                false
            }),
        }
    }

    fn passes_slowly(&self, stored: &[u8]) -> Result<bool> {
        Ok(match self {
            Self::Component(op, given, offset) => {
                op.holds(stored.iter().skip(*offset).take(given.len()).cmp(given.iter()))
            }
            Self::Long(op, given) => {
                let problem = |_| format!("a long comparator met a value that is {} bytes wide, not 8", stored.len());
                op.holds(i64::from_be_bytes(stored.try_into().map_err(problem).map_err(Error::invalid)?).cmp(given))
            }
            Self::Decimal(op, given) => op.holds(decimal(stored)?.cmp(given)),
            Self::Bits { wanted, operand, op } => {
                let combine = |(one, other): (&u8, &u8)| match op {
                    BitOp::And => one & other,
                    BitOp::Or => one | other,
                    BitOp::Xor => one ^ other,
                };
                *wanted
                    == (stored.len() == operand.len() && stored.iter().zip(operand).map(combine).any(|bits| bits != 0))
            }
            Self::Pattern { wanted, regex, is_of_bytes } => {
                let text = match is_of_bytes {
                    true => stored.iter().copied().map(char::from).collect(),
                    false => String::from_utf8_lossy(stored),
                };
                let too_costly = |error| Error::invalid(format!("the filter's pattern is too costly to run: {error}"));
                regex.is_match(&*text).map_err(too_costly)? == *wanted
            }
            Self::Whole(..) | Self::Prefix(..) | Self::Substring { .. } => self.passes(stored, &mut None),
        })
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

fn decimal(bytes: &[u8]) -> Result<BigDecimal> {
    match bytes.split_first_chunk() {
        Some((scale, digits)) if (1..=MAX_DECIMAL_BYTES).contains(&digits.len()) => {
            Ok(BigDecimal::new(BigInt::from_signed_bytes_be(digits), i32::from_be_bytes(*scale).into()))
        }
        _ => Err(Error::invalid(format!(
            "a decimal comparator met a value of {} bytes; a decimal has 4 of scale and up to {MAX_DECIMAL_BYTES} more",
            bytes.len()
        ))),
    }
}
