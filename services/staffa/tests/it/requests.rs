//! Scans and batches across regions.

use std::time::Duration;

use staffa_bucket::faults::Faults;
use staffa_filter::parse;
use staffa_model::{AdminCommand, ErrorKind, Get, KeyRange, Mutation, Operation, Scan};
use tokio::time::Instant;

use crate::harness::{World, create, name, put};

#[tokio::test(start_paused = true)]
async fn scans_cross_regions_in_both_directions() {
    let world = World::new().await;
    world.run(create("t", &[], &["c", "e", "ea", "g"])).await.unwrap();
    world.table("t").batch(["a", "b", "c", "d", "f", "g", "h"].map(put)).await.unwrap();
    let filtered = |text: &str| Scan::all().filter(parse(text.as_bytes()).unwrap());
    for (scan, expected) in [
        (Scan::all(), "a b c d f g h"),
        (Scan::all().reversed(), "h g f d c b a"),
        (Scan::new(KeyRange::new("b", "g")), "b c d f"),
        (Scan::new(KeyRange::new("c", "g")).reversed(), "f d c"),
        (Scan::new(KeyRange::new("g", "c")), ""),
        (Scan::all().limit(5), "a b c d f"),
        (Scan::all().reversed().limit(3), "h g f"),
        (filtered("PrefixFilter('f')"), "f"),
        (filtered("PrefixFilter('c')").reversed(), "c"),
        (filtered("InclusiveStopFilter('c')"), "a b c"),
        (filtered("PageFilter(1)"), "a c f g"),
    ] {
        for page_rows in [None, Some(1)] {
            let mut scan = scan.clone();
            scan.page_rows = page_rows;
            assert_eq!(world.keys("t", scan.clone()).await.unwrap(), expected, "{scan:?}");
            assert_eq!(world.table("t").count(scan).await.unwrap(), expected.split_whitespace().count() as u64);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_answers_each_item_and_keeps_a_rows_order() {
    let world = World::new().await;
    world.three_regions().await;
    let add = || Operation::from(Mutation::new("n").increment("f", "q", 1));
    let read = || Operation::from(Get::new("n"));
    let bad = Operation::from(Mutation::new("a").increment("f", "q", 1));
    let results = world.table("t").batch([read(), add(), bad, read(), add(), read()]).await.unwrap();
    let counts = results.into_iter().map(|result| match result {
        Ok(outcome) => Ok(outcome.row.cell("f", "q").and_then(|cell| cell.counter())),
        Err(error) => Err(error.kind()),
    });
    let expected = [Ok(None), Ok(Some(1)), Err(ErrorKind::NotACounter), Ok(Some(1)), Ok(Some(2)), Ok(Some(2))];
    assert_eq!(counts.collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_answer_is_larger_than_one_reply_is_answered_whole() {
    let world = World::new().await;
    world.three_regions().await;
    world.table("t").mutate(Mutation::new("big").put("f", "q", vec![7; 1 << 20])).await.unwrap();
    let results = world.table("t").batch(vec![Get::new("big"); 30]).await.unwrap();
    let sizes = results.iter().map(|result| result.as_ref().unwrap().row.value("f", "q").unwrap().len());
    assert_eq!(sizes.collect::<Vec<_>>(), [1 << 20; 30]);
}

#[tokio::test(start_paused = true)]
async fn replacing_rows_keeps_their_timestamps_near_the_clock() {
    let world = World::new().await;
    world.run(create("t", &[], &[])).await.unwrap();
    for (distinct_rows, longest_ms) in [(1000, 20), (1, 2000)] {
        let started_ms = world.bucket.env().now_ms();
        let rows = (0..1000).map(|row| (row % distinct_rows).to_string());
        let replacements = rows.flat_map(|row| [Mutation::new(row.clone()).delete_row(), put(row)]);
        assert!(world.table("t").batch(replacements).await.unwrap().iter().all(Result::is_ok));

        let (rows, now_ms) = (world.table("t").scan(Scan::all()).collect().await.unwrap(), world.bucket.env().now_ms());
        assert_eq!(rows.len(), 1000);
        assert!(rows.iter().flat_map(|row| row.cells()).all(|cell| cell.timestamp <= now_ms + 51));
        assert!(now_ms - started_ms <= longest_ms);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_reads_cold_rows_side_by_side_and_its_writes_share_few_commits() {
    let (mut world, key) = (World::new().await, |row: usize| format!("{row:04}"));
    world.run(create("t", &[("BLOCKSIZE", "1024"), ("COMPRESSION", "NONE")], &[])).await.unwrap();
    world.table("t").batch((0..600).map(|row| Mutation::new(key(row)).put("f", "q", vec![0; 1100]))).await.unwrap();
    world.run(AdminCommand::Flush { table: name("t") }).await.unwrap();
    world.crash().await;
    world.store.set(Faults { max_delay: Duration::from_millis(15), ..Faults::default() });

    let (table, started) = (world.table("t"), Instant::now());
    let results = table.batch((0..600).map(|row| Mutation::new(key(row)).increment("f", "n", 1))).await.unwrap();
    assert!(results.iter().all(Result::is_ok) && started.elapsed().as_millis() < 400, "{:?}", started.elapsed());

    let before = world.store.requests();
    let mixed = (0..200).flat_map(|row| [Operation::from(put(key(row))), Get::new(key(row + 200)).into()]);
    assert!(table.batch(mixed).await.unwrap().iter().all(Result::is_ok));
    assert!(world.store.requests() - before < 10, "{} requests", world.store.requests() - before);
}
