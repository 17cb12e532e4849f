//! Runs `staffa`, `staffad`, etcd and MinIO as real processes on loopback, for tests and benchmarks.

mod cluster;
mod delay;
mod etcd;
pub mod hbase;
mod java;
mod metrics;
mod minio;
mod pki;
mod process;
mod programs;
mod python;
pub mod rows;
mod server;
mod test_host;
mod trial;
mod usage;

pub use cluster::{Cluster, Layout, Node, staffad};
pub use delay::Delay;
pub use etcd::Etcd;
pub use java::java;
pub use metrics::Metrics;
pub use minio::Minio;
pub use pki::{CLUSTER_SECRET, Pki};
pub use process::{Output, Process, run, run_within};
pub use programs::{released_tree, repository, staffa_binary, tool};
pub use python::{duckdb, python};
pub use rustix::process::Signal;
pub use server::{Server, ServerBuilder, http_get, staffa};
pub use test_host::TestHost;
pub use trial::{Totals, Traffic, crash_rounds};
pub use usage::Usage;
