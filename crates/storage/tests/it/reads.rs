//! Reads of large things, how much of the bucket a read touches, and what compactions free.

use std::time::Duration;

use staffa_filter::parse;
use staffa_model::{DeleteTarget, Edit, ErrorKind, Filter, Get, KeyRange, MAX_ROW_KEY_BYTES, Mutation, Scan};
use staffa_storage::Compaction;

use crate::harness::Rig;

const SMALL_BLOCKS: &[(&str, &str)] = &[("BLOCKSIZE", "1024"), ("BLOCKCACHE", "false"), ("COMPRESSION", "NONE")];

async fn write_all(rig: &Rig, mutations: impl Iterator<Item = Mutation>) {
    for mutation in mutations {
        drop(rig.region.apply(&mutation).await.unwrap());
    }
    rig.region.wait_until_readable().await.unwrap();
}

/// The number of cells that a scan returns, and of requests that it makes.
async fn cost(rig: &Rig, scan: Scan) -> (usize, u64) {
    let before = rig.store.requests();
    let cells = rig.scan(&scan).await.unwrap().iter().map(|row| row.len()).sum();
    (cells, rig.store.requests() - before)
}

fn filtered(text: &str) -> Scan {
    Scan::all().filter(parse(text.as_bytes()).unwrap())
}

#[tokio::test(start_paused = true)]
async fn row_filters_seek_and_scans_read_ahead() {
    let rig = Rig::simple(SMALL_BLOCKS).await;
    write_all(&rig, (0..20_000).map(|row| Mutation::new(format!("{row:05}")).put("f", "q", vec![0; 100]))).await;
    rig.region.flush().await.unwrap();

    let (cells, requests) = cost(&rig, Scan::all()).await;
    assert!(cells == 20_000 && requests < 300, "{requests} requests for some 2,000 blocks");
    let (cells, requests) = cost(&rig, Scan::prefix("10").reversed()).await;
    assert!(cells == 1000 && requests < 150, "{requests} requests for some 100 blocks");
    for reversed in [false, true] {
        let mut scan = Scan::prefix("10");
        (scan.page_rows, scan.reversed) = (Some(1), reversed);
        let (cells, requests) = cost(&rig, scan).await;
        assert!(cells == 1000 && requests < 50, "{requests} requests for 1,000 pages");
    }
    let backwards = rig.scan(&Scan::new(KeyRange::new("01000", "07000")).reversed()).await.unwrap();
    assert!(
        backwards
            .iter()
            .map(|row| row.key().to_vec())
            .eq((1000..7000).rev().map(|row| format!("{row:05}").into_bytes()))
    );

    let ranges = Filter::MultiRowRange(vec![KeyRange::prefix("0001"), KeyRange::prefix("1999")]);
    for (scan, expected) in [(filtered("PrefixFilter('1234')"), 10), (Scan::all().filter(ranges), 20)] {
        let (cells, requests) = cost(&rig, scan).await;
        assert!(cells == expected && requests < 8, "{cells} cells in {requests} requests");
    }
    let before = rig.store.requests();
    for row in 0..1000 {
        assert!(rig.region.get(&Get::new(format!("{row:05}x"))).await.unwrap().is_empty());
    }
    assert!(rig.store.requests() - before < 50, "the Bloom filter spares most reads of absent rows");
}

