#![doc = include_str!("../README.md")]

mod admin;
#[cfg(feature = "clap")]
mod args;
mod bulk_load;
mod client;
#[doc(hidden)]
pub mod routing;
mod scanner;
mod table;
mod writer;

pub use admin::AdminClient;
#[cfg(feature = "clap")]
pub use args::CredentialArgs;
pub use bulk_load::{BulkSource, RegionLoader};
pub use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use scanner::{CountPages, Piece, Scanner};
pub use staffa_api::ChangeCursor;
pub use staffa_credentials::{ClientTls, KeyPairFiles, Secret};
pub use staffa_model::{
    AdminCommand, Cell, CellKind, Change, ChangeBatch, ChangeKind, ChangeSelection, ChangeStart, ClusterStatus, Column,
    Condition, CountPage, DeleteTarget, Durability, Edit, Error, ErrorKind, Evicted, Family, Filter, Get, Grant,
    Identity, KeyRange, LogId, Measure, Mutation, Namespace, Nonce, Operation, Outcome, Peer, PeerConfig, PeerStatus,
    Printable, ProcedureInfo, Quota, QuotaSubject, Rate, Recognition, RegionId, RegionInfo, RegionLoad, RegionLocation,
    Result, Rights, Row, Scan, ScanPosition, SchemaChange, Scope, Selection, ServerInfo, ServerLoad, Settings,
    SlowLogEntry, SnapshotId, SnapshotInfo, SnapshotName, SplitAlgorithm, Switch, TableId, TableInfo, TableName,
    TableReplication, TableSchema, TableState, TimeRange, Token, TokenDigest, filter,
};
pub use table::Table;
pub use writer::{WriteError, Writer};
