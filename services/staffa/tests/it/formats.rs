//! A bucket as each format version left it must open, whole, for ever.
//!
//! Never change a sample in `tests/formats/`. For a new version, add one:
//! `STAFFA_SAMPLE=v2 cargo test -p staffa --test it -- --ignored write_a_sample`.

use std::fs;
use std::path::{Path, PathBuf};

use staffa::{Config, Standalone};
use staffa_bucket::Bucket;
use staffa_bucket::faults::Faults;
use staffa_env::{Env, SimulatedClock};
use staffa_model::{
    Admin, AdminCommand, Call, Edit, Get, Mutation, Namespace, Nonce, Scan, SchemaChange, TableSchema, TableState,
};
use staffa_storage::takeover;

use crate::harness::{START_MS, World, create, name, pass, put};

const FAMILIES: [(&str, &str); 3] = [("lz4", "LZ4"), ("plain", "NONE"), ("zstd", "ZSTD")];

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

/// Leaves data in files, in a split log and in an open one, and a procedure half done.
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
    world.table("n:t").mutate(wide_row(20)).await.unwrap();

    world.store.set(Faults { prefix: "files".into(), ..Faults::outage() });
    world.database.abort().await;
    takeover::split(&world.bucket, world.database.region_server().info().log).await.unwrap();
    world.replace().await.unwrap();
    world.table("n:t").mutate(wide_row(21)).await.unwrap();
    let truncate = AdminCommand::TruncateTable { table: name("emptied"), preserve_splits: false };
    let call = Call::within(std::time::Duration::from_secs(1));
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

#[tokio::test(start_paused = true)]
async fn every_sample_opens_whole() {
    let samples: Vec<PathBuf> = fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!samples.is_empty());
    for sample in samples {
        let bucket = Bucket::in_memory(Env::seeded(SimulatedClock::starting_at(START_MS + 60_000), 99));
        let mut unread = vec![sample.clone()];
        while let Some(path) = unread.pop() {
            if path.is_dir() {
                unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let object = path.strip_prefix(&sample).unwrap().to_str().unwrap().into();
                bucket.put(&object, fs::read(&path).unwrap().into()).await.unwrap();
            }
        }
        let client = Standalone::start(Config::new(64 << 20), bucket, "here").await.unwrap().client();
        let (admin, table) = (client.admin(), client.table(name("n:t")));
        pass(1).await;

        assert_eq!(admin.list_namespaces().await.unwrap()[2].properties["owner"], "ops");
        let schema = admin.describe_table(table.name()).await.unwrap().schema;
        assert_eq!((&schema.settings()["METADATA.k"][..], schema.families()[2].versions()), ("v", 2));
        assert_eq!(admin.describe_table(&name("emptied")).await.unwrap().state, TableState::Enabled);
        assert_eq!(client.table(name("emptied")).count(Scan::all()).await.unwrap(), 0);

        assert_eq!(table.count(Scan::prefix("row")).await.unwrap(), 21);
        for row in (0..22).filter(|&row| row != 1) {
            let found = table.get(Get::new(format!("row{row:02}"))).await.unwrap();
            let cells: Vec<_> = found.cells().map(|cell| (cell.timestamp, cell.value.to_vec())).collect();
            assert_eq!(cells, vec![(5, value(row).into_bytes()); 3], "row {row} of {sample:?}");
        }
        assert_eq!(table.mutate(increment()).await.unwrap().row.cell("plain", "n").unwrap().counter(), Some(7));
    }
}
