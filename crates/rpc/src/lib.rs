//! Staffa's gRPC services and stubs.

mod join;
mod pending;

pub use join::RowJoiner;
pub use pending::{Handlers, Remote, ServerLimits, serve};
