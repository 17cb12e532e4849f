//! The form of a file with `--cells`: a record for each version of each cell, and the table's layout.
//!
//! Parquet holds bytes as they are, and the layout in its metadata. The text formats spell bytes as HBase prints them,
//! start with a record that holds the layout, and end with one that counts the cells. Those two have no row key.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use staffa_model::{Error, Printable, Result, SchemaChange, Settings, TableName, TableSchema, from_printable};

pub const COLUMNS: [&str; 6] = ["row", "family", "qualifier", "timestamp", "value", "ttl_ms"];
pub const PARQUET_KEY: &str = "staffa.table";
/// The qualifiers of the first and the last record.
pub const LAYOUT_RECORD: &str = "table";
pub const END_RECORD: &str = "end";
/// Version 1 has no `ttl_ms`.
const VERSION: u32 = 2;

/// Whether these are the columns of any version.
pub fn are_columns(names: &[Bytes]) -> bool {
    *names == COLUMNS || *names == COLUMNS[..5]
}

/// A table without its name and its cells.
#[derive(Clone, Deserialize, Serialize)]
pub struct Layout {
    version: u32,
    settings: Settings,
    families: Vec<FamilyLayout>,
    split_keys: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
struct FamilyLayout {
    name: String,
    settings: Settings,
}

impl Layout {
    pub fn of<'a>(schema: &TableSchema, split_keys: impl Iterator<Item = &'a Bytes>) -> Self {
        let families = schema.families().iter();
        let families =
            families.map(|it| FamilyLayout { name: Printable(it.name()).to_string(), settings: it.settings().clone() });
        let split_keys = split_keys.map(|key| Printable(key).to_string()).collect();
        Self { version: VERSION, settings: schema.settings().clone(), families: families.collect(), split_keys }
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        match serde_json::from_slice::<Self>(json) {
            Ok(layout) if layout.version <= VERSION => Ok(layout),
            Ok(layout) => Err(Error::invalid(format!(
                "it is of version {}, and this release reads up to {VERSION}",
                layout.version
            ))),
            Err(error) => Err(Error::invalid(format!("the table's layout in it cannot be read: {error}"))),
        }
    }

    pub fn schema(&self, name: TableName) -> Result<TableSchema> {
        let mut schema = TableSchema::new(name);
        schema.apply(&SchemaChange::SetTable { settings: self.settings.clone() })?;
        for FamilyLayout { name, settings } in &self.families {
            schema.apply(&SchemaChange::AddFamily {
                name: from_printable(name.as_bytes()),
                settings: settings.clone(),
            })?;
        }
        Ok(schema)
    }

    pub fn split_keys(&self) -> Vec<Bytes> {
        self.split_keys.iter().map(|key| from_printable(key.as_bytes())).collect()
    }
}
