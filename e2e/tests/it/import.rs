//! `staffa import`, against a real server.

use std::fmt::Write;
use std::fs;

use anyhow::Result;
use staffa_client::{AdminCommand, Get, Scan};
use staffa_e2e::{Output, Server, duckdb, run};

use crate::standalone::assert_says;

async fn import(server: &Server, text: &str, family: &str, key: &str) -> Result<Output> {
    let file = server.scratch_dir().join("some file.csv");
    fs::write(&file, text)?;
    server.import("t", &file, &["--family", family, "--key", key]).await
}

/// Each row as `KEY family:name=value ...`.
pub async fn rows(server: &Server) -> Result<Vec<String>> {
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

async fn import_as(server: &Server, name: &str, text: &str, flags: &[&str]) -> Result<Output> {
    let file = server.scratch_dir().join(name);
    fs::write(&file, text)?;
    server.import("t", &file, flags).await
}

#[tokio::test]
async fn json_values_keep_their_spelling_and_a_bad_line_is_numbered() -> Result<()> {
    let server = Server::start().await?;
    let text = "\u{feff}{\"ID\": 1, \"n\": 1.50, \"tags\": [\"a\"], \"no\": null, \"s\": \"\\u00e9\"}\r\n\r\nTitle\r\n{\"n\": 2}\r\n";
    let output = import_as(&server, "a.JSONL", text, &["--family", "f", "--key", "id"]).await?;
    assert_says(
        output.stderr,
        &["Refused line 3: it is not one JSON object", "Refused line 4: there is no key column 'id'"],
    );
    assert_eq!(rows(&server).await?, [r#"1 f:ID=1 f:n=1.50 f:s=é f:tags=["a"]"#]);
    let bare =
        run(server.command("import")?.args(["new", "-", "--format", "jsonl", "--key", "id"]), r#"{"id": 1, "n": 2}"#)
            .await?;
    assert_says(bare.stderr, &["line 1: column 'n' is not named family:qualifier, so give --family"]);
    Ok(())
}

#[tokio::test]
async fn parquet_of_other_types_becomes_text() -> Result<()> {
    let server = Server::start().await?;
    let file = server.scratch_dir().join("typed.parquet");
    let columns = "7 id, 1.25::decimal(5, 2) price, date '2027-01-31' as day, true ok, null::int nothing, ['a, b', 'c'] list, \
                   timestamptz '2027-01-31 12:00:00+00' as seen, uuid '550e8400-e29b-41d4-a716-446655440000' as uid";
    duckdb(&format!("copy (select {columns}) to '{}' (compression zstd)", file.display())).await?;
    server.import("t", &file, &["--family", "f", "--key", "id"]).await?.success()?;
    let wanted = "7 f:day=2027-01-31 f:id=7 f:list=[\"a, b\",\"c\"] f:ok=true f:price=1.25 f:seen=2027-01-31T12:00:00Z \
                  f:uid=550e8400-e29b-41d4-a716-446655440000";
    assert_eq!(rows(&server).await?, [wanted]);
    assert_says(
        server.import("t", &file, &["--family", "f", "--key", "name"]).await?.stderr,
        &["the columns are id, price"],
    );
    duckdb(&format!("copy (select 1 id, date 'infinity' as due) to '{}'", file.display())).await?;
    let endless = server.import("t", &file, &["--family", "f", "--key", "id"]).await?;
    assert_says(endless.stderr, &["a value of column 'due' cannot be made text"]);
    Ok(())
}

#[tokio::test]
async fn a_file_with_no_header_takes_import_tsvs_list() -> Result<()> {
    let server = Server::start().await?;
    let flags = ["--columns", "a:name,HBASE_ROW_KEY,HBASE_TS_KEY,b"];
    let output = import_as(&server, "part-0", "Hopper, Grace\tk1\t5\t\"x\"\nAda\tk2\tsoon\ty\nshort\n", &flags).await?;
    assert_says(
        output.stderr,
        &["line 2: its timestamp is not a number", "line 3: --columns has 4 fields, and it has 1"],
    );
    import_as(&server, "more.csv", "Ada;k2;6;\n", &flags).await?.success()?;
    assert_eq!(rows(&server).await?, ["k1 a:name=Hopper, Grace b:=\"x\"", "k2 a:name=Ada b:="]);
    let row = server.client().await?.table("t".parse()?).get(Get::new("k1")).await?;
    assert!(row.cells().all(|cell| cell.timestamp == 5));
    Ok(())
}

#[tokio::test]
async fn a_new_table_is_split_evenly_by_its_keys_or_by_its_salt() -> Result<()> {
    let server = Server::start().await?;
    let text: String = ["id\n".into()].into_iter().chain((0..1000).map(|id| format!("{id:04}\n"))).collect();
    let starts = async |table: &str, flags: &[&str]| {
        run(server.command("import")?.args([table, "-", "--family", "f", "--key", "id"]).args(flags), &text)
            .await?
            .success()?;
        let regions = server.client().await?.admin().list_regions(&table.parse()?).await?;
        anyhow::Ok(
            regions.iter().map(|at| at.region.range.start.escape_ascii().to_string()).collect::<Vec<_>>().join(" "),
        )
    };
    assert_eq!(starts("sampled", &["--regions", "4"]).await?, " 0250 0500 0750");
    assert_eq!(starts("t", &["--salt", "3"]).await?, " 1# 2#");
    // Python's zlib.crc32(b"0042") % 3.
    assert!(rows(&server).await?.contains(&"2#0042 f:id=0042".to_owned()));
    Ok(())
}
