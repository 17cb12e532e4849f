//! The limits of `docs/limits.md`, just under and far over, on a server that is killed if it takes too much memory.

use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use staffa_client::ErrorKind::{Busy, TooLarge};
use staffa_client::{AdminCommand, Client, Get, Measure, Mutation, QuotaSubject, Rate, Table, TableSchema};
use staffa_e2e::{Server, http_get};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

const MIB: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(150);
const HTTP_2: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const HBASE_RPC: &[u8] = b"HBas\0\x50\0\0\0\x0f\x12\x0dClientService";

/// With the default limits, and the table `t`.
async fn capped_server() -> Result<(Server, Table)> {
    // The cap counts address space that can be written, so the allocator must not reserve it ahead.
    let builder = Server::builder().launcher(["prlimit", "--data=1000000000"]).env("MIMALLOC_ARENA_RESERVE", "32MiB");
    let server = builder.env("PATH", std::env::var("PATH")?).args(["--memory=256MiB"]).start().await?;
    server.create_table("t").await?.mutate(Mutation::new("r").put("f", "q", "a".repeat(64))).await?;
    let table = server.client().await?.with_timeout(PATIENCE).table("t".parse()?);
    Ok((server, table))
}

/// Sends bytes for as long as they are taken, and returns the answer once the server has closed the connection.
async fn exchange(address: &str, opening: &[u8], filler_mib: usize) -> Result<String> {
    let (mut reading, mut writing) = TcpStream::connect(address).await?.into_split();
    let (mut answer, filler) = (Vec::new(), vec![0; MIB]);
    let send = async {
        for bytes in [opening].into_iter().chain(std::iter::repeat_n(&filler[..], filler_mib)) {
            writing.write_all(bytes).await?;
        }
        std::io::Result::Ok(())
    };
    let _closed_or_reset = timeout(PATIENCE, async { tokio::join!(send, reading.read_to_end(&mut answer)) }).await?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}

#[tokio::test]
async fn sizes() -> Result<()> {
    let (server, table) = capped_server().await?;
    let cell = |key, qualifier, value| Mutation::new(vec![1; key]).put("f", vec![1; qualifier], vec![1; value]);
    let cells = |key: &str, count: u8| {
        (0..count).fold(Mutation::new(key.to_owned()), |row, number| {
            row.put("f", vec![key.len() as u8, number], vec![1; 9 * MIB])
        })
    };
    let pairs = [
        (cell(64 << 10, 1, 1), cell(8 * MIB, 1, 1)),
        (cell(1, 64 << 10, 1), cell(1, 8 * MIB, 1)),
        (cell(1, 1, 10 * MIB - 100), cell(1, 1, 60 * MIB)),
        (cells("wide", 7), cells("wide", 30)),
    ];
    for (under, over) in pairs {
        table.mutate(under).await?;
        assert_eq!(table.mutate(over).await.unwrap_err().kind(), TooLarge);
    }
    assert_eq!(table.get(Get::new("wide")).await?.len(), 7);
    for qualifier in 0..14 {
        table.mutate(Mutation::new("wide").put("f", vec![qualifier], vec![1; 9 * MIB])).await?;
    }
    assert_eq!(table.get(Get::new("wide")).await.unwrap_err().kind(), TooLarge);

    let split_keys = (1..1_000_000_u32).map(|key| key.to_be_bytes().to_vec().into()).collect();
    let schema = TableSchema::new("many".parse()?).with_family("f", &[])?;
    let created = server.client().await?.admin().execute(AdminCommand::CreateTable { schema, split_keys }).await;
    assert_eq!(created.unwrap_err().kind(), TooLarge);

    // Two gigabytes are claimed, and sent, in each protocol that a client's library would not let do so.
    let claim = &0x7FFF_FFF0_u32.to_be_bytes()[..];
    let put = "PUT /t/r/f:q HTTP/1.1\r\nContent-Type: application/octet-stream\r\nContent-Length: 2147483632\r\n\r\n";
    assert!(exchange(&server.front_end("REST")?, put.as_bytes(), 2047).await?.starts_with("HTTP/1.1 413"));
    exchange(server.address(), &[HBASE_RPC, claim].concat(), 2047).await?;
    exchange(&server.front_end("ZooKeeper")?, claim, 2047).await?;
    exchange(
        &server.front_end("Thrift 1")?,
        &[b"\x80\x01\0\x01\0\0\0\x03get\0\0\0\x01\x0b\0\x01", claim].concat(),
        2047,
    )
    .await?;
    exchange(server.http_address(), put.as_bytes(), 2047).await?;
    ensure!(!table.get(Get::new("r")).await?.is_empty());
    Ok(())
}

