//! Tables and their families. Settings go by HBase's names, as text, in every protocol and in meta.

mod compaction;
mod configuration;
mod family;
mod settings;
mod value;

use std::collections::BTreeMap;

use bytes::Bytes;

pub use compaction::{CompactionPolicy, CompactionSettings, DateTiers};
pub use configuration::{SplitPolicy, SplitRestriction};
pub use family::{Codec, Family, FamilyId, KeepDeletedCells};
pub use settings::SettingList;

use self::configuration::{Reader, TableConfiguration};
use crate::{Durability, Error, ErrorKind, Limits, Printable, Result, TableName};

const MAX_FAMILIES: usize = 1000;

/// Settings by name. `METADATA.x` and `CONFIGURATION.x` hold HBase's configuration keys, and a user's own entries.
pub type Settings = BTreeMap<String, String>;

/// One part of an `alter`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SchemaChange {
    /// Changes the named settings of a family, and adds the family if it is new.
    SetFamily { name: Bytes, settings: Settings },
    /// Adds a family, which must be new.
    AddFamily { name: Bytes, settings: Settings },
    /// Gives a family that exists these settings, and the defaults for the rest. Its data stays.
    ReplaceFamily { name: Bytes, settings: Settings },
    /// Removes a family and its data.
    DeleteFamily { name: Bytes },
    /// Changes the named settings of the table.
    SetTable { settings: Settings },
    /// Puts settings of the table back to their defaults.
    UnsetTable { names: Vec<String> },
}

/// A table's name, families and settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableSchema {
    name: TableName,
    /// In order of name.
    pub(crate) families: Vec<Family>,
    pub(crate) last_family_id: FamilyId,
    settings: Settings,
    read_only: bool,
    durability: Durability,
    compaction_enabled: bool,
    keeps_markers: bool,
    history_ms: Option<i64>,
    configuration: Box<TableConfiguration>,
}

impl TableSchema {
    /// While this setting is `true`, no compaction drops a delete marker.
    pub const KEEP_MARKERS: &str = "METADATA.staffa.keep_markers";

    /// A table with no family yet.
    pub fn new(name: TableName) -> Self {
        Self {
            name,
            families: Vec::new(),
            last_family_id: 0,
            settings: Settings::new(),
            read_only: false,
            durability: Durability::Sync,
            compaction_enabled: true,
            keeps_markers: false,
            history_ms: None,
            configuration: TableConfiguration::read(&mut Reader::new(&Settings::new())).into(),
        }
    }

    /// Adds a family, with settings such as `[("VERSIONS", "3")]`.
    pub fn with_family(mut self, name: impl Into<Bytes>, settings: &[(&str, &str)]) -> Result<Self> {
        let settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.apply(&SchemaChange::SetFamily { name: name.into(), settings })?;
        Ok(self)
    }

    /// The same families and settings under another name.
    pub fn renamed(self, name: TableName) -> Self {
        Self { name, ..self }
    }

    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// The families, in order of name.
    pub fn families(&self) -> &[Family] {
        &self.families
    }

    /// The family called `name`, or an error that lists the table's families.
    pub fn family(&self, name: &[u8]) -> Result<&Family> {
        self.position(name).map(|index| &self.families[index]).map_err(|_| self.no_such_family(name))
    }

    /// The highest id that any family of the table has had.
    pub fn last_family_id(&self) -> FamilyId {
        self.last_family_id
    }

    /// The table settings that were set, with their values in standard form.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// `Sync` or `Async`: for writes that do not say.
    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// For how long its committed writes are kept, if they are.
    pub fn history_ms(&self) -> Option<i64> {
        self.history_ms
    }

    /// The changes that set the `REPLICATION_SCOPE` of every family.
    pub fn replication_changes(&self, is_replicated: bool) -> Vec<SchemaChange> {
        self.families.iter().map(|family| family.scope_change(is_replicated)).collect()
    }

    /// `MEMSTORE_FLUSHSIZE`, if it takes the place of the server's setting.
    pub fn flush_bytes(&self) -> Option<u64> {
        self.configuration.flush_bytes
    }

    pub fn split_policy(&self) -> &SplitPolicy {
        &self.configuration.split_policy
    }

    /// Those of one of its families, with the table's own where that has none.
    pub fn compaction_settings(&self, family: &Family) -> CompactionSettings {
        let mut settings = family.compaction.or(self.configuration.compaction);
        if self.keeps_markers {
            settings.keep_markers_ms = Some(i64::MAX);
        }
        settings
    }

    /// How far ahead of the server's clock a put's timestamp may be.
    pub fn timestamp_slop_ms(&self) -> Option<i64> {
        self.configuration.timestamp_slop_ms
    }

    /// The limits of this table on a server that has `server`.
    pub fn limits(&self, server: Limits) -> Limits {
        self.configuration.limits(server)
    }

    /// Whether compactions start unasked.
    pub fn is_compaction_enabled(&self) -> bool {
        self.compaction_enabled
    }

