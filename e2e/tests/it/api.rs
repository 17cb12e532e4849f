//! The gRPC API as a tool that knows only reflection sees it, and the Rust client across crashes.

use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use serde_json::{Deserializer, Value, json};
use staffa_client::{Client, Condition, Get, Mutation, Scan, Table};
use staffa_e2e::{Output, Server, run, tool};

/// Bytes, as protobuf's JSON has them.
fn b(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn text(bytes: &Value) -> String {
    let decoded = BASE64_STANDARD.decode(bytes.as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8_lossy(&decoded).into()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn put(row: &str, qualifier: &str, value: impl AsRef<[u8]>) -> Value {
    json!({"row": b(row), "edits": [{"put": {"family": b("f"), "qualifier": b(qualifier), "value": b(value)}}]})
}

async fn buf_curl(server: &Server, path: &str, flags: &[&str], input: String) -> Result<Output> {
    let mut buf = Command::new(tool("buf")?);
    buf.env_clear().env("HOME", server.scratch_dir()).args(["curl", "--protocol", "grpc", "--http2-prior-knowledge"]);
    run(buf.args(flags).arg(format!("http://{}/{path}", server.address())), input).await
}

/// The messages that answer a call of `staffa.v1.METHOD`.
async fn stream(server: &Server, method: &str, request: Value) -> Result<Vec<Value>> {
    let output = buf_curl(server, &format!("staffa.v1.{method}"), &["-d", "@-"], request.to_string()).await?;
    Ok(Deserializer::from_str(&output.success()?).into_iter().collect::<Result<_, _>>()?)
}

async fn call(server: &Server, method: &str, request: Value) -> Result<Value> {
    stream(server, method, request).await?.pop().context("no answer")
}

/// The status of a call that fails, as `code: message`.
async fn refusal(server: &Server, method: &str, request: Value) -> Result<String> {
    let output = buf_curl(server, &format!("staffa.v1.{method}"), &["-d", "@-"], request.to_string()).await?;
    let status: Value = serde_json::from_str(&output.stderr).with_context(|| format!("no status in {output:?}"))?;
    Ok(format!("{}: {}", status["code"].as_str().unwrap_or_default(), status["message"].as_str().unwrap_or_default()))
}

fn rows(responses: &[Value]) -> impl Iterator<Item = &Value> {
    responses.iter().flat_map(|response| items(&response["rows"]))
}

fn keys(responses: &[Value]) -> String {
    rows(responses).map(|row| text(&row["key"])).collect::<Vec<_>>().join(" ")
}

/// Table `t`, in two regions, with the rows `a1`, `a2`, `b1`, ... `d2`.
async fn server_with_rows() -> Result<Server> {
    let server = Server::start().await?;
    let schema = json!({"name": "t", "families": [{"name": b("f"), "settings": {"VERSIONS": "3"}}]});
    call(&server, "AdminService/CreateTable", json!({"schema": schema, "splitKeys": [b("c")]})).await?;
    let puts =
        ["a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2"].map(|row| json!({"mutation": put(row, "q", &row[1..])}));
    let answer = call(&server, "TableService/Batch", json!({"table": "t", "operations": puts})).await?;
    assert_eq!(items(&answer["results"]), vec![json!({"applied": true}); 8]);
    Ok(server)
}

#[tokio::test]
async fn reflection_lists_the_services_and_each_is_healthy() -> Result<()> {
    let server = Server::start().await?;
    for protocol in ["grpc-v1", "grpc-v1alpha"] {
        let flags = ["--list-services", "--reflect-protocol", protocol];
        let listed = buf_curl(&server, "", &flags, String::new()).await?.success()?;
        let ours: Vec<_> = listed.lines().filter_map(|name| name.strip_prefix("staffa.v1.")).collect();
        assert_eq!(
            ours,
            [
                "AccessService",
                "AdminService",
                "LocatorService",
                "MultiplexService",
                "ReplicationService",
                "TableService"
            ]
        );
    }
    for service in ["", "staffa.v1.TableService"] {
        let request = json!({"service": service}).to_string();
        let health = buf_curl(&server, "grpc.health.v1.Health/Check", &["-d", "@-"], request).await?.success()?;
        assert_eq!(serde_json::from_str::<Value>(&health)?, json!({"status": "SERVING"}));
    }
    Ok(())
}

#[tokio::test]
async fn scans_take_ranges_and_filters_as_text_or_as_trees() -> Result<()> {
    let server = server_with_rows().await?;
    let filtered = |filter| json!({"select": {"filter": filter}});
    let fuzzy = json!({"fuzzyRow": {"keys": [{"key": b("?2"), "mask": b([1, 0])}]}});
    let ranges = json!({"multiRowRange": {"ranges": [{"start": b("d")}, {"start": b("a2"), "stop": b("b2")}]}});
    for (scan, expected) in [
        (json!({}), "a1 a2 b1 b2 c1 c2 d1 d2"),
        (json!({"prefix": b("b")}), "b1 b2"),
        (json!({"prefix": b("a"), "range": {"start": b("c")}}), ""),
        (json!({"range": {"start": b("b"), "stop": b("d")}, "reversed": true, "limit": 3}), "c2 c1 b2"),
        (filtered(json!({"text": "ValueFilter(=, 'binary:1') AND RowFilter(>, 'binary:b')"})), "b1 c1 d1"),
        (filtered(fuzzy.clone()), "a2 b2 c2 d2"),
        (filtered(ranges.clone()), "a2 b1 d1 d2"),
        (filtered(json!({"allOf": {"filters": [fuzzy, ranges, {"text": "KeyOnlyFilter()"}]}})), "a2 d2"),
    ] {
        let request = json!({"table": "t", "scan": scan});
        assert_eq!(keys(&stream(&server, "TableService/Scan", request.clone()).await?), expected, "{request}");
        let count = call(&server, "TableService/Count", request).await?;
        assert_eq!(count["rows"].as_str().unwrap_or("0"), expected.split_whitespace().count().to_string());
    }
    Ok(())
}

#[tokio::test]
async fn a_resume_token_outlives_the_server_and_never_cuts_a_row() -> Result<()> {
    let mut server = Server::start().await?;
    let wide = |row| (0..10).fold(Mutation::new(row), |put, column| put.put("f", column.to_string(), vec![0; 1000]));
    server.create_table("t").await?.batch(["a", "b", "c"].map(wide)).await?;

    let mut request = json!({"table": "t", "scan": {"pageBytes": 4000}});
    let first = stream(&server, "TableService/Scan", request.clone()).await?;
    let middle = first.len() / 2;
    request["resumeToken"] = first[middle]["resumeToken"].clone();
    assert!(first.len() > 3 && request["resumeToken"].is_string(), "rows must span pages");
    let on_the_same_server = stream(&server, "TableService/Scan", request.clone()).await?;
    server.restart().await?;
    for rest in [on_the_same_server, stream(&server, "TableService/Scan", request).await?] {
        let all = [&first[..=middle], &rest].concat();
        assert_eq!(keys(&all), "a b c");
        assert!(rows(&all).all(|row| items(&row["cells"]).len() == 10));
    }

    let pieces = stream(&server, "TableService/Scan", json!({"table": "t", "scan": {"batch": 4, "limit": 1}})).await?;
    let shapes: Vec<_> = rows(&pieces).map(|row| (items(&row["cells"]).len(), row["partial"] == true)).collect();
    assert_eq!(shapes, [(4, true), (4, true), (2, false)]);
    Ok(())
}

#[tokio::test]
async fn conditions_deletes_and_a_batch_with_bad_items() -> Result<()> {
    let server = server_with_rows().await?;
    let mut swap = put("a1", "q", "new");
    swap["condition"] =
        json!({"value": {"family": b("f"), "qualifier": b("q"), "op": "COMPARE_OPERATOR_EQUAL", "value": b("1")}});
    let delete = |delete| json!({"mutation": {"row": b("a2"), "edits": [{"delete": delete}]}});
    let operations = json!([
        {"mutation": swap},
        {"get": {"row": b("a1"), "select": {"filter": {"text": "NoSuchFilter()"}}}},
        {"mutation": swap},
        delete(json!({"scope": "DELETE_SCOPE_ROW", "family": b("f")})),
        delete(json!({"scope": "DELETE_SCOPE_FAMILY", "family": b("g")})),
        delete(json!({"scope": "DELETE_SCOPE_COLUMN", "family": b("f"), "qualifier": b("q")})),
        {"get": {"row": b("a1")}},
    ]);
    let answer = call(&server, "TableService/Batch", json!({"table": "t", "operations": operations})).await?;
    let results = items(&answer["results"]);
    let outcomes = results.iter().map(|result| result["error"]["kind"].as_str().ok_or(result["applied"] == true));
    let (invalid, no_family) = (Ok("ERROR_KIND_INVALID_ARGUMENT"), Ok("ERROR_KIND_FAMILY_NOT_FOUND"));
    assert_eq!(
        outcomes.collect::<Vec<_>>(),
        [Err(true), invalid, Err(false), invalid, no_family, Err(true), Err(true)]
    );
    assert_eq!(text(&results[6]["row"]["cells"][0]["value"]), "new");

    let raw =
        call(&server, "TableService/Scan", json!({"table": "t", "scan": {"prefix": b("a2"), "raw": true}})).await?;
    assert_eq!(raw["rows"][0]["cells"][0]["deleteMarker"], "DELETE_MARKER_DELETE_COLUMN");
    Ok(())
}

#[tokio::test]
async fn bad_requests_get_a_code_and_the_cause() -> Result<()> {
    let server = Server::builder().args(["--max-request-size", "1MiB"]).start().await?;
    server.create_table("t").await?;
    let mutate = |mutation| ("TableService/Mutate", json!({"table": "t", "mutation": mutation}));
    let create = |families| ("AdminService/CreateTable", json!({"schema": {"name": "t", "families": families}}));
    for ((method, request), code, cause) in [
        (("TableService/Get", json!({"table": "t"})), "invalid_argument", "get is not set"),
        (("TableService/Get", json!({"table": "a b", "get": {}})), "invalid_argument", "cannot hold ' '"),
        (("TableService/Scan", json!({"table": "u"})), "not_found", "table u does not exist"),
        (("AdminService/DropTable", json!({"table": "t"})), "failed_precondition", "disable"),
        (mutate(json!({"row": b("r"), "edits": [{"delete": {}}]})), "invalid_argument", "scope is not set"),
        (mutate(json!({"row": b("r"), "nonce": b("short")})), "invalid_argument", "16 bytes"),
        (mutate(put(&"k".repeat(65_537), "q", "v")), "invalid_argument", "the limit is 65536"),
        (mutate(put("r", "q", vec![0; 1 << 20])), "invalid_argument", "the limit is 1048576"),
        (create(json!([{"name": b("f")}])), "already_exists", "exists"),
        (create(json!([{"name": b("f")}, {"name": b("f")}])), "invalid_argument", "given twice"),
        (create(json!([{"name": b("f"), "settings": {"VERSOINS": "2"}}])), "invalid_argument", "VERSOINS"),
    ] {
        let status = refusal(&server, method, request).await?;
        assert!(status.starts_with(code) && status.contains(cause), "{status} is not {code} for {cause}");
    }
    assert_eq!(call(&server, "TableService/Count", json!({"table": "t"})).await?, json!({}));
    Ok(())
}

#[tokio::test]
async fn the_rust_client_fits_its_batches_to_a_small_request_limit() -> Result<()> {
    let server = Server::builder().args(["--max-request-size", "1MiB"]).start().await?;
    let table = server.create_table("t").await?;
    let results =
        table.batch((0..30).map(|row| Mutation::new(row.to_string()).put("f", "q", vec![0; 100_000]))).await?;
    assert!(results.iter().all(|result| result.is_ok()), "{results:?}");
    assert_eq!(table.count(Scan::all()).await?, 30);
    Ok(())
}

#[tokio::test]
async fn increments_apply_once_and_a_scan_goes_on_across_crashes() -> Result<()> {
    const WRITERS: i64 = 8;
    const ROUNDS: i64 = 3;
    const PER_ROUND: i64 = 40;
    let mut server = Server::start().await?;
    let rows = server.create_table("rows").await?;
    rows.batch((0..ROUNDS * 2).map(|row| Mutation::new(row.to_string()).put("f", "q", "v"))).await?;
    let mut scan = Scan::all();
    scan.page_rows = Some(1);
    let mut scanner = rows.scan(scan);
    server.create_table("counts").await?;
    let counts = Client::builder().direct(true).connect(server.address()).await?.table("counts".parse()?);

    for round in 0..ROUNDS {
        let (progress, mut count) = tokio::sync::watch::channel(0);
        let writer = async |_| {
            for _ in 0..PER_ROUND {
                counts.mutate(Mutation::new("r").increment("f", "n", 1)).await?;
                progress.send_modify(|done| *done += 1);
            }
            anyhow::Ok(())
        };
        let crash = async {
            count.wait_for(|&done| done > PER_ROUND).await?;
            server.restart_on_same_port().await
        };
        tokio::try_join!(try_join_all((0..WRITERS).map(writer)), crash)?;
        for row in [round * 2, round * 2 + 1] {
            assert_eq!(scanner.next().await?.context("the scan ended early")?.key(), row.to_string().as_bytes());
        }
    }
    assert_eq!(scanner.next().await?, None);
    let total = counts.get(Get::new("r")).await?.cell("f", "n").and_then(|cell| cell.counter());
    assert_eq!(total, Some(WRITERS * ROUNDS * PER_ROUND));
    Ok(())
}

#[tokio::test]
async fn an_aggregate_spans_regions_and_several_rows_change_only_within_one() -> Result<()> {
    let server = Server::start().await?;
    server.shell("create 't', 'f', SPLITS => ['m']").await?.success()?;
    let change = |rows: &[(&str, i64)]| {
        let mutations: Vec<_> = rows.iter().map(|(row, number)| put(row, "n", number.to_be_bytes())).collect();
        json!({"table": "t", "mutations": mutations})
    };
    for rows in [&[("a", -3), ("b", 10)][..], &[("x", 5)]] {
        assert_eq!(call(&server, "TableService/MutateRows", change(rows)).await?, json!({"applied": true}));
    }
    let refused = refusal(&server, "TableService/MutateRows", change(&[("a", 100), ("x", 100)])).await?;
    assert!(refused.starts_with("invalid_argument") && refused.contains("region"), "{refused}");

    let request = json!({"table": "t", "scan": {}, "type": "NUMBER_TYPE_INT64"});
    let wanted = json!({
        "rows": "3", "values": "3", "min": {"integer": "-3"}, "max": {"integer": "10"}, "sum": {"integer": "12"}
    });
    assert_eq!(call(&server, "TableService/Aggregate", request).await?, wanted);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn several_rows_change_together_for_readers_and_across_a_crash() -> Result<()> {
    let mut server = Server::start().await?;
    let table = server.create_table("t").await?;
    let write = async |writer: usize| {
        for round in 0..50 {
            // Opposite orders would deadlock if rows were locked as they come.
            let rows = if writer.is_multiple_of(2) { ["a", "b", "c"] } else { ["c", "b", "a"] };
            table.mutate_rows(rows.map(|row| Mutation::new(row).put("f", "q", format!("{writer}-{round}")))).await?;
            let seen = values(&table).await?;
            assert!(seen.len() == 3 && seen.iter().all(|value| *value == seen[0]), "{seen:?}");
        }
        anyhow::Ok(())
    };
    try_join_all((0..4).map(write)).await?;

    let before = values(&table).await?;
    let unmet = Mutation::new("a").only_if(Condition::absent("f", "q"));
    assert!(!table.mutate_rows([Mutation::new("b").delete_row(), unmet]).await?);
    assert!(
        table.mutate_rows([Mutation::new("b").delete_row(), Mutation::new("c").put("no", "q", "v")]).await.is_err()
    );
    server.kill().await?;
    server.restart_on_same_port().await?;
    assert_eq!(values(&table).await?, before);
    Ok(())
}

async fn values(table: &Table) -> Result<Vec<Vec<u8>>> {
    let (mut scanner, mut values) = (table.scan(Scan::all()), Vec::new());
    while let Some(row) = scanner.next().await? {
        values.extend(row.cells().map(|cell| cell.value.to_vec()));
    }
    Ok(values)
}
