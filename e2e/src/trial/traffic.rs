//! Writers and a reader that keep going through whatever a test does to a cluster, and may see no error.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use staffa_client::Client;
use tokio::task::JoinSet;

use super::{COUNTER_WRITERS, ROW_WRITERS, Totals, Trial};

/// Works on the tables `rows`, of four regions, and `counters`.
pub struct Traffic {
    trial: Arc<Trial>,
    clients: [Client; 2],
    tasks: JoinSet<Result<()>>,
}

impl Traffic {
    /// Creates the tables, and returns once writes are flowing. The clients take turns at the work.
    pub async fn start(clients: [Client; 2]) -> Result<Self> {
        Self::paced(clients, Duration::ZERO).await
    }

    /// As [`Self::start`], with a rest between each writer's writes.
    pub async fn paced(clients: [Client; 2], rest: Duration) -> Result<Self> {
        let trial = Arc::new(Trial { rest, ..Trial::create(&clients[0]).await? });
        let mut traffic = Self { trial, clients, tasks: JoinSet::new() };
        traffic.resume().await?;
        Ok(traffic)
    }

    /// Undoes [`Self::stop`].
    pub async fn resume(&mut self) -> Result<()> {
        let (trial, client) = (&self.trial, |number: u32| self.clients[number as usize % 2].clone());
        trial.is_over.store(false, Relaxed);
        for writer in 0..ROW_WRITERS {
            self.tasks.spawn(trial.clone().write_rows(client(writer), writer));
        }
        for writer in 0..COUNTER_WRITERS {
            self.tasks.spawn(trial.clone().count(client(writer)));
        }
        self.tasks.spawn(trial.clone().scan(client(0)));
        self.flows().await
    }

    /// The longest that a write has taken since the last call.
    pub fn take_longest_write(&self) -> Duration {
        Duration::from_micros(self.trial.longest_write_micros.swap(0, Relaxed))
    }

    /// Returns once more rows have been written and the counter has risen. Fails if any client has.
    pub async fn flows(&mut self) -> Result<()> {
        tokio::select! {
            biased;
            Some(ended) = self.tasks.join_next() => bail!("a client failed: {:?}", ended?),
            () = self.trial.progress() => Ok(()),
        }
    }

    /// Stops the clients, and fails if any has.
    pub async fn stop(&mut self) -> Result<()> {
        self.flows().await?;
        self.trial.is_over.store(true, Relaxed);
        std::mem::take(&mut self.tasks).join_all().await.into_iter().collect()
    }

    /// Fails on a lost write, a half row or a wrong counter. The clients must be stopped.
    pub async fn verify(&self, client: &Client) -> Result<()> {
        self.trial.check(client).await
    }

    /// As [`Self::verify`], and also fails if it cannot see planted damage.
    pub async fn check(self, client: &Client) -> Result<Totals> {
        self.verify(client).await?;
        self.trial.prove_the_checker(client).await
    }
}