    /// Makes one change, or none if it is refused. [`Self::check`] follows the last change.
    pub fn apply(&mut self, change: &SchemaChange) -> Result<()> {
        match change {
            SchemaChange::SetFamily { name, settings } => match self.position(name) {
                Ok(index) => self.families[index] = self.families[index].with_settings(settings)?,
                Err(_) if self.families.len() == MAX_FAMILIES => {
                    return Err(ErrorKind::TooLarge.error(format!("a table has at most {MAX_FAMILIES} families")));
                }
                Err(index) => {
                    let family = Family::new(name.clone(), self.last_family_id + 1)?.with_settings(settings)?;
                    self.last_family_id = family.id();
                    self.families.insert(index, family);
                }
            },
            SchemaChange::AddFamily { name, .. } if self.position(name).is_ok() => {
                return Err(Error::invalid(format!(
                    "table {} already has the family '{}'",
                    self.name,
                    Printable(name)
                )));
            }
            SchemaChange::AddFamily { name, settings } => {
                self.apply(&SchemaChange::SetFamily { name: name.clone(), settings: settings.clone() })?;
            }
            SchemaChange::ReplaceFamily { name, settings } => {
                let index = self.position(name).map_err(|_| self.no_such_family(name))?;
                self.families[index] = Family::new(name.clone(), self.families[index].id())?.with_settings(settings)?;
            }
            SchemaChange::DeleteFamily { name } => {
                let index = self.position(name).map_err(|_| self.no_such_family(name))?;
                self.families.remove(index);
            }
            SchemaChange::SetTable { settings } => {
                self.adopt(SettingList::TABLE.merged(&self.settings, settings)?);
            }
            SchemaChange::UnsetTable { names } => {
                let mut settings = self.settings.clone();
                for name in names {
                    if settings.remove(&SettingList::TABLE.stored_name(name)).is_none() {
                        return Err(Error::invalid(format!("table {} has no setting {name}", self.name)));
                    }
                }
                self.adopt(settings);
            }
        }
        Ok(())
    }

    /// Refuses a table without a family, or with a setting that cannot be honoured.
    pub fn check(&self) -> Result<()> {
        if self.families.is_empty() {
            return Err(Error::invalid(format!("table {} must have at least one column family", self.name)));
        }
        let mut keys = Reader::new(&self.settings);
        TableConfiguration::read(&mut keys);
        keys.refuse_misplaced(&SettingList::TABLE);
        keys.finish()?;
        self.families.iter().try_for_each(|family| family.check(&self.settings))
    }

    fn adopt(&mut self, settings: Settings) {
        let setting = |name: &str| settings.get(name).map(String::as_str);
        self.read_only = setting("READONLY") == Some("true");
        self.compaction_enabled = setting("COMPACTION_ENABLED") != Some("false");
        self.keeps_markers = setting(Self::KEEP_MARKERS) == Some("true");
        self.history_ms =
            setting("HISTORY").and_then(|it| it.parse::<i64>().ok()).filter(|&it| it > 0).map(|it| it * 1000);
        *self.configuration = TableConfiguration::read(&mut Reader::new(&settings));
        self.durability = match setting("DURABILITY") {
            Some("SKIP_WAL" | "ASYNC_WAL") => Durability::Async,
            Some("BUCKET") => Durability::Bucket,
            _ => Durability::Sync,
        };
        self.settings = settings;
    }

    fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.families.binary_search_by(|family| family.name()[..].cmp(name))
    }

    fn no_such_family(&self, name: &[u8]) -> Error {
        let known: Vec<_> = self.families.iter().map(|family| format!("{:#}", Printable(family.name()))).collect();
        ErrorKind::FamilyNotFound.error(format!(
            "table {} has no column family '{:#.127}'; its families are {}",
            self.name,
            Printable(name),
            known.join(", ")
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> TableSchema {
        TableSchema::new("t".parse().unwrap()).with_family("f", &[("versions", "3"), ("TTL", "1 DAY")]).unwrap()
    }

    #[test]
    fn a_change_keeps_the_settings_that_it_does_not_name() {
        let table = table().with_family("f", &[("MIN_VERSIONS", "2")]).unwrap();
        let family = table.family(b"f").unwrap();
        assert_eq!((family.versions(), family.min_versions(), family.ttl_ms()), (3, 2, Some(86_400_000)));
    }

    #[test]
    fn a_family_that_returns_has_a_new_id() {
        let mut table = table();
        let first = table.families()[0].id();
        table.apply(&SchemaChange::DeleteFamily { name: "f".into() }).unwrap();
        assert!(table.check().is_err());
        assert_ne!(table.with_family("f", &[]).unwrap().families()[0].id(), first);
    }

    #[test]
    fn a_setting_without_effect_is_checked_and_kept_where_older_releases_can_read_it() {
        let mut table = table().with_family("f", &[("in_memory_compaction", "basic")]).unwrap();
        assert_eq!(table.families()[0].settings()["METADATA.IN_MEMORY_COMPACTION"], "BASIC");
        assert!(table.clone().with_family("f", &[("DFS_REPLICATION", "many")]).is_err());
        table.apply(&SchemaChange::SetTable { settings: [("REGION_REPLICATION".into(), "3".into())].into() }).unwrap();
        assert_eq!((table.check(), &table.settings()["METADATA.REGION_REPLICATION"][..]), (Ok(()), "3"));
        table.apply(&SchemaChange::UnsetTable { names: vec!["REGION_REPLICATION".into()] }).unwrap();
    }

    #[test]
    fn a_bad_setting_is_named() {
        for (name, value) in
            [("VERSIONS", "0"), ("MIN_VERSIONS", "4"), ("TTL", "0"), ("COMPRESSION", "SQUEEZE"), ("VERSOINS", "1")]
        {
            let error = table().with_family("f", &[(name, value)]).unwrap_err();
            assert!(error.message().contains(name), "{error}");
        }
    }
}
