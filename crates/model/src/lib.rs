//! Staffa's data model and errors. Nothing here does I/O.

mod admin;
mod bulk_load;
mod caller;
mod changes;
mod cluster;
mod error;
pub mod filter;
mod grant;
#[doc(hidden)]
pub mod journal;
mod key;
mod limits;
pub mod meta;
mod multi_row;
mod mutation;
mod name;
#[doc(hidden)]
pub mod policy;
mod quota;
mod read;
mod replication;
#[doc(hidden)]
pub mod report;
mod row;
mod schema;
mod snapshot;
mod time;

pub use admin::{
    AdminCommand, ClusterStatus, Evicted, Namespace, ProcedureInfo, SlowLogEntry, SplitAlgorithm, Switch, TableInfo,
    TableState,
};
pub use bulk_load::{BulkLoadPart, BulkLoadProgress};
pub use caller::{Caller, Identity, Recognition, TokenDigest};
pub use changes::{
    Change, ChangeBatch, ChangeKind, ChangePage, ChangePosition, ChangeRead, ChangeSelection, ChangeStart, PageStart,
};
pub use cluster::{
    BlockId, ClusterVersion, FileId, JournalId, JournalNode, JournalUse, Located, LogId, RegionId, RegionInfo,
    RegionLoad, RegionLocation, RowTarget, ServerInfo, ServerLoad, SnapshotId, TableId,
};
pub use error::{Error, ErrorKind, Result};
pub use filter::Filter;
pub use grant::{Grant, Rights, Scope, Token};
pub use key::{KeyRange, Printable, from_printable, key_after};
pub use limits::{
    Limits, MAX_ATOMIC_MUTATIONS, MAX_BATCH_ITEMS, MAX_ORIGINS, MAX_QUALIFIER_BYTES, MAX_ROW_KEY_BYTES, MAX_SPLIT_KEYS,
    NONCE_LIFETIME, check_row_key,
};
pub use multi_row::MultiRowMutation;
pub use mutation::{Condition, DeleteTarget, Durability, Edit, Mutation, Nonce, Operation, Outcome};
pub use name::TableName;
pub use quota::{Measure, Quota, QuotaSubject, Rate};
pub use read::{Column, CountPage, Get, Scan, ScanPage, ScanPosition, Selection, TimeRange, VisibleFamilies};
pub use replication::{Peer, PeerConfig, PeerNeeds, PeerStatus, TableReplication};
pub use row::{Cell, CellKind, Cells, Row, RowBuilder};
pub use schema::{
    Codec, CompactionPolicy, CompactionSettings, DateTiers, Family, FamilyId, KeepDeletedCells, SchemaChange,
    SettingList, Settings, SplitPolicy, SplitRestriction, TableSchema,
};
pub use snapshot::{SnapshotInfo, SnapshotName};
pub use time::{UtcTime, parse_time};
