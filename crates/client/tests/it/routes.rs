//! The location cache.

use crate::cluster::{Fault, add, counter, two_servers};
use staffa_client::Get;

#[tokio::test]
async fn a_region_is_looked_up_once_and_again_only_when_it_moves() {
    let (cluster, table) = two_servers().await;
    for row in ["a", "b", "m", "z", "a"] {
        table.mutate(add(row)).await.unwrap();
    }
    assert_eq!(cluster.lock().lookups, 2);

    cluster.lock().regions.insert("m".into(), 0);
    for (row, count) in [("z", 1), ("m", 1), ("a", 2)] {
        assert_eq!(counter(&table.get(Get::new(row)).await.unwrap()), Some(count));
    }
    assert_eq!(cluster.lock().lookups, 3);
}

#[tokio::test]
async fn the_cache_follows_a_split_and_a_merge() {
    let (cluster, table) = two_servers().await;
    let touch_all = async || {
        for row in ["g", "a", "z"] {
            table.mutate(add(row)).await.unwrap();
        }
    };
    touch_all().await;
    cluster.lock().regions.insert("f".into(), 1);
    touch_all().await;
    cluster.lock().regions = [("".into(), 0)].into();
    touch_all().await;

    // Two regions, the two halves of one, and the merged region in place of all three.
    assert_eq!(cluster.lock().lookups, 5);
    assert!(cluster.lock().counters.values().eq(&[3, 3, 3]));
}

#[tokio::test]
async fn a_server_that_fails_casts_doubt_on_its_location() {
    let (cluster, table) = two_servers().await;
    cluster.lock().faults = [Fault::LoseAnswer].into();
    assert_eq!(counter(&table.mutate(add("z")).await.unwrap().row), Some(1));
    assert_eq!(cluster.lock().lookups, 2);
}
