//! The one list of settings, for the shell and for every protocol.

use std::ops::RangeInclusive;

use super::{Settings, value};
use crate::{Error, Result};

const MAX_SETTINGS_BYTES: usize = 64 << 10;
pub(super) const FOREVER_SECONDS: u64 = i32::MAX as u64;
/// Ten years.
const MAX_HISTORY_SECONDS: u64 = 3650 * 86_400;
const METADATA: &str = "METADATA.";
pub(super) const USERS_OWN: [&str; 2] = [METADATA, "CONFIGURATION."];

const INT: u64 = i32::MAX as u64;
const LONG: u64 = i64::MAX as u64;
const COMPRESSION: Kind = Kind::OneOf(&["NONE", "LZ4", "SNAPPY", "LZO", "ZSTD", "GZ", "BZIP2", "LZMA", "BROTLI"]);

/// The values that a setting takes.
enum Kind {
    Boolean,
    Number(RangeInclusive<u64>),
    Size(RangeInclusive<u64>),
    Seconds(RangeInclusive<u64>),
    TimeToLive,
    OneOf(&'static [&'static str]),
    Text,
}

/// The settings of a table, or of a family.
pub struct SettingList {
    owner: &'static str,
    /// Stored under their names.
    standard: &'static [(&'static str, Kind)],
    /// These have no effect. They are stored under `METADATA.`, where every release can read them.
    inert: &'static [(&'static str, Kind)],
}

impl SettingList {
    /// In the order in which HBase describes them.
    pub const FAMILY: Self = Self {
        owner: "family",
        standard: &[
            ("VERSIONS", Kind::Number(1..=INT)),
            ("KEEP_DELETED_CELLS", Kind::OneOf(&["FALSE", "TRUE", "TTL"])),
            ("NEW_VERSION_BEHAVIOR", Kind::Boolean),
            ("DATA_BLOCK_ENCODING", Kind::OneOf(&["NONE", "PREFIX", "DIFF", "FAST_DIFF", "ROW_INDEX_V1"])),
            ("TTL", Kind::TimeToLive),
            ("MIN_VERSIONS", Kind::Number(0..=INT)),
            ("REPLICATION_SCOPE", Kind::Number(0..=1)),
            ("BLOOMFILTER", Kind::OneOf(&["NONE", "ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH"])),
            ("IN_MEMORY", Kind::Boolean),
            ("COMPRESSION", COMPRESSION),
            ("BLOCKCACHE", Kind::Boolean),
            ("BLOCKSIZE", Kind::Size(1 << 10..=16 << 20)),
            ("CACHE_BLOOMS_ON_WRITE", Kind::Boolean),
            ("CACHE_DATA_ON_WRITE", Kind::Boolean),
            ("CACHE_INDEX_ON_WRITE", Kind::Boolean),
            ("EVICT_BLOCKS_ON_CLOSE", Kind::Boolean),
            ("IS_MOB", Kind::Boolean),
            ("MOB_THRESHOLD", Kind::Size(0..=LONG)),
            ("PREFETCH_BLOCKS_ON_OPEN", Kind::Boolean),
        ],
        inert: &[
            ("CACHE_DATA_IN_L1", Kind::Boolean),
            ("COMPRESSION_COMPACT", COMPRESSION),
            ("COMPRESSION_COMPACT_MAJOR", COMPRESSION),
            ("COMPRESSION_COMPACT_MINOR", COMPRESSION),
            ("COMPRESS_TAGS", Kind::Boolean),
            ("DFS_REPLICATION", Kind::Number(0..=i16::MAX as u64)),
            ("ENCODE_ON_DISK", Kind::Boolean),
            ("INDEX_BLOCK_ENCODING", Kind::OneOf(&["NONE", "PREFIX_TREE"])),
            ("IN_MEMORY_COMPACTION", Kind::OneOf(&["NONE", "BASIC", "EAGER", "ADAPTIVE"])),
            ("MOB_COMPACT_PARTITION_POLICY", Kind::OneOf(&["DAILY", "WEEKLY", "MONTHLY"])),
            ("STORAGE_POLICY", Kind::Text),
        ],
    };

