//! Moving in from real HBase on HDFS. `make e2e-move` runs these one at a time, in order of name.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, kill_process};
use staffa_client::{Get, Mutation, Scan};
use staffa_e2e::hbase::{LOADS, PATIENCE, ROOT, hadoop, real_hbase, steps, steps_command};
use staffa_e2e::{CLUSTER_SECRET, Layout, Output, Pki, Process, Server, Signal, repository, run, run_within, staffa};
use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep};

use crate::bulk_loads::relay;
use crate::replication::wait_until_shipped;

/// `staffa`, as the user that may read HBase's files and administer it.
fn staffa_as_hbase(arguments: &[&str], address: &str) -> Result<Command> {
    let mut command = staffa()?;
    command.args(arguments).args(["--connect", address]).env("HADOOP_USER_NAME", std::env::var("HADOOP_USER_NAME")?);
    Ok(command)
}

async fn finish(mut command: Command) -> Result<Output> {
    run_within(PATIENCE, &mut command, "").await
}

pub fn assert_same(hbase: &str, staffa: &str) {
    let first = hbase.lines().zip(staffa.lines()).position(|(one, other)| one != other);
    let near =
        |dump: &str| dump.lines().skip(first.unwrap_or(0).saturating_sub(3)).take(8).collect::<Vec<_>>().join("\n");
    assert!(hbase == staffa, "HBase has\n{}\nand Staffa\n{}", near(hbase), near(staffa));
    assert!(hbase.lines().count() > 300, "{hbase}");
}

