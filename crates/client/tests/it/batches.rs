//! Batches and the buffered writer.

use staffa_client::{ErrorKind, Get, Mutation, Operation, Outcome, Result};
use tokio::time::Instant;

use crate::cluster::Fault::{LoseAnswer, Refuse};
use crate::cluster::{add, counter, in_process, table, two_servers};

fn counters(results: Result<Vec<Result<Outcome>>>) -> Vec<Result<i64, ErrorKind>> {
    let counter = |outcome: Outcome| counter(&outcome.row).unwrap_or_default();
    let results = results.expect("a result for each item").into_iter();
    results.map(|result| result.map(counter).map_err(|error| error.kind())).collect()
}

#[tokio::test]
async fn each_server_gets_one_request_and_results_keep_their_order() {
    let (cluster, table) = two_servers().await;
    let items: [Operation; 5] =
        [add("z").into(), add("a").into(), Mutation::new("b").into(), add("z").into(), Get::new("z").into()];
    assert_eq!(counters(table.batch(items).await), [Ok(1), Ok(1), Err(ErrorKind::InvalidArgument), Ok(2), Ok(2)]);
    cluster.lock().batches.sort();
    assert_eq!(cluster.lock().batches, [(0, 2), (1, 3)]);
}

#[tokio::test]
async fn only_the_items_of_a_moved_region_are_sent_again() {
    let (cluster, table) = two_servers().await;
    table.batch([add("a"), add("z")]).await.unwrap();
    cluster.lock().batches.clear();
    cluster.lock().regions.insert("f".into(), 1);
    assert_eq!(counters(table.batch([add("g"), add("a"), add("g")]).await), [Ok(1), Ok(2), Ok(2)]);
    assert_eq!(cluster.lock().batches, [(0, 3), (1, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_answer_is_lost_applies_once() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [LoseAnswer, LoseAnswer].into();
    assert_eq!(counters(table(&client).batch([add("a"), add("b"), add("a")]).await), [Ok(1), Ok(1), Ok(2)]);
    assert!(cluster.lock().counters.values().eq(&[2, 1]));
}

#[tokio::test(start_paused = true)]
async fn items_past_a_full_answer_are_sent_again_at_once_and_in_order() {
    let (cluster, client) = in_process();
    cluster.lock().max_batch_answers = Some(2);
    let started = Instant::now();
    assert_eq!(counters(table(&client).batch(vec![add("r"); 5]).await), [1, 2, 3, 4, 5].map(Ok));
    assert_eq!((&cluster.lock().batches[..], Instant::now()), (&[(0, 5), (0, 3), (0, 1)][..], started));
}

#[tokio::test(start_paused = true)]
async fn a_large_batch_is_cut_by_items_and_by_bytes() {
    let (cluster, client) = in_process();
    table(&client).batch(vec![Get::new("r"); 10_001]).await.unwrap();
    table(&client).batch(vec![add("r").put("f", "q", vec![0; 1_500_000]); 3]).await.unwrap();
    assert_eq!(cluster.lock().batches, [(0, 10_000), (0, 1), (0, 2), (0, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_request_over_the_servers_limit_is_halved_until_one_item_is_to_blame() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [Refuse(ErrorKind::TooLarge); 3].into();
    let results = table(&client).batch(vec![add("r"); 4]).await;
    assert_eq!(counters(results), [Err(ErrorKind::TooLarge), Ok(1), Ok(2), Ok(3)]);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_every_item_shares_is_the_batchs() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [Refuse(ErrorKind::TableNotFound)].into();
    assert_eq!(table(&client).batch([add("a"), add("b")]).await.unwrap_err().kind(), ErrorKind::TableNotFound);
}

#[tokio::test(start_paused = true)]
async fn a_writer_sends_few_batches_and_names_each_failed_write() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [LoseAnswer].into();
    let (mut writer, mut failed) = (table(&client).writer(), Vec::new());
    for number in 0..1000 {
        let mutation = if number % 400 == 0 { Mutation::new("r") } else { add("r").put("f", "q", vec![0; 10_000]) };
        failed.extend(writer.write(mutation, number).await.err());
    }
    failed.extend(writer.flush().await.err());

    let tags: Vec<_> = failed.into_iter().flat_map(|error| error.failures).map(|(tag, _)| tag).collect();
    assert_eq!(tags, [0, 400, 800]);
    assert!(cluster.lock().counters.values().eq(&[997]));
    assert_eq!(cluster.lock().batches.len(), 4, "three, and one of them twice");
}
