//! Scans and counts that outlive failures.

use staffa_client::{ErrorKind, Result, Row, Scan, Scanner};
use staffa_model::{ScanPage, ScanPosition};

use crate::cluster::Fault::{LoseAnswer, Refuse, Spare};
use crate::cluster::{Cluster, counter, in_process, piece, table, two_servers};

const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "m", "y", "z"];

fn fill(cluster: &Cluster) {
    cluster.lock().counters = KEYS.map(|key| (key.into(), 1)).into();
}

async fn next_key(rows: &mut Scanner) -> Result<Option<String>> {
    Ok(rows.next().await?.map(|row| String::from_utf8_lossy(row.key()).into()))
}

#[tokio::test]
async fn a_scan_gives_each_row_once_through_moves_and_lost_answers() {
    for reversed in [false, true] {
        let (cluster, table) = two_servers().await;
        fill(&cluster);
        let (mut rows, mut keys) =
            (table.scan(if reversed { Scan::all().reversed() } else { Scan::all() }), Vec::new());
        while let Some(key) = next_key(&mut rows).await.unwrap() {
            keys.push(key);
            let mut cluster = cluster.lock();
            cluster.regions.values_mut().for_each(|server| *server = keys.len() / 2 % 2);
            cluster.faults = [Spare, LoseAnswer].into();
        }
        if reversed {
            keys.reverse();
        }
        assert_eq!(keys, KEYS);
        cluster.lock().faults = [Spare, LoseAnswer, Spare, LoseAnswer].into();
        assert_eq!(table.count(Scan::all()).await, Ok(8));
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_error_the_scan_goes_on_from_the_same_place() {
    let (cluster, client) = in_process();
    fill(&cluster);
    cluster.lock().faults = [Spare, Refuse(ErrorKind::DeadlineExceeded)].into();
    let (mut rows, mut seen) = (table(&client).scan(Scan::all()), Vec::new());
    for _ in 0..4 {
        seen.push(next_key(&mut rows).await.map_err(|error| error.kind()));
    }
    let key = |key: &str| Ok(Some(key.into()));
    assert_eq!(seen, [key("a"), key("b"), Err(ErrorKind::DeadlineExceeded), key("c")]);
}

/// The start of one version of a row, then another version from its start, in two pieces.
fn scan_of_a_row_that_restarts(scan: Scan) -> Scanner {
    let (cluster, client) = in_process();
    for (count, partial, restarts_row) in [(1, true, false), (2, true, true), (3, false, false)] {
        let mut page = ScanPage::default();
        page.rows = vec![piece(b"wide", count, partial)];
        (page.restarts_row, page.next) = (restarts_row, partial.then(ScanPosition::default));
        cluster.lock().pages.push_back(page);
    }
    table(&client).scan(scan)
}

#[tokio::test]
async fn two_versions_of_a_wide_row_are_never_joined() {
    let rows = scan_of_a_row_that_restarts(Scan::all()).collect().await.unwrap();
    let cells = |row: &Row| row.cells().filter_map(|cell| cell.counter()).collect::<Vec<_>>();
    assert_eq!(rows.iter().map(cells).collect::<Vec<_>>(), [[2, 3]]);
}

#[tokio::test]
async fn a_reader_of_pieces_is_told_when_a_row_restarts() {
    let mut pieces = scan_of_a_row_that_restarts(Scan::all());
    for expected in [(Some(1), false), (Some(2), true), (Some(3), false)] {
        let piece = pieces.next_piece().await.unwrap().unwrap();
        assert_eq!((counter(&piece.row), piece.restarts_row), expected);
    }

    let mut batches = scan_of_a_row_that_restarts(Scan::all().batch(1));
    for expected in [Ok(Some(1)), Err(ErrorKind::Unavailable), Ok(Some(2)), Ok(Some(3)), Ok(None)] {
        let batch = batches.next().await.map_err(|error| error.kind());
        assert_eq!(batch.map(|row| row.as_ref().and_then(counter)), expected);
    }
}
