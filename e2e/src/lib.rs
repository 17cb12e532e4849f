//! Runs `staffa` and MinIO as real processes on loopback, for tests and benchmarks.

mod crash;
mod minio;
mod process;
mod programs;
mod server;
mod usage;

pub use crash::{CrashTotals, crash_rounds};
pub use minio::Minio;
pub use process::{Output, Process, run};
pub use programs::{repository, staffa_binary, tool};
pub use rustix::process::Signal;
pub use server::{Server, ServerBuilder, staffa};
pub use usage::Usage;
