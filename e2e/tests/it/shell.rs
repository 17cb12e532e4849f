//! `staffa shell` on scripts and pipes: what transcripts leave out.

use std::fs;
use std::net::TcpListener;
use std::process::Stdio;

use anyhow::{Context, Result};
use staffa_client::Mutation;
use staffa_e2e::{Output, Process, Server, run, staffa};

/// What a script that succeeds prints, without the times taken.
pub async fn printed(server: &Server, script: &str) -> Result<String> {
    Ok(untimed(&server.shell(script).await?.success()?))
}

fn untimed(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.starts_with("Took ")).collect()
}

/// Runs a script without `-n`.
async fn carry_on(server: &Server, script: impl AsRef<[u8]>) -> Result<Output> {
    run(&mut server.command("shell")?, script).await
}

#[tokio::test]
async fn a_pipe_gets_answers_and_nothing_else() -> Result<()> {
    let server = Server::start().await?;
    let output = server.shell("t = create 't', 'f'\nt.put 'r', 'f:q', 'v', 1\nscan 't'\nlist").await?;
    assert_eq!(output.stdout.lines().filter(|line| line.starts_with("Took ") && line.ends_with(" seconds")).count(), 4);
    let wanted = "Created table t
ROW  COLUMN+CELL
 r column=f:q, timestamp=1970-01-01T00:00:00.001, value=v
1 row(s)
TABLE
t
1 row(s)
";
    assert_eq!((untimed(&output.stdout).as_str(), output.stderr.as_str()), (wanted, ""));
    Ok(())
}

#[tokio::test]
async fn n_stops_at_the_first_error_and_without_it_the_script_goes_on() -> Result<()> {
    let server = Server::start().await?;
    let script = "# a comment\nscan 'missing'\ncreate 't', 'f'\n";
    let stopped = server.shell(script).await?;
    assert_eq!(stopped.stderr, "ERROR: Unknown table missing!\nAt line 2 of standard input\n");
    assert_eq!((stopped.status.code(), stopped.stdout.as_str()), (Some(1), ""));

    let finished = carry_on(&server, script).await?;
    assert_eq!(finished.stderr, stopped.stderr);
    assert_eq!(untimed(&finished.success()?), "Created table t\n");

    let left = server.shell("exit -1\nlist").await?;
    assert_eq!((left.status.code(), left.stdout.as_str()), (Some(255), ""));
    Ok(())
}

#[tokio::test]
async fn an_error_names_its_cause_and_changes_nothing() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create 't', 'f', 'g'; put 't', 'r', 'f:q', 'v'").await?;
    let state = "list; describe 't'; scan 't', RAW => true";
    let before = printed(&server, state).await?;
    for (script, cause) in [
        ("create 't', 'f'", "Table already exists: t!"),
        ("create 'ns:t', 'f'", "Unknown namespace ns!"),
        ("create 'u', 'f', VERSIONS => 3", "VERSIONS is a family's setting"),
        ("create 'u', 'f', SPLITS_FILE => 'missing.txt'", "cannot read missing.txt"),
        ("create 'u', 'f', NUMREGIONS => 4000000000, SPLITALGO => 'UniformSplit'", "the limit is 100000"),
        ("alter 't', 'h', {NAME => 'f', VERSOINS => 3}", "VERSOINS"),
        ("drop 't'", "Table t is enabled. Disable it first."),
        ("put 't', 'r', 'h:q', 'v'", "Unknown column family! Valid column names: f:*, g:*"),
        ("get 't', 'r', 'h'", "no column family 'h'"),
        ("scan 'hbase:meta'", "The catalog is hbase:catalog"),
        ("put 't', 'r', 'f:q'", "the value is missing\nAt line 1 of standard input\nFor usage try 'help \"put\"'"),
        ("put 't', 'r', 'f:q', 'v', 'noon'", "the timestamp must be a whole number, not 'noon'"),
        ("put 't', 'r', 'f:q', 'v', 1, 2", "2 is one argument too many"),
        ("put 't', 'r', 'f:q', 'v', VISIBILITY => 'secret'", "VISIBILITY is not available"),
        (&format!("put 't', '{}', 'f:q', 'v'", "k".repeat(65_537)), "the limit is 65536"),
        ("deleteall 't', {ROWPREFIXFILTER => ''}", "ROWPREFIXFILTER is missing or empty"),
        ("scan 't', STRATROW => 'a'", "there is no option STRATROW"),
        ("scan 't', FILTER => \"Ripeness()\"", "no filter called Ripeness"),
        ("list '('", "not a regular expression"),
        ("add_rsgroup 'a'", "add_rsgroup is not available in Staffa: it has no groups"),
        ("while true do\n  put 't', 'in a loop', 'f:q', 'v'\nend", "not Ruby"),
        ("put 't', 'r', 'f：q', 'v'", "no column family 'f：q'; its families are f, g\n： (U+FF1A) is a full-width"),
        ("scan 't', FILTER => \"RowFilter(=，'substring:1')\"", "， (U+FF0C) is a full-width character"),
        ("deleteall 't', ‘r'", "‘ (U+2018) is a curly quote"),
    ] {
        let Output { stderr, .. } = carry_on(&server, script).await?;
        assert!(stderr.starts_with("ERROR: ") && stderr.contains(cause), "{script:.80}: {stderr}");
    }
    assert_eq!(printed(&server, state).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_missing_server_or_script_is_an_error() -> Result<()> {
    let closed = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    for (script, cause) in [(None, closed.as_str()), (Some("missing.txt"), "cannot read missing.txt")] {
        let Output { status, stderr, .. } =
            run(staffa()?.args(["shell", "--connect", &closed]).args(script), "list").await?;
        assert!(status.code() == Some(1) && stderr.starts_with("ERROR: ") && stderr.contains(cause), "{stderr}");
    }
    Ok(())
}

#[tokio::test]
async fn times_follow_tz() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create 't', 'f'; put 't', 'r', 'f:q', 'v', 1500000001230").await?;
    for (zone, time) in [("JST-9", "2017-07-14T11:40:01.230"), ("EST5EDT,M3.2.0,M11.1.0", "2017-07-13T22:40:01.230")] {
        let shown = run(server.command("shell")?.env("TZ", zone), "get 't', 'r'").await?.success()?;
        assert!(shown.contains(&format!("timestamp={time},")), "{zone}: {shown}");
    }
    Ok(())
}