#[tokio::test(start_paused = true)]
async fn a_wide_row_is_paged_and_its_columns_are_found_by_seeking() {
    let rig = Rig::simple(SMALL_BLOCKS).await;
    let stripe = |stripe: usize| {
        let columns = (stripe..40_000).step_by(40).map(|column| format!("{column:05}"));
        columns.fold(Mutation::new("wide"), |row, column| row.put("f", column, vec![0; 100]))
    };
    write_all(&rig, (0..40).map(stripe)).await;
    for is_flushed in [false, true] {
        let pieces = rig.scan(&Scan::all().batch(7000)).await.unwrap();
        let columns = pieces.iter().flat_map(|piece| piece.cells()).map(|cell| cell.qualifier.to_vec());
        assert!(columns.eq((0..40_000).map(|column| format!("{column:05}").into_bytes())));

        for (scan, expected) in [
            (Scan::all().column("f", "31234"), 1),
            (filtered("ColumnPrefixFilter('2000')"), 10),
            (filtered("ColumnRangeFilter('39990', true, '39995', false)"), 5),
        ] {
            let (cells, requests) = cost(&rig, scan).await;
            assert!(cells == expected && requests < 8 && (requests > 0) == is_flushed, "{cells} in {requests}");
        }
        let error = rig.region.get(&Get::new("wide")).await.unwrap_err();
        assert!(error.kind() == ErrorKind::TooLarge && error.message().contains("4194304"), "{error}");
        rig.region.flush().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_keys_round_trip() {
    let mut rig = Rig::simple(&[]).await;
    let key = |last: u8| [vec![b'k'; MAX_ROW_KEY_BYTES - 1], vec![last]].concat();
    write_all(&rig, (0..=255).map(|last| Mutation::new(key(last)).put("f", "q", vec![last; 9000]))).await;
    rig.crash_and_reopen().await.unwrap();
    rig.region.flush().await.unwrap();
    assert!(rig.scan(&Scan::all()).await.unwrap().iter().map(|row| row.key().to_vec()).eq((0..=255).map(key)));
    assert_eq!(rig.region.get(&Get::new(key(200))).await.unwrap().value("f", "q").unwrap(), [200; 9000]);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_asked_for_again_is_the_same() {
    let rig = Rig::simple(&[]).await;
    write_all(&rig, (0..9).map(|row| Mutation::new(row.to_string()).put("f", "q", "v"))).await;
    let mut scan = filtered("PageFilter(5)");
    scan.page_rows = Some(3);
    let position = rig.region.scan(&scan, None).await.unwrap().next;
    for _ in 0..2 {
        let page = rig.region.scan(&scan, position.as_ref()).await.unwrap();
        assert_eq!(page.rows.iter().map(|row| row.key()).collect::<Vec<_>>(), [b"3", b"4"]);
        assert_eq!(page.next, None);
    }
}

#[tokio::test(start_paused = true)]
async fn expired_and_deleted_data_fall_due_for_compaction_once() {
    let due = Compaction::Due { threshold: 4, major_period: Some(Duration::from_secs(100)) };
    for (settings, wait_ms, files_left) in [(&[("TTL", "10")][..], 11_000, 0), (&[], 100_000, 1)] {
        let rig = Rig::simple(settings).await;
        write_all(&rig, ["gone", "kept"].into_iter().map(|row| Mutation::new(row).put("f", "q", "v"))).await;
        rig.region.flush().await.unwrap();
        rig.region.mutate(&Mutation::new("gone").delete_row()).await.unwrap();
        rig.region.flush().await.unwrap();
        assert!(!rig.region.can_compact(&due));

        rig.clock.step(wait_ms);
        rig.region.compact(due.clone()).await.unwrap();
        assert_eq!((rig.region.load().files, rig.engine.held_files().len() as u64), (files_left, files_left));
        assert_eq!(rig.scan(&Scan::all().raw()).await.unwrap().len() as u64, files_left);
        rig.clock.step(1_000_000);
        assert!(!rig.region.can_compact(&due));
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_jumps_the_markers_behind_a_newer_one() {
    let rig = Rig::simple(SMALL_BLOCKS).await;
    let delete = |at| Edit::Delete { target: DeleteTarget::Row, timestamp: Some(at) };
    write_all(&rig, (0..20_000).map(|at| Mutation::new("lock").edit(delete(at)))).await;
    write_all(&rig, [Mutation::new("lock").put("f", "holder", "me")].into_iter()).await;
    rig.region.flush().await.unwrap();
    let (cells, requests) = cost(&rig, Scan::all()).await;
    assert!(cells == 1 && requests < 6, "{requests} requests");
}

#[tokio::test(start_paused = true)]
async fn a_minor_compaction_of_all_files_drops_markers() {
    let rig = Rig::simple(&[]).await;
    for file in 0..3 {
        let row = || Mutation::new(file.to_string());
        write_all(&rig, [row().put("f", "q", "v"), row().delete_row()].into_iter()).await;
        rig.region.flush().await.unwrap();
    }
    assert_eq!(rig.scan(&Scan::all().raw()).await.unwrap().len(), 3);
    rig.region.compact(Compaction::Minor { family: None }).await.unwrap();
    assert_eq!(rig.region.load().files, 0);
}

#[tokio::test(start_paused = true)]
async fn a_queue_falls_due_for_compaction_when_its_markers_are_many_or_often_read() {
    let due = Compaction::Due { threshold: 4, major_period: None };
    for (rows, taken, reads) in [(2000, 1500, 0), (20_000, 2000, 520)] {
        let rig = Rig::simple(&[]).await;
        let row = |row| Mutation::new(format!("{row:05}"));
        write_all(&rig, (0..rows).map(|number| row(number).put("f", "q", "v"))).await;
        write_all(&rig, (0..taken).map(|number| row(number).delete_row())).await;
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert_eq!(rig.region.can_compact(&due), reads == 0);
        for _ in 0..reads {
            rig.scan(&Scan::all().limit(1)).await.unwrap();
        }
        rig.region.compact(due.clone()).await.unwrap();
        assert_eq!(rig.scan(&Scan::all().raw()).await.unwrap().len(), rows - taken);
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert!(!rig.region.can_compact(&due));
    }
}

#[tokio::test(start_paused = true)]
async fn a_count_reads_no_block_unless_a_row_can_be_hidden_or_counted_twice() {
    let mut rig = Rig::simple(&[]).await;
    let put = |row: &'static str| Mutation::new(row).put("f", "q", "v");
    let steps =
        [(put("a"), 1, false), (put("b"), 2, false), (put("a"), 2, true), (Mutation::new("b").delete_row(), 1, true)];
    for (write, rows, reads) in steps {
        rig.region.mutate(&write).await.unwrap();
        rig.engine.close_region(&rig.region).await.unwrap();
        rig.crash_and_reopen().await.unwrap();
        let (before, page) = (rig.store.requests(), rig.region.count(&Scan::all(), None).await.unwrap());
        assert_eq!((page.rows, rig.store.requests() > before), (rows, reads), "{write:?}");
        assert_eq!(page.last_row, ["a", "b"][rows as usize - 1]);
    }
}
