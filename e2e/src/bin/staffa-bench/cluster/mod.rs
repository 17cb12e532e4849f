//! What a cluster on etcd and MinIO does to its writers, all of whom go through the gateway.

pub mod changes;
pub mod cold;
pub mod journal;
pub mod replication;
mod writers;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use staffa_client::{AdminCommand, Mutation, Scan, ServerInfo, Switch, Table, TableSchema};
use staffa_e2e::{Cluster, Layout, rows};
use tokio::time::{Instant, sleep};

use writers::{Writers, random_row};

const WRITERS: usize = 16;
const ROUNDS: usize = 3;
const WARM_UP: Duration = Duration::from_secs(2);
const MEASURED: Duration = Duration::from_secs(10);
const MOST_REGIONS: u64 = 2000;
/// The cleaner rests for up to 200 s between passes, so the work that an event leaves can come that long after it.
const PAST_LONGEST_REST: Duration = Duration::from_secs(210);
/// About what a request to S3 takes.
pub const S3_DELAY: Duration = Duration::from_millis(25);
const META: &str = "hbase:catalog";

/// What was measured, the figure's unit, and its value.
pub type Figure = (&'static str, &'static str, f64);

/// With journal nodes of the usual size, and a bucket that can be slowed.
pub fn journaled() -> Layout {
    Layout { masters: 1, journals: 3, journal_flags: Vec::new(), has_delay: true, ..Layout::default() }
}

/// A cluster that moves and merges regions only when asked, and splits none.
async fn start(layout: Layout) -> Result<Cluster> {
    let cluster = layout.start().await?;
    for switch in [Switch::Balance, Switch::Split, Switch::Normalize] {
        execute(&cluster, AdminCommand::SetSwitch { switch, on: false }).await?;
    }
    Ok(cluster)
}

async fn execute(cluster: &Cluster, command: AdminCommand) -> Result<()> {
    Ok(cluster.client().await?.admin().execute(command).await?)
}

/// Its regions divide the keys of [`random_row`] evenly.
async fn create(cluster: &Cluster, name: &str, regions: u64) -> Result<Table> {
    let schema = TableSchema::new(name.parse()?).with_family("f", &[])?;
    let split_keys = (1..regions).map(|region| start_key(region, regions).into()).collect();
    execute(cluster, AdminCommand::CreateTable { schema, split_keys }).await?;
    Ok(cluster.client().await?.table(name.parse()?))
}

fn start_key(region: u64, regions: u64) -> String {
    format!("{:016x}", u64::MAX / regions * region)
}

fn print_pauses(what: &str, pauses: &[Duration]) {
    let pauses: Vec<_> = pauses.iter().map(|pause| format!("{:.2}", pause.as_secs_f64())).collect();
    println!("longest write pause, {what}: {} s", pauses.join(", "));
}

/// A crash, moves and splits, of a small region and of a large one.
pub async fn moves(large_bytes: u64) -> Result<()> {
    let mut cluster = start(Layout::default()).await?;
    for (name, bytes) in [("small", 0), ("large", large_bytes)] {
        let table = create(&cluster, name, 1).await?;
        rows::load(&table, 0..bytes / 1000).await?;
        execute(&cluster, AdminCommand::Flush { table: name.parse()? }).await?;
        let mut writers = Writers::start(&table, WRITERS, Duration::ZERO, random_row);
        writers.run_for(WARM_UP).await?;

        let victim = cluster.server_of(name).await?;
        let failover = writers.longest_pause(crash(&mut cluster, &victim, true)).await?;
        cluster.add_server().await?;
        cluster.until_settled(3).await?;

        let admin = cluster.client().await?.admin();
        let (mut moves, mut splits) = (Vec::new(), Vec::new());
        for round in 0..2 * ROUNDS {
            let region = admin.list_regions(table.name()).await?[0].region.id;
            let (pauses, command) = match round < ROUNDS {
                true => (&mut moves, AdminCommand::Move { region, server: None }),
                false => (&mut splits, AdminCommand::Split { table: name.parse()?, region: Some(region), key: None }),
            };
            admin.execute(AdminCommand::SetSwitch { switch: Switch::Split, on: round >= ROUNDS }).await?;
            pauses.push(writers.longest_pause(async { Ok(admin.execute(command).await?) }).await?);
            admin.execute(AdminCommand::SetSwitch { switch: Switch::Split, on: false }).await?;
        }
        ensure!(admin.list_regions(table.name()).await?.len() == ROUNDS + 1, "a split did not happen");
        print_pauses(&format!("reported crash under a region of {} MB", bytes / 1_000_000), &[failover]);
        print_pauses(&format!("move of a region of {} MB", bytes / 1_000_000), &moves);
        print_pauses(&format!("split of a region of {} MB", bytes / 1_000_000), &splits);
    }
    cluster.discard();
    Ok(())
}

