//! Reads several regions at once, and hands on their rows a batch from each in turn.

use std::collections::VecDeque;

use staffa_client::{Scanner, Table};
use staffa_model::{ErrorKind, Filter, KeyRange, Result, Row, Scan};
use tokio::sync::mpsc;

const BATCH_BYTES: usize = 1 << 20;
const WIDE_ROW_BYTES: usize = 16 << 20;

pub struct Reading {
    table: Table,
    pub scan: Scan,
    /// In key order.
    parts: Vec<Scan>,
    at_once: usize,
}

/// Whether a row comes in one piece, or in as many as its width needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Whole,
    Pieces,
}

impl Reading {
    pub fn new(table: Table, scan: Scan, regions: &[KeyRange], at_once: usize) -> Self {
        let part = |region: &KeyRange| {
            let mut part = scan.clone();
            part.range = scan.range.intersect(region);
            part
        };
        let mut parts = match scan.select.filter.as_ref().is_some_and(Filter::depends_on_earlier_rows) {
            true => vec![scan.clone()],
            false => regions.iter().map(part).collect(),
        };
        parts.retain(|part| !part.range.is_empty());
        Self { table, scan, parts, at_once }
    }

    /// Gives `take` every row or piece, in batches.
    pub async fn for_each(&self, width: Width, mut take: impl FnMut(&[Row]) -> Result<()>) -> Result<()> {
        let start = |part: &Scan| {
            let (sender, batches) = mpsc::channel(1);
            tokio::spawn(send_batches(self.table.scan(part.clone()), width, sender));
            batches
        };
        let mut waiting = self.parts.iter().map(start);
        let mut running: VecDeque<_> = waiting.by_ref().take(self.at_once).collect();
        while let Some(mut batches) = running.pop_front() {
            let lost = || Err(ErrorKind::Internal.error("a scan ended without a word"));
            let (rows, is_last) = batches.recv().await.unwrap_or_else(lost)?;
            running.extend(if is_last { waiting.next() } else { Some(batches) });
            take(&rows)?;
        }
        Ok(())
    }
}

/// Each batch goes with whether it is the last.
async fn send_batches(mut scanner: Scanner, width: Width, sender: mpsc::Sender<Result<(Vec<Row>, bool)>>) {
    let mut is_mid_row = false;
    loop {
        let batch = match width {
            Width::Whole => whole_rows(&mut scanner).await,
            Width::Pieces => pieces(&mut scanner, is_mid_row).await,
        };
        let goes_on = matches!(batch, Ok((_, false)));
        is_mid_row = batch.as_ref().is_ok_and(|(rows, _)| rows.last().is_some_and(Row::is_partial));
        if sender.send(batch).await.is_err() || !goes_on {
            return;
        }
    }
}

async fn whole_rows(scanner: &mut Scanner) -> Result<(Vec<Row>, bool)> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let Some(row) = scanner.next().await? else { return Ok((rows, true)) };
        bytes += size_of::<Row>() + row.size_bytes();
        rows.push(row);
    }
    Ok((rows, false))
}

/// A row starts again if its region moves meanwhile, and what is in the file cannot be taken back. So a batch ends
/// within a row only if that is very wide.
async fn pieces(scanner: &mut Scanner, starts_mid_row: bool) -> Result<(Vec<Row>, bool)> {
    let (mut pieces, mut bytes) = (Vec::<Row>::new(), 0);
    while bytes < if pieces.last().is_some_and(Row::is_partial) { WIDE_ROW_BYTES } else { BATCH_BYTES } {
        let Some(piece) = scanner.next_piece().await? else { return Ok((pieces, true)) };
        if piece.restarts_row {
            while pieces.pop_if(|earlier| earlier.is_partial()).is_some() {}
            if pieces.is_empty() && starts_mid_row {
                return Err(
                    ErrorKind::Unavailable.error("a region moved in the middle of a very wide row; export again")
                );
            }
        }
        bytes += size_of::<Row>() + piece.row.size_bytes();
        pieces.push(piece.row);
    }
    Ok((pieces, false))
}
