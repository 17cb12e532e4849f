//! Writers that each send one durable write after another.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail};
use fastrand::Rng;
use staffa_client::{Mutation, Table};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

pub fn random_row(random: &mut Rng) -> Mutation {
    staffa_e2e::rows::row(random.u64(..))
}

pub struct Writers {
    tasks: JoinSet<Result<()>>,
    tallies: Arc<[Tally]>,
}

#[derive(Default)]
struct Tally {
    writes: AtomicU64,
    longest_micros: AtomicU64,
}

impl Writers {
    /// Each waits for `rest` between writes.
    pub fn start(table: &Table, count: usize, rest: Duration, next: fn(&mut Rng) -> Mutation) -> Self {
        let tallies: Arc<[Tally]> = (0..count).map(|_| Tally::default()).collect();
        let write = |writer: usize| {
            let (table, tallies, mut random) = (table.clone(), tallies.clone(), Rng::new());
            async move {
                loop {
                    let sent = Instant::now();
                    table.mutate(next(&mut random)).await?;
                    tallies[writer].longest_micros.fetch_max(sent.elapsed().as_micros() as u64, Relaxed);
                    tallies[writer].writes.fetch_add(1, Relaxed);
                    if !rest.is_zero() {
                        sleep(rest).await;
                    }
                }
            }
        };
        Self { tasks: (0..count).map(write).collect(), tallies }
    }

    /// Writes a second, over `time`.
    pub async fn rate(&mut self, time: Duration) -> Result<f64> {
        let (before, started) = (self.writes(), Instant::now());
        self.run_for(time).await?;
        Ok((self.writes() - before) as f64 / started.elapsed().as_secs_f64())
    }

    /// The longest that a write took, from the start of `event` until a second after it and every writer is back.
    pub async fn longest_pause(&mut self, event: impl Future<Output = Result<()>>) -> Result<Duration> {
        self.tallies.iter().for_each(|tally| tally.longest_micros.store(0, Relaxed));
        event.await?;
        self.run_for(Duration::from_secs(1)).await?;
        for writer in 0..self.tallies.len() {
            let writes = self.tallies[writer].writes.load(Relaxed);
            while self.tallies[writer].writes.load(Relaxed) == writes {
                self.run_for(Duration::from_millis(10)).await?;
            }
        }
        let longest = self.tallies.iter().map(|tally| tally.longest_micros.load(Relaxed)).max();
        Ok(Duration::from_micros(longest.unwrap_or_default()))
    }

    pub async fn run_for(&mut self, time: Duration) -> Result<()> {
        tokio::select! {
            Some(ended) = self.tasks.join_next() => bail!("a writer failed: {:?}", ended?),
            () = sleep(time) => Ok(()),
        }
    }

    fn writes(&self) -> u64 {
        self.tallies.iter().map(|tally| tally.writes.load(Relaxed)).sum()
    }
}
