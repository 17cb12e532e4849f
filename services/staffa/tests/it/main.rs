//! The whole database in one process, on a store in memory and Tokio's paused clock.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod access;
mod admin;
mod bulk_loads;
mod damage;
mod formats;
mod harness;
mod history;
mod maintenance;
mod reader;
mod recovery;
mod replication;
mod requests;
mod settings;
mod snapshots;