/// The parts of `table.proto` that are needed, since the Rust client cuts batches and parses filters itself.
mod plain {
    use anyhow::Result;
    use prost::encoding::bytes;
    use tonic::{Request, Status};

    pub fn field(tag: u32, content: impl Into<Vec<u8>>) -> Vec<u8> {
        let mut encoded = Vec::new();
        bytes::encode(tag, &content.into(), &mut encoded);
        encoded
    }

    #[derive(prost::Message)]
    struct OfTable {
        #[prost(string, tag = "1")]
        table: String,
        #[prost(bytes = "vec", repeated, tag = "2")]
        parts: Vec<Vec<u8>>,
    }

    pub async fn call(address: &str, method: &str, parts: Vec<Vec<u8>>) -> Result<Result<(), Status>> {
        let channel = tonic::transport::Endpoint::from_shared(format!("http://{address}"))?.connect().await?;
        let mut grpc = tonic::client::Grpc::new(channel).max_decoding_message_size(usize::MAX);
        grpc.ready().await?;
        let (request, path) = (OfTable { table: "t".into(), parts }, format!("/staffa.v1.TableService/{method}"));
        let answer =
            grpc.unary::<_, (), _>(Request::new(request), path.parse()?, tonic_prost::ProstCodec::default()).await;
        Ok(answer.map(drop))
    }
}

