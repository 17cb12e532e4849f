//! `make chaos`: faults on a cluster of real processes, under workloads that can tell whether anything was lost.

mod faults;
mod linked_list;
mod members;
mod network;
mod regions;
mod registers;
mod stage;
mod whole_rows;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use fastrand::Rng;
use staffa_e2e::repository;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::faults::Fault;
use self::linked_list::List;
use self::members::Members;
use self::registers::History;
use self::stage::Stage;
use self::whole_rows::WholeRows;

/// Once the faults have ended, every region must be served within this time.
const RECOVERY_LIMIT: Duration = Duration::from_secs(10);
/// A late recovery is still timed, and the data is still checked.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(180);

/// Kills, freezes and partitions a cluster in network namespaces of its own, and checks what it has kept.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 5)]
    minutes: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Given by the program to itself, once it has left the machine's network
    #[arg(long, hide = true)]
    unshared: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let folder = repository().join(format!("target/chaos/seed-{}", options.seed));
    let outcome = if options.unshared { run(&options, &folder).await } else { unshare() };
    let (Options { minutes, seed, .. }, logs) = (options, folder.display());
    match &outcome {
        Ok(summary) => println!("chaos PASSED, seed {seed}, {minutes} min: {summary}"),
        Err(error) => println!("chaos FAILED, seed {seed}: {}; see {logs}", format!("{error:#}").replace('\n', " ")),
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

/// Returns only if it fails.
fn unshare() -> Result<String> {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--mount"]).arg(env::current_exe()?);
    Err(command.args(env::args_os().skip(1)).arg("--unshared").exec()).context("starting unshare")
}

async fn run(options: &Options, folder: &Path) -> Result<String> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    let mut members = Members::start(folder).await?;
    let (stage, mut random) = (Arc::new(Stage::set_up(members.gateways()).await?), Rng::with_seed(options.seed));

    let history = Arc::new(History::create(folder.join("history.jsonl"))?);
    let (list, rows, mut workers) = (Arc::new(List::default()), Arc::new(WholeRows::default()), JoinSet::new());
    for _ in 0..registers::WORKERS {
        workers.spawn(history.clone().work(stage.clone(), random.fork()));
    }
    workers.spawn(list.clone().grow(stage.clone(), random.fork()));
    workers.spawn(list.clone().walk(stage.clone(), random.fork()));
    for _ in 0..2 {
        workers.spawn(whole_rows::rewrite(stage.clone(), random.fork()));
        workers.spawn(rows.clone().watch(stage.clone(), random.fork()));
    }
    let reshaping = tokio::spawn(regions::reshape(stage.clone(), random.fork()));

    let (faults, slowest) = tokio::select! {
        Some(ended) = workers.join_next() => bail!("a workload ended: {:?}", ended?),
        done = inflict(&mut members, &stage, Duration::from_secs(60 * options.minutes), random) => done?,
    };
    stage.end();
    workers.join_all().await.into_iter().collect::<Result<()>>()?;
    let mut summary = vec![format!("{faults} faults")];
    summary.extend(reshaping.await??.iter().map(|(kind, count)| format!("{count} {kind}")));

    let table = |name| stage.patient_table(name);
    let (of_history, of_list, of_rows) =
        (table(registers::TABLE)?, table(linked_list::TABLE)?, table(whole_rows::TABLE)?);
    summary.extend([history.check(&of_history).await?, list.check(&of_list).await?, rows.check(&of_rows).await?]);
    members.verify_bucket().await?;
    members.check_all_run()?;

    must_find(history.plant_fault(&of_history).await?, history.check(&of_history).await)?;
    must_find(list.plant_fault(&of_list).await?, list.check(&of_list).await)?;
    must_find(rows.plant_fault(&of_rows).await?, rows.check(&of_rows).await)?;
    for fault in Fault::freeze_servers(&members) {
        fault.set(&mut members, true).await?;
    }
    let served = regions::time_until_served(stage.client(&mut Rng::with_seed(0)), RECOVERY_LIMIT).await?;
    ensure!(served.is_none(), "regions count as served while every server is frozen");

    let summary = summary.join(", ");
    ensure!(slowest <= RECOVERY_LIMIT, "a recovery took {slowest:.1?}, though all else held: {summary}");
    Ok(format!("{summary}, slowest recovery {slowest:.1?}, 4 planted faults caught"))
}

/// Returns the count of faults, and the longest that the regions took to be served after some.
async fn inflict(members: &mut Members, stage: &Stage, length: Duration, mut random: Rng) -> Result<(usize, Duration)> {
    let (started, mut count, mut slowest) = (Instant::now(), 0, Duration::ZERO);
    loop {
        let (faults, time) = (Fault::draw(members, &mut random), Duration::from_millis(random.u64(500..12_000)));
        let names: Vec<_> = faults.iter().map(|fault| fault.describe(members)).collect();
        println!("{:6.1} s  for {time:.1?}: {}", started.elapsed().as_secs_f64(), names.join("; "));
        for fault in &faults {
            fault.set(members, true).await?;
            sleep(Duration::from_millis(random.u64(..1000))).await;
        }
        sleep(time).await;
        for fault in &faults {
            fault.set(members, false).await?;
        }
        members.check_all_run()?;
        count += faults.len();

        // Otherwise the next faults come in the middle of the recovery.
        let (is_calm, is_last) = (random.u8(..3) > 0, started.elapsed() >= length);
        if is_calm || is_last {
            let served = regions::time_until_served(stage.client(&mut random), RECOVERY_PATIENCE).await?;
            let took = served.with_context(|| format!("a region is not served after {RECOVERY_PATIENCE:?}"))?;
            println!("{:6.1} s  every region served after {took:.1?}", started.elapsed().as_secs_f64());
            slowest = slowest.max(took);
            sleep(Duration::from_millis(random.u64(1000..6000))).await;
        }
        if is_last {
            return Ok((count, slowest));
        }
    }
}

fn must_find(planted: &str, checked: Result<String>) -> Result<()> {
    match checked {
        Err(error) if error.to_string().contains(planted) => Ok(()),
        other => bail!("a checker missed its planted fault ({planted}): {other:?}"),
    }
}
