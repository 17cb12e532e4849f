//! What reads cost on a distant bucket, and what they leave in the cache.

use std::time::Duration;

use staffa_bucket::faults::Faults;
use staffa_model::{Filter, Get, Mutation, Scan};
use tokio::time::Instant;

use crate::harness::Rig;

const ROW_BYTES: usize = 4000;

fn key(row: usize) -> String {
    format!("{row:06}")
}

/// One file of about this size, on a server that has read none of it.
async fn cold_region(megabytes: usize) -> (Rig, usize) {
    let (mut rig, rows) = (Rig::simple(&[("COMPRESSION", "NONE")]).await, megabytes * 1_000_000 / ROW_BYTES);
    for row in 0..rows {
        drop(rig.region.apply(&Mutation::new(key(row)).put("f", "q", vec![row as u8; ROW_BYTES])).await.unwrap());
        if row % 4000 == 3999 {
            rig.region.flush().await.unwrap();
        }
    }
    rig.region.flush().await.unwrap();
    rig.region.compact(staffa_storage::Compaction::Major { family: None }).await.unwrap();
    rig.crash_and_reopen().await.unwrap();
    (rig, rows)
}

async fn requests_to_get(rig: &Rig, rows: impl Iterator<Item = String>) -> u64 {
    let before = rig.store.requests();
    for row in rows {
        rig.region.get(&Get::new(row)).await.unwrap();
    }
    rig.store.requests() - before
}

#[tokio::test(start_paused = true)]
async fn once_a_region_has_been_read_a_row_takes_one_request_and_an_absent_one_none() {
    let (rig, rows) = cold_region(20).await;
    assert!(!rig.region.has_cold_indexes());
    assert_eq!(requests_to_get(&rig, [key(0)].into_iter()).await, 3);
    assert!(rig.region.has_cold_indexes());
    rig.region.warm_indexes().await;
    assert!(!rig.region.has_cold_indexes());

    assert!(requests_to_get(&rig, (0..rows).step_by(10).map(|row| key(row) + "x")).await < 15);
    assert!((45..=50).contains(&requests_to_get(&rig, (50..rows).step_by(100).map(key)).await));
}

#[tokio::test(start_paused = true)]
async fn a_cold_scan_keeps_several_requests_in_flight_from_page_to_page() {
    for scan in [Scan::all(), Scan::all().filter(Filter::FirstKeyOnly)] {
        let (rig, rows) = cold_region(30).await;
        // 30 ms for a request, on average.
        rig.store.set(Faults { max_delay: Duration::from_millis(30), ..Faults::default() });
        let (started, before) = (Instant::now(), rig.store.requests());
        let found = rig.scan(&scan).await.unwrap();
        assert!(
            found
                .iter()
                .map(|row| row.value("f", "q").unwrap().to_vec())
                .eq((0..rows).map(|row| vec![row as u8; ROW_BYTES]))
        );
        let (time, requests) = (started.elapsed(), rig.store.requests() - before);
        assert!(requests < 70 && time < Duration::from_millis(20 * requests), "{requests} requests in {time:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_meets_failures_while_reading_ahead_misses_nothing() {
    let (rig, rows) = cold_region(10).await;
    rig.store.set(Faults { fail_before: 0.1, max_delay: Duration::from_millis(30), ..Faults::default() });
    let (mut keys, mut position, mut failures) = (Vec::new(), None, 0);
    while keys.is_empty() || position.is_some() {
        match rig.region.scan(&Scan::all(), position.as_ref()).await {
            Ok(page) => {
                keys.extend(page.rows.iter().map(|row| row.key().to_vec()));
                position = page.next;
            }
            Err(error) => {
                assert!(error.kind().is_retryable(), "{error}");
                failures += 1;
            }
        }
    }
    assert!(failures > 0 && keys.into_iter().eq((0..rows).map(|row| key(row).into_bytes())));
}

#[tokio::test(start_paused = true)]
async fn a_scan_of_more_than_the_cache_holds_leaves_it_the_hot_rows() {
    let (rig, rows) = cold_region(80).await;
    let hot = || (0..rows).step_by(100).map(key);
    assert!(requests_to_get(&rig, hot()).await >= 200);
    assert_eq!(rig.scan(&Scan::all()).await.unwrap().len(), rows);
    assert_eq!(requests_to_get(&rig, hot()).await, 0);
}