#[tokio::test]
async fn files_work_as_windows_saves_them() -> Result<()> {
    let server = Server::start().await?;
    fs::write(server.scratch_dir().join("splits.txt"), "\u{FEFF}m\r\n\r\nc\r\n")?;
    let script = "\u{FEFF}# Zoë's table
create 't',
  {NAME => 'f'},   # the only family

  SPLITS_FILE => 'splits.txt'
get_splits 't'
put 't', 'r', 'f:q', 'two
lines', 1
get 't', 'r'"
        .replace('\n', "\r\n");
    let run_file = async |bytes: Vec<u8>| {
        fs::write(server.scratch_dir().join("script.txt"), bytes)?;
        run(server.command("shell")?.current_dir(server.scratch_dir()).arg("script.txt"), "exit 9").await
    };

    let wide = run_file(script.encode_utf16().flat_map(u16::to_le_bytes).collect()).await?;
    assert_eq!(wide.stderr, "ERROR: cannot read script.txt: it is UTF-16; save it as UTF-8\n");
    assert_eq!(wide.status.code(), Some(1));

    let wanted = "Created table t
Total number of splits = 3
c
m
COLUMN  CELL
 f:q timestamp=1970-01-01T00:00:00.001, value=two\\x0Alines
1 row(s)
";
    assert_eq!(untimed(&run_file(script.into()).await?.success()?), wanted);
    Ok(())
}

#[tokio::test]
async fn describe_prints_what_create_takes() -> Result<()> {
    let server = Server::start().await?;
    let script = "create 't', {NAME => 'f', TTL => 90061, VERSIONS => 3, METADATA => {'note' => 'it\\'s'}},
        {MAX_FILESIZE => 4194304, METADATA => {'owner' => 'ops', 'gone' => 1}}
        alter 't', METHOD => 'table_att_unset', NAME => 'gone'
        describe 't'";
    let family = "{NAME => 'f', VERSIONS => '3', KEEP_DELETED_CELLS => 'FALSE', DATA_BLOCK_ENCODING => 'NONE', \
        TTL => '90061 SECONDS (1 DAY 1 HOUR 1 MINUTE 1 SECOND)', MIN_VERSIONS => '0', REPLICATION_SCOPE => '0', \
        BLOOMFILTER => 'ROW', IN_MEMORY => 'false', COMPRESSION => 'LZ4', BLOCKCACHE => 'true', \
        BLOCKSIZE => '16384', METADATA => {'note' => 'it\\'s'}}";
    let wanted = format!(
        "Created table t
Updating all regions with the new schema...
1/1 regions updated.
Done.
Table t is ENABLED
t, {{TABLE_ATTRIBUTES => {{MAX_FILESIZE => '4194304', METADATA => {{'owner' => 'ops'}}}}}}
COLUMN FAMILIES DESCRIPTION
{family}

1 row(s)
"
    );
    assert_eq!(printed(&server, script).await?, wanted);
    assert!(printed(&server, &format!("create 'u', {family}; desc 'u'")).await?.contains(family));
    Ok(())
}

