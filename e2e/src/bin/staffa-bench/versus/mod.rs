//! `make bench-hbase`: the same work on HBase, Cassandra and Staffa in turn, through the stock Java clients.

mod client;
mod floors;
mod results;
mod system;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use tokio::time::sleep;

use crate::cluster::{Figure, cold, journal};
use crate::ycsb;
use client::{Client, Interval, Report, STEADY};
pub use floors::serve_echo;
use results::Results;
use system::{Running, Storage, System};

const IDLE: Duration = Duration::from_secs(5);
const CPU: &str = "server CPU µs for each";
const RUST_READS: &str = "C, Staffa through the Rust client";

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Work {
    /// YCSB's load and workloads
    Ycsb,
    /// A full scan, a filtered scan and a count
    Scans,
    /// 64 writers on one counter
    Counter,
    /// `kill -9` of one of two region servers
    Failover,
    /// One blocking writer, 16, and YCSB's A, on three copies in HDFS or on journal nodes and a bucket 25 ms away
    S3Writes,
    /// Gets around a flush and a major compaction, likewise
    S3Reads,
    /// The cluster's cold reads there
    S3Cold,
    /// Its requests to that bucket, busy and idle
    S3Requests,
    /// Its pauses when journal nodes or a region server fail
    S3Pauses,
}

#[derive(Args)]
pub struct VersusOptions {
    /// The work to do [default: all]
    work: Vec<Work>,
    /// The systems to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    systems: Vec<System>,
    /// How often each system is started afresh and measured
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// How many rows YCSB loads
    #[arg(long, default_value_t = 500_000, value_parser = value_parser!(u64).range(1000..1 << 31))]
    rows: u64,
    /// How many rows are scanned
    #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(u64).range(1000..1 << 31))]
    scan_rows: u64,
    /// How many threads YCSB has
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u16).range(1..))]
    threads: u16,
    /// If this is more, HBase and the cluster also run the workloads that write with this many
    #[arg(long, default_value_t = 512)]
    many_threads: u16,
    /// The length of a spell. Work goes on until a spell is hardly cheaper than the last, and those two are measured
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Which workloads follow the load
    #[arg(long, default_value = "ABCE")]
    workloads: String,
}

fn chosen<T: ValueEnum>(given: &[T]) -> &[T] {
    if given.is_empty() { T::value_variants() } else { given }
}

pub async fn run(options: &VersusOptions) -> Result<()> {
    let mixes = options.workloads.to_uppercase().chars().map(mix).collect::<Result<Vec<_>>>()?;
    let client = Client::compile(chosen(&options.systems)).await?;
    let mut bench = Bench { options, mixes, client, results: Results::default() };
    // The systems take turns, so that a slow spell of the machine falls on all of them.
    for _ in 0..options.runs {
        for &work in chosen(&options.work) {
            for &system in chosen(&options.systems) {
                bench.measure(work, system).await.with_context(|| format!("running {work:?} on {system:?}"))?;
            }
        }
    }
    print!("{}", bench.results.table());
    Ok(())
}

/// A workload's letter, and its settings for YCSB.
fn mix(letter: char) -> Result<(char, String)> {
    let shares = match letter {
        'A' => Some("readproportion=0.5 updateproportion=0.5"),
        'B' => Some("readproportion=0.95 updateproportion=0.05"),
        'C' => Some("readproportion=1 updateproportion=0"),
        'D' => Some("readproportion=0.95 updateproportion=0 insertproportion=0.05"),
        'E' => Some("readproportion=0 updateproportion=0 insertproportion=0.05 scanproportion=0.95 maxscanlength=100"),
        _ => None,
    };
    let distribution = if letter == 'D' { "latest" } else { "zipfian" };
    let shares = shares.context("--workloads takes the letters A to E")?;
    Ok((letter, format!("{shares} requestdistribution={distribution}")))
}

struct Bench<'a> {
    options: &'a VersusOptions,
    mixes: Vec<(char, String)>,
    client: Client,
    results: Results,
}

