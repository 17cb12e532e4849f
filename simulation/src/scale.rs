//! What a large cluster costs its master. The region servers are real too, and their regions are empty.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use staffa_client::AdminClient;
use staffa_model::{AdminCommand, Mutation, Switch, TableName, TableSchema};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::workload::table_name;
use crate::world::{Host, State, World};
use crate::{Tally, faults, master_cpu, runtime_for};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// With three, a cluster has the 1,000 regions that a failover's cost is compared with.
const FEWEST_SERVERS: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(600);
/// Long enough for two rounds of the balancer.
const MEASURED_REST: Duration = Duration::from_secs(40);
const MAX_RESTING_SHARE: f64 = 0.05;
const MAX_START_CPU: Duration = Duration::from_secs(10);
/// A pass of the cleaner, or meta's flush, may fall within one failover and not the other.
const MAX_FAILOVER_GROWTH: f64 = 1.1;

/// What one step took.
struct Cost {
    cpu: Duration,
    time: Duration,
    tally: Tally,
}

struct Run {
    cluster: Arc<Cluster>,
    admin: AdminClient,
    table: TableName,
    regions: usize,
}

/// Prints each step, and returns the main figures, or the first target that is missed.
pub fn run_at_scale(servers: usize) -> Outcome<String> {
    let small = simulate(FEWEST_SERVERS, async |run| run.fail_over(1).await)?;
    simulate(servers, async |run| {
        let resting = run.measure("rest", sleep(MEASURED_REST).map(Ok)).await?;
        let share = resting.cpu.as_secs_f64() / resting.time.as_secs_f64();
        let large = run.fail_over(1).await?;
        run.fail_over(servers / 3).await?;
        let start = run.replace_master().await?.cpu;
        run.clean_amid_splits().await?;
        run.execute("disable the table", AdminCommand::DisableTable { table: run.table.clone() }).await?;
        run.execute("drop the table", AdminCommand::DropTable { table: run.table.clone() }).await?;

        let figures = format!(
            "{servers} servers, {} regions: {:.2}% of a core at rest, {start:.1?} of CPU to start, {large:.1} requests \
             to fail a region over and {small:.1} at 1,000 regions",
            run.regions,
            share * 100.0
        );
        let is_met =
            share > 0.0 && share < MAX_RESTING_SHARE && start < MAX_START_CPU && large <= small * MAX_FAILOVER_GROWTH;
        if is_met { Ok(figures) } else { Err(figures.into()) }
    })
}

fn simulate<T>(servers: usize, steps: impl AsyncFnOnce(&Run) -> Outcome<T>) -> Outcome<T> {
    let mut builder = runtime_for(0);
    master_cpu::count_tasks(&mut builder);
    builder.enable_time().start_paused(true).build()?.block_on(async {
        let world = World::new(0);
        tokio::select! {
            biased;
            violation = world.violated() => Err(violation.into()),
            outcome = async { steps(&Run::start(&world, servers).await?).await } => outcome,
        }
    })
}

impl Run {
    async fn start(world: &Arc<World>, servers: usize) -> Outcome<Self> {
        let plan =
            Plan { masters: 2, servers, network_latency_ms: 1, bucket_latency_ms: 25, ..Plan::quiet(world, 16 << 20) };
        let cluster = Cluster::start(world.clone(), plan);
        for at in [None, Some(Host::Bucket)] {
            world.links.set_weather(at, faults::fair_weather(&cluster, at));
        }
        sleep(Duration::from_secs(10)).await;
        let (admin, table, regions) = (cluster.operator().admin(), table_name("t"), servers * 1000 / 3);
        println!("{servers} servers and {regions} regions");
        let split_keys = (1..regions).map(|region| format!("{region:06}").into()).collect();
        let create =
            AdminCommand::CreateTable { schema: TableSchema::new(table.clone()).with_family("f", &[])?, split_keys };
        let run = Self { cluster, admin, table, regions };
        run.execute("create the table", create).await?;
        run.until(|| run.cluster.audit.last_request().elapsed() > Duration::from_secs(10)).await?;
        Ok(run)
    }

    async fn measure(&self, what: &str, step: impl Future<Output = Outcome>) -> Outcome<Cost> {
        let (cpu, started, tally) = (master_cpu::used(), Instant::now(), self.cluster.world.tally());
        step.await.map_err(|error| format!("{what}: {error}"))?;
        let cost = Cost {
            cpu: master_cpu::used() - cpu,
            time: started.elapsed(),
            tally: self.cluster.world.tally().since(&tally),
        };
        let requests = cost.tally.of("bucket requests of masters");
        println!(
            "  {what}: {:.1?}, in which the master took {:.2?} of CPU and sent the bucket {requests} requests",
            cost.time, cost.cpu
        );
        Ok(cost)
    }

