//! Writers that remember what they were told, and checks of the database against that.

mod crash;
mod ledger;
mod traffic;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use staffa_client::{AdminCommand, Client, Get, Mutation, Printable, Scan, Table, TableSchema};
use tokio::time::{Instant, sleep};

pub use crash::crash_rounds;
use ledger::{Breach, FAMILIES, Ledger};
pub use traffic::Traffic;

const ROW_WRITERS: u32 = 8;
const ROWS_PER_WRITER: u32 = 2000;
const MAX_BATCH_ROWS: u32 = 20;
const COUNTER_WRITERS: u32 = 4;
/// This many acknowledged row writes count as progress.
const MIN_WRITES: u64 = 200;

/// What was acknowledged.
#[derive(Debug)]
pub struct Totals {
    pub writes: u64,
    pub increments: i64,
}

#[derive(Default)]
struct Trial {
    ledger: Ledger,
    writes: AtomicU64,
    increments: AtomicI64,
    is_over: AtomicBool,
    /// Between one writer's writes.
    rest: Duration,
    longest_write_micros: AtomicU64,
}

impl Trial {
    async fn create(client: &Client) -> Result<Self> {
        for (name, split_keys) in [("rows", &["0500", "1000", "1500"][..]), ("counters", &[])] {
            let schema =
                TableSchema::new(name.parse()?).with_family(FAMILIES[0], &[])?.with_family(FAMILIES[1], &[])?;
            let split_keys = split_keys.iter().map(|&key| key.into()).collect();
            client.admin().execute(AdminCommand::CreateTable { schema, split_keys }).await?;
        }
        Ok(Self::default())
    }

    async fn progress(&self) {
        let (writes, increments) = (self.writes.load(Relaxed), self.increments.load(Relaxed));
        // Each writer's last answer may have been on its way already.
        while self.writes.load(Relaxed) < writes + MIN_WRITES
            || self.increments.load(Relaxed) <= increments + i64::from(COUNTER_WRITERS)
        {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn write_rows(self: Arc<Self>, client: Client, writer: u32) -> Result<()> {
        let (table, mut random) = (rows(&client)?, Rng::new());
        while !self.is_over.load(Relaxed) {
            // Evenly spaced rows are all different, and a batch of them spans the regions.
            let (first, count) = (random.u32(..ROWS_PER_WRITER), if random.bool() { 1 } else { MAX_BATCH_ROWS });
            let rows = (0..count).map(|index| (first + index * (ROWS_PER_WRITER / count)) % ROWS_PER_WRITER);
            let mut content = || (random.u8(..10) > 0).then(|| random.u64(..));
            let writes: Vec<_> = rows.map(|row| (format!("{row:04}-{writer}"), content())).collect();
            let mutations: Vec<_> = writes.iter().map(|(row, content)| self.ledger.begin(row, *content)).collect();
            let sent = Instant::now();
            let outcomes = match <[Mutation; 1]>::try_from(mutations) {
                Ok([only]) => vec![table.mutate(only).await],
                Err(batch) => table.batch(batch).await?,
            };
            for ((row, content), outcome) in writes.iter().zip(outcomes) {
                outcome?;
                self.ledger.acknowledge(row, *content);
                self.writes.fetch_add(1, Relaxed);
            }
            self.rest_after_write(sent).await;
        }
        Ok(())
    }

    async fn count(self: Arc<Self>, client: Client) -> Result<()> {
        let table = counters(&client)?;
        while !self.is_over.load(Relaxed) {
            let sent = Instant::now();
            table.mutate(increment(1)).await?;
            self.increments.fetch_add(1, Relaxed);
            self.rest_after_write(sent).await;
        }
        Ok(())
    }

    async fn rest_after_write(&self, sent: Instant) {
        self.longest_write_micros.fetch_max(sent.elapsed().as_micros() as u64, Relaxed);
        if !self.rest.is_zero() {
            sleep(self.rest).await;
        }
    }

    /// Scans slowly, so that faults come in mid-scan, and demands whole rows in order.
    async fn scan(self: Arc<Self>, client: Client) -> Result<()> {
        while !self.is_over.load(Relaxed) {
            let (mut scanner, mut last) = (rows(&client)?.scan(Scan::all()), Vec::new());
            while let Some(row) = scanner.next().await?.filter(|_| !self.is_over.load(Relaxed)) {
                let key = Printable(row.key());
                ensure!(row.key() > &last[..], "a scan gave row {key} after {}", Printable(&last));
                ensure!(ledger::number_of_whole(&row).is_some(), "a scan gave half of row {key}");
                last = row.key().to_vec();
                if fastrand::u8(..) == 0 {
                    sleep(Duration::from_millis(50)).await;
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn breaches(&self, client: &Client) -> Result<Vec<Breach>> {
        let mut breaches = self.ledger.check(&rows(client)?).await?;
        let row = counters(client)?.get(Get::new("counter")).await?;
        let found = row.cell(FAMILIES[0], "n").and_then(|cell| cell.counter()).unwrap_or(0);
        let acknowledged = self.increments.load(Relaxed);
        breaches.extend((found != acknowledged).then_some(Breach::WrongCounter { acknowledged, found }));
        Ok(breaches)
    }

    async fn check(&self, client: &Client) -> Result<()> {
        let breaches = self.breaches(client).await?;
        ensure!(breaches.is_empty(), "{} breaches: {:?}", breaches.len(), &breaches[..breaches.len().min(10)]);
        Ok(())
    }

    /// Damages the data behind the ledger's back, and demands that the check finds just that damage.
    async fn prove_the_checker(&self, client: &Client) -> Result<Totals> {
        let [(lost, number), (halved, _), ..] = &self.ledger.stored()[..] else { bail!("hardly anything was written") };
        rows(client)?.mutate(Mutation::new(lost.clone()).delete_row()).await?;
        rows(client)?.mutate(Mutation::new(halved.clone()).delete_family(FAMILIES[1])).await?;
        counters(client)?.mutate(increment(-1)).await?;
        let acknowledged = self.increments.load(Relaxed);
        let planted = [
            Breach::LostWrite { row: lost.clone(), acknowledged: Some(*number), found: None },
            Breach::HalfRow { row: halved.clone() },
            Breach::WrongCounter { acknowledged, found: acknowledged - 1 },
        ];
        let found = self.breaches(client).await?;
        ensure!(found == planted, "the checker found {found:?} where {planted:?} was planted");
        Ok(Totals { writes: self.writes.load(Relaxed), increments: acknowledged })
    }
}

fn rows(client: &Client) -> Result<Table> {
    Ok(client.table("rows".parse()?))
}

fn counters(client: &Client) -> Result<Table> {
    Ok(client.table("counters".parse()?))
}

fn increment(amount: i64) -> Mutation {
    Mutation::new("counter").increment(FAMILIES[0], "n", amount)
}
