//! The real masters, region servers, gateways and clients in one seeded process, on a simulated clock, network,
//! coordinator and bucket. See `docs/simulation.md`.

mod checks;
mod cluster;
mod failover;
mod faults;
mod master_cpu;
mod plan;
mod replication;
#[cfg(test)]
mod resignation;
mod scale;
mod services;
mod tally;
mod workload;
mod world;

use std::num::NonZeroUsize;
use std::ops::{ControlFlow, Range};
use std::panic::catch_unwind;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};

pub use failover::cost_of_failover;
pub use scale::run_at_scale;
pub use services::{SimulatedEtcd, SimulatedStore};
pub use tally::Tally;

use self::checks::{Verdict, settling};
use self::cluster::Cluster;
use self::plan::Plan;
use self::replication::Sites;
use self::workload::History;
use self::world::{Host, World};

/// Whether a seed replays exactly. Only with `--cfg tokio_unstable` can Tokio's own random choices be seeded.
#[allow(unexpected_cfgs, reason = "Tokio's flag")]
pub const REPLAYS: bool = cfg!(tokio_unstable);

/// Far more simulated time than a run that passes takes.
const TIME_LIMIT: Duration = Duration::from_secs(2 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub seed: u64,
    /// The first thing that did not hold, and when.
    pub violation: Option<String>,
    pub tally: Tally,
    /// Of every message and every change to the bucket, with their times.
    pub trace_hash: u64,
}

/// Runs one seed on this thread.
pub fn run(seed: u64) -> Report {
    let run = || {
        let runtime = runtime_for(seed).enable_time().start_paused(true).build().map_err(|error| error.to_string())?;
        Ok(runtime.block_on(async {
            let world = World::new(seed);
            let verdict = tokio::select! {
                biased;
                violation = world.violated() => Err(violation),
                verdict = simulate(world.clone(), seed) => verdict,
                () = sleep(TIME_LIMIT) => Err("the run hangs".into()),
            };
            let violation = verdict.err().map(|violation| format!("at {:.3?}: {violation}", world.elapsed()));
            Report { seed, violation, tally: world.tally(), trace_hash: world.trace_hash() }
        }))
    };
    let report = catch_unwind(run).unwrap_or_else(|_| Err("it panicked".into()));
    report.unwrap_or_else(|violation| Report { seed, violation: Some(violation), ..Report::default() })
}

/// Runs seeds side by side, and hands over each report as it comes, until `take` has had enough.
pub fn run_many(seeds: Range<u64>, threads: NonZeroUsize, take: impl FnMut(Report) -> ControlFlow<()>) {
    let (seeds, (sender, reports)) = (&Mutex::new(seeds), mpsc::sync_channel(0));
    std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, threads.get()) {
            let next = || seeds.lock().next();
            scope.spawn(move || std::iter::from_fn(next).try_for_each(|seed| sender.send(run(seed))));
        }
        let _done_or_enough = reports.into_iter().try_for_each(take);
    });
}

#[allow(unexpected_cfgs, unused_mut, unused_variables, reason = "Tokio's flag")]
fn runtime_for(seed: u64) -> Builder {
    let mut builder = Builder::new_current_thread();
    #[cfg(tokio_unstable)]
    builder
        .rng_seed(tokio::runtime::RngSeed::from_bytes(&seed.to_le_bytes()))
        .unhandled_panic(tokio::runtime::UnhandledPanic::ShutdownRuntime);
    builder
}

async fn simulate(world: Arc<World>, seed: u64) -> Verdict {
    let plan = Plan::draw(&world, seed);
    tracing::info!("{plan:#?}");
    let history = Arc::new(History::new(&plan));
    let cluster = Cluster::start(world.clone(), plan);
    for at in [None, Some(Host::Bucket)] {
        world.links.set_weather(at, faults::fair_weather(&cluster, at));
    }
    workload::create_tables(&cluster).await.map_err(|error| format!("cannot create a table: {error}"))?;
    let sites = OptionFuture::from(cluster.plan.has_peer.then(|| Sites::connect(&cluster))).await;
    let sites = sites.transpose().map_err(|error| format!("cannot set up a second site: {error}"))?;

    let end = Instant::now() + cluster.plan.length;
    let replicate = OptionFuture::from(sites.as_ref().map(|sites| sites.run_until(end)));
    tokio::join!(workload::run_until(&cluster, &history, end), faults::cause_until(&cluster, end), replicate);
    tracing::info!("requests and faults are over");

    settling::serves_again(&cluster).await?;
    workload::check(&cluster, &history).await?;
    OptionFuture::from(sites.map(Sites::check)).await.transpose()?;
    settling::comes_to_rest(&cluster).await?;
    // Compactions, merges and the cleaner have run since.
    workload::check(&cluster, &history).await
}
