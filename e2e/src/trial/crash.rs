//! `kill -9` of a standalone server under concurrent writers.
//!
//! Row writers die with the server, so whatever the crash left of their last writes is there to be seen. Counter
//! writers live on, and their client sends the last increment again to the next run, which must apply it once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use staffa_client::Client;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{COUNTER_WRITERS, ROW_WRITERS, Totals, Trial};
use crate::{Server, ServerBuilder};

/// Longer than any restart.
const TIMEOUT: Duration = Duration::from_secs(150);
/// Small files, so that flushes and compactions are often running at the kill.
const FLAGS: [&str; 4] = ["--flush-size", "256KiB", "--lease", "2s"];

/// Kills a server `rounds` times. Fails on a lost write, a half row or a wrong counter, or if it cannot see them.
pub async fn crash_rounds(builder: ServerBuilder, rounds: u32) -> Result<Totals> {
    let mut server = builder.args(FLAGS).start().await?;
    let client = server.client().await?.with_timeout(TIMEOUT);
    let trial = Arc::new(Trial::create(&client).await?);
    for number in 1..=rounds {
        round(&trial, &mut server, &client).await.with_context(|| format!("round {number}"))?;
    }
    let totals = trial.prove_the_checker(&client).await?;
    server.discard();
    Ok(totals)
}

async fn round(trial: &Arc<Trial>, server: &mut Server, client: &Client) -> Result<()> {
    trial.is_over.store(false, Relaxed);
    let mut row_writers: JoinSet<_> =
        (0..ROW_WRITERS).map(|writer| trial.clone().write_rows(client.clone(), writer)).collect();
    let counter_writers: JoinSet<_> = (0..COUNTER_WRITERS).map(|_| trial.clone().count(client.clone())).collect();
    let under_way = async {
        trial.progress().await;
        sleep(Duration::from_millis(fastrand::u64(..1000))).await;
    };
    tokio::select! {
        Some(ended) = row_writers.join_next() => bail!("a writer failed before the kill: {:?}", ended?),
        () = under_way => {}
    }

    server.kill().await?;
    trial.is_over.store(true, Relaxed);
    row_writers.shutdown().await;
    server.restart_on_same_port().await?;
    counter_writers.join_all().await.into_iter().collect::<Result<()>>().context("an increment failed")?;
    trial.check(client).await
}
