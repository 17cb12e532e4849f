//! What one crash costs the master, in a cluster that is otherwise at rest.

use std::error::Error;
use std::time::Duration;

use staffa_model::{AdminCommand, TableSchema, meta};
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::world::{State, World};
use crate::{Tally, runtime_for};

/// Longer than the cleaner rests.
const TIME_TO_REST: Duration = Duration::from_secs(300);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// All that happens from the crash of one of `servers` until its regions are served again.
pub fn cost_of_failover(servers: usize, regions_each: usize) -> Result<Tally, Box<dyn Error>> {
    runtime_for(0).enable_time().start_paused(true).build()?.block_on(async {
        let world = World::new(0);
        let server = staffa_regionserver::Config::coordinated(2 << 20);
        let master = staffa_master::Config::new(server.lease);
        let cluster = Cluster::start(
            world.clone(),
            Plan { masters: 1, servers, journals: 0, server, master, ..Plan::by_chance(&world) },
        );
        sleep(Duration::from_secs(10)).await;

        let (admin, schema) = (cluster.operator().admin(), TableSchema::new("t".parse()?).with_family("f", &[])?);
        let split_keys = (1..servers * regions_each).map(|region| format!("{region:05}").into()).collect();
        admin.execute(AdminCommand::CreateTable { schema, split_keys }).await?;
        sleep(TIME_TO_REST).await;

        let mut loads = admin.cluster_status().await?.servers;
        loads.retain(|load| load.regions.iter().all(|at| at.region.id != meta::REGION_ID));
        let victim = loads.pop().ok_or("every server has meta")?.server;
        let node =
            cluster.hosts().into_iter().map(|host| cluster.node(host)).find(|node| node.address == victim.address);
        let before = world.tally();
        node.ok_or("no machine has that server")?.process.set(State::Dead);
        loop {
            sleep(LOOK_EVERY).await;
            let status = admin.cluster_status().await?;
            if status.servers.iter().all(|load| load.server != victim)
                && status.servers.iter().map(|load| load.regions.len()).sum::<usize>() > servers * regions_each
            {
                return Ok(world.tally().since(&before));
            }
        }
    })
}
