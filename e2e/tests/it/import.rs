//! `staffa import`, against a real server.

use std::fmt::Write;
use std::fs;

use anyhow::Result;
use staffa_client::{AdminCommand, Get, Scan};
use staffa_e2e::{Output, Server, run};

use crate::standalone::assert_says;

async fn import(server: &Server, text: &str, family: &str, key: &str) -> Result<Output> {
    let file = server.scratch_dir().join("some file.csv");
    fs::write(&file, text)?;
    server.import("t", &file, &["--family", family, "--key", key]).await
}

/// Each row as `KEY family:name=value ...`.
async fn rows(server: &Server) -> Result<Vec<String>> {
    let rows = server.client().await?.table("t".parse()?).scan(Scan::all()).collect().await?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let lines = rows.iter().map(|row| {
        row.cells().fold(text(row.key()), |line, cell| {
            format!("{line} {}:{}={}", text(cell.family), text(cell.qualifier), text(cell.value))
        })
    });
    Ok(lines.collect())
}

#[tokio::test]
async fn a_file_makes_its_table_and_a_pipe_adds_to_it() -> Result<()> {
    let server = Server::start().await?;
    let output = import(&server, "a,b,c\n1,2,\"x, y\"\n3,4,\n", "f", "b,a").await?;
    assert_eq!(output.stderr, "");
    assert_says(output.success()?, &["Imported 2 rows into t in ", " rows/s)"]);

    let mut piped = server.command("import")?;
    run(piped.args(["t", "-", "--family", "f", "--key", "b,a"]), "\u{feff}a\tb\r\n5\t6\r\n").await?.success()?;
    assert_eq!(rows(&server).await?, ["2#1 f:a=1 f:b=2 f:c=x, y", "4#3 f:a=3 f:b=4", "6#5 f:a=5 f:b=6"]);
    Ok(())
}

#[tokio::test]
async fn a_title_and_a_line_of_totals_get_a_note() -> Result<()> {
    let server = Server::start().await?;
    let output = import(&server, "Sales\n\nid;n\na;1\nTotal;1\n", "f", "id").await?;
    assert_says(&output.stderr, &["Note: the header is on line 3", "Note: line 5 is stored as the row 'Total'"]);
    output.success()?;
    assert_eq!(rows(&server).await?, ["Total f:id=Total f:n=1", "a f:id=a f:n=1"]);
    Ok(())
}

#[tokio::test]
async fn refused_lines_are_numbered_and_fail_the_import_but_not_the_other_lines() -> Result<()> {
    let server = Server::builder().args(["--max-cell-size", "1KiB"]).start().await?;
    let output = import(&server, &format!("id,v\n1,a\n2\n3,{}\n4,b\n", "x".repeat(2000)), "f", "id").await?;
    assert_eq!(output.status.code(), Some(1));
    assert_says(output.stderr, &["Refused line 3: it has 1 field", "Refused line 4: ", "the limit is 1024"]);
    assert_says(output.stdout, &["Imported 2 rows", "Refused 2 lines"]);
    assert_eq!(rows(&server).await?, ["1 f:id=1 f:v=a", "4 f:id=4 f:v=b"]);
    Ok(())
}

#[tokio::test]
async fn lines_that_share_a_key_are_reported_and_the_later_wins() -> Result<()> {
    let server = Server::start().await?;
    // Enough for several batches, with a repeat in the first batch and one in the last.
    let mut text = "id,v\n0,first\n0,second\n".to_owned();
    (1..=5000).try_for_each(|id| writeln!(text, "{id},{}", "x".repeat(2000)))?;
    let output = import(&server, &(text + "1,last\n"), "f", "id").await?;
    assert_says(&output.stderr, &["Line 3 shares the key '0' with line 2", "Line 5004 shares the key '1' with line 4"]);
    assert_says(output.success()?, &["Imported 5003 rows", "2 rows shared a key"]);

    let table = server.client().await?.table("t".parse()?);
    assert_eq!(table.count(Scan::all()).await?, 5001);
    for (key, value) in [("0", "second"), ("1", "last")] {
        assert_eq!(table.get(Get::new(key)).await?.value("f", "v"), Some(value.as_bytes()));
    }
    Ok(())
}

#[tokio::test]
async fn an_import_that_cannot_begin_says_why_and_changes_nothing() -> Result<()> {
    let mut server = Server::start().await?;
    let assert_fails = |output: Output, cause: &str| {
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), ""));
        assert_says(output.stderr, &["ERROR: ", cause]);
    };
    let admin = server.client().await?.admin();
    let missing = server.scratch_dir().join("missing.csv");
    assert_fails(server.import("t", &missing, &["--family", "f", "--key", "id"]).await?, "missing.csv: No such file");
    assert_fails(import(&server, "id\n1\n", "f", "name").await?, "the key column 'name'");
    assert_fails(import(&server, "id\n1\n", "f:q", "id").await?, "the family name 'f:q'");
    assert!(admin.list_tables(None).await?.is_empty());

    let table = server.create_table("t").await?;
    assert_fails(import(&server, "id\n1\n", "other", "id").await?, "other");
    assert!(rows(&server).await?.is_empty());
    admin.execute(AdminCommand::DisableTable { table: table.name().clone() }).await?;
    assert_fails(import(&server, "id\n1\n", "f", "id").await?, "table t is disabled");
    server.kill().await?;
    assert_fails(import(&server, "id\n1\n", "f", "id").await?, server.address());
    Ok(())
}
