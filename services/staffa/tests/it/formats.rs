//! A bucket as each format version left it must open, whole, for ever.
//!
//! Never change a sample in `tests/formats/`. For a new version, add one:
//! `STAFFA_SAMPLE=v2 cargo test -p staffa --test it -- --ignored write_a_sample`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use staffa::{Config, Standalone};
use staffa_api::{AdminExt, Call};
use staffa_bucket::Bucket;
use staffa_bucket::faults::Faults;
use staffa_client::{Client, Table};
use staffa_env::{Env, SimulatedClock};
use staffa_model::{
    AdminCommand, Caller, Edit, Get, Grant, Identity, Measure, Mutation, Namespace, Nonce, Quota, QuotaSubject, Rate,
    Result, Rights, Scan, SchemaChange, Scope, TableSchema, TableState, Token, TokenDigest,
};
use staffa_storage::takeover;

use crate::harness::{START_MS, World, authorizer_of, client_of, create, name, pass, put};

const FAMILIES: [(&str, &str); 3] = [("lz4", "LZ4"), ("plain", "NONE"), ("zstd", "ZSTD")];
const DIGEST: TokenDigest = TokenDigest([7; 32]);

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

fn value(row: usize) -> String {
    format!("value {row} ").repeat(20)
}

fn wide_row(row: usize) -> Mutation {
    FAMILIES
        .iter()
        .fold(Mutation::new(format!("row{row:02}")), |cells, (family, _)| cells.put_at(*family, "q", 5, value(row)))
}

fn increment() -> Mutation {
    let mut increment = Mutation::new("counter").increment("plain", "n", 7);
    increment.nonce = Some(Nonce { id: 1, first_attempt: false });
    increment
}

fn grant() -> Grant {
    Grant::new("@sales", Scope::Family(name("n:t"), "zstd".into()), Rights::READ).unwrap()
}

fn quota() -> Quota {
    Quota::new(QuotaSubject::User("ada".into()), Measure::Bytes, Rate::new(1 << 20, Duration::from_secs(60)).unwrap())
}

/// Leaves data in files, in a split WAL and in an open one, and a procedure half done.
#[tokio::test(start_paused = true)]
#[ignore = "writes a new sample"]
async fn write_a_sample() {
    let mut world = World::new().await;
    let namespace = Namespace::new("n", [("owner".into(), "ops".into())].into()).unwrap();
    world.run(AdminCommand::CreateNamespace(namespace)).await.unwrap();
    let schema = FAMILIES.iter().fold(TableSchema::new(name("n:t")), |schema, (family, codec)| {
        schema.with_family(*family, &[("COMPRESSION", codec), ("BLOCKSIZE", "1024"), ("VERSIONS", "2")]).unwrap()
    });
    world.run(AdminCommand::CreateTable { schema, split_keys: vec!["row15".into()] }).await.unwrap();
    let changes = vec![SchemaChange::SetTable { settings: [("METADATA.k".into(), "v".into())].into() }];
    world.run(AdminCommand::AlterTable { table: name("n:t"), changes }).await.unwrap();
    world.run(create("emptied", &[], &[])).await.unwrap();
    world.table("emptied").mutate(put("gone")).await.unwrap();

    world.table("n:t").batch((0..20).map(wide_row)).await.unwrap();
    let lapsed = Edit::Put {
        family: "lz4".into(),
        qualifier: "q".into(),
        value: "x".into(),
        timestamp: None,
        ttl_ms: Some(30_000),
    };
    let marked = [Mutation::new("row00").edit(lapsed), Mutation::new("row01").delete_row(), increment()];
    world.table("n:t").batch(marked).await.unwrap();
    world.run(AdminCommand::Flush { table: name("n:t") }).await.unwrap();
    world.run(AdminCommand::Snapshot { table: name("n:t"), name: "kept".parse().unwrap() }).await.unwrap();
    world.run(AdminCommand::Grant { grant: grant(), replace: false }).await.unwrap();
    let ada = Identity::new("ada", vec!["sales".into()]).unwrap();
    world.run(AdminCommand::CreateToken(Token::new("laptop", ada, DIGEST).unwrap())).await.unwrap();
    let Quota { subject, measure, rate, .. } = quota();
    world.run(AdminCommand::SetQuota { subject, measure, rate: Some(rate) }).await.unwrap();
    world.table("n:t").mutate(wide_row(20)).await.unwrap();

    world.store.set(Faults { prefix: "files".into(), ..Faults::outage() });
    world.database.abort().await;
    takeover::split(&world.bucket, None, world.database.region_server().info().log).await.unwrap();
    world.replace().await.unwrap();
    world.table("n:t").mutate(wide_row(21)).await.unwrap();
    let truncate = AdminCommand::TruncateTable { table: name("emptied"), preserve_splits: false };
    let call = Call::within(Duration::from_secs(1));
    world.database.gateway().execute(&call, &truncate, None).await.unwrap_err();
    world.database.abort().await;
    world.store.heal();

    let sample = samples().join(std::env::var("STAFFA_SAMPLE").unwrap());
    assert!(!sample.exists(), "a sample never changes");
    for object in world.objects("").await {
        let file = sample.join(object.as_ref());
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, world.bucket.get(&object).await.unwrap()).unwrap();
    }
}