#[tokio::test]
#[ignore = "make e2e-move"]
async fn a_snapshot_of_any_kind_reads_as_in_hbase() -> Result<()> {
    let (real, server) = (real_hbase()?, Server::start().await?);
    let import = |table: &str, flags: &[&str]| {
        staffa_as_hbase(
            &[&["import", table, ROOT, "--snapshot", &table.replace(':', "_")], flags].concat(),
            server.address(),
        )
    };
    let tables = steps(&real, &["snapshots"]).await?;
    let tables: Vec<_> = tables.lines().collect();
    assert_eq!(tables.len(), 9);
    // The first of two workers makes no table, and does not do its share twice.
    for wanted in ["Other shards have 1 region left", "Going on after 1 region"] {
        let printed = finish(import("merged", &["--shard", "0/2"])?).await?.success()?;
        assert!(
            printed.contains(wanted) && server.client().await?.admin().list_tables(None).await?.is_empty(),
            "{printed}"
        );
    }
    finish(import("merged", &["--shard", "1/2"])?).await?.success()?;
    for table in &tables {
        finish(import(table, &[])?).await?.success()?;
    }
    let dump = format!("raw {}", tables.join(" "));
    assert_same(&steps(&real, &[&dump]).await?, &steps(&server.front_end("ZooKeeper")?, &[&dump]).await?);
    let client = server.client().await?;
    let row = client.table("mob".parse()?).get(Get::new("ttl")).await?;
    assert!(row.len() == 2 && row.cells().all(|cell| cell.ttl_ms == Some(5 * 315_360_000_000)), "{row:?}");
    assert_eq!(client.admin().list_snapshots().await?, []);

    let absent = finish(import("absent", &[])?).await?.stderr;
    assert!(absent.contains("has no snapshot absent; it has clone_of_mob,"), "{absent}");
    server.create_table("whole").await?;
    assert!(finish(import("whole", &[])?).await?.stderr.contains("table whole already exists"));
    server.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-move"]
async fn an_exported_snapshot_that_lacks_a_file_makes_no_table_until_it_is_back() -> Result<()> {
    let (real, server) = (real_hbase()?, Server::start().await?);
    let (root, aside) = (server.scratch_dir().join("exported"), server.scratch_dir().join("aside"));
    let (tool, to) = ("org.apache.hadoop.hbase.snapshot.ExportSnapshot", format!("file://{}", root.display()));
    // A folder has no checksums to compare with those of HDFS.
    let flags = ["--snapshot", "split_of_clone", "--copy-from", ROOT, "--copy-to", &to, "--no-checksum-verify"];
    hadoop(&real, &[&["mapreduce", tool], &flags[..]].concat()).await?;
    let linked = root.join("archive/data/ns/split");
    fs::rename(&linked, &aside)?;
    let refused = server.import("split_of_clone", &root, &["--snapshot", "split_of_clone"]).await?.stderr;
    assert!(refused.contains("/data/ns/split/") && refused.contains("is missing"), "{refused}");
    assert_eq!(server.client().await?.admin().list_tables(None).await?, []);
    fs::rename(&aside, &linked)?;
    server.import("split_of_clone", &root, &["--snapshot", "split_of_clone"]).await?.success()?;
    let dump = ["raw split_of_clone"];
    assert_same(&steps(&real, &dump).await?, &steps(&server.front_end("ZooKeeper")?, &dump).await?);
    server.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-move"]
async fn hbase_ships_edits_and_bulk_loads_to_a_plain_peer() -> Result<()> {
    let (real, allowed) = (real_hbase()?, "hdfs://127.0.0.1:18020/hbase,hdfs://127.0.0.1:18020/loads");
    assert!(allowed.contains(ROOT) && allowed.contains(LOADS));
    for (table, is_direct) in [("through", false), ("direct", true)] {
        let server_flags = vec!["--bulk-load-from", allowed];
        let gateway_flags = [&server_flags[..], if is_direct { &["--hbase-direct"] } else { &[] }].concat();
        let mut cluster = Layout { server_flags, gateway_flags, masters: 1, ..Layout::default() }.start().await?;
        let gateway = cluster.gateway()?.to_owned();
        let quorum = cluster.node(&gateway)?.front_end("ZooKeeper")?;
        let step = |name: &str, rest: &str| format!("{name} {table} {rest}");
        // BulkLoadHFiles, straight into Staffa.
        steps(&quorum, &[&step("create", "0"), "create own 0", "load own"]).await?;
        let client = cluster.client().await?;
        assert_eq!(client.table("own".parse()?).count(Scan::all()).await?, 400);

        let peer = format!("peer {table} {quorum}:/hbase {table}");
        // The put is larger than any other call that Staffa takes. Each server ships its edits in order, and all have some.
        steps(
            &real,
            &[
                &step("create", "1"),
                &peer,
                &step("edit", "1"),
                &step("load", ""),
                &step("wide", "80"),
                &step("edit", "2"),
            ],
        )
        .await?;
        let (dump, started) = (step("dump", ""), Instant::now());
        let (wanted, mut found) = (steps(&real, &[&dump]).await?, String::new());
        while found != wanted && started.elapsed() < Duration::from_secs(120) {
            found = steps(&quorum, &[&dump]).await?;
        }
        steps(&real, &[&step("unpeer", "")]).await?;
        assert_same(&wanted, &found);
        cluster.discard();
    }
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-move"]
async fn migrate_reaches_a_secured_server_through_a_relay_and_can_be_given_up() -> Result<()> {
    let (real, pki) = (real_hbase()?, Pki::new().await?);
    let server = Server::builder().secured(&pki).start().await?;
    server.create_table("unused").await?;
    let (_relay, quorum, _) = relay(&server, &pki, "unused", "127.0.0.1").await?;
    let admin = server.client().await?.admin();
    let grant = staffa_client::Grant::new("source", staffa_client::Scope::Global, staffa_client::Rights::WRITE)?;
    admin.execute(staffa_client::AdminCommand::Grant { grant, replace: false }).await?;
    steps(&real, &["create team:small 0", "edit team:small 1", "grant team:small"]).await?;
    let migrate = async |flags: &[&str]| {
        let arguments =
            [&["migrate", "--from", &real, "--root", ROOT, "--table", "team:small", "--peer", &quorum], flags].concat();
        let mut command = staffa_as_hbase(&arguments, server.address())?;
        command.env("STAFFA_TLS_CA", pki.authority()).env("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET);
        finish(command).await?.success()
    };
    let (state, untouched) = (["state team:small"], "team:small scope 0\n");
    let plan = migrate(&[]).await?;
    for line in
        ["etl has R on family 'f' of table team:small", "the grant to 'etl,g,q' on team:small is left out", "--yes"]
    {
        assert!(plan.contains(line), "{plan}");
    }
    assert_eq!(steps(&real, &state).await?, untouched);

    assert!(migrate(&["--yes"]).await?.contains("You can switch now"));
    steps(&real, &["wide team:small 1"]).await?;
    assert!(migrate(&[]).await?.contains("0 differ, and 0 changed"));
    assert!(!server.client().await?.table("team:small".parse()?).get(Get::new("wide")).await?.is_empty());
    assert!(admin.list_grants().await?.iter().any(|grant| grant.principal == "etl"));
    assert!(admin.list_namespaces().await?.iter().any(|it| it.name == "team" && it.properties["team"] == "data"));
    migrate(&["--abort"]).await?;
    assert_eq!(steps(&real, &state).await?, untouched);
    server.discard();
    Ok(())
}

fn now_ms() -> Result<i64> {
    Ok(staffa_env::Env::system()?.now_ms())
}

async fn kill_a_region_server() -> Result<()> {
    let pids = run(Command::new(repository().join("e2e/hbase/real-hbase")).arg("pids"), "").await?.success()?;
    let pid = pids.lines().find_map(|line| line.strip_prefix("regionserver1 ")).context("no region server runs")?;
    Ok(kill_process(Pid::from_raw(pid.parse()?).context("no process has id 0")?, Signal::KILL)?)
}

/// It comes last, since it leaves HBase one server. `MEGABYTES` is the size of the large table.
#[tokio::test]
#[ignore = "make e2e-move"]
async fn three_tables_move_under_writes_and_crashes_and_end_equal() -> Result<()> {
    let (real, megabytes) = (real_hbase()?, std::env::var("MEGABYTES").unwrap_or("2000".into()));
    steps(&real, &[&format!("fill large {megabytes}"), "create ns:scoped 1", "create plain 0", "edit plain 1"]).await?;
    let mut cluster = Layout { masters: 1, servers: 2, ..Layout::default() }.start().await?;
    let gateway = cluster.gateway()?.to_owned();
    let (quorum, environment) = (cluster.node(&gateway)?.front_end("ZooKeeper")?, cluster.minio.environment());
    let migrate = |flag: &str| {
        let arguments =
            ["migrate", "--from", &real, "--root", ROOT, "--table", "large,ns:scoped,plain", "--peer", &quorum, flag];
        staffa_as_hbase(&arguments, &gateway).map(|mut command| {
            command.envs(environment.clone());
            command
        })
    };
    let start = |log: &NamedTempFile| Process::spawn(migrate("--yes")?.stdout(log.reopen()?).stderr(Stdio::inherit()));

    let (pauses, first_run, second_run) = (NamedTempFile::new()?, NamedTempFile::new()?, NamedTempFile::new()?);
    let (input, keep_writing) = std::io::pipe()?;
    let mut writer =
        Process::spawn(steps_command(&real, &["write large ns:scoped plain"]).stdin(input).stdout(pauses.reopen()?))?;
    writer.wait_for_text(pauses.path(), "writing").await?;
    sleep(Duration::from_secs(5)).await;
    let (mut migration, began_ms) = (start(&first_run)?, now_ms()?);
    migration.wait_for_text(first_run.path(), "Taking and importing").await?;
    let scoped_ms = now_ms()?;
    // In the middle of the large table's import.
    let admin = cluster.client().await?.admin();
    while admin.list_snapshots().await?.is_empty() {
        ensure!(migration.exit_status()?.is_none(), "{}", fs::read_to_string(first_run.path())?);
        sleep(Duration::from_millis(20)).await;
    }
    sleep(Duration::from_millis(3 * megabytes.parse::<u64>()?)).await;
    migration.signal(Signal::KILL)?;

    let mut migration = start(&second_run)?;
    migration.wait_for_text(second_run.path(), "Resumed the peer").await?;
    let victim = cluster.server_of("large").await?.address;
    cluster.kill(&victim).await?;
    let killed_ms = now_ms()?;
    kill_a_region_server().await?;
    println!("{}", migration.wait_for_text(second_run.path(), "start them on Staffa").await?);
    drop(keep_writing);
    let written = writer.wait_for_text(pauses.path(), "wrote ").await?;
    println!(
        "the move began at {began_ms}, set the first scope by {scoped_ms}, and lost an HBase server at {killed_ms}\n{written}"
    );

    let row = Mutation::new("row007-7x").put("f", "planted", "v");
    cluster.client().await?.table("large".parse()?).mutate(row).await?;
    let Output { status, stdout, stderr } = finish(migrate("--yes")?).await?;
    assert!(
        !status.success() && stderr.contains("do not switch: Staffa differs from HBase in large\n"),
        "{stdout}{stderr}"
    );
    assert!(
        stdout.contains("large: 1 differ, and 0 changed") && stdout.contains("row 'row007-7x' differs"),
        "{stdout}"
    );
    assert_eq!(stdout.matches(": 0 differ, and 0 changed").count(), 2, "{stdout}");
    cluster.client().await?.table("large".parse()?).mutate(Mutation::new("row007-7x").delete_row()).await?;

    finish(migrate("--finish")?).await?.success()?;
    assert_eq!(steps(&real, &["state large ns:scoped"]).await?, "large scope 0\nns:scoped scope 1\n");
    assert_eq!(
        admin.describe_table(&"plain".parse()?).await?.schema.settings().keys().find(|name| name.contains("staffa")),
        None
    );
    // The way back.
    steps(&quorum, &["edit ns:scoped 2", "wide plain 1"]).await?;
    assert!(wait_until_shipped(&cluster.client().await?).await? > 800);
    for table in ["large", "ns:scoped", "plain"] {
        let tool = "org.apache.hadoop.hbase.mapreduce.replication.VerifyReplication";
        // By default it asks for one row a call.
        let (caching, peer) = ("-Dhbase.mapreduce.scan.cachedrows=1000", format!("{quorum}:/hbase"));
        let logged = hadoop(&real, &["mapreduce", tool, caching, "--versions=3", &peer, table]).await?.stderr;
        ensure!(logged.contains("GOODROWS=") && !logged.contains("BADROWS="), "{logged}");
    }
    cluster.discard();
    Ok(())
}