#[tokio::test]
async fn batches_and_filters() -> Result<()> {
    use plain::{call, field};
    let (server, table) = capped_server().await?;
    let batch = |items| call(server.address(), "Batch", vec![field(1, field(1, "absent")); items]);
    batch(100_000).await??;
    for items in [900_000, 5_000_000, 10_000_000] {
        assert!(batch(items).await?.is_err_and(|status| status.message().contains("limit")), "{items}");
    }

    let filtered = |text: String| {
        call(server.address(), "Get", vec![[field(1, "r"), field(2, field(4, field(1, text)))].concat()])
    };
    let nested = |depth| format!("{}KeyOnlyFilter(){}", "(".repeat(depth), ")".repeat(depth));
    let long = |bytes| format!("PrefixFilter('{}')", "a".repeat(bytes));
    let parts = |count| vec!["KeyOnlyFilter()"; count].join(" OR ");
    let pattern = |pattern: &str| format!("ValueFilter(=, 'regexstring:{pattern}')");
    let patterns = |count| vec![pattern("[a-z]{900}"); count].join(" OR ");
    let pairs = [
        (nested(31), nested(1_000_000)),
        (long(4 * MIB - 100), long(60 * MIB)),
        (parts(49_000), parts(200_000)),
        (pattern(&"a".repeat(60 << 10)), pattern(&"a".repeat(3 * MIB))),
        (patterns(20), patterns(40_000)),
        (pattern("(a*)b\\1"), pattern("(a*)*(a*)*\\1\\2b")),
        (pattern("a{1000}"), pattern("((a{1000}){1000}){1000}")),
    ];
    for (number, (under, over)) in pairs.into_iter().enumerate() {
        assert!(filtered(under).await?.inspect_err(|status| println!("{status}")).is_ok(), "{number}");
        assert_eq!(
            filtered(over).await?.map_err(|status| status.code()),
            Err(tonic::Code::InvalidArgument),
            "{number}"
        );
    }
    ensure!(!table.get(Get::new("r")).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn scanners_and_quotas() -> Result<()> {
    let (server, table) = capped_server().await?;
    let rest = server.front_end("REST")?;
    let open = "PUT /t/scanner HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}".repeat(6000);
    let answers = exchange(&rest, format!("{open}GET / HTTP/1.0\r\n\r\n").as_bytes(), 0).await?;
    assert_eq!(["HTTP/1.1 201", "HTTP/1.1 503"].map(|status| answers.matches(status).count()), [2000, 4000]);

    let open = b"\x80\x01\0\x01\0\0\0\x0bscannerOpen\0\0\0\x01\x0b\0\x01\0\0\0\x01t\0".repeat(20_000);
    let answers = exchange(&server.front_end("Thrift 1")?, &[&open[..], &[0xFF; 8]].concat(), 0).await?;
    assert_eq!(answers.matches("scannerOpen\0\0\0\x01\x08").count(), 10_000);

    let (subject, rate) = (QuotaSubject::Table(table.name().clone()), Rate::new(20, Duration::from_secs(86_400)).ok());
    let client = Client::connect(server.address()).await?;
    client.admin().execute(AdminCommand::SetQuota { subject, measure: Measure::Requests, rate }).await?;
    for number in 0..400 {
        assert_eq!(http_get(&rest, "/t/r/f:q").await?.0, if number < 20 { 200 } else { 429 });
    }
    let refusal = plain::call(server.address(), "Get", vec![plain::field(1, "r")]).await?.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::ResourceExhausted);
    assert_eq!(table.get(Get::new("r")).await.unwrap_err().kind(), Busy, "the wait is past its timeout");
    assert!(
        exchange(&rest, b"GET /t/r/f:q HTTP/1.0\r\n\r\n", 0).await?.contains("Retry-After: 4"),
        "a twentieth of a day"
    );
    server.create_table("other").await?.get(Get::new("r")).await?;
    Ok(())
}

#[tokio::test]
async fn idle_and_slow_connections() -> Result<()> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let (server, table) = capped_server().await?;
    let (rest, half_a_call) =
        (server.front_end("REST")?, &b"\x80\x01\0\x01\0\0\0\x03get\0\0\0\x01\x0b\0\x01\x03\0\0\0"[..]);
    let half_a_body =
        &b"PUT /t/r/f:q HTTP/1.1\r\nContent-Type: application/octet-stream\r\nContent-Length: 9000000\r\n\r\nx"[..];
    let ports = [
        (server.address().to_owned(), [HBASE_RPC, b"\x03\0\0\0x"].concat()),
        (server.http_address().to_owned(), half_a_body.into()),
        (rest.clone(), half_a_body.into()),
        (server.front_end("Thrift 1")?, half_a_call.into()),
        (server.front_end("Thrift 2")?, half_a_call.into()),
        (server.front_end("ZooKeeper")?, b"\0\0\0\x2c\0".into()),
    ];
    let (mut idle, mut slow) = (Vec::new(), Vec::new());
    for (address, opening) in ports.iter().flat_map(|port| [port; 500]) {
        idle.push(TcpStream::connect(address).await?);
        slow.push(TcpStream::connect(address).await?);
        slow.last_mut().expect("one").write_all(opening).await?;
    }
    for _ in 0..500 {
        idle.push(TcpStream::connect(server.address()).await?);
        idle.last_mut().expect("one").write_all(HTTP_2).await?;
    }

    server.client().await?.table(table.name().clone()).mutate(Mutation::new("big").put("f", "q", vec![1; MIB])).await?;
    assert_eq!((http_get(&rest, "/t/r/f:q").await?.0, server.http_get("/").await?.0), (200, 200));
    for name in ["Thrift 1", "Thrift 2"] {
        let call = b"\x80\x01\0\x01\0\0\0\x0cgetClusterId\0\0\0\x01\0\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF";
        assert!(exchange(&server.front_end(name)?, call, 0).await?.contains("\x02\0\0\0\x0cgetClusterId"));
    }
    let mut tour = staffa_e2e::java("2.6", "Tour")?;
    assert_eq!(staffa_e2e::run(tour.arg(server.front_end("ZooKeeper")?), "").await?.success()?, "ok\n");
    for mut stalled in slow {
        let _closed_or_reset = timeout(PATIENCE, stalled.read_to_end(&mut Vec::new())).await?;
    }
    drop(idle);

    let (thrift, mut held) = (server.front_end("Thrift 2")?, Vec::new());
    for _ in 0..10_500 {
        held.push(TcpStream::connect(&thrift).await?);
    }
    assert_eq!(timeout(PATIENCE, held[10_499].read(&mut [0])).await??, 0);
    ensure!(!table.get(Get::new("r")).await?.is_empty());
    Ok(())
}
