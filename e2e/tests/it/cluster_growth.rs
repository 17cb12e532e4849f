//! A cluster spreads its regions by itself, and gives them up on request, unseen by its clients.

use anyhow::Result;
use staffa_client::{ClusterStatus, Mutation, Scan};
use staffa_e2e::{Layout, Signal};

use crate::cluster_faults::{finish, flushing_often, under_load};

/// How many regions of `table` each server has.
fn spread(status: &ClusterStatus, table: &str) -> Vec<usize> {
    let of_table = |regions: &[staffa_client::RegionLoad]| {
        regions.iter().filter(|load| load.region.table.to_string() == table).count()
    };
    status.servers.iter().map(|load| of_table(&load.regions)).collect()
}

#[tokio::test]
async fn one_region_splits_and_spreads_and_a_new_server_takes_its_share() -> Result<()> {
    const ROWS: u64 = 12_000;
    let mut cluster = flushing_often().start().await?;
    cluster.shell("create 'big', 'f', MAX_FILESIZE => '2097152'").await?.success()?;
    let table = cluster.client().await?.table("big".parse()?);
    let (mut writer, mut random) = (table.writer(), fastrand::Rng::with_seed(1));
    for row in 0..ROWS {
        let mut value = vec![0; 1000];
        random.fill(&mut value);
        writer.write(Mutation::new(format!("{:016x}", row.reverse_bits())).put("f", "q", value), ()).await?;
    }
    writer.flush().await?;

    for servers in [3, 4] {
        let is_even = |status: &ClusterStatus| {
            let spread = spread(status, "big");
            let regions: usize = spread.iter().sum();
            regions >= 6 && spread.len() == servers && spread.iter().all(|&count| count >= regions / servers)
        };
        cluster.until(&format!("an even spread over {servers} servers"), is_even).await?;
        assert_eq!(table.count(Scan::all()).await?, ROWS);
        cluster.add_server().await?;
    }
    cluster.discard();
    Ok(())
}

#[tokio::test]
async fn servers_are_drained_by_sigterm_and_from_the_shell() -> Result<()> {
    let (mut cluster, mut traffic) = under_load(Layout { servers: 4, ..flushing_often() }).await?;
    let meta = cluster.server_of("hbase:catalog").await?;
    assert!(cluster.node(&meta.address)?.end_with(Signal::TERM).await?.success());
    // Its regions had gone before it did.
    assert_eq!(cluster.client().await?.admin().cluster_status().await?.regions_in_transition, [""; 0]);
    traffic.flows().await?;

    let leaving = cluster.server_of("counters").await?.address;
    let holds = |status: &ClusterStatus| {
        status.servers.iter().any(|load| load.server.address == leaving && !load.regions.is_empty())
    };
    cluster.shell(&format!("decommission_regionservers '{leaving}', true; balancer")).await?.success()?;
    assert!(!holds(&cluster.until_settled(3).await?));
    traffic.flows().await?;

    let admin = cluster.client().await?.admin();
    let region = admin.list_regions(&"counters".parse()?).await?[0].region.id;
    let script = format!("recommission_regionserver '{leaving}'; balance_switch false; move '{region}', '{leaving}'");
    cluster.shell(&script).await?.success()?;
    assert_eq!(cluster.server_of("counters").await?.address, leaving);

    let regions = admin.list_regions(&"rows".parse()?).await?;
    let [left, right] = [1, 2].map(|index| regions[index].region.id);
    cluster.shell(&format!("merge_region '{left}', '{right}'; split 'rows', '0750'")).await?.success()?;
    let starts: Vec<_> =
        admin.list_regions(&"rows".parse()?).await?.into_iter().map(|at| at.region.range.start).collect();
    assert_eq!(starts, ["", "0500", "0750", "1500"]);
    finish(cluster, traffic, 3).await
}
