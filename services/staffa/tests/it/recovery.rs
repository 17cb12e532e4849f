//! Restarts, takeovers and damage.

use std::time::Duration;

use staffa_bucket::faults::Faults;
use staffa_model::{AdminCommand, ErrorKind, Get, Scan, meta};
use staffa_storage::layout;
use tokio::time::Instant;

use crate::harness::{World, create, name, pass, put};

#[tokio::test(start_paused = true)]
async fn a_clean_stop_leaves_no_lease_to_wait_out_and_a_crash_does() {
    let mut world = World::new().await;
    world.three_regions().await;
    for is_clean in [true, false] {
        if is_clean {
            world.database.shutdown().await.unwrap()
        } else {
            world.database.abort().await
        }
        let started = Instant::now();
        world.replace().await.unwrap();
        assert_eq!(started.elapsed() >= world.config.lease, !is_clean);
        assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a k z");
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_server_on_a_shared_bucket_deposes_the_first_before_it_serves() {
    let mut world = World::new().await;
    world.three_regions().await;
    let first = world.replace().await.unwrap();
    let stale = first.client().with_timeout(Duration::from_millis(1)).table(name("t"));
    assert!(stale.get(Get::new("a")).await.is_err() && stale.mutate(put("b")).await.is_err());
    assert_eq!(first.stopped().await.kind(), ErrorKind::Fenced);
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a k z");
}

#[tokio::test(start_paused = true)]
async fn a_server_cut_off_from_the_bucket_stops_answering_until_it_returns() {
    let world = World::new().await;
    world.three_regions().await;
    world.store.set(Faults::outage());
    pass(4).await;
    let error = world.table("t").get(Get::new("a")).await.unwrap_err();
    assert!(error.message().contains("cannot renew its lease"), "{error}");
    assert!(world.database.region_server().health().is_err());
    world.store.heal();
    world.table("t").mutate(put("b")).await.unwrap();
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a b k z");
}

#[tokio::test(start_paused = true)]
async fn a_damaged_region_is_named_keeps_its_files_and_spares_the_others() {
    let mut world = World::new().await;
    world.three_regions().await;
    world.database.shutdown().await.unwrap();
    let manifest = world.objects("regions").await.pop().unwrap();
    let whole = world.bucket.get(&manifest).await.unwrap();
    world.bucket.delete(&manifest).await.unwrap();
    world.replace().await.unwrap();
    pass(60).await;

    let error = world.keys("t", Scan::all()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.message().contains(manifest.as_ref()), "{error}");
    let status = world.database.client().admin().cluster_status().await.unwrap();
    assert!(status.regions_in_transition[0].contains(manifest.as_ref()));
    world.table("t").mutate(put("b")).await.unwrap();

    world.bucket.put(&manifest, whole).await.unwrap();
    pass(10).await;
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a b k z");
}

#[tokio::test(start_paused = true)]
async fn a_table_with_a_damaged_region_can_be_dropped() {
    let mut world = World::new().await;
    world.three_regions().await;
    world.database.shutdown().await.unwrap();
    world.bucket.put(&world.objects("regions").await.pop().unwrap(), "rubbish".into()).await.unwrap();
    world.replace().await.unwrap();
    world.run(AdminCommand::DisableTable { table: name("t") }).await.unwrap();
    world.run(AdminCommand::DropTable { table: name("t") }).await.unwrap();
    world.run(create("t", &[], &[])).await.unwrap();
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "");
}

#[tokio::test(start_paused = true)]
async fn a_database_that_has_lost_its_root_is_not_taken_for_an_empty_one() {
    for path in [layout::cluster(), layout::manifest(meta::REGION_ID)] {
        let mut world = World::new().await;
        world.database.shutdown().await.unwrap();
        world.bucket.delete(&path).await.unwrap();
        let error = world.replace().await.err().unwrap();
        assert!(error.message().contains(&format!("{path} is missing")), "{error}");
    }
}
