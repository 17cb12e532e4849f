//! A WAL's use of journal nodes, which make a write durable long before the bucket can.
//!
//! The WAL's manifest names two or three *members*. Each group commit goes to them as an *entry*, and is acknowledged
//! once two have synced it and every earlier one is acknowledged. The same records go to the bucket about once a
//! second, or at once while the members are slow. A takeover seals all members but one, and so meets every
//! acknowledged entry.

mod client;
mod replicator;
mod selector;
mod sink;
mod tail;

pub use client::JournalClient;
pub use sink::JournalSink;
pub use tail::{Quorum, recover_tail};
