//! Keys, columns and times as paths and parameters spell them.

use std::collections::BTreeSet;
use std::str::FromStr;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use bytes::Bytes;
use staffa_hbase::reads::{column, plain_scan_range};
use staffa_model::{KeyRange, Printable, Selection, TimeRange};

use crate::{Failure, Result};

/// As lenient as Java's decoders.
const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_padding_mode(DecodePaddingMode::Indifferent)
    .with_decode_allow_trailing_bits(true);
pub const BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const URL_BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);

/// How keys and columns are written, below any percent signs.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Plain,
    Base64,
    UrlBase64,
}

impl Encoding {
    pub fn named(name: &[u8]) -> Result<Self> {
        match name {
            b"b64" | b"base64" | b"b64url" | b"base64url" => Ok(Self::UrlBase64),
            b"b64basic" | b"base64basic" => Ok(Self::Base64),
            _ => Err(Failure::invalid(format!("'{:.32}' is no encoding; use b64 or b64basic", Printable(name)))),
        }
    }

    pub fn decode(self, text: &[u8]) -> Result<Bytes> {
        let decoded = match self {
            Self::Plain => Ok(text.to_vec()),
            Self::Base64 => BASE64.decode(text),
            Self::UrlBase64 => URL_BASE64.decode(text),
        };
        decoded.map(Into::into).map_err(|_| Failure::invalid(format!("'{:.64}' is not base64", Printable(text))))
    }

    fn decode_escaped(self, text: &[u8]) -> Result<Bytes> {
        self.decode(&unescape_form(text)?)
    }
}

/// Undoes percent signs.
pub fn unescape(text: &[u8]) -> Result<Bytes> {
    let is_escape = |after: &[u8]| after.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    if !text.split(|&byte| byte == b'%').skip(1).all(is_escape) {
        return Err(Failure::invalid(format!("in '{:.64}', a % lacks its two hexadecimal digits", Printable(text))));
    }
    Ok(percent_encoding::percent_decode(text).collect())
}

/// As `unescape`, and `+` is a space.
pub fn unescape_form(text: &[u8]) -> Result<Bytes> {
    unescape(&text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect::<Vec<_>>())
}

/// A namespace's name, from a path.
pub fn name(segment: &str) -> Result<String> {
    String::from_utf8(unescape(segment.as_bytes())?.into()).map_err(|_| Failure::invalid("a name must be UTF-8"))
}

/// A number, or a flag in any case.
pub fn parse<T: FromStr>(what: &str, text: &[u8]) -> Result<T> {
    let value = str::from_utf8(text).ok().and_then(|text| text.trim().to_ascii_lowercase().parse().ok());
    value.ok_or_else(|| Failure::invalid(format!("{what} cannot be '{:.64}'", Printable(text))))
}

/// From a list such as `f:a,g`. They come in order of name, which is how a write's cells take them.
pub fn columns(text: &[u8], encoding: Encoding) -> Result<Vec<Bytes>> {
    let names = text.split(|&byte| byte == b',').filter(|name| !name.is_empty());
    Ok(names.map(|name| encoding.decode_escaped(name)).collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
}

#[derive(Debug, PartialEq)]
pub enum Keys {
    One(Bytes),
    Range(KeyRange),
}

/// `ROW/COLUMNS/TIME`, where the row can be `START,STOP` or `PREFIX*`, and the time is `END` or `START,END`.
pub struct RowPath {
    pub keys: Keys,
    pub columns: Vec<Bytes>,
    pub time_range: TimeRange,
}

impl RowPath {
    /// It is cut before it is decoded, so that an escaped `/`, `,` or `*` is part of a key.
    pub fn parse(path: &[u8], encoding: Encoding) -> Result<Self> {
        let mut parts = path.split(|&byte| byte == b'/').skip_while(|part| part.is_empty());
        let mut next = || parts.next().unwrap_or_default();
        let (rows, names, time) = (next(), next(), next());
        if parts.any(|part| !part.is_empty()) {
            return Err(Failure::invalid("a row's path is ROW/COLUMNS/TIME; write a / in a key as %2F"));
        }
        let key = |text| encoding.decode_escaped(text);
        let keys = match (cut_at_comma(rows), rows.strip_suffix(b"*")) {
            (Some((start, stop)), _) => Keys::Range(plain_scan_range(key(start)?, key(stop)?, false)),
            (None, Some(prefix)) => Keys::Range(KeyRange::prefix(key(prefix)?)),
            (None, None) => Keys::One(key(rows)?),
        };
        let number = |text| parse::<i64>("a timestamp", &unescape(text)?);
        let time_range = match cut_at_comma(time) {
            Some((start, end)) => TimeRange::new(number(start)?, number(end)?)?,
            None if time.is_empty() => TimeRange::ALL,
            None => TimeRange::new(0, number(time)?)?,
        };
        Ok(Self { keys, columns: columns(names, encoding)?, time_range })
    }

    pub fn key(&self) -> Result<Bytes> {
        match &self.keys {
            Keys::One(key) => Ok(key.clone()),
            Keys::Range(_) => Err(Failure::invalid("this request takes single rows; escape a , or * in a key")),
        }
    }

    /// The time of a write.
    pub fn timestamp(&self) -> Result<Option<i64>> {
        match self.time_range.min() {
            0 => Ok(Some(self.time_range.max()).filter(|&time| time != i64::MAX)),
            _ => Err(Failure::invalid("a write takes one timestamp, and not a range")),
        }
    }

    /// `select`, with this path's columns and times.
    pub fn select(&self, mut select: Selection) -> Selection {
        select.columns.extend(self.columns.iter().map(column));
        select.time_range = self.time_range;
        select
    }
}

fn cut_at_comma(text: &[u8]) -> Option<(&[u8], &[u8])> {
    text.iter().position(|&byte| byte == b',').map(|comma| (&text[..comma], &text[comma + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> Result<RowPath> {
        RowPath::parse(text.as_bytes(), Encoding::Plain)
    }

    #[test]
    fn a_path_is_cut_before_it_is_decoded() {
        let parsed = path("a%2Fb%2C+%FF%2A/g,f:%2C/3,9").unwrap();
        assert_eq!(parsed.keys, Keys::One(b"a/b, \xFF*"[..].into()));
        assert_eq!(parsed.columns, ["f:,", "g"]);
        assert_eq!(parsed.time_range, TimeRange::new(3, 9).unwrap());
        assert_eq!(path("a*//7").unwrap().keys, Keys::Range(KeyRange::new("a", "b")));
    }

    #[test]
    fn a_broken_path_is_refused() {
        for text in ["a%", "a%4", "a%%41", "a/f/x", "a/f/-1", "a/f/2,1", "a/f/1/more"] {
            assert!(path(text).is_err(), "{text}");
        }
    }
}
