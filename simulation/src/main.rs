//! Runs seeds of the simulation, and says which fail.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::process::ExitCode;

use clap::Parser;
use staffa_simulation::{REPLAYS, Tally, run_at_scale, run_many};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::Writer;

/// With this many seeds, it is a failure if some kind of event never happens.
const ENOUGH_SEEDS: u64 = 100;

/// Runs whole clusters under faults, each from a seed, and checks them.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// How many seeds run at once. The default is one for each core.
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// Stops at the first seed that fails.
    #[arg(long)]
    fail_fast: bool,
    /// Prints what happens: `info` has faults and commands, `debug` adds requests and manifests, `trace` the rest.
    #[arg(long, value_name = "LEVEL")]
    log: Option<LevelFilter>,
    /// In the place of seeds, measures the master of a cluster with this many servers, and 333 regions for each.
    #[arg(long, value_name = "SERVERS", value_parser = clap::value_parser!(u16).range(3..=300))]
    scale: Option<u16>,
}

fn main() -> ExitCode {
    let Arguments { from, seeds, threads, fail_fast, log, scale } = Arguments::parse();
    if !REPLAYS {
        eprintln!(
            "Seeds will not replay: this was built without `--cfg tokio_unstable`, which RUSTFLAGS can displace."
        );
    }
    if let Some(level) = log {
        let timer: fn(&mut Writer<'_>) -> std::fmt::Result = |out| write!(out, "{:8.3}", simulated_seconds());
        tracing_subscriber::fmt().with_max_level(level).with_timer(timer).with_ansi(false).with_target(false).init();
    }
    if let Some(servers) = scale {
        let outcome = run_at_scale(servers.into());
        println!(
            "{}",
            outcome.as_ref().map_or_else(|failure| format!("FAILED: {failure}"), |figures| format!("ok: {figures}"))
        );
        return if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let threads = threads.or(log.map(|_| NonZeroUsize::MIN)).or(std::thread::available_parallelism().ok());

    let (range, mut tally, mut failures) = (from..from.saturating_add(seeds), Tally::default(), 0);
    run_many(range.clone(), threads.unwrap_or(NonZeroUsize::MIN), |report| {
        tally.add(&report.tally);
        if let Some(violation) = report.violation {
            failures += 1;
            println!("seed {} failed {violation}", report.seed);
            println!("  replay: make simulate FROM={} SEEDS=1 ARGS='--log debug'", report.seed);
        }
        if fail_fast && failures > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });

    print!("{tally}");
    let (seeds, untested) = (range.end - range.start, tally.never_happened());
    if failures > 0 {
        println!("FAILED: {failures} of {seeds} seeds from {from}");
    } else if seeds >= ENOUGH_SEEDS && !untested.is_empty() {
        println!("FAILED: {seeds} seeds from {from} had no {}", untested.join(", no "));
    } else {
        println!("ok: {seeds} of {seeds} seeds from {from} passed");
        return ExitCode::SUCCESS;
    }
    ExitCode::FAILURE
}

/// Since the first line of the log, which a run writes as it starts.
fn simulated_seconds() -> f64 {
    static STARTED: std::sync::OnceLock<tokio::time::Instant> = std::sync::OnceLock::new();
    STARTED.get_or_init(tokio::time::Instant::now).elapsed().as_secs_f64()
}
