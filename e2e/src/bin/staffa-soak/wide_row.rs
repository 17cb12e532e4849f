//! A row of very many columns, and a row with the longest key.

use anyhow::{Result, ensure};
use staffa_client::{AdminCommand, Get, Mutation, Scan, Table};
use staffa_e2e::Server;
use staffa_model::MAX_ROW_KEY_BYTES;

use crate::timed;

const PIECE_COLUMNS: u32 = 10_000;
const SINGLE_READS: usize = 1000;

pub async fn run(columns: u32) -> Result<()> {
    let mut server = Server::start().await?;
    let table = server.create_table("wide").await?;
    timed(&format!("write {columns} columns"), write(&table, columns)).await?;
    table.mutate(Mutation::new(long_key()).put("f", "q", "long")).await?;
    read(&table, columns, "as written").await?;

    server.kill().await?;
    timed("restart after a kill -9", server.restart()).await?;
    let client = server.client().await?;
    client.admin().execute(AdminCommand::Flush { table: table.name().clone() }).await?;
    read(&client.table(table.name().clone()), columns, "from files").await?;
    server.discard();
    Ok(())
}

async fn write(table: &Table, columns: u32) -> Result<()> {
    for first in (0..columns).step_by(PIECE_COLUMNS as usize) {
        let piece = first..first.saturating_add(PIECE_COLUMNS).min(columns);
        table
            .mutate(piece.fold(Mutation::new("wide"), |row, column| row.put("f", name(column), value(column))))
            .await?;
    }
    Ok(())
}

async fn read(table: &Table, columns: u32, place: &str) -> Result<()> {
    timed(&format!("page through them, {place}"), page(table, columns)).await?;
    timed(&format!("read {SINGLE_READS} single columns, {place}"), read_singly(table, columns)).await?;
    let row = table.get(Get::new(long_key())).await?;
    ensure!(row.key() == long_key() && row.value("f", "q") == Some(b"long"), "the longest key did not come back");
    println!("  a key of {MAX_ROW_KEY_BYTES} bytes came back, {place}");
    Ok(())
}

async fn page(table: &Table, columns: u32) -> Result<()> {
    let (mut pieces, mut next) = (table.scan(Scan::prefix("wide").batch(PIECE_COLUMNS)), 0);
    while let Some(piece) = pieces.next().await? {
        ensure!(piece.len() <= PIECE_COLUMNS as usize, "a piece has {} cells", piece.len());
        for cell in piece.cells() {
            let is_next = cell.qualifier == name(next).as_bytes() && cell.value == value(next).as_bytes();
            ensure!(is_next, "column {next} is {cell:?}");
            next += 1;
        }
    }
    ensure!(next == columns, "the row has {next} columns");
    Ok(())
}

async fn read_singly(table: &Table, columns: u32) -> Result<()> {
    let anywhere = std::iter::repeat_with(|| fastrand::u32(..columns));
    for column in [0, columns - 1].into_iter().chain(anywhere).take(SINGLE_READS) {
        let row = table.get(Get::new("wide").column("f", name(column))).await?;
        let is_right = row.len() == 1 && row.value("f", name(column)) == Some(value(column).as_bytes());
        ensure!(is_right, "column {column} is {row:?}");
    }
    Ok(())
}

fn name(column: u32) -> String {
    format!("c{column:010}")
}

fn value(column: u32) -> String {
    format!("value {column}")
}

fn long_key() -> Vec<u8> {
    (0..=u8::MAX).cycle().take(MAX_ROW_KEY_BYTES).collect()
}
