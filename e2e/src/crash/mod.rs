//! `kill -9` under concurrent writers.
//!
//! Row writers die with the server, so whatever the crash left of their last writes is there to be seen. Counter
//! writers live on, and their client sends the last increment again to the next run, which must apply it once.

mod ledger;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use staffa_client::{AdminCommand, Client, Get, Mutation, Table, TableSchema};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::{Server, ServerBuilder};
use ledger::{Breach, FAMILIES, Ledger};

const ROW_WRITERS: u32 = 8;
const ROWS_PER_WRITER: u32 = 2000;
const MAX_BATCH_ROWS: u32 = 20;
const COUNTER_WRITERS: u32 = 4;
/// A round has at least this many acknowledged row writes, and then up to a second more.
const MIN_WRITES: u64 = 200;
/// Longer than any restart.
const TIMEOUT: Duration = Duration::from_secs(150);
/// Small files, so that flushes and compactions are often running at the kill.
const FLAGS: [&str; 4] = ["--flush-size", "256KiB", "--lease", "2s"];

/// What was acknowledged in all the rounds.
#[derive(Debug)]
pub struct CrashTotals {
    pub writes: u64,
    pub increments: i64,
}

struct Trial {
    rows: Table,
    counters: Table,
    ledger: Ledger,
    writes: AtomicU64,
    increments: AtomicI64,
    is_killed: AtomicBool,
}

/// Kills a server `rounds` times. Fails on a lost write, a half row or a wrong counter, or if it cannot see them.
pub async fn crash_rounds(builder: ServerBuilder, rounds: u32) -> Result<CrashTotals> {
    let mut server = builder.args(FLAGS).start().await?;
    let trial = Arc::new(Trial::new(&server.client().await?.with_timeout(TIMEOUT)).await?);
    for round in 1..=rounds {
        trial.round(&mut server).await.with_context(|| format!("round {round}"))?;
        let breaches = trial.check().await?;
        ensure!(
            breaches.is_empty(),
            "round {round}: {} breaches: {:?}",
            breaches.len(),
            &breaches[..breaches.len().min(10)]
        );
    }
    trial.prove_the_checker().await?;
    server.discard();
    Ok(CrashTotals { writes: trial.writes.load(Relaxed), increments: trial.increments.load(Relaxed) })
}

impl Trial {
    async fn new(client: &Client) -> Result<Self> {
        let create = async |name: &str, split_keys: &[&'static str]| {
            let schema =
                TableSchema::new(name.parse()?).with_family(FAMILIES[0], &[])?.with_family(FAMILIES[1], &[])?;
            let split_keys = split_keys.iter().map(|&key| key.into()).collect();
            client.admin().execute(AdminCommand::CreateTable { schema, split_keys }).await?;
            anyhow::Ok(client.table(name.parse()?))
        };
        let (rows, counters) = (create("rows", &["0500", "1000", "1500"]).await?, create("counters", &[]).await?);
        let (ledger, writes, increments, is_killed) = Default::default();
        Ok(Self { rows, counters, ledger, writes, increments, is_killed })
    }

    async fn round(self: &Arc<Self>, server: &mut Server) -> Result<()> {
        self.is_killed.store(false, Relaxed);
        let enough = self.writes.load(Relaxed) + MIN_WRITES;
        let mut row_writers: JoinSet<_> = (0..ROW_WRITERS).map(|writer| self.clone().write_rows(writer)).collect();
        let counter_writers: JoinSet<_> = (0..COUNTER_WRITERS).map(|_| self.clone().count()).collect();
        let under_way = async {
            while self.writes.load(Relaxed) < enough {
                sleep(Duration::from_millis(5)).await;
            }
            sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        };
        tokio::select! {
            Some(ended) = row_writers.join_next() => bail!("a writer failed before the kill: {:?}", ended?),
            () = under_way => {}
        }

        server.kill().await?;
        self.is_killed.store(true, Relaxed);
        row_writers.shutdown().await;
        server.restart_on_same_port().await?;
        counter_writers.join_all().await.into_iter().collect::<Result<()>>().context("an increment failed")
    }

    async fn write_rows(self: Arc<Self>, writer: u32) -> Result<()> {
        let mut random = Rng::new();
        loop {
            // Evenly spaced rows are all different, and a batch of them spans the regions.
            let (first, count) = (random.u32(..ROWS_PER_WRITER), if random.bool() { 1 } else { MAX_BATCH_ROWS });
            let rows = (0..count).map(|index| (first + index * (ROWS_PER_WRITER / count)) % ROWS_PER_WRITER);
            let mut content = || (random.u8(..10) > 0).then(|| random.u64(..));
            let writes: Vec<_> = rows.map(|row| (format!("{row:04}-{writer}"), content())).collect();
            let mutations: Vec<_> = writes.iter().map(|(row, content)| self.ledger.begin(row, *content)).collect();
            let outcomes = match <[Mutation; 1]>::try_from(mutations) {
                Ok([only]) => vec![self.rows.mutate(only).await],
                Err(batch) => self.rows.batch(batch).await?,
            };
            for ((row, content), outcome) in writes.iter().zip(outcomes) {
                outcome?;
                self.ledger.acknowledge(row, *content);
                self.writes.fetch_add(1, Relaxed);
            }
        }
    }

    async fn count(self: Arc<Self>) -> Result<()> {
        while !self.is_killed.load(Relaxed) {
            self.counters.mutate(increment(1)).await?;
            self.increments.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    async fn check(&self) -> Result<Vec<Breach>> {
        let mut breaches = self.ledger.check(&self.rows).await?;
        let row = self.counters.get(Get::new("counter")).await?;
        let found = row.cell(FAMILIES[0], "n").and_then(|cell| cell.counter()).unwrap_or(0);
        let acknowledged = self.increments.load(Relaxed);
        breaches.extend((found != acknowledged).then_some(Breach::WrongCounter { acknowledged, found }));
        Ok(breaches)
    }

    /// Damages the data behind the ledger's back, and demands that the check finds just that damage.
    async fn prove_the_checker(&self) -> Result<()> {
        let [(lost, number), (halved, _), ..] = &self.ledger.stored()[..] else { bail!("hardly anything was written") };
        self.rows.mutate(Mutation::new(lost.clone()).delete_row()).await?;
        self.rows.mutate(Mutation::new(halved.clone()).delete_family(FAMILIES[1])).await?;
        self.counters.mutate(increment(-1)).await?;
        let acknowledged = self.increments.load(Relaxed);
        let planted = [
            Breach::LostWrite { row: lost.clone(), acknowledged: Some(*number), found: None },
            Breach::HalfRow { row: halved.clone() },
            Breach::WrongCounter { acknowledged, found: acknowledged - 1 },
        ];
        let found = self.check().await?;
        ensure!(found == planted, "the checker found {found:?} where {planted:?} was planted");
        Ok(())
    }
}

fn increment(amount: i64) -> Mutation {
    Mutation::new("counter").increment(FAMILIES[0], "n", amount)
}
