//! Options that mean the same in both APIs.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_hbase::exception::unsupported;
use staffa_model::{Column, Error, Result};

use crate::codec::{Decode, Decoder, Kind};

/// What Staffa reads of an operation's attributes. The others mean something only to a coprocessor.
#[derive(Clone, Default)]
pub struct Attributes {
    ttl: Option<Bytes>,
    pub is_raw: bool,
    pub wants_no_result: bool,
}

impl Decode for Attributes {
    const KIND: Kind = Kind::Map;

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let mut attributes = Self::default();
        for (name, value) in Vec::<(Bytes, Bytes)>::decode(input)? {
            let is_set = value.iter().any(|&byte| byte != 0);
            match &name[..] {
                b"_ttl" => attributes.ttl = Some(value),
                b"_raw_" => attributes.is_raw = is_set,
                b"_rr_" => attributes.wants_no_result = !is_set,
                b"VISIBILITY" | b"acl" => return Err(no_labels()),
                _ => {}
            }
        }
        Ok(attributes)
    }

    fn absent() -> Option<Self> {
        Some(Self::default())
    }
}

impl Attributes {
    pub fn ttl_ms(&self) -> Result<Option<i64>> {
        let ttl = self.ttl.as_ref().map(|ttl| ttl[..].try_into().map(i64::from_be_bytes));
        Ok(ttl.transpose().map_err(|_| Error::invalid("a TTL must be eight bytes"))?.filter(|&ttl| ttl != i64::MAX))
    }
}

pub fn no_labels() -> Error {
    unsupported("visibility labels, permissions or other tags on cells")
}

/// In a write, the largest timestamp stands for the server's clock.
pub fn given(timestamp: Option<i64>) -> Option<i64> {
    timestamp.filter(|&timestamp| timestamp != i64::MAX)
}

pub fn versions(count: i32) -> u32 {
    count.max(0) as u32
}

/// A number that Java takes for no limit unless it is above zero.
pub fn positive(number: Option<i32>) -> Option<u32> {
    number.filter(|&number| number > 0).map(|number| number as u32)
}

/// As Java gathers a read's columns: a whole family replaces what was named of it before, and so does a column that
/// follows a whole family.
pub fn columns(named: impl Iterator<Item = Column>) -> Vec<Column> {
    let mut families = BTreeMap::<Bytes, Vec<Column>>::new();
    for column in named {
        let chosen = families.entry(column.family.clone()).or_default();
        if column.qualifier.is_none() || chosen.last().is_some_and(|last| last.qualifier.is_none()) {
            chosen.clear();
        }
        chosen.push(column);
    }
    families.into_values().flatten().collect()
}
