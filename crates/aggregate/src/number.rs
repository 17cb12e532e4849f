//! Numbers, as HBase's `Bytes` stores them.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode};
use staffa_model::{Error, Result};

/// Adding decimals that are longer, or whose scales are further apart, would take too long.
const MAX_DECIMAL_BYTES: usize = 1 << 10;
const MAX_SCALE: u32 = 2500;

/// How values are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberType {
    /// Eight big-endian bytes. A value of another width is passed over.
    Int64,
    /// Likewise, in IEEE 754.
    Float64,
    /// A scale of four bytes, and then an integer in two's complement. Any other value is an error.
    Decimal,
    /// A decimal, rounded half to even to two places, as HBase's interpreter reads it.
    RoundedDecimal,
}

impl NumberType {
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Option<Number>> {
        Ok(match self {
            Self::Int64 => bytes.try_into().ok().map(|bytes| Number::Integer(i64::from_be_bytes(bytes).into())),
            Self::Float64 => bytes.try_into().ok().map(|bytes| Number::Float(f64::from_be_bytes(bytes))),
            Self::Decimal | Self::RoundedDecimal => Some(self.rounded(decimal(bytes)?)),
        })
    }

    /// An integer's square keeps only its low bits, as in Java.
    pub(crate) fn square(self, number: &Number) -> Number {
        match number {
            Number::Integer(number) => Number::Integer(number.wrapping_mul(*number)),
            Number::Float(number) => Number::Float(number * number),
            Number::Decimal(number) => self.rounded(number.square()),
        }
    }

    pub fn zero(self) -> Number {
        match self {
            Self::Int64 => Number::Integer(0),
            Self::Float64 => Number::Float(0.0),
            Self::Decimal | Self::RoundedDecimal => self.rounded(0.into()),
        }
    }

    fn rounded(self, number: BigDecimal) -> Number {
        Number::Decimal(if self == Self::RoundedDecimal {
            number.with_scale_round(2, RoundingMode::HalfEven)
        } else {
            number
        })
    }
}

fn decimal(bytes: &[u8]) -> Result<BigDecimal> {
    match bytes.split_first_chunk().map(|(scale, digits)| (i32::from_be_bytes(*scale), digits)) {
        Some((scale, digits))
            if scale.unsigned_abs() <= MAX_SCALE && (1..=MAX_DECIMAL_BYTES).contains(&digits.len()) =>
        {
            Ok(BigDecimal::new(BigInt::from_signed_bytes_be(digits), scale.into()))
        }
        _ => Err(Error::invalid(format!(
            "a value of {} bytes is no decimal, which has a scale within {MAX_SCALE} of 0 in 4 bytes, and up to \
             {MAX_DECIMAL_BYTES} more",
            bytes.len()
        ))),
    }
}

/// The numbers of one aggregate are all of one kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    /// Wide enough for any sum of 64-bit integers.
    Integer(i128),
    Float(f64),
    Decimal(BigDecimal),
}

impl Number {
    pub(crate) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Integer(one), Self::Integer(other)) => Self::Integer(one.wrapping_add(other)),
            (Self::Float(one), Self::Float(other)) => Self::Float(one + other),
            (Self::Decimal(one), Self::Decimal(other)) => Self::Decimal(one + other),
            (one, _) => one,
        }
    }

    /// As in Java, NaN is above every other float.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(one), Self::Integer(other)) => one.cmp(other),
            (Self::Float(one), Self::Float(other)) => one.is_nan().cmp(&other.is_nan()).then(one.total_cmp(other)),
            (Self::Decimal(one), Self::Decimal(other)) => one.cmp(other),
            _ => Ordering::Equal,
        }
    }

    /// As it would be stored. An integer keeps its low 64 bits.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Integer(number) => (*number as i64).to_be_bytes().into(),
            Self::Float(number) => number.to_be_bytes().into(),
            Self::Decimal(number) => {
                let (digits, scale) = number.as_bigint_and_exponent();
                [&(scale as i32).to_be_bytes()[..], &digits.to_signed_bytes_be()].concat()
            }
        }
    }
}

/// Without an exponent.
impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(out),
            Self::Float(number) => number.fmt(out),
            Self::Decimal(number) => number.write_plain_string(out),
        }
    }
}
