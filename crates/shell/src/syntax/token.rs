//! The words and symbols of a statement.

use std::fmt;

use bytes::Bytes;

use crate::value::Value;

/// The longer ones come first.
pub(super) const SYMBOLS: &str =
    "... => == != <= >= << .. :: && || ** += -= *= /= %= + - * / % < > = ! ? : , . | & ( ) [ ] { }";

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    Literal(Value),
    /// A string up to `#{`. An expression and `}` follow, and then the rest of the string.
    BeforeInterpolation(Bytes),
    Symbol(&'static str),
    /// The end of a statement within a block.
    Separator,
    Unknown(char),
}

/// A token, and whether space comes before it. That tells `list [1]` from `list[1]`.
pub(super) type Spaced = (Token, bool);

impl fmt::Display for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(out, "{word:.64}"),
            Self::Literal(value) => value.fmt(out),
            Self::BeforeInterpolation(_) => out.write_str("a string"),
            Self::Symbol(symbol) => out.write_str(symbol),
            Self::Separator => out.write_str("the end of the line"),
            Self::Unknown(letter) if letter.is_ascii_graphic() => letter.fmt(out),
            Self::Unknown(letter) => write!(out, "{} (U+{:04X})", letter.escape_debug(), u32::from(*letter)),
        }
    }
}
