//! Loads very many small rows into one server, and compares its costs at a tenth of them and at all.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_client::{AdminCommand, Get, Scan, Table, TableName, TableSchema};
use staffa_e2e::Server;
use staffa_hbase::cells::{CODEC_WITH_TAGS, CellWriter, Codec};
use staffa_hbase::{names, wire};
use staffa_hbase_client::Connection;
use staffa_model::{Cell, CellKind, RowBuilder};
use tokio::time::{Instant, sleep};

use crate::timed;

const BUDGET_MIB: u64 = 2048;
const MAX_GROWTH: f64 = 1.5;
const SOURCES: u64 = 1024;
const WRITERS: usize = 4;
const BATCH_ROWS: u64 = 2000;
/// This many rows are only in the WAL when the server is killed.
const UNFLUSHED_ROWS: u64 = 250_000;
const READERS: usize = 32;
/// The first half of them warms the caches.
const READS: u64 = 600_000;
/// Few of them share a block.
const UNCACHED_READS: u64 = 40_000;
const PATIENCE: Duration = Duration::from_secs(300);

struct Costs {
    write_micros: f64,
    read_micros: ReadMicros,
    restart: Duration,
    peak_mib: u64,
}

/// The kernel's cache lies outside the budget, and can hold all of the smaller table and little of the larger.
struct ReadMicros {
    /// With whatever the kernel keeps. It depends on the machine's memory, so it has no limit.
    as_found: f64,
    from_disk: f64,
    from_kernel: f64,
}

pub async fn run(rows: u64) -> Result<()> {
    let mut server = Server::builder().args(["--memory".into(), format!("{BUDGET_MIB}MiB")]).start().await?;
    let name: TableName = "many".parse()?;
    let schema = TableSchema::new(name.clone()).with_family("f", &[("DATA_BLOCK_ENCODING", "FAST_DIFF")])?;
    server.client().await?.admin().create_table(schema).await?;
    let small = grow(&mut server, &name, 0..rows / 10).await?;
    let large = grow(&mut server, &name, rows / 10..rows).await?;
    server.discard();

    let writes = large.write_micros / small.write_micros;
    let growth = |of: fn(&ReadMicros) -> f64| of(&large.read_micros) / of(&small.read_micros);
    let (as_found, from_disk, from_kernel) =
        (growth(|read| read.as_found), growth(|read| read.from_disk), growth(|read| read.from_kernel));
    let restart = large.restart.as_secs_f64() / small.restart.as_secs_f64();
    println!("  a write's CPU grew {writes:.2} times, and a restart's time {restart:.2}");
    println!(
        "  a read's CPU grew {as_found:.2} times: {from_kernel:.2} from the kernel's cache, {from_disk:.2} from disk"
    );
    ensure!(small.peak_mib.max(large.peak_mib) <= BUDGET_MIB, "the server took more than {BUDGET_MIB} MiB");
    ensure!(
        writes.max(from_kernel).max(from_disk).max(restart) < MAX_GROWTH,
        "one of them grew {MAX_GROWTH} times or more"
    );
    Ok(())
}

async fn grow(server: &mut Server, name: &TableName, added: Range<u64>) -> Result<Costs> {
    let (client, rows) = (server.client().await?.with_timeout(PATIENCE), added.end);
    let (flushed, before) = (added.start..rows - UNFLUSHED_ROWS, server.usage()?.cpu);
    timed(&format!("load up to {rows} rows"), load(server, name, flushed.clone())).await?;
    client.admin().execute(AdminCommand::Flush { table: name.clone() }).await?;
    server.until_compacted().await?;
    let write_micros = (server.usage()?.cpu - before).as_secs_f64() * 1e6 / (flushed.end - flushed.start) as f64;

    let read_micros = measure_reads(server, &client.table(name.clone()), flushed.end).await?;

    load(server, name, flushed.end..rows).await?;
    let peak_mib = server.usage()?.peak_resident_bytes >> 20;
    server.kill().await?;
    let started = Instant::now();
    server.restart().await?;
    let client = server.client().await?.with_timeout(PATIENCE);
    let table = client.table(name.clone());
    read(&table, rows - SOURCES..rows, true).await?;
    let restart = started.elapsed();

    let regions = client.admin().list_regions(name).await?;
    let counts = try_join_all(regions.iter().map(|at| table.count(Scan::new(at.region.range.clone()))));
    let count: u64 = timed("count them", counts).await?.into_iter().sum();
    ensure!(count == rows, "{count} rows were counted, not {rows}");
    let loads = client.admin().cluster_status().await?.servers.into_iter().flat_map(|server| server.regions);
    let (files, bytes) = loads.fold((0, 0), |(files, bytes), load| (files + load.files, bytes + load.file_bytes));
    let peak_mib = peak_mib.max(server.usage()?.peak_resident_bytes >> 20);
    println!(
        "  {rows} rows, {} MB in {files} files and {} regions: {write_micros:.2} µs of CPU a write, \
         {peak_mib} MiB at most, and {restart:.2?} from a kill -9 to reading the last rows",
        bytes / 1_000_000,
        regions.len()
    );
    Ok(Costs { write_micros, read_micros, restart, peak_mib })
}

