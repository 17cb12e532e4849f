//! Writes that read first, and writes that must wait.

use std::time::Duration;

use staffa_bucket::faults::Faults;
use staffa_model::filter::CompareOp;
use staffa_model::{
    ClusterVersion, Condition, DeleteTarget, Edit, ErrorKind, Get, Mutation, Scan, SchemaChange, TimeRange,
};
use tokio::time::Instant;

use crate::harness::{Rig, START_MS, schema};

async fn timestamps(rig: &Rig) -> Vec<i64> {
    rig.region.get(&Get::new("row").versions(100)).await.unwrap().cells().map(|cell| cell.timestamp).collect()
}

#[tokio::test(start_paused = true)]
async fn a_put_is_never_hidden_by_an_earlier_delete_whatever_the_clock_does() {
    let mut rig = Rig::simple(&[]).await;
    for round in 0..30 {
        rig.region.mutate(&Mutation::new("row").delete_row()).await.unwrap();
        assert_eq!(rig.value("row", "q").await, None);
        rig.clock.step(-1000 * (round % 2));
        if round % 3 == 1 {
            rig.region.flush().await.unwrap();
        }
        if round % 3 != 0 {
            rig.crash_and_reopen().await.unwrap();
        }
        rig.region.mutate(&Mutation::new("row").put("f", "q", "back")).await.unwrap();
        assert_eq!(rig.value("row", "q").await.unwrap(), b"back");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_and_a_put_in_one_mutation_lose_the_put() {
    let rig = Rig::simple(&[]).await;
    rig.region.mutate(&Mutation::new("row").delete_row().put("f", "q", "v")).await.unwrap();
    assert_eq!(rig.value("row", "q").await, None);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_newest_version_twice_in_one_mutation_removes_two() {
    let rig = Rig::simple(&[("VERSIONS", "5")]).await;
    let puts = [1, 2, 3].into_iter().fold(Mutation::new("row"), |puts, at| puts.put_at("f", "q", at, "v"));
    rig.region.mutate(&puts).await.unwrap();
    let newest =
        Edit::Delete { target: DeleteTarget::Version { family: "f".into(), qualifier: "q".into() }, timestamp: None };
    rig.region.mutate(&Mutation::new("row").edit(newest.clone()).edit(newest)).await.unwrap();
    assert_eq!(timestamps(&rig).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn an_increment_follows_a_future_cell_and_keeps_its_ttl() {
    let rig = Rig::simple(&[]).await;
    let (family, qualifier, value) = ("f".into(), "q".into(), i64::MAX.to_be_bytes().to_vec().into());
    let put = Edit::Put { family, qualifier, value, timestamp: Some(START_MS + 5000), ttl_ms: Some(1000) };
    rig.region.mutate(&Mutation::new("row").edit(put)).await.unwrap();
    let outcome = rig.region.mutate(&Mutation::new("row").increment("f", "q", 1)).await.unwrap();
    let cell = outcome.row.cell("f", "q").unwrap();
    assert_eq!((cell.counter(), cell.timestamp), (Some(i64::MIN), START_MS + 5001));
    rig.clock.step(6002);
    assert_eq!(rig.value("row", "q").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_refused_mutation_changes_nothing() {
    let rig = Rig::simple(&[]).await;
    rig.region.mutate(&Mutation::new("row").put("f", "text", vec![b'x'; 6 << 20])).await.unwrap();
    let first = || Mutation::new("row").put("f", "q", "v");
    for (mutation, kind, names) in [
        (first().increment("f", "text", 1), ErrorKind::NotACounter, "6291456 bytes wide"),
        (first().append("f", "text", vec![b'x'; 6 << 20]), ErrorKind::TooLarge, "10485760"),
        ((0..20).fold(first(), |many, _| many.append("f", "text", "x")), ErrorKind::TooLarge, "67108864"),
        (first().put("nope", "q", "v"), ErrorKind::FamilyNotFound, "nope"),
        (first().put_at("f", "q", -1, "v"), ErrorKind::InvalidArgument, "negative"),
    ] {
        let error = rig.region.mutate(&mutation).await.unwrap_err();
        assert!(error.kind() == kind && error.message().contains(names), "{error}");
    }
    assert!(rig.region.get(&Get::new("row").column("f", "q")).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_condition_compares_the_given_value_with_the_stored_one() {
    let rig = Rig::simple(&[]).await;
    rig.region.mutate(&Mutation::new("row").put("f", "five", "5").put("f", "empty", "")).await.unwrap();
    for (qualifier, op, value, holds) in [
        ("five", CompareOp::Less, "3", true),
        ("five", CompareOp::Greater, "3", false),
        ("five", CompareOp::Equal, "", false),
        ("five", CompareOp::NotEqual, "", true),
        ("empty", CompareOp::Equal, "", true),
        ("empty", CompareOp::Greater, "3", true),
        ("absent", CompareOp::Less, "", true),
        ("absent", CompareOp::NotEqual, "", false),
        ("absent", CompareOp::NotEqual, "3", false),
    ] {
        let (family, time_range) = ("f".into(), TimeRange::ALL);
        let condition = Condition::Value { family, qualifier: qualifier.into(), op, value: value.into(), time_range };
        let outcome = rig.region.mutate(&Mutation::new("row").put("f", "out", "v").only_if(condition)).await.unwrap();
        assert_eq!(outcome.applied, holds, "{value:?} {op:?} {qualifier}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_family_stays_gone_and_a_stale_schema_drops_nothing() {
    let mut rig = Rig::new(1, schema(&[("f", &[]), ("g", &[])])).await;
    rig.region.mutate(&Mutation::new("flushed").put("f", "q", "old")).await.unwrap();
    rig.region.flush().await.unwrap();
    rig.region.mutate(&Mutation::new("logged").put("f", "q", "old")).await.unwrap();

    let stale = rig.table.clone();
    rig.table.schema.apply(&SchemaChange::DeleteFamily { name: "f".into() }).unwrap();
    rig.table.schema = rig.table.schema.with_family("f", &[]).unwrap();
    rig.table.schema_version += 1;
    rig.region.update_schema(rig.table.clone()).await.unwrap();
    rig.region.mutate(&Mutation::new("row").put("f", "q", "new")).await.unwrap();
    assert_eq!(rig.region.load().files, 0);

    let current = std::mem::replace(&mut rig.table, stale);
    assert!(rig.crash_and_reopen().await.unwrap_err().message().contains("newer than this schema"));
    let owner = staffa_storage::Manifest::read(&rig.bucket, crate::harness::REGION).await.unwrap().owner().unwrap();
    staffa_storage::takeover::split(&rig.bucket, None, owner).await.unwrap();
    rig.table = current;
    rig.take_over().await.unwrap();
    assert_eq!((rig.value("flushed", "q").await, rig.value("logged", "q").await), (None, None));
    assert_eq!(rig.value("row", "q").await.unwrap(), b"new");
}

#[tokio::test(start_paused = true)]
async fn writes_that_queue_for_one_row_still_wait_for_memory() {
    let rig = Rig::simple(&[]).await;
    rig.region.mutate(&Mutation::new("row").put("f", "q", vec![0; 1 << 20])).await.unwrap();
    rig.region.flush().await.unwrap();
    // The first append waits for the file, and the others for it.
    rig.store.set(Faults { max_delay: Duration::from_millis(10), ..Faults::default() });
    let append = Mutation::new("row").append("f", "q", "x");
    let appends = futures::future::join_all((0..100).map(|_| rig.region.mutate(&append)));
    assert!(tokio::time::timeout(Duration::from_secs(5), appends).await.is_err(), "nothing flushes here");
    assert!(rig.region.backlog().active_bytes < 32 << 20);
}

#[tokio::test(start_paused = true)]
async fn writers_are_slowed_before_memory_stops_them_and_a_flush_lets_them_go() {
    let rig = Rig::simple(&[]).await;
    let put = async |row: usize| {
        let (mutation, started) = (Mutation::new(row.to_string()).put("f", "q", vec![0; 50_000]), Instant::now());
        let applied = tokio::time::timeout(Duration::from_secs(1), rig.region.apply(&mutation)).await;
        applied.ok().map(|applied| applied.map(|_| started.elapsed()).unwrap())
    };
    let mut waits = Vec::new();
    while let Some(wait) = put(waits.len()).await {
        waits.push(wait);
    }
    let (slowed, time) = (waits.iter().filter(|wait| wait.as_millis() > 50).count(), waits.iter().sum::<Duration>());
    assert!(slowed < waits.len() / 5 && time > Duration::from_secs(5), "{slowed} of {} in {time:?}", waits.len());
    rig.region.flush().await.unwrap();
    assert_eq!(put(0).await, Some(Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn keys_lose_their_shared_prefixes_once_every_server_can_read_that() {
    let mut sizes = Vec::new();
    for version in [ClusterVersion::HISTORY, ClusterVersion::PREFIX_ENCODING] {
        let mut rig = Rig::simple(&[("COMPRESSION", "NONE"), ("DATA_BLOCK_ENCODING", "FAST_DIFF")]).await;
        rig.engine.set_cluster_version(version);
        let keys: Vec<_> = (0..1000).map(|number| format!("com.example.www/articles/2027/{number:04}")).collect();
        for key in &keys {
            drop(rig.region.apply(&Mutation::new(key.clone()).put("f", "q", "v")).await.unwrap());
        }
        rig.region.flush().await.unwrap();
        rig.crash_and_reopen().await.unwrap();
        let rows = rig.scan(&Scan::all()).await.unwrap();
        assert!(rows.iter().map(|row| row.key()).eq(keys.iter().map(String::as_bytes)));
        sizes.push(rig.region.load().file_bytes);
    }
    assert!(sizes[1] < sizes[0] / 2, "{sizes:?}");
}
