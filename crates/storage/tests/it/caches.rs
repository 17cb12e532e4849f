//! What reads cost on a distant bucket, and what they leave in the cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use staffa_bucket::faults::Faults;
use staffa_model::{BlockId, Filter, Get, Mutation, Scan};
use staffa_storage::{Compaction, DiskCache};
use tokio::time::Instant;

use crate::harness::{Rig, schema};

const ROW_BYTES: usize = 4000;

fn key(row: usize) -> String {
    format!("{row:06}")
}

/// It keeps everything.
#[derive(Debug, Default)]
struct Disk(Mutex<BTreeMap<BlockId, Bytes>>);

impl DiskCache for Disk {
    fn get(&self, block: BlockId) -> BoxFuture<'_, Option<Bytes>> {
        std::future::ready(self.0.lock().get(&block).cloned()).boxed()
    }

    fn put(&self, block: BlockId, stored: Bytes) {
        self.0.lock().insert(block, stored);
    }

    fn drain(&self) -> BoxFuture<'_, ()> {
        std::future::ready(()).boxed()
    }

    fn capacity_bytes(&self) -> u64 {
        1 << 30
    }
}

async fn write(rig: &Rig, family: &'static str, rows: impl Iterator<Item = usize>) {
    for row in rows {
        drop(rig.region.apply(&Mutation::new(key(row)).put(family, "q", vec![row as u8; ROW_BYTES])).await.unwrap());
    }
    rig.region.wait_until_readable().await.unwrap();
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
    rig.region.compact(Compaction::Major { family: None }).await.unwrap();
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
async fn where_filters_outgrow_the_cache_a_row_takes_one_request_and_filters_in_use_come_back() {
    const ROWS: usize = 400_000;
    let mut rig = Rig::simple(&[]).await;
    for row in 0..ROWS {
        drop(rig.region.apply(&Mutation::new(key(row)).put("f", "q", "")).await.unwrap());
        if row % 80_000 == 79_999 {
            rig.region.flush().await.unwrap();
        }
    }
    // Its sections have 256 KiB, and the filters take twice that.
    rig.options.memory_bytes = 2 << 20;
    rig.crash_and_reopen().await.unwrap();
    let spread = |first| (first..ROWS).step_by(10_000).map(key);
    requests_to_get(&rig, spread(0)).await;
    assert!(requests_to_get(&rig, spread(5000)).await <= spread(5000).count() as u64);

    let absent = |first: usize| (first..first + 10_000).step_by(100).map(|row| key(row) + "x");
    for first in (0..ROWS).step_by(50_000) {
        assert!(requests_to_get(&rig, absent(first)).await < 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cold_scan_keeps_several_requests_in_flight_from_page_to_page() {
    for scan in [Scan::all(), Scan::all().filter(Filter::FirstKeyOnly), Scan::all().reversed()] {
        let (rig, rows) = cold_region(30).await;
        // 30 ms for a request, on average.
        rig.store.set(Faults { max_delay: Duration::from_millis(30), ..Faults::default() });
        let (started, before) = (Instant::now(), rig.store.requests());
        let mut found = rig.scan(&scan).await.unwrap();
        if scan.reversed {
            found.reverse();
        }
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

#[tokio::test(start_paused = true)]
async fn a_reversed_scan_of_rows_that_span_blocks_misses_nothing() {
    let (mut rig, mut random) = (Rig::simple(&[("COMPRESSION", "NONE")]).await, fastrand::Rng::with_seed(1));
    for row in 0..300 {
        let put = |row: Mutation, column| row.put("f", key(column), vec![column as u8; ROW_BYTES]);
        let columns = random.choice([1, 1, 1, 5, 20, 60, 200]).unwrap();
        drop(rig.region.apply(&(0..columns).fold(Mutation::new(key(row)), put)).await.unwrap());
        if row % 50 == 49 {
            rig.region.flush().await.unwrap();
        }
    }
    let cells = async |rig: &Rig, scan| {
        let pieces = rig.scan(&scan).await.unwrap();
        let cells = pieces
            .iter()
            .flat_map(|row| row.cells().map(|cell| [row.key(), cell.qualifier, &cell.value[..1]].concat()));
        let mut cells: Vec<_> = cells.collect();
        cells.sort();
        cells
    };
    let forward = cells(&rig, Scan::all()).await;
    rig.crash_and_reopen().await.unwrap();
    assert!(cells(&rig, Scan::all().reversed()).await == forward);
}

#[tokio::test(start_paused = true)]
async fn a_cold_get_asks_for_all_its_files_at_once() {
    const FAMILIES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let mut rig = Rig::new(1, schema(&FAMILIES.map(|family| (family, &[][..])))).await;
    for _file in 0..3 {
        for family in FAMILIES {
            write(&rig, family, 0..50).await;
        }
        rig.region.flush().await.unwrap();
    }
    rig.crash_and_reopen().await.unwrap();
    rig.store.set(Faults { max_delay: Duration::from_millis(15), ..Faults::default() });
    let started = Instant::now();
    assert_eq!(requests_to_get(&rig, [key(7)].into_iter()).await, 60);
    assert!(started.elapsed() <= 2 * Duration::from_millis(32), "{:?}", started.elapsed());
}

#[tokio::test(start_paused = true)]
async fn what_readers_found_in_memory_is_there_after_a_flush_and_a_compaction_and_the_rest_is_not() {
    let (rig, rows) = cold_region(10).await;
    let (hot, fresh) = (|| (0..rows / 2).map(key), || (rows..2 * rows).map(key));
    write(&rig, "f", rows..2 * rows).await;
    requests_to_get(&rig, hot().chain(fresh())).await;
    rig.region.flush().await.unwrap();
    assert_eq!(requests_to_get(&rig, fresh()).await, 0);
    rig.region.compact(Compaction::Major { family: None }).await.unwrap();
    assert_eq!(requests_to_get(&rig, hot().chain(fresh())).await, 0);
    assert_eq!(requests_to_get(&rig, [key(rows * 3 / 4)].into_iter()).await, 1);
}

#[tokio::test(start_paused = true)]
async fn what_nobody_has_read_is_cached_as_it_is_written_on_a_disk_or_if_the_family_says_so() {
    for (setting, has_disk, is_cached) in [
        (("BLOCKCACHE", "true"), false, false),
        (("BLOCKCACHE", "true"), true, true),
        (("BLOCKCACHE", "false"), true, false),
        (("CACHE_DATA_ON_WRITE", "true"), false, true),
        (("IN_MEMORY", "true"), false, true),
        (("PREFETCH_BLOCKS_ON_OPEN", "true"), false, true),
    ] {
        let mut rig = Rig::simple(&[setting]).await;
        rig.options.disk_cache = has_disk.then(|| Arc::new(Disk::default()) as _);
        rig.crash_and_reopen().await.unwrap();
        for _file in 0..2 {
            write(&rig, "f", 0..100).await;
            rig.region.flush().await.unwrap();
        }
        rig.region.compact(Compaction::Major { family: None }).await.unwrap();
        assert_eq!(requests_to_get(&rig, (0..100).map(key)).await == 0, is_cached, "{setting:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn reads_of_other_families_do_not_evict_one_that_is_in_memory() {
    for (is_in_memory, is_kept) in [("true", true), ("false", false)] {
        let plain = ("COMPRESSION", "NONE");
        let mut rig = Rig::new(1, schema(&[("f", &[plain]), ("m", &[plain, ("IN_MEMORY", is_in_memory)])])).await;
        write(&rig, "m", 0..50).await;
        write(&rig, "f", 100..3000).await;
        rig.region.flush().await.unwrap();
        rig.options.memory_bytes = 4 << 20;
        rig.crash_and_reopen().await.unwrap();
        let others = || (100..3000).map(key);
        requests_to_get(&rig, others().chain((0..50).step_by(5).map(key)).chain(others()).chain(others())).await;
        assert_eq!(requests_to_get(&rig, (0..50).step_by(5).map(key)).await == 0, is_kept);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_owner_prefetches_a_file_that_readers_keep_missing_or_whose_family_asks() {
    let (rig, rows) = cold_region(10).await;
    assert!(!rig.region.needs_prefetch());
    requests_to_get(&rig, (0..rows).step_by(100).map(key)).await;
    let before = rig.store.requests();
    rig.region.prefetch(1).await;
    assert!((1..20).contains(&(rig.store.requests() - before)));
    assert_eq!(requests_to_get(&rig, (0..rows).map(key)).await, 0);

    let mut rig = Rig::simple(&[("PREFETCH_BLOCKS_ON_OPEN", "true")]).await;
    write(&rig, "f", 0..100).await;
    rig.region.flush().await.unwrap();
    rig.crash_and_reopen().await.unwrap();
    rig.region.prefetch(1).await;
    assert_eq!(requests_to_get(&rig, (0..100).map(key)).await, 0);
}
