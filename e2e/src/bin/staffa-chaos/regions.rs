//! Keeps the regions changing, and finds out when all of them are served.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::future::try_join_all;
use staffa_client::{AdminCommand, Client, Get, Mutation, RegionLocation, TableName};
use tokio::time::{Instant, sleep, timeout};

use crate::stage::{PROBE_FAMILY, Stage, TABLES};

const MOST_REGIONS_IN_A_TABLE: usize = 10;
const PROBE_TIME: Duration = Duration::from_secs(1);

/// Returns how many commands of each kind succeeded.
pub async fn reshape(stage: Arc<Stage>, mut random: Rng) -> Result<BTreeMap<&'static str, u32>> {
    let mut done = BTreeMap::new();
    while stage.rest(1500).await {
        let table: TableName = TABLES[random.usize(..TABLES.len())].parse()?;
        let admin = stage.client(&mut random).admin();
        let Ok(regions) = admin.list_regions(&table).await else { continue };
        let at = random.usize(..regions.len());
        let region = regions[at].region.id;
        let (kind, command) = match random.u8(..6) {
            0..3 if random.usize(2..=MOST_REGIONS_IN_A_TABLE) > regions.len() || at == 0 => {
                let key = Some(format!("{:04x}", random.u16(1..)).into());
                ("splits", AdminCommand::Split { table, region: None, key })
            }
            0..3 => ("merges", AdminCommand::Merge { regions: vec![regions[at - 1].region.id, region] }),
            3 => ("moves", AdminCommand::Move { region, server: None }),
            4 => ("flushes", AdminCommand::FlushRegion { table, region }),
            _ => {
                let major = random.bool();
                ("compactions", AdminCommand::CompactRegion { table, region, family: None, major, wait: true })
            }
        };
        // Refusals are expected: a key may be a boundary already, and a region may be on its way elsewhere.
        if admin.execute(command).await.is_ok() {
            *done.entry(kind).or_default() += 1;
        }
    }
    Ok(done)
}

/// How long it takes until every region has taken a write and a read. None if that is longer than `patience`.
pub async fn time_until_served(client: &Client, patience: Duration) -> Result<Option<Duration>> {
    let (client, started) = (client.with_timeout(PROBE_TIME), Instant::now());
    let probe_region = async |location: RegionLocation| {
        let (table, key) = (client.table(location.region.table), [&location.region.range.start[..], b"\0"].concat());
        insist(async || table.mutate(Mutation::new(key.clone()).delete_family(PROBE_FAMILY)).await).await;
        insist(async || table.get(Get::new(key.clone())).await).await;
        anyhow::Ok(())
    };
    let probe_table = async |name: &str| {
        let name: TableName = name.parse()?;
        let regions = insist(async || client.admin().list_regions(&name).await).await;
        try_join_all(regions.into_iter().map(&probe_region)).await
    };
    let probed = timeout(patience, try_join_all(TABLES.map(&probe_table))).await;
    Ok(probed.ok().transpose()?.map(|_| started.elapsed()))
}

async fn insist<T, E>(attempt: impl AsyncFn() -> Result<T, E>) -> T {
    loop {
        match attempt().await {
            Ok(answer) => return answer,
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}
