//! Bulk loads: sorted cells go straight into StoreFiles, one region at a time.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use staffa_model::{BulkLoadPart, BulkLoadProgress, Cell, ErrorKind, KeyRange, Result, RowBuilder};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::Table;

/// Below the lowest limit that a server can have on a request.
const PART_BYTES: usize = 512 << 10;
/// How often one region's cells are sent, if it keeps moving or splitting meanwhile.
const MAX_ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(100);

/// The cells of a bulk load. A region's may be asked for more than once.
#[async_trait]
pub trait BulkSource: Sync {
    fn families(&self) -> Vec<Bytes>;

    /// A range that holds all its rows; None if there are none.
    fn keys(&self) -> Option<KeyRange>;

    /// Gives `load` the cells of these rows, each family's in order. Of two with one key, the first counts.
    async fn send(&self, keys: &KeyRange, load: &mut RegionLoader) -> Result<()>;
}

/// Sends one region its share of a bulk load, filling one part while another is on its way.
pub struct RegionLoader {
    table: Table,
    part: BulkLoadPart,
    part_bytes: usize,
    row: RowBuilder,
    in_flight: Option<JoinHandle<Result<Bytes>>>,
}

impl RegionLoader {
    /// Also gives the key at which the region ends.
    pub(crate) async fn open(table: &Table, id: u128, start: Bytes, families: Vec<Bytes>) -> Result<(Self, Bytes)> {
        let part = BulkLoadPart { id, start, families, ..BulkLoadPart::default() };
        let stop = send_part(table.clone(), part.clone()).await?;
        let (part, row) = (BulkLoadPart { number: 1, ..part }, RowBuilder::default());
        Ok((Self { table: table.clone(), part, part_bytes: 0, row, in_flight: None }, stop))
    }

    /// A timestamp of `i64::MAX` stands for the server's clock.
    #[inline]
    pub async fn push(&mut self, row: &[u8], cell: Cell<'_>) -> Result<()> {
        if self.row.key() != row {
            self.end_piece();
            self.row.start(row);
        }
        self.row.push(cell);
        if self.part_bytes + self.row.size_bytes() >= PART_BYTES { self.send().await } else { Ok(()) }
    }

    fn end_piece(&mut self) {
        if !self.row.is_empty() {
            self.part_bytes += self.row.size_bytes();
            self.part.rows.push(self.row.take(false));
        }
    }

    async fn send(&mut self) -> Result<()> {
        self.end_piece();
        self.settle().await?;
        let rows = std::mem::take(&mut self.part.rows);
        let part = BulkLoadPart { rows, ..self.part.clone() };
        self.in_flight = Some(tokio::spawn(send_part(self.table.clone(), part)));
        (self.part.number, self.part_bytes) = (self.part.number + 1, 0);
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let Some(part) = self.in_flight.take() else { return Ok(()) };
        part.await.map_err(|error| ErrorKind::Internal.error(error.to_string()))?.map(drop)
    }

    async fn commit(mut self) -> Result<()> {
        self.part.is_last = true;
        self.send().await?;
        self.settle().await
    }
}

/// A load that is lost is `NotServing`, which the router itself never gives.
async fn send_part(table: Table, part: BulkLoadPart) -> Result<Bytes> {
    match table.send_bulk_load_part(&part).await? {
        BulkLoadProgress::Taken { stop } => Ok(stop),
        BulkLoadProgress::Lost { cause } => Err(ErrorKind::NotServing.error(cause)),
    }
}

pub(crate) async fn run(table: &Table, source: &impl BulkSource) -> Result<()> {
    let Some(mut remaining) = source.keys() else { return Ok(()) };
    let mut attempts = 1;
    while !remaining.is_empty() {
        match load_first_region(table, source, &remaining).await {
            Ok(stop) if stop.is_empty() => break,
            Ok(stop) => (remaining.start, attempts) = (stop, 1),
            Err(error) if error.kind() == ErrorKind::NotServing && attempts < MAX_ATTEMPTS => {
                sleep(PAUSE * attempts).await;
                attempts += 1;
            }
            Err(error) => return Err(error.context(format_args!("cannot bulk load {}", table.name()))),
        }
    }
    Ok(())
}

/// Returns the key at which the region ends.
async fn load_first_region(table: &Table, source: &impl BulkSource, keys: &KeyRange) -> Result<Bytes> {
    let (mut load, stop) = RegionLoader::open(table, table.unique_id(), keys.start.clone(), source.families()).await?;
    source.send(&keys.intersect(&KeyRange::new("", stop.clone())), &mut load).await?;
    load.commit().await.map(|()| stop)
}
