//! `make bench`: measures the `staffa` and `staffad` programs beside this one.

mod cluster;
mod growth;
mod snapshot_import;
mod time_series;
mod versus;
mod ycsb;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Parser, Subcommand, ValueEnum};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// YCSB's load and workloads, on a standalone server
    Ycsb,
    /// The cost of a write, a read and a restart as the data grows tenfold, on a standalone server
    Growth,
    /// How often each kind of compaction rewrites a time series, on a standalone server
    TimeSeries,
    /// Point reads and a scan with nothing cached
    Cold,
    /// How long writes pause for a move, a split and a crash, in a small region and a large one
    Moves,
    /// How long a snapshot and a clone take, of a small table and of large ones
    Snapshots,
    /// How long writes pause for a crash, reported and not
    Crashes,
    /// Writes a second with 100 ms added to the bucket
    SlowBucket,
    /// Opening and failing over up to 2,000 regions
    ManyRegions,
    /// 2,000 regions on one server
    OneServer,
    /// Requests to the bucket, idle and busy
    Requests,
    /// What a history costs writes, and how quickly a change stream reads it
    Changes,
    /// How quickly one cluster ships to another
    Replication,
}

#[derive(Subcommand)]
enum Comparison {
    /// Gives real HBase, Cassandra and Staffa the same work through the stock Java clients, and prints one table
    VersusHbase(versus::VersusOptions),
    /// The server that versus-hbase starts for the socket's floor
    #[command(hide = true)]
    EchoServer,
    /// Imports snapshots of the HBase that scripts/with-hbase-on-hdfs runs, and copies one table with CopyTable
    SnapshotImport {
        /// The size of the larger table's values; the smaller has a tenth
        #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(10..))]
        megabytes: u64,
    },
}

/// Runs benchmarks on real processes. All but the first three use a cluster on etcd and MinIO.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    comparison: Option<Comparison>,
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// moves, snapshots: the size of the large region
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    region_size: ByteSize,
    /// growth: how many rows of 1 KB there are at the end
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(1000..))]
    most_rows: u64,
    /// time-series: how many rows of 1 KB each kind gets
    #[arg(long, default_value_t = 2_000_000)]
    series_rows: u64,
    #[command(flatten)]
    ycsb: ycsb::YcsbOptions,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    match &options.comparison {
        Some(Comparison::VersusHbase(options)) => return versus::run(options).await,
        Some(Comparison::SnapshotImport { megabytes }) => return snapshot_import::run(*megabytes).await,
        Some(Comparison::EchoServer) => return versus::serve_echo().await,
        None => {}
    }
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        let outcome = match part {
            Part::Ycsb => ycsb::run(&options.ycsb).await,
            Part::Growth => growth::run(options.most_rows).await,
            Part::TimeSeries => time_series::run(options.series_rows).await,
            Part::Cold => cluster::cold::run().await,
            Part::Moves => cluster::moves(options.region_size.0).await,
            Part::Snapshots => cluster::snapshots(options.region_size.0).await,
            Part::Crashes => cluster::crashes().await,
            Part::SlowBucket => cluster::slow_bucket().await,
            Part::ManyRegions => cluster::many_regions().await,
            Part::OneServer => cluster::one_server().await,
            Part::Requests => cluster::requests().await,
            Part::Changes => cluster::changes::run().await,
            Part::Replication => cluster::replication::run().await,
        };
        outcome.with_context(|| format!("running {part:?}"))?;
    }
    Ok(())
}
