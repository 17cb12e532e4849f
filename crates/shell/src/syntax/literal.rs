//! Strings and numbers, written as in Ruby.

use crate::failure::{Failure, Result};
use crate::value::Value;

/// What stands between single quotes: only `\\` and `\'` are escapes.
pub(super) fn single_quoted(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len());
    while let [b'\\', byte @ (b'\\' | b'\''), after @ ..] | [byte, after @ ..] = rest {
        text.push(*byte);
        rest = after;
    }
    text
}

/// What stands between double quotes.
pub(super) fn double_quoted(mut rest: &[u8]) -> Result<Vec<u8>> {
    let mut text = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [] => return Ok(text),
            [b'\\', escape @ ..] => unescape(escape, &mut text)?,
            [byte, after @ ..] => {
                text.push(*byte);
                after
            }
        };
    }
}

/// Adds the meaning of what follows a backslash to `text`, and gives the rest.
fn unescape<'a>(escape: &'a [u8], text: &mut Vec<u8>) -> Result<&'a [u8]> {
    let (byte, rest) = match escape {
        [] => return Ok(escape),
        [b'\n', rest @ ..] => return Ok(rest),
        [b'x', rest @ ..] => digits(rest, 16, 2)
            .map(|(code, rest)| (code as u8, rest))
            .ok_or_else(|| Failure::usage("\\x must be followed by one or two hexadecimal digits"))?,
        [b'c', _, ..] | [b'C' | b'M', b'-', ..] => {
            return Err(Failure::usage("write a control character as \\xHH, and a backslash as \\\\"));
        }
        [b'u', rest @ ..] => {
            let (letter, rest) =
                unicode(rest).ok_or_else(|| Failure::usage("\\u must name a character, as in \\u00e9"))?;
            text.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
            return Ok(rest);
        }
        [letter, rest @ ..] => match digits(escape, 8, 3) {
            Some((code, rest)) => (code as u8, rest),
            None => (control_byte(*letter), rest),
        },
    };
    text.push(byte);
    Ok(rest)
}

fn control_byte(letter: u8) -> u8 {
    match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0B,
        b'f' => 0x0C,
        b'r' => b'\r',
        b'e' => 0x1B,
        b's' => b' ',
        other => other,
    }
}

fn unicode(text: &[u8]) -> Option<(char, &[u8])> {
    let (code, rest) = match text {
        [b'{', inside @ ..] => digits(inside, 16, 6).and_then(|(code, rest)| Some((code, rest.strip_prefix(b"}")?)))?,
        _ => digits(text, 16, 4).filter(|(_, rest)| rest.len() + 4 == text.len())?,
    };
    Some((char::from_u32(code)?, rest))
}

/// A number of one to `most` digits, and the rest.
fn digits(text: &[u8], radix: u32, most: usize) -> Option<(u32, &[u8])> {
    let found = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, number) = found.fold((0, 0), |(count, number), digit| (count + 1, number * radix + digit));
    (count > 0).then(|| (number, &text[count..]))
}

/// The list in a `%w[a b]` that starts `text` and ends on its line, and its length.
pub(super) fn words(text: &[u8]) -> Option<(Result<Value>, usize)> {
    let (close, inside) = match text {
        [b'%', b'w', b'[', inside @ ..] => (b']', inside),
        [b'%', b'w', b'(', inside @ ..] => (b')', inside),
        _ => return None,
    };
    let inside = &inside[..inside.iter().position(|&byte| byte == close)?];
    let words = inside.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    Some((Value::list(words.map(|word| Value::Text(word.to_vec().into()))), "%w[]".len() + inside.len()))
}

/// How many bytes at the start of `text` belong to one number.
pub(super) fn number_length(text: &[u8]) -> usize {
    let continues = |at: usize| {
        let before_digit = text.get(at + 1).is_some_and(u8::is_ascii_digit);
        match text[at] {
            b'.' => before_digit,
            b'-' | b'+' => before_digit && matches!(text[at - 1], b'e' | b'E'),
            byte => byte.is_ascii_alphanumeric() || byte == b'_',
        }
    };
    (1..text.len()).find(|&at| !continues(at)).unwrap_or(text.len())
}

pub(super) fn number(written: &[u8]) -> Result<Value> {
    let written = String::from_utf8_lossy(written);
    let plain = written.replace('_', "").to_ascii_lowercase();
    let integer = |digits, radix| i128::from_str_radix(digits, radix).ok().map(Value::Integer);
    let value = match plain.as_bytes() {
        [b'0', b'x', ..] => integer(&plain[2..], 16),
        _ if plain.contains(['.', 'e']) => plain.parse().ok().map(Value::Real),
        [b'0', ..] => integer(&plain, 8),
        _ => integer(&plain, 10),
    };
    value.ok_or_else(|| Failure::usage(format!("{written:.64} is not a number; text needs quotes")))
}
