//! HBase's stock clients, on its own RPC. `make e2e-clients` also runs the ignored ones.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use staffa_client::{AdminCommand, TableName};
use staffa_e2e::hbase::real_hbase;
use staffa_e2e::{Cluster, Layout, Server, java, repository, run, run_within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const RPC_REGISTRY: &str = "hbase.client.registry.impl=org.apache.hadoop.hbase.client.RpcConnectionRegistry";
/// 3.0 has left ZooKeeper by default, for real HBase too.
const ZOOKEEPER_REGISTRY: &str = "hbase.client.registry.impl=org.apache.hadoop.hbase.client.ZKConnectionRegistry";

/// With `is_direct`, clients go to each region's server, as they do inside Kubernetes.
pub async fn cluster(is_direct: bool) -> Result<(Cluster, String)> {
    let gateway_flags = if is_direct { vec!["--hbase-direct"] } else { Vec::new() };
    let mut cluster = Layout { gateway_flags, ..Layout::default() }.start().await?;
    let gateway = cluster.gateway()?.to_owned();
    let quorum = cluster.node(&gateway)?.front_end("ZooKeeper")?;
    Ok((cluster, quorum))
}

/// HBase's own shell.
pub async fn hbase_shell(quorum: &str, script: &str) -> Result<String> {
    let mut shell = Command::new(repository().join("e2e/hbase/real-hbase"));
    run_within(Duration::from_secs(180), shell.args(["shell", "-n"]).env("ZK", quorum), script).await?.success()
}

async fn tour(line: &str, arguments: &[&str]) -> Result<()> {
    let printed = run(java(line, "Tour")?.args(arguments), "").await?.success();
    ensure!(printed.with_context(|| format!("the client {line}, with {arguments:?}"))? == "ok\n");
    Ok(())
}

#[tokio::test]
async fn the_java_client_needs_only_the_quorum() -> Result<()> {
    let server = Server::start().await?;
    tour("2.6", &[&server.front_end("ZooKeeper")?]).await?;
    let (cluster, quorum) = cluster(true).await?;
    tour("2.6", &[&quorum]).await?;
    cluster.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn every_release_and_gohbase_work_alone_through_a_gateway_and_directly() -> Result<()> {
    let (server, (through, one_address), (direct, every_address)) =
        (Server::start().await?, cluster(false).await?, cluster(true).await?);
    let places = [
        (server.front_end("ZooKeeper")?, server.address()),
        (one_address, through.gateway()?),
        (every_address, direct.gateway()?),
    ];
    for (quorum, rpc) in &places {
        for line in ["2.4", "2.5", "2.6"] {
            tour(line, &[quorum]).await?;
        }
        let bootstrap = format!("hbase.client.bootstrap.servers={rpc}");
        tour("3.0", &[quorum, ZOOKEEPER_REGISTRY]).await?;
        tour("3.0", &["127.0.0.1:1", &bootstrap]).await?;
        // With no codec, cells travel inside the messages.
        tour("2.6", &["127.0.0.1:1", RPC_REGISTRY, &bootstrap, "hbase.client.default.rpc.codec="]).await?;
        for codec in [None, Some("snappy")] {
            let mut gohbase = Command::new(repository().join(".tools/clients/gohbase"));
            assert_eq!(
                run(gohbase.arg(quorum).args(codec), "").await?.success()?,
                "in b\n5\ntrue\n[a b c]\n[c]\n[c a]\n"
            );
        }
    }
    through.discard();
    direct.discard();
    Ok(())
}

#[tokio::test]
async fn one_clients_work_does_not_change_anothers_answers() -> Result<()> {
    let server = Server::start().await?;
    let mut program = java("2.6", "OrdinaryUse")?;
    let output = run_within(Duration::from_secs(300), program.arg(server.front_end("ZooKeeper")?), "").await?;
    assert_eq!(output.success()?, "ok\n");
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn releases_from_1_1_get_the_answers_of_real_hbase() -> Result<()> {
    let lines = ["1.1", "1.2", "1.3", "1.4", "1.7", "2.0", "2.1", "2.2"];
    let printed = same_as_real_hbase(&lines, "OldRelease").await?;
    assert!(printed.contains("get: va\n") && printed.contains("clone: abcdefghijkl\n"), "{printed}");
    Ok(())
}

#[tokio::test]
async fn an_aggregate_counts_each_row_once_whatever_regions_the_client_remembers() -> Result<()> {
    let (cluster, quorum) = cluster(false).await?;
    assert_eq!(run(java("2.6", "StaleAggregate")?.arg(quorum), "").await?.success()?, "26\n");
    cluster.discard();
    Ok(())
}

/// What `Extensions` prints on real HBase.
const EXTENSIONS: &str = include_str!("../../clients/java/Extensions.txt");

#[tokio::test]
async fn the_stock_extensions_give_the_recorded_answers() -> Result<()> {
    let server = Server::start().await?;
    let printed = run(java("2.6", "Extensions")?.arg(server.front_end("ZooKeeper")?), "").await?.success()?;
    assert_eq!(printed, EXTENSIONS);
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn the_stock_extensions_give_the_answers_of_real_hbase() -> Result<()> {
    assert_eq!(same_as_real_hbase(&["2.6"], "Extensions").await?, EXTENSIONS);
    Ok(())
}

/// Runs a program with each release, standalone and in both kinds of cluster. Returns what it prints last.
async fn same_as_real_hbase(lines: &[&str], class: &str) -> Result<String> {
    let (server, (through, gateway), (direct, servers)) =
        (Server::start().await?, cluster(false).await?, cluster(true).await?);
    let mut wanted = String::new();
    for line in lines {
        let namespace = format!("old_{}", line.replace('.', "_"));
        let printed = async |quorum: &str| {
            let output = run_within(Duration::from_secs(300), java(line, class)?.args([quorum, &namespace]), "").await;
            output?.success().with_context(|| format!("the client {line} at {quorum}"))
        };
        wanted = printed(&real_hbase()?).await?;
        for quorum in [&server.front_end("ZooKeeper")?, &gateway, &servers] {
            assert_eq!(printed(quorum).await?, wanted, "the client {line}");
        }
    }
    through.discard();
    direct.discard();
    Ok(wanted)
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn nodes_client_works() -> Result<()> {
    crate::applications::everywhere("create 'node', 'f', SPLITS => ['m']\n", async |quorum| {
        let mut node = Command::new("node");
        node.env("NODE_PATH", repository().join(".tools/clients/node/node_modules"));
        node.arg(repository().join("e2e/clients/node/tour.js")).args([quorum, "node"]);
        assert_eq!(run(&mut node, "").await?.success()?, "in a\ntrue\nabx\nx\n");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn random_calls_get_the_answers_of_real_hbase() -> Result<()> {
    let real = real_hbase()?;
    let (server, (cluster, direct)) = (Server::start().await?, cluster(true).await?);
    let compare = async |quorum: &str, arguments: &[&str]| {
        run_within(Duration::from_secs(900), java("2.6", "Differential")?.args([&real, quorum]).args(arguments), "")
            .await
    };
    let standalone = server.front_end("ZooKeeper")?;
    let mut passes = true;
    // Each run has seeds of its own.
    for (quorum, first_seeds) in [(&standalone, 0..20), (&direct, 20..40)] {
        for seed in first_seeds.step_by(5) {
            let output = compare(quorum, &[&seed.to_string(), "5000"]).await?;
            print!("{}", if output.stdout.is_empty() { output.stderr } else { output.stdout });
            passes &= output.status.success();
        }
    }
    ensure!(passes, "a run failed");
    assert!(compare(&standalone, &["0", "1000", "plant"]).await?.stdout.contains("FAILED"));
    cluster.discard();
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make e2e-clients"]
async fn a_writer_and_a_scanner_see_nothing_of_splits_merges_moves_and_crashes() -> Result<()> {
    for is_direct in [true, false] {
        let (mut cluster, quorum) = cluster(is_direct).await?;
        let mut program =
            java("2.6", "ThroughFaults")?.arg(quorum).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, mut output) =
            (program.stdin.take().unwrap(), BufReader::new(program.stdout.take().unwrap()).lines());
        let mut flows = || {
            tokio::task::block_in_place(|| writeln!(input).ok().and_then(|()| output.next()?.ok()))
                .context("it has failed")
        };
        let (admin, table): (_, TableName) = (cluster.client().await?.admin(), "faults".parse()?);
        for key in ["1", "3-00000005", "5"] {
            flows()?;
            admin.execute(AdminCommand::Split { table: table.clone(), region: None, key: Some(key.into()) }).await?;
            flows()?;
            let regions: Vec<_> = admin.list_regions(&table).await?.iter().map(|at| at.region.id).collect();
            admin.execute(AdminCommand::Move { region: regions[0], server: None }).await?;
            admin.execute(AdminCommand::Merge { regions: regions[1..3].into() }).await?;
            flows()?;
            let victim = cluster.server_of(if key == "5" { "hbase:catalog" } else { "faults" }).await?;
            cluster.kill(&victim.address).await?;
            cluster.add_server().await?;
        }
        flows()?;
        drop(input);
        let last = output.last().context("no result")??;
        ensure!(program.wait()?.success() && last.starts_with("ok"), "{last}");
        println!("{last}");
        cluster.discard();
    }
    Ok(())
}

/// Sends bytes, ends the input, and reads until the server closes.
async fn exchange(address: &str, parts: &[&[u8]]) -> Result<String> {
    let (mut connection, mut answer) = (TcpStream::connect(address).await?, Vec::new());
    connection.write_all(&parts.concat()).await?;
    connection.shutdown().await?;
    let _or_it_was_reset = connection.read_to_end(&mut answer).await;
    Ok(String::from_utf8_lossy(&answer).into())
}

#[tokio::test]
async fn a_bad_frame_closes_its_connection_alone_and_a_refusal_names_its_cause() -> Result<()> {
    let server = Server::builder().args(["--max-request-size", "1MiB"]).start().await?;
    let (rpc, zookeeper) = (server.address(), server.front_end("ZooKeeper")?);
    let hello: &[u8] = b"HBas\0\x50\0\0\0\x0f\x12\x0dClientService";
    let call = |method: &str, padding: usize| {
        let header = [&[method.len() as u8 + 4, 0x08, 7, 0x1a, method.len() as u8], method.as_bytes()].concat();
        [&((header.len() + padding) as u32).to_be_bytes()[..], &header, &vec![0; padding]].concat()
    };
    for bad in [&b"\xff\xff\xff\xff"[..], b"\x3f\xff\xff\xffcut", b"\0\0\0\x02\x7f\x08", b"\0\0\0\0", &call("Get", 3)] {
        assert_eq!(exchange(rpc, &[hello, bad]).await?, "", "{bad:?}");
        assert_eq!(exchange(&zookeeper, &[bad]).await?, "", "{bad:?}");
    }
    for (parts, words) in [
        (&[&b"GET / HTTP/1.1\r\n\r\n"[..]][..], "gRPC and HBase's RPC"),
        // It is told to go on without SASL, and its first token is passed over.
        (&[b"Securi", b"HBas\0\x51\0\0\0\x01t", &hello[6..], &call("Shutdown", 0)], "the call Shutdown"),
        (&[b"HBas\0\x50\0\0\0\x06\x22\x04gzip"], "hbase.client.rpc.compressor"),
        (&[hello, &call("StopServer", 0)], "DoNotRetryIOException: Staffa does not support the call StopServer"),
        (&[hello, &call("Multi", 2 << 20)], "1048576"),
        // The connection goes on after a call that was too large.
        (&[hello, &call("Multi", 2 << 20), &call("ExecMasterService", 0)], "coprocessors"),
    ] {
        let answer = exchange(rpc, parts).await?;
        assert!(answer.contains(words), "{answer}");
    }
    assert_eq!(exchange(&zookeeper, &[b"ruok"]).await?, "imok");
    server.create_table("t").await.map(drop)
}
