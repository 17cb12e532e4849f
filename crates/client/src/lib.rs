//! The Rust client for Staffa.
//!
//! ```no_run
//! use staffa_client::{Client, Get, Mutation, Scan, TableSchema};
//!
//! # async fn example() -> staffa_client::Result<()> {
//! let client = Client::connect("127.0.0.1:16020").await?;
//! client.admin().create_table(TableSchema::new("users".parse()?).with_family("info", &[])?).await?;
//!
//! let users = client.table("users".parse()?);
//! users.mutate(Mutation::new("ada").put("info", "city", "London")).await?;
//! assert_eq!(users.get(Get::new("ada")).await?.value("info", "city"), Some(&b"London"[..]));
//!
//! let mut rows = users.scan(Scan::prefix("a"));
//! while let Some(row) = rows.next().await? {
//!     println!("{row:?}");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A request that fails for a passing reason is sent again until its timeout, and a write takes effect once however
//! often it is sent. After [`ErrorKind::DeadlineExceeded`] or [`ErrorKind::Unavailable`], a write may or may not have
//! taken effect.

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
    Selection, ServerInfo, ServerLoad, Settings, SplitAlgorithm, Switch, TableId, TableInfo, TableName, TableSchema,
    TableState, TimeRange, filter,
};
pub use table::Table;
pub use writer::{WriteError, Writer};
