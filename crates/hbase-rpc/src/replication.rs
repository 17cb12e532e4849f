//! Being a replication peer: the edits that an HBase cluster ships.
//!
//! A source sends a batch that is refused again and again, and nothing behind it moves. So the cells are applied as they
//! arrive, and a batch of any size takes little memory. Each cell has its timestamp, so applying it twice does no harm.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use prost::Message;
use staffa_api::Call;
use staffa_hbase::cells::{self, DECODED_CELL_BYTES};
use staffa_hbase::wire::mutation::Kind;
use staffa_hbase::{names, wire};
use staffa_model::{Durability, Error, Mutation, Result, TableName, TimeRange};
use staffa_net::Ticket;
use staffa_net::stream::{Input, malformed};
use tokio::io::AsyncRead;

use crate::bulk_load::Load;
use crate::compression::Compressor;
use crate::{HbaseRpc, requests};

pub const METHOD: &str = "ReplicateWALEntry";
/// HBase's own limit on a call. It binds only what must be held whole: the list of entries, and compressed cells.
const MAX_HELD_BYTES: usize = 256 << 20;
/// Once the rows in hand take this much, they are applied.
const STEP_BYTES: usize = 4 << 20;
/// One row's edits in one entry are applied together, unless they take more than this.
const MAX_ROW_BYTES: usize = 32 << 20;
const MAX_VARINT_BYTES: usize = 10;

/// Of the cells that stand for events, and hold no data.
const EVENT_FAMILY: &str = "METAFAMILY";
const BULK_LOAD: &str = "HBASE::BULK_LOAD";

/// What is left of a call.
struct Frame<'a, R> {
    input: &'a mut Input<R>,
    left: usize,
}

/// Why a batch was not applied.
enum Failure {
    Connection(io::Error),
    Refusal(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refusal(error)
    }
}

impl<R: AsyncRead + Unpin> Frame<'_, R> {
    async fn take(&mut self, what: &str, count: usize, limit: usize, ticket: &Ticket) -> Result<Bytes, Failure> {
        if count > self.left {
            return Err(Error::invalid(format!("{what} goes past the end of the call")).into());
        }
        if count > limit {
            return Err(Error::too_large(what, count, limit).into());
        }
        let mut charged = Ok(());
        let admit = |bytes| {
            charged = ticket.charge(bytes);
            charged.is_ok()
        };
        let taken = self.input.take_admitted(count, admit).await?;
        self.left -= count;
        Ok(charged.map(|()| taken)?)
    }

    async fn message(&mut self, ticket: &Ticket) -> Result<wire::ShipCall, Failure> {
        let start = self.input.peek(self.left.min(MAX_VARINT_BYTES)).await?;
        let length = prost::decode_length_delimiter(start).map_err(malformed)?;
        let counted = length.saturating_add(prost::length_delimiter_len(length));
        let mut encoded = self.take("the list of entries", counted, MAX_HELD_BYTES, ticket).await?;
        let mut message = wire::ShipCall::default();
        ticket.charge(staffa_net::decode(&mut message, encoded.split_off(counted - length))?)?;
        Ok(message)
    }

    /// Also gives what the ticket has been charged for it.
    async fn cell(&mut self, limit: usize, ticket: &Ticket) -> Result<(wire::Cell, usize), Failure> {
        let length = bytes::Buf::get_u32(&mut self.take("a cell", 4, limit, ticket).await?) as usize;
        let block = self.take("a cell", length, limit, ticket).await?;
        let cell =
            cells::decode(&block, &block).ok_or_else(|| Error::invalid("the call's block of cells is damaged"))?;
        ticket.charge(DECODED_CELL_BYTES)?;
        Ok((cell, 4 + length + DECODED_CELL_BYTES))
    }
}

/// Reads the `length` bytes of a call that follow its header. The inner result is the answer.
pub async fn receive<R: AsyncRead + Unpin>(
    rpc: &HbaseRpc,
    call: &Call,
    compressor: Option<Compressor>,
    input: &mut Input<R>,
    length: usize,
) -> io::Result<Result<()>> {
    let mut frame = Frame { input, left: length };
    let applied = async {
        let ticket = rpc.backend.budget.admit()?;
        let message = frame.message(&ticket).await?;
        let Some(compressor) = compressor.filter(|_| frame.left > 0) else {
            return Batch::new(rpc, call, &ticket).apply(&message, &mut frame).await;
        };
        let stored = frame.take("the block of cells", frame.left, MAX_HELD_BYTES, &ticket).await?;
        let plain = compressor.decompress(&stored, MAX_HELD_BYTES, |bytes| ticket.charge(bytes))?;
        let mut cells = Frame { input: &mut Input::new(&plain[..]), left: plain.len() };
        Batch::new(rpc, call, &ticket).apply(&message, &mut cells).await
    };
    let answer = match applied.await {
        Ok(()) => Ok(()),
        Err(Failure::Connection(error)) => return Err(error),
        Err(Failure::Refusal(error)) => {
            tracing::warn!(%error, "refused replicated edits; their source will send them again");
            Err(error)
        }
    };
    frame.input.take_admitted(frame.left, |_| false).await.map(|_| answer)
}

