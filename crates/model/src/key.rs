//! Row keys: ranges of them, and how they are shown.

use std::fmt::{self, Write};

use bytes::Bytes;

/// The first key that sorts after `key`.
pub fn key_after(key: &[u8]) -> Bytes {
    [key, &[0]].concat().into()
}

/// The row keys from `start`, included, to `stop`, excluded. An empty `stop` is no bound.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct KeyRange {
    #[prost(bytes = "bytes", tag = "1")]
    pub start: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub stop: Bytes,
}

impl KeyRange {
    pub fn new(start: impl Into<Bytes>, stop: impl Into<Bytes>) -> Self {
        Self { start: start.into(), stop: stop.into() }
    }

    /// Every key.
    pub fn all() -> Self {
        Self::default()
    }

    /// Exactly one key.
    pub fn row(key: impl Into<Bytes>) -> Self {
        let start = key.into();
        Self { stop: key_after(&start), start }
    }

    /// The keys that begin with `prefix`.
    pub fn prefix(prefix: impl Into<Bytes>) -> Self {
        let start = prefix.into();
        let kept = start.iter().rposition(|&byte| byte != 0xFF).map_or(0, |last| last + 1);
        let mut stop = start[..kept].to_vec();
        if let Some(last) = stop.last_mut() {
            *last += 1;
        }
        Self::new(start, stop)
    }

    /// The keys between two bounds, each with whether it is included. An empty bound is open.
    pub fn between((low, low_included): (Bytes, bool), (high, high_included): (Bytes, bool)) -> Self {
        Self {
            start: if low_included || low.is_empty() { low } else { key_after(&low) },
            stop: if !high_included || high.is_empty() { high } else { key_after(&high) },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ends_by(&self.start)
    }

    /// Whether the range holds no key at or after `key`.
    pub fn ends_by(&self, key: &[u8]) -> bool {
        !self.stop.is_empty() && *key >= *self.stop
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *key >= *self.start && !self.ends_by(key)
    }

    /// The keys in both ranges.
    pub fn intersect(&self, other: &Self) -> Self {
        let stop = if self.stop.is_empty() || other.ends_by(&self.stop) { &other.stop } else { &self.stop };
        Self { start: (&self.start).max(&other.start).clone(), stop: stop.clone() }
    }
}

/// Shows bytes as HBase does: printable ASCII as it is, and the backslash and all else as `\xHH`.
///
/// A precision, as in `{:.64}`, cuts the input to that many bytes and marks the cut. `{:#}` is for quoting what a user
/// typed: it leaves visible characters outside ASCII as they are.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = out.precision().unwrap_or(usize::MAX).min(self.0.len());
        let escape =
            |out: &mut fmt::Formatter<'_>, bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(out, "\\x{byte:02X}"));
        for chunk in self.0[..shown].utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter {
                    ' '..='~' if letter != '\\' => out.write_char(letter)?,
                    '\u{80}'.. if out.alternate() && letter.escape_debug().len() == 1 => out.write_char(letter)?,
                    _ => escape(out, letter.encode_utf8(&mut [0; 4]).as_bytes())?,
                }
            }
            escape(out, chunk.invalid())?;
        }
        if shown < self.0.len() { out.write_str("...") } else { Ok(()) }
    }
}

/// The bytes that [`Printable`] shows as `text`. As in HBase, a backslash that starts no `\xHH` stands for itself.
pub fn from_printable(text: &[u8]) -> Bytes {
    let digit = |letter: u8| char::from(letter).to_digit(16).map(|value| value as u8);
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text);
    while let [first, after @ ..] = rest {
        rest = if let [b'\\', b'x', high, low, after @ ..] = rest
            && let Some((high, low)) = digit(*high).zip(digit(*low))
        {
            bytes.push(high << 4 | low);
            after
        } else {
            bytes.push(*first);
            after
        };
    }
    bytes.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_range_carries_over_trailing_0xff() {
        assert_eq!(KeyRange::prefix(&b"a\xFF"[..]), KeyRange::new(&b"a\xFF"[..], "b"));
        assert_eq!(KeyRange::prefix(&b"\xFF\xFF"[..]), KeyRange::new(&b"\xFF\xFF"[..], ""));
        assert_eq!(KeyRange::prefix(""), KeyRange::all());
    }

    #[test]
    fn an_empty_stop_is_no_bound_in_an_intersection() {
        assert_eq!(KeyRange::new("b", "").intersect(&KeyRange::new("a", "c")), KeyRange::new("b", "c"));
        assert_eq!(KeyRange::new("a", "c").intersect(&KeyRange::new("b", "")), KeyRange::new("b", "c"));
        assert!(KeyRange::new("a", "b").intersect(&KeyRange::new("b", "c")).is_empty());
    }

    #[test]
    fn what_is_printed_reads_back() {
        let all: Vec<u8> = (0..=255).chain(*br"\x41").collect();
        assert_eq!(from_printable(Printable(&all).to_string().as_bytes()), all);
        assert_eq!(from_printable(r"é\xff\n\xG0\x4".as_bytes()), b"\xC3\xA9\xFF\\n\\xG0\\x4"[..]);
    }

    #[test]
    fn bytes_print_as_in_hbase() {
        assert_eq!(Printable(b"a \\\xFF~").to_string(), "a \\x5C\\xFF~");
        assert_eq!(format!("{:.2}", Printable(b"abc")), "ab...");
        assert_eq!(Printable("é：".as_bytes()).to_string(), r"\xC3\xA9\xEF\xBC\x9A");
        assert_eq!(format!("{:#.9}", Printable("é：\u{200B}é".as_bytes())), r"é：\xE2\x80\x8B\xC3...");
    }
}
