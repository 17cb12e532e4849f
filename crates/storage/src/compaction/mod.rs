//! What flushes and compactions share: which files to take, which cells to keep, and writing them out.

mod candidates;
mod matcher;
pub mod policy;
mod rewrite;
mod windows;

pub use candidates::Candidates;
pub use matcher::{CompactionMatcher, Depth};
pub use rewrite::rewrite;
