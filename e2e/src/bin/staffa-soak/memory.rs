//! Loads and reads back far more than the memory budget.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use fastrand::Rng;
use futures::future::try_join_all;
use staffa_client::{Get, Mutation, Row, Scan, Table};
use staffa_e2e::Server;

use crate::timed;

const BUDGET: &str = "256MiB";
const MAX_RESIDENT_MIB: u64 = 400;
const FIELDS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];
const FIELD_BYTES: usize = 100;
const ROW_BYTES: usize = FIELDS.len() * FIELD_BYTES;
const WRITERS: u64 = 4;
const SINGLE_READS: u64 = 10_000;

pub async fn run(bytes: u64) -> Result<()> {
    let rows = bytes.div_ceil(ROW_BYTES as u64);
    let server = Server::builder().args(["--memory", BUDGET]).start().await?;
    let name = server.create_table("big").await?.name().clone();
    // Writers are meant to wait while flushes and compactions catch up.
    let table = server.client().await?.with_timeout(Duration::from_secs(300)).table(name);

    let writers = (0..WRITERS).map(|writer| write(&table, (writer..rows).step_by(WRITERS as usize)));
    timed(&format!("load {rows} rows of {ROW_BYTES} bytes"), try_join_all(writers)).await?;
    timed("scan and compare them all", scan(&table, rows)).await?;
    timed(&format!("get {} of them", SINGLE_READS.min(rows)), get(&table, rows)).await?;

    let peak_mib = server.usage()?.peak_resident_bytes >> 20;
    println!(
        "  peak resident memory: {peak_mib} MiB, with a budget of {BUDGET}; it must be under {MAX_RESIDENT_MIB} MiB"
    );
    ensure!(peak_mib < MAX_RESIDENT_MIB, "the server took too much memory");
    server.discard();
    Ok(())
}

async fn write(table: &Table, numbers: impl Iterator<Item = u64>) -> Result<()> {
    let mut writer = table.writer();
    for number in numbers {
        let mut values = values(number);
        let put = |row: Mutation, field| row.put("f", field, values.split_to(FIELD_BYTES));
        writer.write(FIELDS.into_iter().fold(Mutation::new(key(number)), put), ()).await?;
    }
    Ok(writer.flush().await?)
}

async fn scan(table: &Table, rows: u64) -> Result<()> {
    let (mut scanner, mut count, mut last_key) = (table.scan(Scan::all()), 0, Vec::new());
    while let Some(row) = scanner.next().await? {
        let number = u64::from_le_bytes(row.key().try_into().context("a key was never written")?);
        ensure!(number < rows && *row.key() > *last_key, "row {number} is out of place");
        compare(number, &row)?;
        (count, last_key) = (count + 1, row.key().to_vec());
    }
    ensure!(count == rows, "only {count} rows came back");
    Ok(())
}

async fn get(table: &Table, rows: u64) -> Result<()> {
    for _ in 0..SINGLE_READS.min(rows) {
        let number = fastrand::u64(..rows);
        compare(number, &table.get(Get::new(key(number))).await?)?;
    }
    Ok(())
}

fn compare(number: u64, row: &Row) -> Result<()> {
    let values = values(number);
    let written = FIELDS.map(str::as_bytes).into_iter().zip(values.chunks(FIELD_BYTES));
    ensure!(row.cells().map(|cell| (cell.qualifier, cell.value)).eq(written), "row {number} is {row:?}");
    Ok(())
}

/// The low byte comes first, so that every flush spans the key space and compactions have real work.
fn key(number: u64) -> Vec<u8> {
    number.to_le_bytes().into()
}

/// Bytes that do not compress.
fn values(number: u64) -> Bytes {
    let mut values = vec![0; ROW_BYTES];
    Rng::with_seed(number).fill(&mut values);
    values.into()
}
