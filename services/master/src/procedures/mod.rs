//! Commands that change the catalog. One write to meta accepts a command, and stores what is left to do as a procedure.

mod checks;
mod commands;
mod executor;
mod expiry;
mod history;
mod in_progress;
mod locks;
mod namespaces;
pub mod peers;
mod policy;
mod snapshots;
mod split_merge;
mod submit;

pub use checks::{check_enabled, check_switches};
pub use executor::Executor;
pub use expiry::expire_snapshots;
pub use history::read_dropped;
pub use in_progress::SnapshotsInProgress;
pub use locks::TableLocks;
pub use snapshots::Snapshots;
pub use split_merge::{SplitMerge, SplitOrMerge};
pub use submit::{submit, submit_automatic, update_table};
