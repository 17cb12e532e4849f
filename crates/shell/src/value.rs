//! What an expression or an argument can be.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::ops::Deref;
use std::rc::Rc;

use bytes::Bytes;
use staffa_model::{Printable, TableName};

use crate::failure::{Failure, Result};
use crate::format::Real;

/// Of text, and of a list with all that is in it.
pub(crate) const MAX_VALUE_BYTES: usize = 128 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Nil,
    Boolean(bool),
    /// Wide, since a long number can serve as a row key.
    Integer(i128),
    Real(f64),
    Text(Bytes),
    List(Rc<Items>),
    Hash(Vec<(String, Value)>),
    /// The whole numbers from the first to the second, both included.
    Range(i128, i128),
    /// A handle, from `create` or `get_table`.
    Table(TableName),
    /// One of Java's classes, without its package.
    Class(String),
    /// An instance of a class, as the arguments of its constructor.
    Object(String, Rc<Items>),
    /// From the command or method of this name, which gives nothing. Using it is an error, where `nil` would mislead.
    NoResult(String),
}

/// The values in a list. Their size and depth are bounded, so every walk through them is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Items {
    values: Vec<Value>,
    bytes: usize,
    depth: usize,
}

impl Items {
    pub fn new(values: impl IntoIterator<Item = Value>) -> Result<Self> {
        let mut items = Self::default();
        values.into_iter().try_for_each(|value| items.push(value))?;
        Ok(items)
    }

    pub fn push(&mut self, value: Value) -> Result {
        let (bytes, depth) = value.extent();
        let (bytes, depth) = (self.bytes + bytes, self.depth.max(depth + 1));
        check_extent(bytes, depth)?;
        (self.bytes, self.depth) = (bytes, depth);
        self.values.push(value);
        Ok(())
    }
}

impl Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values
    }
}

pub(crate) fn check_size(bytes: usize) -> Result {
    check_extent(bytes, 0)
}

fn check_extent(bytes: usize, depth: usize) -> Result {
    if bytes > MAX_VALUE_BYTES {
        return Err(Failure::usage(format!("a value is over the limit of {MAX_VALUE_BYTES} bytes")));
    }
    if depth > MAX_DEPTH {
        return Err(Failure::usage(format!("a value can be nested at most {MAX_DEPTH} deep")));
    }
    Ok(())
}

impl Value {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string().into())
    }

    pub fn list(values: impl IntoIterator<Item = Self>) -> Result<Self> {
        Ok(Self::List(Rc::new(Items::new(values)?)))
    }

    /// A key that is repeated keeps its first place and its last value.
    pub fn hash(written: Vec<(String, Self)>) -> Result<Self> {
        let mut last = BTreeMap::from_iter(written.clone());
        let pairs = written.iter().filter_map(|(key, _)| last.remove_entry(key)).collect();
        let hash = Self::Hash(pairs);
        let (bytes, depth) = hash.extent();
        check_extent(bytes, depth).map(|()| hash)
    }

    /// Its bytes, and how deep it is nested.
    fn extent(&self) -> (usize, usize) {
        let own = size_of::<Self>();
        match self {
            Self::Text(text) => (own + text.len(), 0),
            Self::List(items) | Self::Object(_, items) => (own + items.bytes, items.depth.max(1)),
            Self::Hash(pairs) => pairs.iter().fold((own, 1), |(bytes, depth), (key, value)| {
                let inner = value.extent();
                (bytes + key.len() + inner.0, depth.max(inner.1 + 1))
            }),
            _ => (own, 0),
        }
    }

    /// The items of a list, or else the value alone.
    pub fn into_items(self) -> Vec<Self> {
        match self {
            Self::List(items) => Rc::unwrap_or_clone(items).values,
            other => vec![other],
        }
    }

    /// Itself, unless it stands for no result.
    pub fn usable(self) -> Result<Self> {
        match self {
            Self::NoResult(name) => Err(Failure::usage(format!("{name} gives no result that a script can use"))),
            value => Ok(value),
        }
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Nil | Self::Boolean(false))
    }

    /// Ruby's `to_s`.
    pub fn to_text(&self) -> Result<Bytes> {
        Ok(match self {
            Self::Nil => Bytes::new(),
            Self::Text(text) => text.clone(),
            Self::Table(name) => name.to_string().into(),
            other => other.inspect()?.into(),
        })
    }

    /// Ruby's `inspect`: the whole value, much as it would be typed.
    pub fn inspect(&self) -> Result<String> {
        let text = Inspected(self).to_string();
        check_size(text.len()).map(|()| text)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Boolean(flag)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Integer(count as i128)
    }
}

/// Short enough for a message.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil | Self::NoResult(_) => out.write_str("nil"),
            Self::Boolean(flag) => flag.fmt(out),
            Self::Integer(number) => number.fmt(out),
            Self::Real(number) => Real(*number).fmt(out),
            Self::Text(text) => write!(out, "'{:#.64}'", Printable(text)),
            Self::List(_) => out.write_str("[...]"),
            Self::Hash(_) => out.write_str("{...}"),
            Self::Range(first, last) => write!(out, "{first}..{last}"),
            Self::Table(name) => write!(out, "Hbase::Table - {name}"),
            Self::Class(name) => write!(out, "{name:.64}"),
            Self::Object(class, _) => write!(out, "a {class}"),
        }
    }
}

struct Inspected<'a>(&'a Value);

impl fmt::Display for Inspected<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { ", " };
        match self.0 {
            Value::Text(text) => write!(out, "\"{}\"", format!("{:#}", Printable(text)).replace('"', "\\\"")),
            Value::List(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{}", separator(index), Inspected(item))?;
                }
                out.write_char(']')
            }
            Value::Hash(pairs) => {
                out.write_char('{')?;
                for (index, (key, value)) in pairs.iter().enumerate() {
                    write!(out, "{}{key:?}=>{}", separator(index), Inspected(value))?;
                }
                out.write_char('}')
            }
            other => other.fmt(out),
        }
    }
}