#[tokio::test]
async fn regions_namespaces_and_the_cluster_are_described() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create_namespace 'n', 'a' => 1; create 'n:t', 'f', SPLITS => ['g', \"\\xFF\"]").await?;
    printed(&server, "alter_namespace 'n', {METHOD => 'set', 'b' => 2}, {METHOD => 'unset', NAME => 'a'}").await?;
    for (script, wanted) in [
        ("describe_namespace 'n'", "DESCRIPTION\n{NAME => 'n', b => '2'}\n"),
        ("locate_region 'n:t', 'g'", "STARTKEY => 'g', ENDKEY => '\\xFF'}\n1 row(s)\n"),
        ("list_regions 'n:t'", "|          g |       \\xFF |     0 |     0 |\n"),
        ("status", "1 active master, 0 backup masters, 1 servers, 0 dead, 4.0000 average load\n"),
        ("status 'simple'", "numberOfOnlineRegions=4,"),
        ("status 'detailed'", "\"n:t,\\xFF,"),
        ("version", env!("CARGO_PKG_VERSION")),
        ("t = get_table 'n:t'; t.help", "give a handle"),
        ("whoami", " (auth:SIMPLE)\n"),
        ("show_filters", "\nPrefixFilter\n"),
    ] {
        let shown = printed(&server, script).await?;
        assert!(shown.contains(wanted), "{script}: {shown}");
    }
    Ok(())
}

#[tokio::test]
async fn commands_on_many_tables_wait_for_a_yes() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create 'a1', 'f'; create 'a2', 'f'; create 'b', 'f'\ndisable_all 'a.*'\nn").await?;
    assert!(server.shell("disable_all 'a.*'\nlist").await?.stderr.contains("must be y or n, not 'list'"));
    assert_eq!(printed(&server, "list_disabled_tables").await?, "TABLE\n0 row(s)\n");

    let disabled = "a1\na2\nDisable the above 2 tables (y/n)?\n2 tables successfully disabled\n";
    assert_eq!(printed(&server, "disable_all 'a.*'\ny").await?, disabled);
    let partly = server.shell("enable_all 'a1'\ny\ndrop_all 'a.*'\ny").await?;
    assert!(partly.stdout.ends_with("1 tables successfully dropped\n"), "{}", partly.stdout);
    assert!(partly.stderr.starts_with("ERROR: 1 tables not dropped") && partly.stderr.contains("a1"));
    assert_eq!(printed(&server, "list").await?, "TABLE\na1\nb\n2 row(s)\n");
    Ok(())
}

#[tokio::test]
async fn a_major_compaction_has_ended_when_the_command_returns() -> Result<()> {
    let server = Server::start().await?;
    let script = "create 't', 'f'; put 't', 'r', 'f:q', 'v', 1; flush 't'; deleteall 't', 'r'; flush 't', 'f'";
    assert!(printed(&server, &format!("{script}; scan 't', RAW => true")).await?.contains("type=DeleteFamily"));
    let compacted = printed(&server, "major_compact 't'; scan 't', RAW => true").await?;
    assert_eq!(compacted, "ROW  COLUMN+CELL\n0 row(s)\n");
    Ok(())
}

#[tokio::test]
async fn many_rows_are_counted_piped_and_deleted_by_prefix() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create 't', 'f'").await?;
    let rows = (0..2500).map(|row| Mutation::new([&b"\xFF"[..], format!("{row:04}").as_bytes()].concat()));
    let table = server.client().await?.table("t".parse()?);
    table.batch(rows.map(|row| row.put("f", "q", "v".repeat(1000)))).await?;
    let counted = "Current count: 1000, row: \\xFF0999\nCurrent count: 2000, row: \\xFF1999\n2500 row(s)\n";
    assert_eq!(printed(&server, "count 't'").await?, counted);

    // As under `| head`: the reader has gone.
    let (script, errors) = (server.scratch_dir().join("script"), server.scratch_dir().join("errors"));
    fs::write(&script, "scan 't'")?;
    let unread = Stdio::from(std::io::pipe()?.1);
    let mut shell =
        Process::spawn(server.command("shell")?.arg(script).stdout(unread).stderr(fs::File::create(&errors)?))?;
    assert_eq!((shell.wait().await?.code(), fs::read_to_string(errors)?.as_str()), (Some(141), ""));

    let script = "put 't', 'kept', 'f:q', 'v'; deleteall 't', {ROWPREFIXFILTER => \"\\xFF\"}; count 't'";
    assert_eq!(printed(&server, script).await?, "1 row(s)\n");
    Ok(())
}

