//! From the last release to this build: a cluster that runs, and the bucket that a killed one left.
//!
//! Never change a sample in `tests/formats/`. For a new release, add one:
//! `STAFFA_SAMPLE=v2-cluster cargo test --workspace --test it -- --ignored write_a_cluster_sample`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use staffa_client::{Client, Get, Mutation, Scan};
use staffa_e2e::{Cluster, Layout, released_tree, repository, run, staffa};
use staffa_model::Nonce;
use tokio::time::sleep;

use crate::cluster_faults::{finish, flushing_often, under_load};

fn of_the_last_release(layout: Layout) -> Result<Layout> {
    Ok(Layout { staffad: Some(released_tree()?.join("target/release/staffad")), ..layout })
}

/// Splits and merges, so that old and new processes read each other's manifests.
async fn reshape(cluster: &Cluster) -> Result<()> {
    cluster.shell("split 'rows', '0250'").await?.success()?;
    let regions = cluster.client().await?.admin().list_regions(&"rows".parse()?).await?;
    let [left, right] = [0, 1].map(|index| regions[index].region.id);
    cluster.shell(&format!("merge_region '{left}', '{right}'")).await?.success().map(drop)
}

#[tokio::test]
#[ignore = "make e2e-upgrade"]
async fn the_last_release_rolls_to_this_build_under_load() -> Result<()> {
    for roles in [["master", "regionserver", "gateway"], ["gateway", "regionserver", "master"]] {
        let (mut cluster, mut traffic) = under_load(of_the_last_release(flushing_often())?).await?;
        for address in roles.map(|role| cluster.addresses(role)).concat() {
            cluster.node(&address)?.upgrade().await?;
            cluster.until_settled(3).await?;
            reshape(&cluster).await.with_context(|| format!("{roles:?}, after {address}"))?;
            traffic.flows().await?;
        }
        finish(cluster, traffic, 3).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-upgrade"]
async fn the_last_release_answers_the_retry_of_an_append_that_this_build_applied() -> Result<()> {
    let mut cluster = of_the_last_release(Layout { masters: 1, servers: 2, ..Layout::default() })?.start().await?;
    let [new, old] = <[String; 2]>::try_from(cluster.addresses("regionserver")).expect("there are two");
    for address in [&cluster.addresses("master")[0], &new] {
        cluster.node(address)?.upgrade().await?;
    }
    cluster.until_settled(2).await?;
    cluster.shell("balance_switch false; create 't', 'f'").await?.success()?;
    let client = cluster.client().await?;
    let region = client.admin().list_regions(&"t".parse()?).await?[0].region.id;
    let mut append = Mutation::new("row").append("f", "q", vec![7; 1000]);
    append.nonce = Some(Nonce { id: 1, first_attempt: false });
    for server in [new, old] {
        cluster.shell(&format!("move '{region}', '{server}'")).await?.success()?;
        // Long enough for the master to have told each server of the other.
        sleep(Duration::from_secs(3)).await;
        let answer = client.table("t".parse()?).mutate(append.clone()).await?.row;
        assert_eq!(answer.value("f", "q"), Some(&[7; 1000][..]));
    }
    cluster.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-upgrade"]
async fn no_table_gets_a_durability_that_the_last_release_cannot_read() -> Result<()> {
    let mut cluster = of_the_last_release(Layout { masters: 1, servers: 1, ..Layout::default() })?.start().await?;
    for address in ["master", "gateway"].map(|role| cluster.addresses(role)).concat() {
        cluster.node(&address)?.upgrade().await?;
    }
    let old = cluster.until_settled(1).await?.servers.remove(0).server.address;
    cluster.shell("create 't', 'f'").await?.success()?;
    let commands = ["create 'u', 'f', {DURABILITY => 'BUCKET'}", "alter 't', DURABILITY => 'BUCKET'"];
    for command in commands {
        let refusal = cluster.shell(command).await?.stderr;
        assert!(refusal.contains(&format!("needs the server at {old} to be upgraded")), "{refusal}");
    }
    cluster.node(&old)?.upgrade().await?;
    cluster.until_settled(1).await?;
    cluster.shell(&commands.join("; ")).await?.success()?;
    cluster.discard();
    Ok(())
}

fn samples() -> PathBuf {
    repository().join("e2e/tests/formats")
}

fn key(row: u32) -> String {
    format!("row{row:02}")
}

async fn write_rows(client: &Client, rows: std::ops::Range<u32>) -> Result<()> {
    let (table, count) = (client.table("t".parse()?), rows.len() as i64);
    let puts = rows.map(|row| Mutation::new(key(row)).put("f", "q", key(row)));
    for outcome in table.batch(puts.chain([Mutation::new("counter").increment("f", "n", count)])).await? {
        outcome?;
    }
    Ok(())
}

/// Leaves files that a split, a merge and a snapshot share, a WAL that a failover split, and two that are open.
#[tokio::test]
#[ignore = "writes a new sample"]
async fn write_a_cluster_sample() -> Result<()> {
    let sample = samples().join(std::env::var("STAFFA_SAMPLE")?);
    assert!(!sample.exists(), "a sample never changes");
    let mut cluster = of_the_last_release(Layout::default())?.start().await?;
    let client = cluster.client().await?;
    cluster.shell("create 't', 'f', SPLITS => ['row10', 'row20']").await?.success()?;
    write_rows(&client, 0..30).await?;
    cluster.shell("flush 't'; snapshot 't', 'kept'; split 't', 'row25'; deleteall 't', 'row03'").await?.success()?;
    let regions = client.admin().list_regions(&"t".parse()?).await?;
    cluster.shell(&format!("merge_region '{}', '{}'", regions[0].region.id, regions[1].region.id)).await?.success()?;
    write_rows(&client, 30..35).await?;
    cluster.kill(&cluster.server_of("t").await?.address).await?;
    cluster.until_settled(2).await?;
    write_rows(&client, 35..40).await?;
    cluster.kill_all().await?;

    let bucket = crate::bucket::open(&cluster.minio, &cluster.minio.url("data")).await?;
    for object in bucket.list(&"".into()).await? {
        let file = sample.join(object.location.as_ref());
        fs::create_dir_all(file.parent().context("a file has a folder")?)?;
        fs::write(file, bucket.get(&object.location).await?)?;
    }
    cluster.discard();
    Ok(())
}

async fn upload(sample: &Path, cluster: &Cluster) -> Result<()> {
    let bucket = crate::bucket::open(&cluster.minio, &cluster.minio.url("data")).await?;
    let mut unread = vec![sample.to_owned()];
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
        } else {
            bucket.put(&path.strip_prefix(sample)?.to_string_lossy().as_ref().into(), fs::read(&path)?.into()).await?;
        }
    }
    Ok(())
}

async fn expect_rows(client: &Client, table: &str, rows: impl Iterator<Item = u32>, counter: i64) -> Result<()> {
    let table = client.table(table.parse()?);
    let (mut scanner, mut found) = (table.scan(Scan::prefix("row")), Vec::new());
    while let Some(row) = scanner.next().await? {
        assert_eq!(row.cell("f", "q").context("a row lacks its cell")?.value, row.key());
        found.push(String::from_utf8(row.key().to_vec())?);
    }
    assert_eq!(found, Vec::from_iter(rows.map(key)));
    assert_eq!(table.get(Get::new("counter")).await?.cell("f", "n").and_then(|cell| cell.counter()), Some(counter));
    Ok(())
}

#[tokio::test]
async fn every_sample_that_a_cluster_wrote_opens_whole() -> Result<()> {
    let samples = fs::read_dir(samples())?.collect::<Result<Vec<_>, _>>()?;
    assert!(!samples.is_empty());
    for sample in samples {
        let mut cluster = Layout { masters: 1, servers: 2, ..Layout::default() }.start_stores().await?;
        upload(&sample.path(), &cluster).await?;
        cluster.start_nodes().await?;
        let client = cluster.client().await?;
        for script in ["clone_snapshot 'kept', 'clone'", "major_compact 't'"] {
            cluster.shell(script).await?.success()?;
            expect_rows(&client, "t", (0..40).filter(|&row| row != 3), 40).await?;
            expect_rows(&client, "clone", 0..30, 30).await?;
        }
        cluster.kill_all().await?;
        let verify = ["verify", "--data", &cluster.minio.url("data")];
        run(staffa()?.args(verify).envs(cluster.minio.environment()), "").await?.success()?;
        cluster.discard();
    }
    Ok(())
}
