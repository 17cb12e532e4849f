//! HBase's own client tests, through `e2e/hbase/suite/run`.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_e2e::{Output, Server, repository, run_within};

use crate::hbase_clients::cluster;

async fn suite(quorum: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output> {
    let mut command = Command::new(repository().join("e2e/hbase/suite/run"));
    // One case makes 30,000 puts one by one, which takes a debug build minutes.
    run_within(Duration::from_secs(3600), prepare(command.arg(quorum).env("LIMIT", "600")), "").await
}

async fn passes(quorum: &str) -> Result<()> {
    let printed = suite(quorum, |command| command).await?.success()?;
    println!("{printed}");
    let passed: usize = printed.split(' ').next().unwrap_or_default().parse()?;
    let cases = fs::read_to_string(repository().join("e2e/hbase/suite/valid.txt"))?.lines().count();
    ensure!(passed * 100 >= cases * 98, "{printed}");
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn a_standalone_server_passes() -> Result<()> {
    let server = Server::start().await?;
    passes(&server.front_end("ZooKeeper")?).await?;
    server.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn a_cluster_passes() -> Result<()> {
    let (cluster, quorum) = cluster(false).await?;
    passes(&quorum).await?;
    cluster.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn a_difference_that_is_not_listed_fails_the_run() -> Result<()> {
    let server = Server::start().await?;
    let quorum = server.front_end("ZooKeeper")?;
    let output = suite(&quorum, |command| command.arg("TestNamespace").env("DIFFERENCES", "/dev/null")).await?;
    assert!(!output.status.success() && output.stdout.contains("#createTableInSystemNamespace: "), "{output:?}");
    Ok(())
}
