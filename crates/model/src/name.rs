//! The names of tables, namespaces and families, and HBase's rules for them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Error, Printable, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_FAMILY_BYTES: usize = 127;

/// A valid table name: `name` in the default namespace, or `namespace:name`. Cheap to clone.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName(Arc<str>);

impl TableName {
    /// The namespace of a table whose name gives none.
    pub const DEFAULT_NAMESPACE: &str = "default";
    /// The namespace of the database's own tables.
    pub const SYSTEM_NAMESPACE: &str = "hbase";

    pub(crate) fn trusted(name: &str) -> Self {
        Self(name.into())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once(':').map_or(Self::DEFAULT_NAMESPACE, |(namespace, _)| namespace)
    }

    /// The name without its namespace.
    pub fn qualifier(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, qualifier)| qualifier)
    }

    /// The name as HBase shows it: `default:` is left out.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_system(&self) -> bool {
        self.namespace() == Self::SYSTEM_NAMESPACE
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, qualifier) = text.split_once(':').unwrap_or((Self::DEFAULT_NAMESPACE, text));
        check_namespace(namespace)?;
        check_unqualified("table", qualifier)?;
        Ok(Self::trusted(if namespace == Self::DEFAULT_NAMESPACE { qualifier } else { text }))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

impl fmt::Debug for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

pub(crate) fn check_namespace(name: &str) -> Result<()> {
    check_name("namespace", name, "_")
}

pub(crate) fn check_unqualified(what: &str, name: &str) -> Result<()> {
    check_name(what, name, "_-.")?;
    if name.starts_with(['-', '.']) {
        return Err(Error::invalid(format!("the {what} name '{name}' cannot start with '-' or '.'")));
    }
    Ok(())
}

fn check_name(what: &str, name: &str, punctuation: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid(format!("a {what} name cannot be empty")));
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::too_large(&format!("the {what} name"), name.len(), MAX_NAME_BYTES));
    }
    match name.chars().find(|&letter| !letter.is_alphanumeric() && !punctuation.contains(letter)) {
        Some(letter) => Err(Error::invalid(format!(
            "the {what} name {name:?} cannot hold {letter:?}; use letters, digits and '{punctuation}'"
        ))),
        None => Ok(()),
    }
}

pub(crate) fn check_family(name: &[u8]) -> Result<()> {
    if name.len() > MAX_FAMILY_BYTES {
        return Err(Error::too_large("the family name", name.len(), MAX_FAMILY_BYTES));
    }
    let problem = match name {
        [] => "cannot be empty",
        [b'.', ..] => "cannot start with '.'",
        b"recovered.edits" => "is reserved",
        _ if name.iter().any(|byte| byte.is_ascii_control() || b":/\\".contains(byte)) => {
            "cannot hold a control character, ':', '/' or '\\'"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the family name '{:#}' {problem}", Printable(name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_namespace_is_left_out() {
        let name: TableName = "default:A-1.x".parse().unwrap();
        assert_eq!((name.as_str(), name.namespace(), name.qualifier()), ("A-1.x", "default", "A-1.x"));
        let name: TableName = "ns:t".parse().unwrap();
        assert_eq!((name.as_str(), name.namespace(), name.qualifier()), ("ns:t", "ns", "t"));
    }

    #[test]
    fn bad_names_are_refused() {
        for name in ["", "-t", ".t", "a b", "a/b", "a:b:c", ":t", "n-s:t", &"t".repeat(256)] {
            assert!(name.parse::<TableName>().is_err(), "{name}");
        }
        for name in ["", ".f", "f:q", "f/g", "f\\", "f\x01", "recovered.edits", &"f".repeat(128)] {
            assert!(check_family(name.as_bytes()).is_err(), "{name}");
        }
    }
}
