//! Regions, servers and the ids that name them. No id is ever reused.

use std::fmt;
use std::str::FromStr;

use crate::{KeyRange, TableName};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        /// Sixteen hexadecimal digits, as in the bucket's paths.
        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, "{:016x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, out)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                u64::from_str_radix(text, 16).map(Self)
            }
        }
    };
}

id!(
    /// One incarnation of a table: truncating it, or creating it again, gives another.
    TableId
);
id!(
    /// One region.
    RegionId
);
id!(
    /// A write-ahead log (WAL), and the incarnation of a region server that writes it. A restart gives another.
    LogId
);
id!(
    /// One snapshot. Taking another under the same name gives another.
    SnapshotId
);
id!(
    /// The disk of a journal node. A disk that is wiped or damaged gets another.
    JournalId
);

/// A StoreFile: the incarnation that wrote it, and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    pub wal: LogId,
    pub number: u64,
}

/// A block of a StoreFile, by where it is stored. Its contents never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId {
    pub file: FileId,
    pub offset: u64,
    pub length: u32,
}

/// A stretch of one table's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionInfo {
    pub id: RegionId,
    pub table: TableName,
    pub table_id: TableId,
    pub range: KeyRange,
}

/// A place in a table's key space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowTarget<'a> {
    /// This key; the empty key is the table's start.
    At(&'a [u8]),
    /// Just below this key; the empty key is the table's end.
    Before(&'a [u8]),
}

impl RowTarget<'_> {
    /// Whether a region that starts at `start` starts at or below this place.
    pub fn reaches(self, start: &[u8]) -> bool {
        match self {
            Self::At(key) => start <= key,
            Self::Before(key) => key.is_empty() || start < key,
        }
    }

    pub fn is_in(self, range: &KeyRange) -> bool {
        self.reaches(&range.start) && (range.stop.is_empty() || !self.reaches(&range.stop))
    }
}

/// One incarnation of a region server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServerInfo {
    pub log: LogId,
    /// `HOST:PORT`, as others reach it.
    pub address: String,
}

/// A journal node, which holds the newest writes until they are in the bucket.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JournalNode {
    pub id: JournalId,
    /// `HOST:PORT`, as others reach it.
    pub address: String,
    /// Empty if it is not known.
    pub zone: String,
    /// The machine that has the disk.
    pub host: String,
}

impl fmt::Display for JournalNode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "disk {} at {} on host {}", self.id, self.address, self.host)
    }
}

/// How a region server's WAL uses the journal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalUse {
    /// The addresses of the journal nodes that its manifest names. An idle server has none.
    pub members: Vec<String>,
    /// Whether writes wait for the bucket because too few journal nodes answer in time.
    pub is_falling_back: bool,
    /// Of the writes that are not yet in the bucket.
    pub unstored_bytes: u64,
    /// About how long a member has lately taken to sync an entry and answer.
    pub sync_micros: u64,
}

/// A region and where it is served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionLocation {
    pub region: RegionInfo,
    /// None while no server has it.
    pub server: Option<ServerInfo>,
}

/// The answer to a look-up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    pub location: RegionLocation,
    /// The regions that a scan from there would come to next.
    pub neighbours: Vec<RegionLocation>,
}

impl From<RegionLocation> for Located {
    fn from(location: RegionLocation) -> Self {
        Self { location, neighbours: Vec::new() }
    }
}

/// What an open region holds and has done since it opened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionLoad {
    pub region: RegionInfo,
    pub memstore_bytes: u64,
    pub files: u64,
    pub file_bytes: u64,
    pub reads: u64,
    pub writes: u64,
    /// Whether a compaction is running, or has been asked for and is waiting.
    pub compacting: bool,
    /// Whether that is a major one.
    pub compacting_major: bool,
    pub flushing: bool,
    /// When the oldest of its files that a major compaction wrote was written, or 0.
    pub major_compacted_ms: i64,
    /// Of the files that only its history keeps.
    pub history_bytes: u64,
}

impl RegionLoad {
    /// An empty, idle region.
    pub fn new(region: RegionInfo) -> Self {
        let (memstore_bytes, files, file_bytes, history_bytes, reads, writes) = Default::default();
        let (compacting, compacting_major, flushing, major_compacted_ms) = Default::default();
        Self {
            region,
            memstore_bytes,
            files,
            file_bytes,
            history_bytes,
            reads,
            writes,
            compacting,
            compacting_major,
            flushing,
            major_compacted_ms,
        }
    }
}

/// Says what servers may store. A cluster's is the lowest of its live servers', so that in a rolling upgrade no region
/// moves to a server that would misread it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterVersion(pub u32);

impl ClusterVersion {
    /// A nonce may refer to a long result, and need not copy it.
    pub const NONCE_REFERENCES: Self = Self(1);
    /// A WAL may have journal nodes as members.
    pub const JOURNAL: Self = Self(2);
    /// A manifest may list bulk-loaded files.
    pub const BULK_LOADS: Self = Self(3);
    /// A table may keep its history.
    pub const HISTORY: Self = Self(4);
    /// A StoreFile's blocks may be prefix-encoded.
    pub const PREFIX_ENCODING: Self = Self(5);
    pub const LATEST: Self = Self::PREFIX_ENCODING;
}

/// A live region server and its open regions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerLoad {
    pub server: ServerInfo,
    pub regions: Vec<RegionLoad>,
    /// Rises whenever the server lets go of a file or an old WAL, which gives the cleaner work.
    pub releases: u64,
    /// Why the server has been unable to reach the bucket for a whole lease, if it has.
    pub bucket_failure: Option<String>,
    pub journal: JournalUse,
    /// Whether the compactions that nobody asks for are switched off.
    pub compactions_off: bool,
    /// The server's wall clock as it answered. Only the master is told.
    pub now_ms: Option<i64>,
    /// The highest [`ClusterVersion`] that the server understands. Only the master is told.
    pub version: ClusterVersion,
    /// The number of this report to the master, or 0.
    #[doc(hidden)]
    pub report: u64,
    /// Those closed since the master's last report, if `regions` has only the ones that have changed since.
    #[doc(hidden)]
    pub closed_regions: Option<Vec<RegionId>>,
}

impl ServerLoad {
    pub fn new(server: ServerInfo, regions: Vec<RegionLoad>, releases: u64) -> Self {
        let (bucket_failure, journal, compactions_off, now_ms, version, report, closed_regions) = Default::default();
        Self {
            server,
            regions,
            releases,
            bucket_failure,
            journal,
            compactions_off,
            now_ms,
            version,
            report,
            closed_regions,
        }
    }
}