impl Bench<'_> {
    async fn measure(&mut self, work: Work, system: System) -> Result<()> {
        let start = |servers, storage| Running::start(system, servers, storage);
        let running = match work {
            Work::Ycsb if matches!(system, System::Rocksdb | System::Echo) => return self.floor(system).await,
            Work::Scans | Work::Counter if system == System::Cassandra => None,
            Work::Ycsb | Work::Scans | Work::Counter => start(1, Storage::Local).await?,
            Work::Failover => start(2, Storage::Local).await?,
            Work::S3Writes | Work::S3Reads => start(1, Storage::AsInProduction).await?,
            _ if system != System::Cluster => None,
            Work::S3Cold => return cold::on_s3().await.map(|figures| self.record_figures(figures)),
            Work::S3Requests => return journal::requests().await.map(|figures| self.record_figures(figures)),
            Work::S3Pauses => return journal::pauses().await.map(|figures| self.record_figures(figures)),
        };
        let Some(mut running) = running else { return Ok(()) };
        match work {
            Work::Ycsb => self.ycsb(&mut running).await,
            Work::Scans => self.scans(&running).await,
            Work::Counter => self.counter(&running).await,
            Work::S3Writes => self.writes_on_s3(&mut running).await,
            Work::S3Reads => self.latency(&running, "reads").await,
            _ => self.failover(&mut running).await,
        }?;
        running.stop();
        Ok(())
    }

    async fn floor(&mut self, system: System) -> Result<()> {
        let &VersusOptions { rows, threads, seconds, .. } = self.options;
        let figures = match system {
            System::Rocksdb => floors::rocksdb(rows, threads, seconds).await?,
            _ => floors::echo(threads, seconds.div_ceil(3)).await?,
        };
        figures.into_iter().for_each(|(work, micros)| self.results.add(work, CPU, system, micros));
        Ok(())
    }

    fn record_figures(&mut self, figures: Vec<Figure>) {
        figures.into_iter().for_each(|(work, figure, value)| self.results.add(work, figure, System::Cluster, value));
    }

    /// Each line that the program prints is like `put-1 540 ops/s p50 1.60 ms p99 5.12 ms`.
    async fn latency(&mut self, running: &Running, kind: &str) -> Result<()> {
        let printed = self.client.start(running, &format!("Latency {kind}"))?.finish().await?;
        ensure!(printed.contains(" ops/s "), "no figure is in: {printed}");
        for line in printed.lines() {
            if let [name, rate, "ops/s", .., "p99", p99, "ms"] = line.split(' ').collect::<Vec<_>>()[..] {
                self.results.add(&format!("On S3, {name}"), "operations a second", running.system, rate.parse()?);
                self.results.add(&format!("On S3, {name}"), "p99, ms", running.system, p99.parse()?);
            }
        }
        Ok(())
    }

    async fn writes_on_s3(&mut self, running: &mut Running) -> Result<()> {
        self.latency(running, "writes").await?;
        self.load(running, "On S3, load").await?;
        self.run_mix(running, "On S3, A", self.options.threads, &mix('A')?.1).await.map(drop)
    }

    /// Into a new table each time, until the system is steady.
    async fn load(&mut self, running: &mut Running, work: &str) -> Result<()> {
        let is_cassandra = running.system == System::Cassandra;
        let create = if is_cassandra { "CassandraBinding" } else { "Work create usertable user3 user5 user7" };
        let mut last_micros = f64::INFINITY;
        loop {
            self.client.run(running, create).await?;
            let report = self.run_ycsb(running, work, self.options.threads, "-load", "batch=100 status.interval=1");
            let load = report.await?.second_half()?;
            if load.cpu_micros >= STEADY * std::mem::replace(&mut last_micros, load.cpu_micros) {
                self.record(work, running.system, &load);
                return Ok(());
            }
        }
    }

    async fn run_mix(&mut self, running: &mut Running, work: &str, threads: u16, mix: &str) -> Result<Interval> {
        let settings = format!("{mix} operationcount=1000000000 status.interval={}", self.options.seconds);
        let interval = self.run_ycsb(running, work, threads, "-t", &settings).await?.last_two_spells()?;
        self.record(work, running.system, &interval);
        Ok(interval)
    }

    fn record(&mut self, work: &str, system: System, interval: &Interval) {
        self.results.add(work, "operations a second", system, interval.per_second);
        self.results.add(work, CPU, system, interval.cpu_micros);
        if let Some(p99) = interval.p99_read {
            self.results.add(work, "p99 of reads, ms", system, p99.as_secs_f64() * 1e3);
        }
        self.results.add(work, "MiB", system, interval.resident_mib);
    }

    async fn ycsb(&mut self, running: &mut Running) -> Result<()> {
        let (&VersusOptions { rows, threads, many_threads, seconds, .. }, system) = (self.options, running.system);
        sleep(IDLE).await;
        self.results.add("Idle", "MiB", system, (running.usage()?.resident_bytes >> 20) as f64);
        self.load(running, "Load").await?;
        for (letter, mix) in self.mixes.clone() {
            let mut rounds = vec![(letter.to_string(), threads)];
            if letter != 'C' && matches!(system, System::Hbase | System::Cluster) && many_threads > threads {
                rounds.push((format!("{letter}, {many_threads} threads"), many_threads));
            }
            for (work, threads) in rounds {
                let interval = self.run_mix(running, &work, threads, &mix).await?;
                if letter == 'C' {
                    let cpu_micros = match running.rust_client().await? {
                        Some(client) => ycsb::cpu_for_each_read(&client, rows, seconds, || running.usage()).await?,
                        None => interval.cpu_micros,
                    };
                    self.results.add(RUST_READS, CPU, system, cpu_micros);
                }
            }
        }
        Ok(())
    }

    /// Also records what the whole run, warm-up included, sent to the bucket.
    async fn run_ycsb(
        &mut self,
        running: &mut Running,
        work: &str,
        threads: u16,
        phase: &str,
        settings: &str,
    ) -> Result<Report> {
        let settings =
            format!("workload=site.ycsb.workloads.CoreWorkload recordcount={} {settings}", self.options.rows);
        let settings: String = settings.split(' ').map(|setting| format!(" -p {setting}")).collect();
        let binding = if running.system == System::Cassandra { "CassandraBinding" } else { "YcsbBinding" };
        let words = format!("site.ycsb.Client {phase} -s -db {binding} -threads {threads}{settings}");
        let before = running.metrics().await?;
        let report = match phase {
            "-load" => self.client.run(running, &words).await?,
            _ => self.client.run_until_steady(running, &words)?,
        };
        if let (System::Cluster, Some(before), Some(after)) = (running.system, before, running.metrics().await?) {
            let sent = after.since(&before);
            let per_million = sent.bucket_requests().values().sum::<u64>() as f64 * 1e6 / report.operations() as f64;
            self.results.add(work, "bucket requests for a million", running.system, per_million);
            if phase == "-load" {
                self.results.add(work, "bytes stored for each logged", running.system, sent.write_amplification()?);
            }
        }
        Ok(report)
    }

    async fn scans(&mut self, running: &Running) -> Result<()> {
        let rows = self.options.scan_rows;
        self.client.run(running, &format!("Work fill {rows}")).await?;
        for (work, kind) in [("Full scan", "full"), ("Filtered scan", "filtered"), ("Count", "count")] {
            let words = format!("Work scan {kind} {rows} {}", self.options.seconds.div_ceil(3));
            let report = self.client.run_until_steady(running, &words)?;
            self.record(work, running.system, &report.last_two_spells()?);
        }
        Ok(())
    }

    async fn counter(&mut self, running: &Running) -> Result<()> {
        let report = self.client.run(running, &format!("Work counter {}", self.options.seconds)).await?;
        self.record("One counter", running.system, &report.after_warm_up()?);
        Ok(())
    }

    async fn failover(&mut self, running: &mut Running) -> Result<()> {
        let mut writer = self.client.start(running, "WriteThroughFault 20")?;
        while writer.line()?.context("the writer ended before it wrote")? != "writing" {}
        sleep(Duration::from_secs(10)).await;
        running.kill_region_server().await?;
        // It fails if a write was lost.
        let printed = writer.finish().await?;
        let pause = printed.split_once("longest pause ").and_then(|(_, rest)| rest.split(' ').next());
        let pause: f64 = pause.with_context(|| format!("no pause is in: {printed}"))?.parse()?;
        ensure!(pause > 0.5, "the writes paused for {pause} s, so the server that was killed had none of them");
        self.results.add("`kill -9`", "longest pause, s", running.system, pause);
        Ok(())
    }
}
