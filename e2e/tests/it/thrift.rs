//! Both Thrift APIs, through the Python clients of `e2e/clients/thrift`.

use std::env;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_e2e::{Layout, Server, Signal, repository, run, run_within, staffa_binary};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

fn python() -> Result<Command> {
    let mut command = staffa_e2e::python()?;
    command.current_dir(repository().join("e2e/clients/thrift"));
    Ok(command)
}

fn unittest(modules: &[&str], grpc: &str, front_end: impl Fn(&str) -> Result<String>) -> Result<Command> {
    let mut command = python()?;
    command.args(["-m", "unittest"]).args(modules).env("STAFFA", staffa_binary()?).env("GRPC", grpc);
    command.env("THRIFT1", front_end("Thrift 1")?).env("THRIFT2", front_end("Thrift 2")?);
    Ok(command)
}

async fn passes(server: &Server, modules: &[&str]) -> Result<()> {
    run(&mut unittest(modules, server.address(), |name| server.front_end(name))?, "").await?.success().map(drop)
}

#[tokio::test]
async fn happybase_and_generated_clients_work() -> Result<()> {
    passes(&Server::start().await?, &["test_thrift1", "test_thrift2", "test_scanners"]).await
}

#[tokio::test]
async fn bad_messages_and_large_ones_are_refused() -> Result<()> {
    let limits = ["--max-request-size", "1MiB", "--max-row-size", "1MiB", "--max-cell-size", "512KiB"];
    passes(&Server::builder().args(limits).start().await?, &["test_wire", "test_limits"]).await
}

#[tokio::test]
async fn a_server_that_stops_answers_every_call_that_was_sent() -> Result<()> {
    const GET_TABLE_NAMES: &[u8] = b"\x80\x01\0\x01\0\0\0\x0dgetTableNames\0\0\0\x01\0";
    let mut server = Server::start().await?;
    server.create_table("answered").await?;
    let address = server.front_end("Thrift 1")?;
    let mut connections = vec![TcpStream::connect(&address).await?];
    connections[0].write_all(GET_TABLE_NAMES).await?;
    connections[0].readable().await?;

    // The calls reach a connection that is idle, and others that the server has not yet accepted.
    server.process()?.signal(Signal::STOP)?;
    for _ in 0..20 {
        connections.push(TcpStream::connect(&address).await?);
    }
    for (index, connection) in connections.iter_mut().enumerate() {
        connection.write_all(&GET_TABLE_NAMES.repeat(if index == 0 { 2 } else { 3 })).await?;
    }
    server.process()?.signal(Signal::TERM)?;
    server.process()?.signal(Signal::CONT)?;

    for connection in &mut connections {
        let mut answers = Vec::new();
        connection.read_to_end(&mut answers).await?;
        assert_eq!(String::from_utf8_lossy(&answers).matches("answered").count(), 3);
    }
    assert!(server.process()?.wait().await?.success());
    Ok(())
}

/// With a second Staffa in HBase's place.
#[tokio::test]
async fn the_differential_test_notices_a_planted_difference() -> Result<()> {
    let (first, second) = tokio::try_join!(Server::start(), Server::start())?;
    let mut command = python()?;
    command.args(["differential.py", "--calls", "300"]);
    for (flag, name) in [("--thrift1", "Thrift 1"), ("--thrift2", "Thrift 2")] {
        command.arg(flag).args([first.front_end(name)?, second.front_end(name)?]);
    }
    let printed = run(&mut command, "").await?.success()?;
    assert!(printed.ends_with("; 0 differences\n"), "{printed}");
    let planted = run(command.arg("--plant"), "").await?;
    assert!(!planted.status.success() && planted.stdout.ends_with(" differences\n"), "{planted:?}");
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn a_reader_may_pause_for_longer_than_the_lease() -> Result<()> {
    let server = Server::start().await?;
    let mut command = unittest(&["test_pause"], server.address(), |name| server.front_end(name))?;
    run_within(Duration::from_secs(180), &mut command, "").await?.success().map(drop)
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn a_gateway_serves_them_while_regions_move() -> Result<()> {
    let mut cluster = Layout::default().start().await?;
    let address = cluster.gateway()?.to_owned();
    let gateway = cluster.node(&address)?;
    let modules = ["test_thrift1", "test_thrift2", "test_scanners", "test_wire"];
    run(unittest(&modules, &address, |name| gateway.front_end(name))?.env("IS_CLUSTER", "1"), "").await?.success()?;
    cluster.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn random_calls_get_the_answers_of_real_hbase() -> Result<()> {
    ensure!(env::var_os("REAL_HBASE").is_some(), "run this under scripts/with-real-hbase");
    let (server, mut command) = (Server::start().await?, python()?);
    command.args(["differential.py", "--thrift1", "127.0.0.1:19090", &server.front_end("Thrift 1")?]);
    command.args(["--thrift2", "127.0.0.1:19091", &server.front_end("Thrift 2")?]);
    run(&mut command, "").await?.success().map(drop)
}
