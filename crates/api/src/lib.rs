//! The traits through which every part of Staffa calls every other, in one process or across a network.
//!
//! Dropping a call's future is always safe: a write then either happens whole or not at all.

mod admin;
mod call;
mod changes;
mod cursor;
mod join;
mod journal;
mod network;
mod region_host;
mod replication;
mod tables;

pub use admin::{Admin, AdminExt, AdminRequest, AdminResponse};
pub use call::Call;
pub use changes::{ChangeCursor, ChangePages, ChangeSource, is_same_position};
pub use cursor::ScanCursor;
pub use join::{PartialRow, RowJoiner};
pub use journal::Journal;
pub use network::{ClusterIdSource, Network};
pub use region_host::{Heartbeat, OpenRegion, RegionHost};
pub use replication::{PeerConnector, ReplicationSink, RowEdit};
pub use tables::{Locator, Tables};
