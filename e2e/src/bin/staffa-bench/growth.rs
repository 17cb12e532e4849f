//! How the cost of a write, a read and a restart grows with the data, in a memory budget that holds little of it.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_client::{AdminCommand, Table};
use staffa_e2e::{Metrics, Server, rows};
use tokio::time::Instant;

pub const BUDGET: &str = "256MiB";
const READERS: usize = 32;
/// Their blocks are many times the budget.
const READS: u64 = 160_000;
/// Few of them share a block.
const DISK_READS: u64 = 8000;
pub const PATIENCE: Duration = Duration::from_secs(300);

pub async fn run(most_rows: u64) -> Result<()> {
    let mut server = Server::builder().args(["--memory", BUDGET]).start().await?;
    let name = server.create_table("t").await?.name().clone();
    let (mut loaded, mut write_cpu) = (0, Duration::ZERO);
    for size in [most_rows / 10, most_rows] {
        let client = server.client().await?.with_timeout(PATIENCE);
        let (table, before) = (client.table(name.clone()), server.usage()?.cpu);
        rows::load(&table, loaded..size).await?;
        client.admin().execute(AdminCommand::Flush { table: name.clone() }).await?;
        // The compactions that writes leave behind are part of their cost.
        server.until_compacted().await?;
        (loaded, write_cpu) = (size, write_cpu + server.usage()?.cpu - before);
        let amplification = Metrics::of([server.http_address()]).await?.write_amplification()?;

        // The kernel's cache lies outside the budget, and would hold more of the smaller table. So each is read with
        // none of its files there, and then with all that it needs.
        server.evict_files()?;
        let from_disk = micros_for_each_read(&server, &table, size, 0..DISK_READS).await?;
        micros_for_each_read(&server, &table, size, DISK_READS..READS).await?;
        let from_kernel = micros_for_each_read(&server, &table, size, 0..READS).await?;

        server.kill().await?;
        let started = Instant::now();
        server.restart().await?;
        rows::read(&server.client().await?.table(name.clone()), 0).await?;
        println!(
            "{size} rows: {:.1} µs of CPU a write, {amplification:.1} bytes stored for each logged, \
             {from_kernel:.1} µs a read from the kernel's cache and {from_disk:.1} from the disk, \
             first answer {:.0?} after a kill -9",
            write_cpu.as_secs_f64() * 1e6 / size as f64,
            started.elapsed()
        );
    }
    server.discard();
    Ok(())
}

/// Each seed picks one of the first `size` rows.
async fn micros_for_each_read(server: &Server, table: &Table, size: u64, seeds: Range<u64>) -> Result<f64> {
    let (before, count) = (server.usage()?.cpu, seeds.end - seeds.start);
    let read = |seed| rows::read(table, Rng::with_seed(seed).u64(..size));
    stream::iter(seeds).map(Ok).try_for_each_concurrent(READERS, read).await?;
    Ok((server.usage()?.cpu - before).as_secs_f64() * 1e6 / count as f64)
}
