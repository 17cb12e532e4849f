//! A command's arguments and options, checked as they are taken.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use staffa_model::TableName;

use crate::failure::{Failure, Result};
use crate::value::Value;

/// HBase's options that it would mislead to ignore.
const UNAVAILABLE_OPTIONS: [&str; 5] = ["VISIBILITY", "AUTHORIZATIONS", "METRICS", "ALL_METRICS", "REGION_REPLICA_ID"];

/// What an argument can be taken as. `what` names it in an error.
pub(crate) trait FromValue: Sized {
    fn from_value(value: Value, what: &str) -> Result<Self>;
}

fn wrong<T>(what: &str, wanted: &str, value: &Value) -> Result<T> {
    Err(Failure::usage(format!("{what} must be {wanted}, not {value}")))
}

impl FromValue for Value {
    fn from_value(value: Value, _: &str) -> Result<Self> {
        Ok(value)
    }
}

/// A number or a boolean stands for its text.
impl FromValue for Bytes {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        match value {
            Value::Text(text) => Ok(text),
            Value::Integer(_) | Value::Real(_) | Value::Boolean(_) => Ok(value.to_string().into()),
            Value::Table(name) => Ok(name.to_string().into()),
            _ => wrong(what, "text", &value),
        }
    }
}

impl FromValue for String {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        let bytes = Bytes::from_value(value, what)?;
        str::from_utf8(&bytes).map(Self::from).or_else(|_| wrong(what, "UTF-8 text", &Value::Text(bytes.clone())))
    }
}

impl FromValue for TableName {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        Ok(String::from_value(value, what)?.parse()?)
    }
}

impl FromValue for bool {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        match &value {
            Value::Boolean(flag) => Ok(*flag),
            Value::Text(text) if text.eq_ignore_ascii_case(b"true") => Ok(true),
            Value::Text(text) if text.eq_ignore_ascii_case(b"false") => Ok(false),
            _ => wrong(what, "true or false", &value),
        }
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        /// A number may be quoted.
        impl FromValue for $integer {
            fn from_value(value: Value, what: &str) -> Result<Self> {
                let number = match &value {
                    Value::Integer(number) => Some(*number),
                    Value::Text(text) => str::from_utf8(text).ok().and_then(|text| text.parse().ok()),
                    _ => None,
                };
                let Some(number) = number else { return wrong(what, "a whole number", &value) };
                number.try_into().or_else(|_| wrong(what, &format!("from {} to {}", Self::MIN, Self::MAX), &value))
            }
        }
    )*};
}
integers!(u32, u64, i64);

/// One value stands for a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        value.into_items().into_iter().map(|item| T::from_value(item, what)).collect()
    }
}

/// A hash with its keys as they were written.
pub(crate) struct Pairs(pub Vec<(String, Value)>);

impl FromValue for Pairs {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        match value {
            Value::Hash(pairs) => Ok(Self(pairs)),
            _ => wrong(what, "of the form {NAME => value}", &value),
        }
    }
}

impl Pairs {
    /// Takes out the entry called `name`, in any letter case. If there are several, the last counts.
    pub fn take<T: FromValue>(&mut self, name: &str) -> Result<Option<T>> {
        let found = self.0.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name)).last();
        found.map(|(_, value)| T::from_value(value, name)).transpose()
    }

    /// The entries that are left, as text.
    pub fn into_text(self) -> Result<BTreeMap<String, String>> {
        self.0.into_iter().map(|(key, value)| String::from_value(value, &key).map(|value| (key, value))).collect()
    }
}

pub(crate) struct Arguments {
    rest: VecDeque<Value>,
    option_names: Vec<&'static str>,
}

impl Arguments {
    pub fn new(values: Vec<Value>, option_names: Vec<&'static str>) -> Self {
        Self { rest: values.into(), option_names }
    }

    pub fn table(&mut self) -> Result<TableName> {
        self.next("the table")
    }

    /// The table, as the only argument.
    pub fn only_table(mut self) -> Result<TableName> {
        let table = self.table()?;
        self.end().map(|()| table)
    }

    pub fn next<T: FromValue>(&mut self, what: &str) -> Result<T> {
        T::from_value(self.rest.pop_front().ok_or_else(|| Failure::usage(format!("{what} is missing")))?, what)
    }

    /// The next argument, unless it is missing, `nil` or the options.
    pub fn optional<T: FromValue>(&mut self, what: &str) -> Result<Option<T>> {
        let value = self.rest.pop_front_if(|value| !matches!(value, Value::Hash(_)));
        value.filter(|value| *value != Value::Nil).map(|value| T::from_value(value, what)).transpose()
    }

    /// The one argument that may be left.
    pub fn last<T: FromValue>(mut self) -> Result<Option<T>> {
        let last = self.rest.pop_front().map(|value| T::from_value(value, "the last argument")).transpose()?;
        self.end().map(|()| last)
    }

    /// All that are left, with lists opened.
    pub fn rest(self) -> impl Iterator<Item = Value> {
        self.rest.into_iter().flat_map(Value::into_items)
    }

    /// The hash that may come last.
    pub fn options(mut self) -> Result<Pairs> {
        let last = self.rest.pop_back_if(|value| matches!(value, Value::Hash(_)));
        let options = last.map_or(Ok(Pairs(Vec::new())), |hash| self.checked(hash))?;
        self.end().map(|()| options)
    }

    /// The hash that may come next, ahead of other arguments.
    pub fn leading_options(&mut self) -> Result<Pairs> {
        let next = self.rest.pop_front_if(|value| matches!(value, Value::Hash(_)));
        next.map_or(Ok(Pairs(Vec::new())), |hash| self.checked(hash))
    }

    /// A hash that holds only options of this command. HBase ignores others, and so scans a whole table for a typo.
    pub fn checked(&self, hash: Value) -> Result<Pairs> {
        let options = Pairs::from_value(hash, "the options")?;
        match options.0.iter().find(|(key, _)| !self.option_names.iter().any(|name| name.eq_ignore_ascii_case(key))) {
            Some((key, _)) if UNAVAILABLE_OPTIONS.contains(&key.as_str()) => Err(Failure::not_available(key)),
            Some((key, _)) => Err(Failure::usage(format!(
                "there is no option {key:.64}; the options are {}",
                self.option_names.join(", ")
            ))),
            None => Ok(options),
        }
    }

    pub fn end(self) -> Result {
        self.rest.front().map_or(Ok(()), |extra| Err(Failure::usage(format!("{extra} is one argument too many"))))
    }
}
