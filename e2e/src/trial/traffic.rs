//! Writers and a reader that keep going through whatever a test does to a cluster, and may see no error.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use staffa_client::Client;
use tokio::task::JoinSet;

use super::{COUNTER_WRITERS, ROW_WRITERS, Totals, Trial};

/// Works on the tables `rows`, of four regions, and `counters`.
pub struct Traffic {
    trial: Arc<Trial>,
    clients: JoinSet<Result<()>>,
}

impl Traffic {
    /// Creates the tables, and returns once writes are flowing. The clients take turns at the work.
    pub async fn start(clients: [Client; 2]) -> Result<Self> {
        let trial = Arc::new(Trial::create(&clients[0]).await?);
        let client = |number: u32| clients[number as usize % 2].clone();
        let mut clients = JoinSet::new();
        for writer in 0..ROW_WRITERS {
            clients.spawn(trial.clone().write_rows(client(writer), writer));
        }
        for writer in 0..COUNTER_WRITERS {
            clients.spawn(trial.clone().count(client(writer)));
        }
        clients.spawn(trial.clone().scan(client(0)));
        let mut traffic = Self { trial, clients };
        traffic.flows().await?;
        Ok(traffic)
    }

    /// Returns once more rows have been written and the counter has risen. Fails if any client has.
    pub async fn flows(&mut self) -> Result<()> {
        tokio::select! {
            biased;
            Some(ended) = self.clients.join_next() => bail!("a client failed: {:?}", ended?),
            () = self.trial.progress() => Ok(()),
        }
    }

    /// Stops the clients, and fails if any has.
    pub async fn stop(&mut self) -> Result<()> {
        self.flows().await?;
        self.trial.is_over.store(true, Relaxed);
        std::mem::take(&mut self.clients).join_all().await.into_iter().collect()
    }

    /// Fails on a lost write, a half row or a wrong counter, or if it cannot see planted ones.
    pub async fn check(self, client: &Client) -> Result<Totals> {
        self.trial.check(client).await?;
        self.trial.prove_the_checker(client).await
    }
}
