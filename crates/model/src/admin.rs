//! Administration: what can be asked of the master, and what it tells.

use std::num::NonZeroU64;

use bytes::Bytes;

use crate::limits::check_row_key;
use crate::name::check_namespace;
use crate::{
    Error, ErrorKind, Grant, JournalNode, LogId, MAX_SPLIT_KEYS, Measure, Peer, PeerConfig, PeerStatus, Printable,
    QuotaSubject, Rate, RegionId, Result, SchemaChange, ServerInfo, ServerLoad, Settings, SnapshotName, TableId,
    TableName, TableSchema, Token,
};

/// A group of tables. Its properties are stored and shown, and have no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Namespace {
    pub name: String,
    pub properties: Settings,
}

impl Namespace {
    /// Refuses a bad name.
    pub fn new(name: impl Into<String>, properties: Settings) -> Result<Self> {
        let name = name.into();
        check_namespace(&name)?;
        Ok(Self { name, properties })
    }
}

/// Whether a table is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum TableState {
    Enabled = 0,
    Disabled = 1,
    Disabling = 2,
    Enabling = 3,
}

/// A table that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableInfo {
    pub id: TableId,
    pub schema: TableSchema,
    /// Rises with every `alter`.
    pub schema_version: u64,
    pub state: TableState,
    /// Whether it is known to be no clone, and so to have no other table's files. Only the master is told.
    #[doc(hidden)]
    pub began_empty: bool,
    /// Random, and the same for as long as its history is unbroken, through truncations too. Only servers are told.
    #[doc(hidden)]
    pub history_id: Option<u64>,
    /// Whether a peer gets some of its families, so that it has a history whatever `HISTORY` is. Only servers are told.
    #[doc(hidden)]
    pub is_replicated: bool,
}

impl TableInfo {
    pub fn new(id: TableId, schema: TableSchema, schema_version: u64, state: TableState) -> Self {
        Self { id, schema, schema_version, state, began_empty: false, history_id: None, is_replicated: false }
    }
}

