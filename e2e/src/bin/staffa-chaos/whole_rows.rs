//! Rows that are only ever rewritten or deleted whole, across families, and readers who demand to see them so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use fastrand::Rng;
use staffa_client::{Get, Mutation, Printable, Row, Scan, Table};

use crate::stage::{FAMILIES, Stage, answered};

pub const TABLE: &str = "rows";
const ROWS: u16 = 64;
const QUALIFIERS: [&str; 2] = ["a", "b"];

#[derive(Default)]
pub struct WholeRows {
    seen: AtomicU64,
}

fn draw_key(random: &mut Rng) -> String {
    format!("{:04x}-row", random.u16(..ROWS) * (u16::MAX / ROWS))
}

pub async fn rewrite(stage: Arc<Stage>, mut random: Rng) -> Result<()> {
    while stage.rest(random.u64(..150)).await {
        let (row, value) = (Mutation::new(draw_key(&mut random)), format!("{:016x}", random.u64(..)).repeat(20));
        let columns = FAMILIES.into_iter().flat_map(|family| QUALIFIERS.map(|qualifier| (family, qualifier)));
        let mutation = match random.u8(..10) {
            0 => row.delete_row(),
            _ => columns.fold(row, |row, (family, qualifier)| row.put(family, qualifier, value.clone())),
        };
        answered(stage.table(TABLE, &mut random)?.mutate(mutation).await)?;
    }
    Ok(())
}

impl WholeRows {
    pub async fn watch(self: Arc<Self>, stage: Arc<Stage>, mut random: Rng) -> Result<()> {
        while stage.rest(30).await {
            let table = stage.table(TABLE, &mut random)?;
            let rows = match random.u8(..8) {
                0 => table.scan(Scan::all()).collect().await,
                _ => table.get(Get::new(draw_key(&mut random))).await.map(|row| vec![row]),
            };
            self.inspect(&answered(rows)?.unwrap_or_default())?;
        }
        Ok(())
    }

    fn inspect(&self, rows: &[Row]) -> Result<()> {
        for row in rows.iter().filter(|row| !row.is_empty()) {
            let values: Vec<_> = row.cells().map(|cell| cell.value).collect();
            let is_whole = values == vec![values[0]; FAMILIES.len() * QUALIFIERS.len()];
            ensure!(is_whole, "row {} is torn: {row:?}", Printable(row.key()));
            self.seen.fetch_add(1, Relaxed);
        }
        ensure!(rows.is_sorted_by(|one, next| one.key() < next.key()), "a scan repeats a row, or is out of order");
        Ok(())
    }

    pub async fn check(&self, table: &Table) -> Result<String> {
        self.inspect(&table.scan(Scan::all()).collect().await?)?;
        ensure!(self.seen.load(Relaxed) > 0, "no row was ever read");
        Ok(format!("{} whole rows read", self.seen.load(Relaxed)))
    }

    pub async fn plant_fault(&self, table: &Table) -> Result<&'static str> {
        table.mutate(Mutation::new(draw_key(&mut Rng::with_seed(0))).put(FAMILIES[1], QUALIFIERS[0], "other")).await?;
        Ok("is torn")
    }
}