/// The rows that have been read and not yet applied.
struct Batch<'a> {
    rpc: &'a HbaseRpc,
    call: &'a Call,
    rows: BTreeMap<TableName, Vec<Mutation>>,
    bytes: usize,
    ticket: &'a Ticket,
}

impl<'a> Batch<'a> {
    fn new(rpc: &'a HbaseRpc, call: &'a Call, ticket: &'a Ticket) -> Self {
        Self { rpc, call, rows: BTreeMap::new(), bytes: 0, ticket }
    }

    async fn apply<R: AsyncRead + Unpin>(
        mut self,
        message: &wire::ShipCall,
        cells: &mut Frame<'_, R>,
    ) -> Result<(), Failure> {
        let limit = self.rpc.backend.limits.max_request_bytes;
        for entry in &message.entries {
            let table = names::table_from_bytes(&entry.key.table)?;
            let origins: Box<[u128]> =
                entry.key.origins.iter().map(|id| u128::from(id.high) << 64 | u128::from(id.low)).collect();
            // The row of the entry's last cell, if that is still in hand.
            let mut open_row = None;
            for _ in 0..entry.cell_count() {
                let (mut cell, bytes) = cells.cell(limit, self.ticket).await?;
                if cell.family == EVENT_FAMILY {
                    open_row = None;
                    self.apply_event(cell, message).await?;
                    self.ticket.give_back(bytes);
                    continue;
                }
                if open_row.as_ref() != Some(&cell.row) || self.bytes >= MAX_ROW_BYTES.min(limit / 2) {
                    open_row = Some(cell.row.clone());
                    self.start_row(&table, &cell.row, &origins).await?;
                }
                let ttl_ms = cells::stored_ttl_in(&cell.tags.take().unwrap_or_default())?;
                let edit = requests::edit(Kind::Put, cell, TimeRange::ALL, ttl_ms)?;
                if let Some(row) = self.rows.get_mut(&table).and_then(|rows| rows.last_mut()) {
                    row.edits.push(edit);
                }
                self.bytes += bytes;
            }
        }
        self.flush().await?;
        if let Some(last) = message.entries.last() {
            let (now_ms, load) = (self.rpc.backend.env.now_ms() as u64, &mut *self.rpc.sink_load.lock());
            (load.last_age_ms, load.last_applied_ms) = (now_ms.saturating_sub(last.key.written_ms), now_ms);
            load.applied_edits = Some(load.applied_edits() + message.entries.len() as u64);
        }
        Ok(())
    }

    async fn start_row(&mut self, table: &TableName, row: &Bytes, origins: &[u128]) -> Result<()> {
        if self.bytes >= STEP_BYTES.min(self.rpc.backend.limits.max_request_bytes / 2) {
            self.flush().await?;
        }
        // The source forgets what has been answered, whatever the table's own durability is.
        let mut mutation = Mutation::new(row.clone()).durability(Durability::Sync);
        mutation.origins = origins.into();
        self.rows.entry(table.clone()).or_default().push(mutation);
        Ok(())
    }

    /// Of all events, only a bulk load changes data.
    async fn apply_event(&mut self, cell: wire::Cell, message: &wire::ShipCall) -> Result<()> {
        if cell.qualifier != BULK_LOAD {
            return Ok(());
        }
        let logged = wire::BulkLoadMarker::decode(cell.value.clone());
        let logged =
            logged.map_err(|error| Error::invalid(format!("the record of a bulk load is damaged: {error}")))?;
        let Some(load) = Load::replicated(cell.value, &logged, message)? else { return Ok(()) };
        self.flush().await?;
        self.rpc.bulk_loads.run(&self.rpc.backend, self.call, load).await
    }

    async fn flush(&mut self) -> Result<()> {
        let client = &self.rpc.backend.client(self.call);
        let write = |(table, rows)| async move {
            client.table(table).batch(rows).await?.into_iter().try_for_each(|outcome| outcome.map(drop))
        };
        futures::future::try_join_all(std::mem::take(&mut self.rows).into_iter().map(write)).await?;
        self.ticket.give_back(std::mem::take(&mut self.bytes));
        Ok(())
    }
}
