//! Ruby's `format`, and `%` on a string.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::operators;
use crate::failure::{Failure, Result};
use crate::value::{Value, check_size};

/// Flags, width, precision and type.
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)%([-0+]*)(\d{0,4})(?:\.(\d{1,3}))?(.?)").expect("it is valid"));

pub(super) fn format(pattern: &[u8], values: &[Value]) -> Result<Value> {
    let (mut text, mut done, mut values) = (Vec::new(), 0, values.iter());
    for field in FIELD.captures_iter(pattern) {
        let whole = field.get_match();
        text.extend_from_slice(&pattern[done..whole.start()]);
        done = whole.end();
        match &field[4] {
            b"%" => text.push(b'%'),
            _ => text
                .extend(filled(&field, values.next().ok_or_else(|| Failure::usage("a format has too few values"))?)?),
        }
        check_size(text.len())?;
    }
    text.extend_from_slice(&pattern[done..]);
    Ok(Value::Text(text.into()))
}

fn filled(field: &Captures<'_>, value: &Value) -> Result<Vec<u8>> {
    let number = |group| str::from_utf8(field.get(group)?.as_bytes()).ok()?.parse::<usize>().ok();
    let (flags, width, precision) = (&field[1], number(2).unwrap_or(0), number(3));
    let least = precision.unwrap_or(0);
    let digits = match (&field[4], value) {
        (b"s", _) if precision.is_none() => return Ok(padded(&value.to_text()?, width, b" ", !flags.contains(&b'-'))),
        (b"c", &Value::Integer(code)) if let Some(letter) = code.try_into().ok().and_then(char::from_u32) => {
            return Ok(padded(letter.to_string().as_bytes(), width, b" ", !flags.contains(&b'-')));
        }
        (b"d" | b"i", Value::Integer(number)) => format!("{:0least$}", number.unsigned_abs()),
        (b"x", Value::Integer(number @ 0..)) => format!("{number:0least$x}"),
        (b"X", Value::Integer(number @ 0..)) => format!("{number:0least$X}"),
        (b"o", Value::Integer(number @ 0..)) => format!("{number:0least$o}"),
        (b"b", Value::Integer(number @ 0..)) => format!("{number:0least$b}"),
        (b"f", _) if let Some(number) = operators::real(value) => {
            format!("{:.*}", precision.unwrap_or(6), number.abs())
        }
        _ => return Err(Failure::not_ruby(&format!("the format {} with {value}", String::from_utf8_lossy(&field[0])))),
    };
    let sign = match operators::real(value) {
        Some(..0.0) => "-",
        _ if flags.contains(&b'+') => "+",
        _ => "",
    };
    let is_right = !flags.contains(&b'-');
    let has_zeros = is_right && flags.contains(&b'0') && (precision.is_none() || &field[4] == b"f");
    let digits = padded(digits.as_bytes(), if has_zeros { width.saturating_sub(sign.len()) } else { 0 }, b"0", true);
    Ok(padded(&[sign.as_bytes(), &digits].concat(), width, b" ", is_right))
}

/// `text` with enough of `filler` before it, or after it, to be `width` characters long.
pub(super) fn padded(text: &[u8], width: usize, filler: &[u8], is_right: bool) -> Vec<u8> {
    let missing = width.saturating_sub(characters(text).count());
    let padding: Vec<u8> = characters(filler).cycle().take(missing).flatten().copied().collect();
    if is_right { [&padding, text].concat() } else { [text, &padding].concat() }
}

/// A byte that is not UTF-8 is a character of its own.
fn characters(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.utf8_chunks()
        .flat_map(|chunk| chunk.valid().split_inclusive(|_| true).map(str::as_bytes).chain(chunk.invalid().chunks(1)))
}
