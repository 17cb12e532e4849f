//! A column family and its settings.

use bytes::Bytes;

use super::SchemaChange;
use super::compaction::CompactionSettings;
use super::configuration::Reader;
use super::settings::FOREVER_SECONDS;
use super::{SettingList, Settings};
use crate::name::check_family;
use crate::{Error, Printable, Result};

const DEFAULTS: &[(&str, &str)] = &[
    ("VERSIONS", "1"),
    ("MIN_VERSIONS", "0"),
    ("TTL", "2147483647"),
    ("KEEP_DELETED_CELLS", "FALSE"),
    ("COMPRESSION", "LZ4"),
    ("DATA_BLOCK_ENCODING", "NONE"),
    ("BLOOMFILTER", "ROW"),
    ("BLOCKSIZE", "16384"),
    ("BLOCKCACHE", "true"),
    ("IN_MEMORY", "false"),
    (REPLICATION_SCOPE, "0"),
];
const REPLICATION_SCOPE: &str = "REPLICATION_SCOPE";

/// Names a family's data within its table. Ids start at 1 and are never reused, so a dropped family stays gone.
pub type FamilyId = u32;

/// Whether deleted cells stay readable through a time range that ends before the delete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeepDeletedCells {
    #[default]
    False,
    True,
    /// Until the delete marker passes the family's TTL.
    Ttl,
}

/// How blocks are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    None,
    #[default]
    Lz4,
    Zstd,
}

/// A column family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Family {
    name: Bytes,
    id: FamilyId,
    settings: Settings,
    versions: u32,
    min_versions: u32,
    ttl_ms: Option<i64>,
    keep_deleted_cells: KeepDeletedCells,
    new_version_behavior: bool,
    codec: Codec,
    bloom_filter: bool,
    block_bytes: usize,
    block_cache: bool,
    in_memory: bool,
    caches_on_write: bool,
    prefetches: bool,
    pub(super) compaction: CompactionSettings,
}

impl Family {
    /// A family with the default settings.
    pub fn new(name: Bytes, id: FamilyId) -> Result<Self> {
        check_family(&name)?;
        let defaults = DEFAULTS.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        // A copy, so that the schema does not keep a request's whole buffer alive.
        Self { name: Bytes::copy_from_slice(&name), id, ..Self::default() }.with_settings(&defaults)
    }

    /// This family with some settings changed.
    pub fn with_settings(&self, changes: &Settings) -> Result<Self> {
        let in_family = |error: Error| error.context(format_args!("family '{:#}'", Printable(&self.name)));
        let settings = SettingList::FAMILY.merged(&self.settings, changes).map_err(in_family)?;
        let text = |name: &str| settings.get(name).map_or("", String::as_str);
        let number = |name: &str| text(name).parse::<u64>().unwrap_or_default();
        let (versions, min_versions) = (number("VERSIONS") as u32, number("MIN_VERSIONS") as u32);
        if min_versions > versions {
            return Err(in_family(Error::invalid(format!("MIN_VERSIONS {min_versions} is above VERSIONS {versions}"))));
        }
        Ok(Self {
            name: self.name.clone(),
            id: self.id,
            versions,
            min_versions,
            ttl_ms: Some(number("TTL")).filter(|&ttl| ttl != FOREVER_SECONDS).map(|ttl| ttl as i64 * 1000),
            keep_deleted_cells: match text("KEEP_DELETED_CELLS") {
                "TRUE" => KeepDeletedCells::True,
                "TTL" => KeepDeletedCells::Ttl,
                _ => KeepDeletedCells::False,
            },
            new_version_behavior: text("NEW_VERSION_BEHAVIOR") == "true",
            codec: match text("COMPRESSION") {
                "NONE" => Codec::None,
                "LZ4" | "SNAPPY" | "LZO" => Codec::Lz4,
                _ => Codec::Zstd,
            },
            bloom_filter: text("BLOOMFILTER") != "NONE",
            block_bytes: number("BLOCKSIZE") as usize,
            block_cache: text("BLOCKCACHE") == "true",
            in_memory: text("IN_MEMORY") == "true",
            caches_on_write: text("CACHE_DATA_ON_WRITE") == "true",
            prefetches: text("PREFETCH_BLOCKS_ON_OPEN") == "true",
            compaction: CompactionSettings::read(&mut Reader::new(&settings)),
            settings,
        })
    }

    pub(super) fn check(&self, of_table: &Settings) -> Result<()> {
        let mut keys = Reader::new(&self.settings);
        CompactionSettings::read(&mut keys);
        keys.refuse_misplaced(&SettingList::FAMILY);
        keys.check_tiering(&Reader::new(of_table));
        keys.finish().map_err(|error| error.context(format_args!("family '{:#}'", Printable(&self.name))))
    }

    pub fn name(&self) -> &Bytes {
        &self.name
    }

    pub fn id(&self) -> FamilyId {
        self.id
    }

    /// The change that sets its `REPLICATION_SCOPE`.
    pub fn scope_change(&self, is_replicated: bool) -> SchemaChange {
        let settings = [(REPLICATION_SCOPE.into(), u8::from(is_replicated).to_string())].into();
        SchemaChange::SetFamily { name: self.name.clone(), settings }
    }

    /// Whether its `REPLICATION_SCOPE` lets peers get it.
    pub fn is_replicated(&self) -> bool {
        self.settings.get(REPLICATION_SCOPE).is_some_and(|scope| scope == "1")
    }

    /// The settings, defaults included, with their values in standard form.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn versions(&self) -> u32 {
        self.versions
    }

    pub fn min_versions(&self) -> u32 {
        self.min_versions
    }

    /// None is for ever.
    pub fn ttl_ms(&self) -> Option<i64> {
        self.ttl_ms
    }

    pub fn keep_deleted_cells(&self) -> KeepDeletedCells {
        self.keep_deleted_cells
    }

    /// Whether a delete hides only earlier writes, and a version that was pushed out never returns.
    pub fn new_version_behavior(&self) -> bool {
        self.new_version_behavior
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// Whether its `DATA_BLOCK_ENCODING` is one that leaves out what a key shares with the last.
    pub fn encodes_prefixes(&self) -> bool {
        self.settings.get("DATA_BLOCK_ENCODING").is_some_and(|it| matches!(&it[..], "PREFIX" | "DIFF" | "FAST_DIFF"))
    }

    pub fn has_bloom_filter(&self) -> bool {
        self.bloom_filter
    }

    pub fn block_bytes(&self) -> usize {
        self.block_bytes
    }

    pub fn caches_blocks(&self) -> bool {
        self.block_cache
    }

    /// Whether its blocks stay in the cache, however much else is read.
    pub fn is_in_memory(&self) -> bool {
        self.in_memory
    }

    /// Whether every block enters the cache as it is written.
    pub fn caches_on_write(&self) -> bool {
        self.caches_on_write
    }

    /// Whether its files are read into the caches before any request needs them.
    pub fn prefetches(&self) -> bool {
        self.prefetches
    }
}
