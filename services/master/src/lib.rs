//! The master: keeps the catalog, assigns regions, runs procedures, balances the servers and cleans the bucket.
//!
//! Each part has its own state, and uses only the parts above it. Those with a task run until the master resigns.
//!
//! | Module | Job | Task |
//! |---|---|---|
//! | `leadership` | The epoch, retries and resigning. | |
//! | `catalog` | The copy of meta, and its rows. | |
//! | `servers` | Membership, heartbeats and the recovery of dead servers' WALs. | |
//! | `assignment` | Each region's state, and opening and closing regions. | Keeps meta open. |
//! | `catalog_writer` | Commits changes to meta. | |
//! | `failover` | Does what the assignment state machine asks. | Opens unassigned regions. |
//! | `procedures` | Commands that change the catalog. | Resumes unfinished ones. |
//! | `balancer` | Moves, and automatic splits and merges. | The balancer, and the normalizer. |
//! | `replication` | Ships tables' histories to peers. | One for each peer and table, and one that starts them. |
//! | `cleaner` | Garbage collection. | Its passes. |
//! | `monitor` | Acts on heartbeats. | Sends them. |
//! | `master`, `admin` | Puts the parts together, and answers requests. | |

mod admin;
mod assignment;
mod balancer;
mod catalog;
mod catalog_writer;
mod cleaner;
mod config;
mod events;
mod failover;
mod leadership;
mod maintenance;
mod master;
mod metrics;
mod monitor;
mod parallel;
mod procedures;
mod replication;
mod servers;

pub use config::{Config, ReplicationConfig};
pub use events::{Event, Happening};
pub use master::{ElectedMaster, Master, Overview};
