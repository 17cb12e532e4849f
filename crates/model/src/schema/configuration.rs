//! HBase's configuration keys, which a table or a family can set under `METADATA` or `CONFIGURATION`.
//!
//! Each that changes what HBase would answer, or do to the data, is honoured or refused. The rest only tune HBase, and
//! are stored and shown.

use std::str::FromStr;

use bytes::Bytes;

use super::compaction::CompactionSettings;
use super::settings::USERS_OWN;
use super::{SettingList, Settings};
use crate::{Error, ErrorKind, Limits, Result};

/// What HBase counts in a cell's size beside its row, family, qualifier and value.
const CELL_OVERHEAD_BYTES: usize = 24;
const STOCK_PACKAGE: &str = "org.apache.hadoop.hbase.";
/// Standard settings that also hold under `METADATA` or `CONFIGURATION`.
const READ_ANYWHERE: [&str; 4] = ["SPLIT_POLICY", "FLUSH_POLICY", "MAX_FILESIZE", "MEMSTORE_FLUSHSIZE"];
/// Keys that name a class. HBase's own classes all give the same answers.
const CLASS_KEYS: [&str; 8] = [
    "FLUSH_POLICY",
    "hbase.regionserver.flush.policy",
    "hbase.hregion.impl",
    "hbase.regionserver.memstore.class",
    "hbase.hstore.engine.class",
    "hbase.hstore.defaultengine.compactor.class",
    "hbase.hstore.defaultengine.compactionpolicy.class",
    "hbase.hstore.defaultengine.storeflusher.class",
];

/// Every table has these, so a schema may name them.
const STOCK_COPROCESSORS: [&str; 2] = [
    "org.apache.hadoop.hbase.coprocessor.AggregateImplementation",
    "org.apache.hadoop.hbase.coprocessor.MultiRowMutationEndpoint",
];

pub(super) fn no_encryption() -> Error {
    ErrorKind::Unsupported.error("Staffa does not support a family's ENCRYPTION; encrypt the bucket")
}

/// The classes that a key loads as coprocessors.
fn coprocessors<'a>(key: &str, value: &'a str) -> Vec<&'a str> {
    if key.to_ascii_lowercase().starts_with("coprocessor$") {
        // A jar, the class, a priority and arguments.
        vec![value.split('|').nth(1).unwrap_or(value)]
    } else if key.starts_with("hbase.coprocessor.") && key.ends_with(".classes") {
        value.split(',').collect()
    } else {
        Vec::new()
    }
}

/// Reads keys, and remembers the first that cannot be honoured.
///
/// A stored schema must open whatever it holds, so only a new or changed one is refused.
pub(super) struct Reader<'a> {
    settings: &'a Settings,
    problem: Option<Error>,
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, problem: None }
    }

    fn text(&self, key: &str) -> Option<&'a str> {
        let under = |prefix| self.settings.get(&format!("{prefix}{key}"));
        self.settings.get(key).or_else(|| USERS_OWN.into_iter().find_map(under)).map(|value| value.trim())
    }

    pub fn number<T: FromStr>(&mut self, key: &str) -> Option<T> {
        let text = self.text(key)?;
        let number = text.parse().ok();
        if number.is_none() {
            self.problem.get_or_insert(Error::invalid(format!("{key} cannot be '{text:.64}'; it is a number from 0")));
        }
        number
    }

    fn required<T>(&mut self, value: Option<T>, key: &str) -> Option<T> {
        if value.is_none() {
            self.problem.get_or_insert(Error::invalid(format!("the table's way of splitting needs {key}")));
        }
        value
    }

    fn refuse(&mut self, what: impl std::fmt::Display) {
        self.problem.get_or_insert(ErrorKind::Unsupported.error(format!("Staffa does not support {what}")));
    }

    /// Whether the key names this one of HBase's classes, if it is set.
    pub fn names_class(&self, key: &str, class: &str) -> Option<bool> {
        self.text(key).map(|named| named.rsplit('.').next() == Some(class))
    }

    /// Refuses a standard setting under `METADATA` or `CONFIGURATION`, where HBase would honour it.
    pub fn refuse_misplaced(&mut self, known: &SettingList) {
        for name in self.settings.keys() {
            let key = USERS_OWN.iter().find_map(|prefix| name.strip_prefix(prefix));
            if let Some(key) = key.filter(|key| known.is_standard(key) && !READ_ANYWHERE.contains(key)) {
                self.problem.get_or_insert(Error::invalid(format!("{name} would have no effect; set {key} itself")));
            }
        }
    }

    /// As in HBase, tiering a family's cache by time needs compactions that keep times apart.
    pub fn check_tiering(&mut self, of_table: &Self) {
        let text = |key| self.text(key).or(of_table.text(key)).unwrap_or_default();
        if text("hbase.hstore.datatiering.type") == "TIME_RANGE"
            && !text("hbase.hstore.engine.class").ends_with(".DateTieredStoreEngine")
        {
            self.problem.get_or_insert(Error::invalid("tiering by TIME_RANGE needs DateTieredStoreEngine"));
        }
    }

    /// Fails if a key that has been read, or any that names code, cannot be honoured.
    pub fn finish(mut self) -> Result<()> {
        for (name, value) in self.settings {
            let key = USERS_OWN.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default();
            if matches!(key, "ENCRYPTION" | "ENCRYPTION_KEY") {
                return Err(no_encryption());
            }
            let mut classes = coprocessors(key, value).into_iter().map(str::trim);
            if let Some(class) = classes.find(|class| !STOCK_COPROCESSORS.contains(class)) {
                self.refuse(format_args!("{class:.128}: coprocessors need a JVM on the server"));
            }
        }
        for key in CLASS_KEYS {
            if let Some(class) = self.text(key).filter(|class| !class.starts_with(STOCK_PACKAGE)) {
                self.refuse(format_args!("{key} {class:.128}, which needs a JVM on the server"));
            }
        }
        self.problem.map_or(Ok(()), Err)
    }
}