/// Something for the master to do. It answers when it is done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AdminCommand {
    CreateNamespace(Namespace),
    AlterNamespace {
        name: String,
        set: Settings,
        unset: Vec<String>,
    },
    /// Only an empty namespace.
    DropNamespace {
        name: String,
    },
    /// Each split key, in any order, starts a region.
    CreateTable {
        schema: TableSchema,
        split_keys: Vec<Bytes>,
    },
    /// All the changes or none, while the table serves.
    AlterTable {
        table: TableName,
        changes: Vec<SchemaChange>,
    },
    DisableTable {
        table: TableName,
    },
    EnableTable {
        table: TableName,
    },
    /// Empties a table, enabled or not, and leaves it enabled.
    TruncateTable {
        table: TableName,
        preserve_splits: bool,
    },
    /// Puts an empty region, with a new id, in the place of one of an enabled table.
    TruncateRegion {
        table: TableName,
        region: RegionId,
    },
    /// Only a disabled table.
    DropTable {
        table: TableName,
    },
    /// Writes the table's MemStores to StoreFiles.
    Flush {
        table: TableName,
    },
    /// Merges StoreFiles, of one family or all. A major compaction also drops deleted and expired data.
    ///
    /// Without `wait`, it answers once the compactions are queued.
    Compact {
        table: TableName,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    },
    /// As `Flush`, for one region of the table.
    FlushRegion {
        table: TableName,
        region: RegionId,
    },
    /// As `Compact`, for one region of the table.
    CompactRegion {
        table: TableName,
        region: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    },
    /// Splits the region that holds `key` there. Without a key, splits `region`, or else each region that has
    /// enough rows, in the middle. It copies no data.
    Split {
        table: TableName,
        region: Option<RegionId>,
        key: Option<Bytes>,
    },
    /// Makes one region of two or more neighbours. It copies no data.
    Merge {
        regions: Vec<RegionId>,
    },
    /// To the server at an address or, without one, to the other server that has fewest regions.
    Move {
        region: RegionId,
        server: Option<String>,
    },
    /// Moves regions until the balancer would move no more, even if its switch is off.
    Balance,
    SetSwitch {
        switch: Switch,
        on: bool,
    },
    /// Moves every region off the server at an address, and gives none to any server there until it is recommissioned.
    Decommission {
        server: String,
    },
    Recommission {
        server: String,
    },
    /// Stops or allows the compactions that nobody asks for, on the server at an address or on all, until it restarts.
    SetCompactions {
        server: Option<String>,
        on: bool,
    },
    /// Of the server at an address, or of all.
    ClearSlowLog {
        server: Option<String>,
    },
    /// Moves every region off one incarnation of a server, which is about to stop, and gives it no more.
    Drain {
        log: LogId,
    },
    /// Says that the process which ran this WAL has certainly exited, so that its lease need not be waited out.
    ///
    /// If that is untrue, no write is lost, but the process can answer reads with old data until its lease ends.
    ReportExit {
        log: LogId,
    },
    /// Recovers a dead server's WAL from whichever of its journal nodes answer, however few.
    ///
    /// Acknowledged writes that only the others have are lost for good.
    AbandonWalTail {
        log: LogId,
    },
    /// Flushes a table, enabled or not, and keeps it as it then is. It copies no data.
    ///
    /// The snapshot has every write that was answered before the command was sent, and each row whole.
    Snapshot {
        table: TableName,
        name: SnapshotName,
    },
    /// As `Snapshot`, for one that can be used for `ttl_seconds` and is then deleted.
    ExpiringSnapshot {
        table: TableName,
        name: SnapshotName,
        ttl_seconds: NonZeroU64,
    },
    /// As `Snapshot`, for one that also keeps the table's history, as a backup needs.
    SnapshotWithHistory {
        table: TableName,
        name: SnapshotName,
    },
    /// Makes a new table of `source` as it stood at a commit time within its history or, without one, as it is now.
    ///
    /// With a time, `source` may have been dropped since.
    CloneTable {
        source: TableName,
        table: TableName,
        at_ms: Option<i64>,
    },
    /// Makes a new table of a snapshot. It copies no data.
    CloneSnapshot {
        name: SnapshotName,
        table: TableName,
    },
    /// Puts a snapshot's table back as it was. The table must be disabled, and stays so; one that is gone is created.
    RestoreSnapshot {
        name: SnapshotName,
    },
    /// Tables that were made of it keep their data.
    DeleteSnapshot {
        name: SnapshotName,
    },
    /// Reserves a snapshot whose files a restore or an import is about to put in the bucket.
    BeginSnapshotImport {
        name: SnapshotName,
        table: TableName,
    },
    /// Checks that those files have arrived, and makes the snapshot usable.
    FinishSnapshotImport {
        name: SnapshotName,
    },
    /// Adds to the rights that the principal has on that very scope or, with `replace`, puts these in their place.
    Grant {
        grant: Grant,
        replace: bool,
    },
    /// Takes these from the rights that the principal has on that very scope. With none, it takes all.
    ///
    /// Those on wider and narrower scopes stay.
    Revoke(Grant),
    CreateToken(Token),
    RevokeToken {
        name: String,
    },
    /// A disabled user is refused, by certificate and by token, whatever its groups. Its grants and tokens stay.
    SetUserEnabled {
        user: String,
        enabled: bool,
    },
    /// Without a rate, removes the quota.
    SetQuota {
        subject: QuotaSubject,
        measure: Measure,
        rate: Option<Rate>,
    },
    /// The peer must answer, unless it is disabled. It gets the writes that are sent once this has been answered.
    AddPeer(Peer),
    /// The cluster key must stay. The writes that wait for the peer, of what it no longer gets, are given up.
    UpdatePeer {
        id: String,
        config: PeerConfig,
    },
    SetPeerEnabled {
        id: String,
        enabled: bool,
    },
    /// Gives up the writes that wait for it.
    RemovePeer {
        id: String,
    },
    /// Creates the table on each peer that would get it and lacks it, and sets every family's `REPLICATION_SCOPE` to 1.
    EnableTableReplication {
        table: TableName,
    },
}

/// Something that the master does unless it is switched off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Switch {
    /// Moving regions unasked.
    Balance,
    /// Splitting regions, asked or not.
    Split,
    /// Merging regions, asked or not.
    Merge,
    /// Merging small, idle neighbours unasked.
    Normalize,
    /// Deleting files and WALs that nothing needs.
    Clean,
    /// Deleting snapshots that have expired.
    ExpireSnapshots,
    /// Stored for HBase's clients. Staffa has no such chore.
    CatalogJanitor,
}

impl Switch {
    pub const ALL: &[Self] = &[
        Self::Balance,
        Self::Split,
        Self::Merge,
        Self::Normalize,
        Self::Clean,
        Self::ExpireSnapshots,
        Self::CatalogJanitor,
    ];

    /// As the catalog stores it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Balance => "balance",
            Self::Split => "split",
            Self::Merge => "merge",
            Self::Normalize => "normalizer",
            Self::Clean => "cleaner",
            Self::ExpireSnapshots => "snapshot-cleanup",
            Self::CatalogJanitor => "catalog-janitor",
        }
    }
}

