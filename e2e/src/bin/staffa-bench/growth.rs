//! How the cost of a write, a read and a restart grows with the data, in a memory budget that holds little of it.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use staffa_client::AdminCommand;
use staffa_e2e::{Metrics, Server, rows};
use tokio::time::{Instant, sleep};

const BUDGET: &str = "256MiB";
const READERS: u64 = 32;
const READS_EACH: u64 = 5000;
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn run(most_rows: u64) -> Result<()> {
    let mut server = Server::builder().args(["--memory", BUDGET]).start().await?;
    let name = server.create_table("t").await?.name().clone();
    let (mut loaded, mut write_cpu) = (0, Duration::ZERO);
    for size in [most_rows / 10, most_rows] {
        let client = server.client().await?.with_timeout(PATIENCE);
        let (table, before) = (client.table(name.clone()), server.usage()?.cpu);
        rows::load(&table, loaded..size).await?;
        client.admin().execute(AdminCommand::Flush { table: name.clone() }).await?;
        until_compacted(&server).await?;
        (loaded, write_cpu) = (size, write_cpu + server.usage()?.cpu - before);
        let amplification = Metrics::of([server.http_address()]).await?.write_amplification()?;

        let read = async |_| {
            for _ in 0..READS_EACH {
                rows::read(&table, fastrand::u64(..size)).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..READERS).map(&read)).await?;
        let before = server.usage()?.cpu;
        try_join_all((0..READERS).map(&read)).await?;
        let read_cpu = server.usage()?.cpu - before;

        server.kill().await?;
        let started = Instant::now();
        server.restart().await?;
        rows::read(&server.client().await?.table(name.clone()), 0).await?;
        println!(
            "{size} rows: {:.1} µs of CPU a write, {amplification:.1} bytes stored for each logged, \
             {:.1} µs a read, first answer {:.0?} after a kill -9",
            write_cpu.as_secs_f64() * 1e6 / size as f64,
            read_cpu.as_secs_f64() * 1e6 / (READERS * READS_EACH) as f64,
            started.elapsed()
        );
    }
    server.discard();
    Ok(())
}

/// The compactions that writes leave behind are part of their cost.
async fn until_compacted(server: &Server) -> Result<()> {
    let (admin, mut quiet_seconds) = (server.client().await?.admin(), 0);
    while quiet_seconds < 3 {
        sleep(Duration::from_secs(1)).await;
        let status = admin.cluster_status().await?;
        let is_busy = status.servers.iter().flat_map(|server| &server.regions).any(|region| region.compacting);
        quiet_seconds = if is_busy { 0 } else { quiet_seconds + 1 };
    }
    Ok(())
}