/// When and where a table's regions split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SplitPolicy {
    pub by_size: bool,
    pub by_load: bool,
    /// In the place of the cluster's size.
    pub max_region_bytes: Option<u64>,
    pub restriction: SplitRestriction,
    /// As in HBase, a restriction also moves a key that a user gives, and a policy's prefix does not.
    pub restricts_given_keys: bool,
}

/// Rows that must stay in one region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SplitRestriction {
    None,
    /// Those whose keys begin with the same so many bytes.
    KeyPrefix(usize),
    /// Those whose keys are the same up to this delimiter.
    DelimitedKeyPrefix(Bytes),
}

impl SplitRestriction {
    /// The key to split at in the place of `key`.
    pub fn apply<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        let length = match self {
            Self::None => None,
            Self::KeyPrefix(length) => Some(*length),
            Self::DelimitedKeyPrefix(delimiter) => key.windows(delimiter.len()).position(|part| part == delimiter),
        };
        &key[..length.unwrap_or(key.len()).min(key.len())]
    }

    fn key_prefix(keys: &mut Reader<'_>, names: &[&str]) -> Self {
        let length = names.iter().find_map(|name| keys.number(name)).filter(|&length| length > 0);
        keys.required(length, names[0]).map_or(Self::None, Self::KeyPrefix)
    }

    fn delimited(keys: &mut Reader<'_>, name: &str) -> Self {
        let under = |prefix| keys.settings.get(&format!("{prefix}{name}")).filter(|delimiter| !delimiter.is_empty());
        let delimiter = USERS_OWN.into_iter().find_map(under).map(|delimiter| delimiter.clone().into());
        keys.required(delimiter, name).map_or(Self::None, Self::DelimitedKeyPrefix)
    }
}

impl SplitPolicy {
    fn read(keys: &mut Reader<'_>) -> Self {
        const RESTRICTION: &str = "hbase.regionserver.region.split_restriction";
        let class = keys.text("SPLIT_POLICY").or(keys.text("hbase.regionserver.region.split.policy"));
        let name = class.map(|class| class.strip_prefix("org.apache.hadoop.hbase.regionserver.").unwrap_or_default());
        let (mut by_size, mut by_load, mut restriction) = (true, false, SplitRestriction::None);
        match name {
            None | Some("BusyRegionSplitPolicy") => by_load = true,
            Some(
                "ConstantSizeRegionSplitPolicy" | "IncreasingToUpperBoundRegionSplitPolicy" | "SteppingSplitPolicy",
            ) => {}
            Some("DisabledRegionSplitPolicy") => by_size = false,
            Some("KeyPrefixRegionSplitPolicy") => {
                let names = ["KeyPrefixRegionSplitPolicy.prefix_length", "prefix_split_key_policy.prefix_length"];
                restriction = SplitRestriction::key_prefix(keys, &names);
            }
            Some("DelimitedKeyPrefixRegionSplitPolicy") => {
                restriction = SplitRestriction::delimited(keys, "DelimitedKeyPrefixRegionSplitPolicy.delimiter");
            }
            Some(_) => {
                by_size = false;
                keys.refuse(format_args!(
                    "the split policy {:.128}, which is not one of HBase's",
                    class.unwrap_or_default()
                ));
            }
        }
        let kind = keys.text(&format!("{RESTRICTION}.type")).map(str::to_ascii_lowercase).filter(|kind| kind != "none");
        match kind.as_deref() {
            None => {}
            Some("keyprefix") => {
                restriction = SplitRestriction::key_prefix(keys, &[&format!("{RESTRICTION}.prefix_length")])
            }
            Some("delimitedkeyprefix") => {
                restriction = SplitRestriction::delimited(keys, &format!("{RESTRICTION}.delimiter"))
            }
            Some(other) => keys.refuse(format_args!("the split restriction {other:.64}")),
        }
        let max_region_bytes = keys.number("MAX_FILESIZE").or_else(|| keys.number("hbase.hregion.max.filesize"));
        let max_region_bytes = max_region_bytes.filter(|&bytes| bytes > 0);
        Self { by_size, by_load, max_region_bytes, restriction, restricts_given_keys: kind.is_some() }
    }
}

