//! Real HBase as the source of a move, which `scripts/with-hbase-on-hdfs` starts, and Hadoop's stock tools.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{Output, repository, run_within};

pub const ROOT: &str = "hdfs://127.0.0.1:18020/hbase";
/// Where `MoveIn.java` writes the HFiles that it bulk loads.
pub const LOADS: &str = "hdfs://127.0.0.1:18020/loads";
/// Enough for a debug build to take in the flights, and for HBase to take in some gigabytes.
pub const PATIENCE: Duration = Duration::from_secs(1800);

/// Its quorum.
pub fn real_hbase() -> Result<String> {
    std::env::var("REAL_HBASE").context("REAL_HBASE must be the quorum of a real HBase")
}

/// `e2e/hbase/MoveIn.java`, on the database behind `quorum`.
pub fn steps_command(quorum: &str, steps: &[&str]) -> Command {
    let folder = repository().join("e2e/hbase");
    let mut command = Command::new(folder.join("real-hbase"));
    command.args(["java", "-XX:+UseSerialGC"]).arg(folder.join("MoveIn.java")).args(steps).env("ZK", quorum);
    command
}

/// Returns what they print.
pub async fn steps(quorum: &str, steps: &[&str]) -> Result<String> {
    run_within(PATIENCE, &mut steps_command(quorum, steps), "").await?.success().with_context(|| format!("{steps:?}"))
}

/// Runs a tool through `examples/hadoop/run`. It must succeed.
pub async fn hadoop(quorum: &str, arguments: &[&str]) -> Result<Output> {
    let (examples, scratch) = (repository().join("examples/hadoop"), TempDir::new()?);
    let mut command = Command::new(examples.join("run"));
    command.args(arguments).current_dir(examples).env("QUORUM", quorum).env("TMPDIR", scratch.path());
    let output = run_within(PATIENCE, &mut command, "").await.with_context(|| format!("{arguments:?}"))?;
    ensure!(output.status.success(), "{arguments:?} failed:\n{}{}", output.stdout, output.stderr);
    Ok(output)
}
