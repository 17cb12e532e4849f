#![doc = include_str!("../README.md")]

mod admin;
mod client;
#[doc(hidden)]
pub mod routing;
mod scanner;
mod table;
mod writer;

pub use admin::AdminClient;
pub use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use scanner::{CountPages, Piece, Scanner};
pub use staffa_model::{
    AdminCommand, Cell, CellKind, ClusterStatus, Column, Condition, CountPage, DeleteTarget, Durability, Edit, Error,
    ErrorKind, Family, Filter, Get, KeyRange, LogId, Mutation, Namespace, Nonce, Operation, Outcome, Printable,
    ProcedureInfo, RegionId, RegionInfo, RegionLoad, RegionLocation, Result, Row, Scan, ScanPosition, SchemaChange,
    Selection, ServerInfo, ServerLoad, Settings, SnapshotId, SnapshotInfo, SnapshotName, SplitAlgorithm, Switch,
    TableId, TableInfo, TableName, TableSchema, TableState, TimeRange, filter,
};
pub use table::Table;
pub use writer::{WriteError, Writer};
