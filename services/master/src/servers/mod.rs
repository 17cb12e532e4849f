//! What the master knows of the region servers.

mod activity;
mod clocks;
mod heartbeats;
mod holdings;
mod membership;
mod recovery;

pub use activity::LoadTracker;
pub use clocks::ANSWER_TIME;
pub use heartbeats::{HEARTBEAT_EVERY, Heartbeats};
pub use holdings::Holdings;
pub use membership::{Membership, master_call};
pub use recovery::WalRecovery;
