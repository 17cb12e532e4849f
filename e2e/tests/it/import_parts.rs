//! `staffa import` of what Hadoop, Hive and Spark write: folders of parts, compressed or not.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use staffa_e2e::{Minio, Output, Server, duckdb, python, run};

use crate::import::rows;
use crate::standalone::assert_says;

type Files<'a> = &'a [(&'a str, &'a [u8])];
type Words = &'static [&'static str];

const KEY: [&str; 4] = ["--family", "f", "--key", "id"];
const PEOPLE: [&str; 2] = ["1 f:id=1 f:name=Ana", "2 f:id=2 f:name=Ben"];

/// A new folder with these files. Python compresses those whose names end with `.gz`.
async fn folder(server: &Server, files: Files<'_>) -> Result<PathBuf> {
    let folder = tempfile::tempdir_in(server.scratch_dir())?.keep();
    for (name, contents) in files {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().context("no folder")?)?;
        if name.ends_with(".gz") {
            let gzip = "import gzip, sys; open(sys.argv[1], 'wb').write(gzip.compress(sys.stdin.buffer.read()))";
            run(python()?.args(["-c", gzip]).arg(file), contents.to_vec()).await?.success()?;
        } else {
            fs::write(file, contents)?;
        }
    }
    Ok(folder)
}

/// The rows that an import gives. The table is then dropped.
async fn imported(server: &Server, path: &Path, flags: &[&str]) -> Result<Vec<String>> {
    server.import("t", path, flags).await?.success()?;
    let found = rows(server).await?;
    server.shell("disable 't'; drop 't'").await?.success()?;
    Ok(found)
}

