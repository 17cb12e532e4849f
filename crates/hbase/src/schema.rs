//! Schemas as HBase's descriptors have them: its own settings and a user's in one list, and configuration in another.

use bytes::Bytes;
use staffa_model::{Error, Printable, Result, SchemaChange, SettingList, Settings, TableName, TableSchema};

use crate::wire;

const METADATA: &str = "METADATA.";
const CONFIGURATION: &str = "CONFIGURATION.";

/// HBase's clients fail on a durability that they do not know. So `BUCKET` goes under this name, as a descriptor's value
/// beside `FSYNC_WAL`, or as a mutation's attribute.
pub const OWN_DURABILITY: &str = "staffa.durability";
const DURABILITY: &str = "DURABILITY";
/// Marks a family whose LZ4 was asked for in a descriptor, since the default is stored as LZ4 too.
const CHOSEN_CODEC: &str = "METADATA.staffa.compression.chosen";
const COMPRESSION: &str = "COMPRESSION";
const DEFAULT_CODEC: &str = "LZ4";
/// HBase's master sets this on every table. It says how HBase lists its own files.
pub const FILE_TRACKER: &str = "hbase.store.file-tracker.impl";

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
        for (name, value) in settings.iter().filter(|(name, _)| *name != CHOSEN_CODEC) {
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

    /// A family's, for HBase's RPC. Bulk output is written in the codec that this names, and Hadoop lacks LZ4 as it
    /// comes. So the default is left out: clients read that as `NONE`, and if they send it back, the default stays.
    pub fn of_family(settings: &Settings) -> Self {
        let mut descriptor = Self::of(settings);
        if !settings.contains_key(CHOSEN_CODEC) {
            descriptor.values.retain(|(name, value)| name != COMPRESSION || value != DEFAULT_CODEC);
        }
        descriptor
    }

    pub fn from_wire(values: &[wire::Pair], configuration: &[wire::Pair]) -> Self {
        let pairs = |list: &[wire::Pair]| list.iter().map(|pair| (pair.key.clone(), pair.value.clone())).collect();
        Self { values: pairs(values), configuration: pairs(configuration) }
    }

    /// One descriptor for each entry, with the entry's name.
    fn entries(self) -> impl Iterator<Item = (Bytes, Self)> {
        let value = |pair: (Bytes, Bytes)| (pair.0.clone(), Self { values: vec![pair], ..Self::default() });
        let key = |pair: (Bytes, Bytes)| (pair.0.clone(), Self { configuration: vec![pair], ..Self::default() });
        self.values.into_iter().map(value).chain(self.configuration.into_iter().map(key))
    }

    pub fn family_settings(&self) -> Result<Settings> {
        let mut settings = self.settings(&SettingList::FAMILY)?;
        if settings.get(COMPRESSION).is_some_and(|codec| codec.eq_ignore_ascii_case(DEFAULT_CODEC)) {
            settings.insert(CHOSEN_CODEC.into(), "true".into());
        }
        Ok(settings)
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

pub fn pairs(list: Pairs) -> Vec<wire::Pair> {
    list.into_iter().map(|(key, value)| wire::Pair { key, value }).collect()
}

pub fn to_wire(schema: &TableSchema) -> wire::TableSchema {
    let family = |family: &staffa_model::Family| {
        let Descriptor { values, configuration } = Descriptor::of_family(family.settings());
        wire::FamilySchema { name: family.name().clone(), settings: pairs(values), configuration: pairs(configuration) }
    };
    let Descriptor { values, configuration } = Descriptor::of(schema.settings());
    wire::TableSchema {
        table: Some(crate::names::table_to_wire(schema.name())),
        settings: pairs(values),
        families: schema.families().iter().map(family).collect(),
        configuration: pairs(configuration),
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid(format!("the setting '{:.64}' is not UTF-8", Printable(bytes))))
}

/// As much of a table's schema as Staffa takes, under `name`. Also gives a sentence for each setting that is left out.
pub fn adopt(theirs: &wire::TableSchema, name: TableName) -> Result<(TableSchema, Vec<String>)> {
    let (mut schema, mut pending) = (TableSchema::new(name), Vec::new());
    for wire::FamilySchema { name, settings, configuration } in &theirs.families {
        schema = schema.with_family(name.clone(), &[])?;
        pending.extend(Descriptor::from_wire(settings, configuration).entries().map(|entry| (Some(name), entry)));
    }
    pending.extend(Descriptor::from_wire(&theirs.settings, &theirs.configuration).entries().map(|entry| (None, entry)));
    pending.retain(|(_, (name, _))| name != FILE_TRACKER);
    schema.check()?;
    // One setting can need another, so those that are refused are tried again until no more are taken.
    loop {
        let (before, mut left_out) = (pending.len(), Vec::new());
        pending.retain(|(family, (name, entry))| match with_entry(&schema, *family, entry) {
            Ok(changed) => {
                schema = changed;
                false
            }
            Err(error) => {
                left_out.push(format!("the setting {:.128} is left out: {error}", Printable(name)));
                true
            }
        });
        if pending.len() == before {
            return Ok((schema, left_out));
        }
    }
}

fn with_entry(schema: &TableSchema, family: Option<&Bytes>, entry: &Descriptor) -> Result<TableSchema> {
    let mut schema = schema.clone();
    schema.apply(&match family {
        Some(name) => SchemaChange::SetFamily { name: name.clone(), settings: entry.family_settings()? },
        None => SchemaChange::SetTable { settings: entry.table_settings()? },
    })?;
    schema.check().map(|()| schema)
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
    fn an_adopted_schema_keeps_settings_that_need_each_other_and_names_the_rest() {
        let pairs = |list: &[(&'static str, &'static str)]| {
            list.iter().map(|&(key, value)| wire::Pair { key: key.into(), value: value.into() }).collect()
        };
        let settings = pairs(&[("MIN_VERSIONS", "2"), ("VERSIONS", "3")]);
        let theirs = wire::TableSchema {
            families: vec![wire::FamilySchema { name: "f".into(), settings, configuration: Vec::new() }],
            settings: pairs(&[
                ("coprocessor$1", "|com.example.Index|1|"),
                (FILE_TRACKER, "FILE"),
                ("READONLY", "true"),
            ]),
            ..wire::TableSchema::default()
        };
        let (schema, left_out) = adopt(&theirs, "t".parse().unwrap()).unwrap();
        assert_eq!((schema.families()[0].min_versions(), schema.families()[0].versions()), (2, 3));
        assert_eq!(Vec::from_iter(schema.settings().keys()), ["READONLY"]);
        assert!(matches!(&left_out[..], [only] if only.contains("com.example.Index")), "{left_out:?}");
    }

    #[test]
    fn a_family_names_a_codec_only_if_one_was_chosen_and_keeps_its_own_when_sent_back() {
        use staffa_model::{Codec, Family};
        let family = |descriptor: &Descriptor| {
            Family::new("f".into(), 1).unwrap().with_settings(&descriptor.family_settings().unwrap()).unwrap()
        };
        let cases =
            [(None, Codec::Lz4), (Some("LZ4"), Codec::Lz4), (Some("NONE"), Codec::None), (Some("GZ"), Codec::Zstd)];
        for (chosen, codec) in cases {
            let values = Vec::from_iter(chosen.map(|chosen| (COMPRESSION.into(), chosen.into())));
            let created = family(&Descriptor { values: values.clone(), ..Descriptor::default() });
            let mut shown = Descriptor::of_family(created.settings());
            assert_eq!((created.codec(), &family(&shown)), (codec, &created));
            shown.values.retain(|(name, _)| name == COMPRESSION || name.starts_with(b"staffa"));
            assert_eq!(shown.values, values);
        }
    }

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
