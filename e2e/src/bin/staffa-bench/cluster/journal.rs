//! A cluster with journal nodes, on a bucket as slow as S3: its requests, and its pauses.

use std::time::Duration;

use anyhow::Result;
use staffa_client::AdminCommand;
use staffa_e2e::Signal;
use tokio::time::sleep;

use super::writers::{Writers, random_row};
use super::{
    Figure, MEASURED, S3_DELAY, WARM_UP, WRITERS, choose_victim, costly_requests, crash, create, execute, journaled,
    start,
};

const REQUESTS: &str = "PUTs and listings a second";
const PAUSE: &str = "longest pause, s";
/// Long enough for every server to flush.
const BUSY_TIME: Duration = Duration::from_secs(120);
/// Long enough for a member to be replaced.
const FAULT_TIME: Duration = Duration::from_secs(2);

pub async fn requests() -> Result<Vec<Figure>> {
    let mut cluster = start(journaled()).await?;
    let table = create(&cluster, "t", 3).await?;
    cluster.delay.set(S3_DELAY);
    let mut writers = Writers::start(&table, 120, Duration::from_millis(14), random_row);
    writers.run_for(WARM_UP).await?;
    let (before, rate) = (costly_requests(&mut cluster).await?, writers.rate(BUSY_TIME).await?);
    let busy = (costly_requests(&mut cluster).await? - before) as f64 / BUSY_TIME.as_secs_f64();
    let flushes = cluster.metrics().await?.get("staffa_flushes_total")?;

    drop(writers);
    sleep(Duration::from_secs(60)).await;
    let before = costly_requests(&mut cluster).await?;
    sleep(2 * MEASURED).await;
    let idle = (costly_requests(&mut cluster).await? - before) as f64 / (2 * MEASURED).as_secs_f64();
    cluster.discard();
    let work = "On S3, three busy servers";
    Ok(vec![
        (work, "writes a second", rate),
        (work, "flushes", flushes),
        (work, REQUESTS, busy),
        ("On S3, idle", REQUESTS, idle),
    ])
}

pub async fn pauses() -> Result<Vec<Figure>> {
    let (mut cluster, mut figures) = (start(journaled()).await?, Vec::new());
    let table = create(&cluster, "t", 6).await?;
    cluster.delay.set(S3_DELAY);
    let mut writers = Writers::start(&table, WRITERS, Duration::from_millis(5), random_row);
    for (work, count, signal) in [
        ("On S3, `kill -9` of a journal node", 1, Signal::KILL),
        ("On S3, a journal node frozen", 1, Signal::STOP),
        ("On S3, `kill -9` of all three", 3, Signal::KILL),
        ("On S3, all three frozen", 3, Signal::STOP),
    ] {
        cluster.until_journaling(3).await?;
        writers.run_for(WARM_UP).await?;
        let victims = cluster.addresses("journal")[..count].to_vec();
        let fault = async {
            victims.iter().try_for_each(|victim| cluster.node(victim)?.signal(signal))?;
            sleep(FAULT_TIME).await;
            Ok(())
        };
        figures.push((work, PAUSE, writers.longest_pause(fault).await?.as_secs_f64()));
        figures.push((work, "writes a second afterwards", writers.rate(WARM_UP).await?));
        for victim in &victims {
            let node = cluster.node(victim)?;
            if signal == Signal::KILL { node.restart().await? } else { node.signal(Signal::CONT)? }
        }
    }

    for (work, has_meta, unflushed) in [
        ("On S3, a reported crash", false, MEASURED),
        ("On S3, a reported crash of meta's server", true, MEASURED),
        ("On S3, a reported crash with a minute unflushed", false, Duration::from_secs(60)),
    ] {
        cluster.until_journaling(3).await?;
        execute(&cluster, AdminCommand::Flush { table: table.name().clone() }).await?;
        writers.run_for(unflushed).await?;
        let victim = choose_victim(&cluster, has_meta).await?;
        figures.push((work, PAUSE, writers.longest_pause(crash(&mut cluster, &victim, true)).await?.as_secs_f64()));
        cluster.add_server().await?;
        cluster.until_settled(3).await?;
        execute(&cluster, AdminCommand::Balance).await?;
    }
    cluster.discard();
    Ok(figures)
}
