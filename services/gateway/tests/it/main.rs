//! How the gateway finds regions and the master, and what it does while they are away.

mod cluster;

use std::sync::Arc;
use std::time::Duration;

use staffa_api::*;
use staffa_coordination::Coordinator;
use staffa_model::RowTarget::{At, Before};
use staffa_model::*;
use tokio::task::JoinSet;
use tokio::time::sleep;

use cluster::{Cluster, name};

const A_WHILE: Duration = Duration::from_secs(3);

fn call() -> Call {
    Call::within(Duration::from_secs(60))
}

/// The address of the server that answers for a row.
async fn served_by(cluster: &Cluster, table: &str, row: &'static str) -> Result<String> {
    let row = cluster.gateway.get(&call(), &name(table), &Get::new(row)).await?;
    Ok(String::from_utf8_lossy(row.key()).into())
}

#[tokio::test(start_paused = true)]
async fn each_place_is_in_the_right_region() {
    let cluster = Cluster::new().await;
    let low = [At(b""), At(b"l\xFF"), Before(b"\0"), Before(b"m")].map(|target| (target, "low"));
    let high = [At(b"m"), At(b"\xFF"), Before(b"m\0"), Before(b"")].map(|target| (target, "high"));
    for (target, address) in low.into_iter().chain(high) {
        let Located { location, neighbours } = cluster.gateway.locate(&call(), &name("t"), target, 5).await.unwrap();
        assert_eq!(location.server.unwrap().address, address, "{target:?}");
        let has_neighbour = matches!((target, address), (At(_), "low") | (Before(_), "high"));
        assert_eq!(neighbours.len(), usize::from(has_neighbour), "{target:?}");
    }
    for (scan, address) in [(Scan::all(), "low"), (Scan::all().reversed(), "high")] {
        assert_eq!(cluster.gateway.count(&call(), &name("t"), &scan, None).await.unwrap().last_row, address);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_disabled_table_is_named() {
    let cluster = Cluster::new().await;
    assert_eq!(served_by(&cluster, "u", "a").await, Err(ErrorKind::TableNotFound.error("table u does not exist")));
    cluster.set_table("t", 7, TableState::Disabling);
    assert_eq!(served_by(&cluster, "t", "a").await, Err(ErrorKind::TableDisabled.error("table t is disabled")));
}

#[tokio::test(start_paused = true)]
async fn a_region_of_the_tables_earlier_life_is_never_used() {
    let cluster = Cluster::new().await;
    cluster.set_table("t", 8, TableState::Enabled);
    let (answer, ()) = tokio::join!(served_by(&cluster, "t", "a"), async {
        sleep(A_WHILE).await;
        cluster.set_region("t", 8, KeyRange::all(), "new");
    });
    assert_eq!(answer.unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn known_regions_need_no_meta_and_others_wait_for_it() {
    let cluster = Cluster::new().await;
    assert_eq!(served_by(&cluster, "t", "a").await.unwrap(), "low");
    cluster.place_meta(None).await;
    assert_eq!(served_by(&cluster, "t", "b").await.unwrap(), "low");
    assert_eq!(served_by(&cluster, "t", "z").await.unwrap(), "high");
    let error = served_by(&cluster, "t2", "z").await.unwrap_err();
    assert_eq!(error, ErrorKind::DeadlineExceeded.error("timed out retrying: no server has hbase:catalog"));

    let (answer, ()) = tokio::join!(served_by(&cluster, "t2", "z"), async {
        sleep(A_WHILE).await;
        cluster.place_meta(Some("elsewhere")).await;
    });
    assert_eq!(answer.unwrap(), "other");
}

#[tokio::test(start_paused = true)]
async fn requests_that_miss_together_share_their_look_ups() {
    let (cluster, mut requests) = (Arc::new(Cluster::new().await), JoinSet::new());
    for _ in 0..1000 {
        let cluster = cluster.clone();
        requests.spawn(async move { served_by(&cluster, "t", "a").await.unwrap() });
    }
    assert_eq!(requests.join_all().await, ["low"; 1000]);
    assert_eq!(cluster.state.lock().look_ups, 4);
}

#[tokio::test(start_paused = true)]
async fn a_write_without_a_nonce_gets_one_and_keeps_it_through_a_failover() {
    let cluster = Cluster::new().await;
    cluster.state.lock().dead.push("low");
    let (call, table, write) = (call(), name("t"), Mutation::new("a").increment("f", "n", 1));
    let (outcome, ()) = tokio::join!(cluster.gateway.mutate(&call, &table, &write), async {
        sleep(A_WHILE).await;
        cluster.set_region("t", 7, KeyRange::new("", "m"), "heir");
    });
    assert_eq!(outcome.unwrap().row.key(), b"heir");

    let state = cluster.state.lock();
    let [Some(first), again @ ..] = &state.nonces[..] else { panic!("the first attempt had no nonce") };
    assert!(first.first_attempt && !again.is_empty());
    assert!(again.iter().all(|nonce| *nonce == Some(Nonce { id: first.id, first_attempt: false })));
}

#[tokio::test(start_paused = true)]
async fn a_batchs_answer_stops_growing_at_the_limit() {
    let cluster = Cluster::new().await;
    cluster.state.lock().padding_bytes = 3 << 20;
    let results = cluster.gateway.batch(&call(), &name("t"), &vec![Get::new("a").into(); 5]).await.unwrap();
    let kinds: Vec<_> = results.into_iter().map(|result| result.err().map(|error| error.kind())).collect();
    assert_eq!(kinds, [None, None, None, Some(ErrorKind::Busy), Some(ErrorKind::Busy)]);
}

#[tokio::test(start_paused = true)]
async fn administration_waits_for_a_master_but_not_for_ever() {
    let cluster = Cluster::new().await;
    let error = cluster.gateway.cluster_status(&call()).await.unwrap_err();
    assert_eq!(error, ErrorKind::DeadlineExceeded.error("timed out retrying: no master is active"));

    let call = call();
    let (status, _office) = tokio::join!(cluster.gateway.cluster_status(&call), async {
        sleep(A_WHILE).await;
        cluster.coordinator.campaign("elected").await.unwrap()
    });
    assert_eq!(status.unwrap().master, "elected");
}
