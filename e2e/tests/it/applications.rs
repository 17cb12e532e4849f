//! Applications that are built on HBase, unchanged. Each runs on real HBase, a standalone server and a cluster.

use staffa_e2e::hbase::real_hbase;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use staffa_e2e::{Process, Server, http_get, repository, run, run_within, staffa};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::hbase_clients::{cluster, hbase_shell};

const PATIENCE: Duration = Duration::from_secs(300);

/// Runs `schema` in each database's own shell, and then `check` with its quorum.
pub async fn everywhere(schema: &str, check: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
    let on_staffa = async |address: &str, quorum: &str| {
        run(staffa()?.args(["shell", "-n", "--connect", address]), schema).await?.success()?;
        check(quorum).await
    };
    let real = real_hbase()?;
    if !schema.is_empty() {
        hbase_shell(&real, schema).await?;
    }
    check(&real).await.context("on real HBase")?;
    let server = Server::start().await?;
    on_staffa(server.address(), &server.front_end("ZooKeeper")?).await.context("on a standalone server")?;
    server.discard();
    let (cluster, quorum) = cluster(false).await?;
    on_staffa(cluster.gateway()?, &quorum).await.context("on a cluster")?;
    cluster.discard();
    Ok(())
}

fn installed(application: &str) -> Result<PathBuf> {
    let folder = repository().join(".tools/applications").join(application);
    ensure!(folder.is_dir(), "{} is missing: run scripts/tools-applications", folder.display());
    Ok(folder)
}

fn java8(application: &str, class: &str, scratch: &Path) -> Result<Command> {
    let home = repository().join(".tools/java8");
    let mut command = Command::new(home.join("bin/java"));
    command.env("JAVA_HOME", home).current_dir(scratch).arg(format!("-Djava.io.tmpdir={}", scratch.display()));
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true", "-cp"]);
    command.arg(format!("{0}:{0}/jars/*", installed(application)?.display())).arg(class);
    Ok(command)
}

