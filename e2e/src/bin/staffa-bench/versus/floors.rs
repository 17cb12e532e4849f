//! What the work costs with no database around it: RocksDB for the engine, and an echo server for the socket.

use std::ops::RangeInclusive;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use staffa_e2e::{Process, Usage, run_within};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;

/// Each piece of work, with the CPU microseconds of an operation.
type Figures = Vec<(&'static str, f64)>;

const REQUEST_BYTES: usize = 128;
/// As large as the pages that HBase's client asks for.
const PAGE_BYTES: u32 = 2 << 20;
/// What HBase's RPC sends for a row of YCSB's, one of the scanned table's, and its first key.
const YCSB_ROW_BYTES: u32 = 1540;
const SCANNED_ROW_BYTES: u32 = 290;
const FIRST_KEY_BYTES: u32 = 43;
const PATIENCE: Duration = Duration::from_secs(3600);

/// `db_bench`, with a value of 1,000 bytes for a row. Its writes are synced, and its CPU includes making the requests.
pub async fn rocksdb(rows: u64, threads: u16, seconds: u32) -> Result<Figures> {
    let (data, mut figures) = (TempDir::with_prefix("rocksdb-")?, Vec::new());
    let shared = format!(
        "--num={rows} --key_size=23 --value_size=1000 --compression_type=lz4 --compression_ratio=1 --sync=1 \
         --bloom_bits=10 --cache_size=805306368 --block_size=16384"
    );
    let timed = format!("--use_existing_db=1 --threads={threads} --duration={seconds}");
    for (work, flags) in [
        ("Load", "--benchmarks=filluniquerandom --batch_size=100".into()),
        ("A", format!("--benchmarks=readrandomwriterandom --readwritepercent=50 {timed}")),
        ("B", format!("--benchmarks=readrandomwriterandom --readwritepercent=95 {timed}")),
        ("C", format!("--benchmarks=readrandom {timed}")),
        ("E", format!("--benchmarks=seekrandom --seek_nexts=50 {timed}")),
    ] {
        let (before, mut db_bench) = (Usage::cpu_of_ended_children()?, Command::new("db_bench"));
        db_bench.args(shared.split(' ').chain(flags.split(' '))).arg(format!("--db={}", data.path().display()));
        let output = run_within(PATIENCE, &mut db_bench, "").await.context("it needs Debian's rocksdb-tools")?;
        let printed = output.success()?;
        let operations = printed.split_once(" operations;").and_then(|(before, _)| before.rsplit(' ').next());
        let operations: f64 = operations.with_context(|| format!("no count is in: {printed}"))?.parse()?;
        figures.push((work, (Usage::cpu_of_ended_children()? - before).as_secs_f64() * 1e6 / operations));
    }
    Ok(figures)
}

/// Each connection has one request at a time, so each answer is a write of its own.
pub async fn echo(threads: u16, seconds: u32) -> Result<Figures> {
    let log = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(std::env::current_exe()?);
    let mut server = Process::spawn(command.arg("echo-server").stdin(Stdio::null()).stdout(log.reopen()?))?;
    let (address, mut figures) = (server.wait_for_text(log.path(), "\n").await?, Vec::new());
    let page = |row_bytes| (1, row_bytes, PAGE_BYTES / row_bytes..=PAGE_BYTES / row_bytes, true);
    for (work, (connections, row_bytes, rows, is_by_row)) in [
        ("C", (threads, YCSB_ROW_BYTES, 1..=1, false)),
        ("E", (threads, YCSB_ROW_BYTES, 1..=100, false)),
        ("Full scan", page(SCANNED_ROW_BYTES)),
        ("Count", page(FIRST_KEY_BYTES)),
    ] {
        let (before, until) = (Usage::of(server.pid())?.cpu, Instant::now() + Duration::from_secs(seconds.into()));
        let clients = (0..connections).map(|_| ask_until(address.trim(), until, row_bytes, rows.clone()));
        let answers: u64 = try_join_all(clients).await?.into_iter().sum();
        let operations = answers * if is_by_row { u64::from(*rows.start()) } else { 1 };
        figures.push((work, (Usage::of(server.pid())?.cpu - before).as_secs_f64() * 1e6 / operations as f64));
    }
    Ok(figures)
}

/// Returns how many answers it got.
async fn ask_until(address: &str, until: Instant, row_bytes: u32, rows: RangeInclusive<u32>) -> Result<u64> {
    let (mut stream, mut request, mut answers) = (TcpStream::connect(address).await?, [0; REQUEST_BYTES], 0);
    let mut answer = vec![0; (row_bytes * rows.end()) as usize];
    stream.set_nodelay(true)?;
    while Instant::now() < until {
        let bytes = row_bytes * fastrand::u32(rows.clone());
        request[..4].copy_from_slice(&bytes.to_be_bytes());
        stream.write_all(&request).await?;
        stream.read_exact(&mut answer[..bytes as usize]).await?;
        answers += 1;
    }
    Ok(answers)
}

/// Prints its address, and answers each request with as many bytes as that begins by asking for.
pub async fn serve_echo() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    loop {
        let (mut stream, mut request) = (listener.accept().await?.0, [0; REQUEST_BYTES]);
        stream.set_nodelay(true)?;
        tokio::spawn(async move {
            let mut answer = Vec::new();
            while stream.read_exact(&mut request).await.is_ok() {
                let bytes =
                    PAGE_BYTES.min(u32::from_be_bytes([request[0], request[1], request[2], request[3]])) as usize;
                answer.resize(answer.len().max(bytes), 1);
                stream.write_all(&answer[..bytes]).await?;
            }
            std::io::Result::Ok(())
        });
    }
}