/// What a table's keys say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TableConfiguration {
    pub split_policy: SplitPolicy,
    pub compaction: CompactionSettings,
    pub flush_bytes: Option<u64>,
    pub timestamp_slop_ms: Option<i64>,
    /// Zero is no limit.
    max_cell_bytes: Option<usize>,
    max_row_bytes: Option<usize>,
}

impl TableConfiguration {
    pub fn read(keys: &mut Reader<'_>) -> Self {
        let flush_bytes =
            keys.number("MEMSTORE_FLUSHSIZE").or_else(|| keys.number("hbase.hregion.memstore.flush.size"));
        Self {
            split_policy: SplitPolicy::read(keys),
            compaction: CompactionSettings::read(keys),
            flush_bytes: flush_bytes.filter(|&bytes| bytes > 0),
            timestamp_slop_ms: keys.number("hbase.hregion.keyvalue.timestamp.slop.millisecs"),
            max_cell_bytes: keys.number("hbase.server.keyvalue.maxsize"),
            max_row_bytes: keys.number("hbase.table.max.rowsize"),
        }
    }

    /// The server's limits on a request and a row protect its memory, so no table can raise them.
    pub fn limits(&self, server: Limits) -> Limits {
        let most = server.max_request_bytes.min(server.max_row_bytes);
        let cell = |bytes: usize| if bytes == 0 { most } else { bytes.saturating_sub(CELL_OVERHEAD_BYTES).min(most) };
        Limits {
            max_cell_bytes: self.max_cell_bytes.map_or(server.max_cell_bytes, cell),
            max_row_bytes: self.max_row_bytes.map_or(server.max_row_bytes, |bytes| bytes.min(server.max_row_bytes)),
            ..server
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{SchemaChange, TableSchema};

    const POLICY: &str = "org.apache.hadoop.hbase.regionserver.";

    fn table(settings: &[(&str, &str)]) -> TableSchema {
        let mut table = TableSchema::new("t".parse().unwrap()).with_family("f", &[]).unwrap();
        let settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        table.apply(&SchemaChange::SetTable { settings }).unwrap();
        table
    }

    #[test]
    fn a_split_policy_holds_under_each_of_its_names() {
        let disabled = format!("{POLICY}DisabledRegionSplitPolicy");
        for name in ["SPLIT_POLICY", "METADATA.SPLIT_POLICY", "CONFIGURATION.hbase.regionserver.region.split.policy"] {
            let table = table(&[(name, &disabled)]);
            assert_eq!(
                (table.check(), table.split_policy().by_size, table.split_policy().by_load),
                (Ok(()), false, false)
            );
        }
    }

    #[test]
    fn a_restriction_shortens_the_split_key() {
        let policy = format!("{POLICY}KeyPrefixRegionSplitPolicy");
        let prefix = table(&[("SPLIT_POLICY", &policy), ("METADATA.KeyPrefixRegionSplitPolicy.prefix_length", "2")]);
        assert_eq!([b"abc", &b"a"[..]].map(|key| prefix.split_policy().restriction.apply(key)), [b"ab", &b"a"[..]]);
        let delimited = table(&[
            ("CONFIGURATION.hbase.regionserver.region.split_restriction.type", "DelimitedKeyPrefix"),
            ("CONFIGURATION.hbase.regionserver.region.split_restriction.delimiter", "#"),
        ]);
        assert_eq!([b"a#b", b"abc"].map(|key| delimited.split_policy().restriction.apply(key)), [&b"a"[..], b"abc"]);
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name_and_yet_can_be_read() {
        for (name, value, named) in [
            ("SPLIT_POLICY", "com.example.Mine", "com.example.Mine"),
            ("SPLIT_POLICY", &format!("{POLICY}KeyPrefixRegionSplitPolicy"), "prefix_length"),
            ("METADATA.coprocessor$1", "|com.example.Observer|", "com.example.Observer"),
            ("CONFIGURATION.hbase.coprocessor.region.classes", "com.example.Observer", "coprocessors"),
            ("CONFIGURATION.hbase.hstore.engine.class", "com.example.Engine", "com.example.Engine"),
            ("CONFIGURATION.hbase.server.keyvalue.maxsize", "big", "maxsize"),
            ("METADATA.READONLY", "true", "set READONLY itself"),
        ] {
            let error = table(&[(name, value)]).check().unwrap_err();
            assert!(error.message().contains(named), "{error}");
        }
        assert!(table(&[]).with_family("f", &[("METADATA.ENCRYPTION", "AES")]).unwrap().check().is_err());
        assert_eq!(
            table(&[("METADATA.coprocessor$1", &format!("|{}|1001|", super::STOCK_COPROCESSORS[0]))]).check(),
            Ok(())
        );
        assert_eq!(table(&[("METADATA.owner", "me"), ("METADATA.encryption.note", "none")]).check(), Ok(()));
    }
}
