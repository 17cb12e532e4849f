//! What an argument can be.

use std::fmt;

use bytes::Bytes;
use staffa_model::{Printable, TableName};

use crate::format::Real;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Nil,
    Boolean(bool),
    /// Wide, since a long number can serve as a row key.
    Integer(i128),
    Real(f64),
    Text(Bytes),
    List(Vec<Value>),
    Hash(Vec<(String, Value)>),
    /// A handle, from `create` or `get_table`.
    Table(TableName),
}

impl Value {
    /// The items of a list, or else the value alone.
    pub fn into_items(self) -> Vec<Self> {
        match self {
            Self::List(items) => items,
            other => vec![other],
        }
    }
}

/// Short enough for a message.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => out.write_str("nil"),
            Self::Boolean(flag) => flag.fmt(out),
            Self::Integer(number) => number.fmt(out),
            Self::Real(number) => Real(*number).fmt(out),
            Self::Text(text) => write!(out, "'{:.64}'", Printable(text)),
            Self::List(_) => out.write_str("[...]"),
            Self::Hash(_) => out.write_str("{...}"),
            Self::Table(name) => write!(out, "Hbase::Table - {name}"),
        }
    }
}
