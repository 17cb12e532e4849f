//! A file of records, in any format.

use staffa_model::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Only Parquet has it.
    Binary,
    Integer,
}

pub struct Field {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Missing,
    Text(&'a str),
    Binary(&'a [u8]),
    Integer(i64),
}

pub trait Records {
    /// Each value is missing, or of its field's kind.
    fn write(&mut self, values: &[Value<'_>]) -> Result<()>;

    /// Makes the file appear.
    fn finish(self: Box<Self>) -> Result<()>;
}