async fn ends_with(command: &mut Command, wanted: &str) -> Result<()> {
    let printed = run_within(PATIENCE, command, "").await?.success()?;
    ensure!(printed == wanted || printed.ends_with(&format!("\n{wanted}")), "{printed}");
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn janusgraph_loads_reopens_and_traverses_a_graph() -> Result<()> {
    everywhere("", async |quorum| {
        let scratch = TempDir::new()?;
        let wanted = "200 vertices, 400 edges\n[50, 150]\n[12]\n";
        ends_with(java8("janusgraph", "Graph", scratch.path())?.arg(quorum), wanted).await
    })
    .await
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn flink_sinks_scans_and_looks_up() -> Result<()> {
    everywhere("create 'cities', 'f', SPLITS => ['M']\n", async |quorum| {
        let (scratch, looked_up) = (TempDir::new()?, "[+I[LHR, 2], +I[XXX, null], +I[ZRH, 3]]");
        let wanted = format!("[+I[AMS, Amsterdam], +I[ZRH, Zurich]]\n{looked_up}\n{looked_up}\n");
        ends_with(java8("flink", "FlinkSql", scratch.path())?.arg(quorum), &wanted).await
    })
    .await
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn sparks_connector_answers_as_the_file_does() -> Result<()> {
    everywhere("create 'readings', 'f', SPLITS => ['r0300', 'r0600']\n", async |quorum| {
        // Its workers find their jars, and keep their files, under SPARK_HOME.
        let home = TempDir::new()?;
        symlink(installed("spark")?.join("jars"), home.path().join("jars"))?;
        let mut spark = java8("spark", "SparkWhere", home.path())?;
        spark.env("SPARK_HOME", home.path()).env("SPARK_SCALA_VERSION", "2.12").env("SPARK_LOCAL_IP", "127.0.0.1");
        ends_with(spark.args([quorum, "readings.parquet"]), "19 of 19 conditions, 2 executors\n").await
    })
    .await
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn sparks_connector_bulk_loads() -> Result<()> {
    let (schema, staging) = ("create 'loaded', 'f', SPLITS => ['r0300', 'r0600']\n", TempDir::new()?);
    let allowed = format!("file://{}", staging.path().display());
    let load = async |quorum: &str, folder: &str| {
        let mut spark = java8("spark", "SparkLoad", staging.path())?;
        spark.env("SPARK_LOCAL_IP", "127.0.0.1").args([quorum, &format!("{allowed}/{folder}")]);
        ends_with(&mut spark, "1000 rows, which add up to 499500\n").await
    };
    let real = real_hbase()?;
    hbase_shell(&real, schema).await?;
    load(&real, "real").await.context("on real HBase")?;
    let server = Server::builder().args(["--bulk-load-from", &allowed]).start().await?;
    run(staffa()?.args(["shell", "-n", "--connect", server.address()]), schema).await?.success()?;
    load(&server.front_end("ZooKeeper")?, "staffa").await?;
    server.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn opentsdb_stores_and_queries_points() -> Result<()> {
    let schema = "settings = {BLOOMFILTER => 'ROW', DATA_BLOCK_ENCODING => 'DIFF', COMPRESSION => 'NONE'}
        create 'tsdb-uid', settings.merge(NAME => 'id'), settings.merge(NAME => 'name')
        create 'tsdb', settings.merge(NAME => 't', VERSIONS => 1, TTL => 'FOREVER'), SPLITS => [\"\\x00\\x00\\x02\"]\n";
    everywhere(schema, async |quorum| {
        let scratch = TempDir::new()?;
        let (writer, address) = opentsdb(quorum, scratch.path()).await?;
        let point = |n: u64| {
            let (metric, tags) = (["cpu", "disk"][n as usize % 2], json!({"host": format!("h{}", n / 2 % 2)}));
            json!({"metric": metric, "timestamp": 1_700_000_000 + n / 4 * 1800, "value": n, "tags": tags})
        };
        let stored = post(&address, "/api/put?sync&summary", &(0..12).map(point).collect()).await?;
        ensure!(stored == json!({"success": 12, "failed": 0}), "{stored}");
        drop(writer);

        // Another process has nothing cached.
        let (_reader, address) = opentsdb(quorum, scratch.path()).await?;
        for (metric, tags, values) in [("cpu", json!({}), [2, 10, 18]), ("disk", json!({"host": "h1"}), [3, 7, 11])] {
            let query = json!({"aggregator": "sum", "metric": metric, "tags": tags});
            let found = post(&address, "/api/query", &json!({"start": 1_699_990_000, "queries": [query]})).await?;
            let wanted = json!({"1700000000": values[0], "1700001800": values[1], "1700003600": values[2]});
            ensure!(found[0]["dps"] == wanted, "{found}");
        }
        ensure!(post(&address, "/api/suggest", &json!({"type": "metrics"})).await? == json!(["cpu", "disk"]));
        Ok(())
    })
    .await
}

/// A running daemon, and its address.
async fn opentsdb(quorum: &str, scratch: &Path) -> Result<(Process, String)> {
    let (port, log) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), scratch.join("log"));
    let mut command = java8("opentsdb", "net.opentsdb.tools.TSDMain", scratch)?;
    let settings = format!(
        "tsd.network.bind=127.0.0.1\ntsd.network.port={port}\ntsd.storage.hbase.zk_quorum={quorum}
        tsd.http.staticroot=.\ntsd.http.cachedir=.\ntsd.core.auto_create_metrics=true"
    );
    fs::write(scratch.join("opentsdb.conf"), settings)?;
    command.stdout(File::create(&log)?);
    let (mut process, address) = (Process::spawn(&mut command)?, format!("127.0.0.1:{port}"));
    for _ in 0..1200 {
        if http_get(&address, "/api/version").await.is_ok() {
            return Ok((process, address));
        }
        ensure!(process.exit_status()?.is_none(), "OpenTSDB has ended:\n{}", fs::read_to_string(&log)?);
        sleep(Duration::from_millis(100)).await;
    }
    anyhow::bail!("OpenTSDB does not answer:\n{}", fs::read_to_string(&log)?)
}

async fn post(address: &str, path: &str, body: &Value) -> Result<Value> {
    let (mut connection, body, mut answer) = (TcpStream::connect(address).await?, body.to_string(), String::new());
    let request = format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    connection.write_all(request.as_bytes()).await?;
    tokio::time::timeout(PATIENCE, connection.read_to_string(&mut answer)).await??;
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap_or_default().1).context(answer)
}
