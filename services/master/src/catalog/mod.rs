//! What meta holds: namespaces, tables, regions, procedures, snapshots, peers and the access policy.

mod change;
pub mod pieces;
mod procedure;
mod replication;
mod state;

pub use change::{Change, nonce_key};
pub use procedure::{Procedure, Step, Successor, Successors};
pub use replication::{Queue, QueueId, families_for};
pub use state::{Catalog, SharedCatalog};