#[tokio::test]
async fn every_example_in_the_help_runs() -> Result<()> {
    const SECRET: &str = "for-grants-and-tokens";
    let server = Server::builder().env("STAFFA_CLUSTER_SECRET", SECRET).start().await?;
    let overview = printed(&server, "help").await?;
    let groups = overview.split("\n\n").next().context("no groups")?.lines().filter_map(|line| line.strip_suffix(':'));
    let help = printed(&server, &groups.map(|group| format!("help '{group}'\n")).collect::<String>()).await?;
    let is_example = |line: &&str| line.strip_prefix("  ").is_some_and(|line| line.starts_with(char::is_lowercase));
    let mut examples: Vec<_> = help.lines().filter(is_example).collect();
    assert!(examples.len() > 50, "{help}");
    // `shell_regions` and `journal` fill these in.
    examples.retain(|line| !["_REGIONNAME'", "'SERVER_NAME'", "'WAL'"].iter().any(|blank| line.contains(blank)));
    // What they name must exist before them, and nothing runs after `exit`.
    examples.sort_by_key(|line| (!line.starts_with("  create"), line.starts_with("  exit")));
    let mut shell = server.command("shell")?;
    let peer = Server::start().await?;
    let (grpc, quorum) = (peer.address(), &peer.front_end("ZooKeeper")?);
    let script = examples.join("\n").replace("other-gateway:16020", grpc).replace("zk1,zk2,zk3:2181", quorum);
    staffa_e2e::run(shell.arg("-n").env("STAFFA_CLUSTER_SECRET", SECRET), script).await?.success()?;
    Ok(())
}

#[tokio::test]
async fn a_production_schema_is_taken_and_its_description_makes_the_same_table() -> Result<()> {
    let server = Server::start().await?;
    let family =
        "INDEX_BLOCK_ENCODING => 'NONE', TTL => 7*24*3600, COMPRESSION => 'SNAPPY', COMPRESSION_COMPACT => 'GZ',
        IN_MEMORY_COMPACTION => 'BASIC', STORAGE_POLICY => 'HOT', DFS_REPLICATION => 1, BLOCKSIZE => '131072 B (128KB)',
        MOB_COMPACT_PARTITION_POLICY => 'weekly', CONFIGURATION => {'hbase.hstore.blockingStoreFiles' => '60'}";
    let table =
        "PRIORITY => 1, REGION_REPLICATION => 3, MAX_FILESIZE => 20 * 1024 ** 3, METADATA => {'team' => 'data'},
        SPLIT_POLICY => 'org.apache.hadoop.hbase.regionserver.ConstantSizeRegionSplitPolicy'";
    let endpoint = "alter 'a', 'coprocessor' => '|org.apache.hadoop.hbase.coprocessor.AggregateImplementation||'";
    printed(&server, &format!("create 'a', {{NAME => 'f', {family}}}, 'g', {{{table}}}\n{endpoint}")).await?;
    let described = async |name: &str| {
        let shown = printed(&server, &format!("describe '{name}'")).await?;
        let parts = shown.lines().filter_map(|line| line.find('{').map(|start| &line[start..]));
        anyhow::Ok(parts.collect::<Vec<_>>().join(",\n"))
    };
    let description = described("a").await?;
    for setting in ["REGION_REPLICATION => '3'", "STORAGE_POLICY => 'HOT'", "604800 SECONDS", "AggregateImplementation"]
    {
        assert!(description.contains(setting), "{description}");
    }
    printed(&server, &format!("create 'b', {description}")).await?;
    assert_eq!(described("b").await?, description);

    let own =
        server.shell("alter 'a', 'coprocessor' => '|org.apache.phoenix.coprocessor.ScanRegionObserver||'").await?;
    assert!(own.stderr.contains("org.apache.phoenix.coprocessor.ScanRegionObserver"), "{own:?}");
    Ok(())
}
