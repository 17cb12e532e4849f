//! How values and times are shown.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use staffa_model::Printable;

use crate::failure::{Failure, Result};

/// The class whose methods HBase's formatters are.
pub(crate) const BYTES_CLASS: &str = "org.apache.hadoop.hbase.util.Bytes";

/// None if the bytes are not of the formatter's type.
type Decode = fn(&[u8]) -> Option<String>;

/// As in HBase, a number is read from the start of a longer value.
const FORMATTERS: [(&str, Decode); 10] = [
    ("toStringBinary", |bytes| Some(Printable(bytes).to_string())),
    ("toString", |bytes| Some(String::from_utf8_lossy(bytes).into())),
    ("toHex", |bytes| Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect())),
    ("toBoolean", |bytes| <[u8; 1]>::try_from(bytes).ok().map(|[byte]| (byte != 0).to_string())),
    ("toShort", |bytes| Some(i16::from_be_bytes(*bytes.first_chunk()?).to_string())),
    ("toInt", |bytes| Some(i32::from_be_bytes(*bytes.first_chunk()?).to_string())),
    ("toLong", |bytes| Some(i64::from_be_bytes(*bytes.first_chunk()?).to_string())),
    ("toFloat", |bytes| Some(Real(f32::from_be_bytes(*bytes.first_chunk()?).into()).to_string())),
    ("toDouble", |bytes| Some(Real(f64::from_be_bytes(*bytes.first_chunk()?)).to_string())),
    ("toBigDecimal", decimal),
];

/// A way to read bytes, such as `toLong`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Formatter(usize);

impl Formatter {
    pub fn named(name: &str) -> Result<Self> {
        let method = name.strip_prefix(&format!("c({BYTES_CLASS}).")).unwrap_or(name);
        let index = FORMATTERS.iter().position(|(known, _)| *known == method);
        index.map(Self).ok_or_else(|| Failure::usage(Self::no_such(name)))
    }

    pub fn no_such(name: &str) -> String {
        let known = FORMATTERS.map(|(known, _)| known).join(", ");
        format!("there is no formatter called {name:.64}; the formatters are {known}")
    }

    pub fn show(self, bytes: &[u8]) -> Result<String> {
        let (name, decode) = FORMATTERS[self.0];
        let unreadable = || format!("{name} cannot read the {} bytes '{:.64}'", bytes.len(), Printable(bytes));
        decode(bytes).ok_or_else(|| Failure::Other(unreadable()))
    }
}

/// A scale of four bytes, then a signed number of up to sixteen.
fn decimal(bytes: &[u8]) -> Option<String> {
    let (scale, unscaled) = bytes.split_first_chunk().filter(|(_, unscaled)| unscaled.len() <= size_of::<i128>())?;
    let sign_extension = -i128::from(*unscaled.first()? >= 0x80);
    let unscaled = unscaled.iter().fold(sign_extension, |number, &byte| number << 8 | i128::from(byte));
    Some(match i32::from_be_bytes(*scale) {
        0 => unscaled.to_string(),
        scale @ 1..=40 => {
            let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
            format!("{}{whole}.{fraction}", if unscaled < 0 { "-" } else { "" })
        }
        scale => format!("{unscaled}E{:+}", -i64::from(scale)),
    })
}

/// A floating-point number as Ruby writes it.
pub(crate) struct Real(pub f64);

impl fmt::Display for Real {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shortest = format!("{:?}", self.0);
        let Some((digits, exponent)) = shortest.split_once('e') else {
            return out.write_str(&shortest.replace("inf", "Infinity"));
        };
        let fraction = if digits.contains('.') { "" } else { ".0" };
        write!(out, "{digits}{fraction}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
    }
}

/// A timestamp in ISO form, without a zero fraction and then without zero seconds.
pub(crate) struct LocalTime<'a> {
    pub ms: i64,
    pub zone: &'a TimeZone,
}

impl fmt::Display for LocalTime<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A timestamp in microseconds lies past the year 9999, where `jiff` ends; the calendar repeats in 400 years.
        const CYCLE_MS: i64 = 146_097 * 86_400_000;
        let cycles = (self.ms / CYCLE_MS - 1).max(0);
        let Ok(instant) = Timestamp::from_millisecond(self.ms - cycles * CYCLE_MS) else { return self.ms.fmt(out) };
        let time = self.zone.to_datetime(instant);
        let year = i64::from(time.year()) + 400 * cycles;
        let sign = if year > 9999 { "+" } else { "" };
        write!(out, "{sign}{year}-{:02}-{:02}T{:02}:{:02}", time.month(), time.day(), time.hour(), time.minute())?;
        match (time.second(), time.millisecond()) {
            (0, 0) => Ok(()),
            (second, 0) => write!(out, ":{second:02}"),
            (second, ms) => write!(out, ":{second:02}.{ms:03}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_timestamp_has_a_date() {
        assert_eq!(LocalTime { ms: i64::MAX, zone: &TimeZone::UTC }.to_string(), "+292278994-08-17T07:12:55.807");
    }

    #[test]
    fn a_decimal_of_any_scale_is_short() {
        assert_eq!(decimal(b"\0\0\0\x03\x05").unwrap(), "0.005");
        assert_eq!(decimal(b"\x7F\xFF\xFF\xFF\xFF").unwrap(), "-1E-2147483647");
        assert_eq!(decimal(b"\0\0\0\0"), None);
    }
}
