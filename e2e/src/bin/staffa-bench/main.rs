//! `make bench`: measures the `staffa` and `staffad` programs beside this one.

mod cluster;
mod versus;
mod ycsb;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Parser, Subcommand, ValueEnum};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// YCSB's load and workloads, on a standalone server
    Ycsb,
    /// How long writes pause for a move and a split
    Moves,
    /// How long writes pause for a crash, reported and not
    Crashes,
    /// Writes a second with 100 ms added to the bucket
    SlowBucket,
    /// Opening and failing over up to 2,000 regions
    ManyRegions,
    /// Requests to the bucket, idle and busy
    Requests,
}

#[derive(Subcommand)]
enum Comparison {
    /// Gives real HBase and Staffa the same work through HBase's Java client, and prints one table
    VersusHbase(versus::VersusOptions),
}

/// Runs benchmarks on real processes. All but the first use a cluster on etcd and MinIO.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    comparison: Option<Comparison>,
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// moves: the size of the large region
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    region_size: ByteSize,
    #[command(flatten)]
    ycsb: ycsb::YcsbOptions,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(Comparison::VersusHbase(options)) = &options.comparison {
        return versus::run(options).await;
    }
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        let outcome = match part {
            Part::Ycsb => ycsb::run(&options.ycsb).await,
            Part::Moves => cluster::moves(options.region_size.0).await,
            Part::Crashes => cluster::crashes().await,
            Part::SlowBucket => cluster::slow_bucket().await,
            Part::ManyRegions => cluster::many_regions().await,
            Part::Requests => cluster::requests().await,
        };
        outcome.with_context(|| format!("running {part:?}"))?;
    }
    Ok(())
}