    pub const TABLE: Self = Self {
        owner: "table",
        standard: &[
            ("COMPACTION_ENABLED", Kind::Boolean),
            ("DURABILITY", Kind::OneOf(&["USE_DEFAULT", "SKIP_WAL", "ASYNC_WAL", "SYNC_WAL", "FSYNC_WAL", "BUCKET"])),
            ("FLUSH_POLICY", Kind::Text),
            ("HISTORY", Kind::Seconds(0..=MAX_HISTORY_SECONDS)),
            ("MAX_FILESIZE", Kind::Size(2 << 20..=LONG)),
            ("MEMSTORE_FLUSHSIZE", Kind::Size(1 << 20..=LONG)),
            ("MERGE_ENABLED", Kind::Boolean),
            ("NORMALIZATION_ENABLED", Kind::Boolean),
            ("READONLY", Kind::Boolean),
            ("SPLIT_ENABLED", Kind::Boolean),
            ("SPLIT_POLICY", Kind::Text),
        ],
        inert: &[
            ("ERASURE_CODING_POLICY", Kind::Text),
            ("IS_META", Kind::OneOf(&["false"])),
            ("NORMALIZER_TARGET_REGION_COUNT", Kind::Number(0..=INT)),
            ("NORMALIZER_TARGET_REGION_SIZE", Kind::Number(0..=LONG)),
            ("NORMALIZER_TARGET_REGION_SIZE_MB", Kind::Number(0..=LONG)),
            ("OWNER", Kind::Text),
            ("PRIORITY", Kind::Number(0..=INT)),
            ("REGION_MEMSTORE_REPLICATION", Kind::Boolean),
            ("REGION_REPLICATION", Kind::Number(1..=u16::MAX as u64)),
        ],
    };

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.standard.iter().chain(self.inert).map(|(name, _)| *name)
    }

    /// Whether this is the exact name of one of the settings.
    pub fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    pub(super) fn is_standard(&self, name: &str) -> bool {
        self.standard.iter().any(|(known, _)| *known == name)
    }

    /// The name under which a setting is kept. One that is not a user's own may be given in any letter case.
    pub fn stored_name(&self, name: &str) -> String {
        let (ours, theirs) = name.split_at(name.find('.').unwrap_or(name.len()));
        let name = ours.to_ascii_uppercase() + theirs;
        if self.has(&name) && !self.is_standard(&name) { format!("{METADATA}{name}") } else { name }
    }

    /// The name by which a user knows a setting that is kept as `stored`.
    pub fn shown_name<'a>(&self, stored: &'a str) -> &'a str {
        stored.strip_prefix(METADATA).filter(|name| self.has(name) && !self.is_standard(name)).unwrap_or(stored)
    }

    /// `current` with `changes` on top, each checked and in standard form.
    pub(super) fn merged(&self, current: &Settings, changes: &Settings) -> Result<Settings> {
        let mut settings = current.clone();
        for (name, text) in changes {
            let known = self.standard.iter().chain(self.inert).find(|(known, _)| known.eq_ignore_ascii_case(name));
            let stored = self.stored_name(name);
            let value = match known {
                Some((name, kind)) => kind.standard_value(name, text.trim())?,
                None if USERS_OWN.iter().any(|prefix| stored.starts_with(prefix)) => text.clone(),
                None if stored.starts_with("ENCRYPTION") => return Err(super::configuration::no_encryption()),
                None => return Err(Error::invalid(format!("a {} has no setting {stored}", self.owner))),
            };
            settings.insert(stored, value);
        }
        match settings.iter().map(|(name, value)| name.len() + value.len()).sum() {
            bytes if bytes > MAX_SETTINGS_BYTES => {
                Err(Error::too_large("the list of settings", bytes, MAX_SETTINGS_BYTES))
            }
            _ => Ok(settings),
        }
    }
}

impl Kind {
    fn standard_value(&self, name: &str, text: &str) -> Result<String> {
        match self {
            Self::Boolean => value::one_of(name, text, &["true", "false"]),
            Self::Number(allowed) => value::number(name, text, allowed.clone()),
            Self::Size(allowed) => value::size(name, text, allowed.clone()),
            Self::Seconds(allowed) => value::seconds(name, text, allowed.clone()),
            Self::TimeToLive if text.eq_ignore_ascii_case("FOREVER") => Ok(FOREVER_SECONDS.to_string()),
            Self::TimeToLive => value::seconds(name, text, 1..=FOREVER_SECONDS),
            Self::OneOf(choices) => value::one_of(name, text, choices),
            Self::Text => Ok(text.into()),
        }
    }
}
