//! Replication out: the active master ships each replicated table's history to the peers that get it.
//!
//! A *queue* is one table's history on its way to one peer. Its position is stored in meta every few seconds, so the
//! next master ships some writes again, in order. Heartbeats tell the servers how much of each history is still needed.

mod commands;
mod connection;
mod metrics;
mod progress;
mod replicator;
mod shipper;
mod source;

pub use commands::PeerCommands;
pub use connection::PeerConnections;
pub use metrics::register_metrics;
pub use progress::Progress;
pub use replicator::Replicator;