    async fn execute(&self, what: &str, command: AdminCommand) -> Outcome<Cost> {
        self.measure(what, async { Ok(self.admin.execute(command).await?) }).await
    }

    async fn until(&self, holds: impl Fn() -> bool) -> Outcome {
        let started = Instant::now();
        while !holds() {
            if started.elapsed() > PATIENCE {
                return Err(format!("it has not happened within {PATIENCE:?}").into());
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Kills servers that do not have meta. Returns the master's requests and writes for each of their regions.
    async fn fail_over(&self, servers: usize) -> Outcome<f64> {
        let (world, mut victims) = (&self.cluster.world, self.admin.cluster_status().await?.servers);
        victims.retain(|load| load.regions.iter().all(|load| load.region.table == self.table));
        victims.truncate(servers);
        let lost = victims.iter().map(|load| load.regions.len() as u64).sum::<u64>();
        let recovered = world.tally().of("failovers") + lost;
        let crash = async {
            victims.iter().for_each(|load| self.kill(&load.server.address));
            self.until(|| world.tally().of("failovers") >= recovered).await?;
            // Until meta has the last of them.
            while !self
                .admin
                .list_regions(&self.table)
                .await?
                .iter()
                .all(|at| victims.iter().all(|it| at.server.as_ref() != Some(&it.server)))
            {
                sleep(LOOK_EVERY).await;
            }
            Ok(())
        };
        let tally = self.measure(&format!("lose {servers} of the servers, with {lost} regions"), crash).await?.tally;
        let work = ["bucket requests of masters", "orders to open", "rows written to meta"].map(|what| tally.of(what));
        Ok(work.iter().sum::<u64>() as f64 / lost as f64)
    }

    fn kill(&self, address: &str) {
        let nodes = self.cluster.hosts().into_iter().map(|host| self.cluster.node(host));
        nodes.filter(|node| node.address == address).for_each(|node| node.process.set(State::Dead));
    }

    /// Until the standby is active, and has had every server's regions from its heartbeats.
    async fn replace_master(&self) -> Outcome<Cost> {
        let (world, active) = (&self.cluster.world, self.admin.cluster_status().await?.master);
        let elections = world.tally().of("masters elected");
        let replace = async {
            self.kill(&active);
            self.until(|| world.tally().of("masters elected") > elections).await?;
            sleep(Duration::from_secs(2)).await;
            Ok(())
        };
        let cost = self.measure("replace the master", replace).await?;
        let status = self.admin.cluster_status().await?;
        match status.servers.iter().map(|load| load.regions.len()).sum::<usize>() {
            served if served > self.regions && status.regions_in_transition.is_empty() => Ok(cost),
            served => Err(format!("only {served} regions are served").into()),
        }
    }

    async fn clean_amid_splits(&self) -> Outcome<Cost> {
        let (world, garbage) = (&self.cluster.world, table_name("garbage"));
        self.admin.execute(AdminCommand::SetSwitch { switch: Switch::Balance, on: false }).await?;
        self.admin.create_table(TableSchema::new(garbage.clone()).with_family("f", &[])?).await?;
        self.cluster.operator().table(garbage.clone()).mutate(Mutation::new("r").put("f", "q", "v")).await?;
        self.admin.execute(AdminCommand::DisableTable { table: garbage.clone() }).await?;
        let region = self.admin.list_regions(&garbage).await?[0].region.id;
        let file = self.cluster.audit.manifest_of(region).and_then(|manifest| manifest.file_ids().next());
        let file = staffa_storage::layout::file(file.ok_or("the table has no file")?);
        let split = async {
            for number in 0.. {
                let key = Some(format!("{:06}.{number}", world.below(self.regions)).into());
                self.admin.execute(AdminCommand::Split { table: self.table.clone(), region: None, key }).await?;
            }
            Ok(())
        };
        let clean = async {
            self.admin.execute(AdminCommand::DropTable { table: garbage.clone() }).await?;
            self.until(|| !self.cluster.audit.store.contains(&file)).await
        };
        let race = async {
            tokio::select! {
                biased;
                cleaned = clean => cleaned,
                failed = split => failed,
            }
        };
        let cost = self.measure("delete a dropped table's file while one split follows another", race).await?;
        println!("    there were {} splits", cost.tally.of("splits"));
        Ok(cost)
    }
}
