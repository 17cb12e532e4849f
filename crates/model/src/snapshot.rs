//! Snapshots, as users see them.

use std::fmt;
use std::str::FromStr;

use crate::name::check_unqualified;
use crate::{Error, Result, SnapshotId, TableName};

/// A valid name of a snapshot: as a table's, without a namespace.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SnapshotName(String);

impl SnapshotName {
    const OF_DROPPED_TABLE: &str = "dropped-";

    /// That of the snapshot in which a dropped table's history lives on.
    #[doc(hidden)]
    pub fn of_dropped_table(history_id: u64) -> Self {
        Self(format!("{}{history_id:016x}", Self::OF_DROPPED_TABLE))
    }

    #[doc(hidden)]
    pub fn is_of_dropped_table(&self) -> bool {
        self.0
            .strip_prefix(Self::OF_DROPPED_TABLE)
            .is_some_and(|id| id.len() == 16 && u64::from_str_radix(id, 16).is_ok())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SnapshotName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_unqualified("snapshot", text).map(|()| Self(text.into()))
    }
}

impl fmt::Display for SnapshotName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

impl fmt::Debug for SnapshotName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// A table as it once was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotInfo {
    pub name: SnapshotName,
    pub id: SnapshotId,
    pub table: TableName,
    /// When it was taken, in milliseconds since 1970.
    pub created_ms: i64,
    /// Of the files that it keeps, which it may share with tables and other snapshots.
    pub bytes: u64,
    /// Its files are still being copied in from a backup or from HBase, so it cannot be used yet.
    pub is_importing: bool,
    /// For how long after it was taken it can be used. 0 is for ever.
    pub ttl_seconds: u64,
}

impl SnapshotInfo {
    /// A complete snapshot that keeps no file.
    pub fn new(name: SnapshotName, id: SnapshotId, table: TableName, created_ms: i64) -> Self {
        Self { name, id, table, created_ms, bytes: 0, is_importing: false, ttl_seconds: 0 }
    }

    pub fn has_expired(&self, now_ms: i64) -> bool {
        self.ttl_seconds > 0 && self.created_ms.saturating_add_unsigned(self.ttl_seconds.saturating_mul(1000)) < now_ms
    }

    /// Refuses one that cannot be cloned or restored.
    pub fn check_usable(&self, now_ms: i64) -> Result<()> {
        let Self { name, ttl_seconds, .. } = self;
        if self.is_importing {
            return Err(Error::invalid(format!("snapshot {name} is still being copied in")));
        }
        if self.has_expired(now_ms) {
            return Err(Error::invalid(format!("snapshot {name} has expired: its TTL was {ttl_seconds} s")));
        }
        Ok(())
    }
}