async fn assert_leaves_no_table(server: &Server, output: Output, words: &[&str]) -> Result<()> {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_says(output.stderr, words);
    assert!(server.client().await?.admin().list_tables(None).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn each_way_to_write_the_same_rows_gives_them() -> Result<()> {
    let server = Server::start().await?;
    let csv = b"id,name\n1,Ana\n2,Ben\n";
    // One block, with one chunk of a single literal.
    let snappy = [&[0, 0, 0, 20, 0, 0, 0, 22, 20, 19 << 2], &csv[..]].concat();
    let cases: [Files<'_>; _] = [
        &[("a.csv.gz", csv)],
        &[("a.CSV.snappy", &snappy)],
        &[("part-00000.json", b"{\"id\":1,\"name\":\"Ana\"}\n{\"id\":2,\"name\":\"Ben\"}\n")],
        &[("array.json.gz", b"[\n {\n  \"id\": 1,\n  \"name\": \"Ana\"\n },\n {\"id\": 2, \"name\": \"Ben\"}\n]")],
        &[("0.csv", b"id,name\n1,Ana\n"), ("1.csv.gz", b""), ("2.csv", b"id,name\n"), ("3.tsv", b"name\tid\nBen\t2\n")],
        &[("a.csv", csv), ("_SUCCESS", b""), (".a.csv.crc", b"\xff"), ("_temporary/0/a.csv", b"id,name\n3,Cy\n")],
        &[("name=Ana/0.csv", b"id\n1\n"), ("name=Be%6E/0.csv", b"id\n2\n")],
        &[("id=1/0.json", b"{\"name\":\"Ana\"}"), ("id=2/0.json", b"{\"name\":\"Ben\"}")],
    ];
    for files in cases {
        assert_eq!(imported(&server, &folder(&server, files).await?, &KEY).await?, PEOPLE, "{}", files[0].0);
    }
    let people = "(select * from (values (1, 'Ana'), (2, 'Ben')) people(id, name))";
    for (name, options) in [
        ("a.csv.zst", "format csv, compression zstd"),
        ("brotli.parquet", "compression brotli"),
        ("pandas.parquet.gzip", "format parquet, compression gzip"),
        ("by-name.parquet", "partition_by name"),
    ] {
        let path = server.scratch_dir().join(name);
        duckdb(&format!("copy {people} to '{}' ({options})", path.display())).await?;
        assert_eq!(imported(&server, &path, &KEY).await?, PEOPLE, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_list_of_columns_loads_what_import_tsv_loads() -> Result<()> {
    let server = Server::start().await?;
    let cases: [(&str, &[u8], Words, Words); _] = [
        (
            "a.tsv.gz",
            b"r1\tAna\tOslo\nr2\tBen\nr3\t\tRome\n",
            &[],
            &["r1 f:c=Oslo f:n=Ana", "r2 f:n=Ben", "r3 f:c=Rome f:n="],
        ),
        (
            "hive.txt",
            b"1\x01\"Ana\x01\\N\n2\x01Ben\x01Oslo\n",
            &["--delimiter", r"\001"],
            &["1 f:c=\\N f:n=\"Ana", "2 f:c=Oslo f:n=Ben"],
        ),
        ("spaces.csv", b"r1, 5,x\nr2,\"a,b\",y\n", &[], &["r1 f:c=x f:n= 5", "r2 f:c=y f:n=a,b"]),
        ("commas", b"r1\ta,b,c\n", &[], &["r1 f:n=a,b,c"]),
        ("n=Ana/000000_0", b"r1\tOslo\n", &[], &["r1 f:c=Oslo f:n=Ana"]),
        ("n=__HIVE_DEFAULT_PARTITION__/000000_0", b"r1\tOslo\n", &[], &["r1 f:c=Oslo"]),
    ];
    for (name, contents, flags, wanted) in cases {
        let flags = [&["--columns", "HBASE_ROW_KEY,f:n,f:c"], flags].concat();
        assert_eq!(imported(&server, &folder(&server, &[(name, contents)]).await?, &flags).await?, wanted, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn with_several_files_a_line_is_named_with_its_own() -> Result<()> {
    let server = Server::start().await?;
    let files = folder(&server, &[("a", b"1\tAna\n"), ("_SUCCESS", b""), ("b", b"2\tBen\n1\tAnn\nshort\n")]).await?;
    let mut import = server.command("import")?;
    import.current_dir(files).args(["t", "_SUCCESS", "a", "b", "--columns", "HBASE_ROW_KEY,f:n"]);
    let output = run(&mut import, "").await?;
    assert_says(output.stderr, &["Refused line 3 of b: ", "Line 2 of b shares the key '1' with line 1 of a"]);
    assert_eq!(rows(&server).await?, ["1 f:n=Ann", "2 f:n=Ben"]);
    Ok(())
}

#[tokio::test]
async fn partitions_that_a_pattern_has_picked_keep_their_column() -> Result<()> {
    let server = Server::start().await?;
    let parts: Files<'_> = &[("name=Ana/0", b"id\n1\n"), ("name=Ben/0", b"id\n2\n"), ("_temporary/0", b"id\n3\n")];
    let mut import = server.command("import")?;
    import.current_dir(folder(&server, parts).await?).args(["t", "_temporary", "name=Ana", "name=Ben/0"]).args(KEY);
    run(&mut import, "").await?.success()?;
    assert_eq!(rows(&server).await?, PEOPLE);
    Ok(())
}

#[tokio::test]
async fn a_flaw_in_any_part_is_named_and_leaves_no_table() -> Result<()> {
    let server = Server::builder().args(["--max-cell-size", "1KiB"]).start().await?;
    let (good, large) = (("a.csv", &b"id,name\n1,Ana\n"[..]), format!("id,name\n1,{}\n", "x".repeat(2000)));
    let late_gbk = [&b"id,name\n"[..], &b"1,Ana\n".repeat(100_000), b"2,\xcd\xf5\n"].concat();
    let endless = [&b"id,name\n1,"[..], &vec![b'x'; 65 << 20]].concat();
    let cases: [(Files<'_>, Words); _] = [
        (&[good, ("b.csv", b"id,city\n2,Oslo\n")], &["b.csv: it has the column 'city', which ", "a.csv lacks"]),
        (&[good, ("b.csv.gzip", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb")], &["b.csv.gzip: it is not whole gzip"]),
        (&[good, ("gbk.csv", &late_gbk)], &["gbk.csv: on line 100002, it is not UTF-8 text; --encoding takes"]),
        (&[good, ("b.xlsx", b"PK\x03\x04xl/workbook.xml")], &["b.xlsx: it is a spreadsheet; save it as CSV"]),
        (&[good, ("b.parquet", b"")], &["b.parquet: it is not a whole, readable Parquet file"]),
        (&[good, ("_delta_log/0.json", b"{}")], &["it is a table of Delta Lake"]),
        (&[good, ("b.csv.gzip", b"")], &["b.csv.gzip: it is not whole gzip"]),
        (&[good, ("b.csv._COPYING_", b"id,name\n2,B")], &["Hadoop has not finished copying it"]),
        (&[("a.csv.gz", &endless)], &["a.csv.gz: the record on line 2 is over the limit"]),
        (&[("a.json", b"[{\"id\": 1}, {\"id\"")], &["a.json: its array is never closed"]),
        (
            &[("nan.jsonl", b"{\"id\":1,\"a\":NaN}\n{\"id\":2,\"a\":-Infinity}")],
            &["line 1: it has NaN", "line 2: it has Infinity"],
        ),
        (&[("a.csv", large.as_bytes())], &["the limit is 1024", "no table was made"]),
        (&[("_SUCCESS", b"")], &["it has no file that is not hidden"]),
    ];
    for (files, words) in cases {
        let output = server.import("t", &folder(&server, files).await?, &KEY).await?;
        assert_leaves_no_table(&server, output, words).await?;
    }
    let delta = folder(&server, &[("day=1/a.csv", good.1), ("_delta_log/0.json", b"{}")]).await?;
    assert_leaves_no_table(&server, server.import("t", &delta.join("day=1"), &KEY).await?, &["Delta Lake"]).await?;
    let mixed = folder(&server, &[("a", b"1\tAna\n"), ("b", b"2,Ben\n")]).await?;
    let mixed = server.import("t", &mixed, &["--columns", "HBASE_ROW_KEY,f:n"]).await?;
    assert_leaves_no_table(&server, mixed, &["b: it seems to have another separator"]).await?;
    let wide = folder(&server, &[("a.csv", b"r1,5,x\n")]).await?;
    let too_few = server.import("t", &wide, &["--columns", "HBASE_ROW_KEY,f:n"]).await?;
    assert_leaves_no_table(&server, too_few, &["--columns has 2 fields, and it has 3"]).await?;
    let piped = run(server.command("import")?.args(["t", "-"]).args(KEY), late_gbk).await?;
    assert_leaves_no_table(&server, piped, &["standard input: on line 100002"]).await
}

#[tokio::test]
async fn nested_parquet_becomes_json() -> Result<()> {
    let server = Server::start().await?;
    let file = server.scratch_dir().join("nested.parquet");
    let place = r#"{city: 'Oslo, "N"', zip: 1, since: date '2027-01-31', raw: '\xFF'::blob, gone: null::int}"#;
    let columns = format!("1 id, {place} place, map {{7: [1.5, 'nan'::double, null]}} scores, null::int[] tags");
    duckdb(&format!("copy (select {columns}) to '{}'", file.display())).await?;
    let place = r#"{"city":"Oslo, \"N\"","zip":1,"since":"2027-01-31","raw":"\\xFF","gone":null}"#;
    let wanted = format!(r#"1 f:id=1 f:place={place} f:scores={{"7":[1.5,"NaN",null]}}"#);
    assert_eq!(imported(&server, &file, &KEY).await?, [wanted]);
    Ok(())
}

#[tokio::test]
async fn compressed_exports_make_a_folder_in_s3() -> Result<()> {
    let (server, minio) = tokio::try_join!(Server::start(), Minio::start())?;
    server.shell("create 'from', 'f'; put 'from', 'ada', 'f:n', '1'").await?.success()?;
    let on_s3 = async |command: &str, arguments: &[&str]| {
        run(server.command(command)?.envs(minio.environment()).args(arguments), "").await?.success()
    };
    let endings = ["deflate", "gz", "snappy", "zst"];
    for ending in endings {
        on_s3("export", &["from", &minio.url(&format!("out/codec={ending}/part.csv.{ending}"))]).await?;
    }
    on_s3("export", &["from", &minio.url("outside.csv")]).await?;
    for prefix in ["out", "out/"] {
        on_s3("import", &["t", &minio.url(prefix), "--family", "f", "--key", "codec"]).await?;
        assert_eq!(
            rows(&server).await?,
            endings.map(|ending| format!("{ending} f:codec={ending} f:n=1 f:row_key=ada"))
        );
    }
    for name in ["a.csv.gz", "a.jsonl.zst"] {
        let file = server.scratch_dir().join(name);
        server.export("from", &file, &[]).await?.success()?;
        assert_eq!(duckdb(&format!("select row_key from '{}'", file.display())).await?, "('ada',)\n");
    }
    Ok(())
}
