//! Replication peers: the clusters to which this one ships its writes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::name::check_namespace;
use crate::{Error, Result, Settings, TableName};

const MAX_ID_BYTES: usize = 64;
const MAX_CONFIG_BYTES: usize = 1 << 20;

/// Another cluster, and what it gets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    pub id: String,
    pub config: PeerConfig,
    /// The writes for a disabled peer are kept, and shipped once it is enabled.
    pub is_enabled: bool,
}

/// Where a peer is, and which of the families whose `REPLICATION_SCOPE` is 1 it gets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerConfig {
    /// `staffa://HOST:PORT`, or HBase's `HOST[,HOST...]:PORT:/PARENT`.
    pub cluster_key: String,
    /// Whether it gets all but `namespaces` and `tables`. Otherwise it gets only those.
    pub replicates_all: bool,
    pub namespaces: BTreeSet<String>,
    /// Each with some of its families, or with none for all.
    pub tables: BTreeMap<TableName, BTreeSet<Bytes>>,
    /// In bytes a second. 0 is no limit.
    pub bandwidth: u64,
    /// Stored for HBase's clients. A row's writes are shipped in order either way.
    pub is_serial: bool,
    /// HBase's `DATA`, which is only stored.
    pub data: Settings,
    /// HBase's `CONFIG`. Only [`PeerConfig::HBASE_USER`] has an effect.
    pub configuration: Settings,
}

/// A peer, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerStatus {
    pub peer: Peer,
    /// In order of name.
    pub tables: Vec<TableReplication>,
}

/// How one table's writes are doing, on their way to one peer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableReplication {
    pub table: TableName,
    /// The peer has every write that was committed by this time.
    pub watermark_ms: i64,
    /// How long ago that is. It is a second or two for a peer that keeps up.
    pub lag_ms: u64,
    /// When the active master last shipped a write, or 0.
    pub last_shipped_ms: i64,
    /// By the active master.
    pub shipped_rows: u64,
    /// Why it is stalled, if it is.
    pub failure: Option<String>,
}

/// What the master tells region servers to keep of the tables that are replicated.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PeerNeeds {
    /// By a history's id, the time from which it is needed. One that is not named is kept whole.
    pub since_ms: BTreeMap<u64, i64>,
    /// A peer can ship a put this late, which a delete marker must still hide. 0 is not known.
    pub keep_markers_ms: i64,
}

impl Peer {
    /// Refuses a bad id or configuration.
    pub fn new(id: impl Into<String>, config: PeerConfig, is_enabled: bool) -> Result<Self> {
        let peer = Self { id: id.into(), config, is_enabled };
        peer.check().map(|()| peer)
    }

    pub fn check(&self) -> Result<()> {
        // HBase forbids the hyphen, and an id is also a part of files' names.
        let is_plain = self.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || !(1..=MAX_ID_BYTES).contains(&self.id.len()) {
            let id = self.id.escape_debug().to_string();
            return Err(Error::invalid(format!(
                "the peer id '{id:.80}' must be 1 to {MAX_ID_BYTES} letters, digits or _"
            )));
        }
        self.config.check()
    }
}

impl PeerConfig {
    /// The key in `configuration` of the user to be in an HBase peer.
    pub const HBASE_USER: &str = "staffa.hbase.user";

    /// For every table.
    pub fn new(cluster_key: impl Into<String>) -> Self {
        Self { cluster_key: cluster_key.into(), replicates_all: true, ..Self::default() }
    }

    /// Adds some families of a table to `tables` or, with none, the whole table.
    pub fn add_table(&mut self, table: TableName, families: &[Bytes]) {
        let is_whole = families.is_empty() || self.tables.get(&table).is_some_and(BTreeSet::is_empty);
        let listed = self.tables.entry(table).or_default();
        // Copies, so that a peer does not keep a request's buffer alive.
        listed.extend(families.iter().map(|family| Bytes::copy_from_slice(family)));
        if is_whole {
            listed.clear();
        }
    }

    /// Whether the peer gets a family, if its scope allows that.
    pub fn takes(&self, table: &TableName, family: &[u8]) -> bool {
        let is_listed = self.namespaces.contains(table.namespace())
            || self.tables.get(table).is_some_and(|families| families.is_empty() || families.contains(family));
        is_listed != self.replicates_all && !table.is_system()
    }

    fn check(&self) -> Result<()> {
        let texts = self.data.iter().chain(&self.configuration).flat_map(|(key, value)| [key, value]);
        let bytes = texts.chain(&self.namespaces).chain([&self.cluster_key]).map(String::len).sum::<usize>()
            + self.tables.keys().map(|table| table.as_str().len()).sum::<usize>()
            + self.tables.values().flatten().map(Bytes::len).sum::<usize>();
        if bytes > MAX_CONFIG_BYTES {
            return Err(Error::too_large("the peer's configuration", bytes, MAX_CONFIG_BYTES));
        }
        self.namespaces.iter().try_for_each(|namespace| check_namespace(namespace))
    }
}

impl PeerStatus {
    pub fn new(peer: Peer, tables: Vec<TableReplication>) -> Self {
        Self { peer, tables }
    }

    /// That of the table that is furthest behind.
    pub fn lag_ms(&self) -> u64 {
        self.tables.iter().map(|table| table.lag_ms).max().unwrap_or(0)
    }
}

impl TableReplication {
    pub fn new(table: TableName, watermark_ms: i64, lag_ms: u64) -> Self {
        Self { table, watermark_ms, lag_ms, last_shipped_ms: 0, shipped_rows: 0, failure: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_lists_say_what_it_gets_or_what_it_lacks() {
        let name = |text: &str| text.parse::<TableName>().unwrap();
        let mut config = PeerConfig::new("key");
        config.namespaces.insert("ns".into());
        config.tables.extend([(name("whole"), BTreeSet::new()), (name("part"), [Bytes::from("a")].into())]);
        let cases =
            [("ns:t", "a", true), ("whole", "b", true), ("part", "a", true), ("part", "b", false), ("t", "a", false)];
        for replicates_all in [false, true] {
            config.replicates_all = replicates_all;
            for (table, family, is_listed) in cases {
                assert_eq!(config.takes(&name(table), family.as_bytes()), is_listed != replicates_all, "{table}");
            }
        }
    }

    #[test]
    fn an_id_that_could_name_another_file_is_refused() {
        let peer = |id: &str| Peer::new(id, PeerConfig::new("key"), true);
        assert!(peer("site_2").is_ok());
        assert!(["", "a-b", "../a", "a b", &"a".repeat(65)].iter().all(|id| peer(id).is_err()));
    }
}
