//! Runs a workload, and measures its second half.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use hdrhistogram::Histogram;
use staffa_e2e::Usage;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::workload::Workload;

const POLL_PERIOD: Duration = Duration::from_millis(5);

/// When a run ends.
#[derive(Clone, Copy)]
pub enum Length {
    Operations(u64),
    Time(Duration),
}

pub struct Figures {
    pub per_second: f64,
    pub cpu_micros: f64,
    pub resident_mib: f64,
    /// Of a request, which in the load is a whole batch.
    pub p50: Duration,
    pub p99: Duration,
}

#[derive(Default)]
struct Progress {
    operations: AtomicU64,
    is_measured: AtomicBool,
    is_over: AtomicBool,
}

/// `usage` tells what the servers have used so far.
pub async fn measure(
    workload: &Workload,
    threads: u16,
    length: Length,
    usage: impl Fn() -> Result<Usage>,
) -> Result<Figures> {
    let (progress, started) = (Arc::new(Progress::default()), Instant::now());
    let mut clients: JoinSet<_> = (0..threads).map(|_| client(workload.clone(), progress.clone())).collect();
    let mut latencies = Histogram::<u64>::new(3)?;

    let mut sample_at = async |share: f64| {
        let is_reached = || match length {
            Length::Operations(all) => progress.operations.load(Relaxed) as f64 >= all as f64 * share,
            Length::Time(all) => started.elapsed() >= all.mul_f64(share),
        };
        while !is_reached() {
            while let Some(ended) = clients.try_join_next() {
                latencies.add(ended??)?;
            }
            sleep(POLL_PERIOD).await;
        }
        anyhow::Ok((Instant::now(), progress.operations.load(Relaxed), usage()?))
    };
    let (start_time, start_operations, start_usage) = sample_at(0.5).await?;
    progress.is_measured.store(true, Relaxed);
    let (end_time, end_operations, end_usage) = sample_at(1.0).await?;
    progress.is_over.store(true, Relaxed);
    while let Some(ended) = clients.join_next().await {
        latencies.add(ended??)?;
    }

    let operations = (end_operations - start_operations) as f64;
    ensure!(operations > 0.0, "the run was too short to measure");
    Ok(Figures {
        per_second: operations / (end_time - start_time).as_secs_f64(),
        cpu_micros: (end_usage.cpu - start_usage.cpu).as_secs_f64() * 1e6 / operations,
        resident_mib: end_usage.resident_bytes as f64 / f64::from(1 << 20),
        p50: Duration::from_micros(latencies.value_at_quantile(0.5)),
        p99: Duration::from_micros(latencies.value_at_quantile(0.99)),
    })
}

/// One of YCSB's threads: a request at a time. Returns the latencies, in microseconds.
async fn client(mut workload: Workload, progress: Arc<Progress>) -> Result<Histogram<u64>> {
    let (mut random, mut latencies) = (Rng::new(), Histogram::new(3)?);
    while !progress.is_over.load(Relaxed)
        && let Some((request, operations)) = workload.next(&mut random)
    {
        let sent = Instant::now();
        workload.send(request).await?;
        if progress.is_measured.load(Relaxed) {
            latencies.record(sent.elapsed().as_micros() as u64)?;
        }
        progress.operations.fetch_add(operations, Relaxed);
    }
    Ok(latencies)
}
