//! Hadoop's stock tools in local mode, as `examples/hadoop/run` starts them. `make e2e-clients` runs these.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use staffa_e2e::hbase::{hadoop, real_hbase};
use staffa_e2e::{Server, repository, run, staffa};
use tempfile::TempDir;

use crate::hbase_clients::hbase_shell;

type Counts = BTreeMap<String, u64>;

/// A database, as Hadoop's tools and Staffa's shell each reach it.
struct Database {
    quorum: String,
    address: String,
}

impl Database {
    async fn shell(&self, script: &str) -> Result<String> {
        run(staffa()?.args(["shell", "-n", "--connect", &self.address]), script).await?.success()
    }

    /// The cells of one column, as numbers by row.
    async fn numbers(&self, table: &str, column: &str) -> Result<Counts> {
        let printed = self.shell(&format!("scan '{table}', COLUMNS => ['{column}']")).await?;
        counts_in(&printed, r"(?m)^ (\S+) +column=.*, value=(\d+)$")
    }
}

async fn alone_and_in_a_cluster(check: impl AsyncFn(&Database) -> Result<()>) -> Result<()> {
    let server = Server::start().await?;
    check(&Database { quorum: server.front_end("ZooKeeper")?, address: server.address().into() }).await?;
    server.discard();
    let (cluster, quorum) = crate::hbase_clients::cluster(true).await?;
    check(&Database { quorum, address: cluster.gateway()?.into() }).await.context("in a cluster")?;
    cluster.discard();
    Ok(())
}

fn counts_in(printed: &str, pattern: &str) -> Result<Counts> {
    Regex::new(pattern)?.captures_iter(printed).map(|found| Ok((found[1].into(), found[2].parse()?))).collect()
}