/// What has been dropped from the block cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    pub blocks: u64,
    /// As they are stored.
    pub bytes: u64,
}

/// A request that took a region server a second or more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlowLogEntry {
    /// Its `HOST:PORT`.
    pub server: String,
    /// In milliseconds since 1970.
    pub started_ms: i64,
    pub duration_ms: u64,
    pub operation: String,
    pub table: String,
    /// The start of the first key that the request names.
    pub row: Bytes,
    pub failure: Option<String>,
}

/// An accepted command that is not finished.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProcedureInfo {
    pub table: TableName,
    /// What is left to do, in words.
    pub steps: Vec<String>,
}

impl ProcedureInfo {
    pub fn new(table: TableName, steps: Vec<String>) -> Self {
        Self { table, steps }
    }
}

impl AdminCommand {
    /// Takes a snapshot, which is kept for ever if `ttl_seconds` is 0.
    pub fn snapshot(table: TableName, name: SnapshotName, ttl_seconds: u64) -> Self {
        match NonZeroU64::new(ttl_seconds) {
            Some(ttl_seconds) => Self::ExpiringSnapshot { table, name, ttl_seconds },
            None => Self::Snapshot { table, name },
        }
    }

    /// Sorts the split keys of a new table, and refuses empty, repeated or too many keys.
    pub fn sorted_split_keys(keys: &[Bytes]) -> Result<Vec<Bytes>> {
        check_split_count(keys.len())?;
        keys.iter().try_for_each(|key| check_row_key(key)).map_err(|error| error.context("split key"))?;
        let mut keys = keys.to_vec();
        keys.sort();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::invalid(format!("the split key '{:#.64}' is repeated", Printable(&pair[0])))),
            None => Ok(keys),
        }
    }
}

fn check_split_count(keys: usize) -> Result<()> {
    if keys > MAX_SPLIT_KEYS {
        return Err(ErrorKind::TooLarge.error(format!("{keys} split keys are too many; the limit is {MAX_SPLIT_KEYS}")));
    }
    Ok(())
}

/// HBase's ways to divide a key space evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SplitAlgorithm {
    /// Keys from `00000000` to `ffffffff`.
    HexString,
    /// Keys from `00000000` to `99999999`.
    DecimalString,
    /// Keys of eight arbitrary bytes.
    Uniform,
}

impl SplitAlgorithm {
    /// The keys that make `regions` regions.
    pub fn split_keys(self, regions: usize) -> Result<Vec<Bytes>> {
        let splits = regions.checked_sub(1).ok_or_else(|| Error::invalid("a table needs at least one region"))?;
        check_split_count(splits)?;
        let key = |index: u128| -> Bytes {
            let boundary = |space: u128| space / regions as u128 * index;
            match self {
                Self::HexString => format!("{:08x}", boundary(1 << 32)).into(),
                Self::DecimalString => format!("{:08}", boundary(100_000_000)).into(),
                Self::Uniform => (boundary(1 << 64) as u64).to_be_bytes().to_vec().into(),
            }
        };
        Ok((1..=splits as u128).map(key).collect())
    }
}

/// The cluster as the master sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterStatus {
    pub cluster_id: String,
    /// Where the data is kept: `s3://BUCKET/PREFIX`, or a directory. It is empty to all but administrators.
    pub data: String,
    /// The master's release.
    pub version: String,
    /// The active master's address.
    pub master: String,
    /// Those of the masters that would take its place.
    pub standby_masters: Vec<String>,
    /// The `HOST:PORT` of the active master's console, unless it has none.
    pub console: Option<String>,
    /// The live servers that answered the master just now.
    pub servers: Vec<ServerLoad>,
    /// Those that hold a lease and did not, such as one that has just crashed.
    pub unresponsive_servers: Vec<ServerInfo>,
    /// Servers whose regions are being recovered.
    pub dead_servers: Vec<LogId>,
    /// A sentence for each of those whose recovery is failing, with the cause.
    pub recovery_failures: Vec<String>,
    /// The journal nodes that are registered.
    pub journal_nodes: Vec<JournalNode>,
    /// A sentence for each region that should be served and is not, with the cause.
    pub regions_in_transition: Vec<String>,
    /// The last 1,000 servers that this master has seen go, and at whose address no other has come.
    pub departed_servers: Vec<ServerInfo>,
    /// Addresses that get no regions.
    pub decommissioned: Vec<String>,
    pub switched_off: Vec<Switch>,
    pub procedures: Vec<ProcedureInfo>,
    /// It is empty to all but administrators.
    pub peers: Vec<PeerStatus>,
}
