//! `staffa changes`, `clone_table` and the example that follows a table, on real servers.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use staffa_client::{AdminCommand, Mutation, Scan};
use staffa_e2e::{Layout, Output, Process, Server, python, repository, run, staffa};
use staffa_model::UtcTime;
use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep};

use crate::standalone::assert_says;

fn changes(address: &str, flags: &[&str]) -> Result<Command> {
    let mut command = staffa()?;
    command.args(["changes", "t", "--connect", address]).args(flags);
    Ok(command)
}

fn lines(printed: &str) -> Result<Vec<Value>> {
    Ok(printed.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// A time that lies between all earlier writes and all later ones.
pub async fn moment() -> Result<String> {
    sleep(Duration::from_millis(5)).await;
    let time = UtcTime(staffa_env::Env::system()?.now_ms()).to_string();
    sleep(Duration::from_millis(5)).await;
    Ok(time)
}

#[tokio::test]
async fn changes_print_as_json_and_go_on_from_a_time_or_a_token() -> Result<()> {
    let server = Server::start().await?;
    let print = async |flags: &[&str]| run(&mut changes(server.address(), flags)?, "").await;
    server.shell("create 't', 'f', HISTORY => '1 DAY'; put 't', 'zoë', 'f:q', \"a\\n\\\"b\", 7").await?.success()?;
    let time = moment().await?;
    server.shell(r#"put 't', "\xFF", 'f:q', 'v', 8; deleteall 't', 'zoë', 'f:q', 9"#).await?.success()?;

    let Output { stdout, stderr, .. } = print(&[]).await?;
    let row = |mut row: Value, mut cell: Value| {
        (cell["family"], cell["qualifier"]) = (json!("f"), json!("q"));
        row["cells"] = json!([cell]);
        json!([row])
    };
    let wanted = [
        row(json!({"key": "zoë"}), json!({"timestamp": 7, "value": "a\n\"b"})),
        row(json!({"key_base64": "/w=="}), json!({"timestamp": 8, "value": "v"})),
        row(json!({"key": "zoë"}), json!({"timestamp": 9, "delete": "column"})),
    ];
    assert_eq!(lines(&stdout)?.iter().map(|line| line["rows"].clone()).collect::<Vec<_>>(), wanted, "{stderr}");
    assert_eq!(lines(&print(&["--from", &time]).await?.success()?)?.len(), 2);

    let token = stderr.split_whitespace().last().context("no token")?;
    server.shell(&format!("truncate 't'; clone_table 't', 'then', AT => '{time}'")).await?.success()?;
    assert_says(server.shell("count 'then'").await?.success()?, &["1 row(s)"]);
    assert_eq!(lines(&print(&["--from", token]).await?.stdout)?[0]["kind"], "truncate");
    for (flags, cause) in [
        (["--from", "2020-01-01"], "outside the history of table t, which begins at 20"),
        (["--from", &token[..token.len() - 4]], "token"),
        (["--from", "2027-01-31 12:00"], "a time such as"),
        (["--families", "g"], "no column family 'g'"),
        (["--shard", "2/2"], "as in 0/4"),
    ] {
        let refusal = print(&flags).await?;
        assert!(!refusal.status.success() && refusal.stderr.contains(cause), "{refusal:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_follower_sees_each_write_once_through_a_gateway_while_a_server_is_killed() -> Result<()> {
    let mut cluster = Layout { masters: 1, servers: 2, ..Layout::default() }.start().await?;
    let (gateway, printed) = (cluster.gateway()?.to_owned(), NamedTempFile::new()?);
    let shell =
        async |script: &str| run(staffa()?.args(["shell", "-n", "--connect", &gateway]), script).await?.success();
    shell("create 't', 'f', HISTORY => 3600").await?;
    let mut follower = Process::spawn(changes(&gateway, &["--follow"])?.stdout(printed.reopen()?))?;
    let table = cluster.client().await?.table("t".parse()?);
    for number in 0..90 {
        table.mutate(Mutation::new(format!("row{}", number % 3)).put("f", "q", number.to_string())).await?;
        match number {
            30 => drop(shell("split 't', 'row1'").await?),
            60 => cluster.kill(&cluster.server_of("t").await?.address).await?,
            _ => {}
        }
    }
    shell("disable 't'\ndrop 't'").await?;
    while follower.exit_status()?.is_none() {
        sleep(Duration::from_millis(20)).await;
    }
    let mut values = Vec::new();
    for line in lines(&std::fs::read_to_string(printed.path())?)?.iter().filter(|line| line["kind"] == "write") {
        values.push(line["rows"][0]["cells"][0]["value"].as_str().context("no value")?.parse::<u32>()?);
    }
    values.sort_by_key(|number| number % 3);
    assert_eq!(values, (0..3).flat_map(|row| (row..90).step_by(3)).collect::<Vec<_>>());
    assert!(follower.exit_status()?.is_some_and(|status| status.success()));
    Ok(())
}

#[tokio::test]
async fn the_python_example_keeps_sqlite_in_step_across_its_own_restart() -> Result<()> {
    let server = Server::start().await?;
    let file = server.scratch_dir().join("mirror.db");
    server.shell("create 't', 'f', HISTORY => 3600, SPLITS => ['m']").await?.success()?;
    let table = server.client().await?.table("t".parse()?);
    let list = "import sqlite3, sys; print(*(b'='.join(it).decode() for it in \
        sqlite3.connect(sys.argv[1]).execute('select row, value from cells order by row')))";
    for script in [
        "put 't', 'a', 'f:q', '1'; put 't', 'z', 'f:q', '2'; truncate_preserve 't'; put 't', 'b', 'f:q', '3'",
        "put 't', 'y', 'f:q', '4'; put 't', 'y', 'f:q', 'older', 1; deleteall 't', 'b'; put 't', 'c', 'f:q', '5'",
    ] {
        let mut mirror = python()?;
        let _mirror = Process::spawn(
            mirror.arg(repository().join("examples/python/mirror.py")).arg("t").arg(&file).arg(server.address()),
        )?;
        server.shell(script).await?.success()?;
        let rows = table.scan(Scan::all()).collect().await?;
        let shown = rows.iter().map(|row| {
            format!("{}={}", row.key().escape_ascii(), row.value("f", "q").unwrap_or_default().escape_ascii())
        });
        let (wanted, started) = (shown.collect::<Vec<_>>().join(" ") + "\n", Instant::now());
        loop {
            let found = run(python()?.args(["-c", list]).arg(&file), "").await?;
            if found.stdout == wanted {
                break;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "{found:?} is not {wanted}");
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn the_flights_come_back_whole_as_of_a_second_before_they_were_deleted() -> Result<()> {
    let server = Server::start().await?;
    let file = run(&mut Command::new(repository().join("scripts/fetch-flights")), "").await?.success()?;
    server.shell("create 'flights', 'f', HISTORY => '1 DAY'").await?.success()?;
    let flags = ["--family", "f", "--key", "carrier,flight,origin,time_hour"];
    server.import("flights", file.trim().as_ref(), &flags).await?.success()?;
    let client = server.client().await?;
    let (flights, back) = (client.table("flights".parse()?), client.table("back".parse()?));
    let (wanted, time) = (flights.scan(Scan::all()).collect().await?, moment().await?);
    sleep(Duration::from_secs(1)).await;
    let mut writer = flights.writer();
    for row in &wanted {
        writer.write(Mutation::new(row.key().to_vec()).delete_row(), ()).await?;
    }
    writer.flush().await?;
    let table = || flights.name().clone();
    client.admin().execute(AdminCommand::Flush { table: table() }).await?;
    client.admin().execute(AdminCommand::Compact { table: table(), family: None, major: true, wait: true }).await?;
    assert_eq!(flights.count(Scan::all()).await?, 0);

    server.shell(&format!("clone_table 'flights', 'back', AT => '{time}'")).await?.success()?;
    assert!(wanted.len() == 336_776 && back.scan(Scan::all()).collect().await? == wanted);
    server.discard();
    Ok(())
}
