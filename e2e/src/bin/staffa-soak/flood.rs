//! Writes as fast as the server will take them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use staffa_client::Table;
use staffa_e2e::{Metrics, Server, rows};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// Rows are written again and again, or the data would fill the disk, and files grow with its regions.
const ROWS: u64 = 5_000_000;
const WRITERS: usize = 32;
const BATCH_ROWS: usize = 100;
const LOOK_EVERY: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How much higher the last quarter's peak may be than the peak before it.
const GROWTH: f64 = 1.25;

#[derive(Clone, Copy, Default)]
struct Peaks {
    mib: f64,
    files: f64,
    pause: Duration,
}

pub async fn run(minutes: u32) -> Result<()> {
    let server = Server::start().await?;
    let name = server.create_table("t").await?.name().clone();
    let (table, written) = (server.client().await?.table(name), Arc::<AtomicU64>::default());
    let mut writers: JoinSet<_> = (0..WRITERS).map(|_| write(table.clone(), written.clone())).collect();

    let (mut all, mut last_progress) = (Vec::new(), (0, Instant::now()));
    for minute in 1..=minutes {
        let (mut peaks, started, before) = (Peaks::default(), Instant::now(), last_progress.0);
        for second in 1..=60 {
            while started.elapsed().as_secs() < second {
                sleep(LOOK_EVERY).await;
                peaks.pause = peaks.pause.max(last_progress.1.elapsed());
                if written.load(Relaxed) > last_progress.0 {
                    last_progress = (written.load(Relaxed), Instant::now());
                }
            }
            if let Some(ended) = writers.try_join_next() {
                bail!("a writer failed: {:?}", ended?);
            }
            peaks.mib = peaks.mib.max((server.usage()?.resident_bytes >> 20) as f64);
            peaks.files = peaks.files.max(Metrics::of([server.http_address()]).await?.get("staffa_storefiles")?);
        }
        let (Peaks { mib, files, pause }, rate) = (peaks, (last_progress.0 - before) / 60);
        println!("  minute {minute}: {rate} rows/s; at most {mib} MiB, {files} files and {pause:.2?} without progress");
        all.push(peaks);
    }
    let amplification = Metrics::of([server.http_address()]).await?.write_amplification()?;
    println!("  {amplification:.1} bytes were stored for each that was logged");

    let (earlier, last) = all.split_at(all.len() - all.len() / 4);
    let levels_off = |figure: fn(&Peaks) -> f64| {
        let peak = earlier.iter().map(figure).fold(0.0, f64::max);
        last.iter().all(|peaks| figure(peaks) <= peak * GROWTH)
    };
    ensure!(levels_off(|peaks| peaks.mib), "memory is still growing");
    ensure!(levels_off(|peaks| peaks.files), "the number of files is still growing");
    ensure!(all.iter().all(|peaks| peaks.pause < LONGEST_PAUSE), "a second passed without progress");
    server.discard();
    Ok(())
}

async fn write(table: Table, written: Arc<AtomicU64>) -> Result<()> {
    loop {
        let batch: Vec<_> = (0..BATCH_ROWS).map(|_| rows::row(fastrand::u64(..ROWS))).collect();
        table.batch(batch).await?.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        written.fetch_add(BATCH_ROWS as u64, Relaxed);
    }
}