/// A source, and its count of rows. So every flush spans the keys, and compactions have real work.
fn key(number: u64) -> [u8; 8] {
    (((number % SOURCES) << 54) | (number / SOURCES)).to_be_bytes()
}

fn value(number: u64) -> [u8; 8] {
    Rng::with_seed(number).u64(..).to_be_bytes()
}

async fn measure_reads(server: &Server, table: &Table, rows: u64) -> Result<ReadMicros> {
    let micros = async |seeds: Range<u64>, cache_blocks| {
        let (before, count) = (server.usage()?.cpu, seeds.end - seeds.start);
        read(table, seeds.map(|seed| Rng::with_seed(seed).u64(..rows)), cache_blocks).await?;
        anyhow::Ok((server.usage()?.cpu - before).as_secs_f64() * 1e6 / count as f64)
    };
    micros(0..READS / 2, true).await?;
    let as_found = micros(READS / 2..READS, true).await?;
    // Reads pay for compactions, which would add to what follows.
    server.until_compacted().await?;
    // These cache indexes and filters but no data, so each pass after the first misses the same blocks.
    let same_rows = || micros(READS..READS + UNCACHED_READS, false);
    same_rows().await?;
    server.evict_files()?;
    let (from_disk, from_kernel) = (same_rows().await?, same_rows().await?);
    println!(
        "  a read takes {as_found:.1} µs of CPU: {from_kernel:.1} from the kernel's cache, {from_disk:.1} from disk"
    );
    Ok(ReadMicros { as_found, from_disk, from_kernel })
}

async fn read(table: &Table, numbers: impl Iterator<Item = u64>, cache_blocks: bool) -> Result<()> {
    let check = async |number| {
        let mut get = Get::new(key(number).to_vec());
        get.select.cache_blocks = cache_blocks;
        ensure!(table.get(get).await?.value("f", "q") == Some(&value(number)), "row {number} is missing or wrong");
        Ok(())
    };
    stream::iter(numbers).map(Ok).try_for_each_concurrent(READERS, &check).await
}

/// By HBase's RPC, whose puts store no nonce. A nonce would be larger than its row.
async fn load(server: &Server, name: &TableName, numbers: Range<u64>) -> Result<()> {
    let regions = server.client().await?.admin().list_regions(name).await?;
    // A standalone server takes a row whichever of its table's regions is named.
    let name = names::region_name(&regions.first().context("the table has no region")?.region);
    let region = wire::RegionName { form: wire::region_name::Form::Full.into(), name };
    let next = AtomicU64::new(numbers.start);
    let write = async || {
        let mut connection = Connection::open(server.address(), "soak", "ClientService", Some(CODEC_WITH_TAGS)).await?;
        let whole_batch = puts(&region, BATCH_ROWS);
        loop {
            let first = next.fetch_add(BATCH_ROWS, Ordering::Relaxed);
            match numbers.end.saturating_sub(first) {
                0 => return anyhow::Ok(()),
                BATCH_ROWS.. => send(&mut connection, &whole_batch, &cells(first..first + BATCH_ROWS)?).await?,
                rows => send(&mut connection, &puts(&region, rows), &cells(first..numbers.end)?).await?,
            }
        }
    };
    try_join_all((0..WRITERS).map(|_| write())).await.map(drop)
}

fn puts(region: &wire::RegionName, rows: u64) -> wire::MultiCall {
    let put =
        wire::Mutation { kind: Some(wire::mutation::Kind::Put.into()), cell_count: Some(1), ..Default::default() };
    let action = |index| wire::Action { index: Some(index), mutation: Some(put.clone()), ..Default::default() };
    let actions = (0..rows as u32).map(action).collect();
    let regions = vec![wire::RegionActions { region: region.clone(), actions, ..Default::default() }];
    wire::MultiCall { regions, ..Default::default() }
}

fn cells(numbers: Range<u64>) -> Result<Vec<u8>> {
    let (mut block, mut row) = (CellWriter::new(Codec::KeyValue), RowBuilder::default());
    for number in numbers {
        let (timestamp, kind, value) = (i64::MAX, CellKind::Put, &value(number));
        row.start(&key(number));
        row.push(Cell { family: b"f", qualifier: b"q", timestamp, kind, ttl_ms: None, value });
        block.put(&row.take(false))?;
    }
    Ok(block.finish())
}

/// A put that is sent again only adds a version.
async fn send(connection: &mut Connection, puts: &wire::MultiCall, cells: &[u8]) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let answer: wire::MultiAnswer = connection.call("Multi", puts, cells, PATIENCE).await?;
        let [region] = &answer.regions[..] else { anyhow::bail!("a batch was answered for other regions") };
        let failures = region.results.iter().map(|result| &result.thrown).chain([&region.thrown]);
        let Some(failure) = failures.flatten().next() else { return Ok(()) };
        ensure!(Instant::now() < deadline, "a batch keeps failing: {failure:?}");
        sleep(Duration::from_millis(50)).await;
    }
}
