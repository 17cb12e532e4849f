//! The WAL's promises: under a failing bucket, racing recoverers, and a server that never learns it was deposed.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use staffa_bucket::faults::Faults;
use staffa_model::{Durability, ErrorKind, Get, Mutation, Nonce, Result};
use staffa_storage::{Compaction, Engine, Manifest, takeover};
use tokio::time::{sleep, timeout};

use crate::harness::{REGION, Rig, open, options, schema};

fn put(row: &'static str, value: &'static str) -> Mutation {
    Mutation::new(row).put("f", "q", value)
}

async fn until_done<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(answer) => return answer,
            Err(error) => assert!(error.kind().is_retryable(), "{error}"),
        }
        sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn takeovers_on_a_failing_bucket_lose_no_acknowledged_write_and_repeat_none() {
    const WRITERS: usize = 6;
    for seed in 0..25 {
        let rig = Rig::new(seed, schema(&[("f", &[]), ("g", &[])])).await;
        let max_delay = Duration::from_millis(40);
        rig.store.set(Faults { fail_before: 0.04, fail_after: 0.04, land_late: 0.04, max_delay, ..Faults::default() });
        let (owner, serving) = tokio::sync::watch::channel((rig.engine.clone(), rig.region.clone()));
        let acknowledged: Arc<[AtomicI64; WRITERS]> = Arc::default();

        let mut tasks = tokio::task::JoinSet::new();
        for writer in 0..WRITERS {
            let (serving, acknowledged, env) = (serving.clone(), acknowledged.clone(), rig.bucket.env().clone());
            tasks.spawn(async move {
                // Each stays with a deposed server until it is refused.
                let mut region = serving.borrow().1.clone();
                for count in 1.. {
                    let mut mutation =
                        Mutation::new(format!("row{writer}")).increment("f", "n", 1).increment("g", "n", 1);
                    mutation.nonce = Some(Nonce { id: env.unique_id(), first_attempt: true });
                    let outcome = loop {
                        match region.mutate(&mutation).await {
                            Ok(outcome) => break outcome,
                            Err(error) => assert!(error.kind().is_retryable(), "{error}"),
                        }
                        mutation.nonce.as_mut().unwrap().first_attempt = false;
                        sleep(Duration::from_millis(20)).await;
                        region = serving.borrow().1.clone();
                    };
                    let counts: Vec<_> = outcome.row.cells().map(|cell| cell.counter().unwrap()).collect();
                    assert_eq!(counts, [count, count], "seed {seed}");
                    acknowledged[writer].store(count, Ordering::Relaxed);
                    sleep(Duration::from_millis(env.random_u64() % 30)).await;
                }
            });
        }
        tasks.spawn(async move {
            loop {
                sleep(Duration::from_millis(300)).await;
                let (engine, region) = serving.borrow().clone();
                tokio::spawn(async move {
                    let _ = region.flush().await;
                    let _ = engine.trim_wal().await;
                    let _ = region.compact(Compaction::Due { threshold: 3, major_period: None }).await;
                });
            }
        });

        for _ in 0..4 {
            sleep(Duration::from_millis(500 + rig.bucket.env().random_u64() % 1500)).await;
            let wal = owner.borrow().0.wal_id();
            let recover = || until_done(|| takeover::split(&rig.bucket, None, wal));
            tokio::join!(recover(), recover());
            let promised: Vec<i64> = acknowledged.iter().map(|count| count.load(Ordering::Relaxed)).collect();
            let engine = until_done(|| Engine::start(rig.bucket.clone(), options())).await;
            let region = until_done(|| open(&rig.bucket, &engine, &rig.table)).await;
            for (writer, promised) in promised.into_iter().enumerate() {
                let get = Get::new(format!("row{writer}"));
                let row = until_done(|| region.get(&get)).await;
                let [f, g] = ["f", "g"].map(|family| row.cell(family, "n").map_or(0, |cell| cell.counter().unwrap()));
                assert!(f == g && f >= promised, "seed {seed}: {f} and {g} after {promised} was acknowledged");
            }
            owner.send_replace((engine, region));
        }
        assert!(tasks.try_join_next().is_none(), "seed {seed}: a writer failed");
        assert!(acknowledged.iter().all(|count| count.load(Ordering::Relaxed) > 10), "seed {seed}: little was written");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deposed_server_acknowledges_and_commits_nothing() {
    for tries_flush in [false, true] {
        let mut rig = Rig::simple(&[]).await;
        rig.region.mutate(&put("row", "first")).await.unwrap();
        let (engine, region) = (rig.engine.clone(), rig.region.clone());
        rig.take_over().await.unwrap();
        rig.region.flush().await.unwrap();
        takeover::discard(&rig.bucket, engine.wal_id()).await.unwrap();

        let attempt =
            if tries_flush { region.flush().await } else { region.mutate(&put("row", "late")).await.map(drop) };
        assert!(attempt.unwrap_err().message().contains("taken over"));
        assert_eq!(engine.stopped().await.kind(), ErrorKind::Fenced);
        assert!(region.get(&Get::new("row")).await.is_err());
        assert_eq!(rig.value("row", "q").await.unwrap(), b"first");
    }
}

#[tokio::test(start_paused = true)]
async fn a_region_whose_owners_wal_is_live_cannot_be_claimed() {
    let rig = Rig::simple(&[]).await;
    let other = Engine::start(rig.bucket.clone(), options()).await.unwrap();
    assert!(open(&rig.bucket, &other, &rig.table).await.err().unwrap().message().contains("not split"));
    rig.engine.close_region(&rig.region).await.unwrap();
    open(&rig.bucket, &other, &rig.table).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_write_is_invisible_until_it_is_durable_and_service_resumes_after_an_outage() {
    let rig = Rig::simple(&[]).await;
    rig.region.mutate(&put("row", "old")).await.unwrap();
    rig.store.set(Faults::outage());
    for _ in 0..2 {
        let error = rig.region.mutate(&put("row", "new")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.message().contains("the WAL cannot be written"), "{error}");
    }
    assert_eq!(rig.value("row", "q").await.unwrap(), b"old");
    rig.store.heal();
    let write = put("row", "newer");
    until_done(|| rig.region.mutate(&write)).await;
    assert_eq!(rig.value("row", "q").await.unwrap(), b"newer");
}

#[tokio::test(start_paused = true)]
async fn an_async_write_is_answered_early_and_then_seen() {
    let rig = Rig::simple(&[]).await;
    rig.store.set(Faults { max_delay: Duration::from_millis(500), ..Faults::default() });
    let write = put("row", "soon").durability(Durability::Async);
    timeout(Duration::ZERO, rig.region.mutate(&write)).await.unwrap().unwrap();
    assert_eq!(rig.value("row", "q").await.unwrap(), b"soon");
}

#[tokio::test(start_paused = true)]
async fn concurrent_writes_share_segments_and_an_idle_wal_sends_nothing() {
    let rig = Rig::simple(&[]).await;
    let increment = Mutation::new("hot").increment("f", "n", 1);
    let before = rig.store.requests();
    futures::future::try_join_all((0..1000).map(|_| rig.region.mutate(&increment))).await.unwrap();
    let sent = rig.store.requests();
    assert!(sent - before < 100, "{} requests", sent - before);
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(rig.store.requests(), sent);
    assert_eq!(rig.value("hot", "n").await.unwrap(), 1000i64.to_be_bytes());
}

#[tokio::test(start_paused = true)]
async fn only_flushed_segments_are_trimmed_and_a_flush_frees_the_earlier_wal() {
    let mut rig = Rig::simple(&[]).await;
    rig.region.mutate(&put("a", "flushed")).await.unwrap();
    rig.region.flush().await.unwrap();
    rig.region.mutate(&put("b", "logged")).await.unwrap();
    rig.engine.trim_wal().await.unwrap();
    assert_eq!(rig.objects("wal").await.len(), 2, "the WAL manifest and one segment");

    rig.crash_and_reopen().await.unwrap();
    rig.region.mutate(&put("c", "logged")).await.unwrap();
    rig.crash_and_reopen().await.unwrap();
    rig.crash_and_reopen().await.unwrap();
    let named_wals = Manifest::read(&rig.bucket, REGION).await.unwrap().named_wals().count();
    assert_eq!(named_wals, 3, "the owner's, and the two of the three earlier ones that have edits");
    rig.region.flush().await.unwrap();
    assert_eq!(Manifest::read(&rig.bucket, REGION).await.unwrap().named_wals().count(), 1);
    assert_eq!(rig.value("a", "q").await.unwrap(), b"flushed");
    assert_eq!(rig.value("b", "q").await.unwrap(), b"logged");
}

#[tokio::test(start_paused = true)]
async fn writers_who_come_back_at_once_stay_in_one_segment_and_a_lone_one_never_waits() {
    const ROUNDS: u64 = 100;
    let rig = Rig::simple(&[]).await;
    rig.store.set(Faults { max_delay: Duration::from_millis(10), ..Faults::default() });
    let writer = async |think_ms| {
        for _ in 0..ROUNDS {
            rig.region.mutate(&put("row", "value")).await.unwrap();
            sleep(Duration::from_millis(think_ms)).await;
        }
    };
    let before = rig.store.requests();
    futures::future::join_all([1, 2, 3, 4].map(writer)).await;
    assert!(rig.store.requests() - before < ROUNDS * 5 / 4, "{} requests", rig.store.requests() - before);

    rig.store.heal();
    sleep(Duration::from_millis(100)).await;
    for _ in 0..5 {
        timeout(Duration::from_micros(1), rig.region.mutate(&put("row", "alone"))).await.unwrap().unwrap();
    }
}
