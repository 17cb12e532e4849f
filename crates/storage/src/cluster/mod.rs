//! Which cluster a bucket holds, which deployment may use it, and which master is the newest.

mod checkpoint;
mod identity;
mod ownership;

pub use checkpoint::CleanerCheckpoint;
pub use identity::{Owner, check_epoch, ensure_cluster, raise_epoch, read_cluster, read_epoch};
