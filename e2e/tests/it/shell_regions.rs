//! The shell's commands on regions and servers, as far as one server can show them.

use anyhow::{Context, Result};
use staffa_e2e::{Server, run};

use crate::shell::printed;

const ROWS: &str = "put 't', 'a', 'f:q', 1, 1; put 't', 'h', 'f:q', 2, 1; put 't', 'p', 'f:q', 3, 1
    put 't', 'x', 'f:q', 4, 1; put 't', \"\\xFF\\xFF\", 'f:q', 5, 1";

/// One column of `list_regions 't'`.
async fn column(server: &Server, heading: &str) -> Result<Vec<String>> {
    let table = printed(server, &format!("list_regions 't', {{}}, ['{heading}']")).await?;
    Ok(table.lines().skip(2).filter_map(|line| Some(line.strip_suffix(" |")?.trim().to_owned())).collect())
}

fn encoded(name: &str) -> Result<&str> {
    name.rsplit('.').nth(1).context("the name has no dots")
}

#[tokio::test]
async fn splits_and_merges_take_the_printed_names_and_keep_every_row() -> Result<()> {
    let server = Server::start().await?;
    let rows = printed(&server, &format!("create 't', 'f'; {ROWS}; scan 't'")).await?.replace("Created table t\n", "");
    let then = async |command: String, starts: &[&str]| {
        assert_eq!(printed(&server, &format!("{command}; scan 't'")).await?, rows, "{command}");
        assert_eq!(column(&server, "START_KEY").await?, starts, "{command}");
        column(&server, "REGION_NAME").await
    };

    let names = then(r#"split 't', "\xFF,.""#.into(), &["", r"\xFF,."]).await?;
    let names = then(format!("split '{}'", encoded(&names[0])?), &["", "p", r"\xFF,."]).await?;
    let names = then(format!("split '{}', 'q'", names[1]), &["", "p", "q", r"\xFF,."]).await?;
    let names = then(format!("merge_region \"{}\", '{}'", names[3], encoded(&names[2])?), &["", "p", "q"]).await?;
    then(format!("merge_region ['{}'], true", names.join("', '")), &[""]).await?;
    assert_eq!(printed(&server, "split 't', 'p'; split 't'; scan 't'").await?, rows);
    assert_eq!(column(&server, "START_KEY").await?.len(), 4);
    assert_eq!(printed(&server, "list_procedures; rit").await?, "TABLE  STEPS\n0 row(s)\n0 row(s)\n");
    Ok(())
}

#[tokio::test]
async fn switches_show_their_last_setting_and_outlive_the_server() -> Result<()> {
    let mut server = Server::start().await?;
    let script = "balance_switch false; balance_switch 'false'; splitormerge_switch 'MERGE', false";
    assert_eq!(
        printed(&server, script).await?,
        "Previous balancer state : true\nPrevious balancer state : false\ntrue\n"
    );
    server.kill().await?;
    server.restart().await?;

    let script = "balancer_enabled; splitormerge_enabled 'SPLIT'; splitormerge_enabled 'MERGE'";
    assert_eq!(printed(&server, script).await?, "false\ntrue\nfalse\n");
    let flip = "balance_switch true; splitormerge_switch 'SPLIT', false; splitormerge_switch 'MERGE', true";
    assert_eq!(printed(&server, flip).await?, "Previous balancer state : false\ntrue\nfalse\n");
    assert_eq!(printed(&server, script).await?, "true\nfalse\ntrue\n");
    Ok(())
}

#[tokio::test]
async fn a_server_is_known_by_every_name_that_is_printed() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create 't', 'f'").await?;
    let (name, region) =
        (column(&server, "SERVER_NAME").await?.remove(0), column(&server, "REGION_NAME").await?.remove(0));
    assert_eq!(printed(&server, "list_liveservers").await?, format!("SERVERNAME\n{name}\n1 row(s)\n"));
    let status = printed(&server, "status 'simple'").await?;
    let in_status = status.lines().skip_while(|line| *line != "1 live servers").nth(1).context("no server")?.trim();
    let located = printed(&server, "locate_region 't', 'r'").await?;
    let host_and_port = located.lines().nth(1).and_then(|line| line.split_whitespace().next()).context("no host")?;

    for name in [&name, in_status, host_and_port] {
        let listed = printed(&server, &format!("move '{region}', '{name}'; list_regions 't', '{name}'")).await?;
        assert!(listed.contains(&region) && listed.ends_with(" 1 rows\n"), "{name}: {listed}");
    }
    for (script, wanted) in [
        (
            "list_regions 't', 'elsewhere', ['req', 'END_KEY']",
            "   REQ |    END_KEY |\n ----- | ---------- |\n 0 rows\n",
        ),
        ("list_deadservers", "SERVERNAME\n0 row(s)\n"),
        ("list_decommissioned_regionservers", "DECOMMISSIONED REGION SERVERS\n0 row(s)\n"),
        ("balancer", "Balancer ran\nMoves calculated: 0, moves executed: 0\n"),
    ] {
        assert_eq!(printed(&server, script).await?, wanted);
    }
    Ok(())
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_changes_nothing() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, "create 't', 'f', SPLITS => ['g', 'p']; create 'off', 'f'; disable 'off'").await?;
    let (names, only) = (column(&server, "REGION_NAME").await?, column(&server, "SERVER_NAME").await?.remove(0));
    let [first, second, third] = &names[..] else { anyhow::bail!("the regions are {names:?}") };
    for (script, cause) in [
        ("split 'missing'".into(), "Unknown table missing!"),
        ("split 'off'".into(), "table off is disabled"),
        ("split 'hbase:catalog', 'm'".into(), "cannot be split or merged"),
        ("split 't', 'g'".into(), "already starts a region"),
        ("split 't', ''".into(), "cannot be empty"),
        (format!("split '{first}', 'z'"), "outside the one named"),
        ("split '00000000000000ff'".into(), "no server has a region 00000000000000ff"),
        ("split 't,,255.00000000000000ff.'".into(), "table t has no region 00000000000000ff"),
        (format!("merge_region '{first}'"), "give two or more regions"),
        (format!("merge_region '{first}', '{first}'"), "are not neighbours"),
        (format!("merge_region '{first}', '{third}', true"), "are not neighbours"),
        (format!("merge_region '{second}', 'ff'"), "must be a full or an encoded name"),
        ("move '00000000000000ff'".into(), "there is no region 00000000000000ff"),
        (format!("move '{first}'"), "no other live server"),
        (format!("move '{first}', 'elsewhere,1,2'"), "no live server is called 'elsewhere,1,2'"),
        (format!("decommission_regionservers '{only}'"), "no other live server"),
        (format!("decommission_regionservers '{only}', false"), "cannot keep its regions"),
        (format!("recommission_regionserver '{only}'"), "no decommissioned server is called"),
        ("balancer 'dry_run'".into(), "not available"),
        ("balance_switch 'maybe'".into(), "must be true or false"),
        ("splitormerge_switch 'BALANCE', false".into(), "the switch is 'SPLIT' or 'MERGE'"),
        ("list_regions 't', {}, ['LOCALITY']".into(), "there is no column LOCALITY"),
    ] {
        let stderr = run(&mut server.command("shell")?, &script).await?.stderr;
        assert!(stderr.starts_with("ERROR: ") && stderr.contains(cause), "{script}: {stderr}");
    }
    assert_eq!(column(&server, "REGION_NAME").await?, names);
    assert!(printed(&server, "list_decommissioned_regionservers").await?.ends_with("0 row(s)\n"));
    Ok(())
}

