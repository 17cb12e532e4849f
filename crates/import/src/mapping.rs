//! From a record with named fields to a row.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_model::{Error, MAX_ROW_KEY_BYTES, Mutation};

use crate::Args;
use crate::header::{find, shown};
use crate::partition::Partition;

/// Where each field goes.
pub struct Mapping {
    /// The record's, and then its folders'.
    names: Vec<Bytes>,
    folder_values: Vec<Option<Bytes>>,
    /// A family and a qualifier for each field that is stored.
    columns: Vec<Option<(Bytes, Bytes)>>,
    key_fields: Vec<usize>,
    key_separator: Vec<u8>,
}

impl Mapping {
    /// With `--family`, every field is stored there. Without it, each is named `family:qualifier`, or is only a key.
    pub fn new(mut names: Vec<Bytes>, partition: &Partition, args: &Args) -> Result<Self, String> {
        let partition = partition.without(&names);
        names.extend(partition.names);
        let key_field =
            |wanted: &String| find(&names, wanted).ok_or_else(|| format!("there is no key column '{wanted}'"));
        let key_fields = args.key.iter().map(key_field).collect::<Result<Vec<_>, _>>()?;
        let column = |(field, name): (usize, &Bytes)| match (&args.family, name.iter().position(|&byte| byte == b':')) {
            (Some(family), _) => Ok(Some((family.clone().into(), name.clone()))),
            (None, Some(colon)) => Ok(Some((name.slice(..colon), name.slice(colon + 1..)))),
            (None, None) if key_fields.contains(&field) => Ok(None),
            (None, None) => Err(format!("column '{}' is not named family:qualifier, so give --family", shown(name))),
        };
        let columns = names.iter().enumerate().map(column).collect::<Result<_, _>>()?;
        Ok(Self {
            names,
            folder_values: partition.values,
            columns,
            key_fields,
            key_separator: args.key_separator.clone().into(),
        })
    }

    /// Those of the record itself.
    pub fn names(&self) -> &[Bytes] {
        &self.names[..self.names.len() - self.folder_values.len()]
    }

    pub fn families(&self) -> BTreeSet<Bytes> {
        self.columns.iter().flatten().map(|(family, _)| family.clone()).collect()
    }

    /// `values` has one for each name. None makes no cell.
    pub fn row(&self, mut values: Vec<Option<Bytes>>) -> Result<Mutation, String> {
        values.extend_from_slice(&self.folder_values);
        let part = |&field: &usize| {
            let empty = || format!("the key column '{}' is empty", shown(&self.names[field]));
            values[field].as_deref().filter(|value| !value.is_empty()).ok_or_else(empty)
        };
        let key = self.key_fields.iter().map(part).collect::<Result<Vec<_>, _>>()?.join(&self.key_separator[..]);
        if key.len() > MAX_ROW_KEY_BYTES {
            return Err(Error::too_large("the row key", key.len(), MAX_ROW_KEY_BYTES).to_string());
        }
        let mut row = Mutation::new(key);
        row.edits.reserve_exact(self.columns.len());
        let cells = self.columns.iter().zip(values).filter_map(|(column, value)| column.clone().zip(value));
        with_cells(cells.fold(row, |row, ((family, qualifier), value)| row.put(family, qualifier, value)))
    }
}

pub fn with_cells(row: Mutation) -> Result<Mutation, String> {
    if row.edits.is_empty() { Err("it has a key and no value".into()) } else { Ok(row) }
}
