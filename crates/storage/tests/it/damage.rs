//! A damaged or missing object is named, and never read as "no data".

use staffa_bucket::Path;
use staffa_model::{ErrorKind, Mutation, Result, Scan};
use staffa_storage::{Compaction, layout, takeover};

use crate::harness::{REGION, Rig};

async fn three_rows() -> Rig {
    let rig = Rig::simple(&[]).await;
    for row in ["a", "b", "c"] {
        rig.region.mutate(&Mutation::new(row).put("f", "q", row)).await.unwrap();
    }
    rig
}

async fn flip(rig: &Rig, path: &Path, byte: usize) {
    let mut object = rig.bucket.get(path).await.unwrap().to_vec();
    object[byte] ^= 0x10;
    rig.bucket.put(path, object.into()).await.unwrap();
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(result: Result<T>, path: &Path) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    assert!(error.message().contains(path.as_ref()), "{error}");
}

#[tokio::test(start_paused = true)]
async fn every_byte_that_is_read_of_a_storefile_is_checked() {
    let mut rig = three_rows().await;
    rig.region.flush().await.unwrap();
    let file = rig.objects("files").await.remove(0);
    // The last eight bytes repeat what the manifest says, and are not read.
    for byte in 0..rig.bucket.get(&file).await.unwrap().len() - 8 {
        flip(&rig, &file, byte).await;
        rig.crash_and_reopen().await.unwrap();
        assert_names(rig.scan(&Scan::all()).await, &file);
        flip(&rig, &file, byte).await;
        assert_eq!(rig.scan(&Scan::all()).await.unwrap().len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_storefile_fails_reads_and_is_not_compacted_away() {
    let rig = three_rows().await;
    rig.region.flush().await.unwrap();
    let file = rig.objects("files").await.remove(0);
    let whole = rig.bucket.get(&file).await.unwrap();
    rig.bucket.delete(&file).await.unwrap();
    assert_names(rig.scan(&Scan::all()).await, &file);
    assert_names(rig.region.compact(Compaction::Major { family: None }).await, &file);
    rig.bucket.put(&file, whole.slice(..10)).await.unwrap();
    assert_names(rig.scan(&Scan::all()).await, &file);
    rig.bucket.put(&file, whole).await.unwrap();
    assert_eq!(rig.scan(&Scan::all()).await.unwrap().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_gap_among_acknowledged_segments_is_not_taken_for_the_end_of_the_wal() {
    let mut rig = three_rows().await;
    let segment = layout::segment(rig.engine.wal_id(), 1);
    let whole = rig.bucket.get(&segment).await.unwrap();
    rig.bucket.delete(&segment).await.unwrap();
    assert_names(rig.crash_and_reopen().await, &segment);
    rig.bucket.put(&segment, whole).await.unwrap();
    flip(&rig, &segment, 40).await;
    assert_names(rig.take_over().await, &segment);
    flip(&rig, &segment, 40).await;
    rig.take_over().await.unwrap();
    assert_eq!(rig.scan(&Scan::all()).await.unwrap().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_missing_split_object_keeps_the_region_shut() {
    let mut rig = three_rows().await;
    takeover::split(&rig.bucket, None, rig.engine.wal_id()).await.unwrap();
    let part = rig.objects(&format!("wal/{}/split", rig.engine.wal_id())).await.remove(0);
    rig.bucket.delete(&part).await.unwrap();
    assert_names(rig.crash_and_reopen().await, &part);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_manifest_or_wal_manifest_is_named() {
    for is_wal_manifest in [false, true] {
        let mut rig = three_rows().await;
        let path = if is_wal_manifest { layout::wal_manifest(rig.engine.wal_id()) } else { layout::manifest(REGION) };
        flip(&rig, &path, 23).await;
        assert_names(rig.crash_and_reopen().await, &path);
    }
}
