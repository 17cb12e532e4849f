//! A master resigns with one write to meta on its way, and another waiting for it.

use std::collections::BTreeSet;
use std::time::Duration;

use staffa_model::{AdminCommand, TableSchema};
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::runtime_for;
use crate::world::{Cut, Host, World};

async fn create_two_tables(seed: u64) {
    let world = World::new(seed);
    let server = staffa_regionserver::Config::coordinated(2 << 20);
    let (master, lease) = (staffa_master::Config::new(server.lease), server.lease);
    let plan = Plan { masters: 1, servers: 1, journals: 0, server, master, ..Plan::by_chance(&world) };
    let cluster = Cluster::start(world.clone(), plan);
    sleep(Duration::from_secs(10)).await;

    let admin = cluster.operator().admin();
    let create = |name: &str| {
        let schema = TableSchema::new(name.parse().unwrap()).with_family("f", &[]).unwrap();
        admin.execute(AdminCommand::CreateTable { schema, split_keys: Vec::new() })
    };
    // So that the server has read all that it needs of meta.
    create("first").await.unwrap();
    world.links.partition(0, vec![Cut { from: Host::Server(0), to: Host::Bucket, patience: 10 * lease }]);
    let depose = async {
        sleep(Duration::from_millis(300)).await;
        let term = cluster.node(Host::Master(0));
        cluster.etcd.revoke_master();
        while !cluster.etcd.is_master(&term.address) {
            sleep(Duration::from_millis(10)).await;
        }
        world.links.heal(0);
    };
    let (one, other, ()) = tokio::join!(create("one"), create("other"), depose);
    one.and(other).unwrap();

    let mut ids = BTreeSet::new();
    for table in ["one", "other"] {
        ids.extend(admin.list_regions(&table.parse().unwrap()).await.unwrap().iter().map(|at| at.region.id));
    }
    assert_eq!(ids.len(), 2, "seed {seed}");
}

#[test]
fn the_second_write_does_not_take_the_ids_of_the_first() {
    for seed in 0..8 {
        runtime_for(seed).enable_time().start_paused(true).build().unwrap().block_on(create_two_tables(seed));
    }
}