async fn import_tsv(quorum: &str, table: &str, columns: &str, file: &Path) -> Result<()> {
    let (columns, file) = (format!("-Dimporttsv.columns=HBASE_ROW_KEY,{columns}"), file.to_string_lossy());
    hadoop(quorum, &["mapreduce", "ImportTsv", &columns, "-Dimporttsv.skip.bad.lines=false", table, &file]).await?;
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn mapreduce_and_pig_read_and_write_tables() -> Result<()> {
    let folder = TempDir::new()?;
    let file = folder.path().join("trips.tsv");
    fs::write(&file, "a\tSFO\nb\tLAX\nh\tSFO\np\tORD\nq\tSFO\nz\tORD\n")?;
    let expected = Counts::from([("LAX".into(), 1), ("ORD".into(), 2), ("SFO".into(), 3)]);
    alone_and_in_a_cluster(async |database| {
        database.shell("create 'trips', 'f', SPLITS => ['h', 'q']\ncreate 'by_job', 'f'\ncreate 'by_pig', 'f'").await?;
        import_tsv(&database.quorum, "trips", "f:dest", &file).await?;

        let printed = hadoop(&database.quorum, &["mapreduce", "CountByDest", "trips", "by_job"]).await?.stdout;
        let mut splits: Vec<_> = printed.lines().collect();
        splits.sort_unstable();
        assert_eq!(splits, ["split [, h)", "split [h, q)", "split [q, )"]);
        assert_eq!(database.numbers("by_job", "f:flights").await?, expected);

        hadoop(&database.quorum, &["pig", "-p", "from=trips", "-p", "to=by_pig", "count-by-dest.pig"]).await?;
        assert_eq!(database.numbers("by_pig", "f:flights").await?, expected);

        // Spark passes over a region that reports no size, as these few rows might.
        let printed = hadoop(&database.quorum, &["spark", "SparkCountByDest", "trips"]).await?.stdout;
        assert_eq!(counts_in(&printed, r"(?m)^(\w+)\t(\d+)$")?, expected);
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn sqoop_imports_a_table_of_a_sql_database() -> Result<()> {
    let folder = TempDir::new()?;
    let database = format!("jdbc:hsqldb:file:{}/planes;shutdown=true", folder.path().display());
    let sqoop = async |quorum: &str, tool: &str, arguments: &[&str]| {
        hadoop(quorum, &[&["sqoop", tool, "--connect", &database, "--username", "SA"], arguments].concat()).await
    };
    let create = "CREATE TABLE PLANES (TAIL VARCHAR(6) PRIMARY KEY, SEATS INT)";
    for statement in [create, "INSERT INTO PLANES VALUES ('N10156', 55), ('N102UW', 182)"] {
        sqoop("", "eval", &["--query", statement]).await?;
    }
    alone_and_in_a_cluster(async |database| {
        let import = "--table PLANES -m 1 --hbase-table planes --column-family f --hbase-create-table";
        sqoop(&database.quorum, "import", &import.split(' ').collect::<Vec<_>>()).await?;
        let expected = Counts::from([("N10156".into(), 55), ("N102UW".into(), 182)]);
        assert_eq!(database.numbers("planes", "f:SEATS").await?, expected);
        Ok(())
    })
    .await
}

/// Writes the flights as ImportTsv takes them. Returns its columns, and the flights to each destination.
async fn flights_as_tsv(file: &Path) -> Result<(String, Counts)> {
    let source = run(&mut Command::new(repository().join("scripts/fetch-flights")), "").await?.success()?;
    let mut reader = csv::Reader::from_path(source.trim())?;
    let names = reader.headers()?.clone();
    let column = |name: &str| names.iter().position(|found| found == name).expect("the file has it");
    let (key, destination) = (["carrier", "flight", "origin", "time_hour"].map(column), column("dest"));
    let (mut writer, mut counts) = (csv::WriterBuilder::new().delimiter(b'\t').from_path(file)?, Counts::new());
    for flight in reader.records() {
        let flight = flight?;
        writer.write_field(key.map(|part| &flight[part]).join("-"))?;
        writer.write_record(&flight)?;
        *counts.entry(flight[destination].into()).or_default() += 1;
    }
    writer.flush()?;
    Ok((names.iter().map(|name| format!("f:{name}")).collect::<Vec<_>>().join(","), counts))
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn the_flights_are_copied_from_real_hbase_and_counted_by_mapreduce_spark_and_hive() -> Result<()> {
    let real = real_hbase()?;
    let folder = TempDir::new()?;
    let file = folder.path().join("flights.tsv");
    let (columns, expected) = flights_as_tsv(&file).await?;
    hbase_shell(&real, "create 'flights', 'f'\n").await?;
    import_tsv(&real, "flights", &columns, &file).await?;

    alone_and_in_a_cluster(async |database| {
        database.shell("create 'flights', 'f', SPLITS => ['DL', 'UA']").await?;
        hadoop(&real, &["mapreduce", "CopyTable", &format!("--peer.adr={}:/hbase", database.quorum), "flights"])
            .await?;
        let logged = hadoop(&database.quorum, &["mapreduce", "RowCounter", "flights"]).await?.stderr;
        ensure!(logged.lines().any(|line| line.trim() == "ROWS=336776"), "{logged}");
        let spark = ["spark", "SparkCountByDest", "flights"];
        let hive = ["hive", "--hivevar", "from=flights", "--hivevar", "to=by_hive", "-f", "count-by-dest.hql"];
        for job in [&spark[..], &hive] {
            let printed = hadoop(&database.quorum, job).await?.stdout;
            assert_eq!(counts_in(&printed, r"(?m)^(\w+)\t(\d+)$")?, expected, "{job:?}");
        }
        assert_eq!(database.numbers("by_hive", "f:flights").await?, expected);
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn the_flights_are_bulk_loaded_by_hbases_own_tools() -> Result<()> {
    let folder = TempDir::new()?;
    let path = |name: &str| folder.path().join(name).to_string_lossy().into_owned();
    let (columns, _) = flights_as_tsv(Path::new(&path("flights.tsv"))).await?;
    let server = Server::builder().args(["--bulk-load-from", &path("allowed")]).start().await?;
    let quorum = server.front_end("ZooKeeper")?;
    server.shell("create 'flights', 'f', SPLITS => ['DL', 'UA']").await?.success()?;
    let (columns, output) =
        (format!("-Dimporttsv.columns=HBASE_ROW_KEY,{columns}"), format!("-Dimporttsv.bulk.output={}", path("out")));
    let staging = format!("-Dhbase.fs.tmp.dir={}", path("staging"));
    hadoop(&quorum, &["mapreduce", "ImportTsv", &columns, &output, &staging, "flights", &path("flights.tsv")]).await?;

    let load = async |name| {
        hadoop(&quorum, &["mapreduce", "org.apache.hadoop.hbase.tool.BulkLoadHFilesTool", &path(name), "flights"]).await
    };
    let refusal = load("out").await.err().context("a folder that is not allowed was read")?.to_string();
    assert!(refusal.contains("--bulk-load-from"), "{refusal}");
    fs::rename(path("out"), path("allowed"))?;
    // One file then lies across two regions, so the client cuts it.
    server.shell("split 'flights', 'B6'").await?.success()?;
    load("allowed").await?;
    let counted = server.shell("count 'flights', INTERVAL => 1000000").await?.success()?;
    assert!(counted.contains("336776 row(s)"), "{counted}");
    server.discard();
    Ok(())
}

/// A copy with HBase's own tools, which needs no access to its files, and then those tools the other way.
#[tokio::test]
#[ignore = "make e2e-clients"]
async fn a_table_that_changes_during_its_copy_is_synced_and_can_be_copied_back() -> Result<()> {
    let (real, server, folder) = (real_hbase()?, Server::start().await?, TempDir::new()?);
    let staffa = Database { quorum: server.front_end("ZooKeeper")?, address: server.address().into() };
    let path = |name: &str| folder.path().join(name).to_string_lossy().into_owned();
    let before = "create 'moved', 'f'\nput 'moved', 'kept', 'f:n', '1'\nput 'moved', 'deleted', 'f:n', '2'\n";
    hbase_shell(&real, &format!("create 'returned', 'f'\n{before}")).await?;
    staffa.shell("create 'moved', 'f'\ncreate 'imported', 'f'").await?;
    hadoop(&real, &["mapreduce", "CopyTable", &format!("--peer.adr={}:/hbase", staffa.quorum), "moved"]).await?;

    let meanwhile = "deleteall 'moved', 'deleted'\nput 'moved', 'backdated', 'f:n', '3', 1000\nflush 'moved'\n";
    hbase_shell(&real, &format!("{meanwhile}major_compact 'moved'\n")).await?;
    hadoop(&real, &["mapreduce", "HashTable", "moved", &path("hashes")]).await?;
    let (target, source) =
        (format!("-Dhbase.zookeeper.quorum={}", staffa.quorum), format!("--sourcezkcluster={real}:/hbase"));
    hadoop(&real, &["mapreduce", "SyncTable", &target, &source, &path("hashes"), "moved", "moved"]).await?;
    let expected = Counts::from([("backdated".into(), 3), ("kept".into(), 1)]);
    assert_eq!(staffa.numbers("moved", "f:n").await?, expected);

    hadoop(&staffa.quorum, &["mapreduce", "Export", "moved", &path("export")]).await?;
    hadoop(&staffa.quorum, &["mapreduce", "Import", "imported", &path("export")]).await?;
    assert_eq!(staffa.numbers("imported", "f:n").await?, expected);
    let back = format!("--peer.adr={real}:/hbase");
    hadoop(&staffa.quorum, &["mapreduce", "CopyTable", &back, "--new.name=returned", "moved"]).await?;
    let printed = hbase_shell(&real, "scan 'returned'\n").await?;
    assert_eq!(counts_in(&printed, r"(?m)^ (\S+) +column=.*, value=(\d+)")?, expected);
    Ok(())
}
