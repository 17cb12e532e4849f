//! What is sent again, how often it takes effect, and when the client gives up.

use std::time::Duration;

use staffa_client::{AdminCommand, ErrorKind, Get};
use staffa_model::NONCE_LIFETIME;
use tokio::time::Instant;

use crate::cluster::Fault::{LoseAnswer, Refuse};
use crate::cluster::{add, counter, in_process, table};

#[tokio::test(start_paused = true)]
async fn a_write_whose_answer_is_lost_applies_once() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [LoseAnswer, Refuse(ErrorKind::Busy), Refuse(ErrorKind::NotServing), LoseAnswer].into();
    assert_eq!(counter(&table(&client).mutate(add("r")).await.unwrap().row), Some(1));
    assert_eq!(cluster.lock().requests, 5);
    assert_eq!(counter(&table(&client).mutate(add("r")).await.unwrap().row), Some(2), "a new write has a new nonce");
}

#[tokio::test(start_paused = true)]
async fn a_command_is_sent_again_under_the_same_nonce() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [LoseAnswer].into();
    for _ in 0..2 {
        client.admin().execute(AdminCommand::DropNamespace { name: "ns".into() }).await.unwrap();
    }
    let [Some(first), Some(again), Some(next)] = cluster.lock().command_nonces[..] else { panic!("not three nonces") };
    assert!(first == again && first != next);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_error_is_not_retried() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [Refuse(ErrorKind::Corrupt)].into();
    assert_eq!(table(&client).get(Get::new("r")).await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(cluster.lock().requests, 1);
}

#[tokio::test(start_paused = true)]
async fn retries_slow_down_and_end_by_the_timeout_with_the_cause() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [Refuse(ErrorKind::Unavailable); 1000].into();
    let started = Instant::now();
    let error = table(&client).get(Get::new("r")).await.unwrap_err();
    assert_eq!(error, ErrorKind::DeadlineExceeded.error("timed out retrying: refused by the test"));
    assert_eq!(started.elapsed().as_secs(), 29);
    assert!(cluster.lock().requests < 100);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_sent_again_once_its_nonce_may_be_forgotten() {
    let (cluster, client) = in_process();
    cluster.lock().faults = [LoseAnswer; 10_000].into();
    let (table, started) = (table(&client.with_timeout(Duration::from_secs(3600))), Instant::now());
    assert_eq!(table.mutate(add("r")).await.unwrap_err().kind(), ErrorKind::DeadlineExceeded);
    assert!(started.elapsed() <= NONCE_LIFETIME / 2);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_a_lost_answer_does_not_claim_that_nothing_changed() {
    let (cluster, client) = in_process();
    let (table, disabled) = (table(&client), Refuse(ErrorKind::TableDisabled));
    for (first, kind) in [(LoseAnswer, ErrorKind::Unavailable), (Refuse(ErrorKind::Busy), ErrorKind::TableDisabled)] {
        cluster.lock().faults = [first, disabled, first, disabled].into();
        let alone = table.mutate(add("r")).await.unwrap_err();
        let in_batch = table.batch([add("r")]).await.unwrap_err();
        assert_eq!((alone.kind(), &alone), (kind, &in_batch));
        assert_eq!(alone.message().contains("may have taken effect"), kind == ErrorKind::Unavailable);
    }
}
