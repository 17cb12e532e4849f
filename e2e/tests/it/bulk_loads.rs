//! Bulk loads and replicated edits, with files and calls that are made here. `move_in.rs` has those of real HBase.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use bytes::BufMut;
use prost::Message;
use staffa_client::{AdminCommand, Get, Grant, Identity, Rights, Scan, Scope};
use staffa_e2e::{Pki, Process, Server, repository, staffa};
use staffa_hbase::wire;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Puts one of the HFile reader's test files in `folder`, as a bulk load has them.
fn lay_out(folder: &Path, name: &str) -> Result<String> {
    let file = folder.join("f").join(name);
    fs::create_dir_all(folder.join("f"))?;
    fs::copy(repository().join("crates/hfile/tests/files").join(name), &file)?;
    Ok(file.to_string_lossy().into())
}

#[tokio::test]
async fn hfiles_make_a_table_and_a_file_that_is_refused_leaves_none() -> Result<()> {
    let server = Server::start().await?;
    let folder = server.scratch_dir().join("out");
    lay_out(&folder, "ZSTD")?;
    fs::write(folder.join("_SUCCESS"), "")?;
    assert!(server.import("t", &folder, &["--hfiles"]).await?.success()?.starts_with("Loaded 1 HFile of"));
    let table = server.client().await?.table("t".parse()?);
    assert_eq!(table.count(Scan::all()).await?, 60);
    assert_eq!(
        table.get(Get::new("row0--2")).await?.cell("f", "q").context("no cell")?.ttl_ms,
        Some(4_000_000_000_000)
    );

    lay_out(&folder, "tag2")?;
    let refused = server.import("u", &folder, &["--hfiles"]).await?;
    assert!(
        !refused.status.success() && refused.stderr.contains("tag2, which has a cell with visibility"),
        "{refused:?}"
    );
    assert_eq!(server.client().await?.admin().list_tables(None).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_large_file_is_bulk_loaded_and_its_later_lines_still_win() -> Result<()> {
    let server = Server::start().await?;
    let (file, filler) = (server.scratch_dir().join("large.csv"), "x".repeat(50_000));
    let line = |number: usize| format!("k{},{number},{filler}\n", number * 7 % 500);
    fs::write(&file, ["key,line,filler\n".into()].into_iter().chain((0..1600).map(line)).collect::<String>())?;
    server.import("t", &file, &["--family", "f", "--key", "key", "--regions", "3"]).await?.success()?;

    let rows = server.client().await?.table("t".parse()?).scan(Scan::all()).collect().await?;
    let mut lines: Vec<usize> =
        rows.iter().filter_map(|row| str::from_utf8(row.value("f", "line")?).ok()?.parse().ok()).collect();
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(1100..1600));
    assert!(staffa_e2e::Metrics::of([server.http_address()]).await?.get("staffa_bulk_loaded_bytes_total")? > 0.0);
    Ok(())
}

/// Makes one call of HBase's RPC, and returns the text of its failure.
async fn call(
    address: &str,
    service: &str,
    method: &str,
    message: &impl Message,
    cells: &[u8],
) -> Result<Option<String>> {
    let codec = Some("org.apache.hadoop.hbase.codec.KeyValueCodecWithTags".into());
    let greeting = wire::Greeting { service: Some(service.into()), codec, ..Default::default() }.encode_to_vec();
    let size = Some(wire::CellBlockSize { bytes: cells.len() as u32 });
    let header = wire::CallHeader {
        id: Some(1),
        method: Some(method.into()),
        has_message: Some(true),
        cells: size,
        timeout_ms: None,
    };
    let body = [&header.encode_length_delimited_to_vec(), &message.encode_length_delimited_to_vec(), cells].concat();
    let mut connection = TcpStream::connect(address).await?;
    connection.write_all(b"HBas\0P").await?;
    for part in [greeting, body] {
        connection.write_u32(part.len() as u32).await?;
        connection.write_all(&part).await?;
    }
    let mut answer = vec![0; connection.read_u32().await? as usize];
    connection.read_exact(&mut answer).await?;
    Ok(wire::AnswerHeader::decode_length_delimited(&answer[..])?.thrown.map(|thrown| thrown.text))
}

/// A cell of family `f` with no qualifier.
fn cell(row: &str, timestamp: u64, kind: u8, value: &[u8], tags: &[u8]) -> Vec<u8> {
    let key =
        [&(row.len() as u16).to_be_bytes()[..], row.as_bytes(), b"\x01f", &timestamp.to_be_bytes(), &[kind]].concat();
    let mut cell = Vec::new();
    [8 + key.len() + value.len() + tags.len(), key.len(), value.len()]
        .into_iter()
        .for_each(|it| cell.put_u32(it as u32));
    [&cell, &key, value, tags].concat()
}

/// Ships each cell as an entry of its own.
async fn ship(address: &str, table: &'static str, cells: &[Vec<u8>]) -> Result<Option<String>> {
    let key = wire::WalKey {
        table: table.into(),
        origins: vec![wire::ClusterId { low: 0x0807_0605, high: 0x0403_0201 }],
        ..Default::default()
    };
    let entries = vec![wire::WalEntry { key, cell_count: Some(1) }; cells.len()];
    call(
        address,
        "AdminService",
        "ReplicateWALEntry",
        &wire::ShipCall { entries, ..Default::default() },
        &cells.concat(),
    )
    .await
}

fn holds(folder: &Path, wanted: &[u8]) -> bool {
    let holds_it = |entry: fs::DirEntry| match fs::read(entry.path()) {
        Ok(bytes) => bytes.windows(wanted.len()).any(|part| part == wanted),
        Err(_) => holds(&entry.path(), wanted),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().any(holds_it)
}

#[tokio::test]
async fn replicated_edits_of_any_size_are_durable_with_their_times_and_origins() -> Result<()> {
    let mut server = Server::builder().args(["--max-request-size", "1MiB"]).start().await?;
    server.shell("create 't', 'f', DURABILITY => 'SKIP_WAL'").await?.success()?;
    let ttl = [&[0, 11, 0, 9, 8][..], &4_000_000_000_000_u64.to_be_bytes()].concat();
    let mut cells =
        vec![cell("deleted", 7, 14, b"", b""), cell("deleted", 7, 4, b"late", b""), cell("kept", 9, 4, b"v", &ttl)];
    cells.extend((0..300).map(|row| cell(&format!("row{row}"), 1, 4, &[7; 10_000], b"")));
    for _replay in 0..2 {
        assert_eq!(ship(server.address(), "t", &cells).await?, None);
    }
    let refusal = ship(server.address(), "absent", &cells).await?.context("a missing table took edits")?;
    assert!(refusal.contains("TableNotFoundException"), "{refusal}");
    assert!(holds(&server.data_dir().join("wal"), &(0x0403_0201_u128 << 64 | 0x0807_0605).to_be_bytes()));

    server.kill().await?;
    server.restart().await?;
    let table = server.client().await?.table("t".parse()?);
    assert_eq!(table.count(Scan::all()).await?, 301);
    let kept = table.get(Get::new("kept")).await?;
    assert_eq!(Vec::from_iter(kept.cells().map(|cell| (cell.timestamp, cell.ttl_ms))), [(9, Some(4_000_000_000_000))]);
    Ok(())
}

#[tokio::test]
async fn a_client_loads_only_files_in_allowed_folders() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (inside, outside) = (lay_out(&folder.path().join("in"), "GZ")?, lay_out(&folder.path().join("out"), "GZ")?);
    let server = Server::builder().args(["--bulk-load-from".into(), folder.path().join("in")]).start().await?;
    server.shell("create 't', 'f', SPLITS => ['row3']").await?.success()?;
    let load = async |path: &str| {
        let region = wire::RegionName { form: 1, name: "t,,1.x.".into() };
        let files = vec![wire::FamilyPath { family: "f".into(), path: format!("file:{path}") }];
        call(
            server.address(),
            "ClientService",
            "BulkLoadHFile",
            &wire::BulkLoadCall { region, files, token: None },
            b"",
        )
        .await
    };
    assert!(
        load(&outside).await?.is_some_and(|text| text.contains("AccessDenied") && text.contains("--bulk-load-from"))
    );
    assert!(load(&format!("{inside}2")).await?.is_some_and(|text| text.contains("GZ2 is missing")));
    assert_eq!(load(&inside).await?, None);
    assert_eq!(server.client().await?.table("t".parse()?).count(Scan::all()).await?, 60);
    Ok(())
}

/// A relay to a secured server, as a user who may write `table`. Also gives its quorum, and its address for edits.
pub async fn relay(server: &Server, pki: &Pki, table: &str, allowed: &str) -> Result<(Process, String, String)> {
    let (admin, log) = (server.client().await?.admin(), tempfile::NamedTempFile::new()?);
    let grant = Grant::new("source", Scope::Table(table.parse()?), Rights::WRITE)?;
    admin.execute(AdminCommand::Grant { grant, replace: false }).await?;
    let token = admin.create_token(&format!("relay{}", allowed.len()), Identity::new("source", Vec::new())?).await?;
    let mut command = staffa()?;
    command.args(["relay", "--connect", server.address(), "--tls-ca", &pki.authority(), "--allow", allowed]);
    command.args(["--zookeeper", "127.0.0.1:0", "--listen", "127.0.0.1:0"]).env("STAFFA_TOKEN", token.reveal());
    let mut process = Process::spawn(command.stdin(Stdio::null()).stdout(log.reopen()?))?;
    let line = process.wait_for_text(log.path(), "\n").await?;
    let (quorum, rpc) = line
        .split_once("ZooKeeper on ")
        .and_then(|(_, rest)| rest.split_once(", HBase's RPC on "))
        .context("no ports")?;
    Ok((process, quorum.into(), rpc.trim().into()))
}

#[tokio::test]
async fn a_relay_lets_only_its_source_in_and_only_to_write_what_its_user_may() -> Result<()> {
    let pki = Pki::new().await?;
    let server = Server::builder().secured(&pki).start().await?;
    let (table, _) = (server.create_table("t").await?, server.create_table("other").await?);
    let ((_relay, _, open), (_other, _, closed)) =
        (relay(&server, &pki, "t", "127.0.0.0/8").await?, relay(&server, &pki, "t", "10.0.0.1").await?);
    let cells = [cell("r", 1, 4, b"v", b"")];
    let is_denied = |answer: Option<String>| answer.is_some_and(|text| text.contains("AccessDeniedException"));
    assert!(ship(&closed, "t", &cells).await.is_err());
    assert!(is_denied(ship(server.address(), "t", &cells).await?) && is_denied(ship(&open, "other", &cells).await?));
    assert!(is_denied(call(&open, "ClientService", "Mutate", &wire::Empty {}, b"").await?));
    assert_eq!(table.count(Scan::all()).await?, 0);
    assert_eq!(ship(&open, "t", &cells).await?, None);
    assert_eq!(table.count(Scan::all()).await?, 1);
    Ok(())
}