/// One of three servers.
async fn choose_victim(cluster: &Cluster, has_meta: bool) -> Result<ServerInfo> {
    let meta = cluster.server_of(META).await?;
    let mut servers = cluster.until_settled(3).await?.servers.into_iter().map(|load| load.server);
    servers.find(|server| (*server == meta) == has_meta).context("no server to kill")
}

async fn crash(cluster: &mut Cluster, server: &ServerInfo, is_reported: bool) -> Result<()> {
    cluster.kill(&server.address).await?;
    if is_reported {
        execute(cluster, AdminCommand::ReportExit { log: server.log }).await?;
    }
    Ok(())
}

/// `kill -9` of a server with unflushed writes, which in every other round has meta too.
pub async fn crashes() -> Result<()> {
    let mut cluster = start(Layout::default()).await?;
    let mut writers = Writers::start(&create(&cluster, "t", 6).await?, WRITERS, Duration::ZERO, random_row);
    for (what, is_reported) in [("reported crash", true), ("unreported crash", false)] {
        let mut pauses = Vec::new();
        for has_meta in [false, true, false, true] {
            writers.run_for(MEASURED).await?;
            let victim = choose_victim(&cluster, has_meta).await?;
            pauses.push(writers.longest_pause(crash(&mut cluster, &victim, is_reported)).await?);
            cluster.add_server().await?;
            cluster.until_settled(3).await?;
            execute(&cluster, AdminCommand::Balance).await?;
        }
        print_pauses(what, &pauses);
    }
    cluster.discard();
    Ok(())
}

/// 64 writers, with 100 ms added to every call to the bucket.
pub async fn slow_bucket() -> Result<()> {
    let cluster = start(Layout { has_delay: true, ..Layout::default() }).await?;
    let table = create(&cluster, "t", 1).await?;
    cluster.delay.set(Duration::from_millis(100));
    let increment: fn(&mut Rng) -> Mutation = |_| Mutation::new("counter").increment("f", "n", 1);
    for (what, next) in [("writers", random_row as fn(&mut Rng) -> Mutation), ("incrementers of one cell", increment)] {
        let mut writers = Writers::start(&table, 64, Duration::ZERO, next);
        writers.run_for(WARM_UP).await?;
        println!("100 ms added to the bucket, 64 {what}: {:.0} writes/s", writers.rate(MEASURED).await?);
    }
    cluster.discard();
    Ok(())
}

/// Of flushed tables: a small one, one of many bytes, and some of many regions.
pub async fn snapshots(large_bytes: u64) -> Result<()> {
    let cluster = start(Layout::default()).await?;
    for (name, regions, bytes) in
        [("small", 1, 1 << 20), ("large", 4, large_bytes), ("wide", 100, 1 << 20), ("wider", 1000, 8 << 20)]
    {
        rows::load(&create(&cluster, name, regions).await?, 0..bytes / 1000).await?;
        execute(&cluster, AdminCommand::Flush { table: name.parse()? }).await?;
        let (copy, started) = (format!("{name}_copy"), Instant::now());
        execute(&cluster, AdminCommand::Snapshot { table: name.parse()?, name: name.parse()? }).await?;
        let taken = started.elapsed();
        execute(&cluster, AdminCommand::CloneSnapshot { name: name.parse()?, table: copy.parse()? }).await?;
        let cloned = started.elapsed() - taken;
        rows::read(&cluster.client().await?.table(copy.parse()?), 0).await?;
        println!(
            "{} MB in {regions} regions: a snapshot takes {taken:.0?}, and a clone {cloned:.0?}",
            bytes / 1_000_000
        );
    }
    cluster.discard();
    Ok(())
}

