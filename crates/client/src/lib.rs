//! The Rust client for Staffa.
