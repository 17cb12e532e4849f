//! Schemas as HBase's descriptors have them: its own settings and a user's in one list, and configuration in another.

use bytes::Bytes;
use staffa_model::{Error, Printable, Result, SchemaChange, SettingList, Settings, TableSchema};

const METADATA: &str = "METADATA.";
const CONFIGURATION: &str = "CONFIGURATION.";

/// HBase's clients fail on a durability that they do not know. So `BUCKET` goes under this name, as a descriptor's value
/// beside `FSYNC_WAL`, or as a mutation's attribute.
pub const OWN_DURABILITY: &str = "staffa.durability";
const DURABILITY: &str = "DURABILITY";

pub type Pairs = Vec<(Bytes, Bytes)>;

/// What a table's or a family's descriptor holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    pub values: Pairs,
    pub configuration: Pairs,
}

impl Descriptor {
    pub fn of(settings: &Settings) -> Self {
        let mut descriptor = Self::default();
        for (name, value) in settings {
            let (list, name) = match name.strip_prefix(CONFIGURATION) {
                Some(name) => (&mut descriptor.configuration, name),
                None => (&mut descriptor.values, name.strip_prefix(METADATA).unwrap_or(name)),
            };
            list.push((name.to_owned().into(), value.clone().into()));
        }
        if let Some((_, value)) =
            descriptor.values.iter_mut().find(|(name, value)| name == DURABILITY && value == "BUCKET")
        {
            let own = std::mem::replace(value, "FSYNC_WAL".into());
            descriptor.values.push((OWN_DURABILITY.into(), own));
        }
        descriptor
    }

    pub fn family_settings(&self) -> Result<Settings> {
        self.settings(&SettingList::FAMILY)
    }

    pub fn table_settings(&self) -> Result<Settings> {
        let mut settings = self.settings(&SettingList::TABLE)?;
        if let Some(own) = settings.remove(&format!("{METADATA}{OWN_DURABILITY}")) {
            settings.insert(DURABILITY.into(), own);
        }
        Ok(settings)
    }

    /// As in HBase, a name that is no setting is kept as the user's own.
    fn settings(&self, known: &SettingList) -> Result<Settings> {
        let values = self.values.iter().map(|pair| (METADATA, pair));
        let entry = |(prefix, (name, value)): (&str, &(Bytes, Bytes))| {
            let (name, value) = (text(name)?, text(value)?);
            let prefix = if prefix == METADATA && known.has(name) { "" } else { prefix };
            Ok((format!("{prefix}{name}"), value.to_owned()))
        };
        let entries = values.chain(self.configuration.iter().map(|pair| (CONFIGURATION, pair)));
        entries.filter(|(_, (_, value))| !value.is_empty()).map(entry).collect()
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid(format!("the setting '{:.64}' is not UTF-8", Printable(bytes))))
}

/// The changes that make a table's schema `wanted`. Families that both have keep their data.
pub fn changes(current: &TableSchema, wanted: &TableSchema) -> Vec<SchemaChange> {
    let dropped = current.families().iter().filter(|family| wanted.family(family.name()).is_err());
    let mut changes: Vec<_> =
        dropped.map(|family| SchemaChange::DeleteFamily { name: family.name().clone() }).collect();
    for family in wanted.families() {
        let (name, settings) = (family.name().clone(), family.settings().clone());
        changes.push(match current.family(&name) {
            Ok(_) => SchemaChange::ReplaceFamily { name, settings },
            Err(_) => SchemaChange::AddFamily { name, settings },
        });
    }
    changes.push(SchemaChange::UnsetTable { names: current.settings().keys().cloned().collect() });
    changes.push(SchemaChange::SetTable { settings: wanted.settings().clone() });
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_durability_goes_as_one_that_hbase_knows_and_comes_back() {
        let settings = Settings::from([(DURABILITY.into(), "BUCKET".into())]);
        let descriptor = Descriptor::of(&settings);
        assert_eq!(
            descriptor.values,
            [(DURABILITY.into(), "FSYNC_WAL".into()), (OWN_DURABILITY.into(), "BUCKET".into())]
        );
        assert_eq!(descriptor.table_settings().unwrap(), settings);
    }
}