#[tokio::test]
async fn a_switch_or_a_policy_stops_a_users_split_and_a_restriction_moves_it() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, &format!("create 't', 'f', SPLITS => ['m']; {ROWS}")).await?;
    let names = column(&server, "REGION_NAME").await?;
    let policy = |name: &str| format!("alter 't', SPLIT_POLICY => 'org.apache.hadoop.hbase.regionserver.{name}'");
    for script in [
        format!("splitormerge_switch 'MERGE', false; merge_region '{}'", names.join("', '")),
        "splitormerge_switch 'SPLIT', false; split 't', 'c'".into(),
        format!("splitormerge_switch 'SPLIT', true; {}; split 't', 'c'", policy("DisabledRegionSplitPolicy")),
    ] {
        assert!(!server.shell(&script).await?.status.success(), "{script}");
        assert_eq!(column(&server, "REGION_NAME").await?, names, "{script}");
    }
    let key = "hbase.regionserver.region.split_restriction";
    let restriction = format!("METADATA => {{'{key}.type' => 'KeyPrefix', '{key}.prefix_length' => 2}}");
    printed(&server, &format!("{}, {restriction}; split 't', 'cat'", policy("SteppingSplitPolicy"))).await?;
    assert_eq!(column(&server, "START_KEY").await?, ["", "ca", "m"]);
    Ok(())
}

#[tokio::test]
async fn a_truncated_region_stays_empty_and_its_neighbours_whole() -> Result<()> {
    let mut server = Server::start().await?;
    printed(&server, &format!("create 't', 'f', SPLITS => ['c', 'q']; {ROWS}; flush 't'; put 't', 'i', 'f:q', 6"))
        .await?;
    let names = column(&server, "REGION_NAME").await?;
    printed(&server, &format!("truncate_region '{}'; put 't', 'd', 'f:q', 7", encoded(&names[1])?)).await?;
    server.kill().await?;
    server.restart().await?;
    let rows = printed(&server, "scan 't'").await?;
    let keys: Vec<_> = rows.lines().filter_map(|line| line.strip_prefix(' ')?.split(' ').next()).collect();
    assert_eq!(keys, ["a", "d", "x", r"\xFF\xFF"]);
    assert_eq!(column(&server, "START_KEY").await?, ["", "c", "q"]);
    Ok(())
}

#[tokio::test]
async fn the_tools_show_what_the_server_has_and_does() -> Result<()> {
    let server = Server::start().await?;
    printed(&server, &format!("create 't', 'f'; {ROWS}; major_compact 't'; snapshot 't', 's'; scan 't'")).await?;
    for (script, wanted) in [
        ("compaction_state 't'; processlist", r"NONE\nSERVER  TASK\n0 row\(s\)\n"),
        ("compaction_switch false; compaction_switch true", r"(?s).* true\n1 row.* false\n1 row\(s\)\n"),
        ("list_snapshot_sizes", r"SNAPSHOT  SIZE\n s [1-9]\d+\n1 row\(s\)\n"),
        (
            "clear_block_cache 't'; clear_block_cache 't'",
            r"evictedBlocks: [1-9].*\nevictedBlocks: 0, evictedBytes: 0\n",
        ),
        ("clear_slowlog_responses; get_slowlog_responses '*'", r"Cleared .* 1/1 .*\nSERVER  REQUEST\n0 row\(s\)\n"),
        ("normalizer_switch false; normalizer_enabled; cleaner_chore_enabled", r"true\nfalse\ntrue\n"),
    ] {
        let shown = printed(&server, script).await?;
        assert!(regex::Regex::new(&format!("^{wanted}$"))?.is_match(&shown), "{script}: {shown}");
    }
    Ok(())
}