/// Opening many regions, and failing over a third of them, each with an unflushed row.
pub async fn many_regions() -> Result<()> {
    for regions in [MOST_REGIONS / 4, MOST_REGIONS / 2, MOST_REGIONS] {
        let mut cluster = start(Layout::default()).await?;
        let started = Instant::now();
        let table = create(&cluster, "t", regions).await?;
        let opened = started.elapsed();

        let rows = (0..regions).map(|region| Mutation::new(start_key(region, regions)).put("f", "q", "v"));
        table.batch(rows).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        let (victim, started) = (cluster.server_of("t").await?, Instant::now());
        crash(&mut cluster, &victim, true).await?;
        cluster.until_settled(2).await?;
        let failed_over = started.elapsed();
        ensure!(table.count(Scan::all()).await? == regions, "a row was lost");

        println!("{regions} regions: open in {opened:.2?}, a third fail over in {failed_over:.2?}");
        if regions == MOST_REGIONS {
            let busy = until_silent_for(&mut cluster, PAST_LONGEST_REST).await?;
            println!("idle, they sent the bucket requests for up to {busy:.0?}, then none for {PAST_LONGEST_REST:?}");
        }
        cluster.discard();
    }
    Ok(())
}

/// The same number of regions on one server.
pub async fn one_server() -> Result<()> {
    let mut cluster = start(Layout { masters: 1, servers: 1, ..Layout::default() }).await?;
    let table = create(&cluster, "t", MOST_REGIONS).await?;
    let mut writers = Writers::start(&table, 256, Duration::ZERO, random_row);
    let rate = writers.rate(MEASURED).await?;
    drop(writers);
    execute(&cluster, AdminCommand::Flush { table: table.name().clone() }).await?;
    ensure!(table.count(Scan::all()).await? >= (rate * MEASURED.as_secs_f64()) as u64, "a row was lost");

    let address = cluster.server_of("t").await?.address;
    let mib = cluster.node(&address)?.usage()?.peak_resident_bytes >> 20;
    println!("{MOST_REGIONS} regions on one server: 256 writers make {rate:.0} writes/s, in at most {mib} MiB");
    cluster.discard();
    Ok(())
}

/// All but reads. A master always reads a little, to learn whether another deployment wants the bucket.
async fn costly_requests(cluster: &mut Cluster) -> Result<u64> {
    let counts = cluster.bucket_requests().await?;
    Ok(counts.into_iter().filter(|(operation, _)| !operation.starts_with("get")).map(|(_, count)| count).sum())
}

/// Returns how long it took for the last [costly](costly_requests) request to pass.
async fn until_silent_for(cluster: &mut Cluster, silence: Duration) -> Result<Duration> {
    let (started, mut busy) = (Instant::now(), Duration::ZERO);
    let mut counts = costly_requests(cluster).await?;
    while started.elapsed() < busy + silence {
        sleep(MEASURED).await;
        let earlier = std::mem::replace(&mut counts, costly_requests(cluster).await?);
        if counts != earlier {
            busy = started.elapsed();
        }
        ensure!(busy < 3 * PAST_LONGEST_REST, "an idle cluster still calls the bucket after {busy:.0?}: {counts:?}");
    }
    Ok(busy)
}

/// Requests to a bucket that is about as slow as S3, which charges for each.
pub async fn requests() -> Result<()> {
    let mut cluster = start(Layout { has_delay: true, ..Layout::default() }).await?;
    let table = create(&cluster, "t", 3).await?;
    cluster.delay.set(S3_DELAY);
    until_silent_for(&mut cluster, 3 * MEASURED).await?;
    let time = 2 * MEASURED;
    for (count, rest) in [(0, Duration::ZERO), (1, Duration::from_secs(1)), (256, Duration::ZERO)] {
        let mut writers = Writers::start(&table, count, rest, random_row);
        writers.run_for(WARM_UP).await?;
        let (before, rate) = (cluster.metrics().await?, writers.rate(time).await);
        let counts = cluster.metrics().await?.since(&before).bucket_requests();
        let per_second =
            |(operation, count): (String, u64)| format!(" {operation} {:.2}", count as f64 / time.as_secs_f64());
        let counts: String = counts.into_iter().map(per_second).collect();
        println!("at {:.0} writes/s, requests a second:{}", rate?, if counts.is_empty() { " none" } else { &counts });
    }
    cluster.discard();
    Ok(())
}