/// Every object of a sample, by its path.
pub fn objects_of(sample: &str) -> BTreeMap<String, Vec<u8>> {
    let root = samples().join(sample);
    let (mut unread, mut objects) = (vec![root.clone()], BTreeMap::new());
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            objects.insert(path.strip_prefix(&root).unwrap().to_str().unwrap().into(), fs::read(&path).unwrap());
        }
    }
    objects
}

pub async fn bucket_of(objects: BTreeMap<String, Vec<u8>>) -> Bucket {
    let bucket = Bucket::in_memory(Env::seeded(SimulatedClock::starting_at(START_MS + 60_000), 99));
    for (path, bytes) in objects {
        bucket.put(&path.into(), bytes.into()).await.unwrap();
    }
    bucket
}

/// Panics at a wrong answer, and returns the first error.
pub async fn read_whole(sample: &str, bucket: Bucket) -> Result<()> {
    let database = Standalone::start(Config::new(64 << 20), bucket, "here").await?;
    pass(1).await;
    let read = async {
        read_tables(&database.client()).await?;
        // The first sample is older than snapshots and grants.
        if sample == "v1" { Ok(()) } else { read_snapshot_and_policy(&database).await }
    };
    let outcome = read.await;
    database.abort().await;
    outcome
}

async fn read_tables(client: &Client) -> Result<()> {
    let (admin, table) = (client.admin(), client.table(name("n:t")));
    assert_eq!(admin.list_namespaces().await?[2].properties["owner"], "ops");
    let schema = admin.describe_table(table.name()).await?.schema;
    assert_eq!((&schema.settings()["METADATA.k"][..], schema.families()[2].versions()), ("v", 2));
    assert_eq!(client.table(name("emptied")).count(Scan::all()).await?, 0);
    assert_eq!(admin.describe_table(&name("emptied")).await?.state, TableState::Enabled);
    read_rows(&table, 22).await?;
    assert_eq!(table.mutate(increment()).await?.row.cell("plain", "n").unwrap().counter(), Some(7));
    Ok(())
}

async fn read_rows(table: &Table, written: usize) -> Result<()> {
    assert_eq!(table.count(Scan::prefix("row")).await?, written as u64 - 1);
    for row in (0..written).filter(|&row| row != 1) {
        let found = table.get(Get::new(format!("row{row:02}"))).await?;
        let cells: Vec<_> = found.cells().map(|cell| (cell.timestamp, cell.value.to_vec())).collect();
        assert_eq!(cells, vec![(5, value(row).into_bytes()); 3], "row {row}");
    }
    Ok(())
}

async fn read_snapshot_and_policy(database: &Standalone) -> Result<()> {
    let (client, authorizer) = (database.client(), authorizer_of(database));
    client.admin().execute(AdminCommand::CloneSnapshot { name: "kept".parse()?, table: name("clone") }).await?;
    read_rows(&client.table(name("clone")), 20).await?;

    let ada = client_of(database, &authorizer, Caller::Token(DIGEST));
    let row = ada.table(name("n:t")).get(Get::new("row02")).await?;
    assert_eq!(Vec::from_iter(row.cells().map(|cell| cell.family)), [b"zstd"]);
    let admin = client_of(database, &authorizer, Caller::Cluster).admin();
    assert_eq!((admin.list_grants().await?, admin.list_quotas().await?), (vec![grant()], vec![quota()]));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_sample_opens_whole() {
    let names = fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.collect();
    assert!(names.len() >= 2);
    for sample in names {
        assert_eq!(read_whole(&sample, bucket_of(objects_of(&sample)).await).await, Ok(()), "{sample}");
    }
}
