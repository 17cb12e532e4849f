//! Runs a scan or a count from end to end, for clients that do not page.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use prost::Message;
use staffa_model::{Call, Error, ErrorKind, Result, Scan, ScanPosition, TableName, Tables};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Status};

use super::budget::Ticket;
use super::deadline::{DEFAULT_TIMEOUT, requested};
use super::tables::TableApi;
use crate::RowJoiner;
use crate::wire::{self, to_status};

/// Well under the 4 MiB that gRPC clients accept by default.
const PAGE_BYTES: u32 = 1 << 20;

type Responses = mpsc::Sender<Result<wire::ScanResponse, Status>>;

pub(super) struct WholeScan {
    tables: Arc<dyn Tables>,
    stopping: CancellationToken,
    table: TableName,
    scan: Scan,
    /// For the whole scan, if the client set a deadline.
    call: Option<Call>,
    _ticket: Option<Arc<Ticket>>,
}

impl WholeScan {
    pub fn new<T>(api: &TableApi, request: &Request<T>, table: &str, scan: Option<wire::Scan>) -> Result<Self> {
        Ok(Self {
            tables: api.tables.clone(),
            stopping: api.stopping.clone(),
            table: table.parse()?,
            scan: scan.unwrap_or_default().try_into()?,
            call: requested(request),
            _ticket: request.extensions().get().cloned(),
        })
    }

    pub async fn count(self) -> Result<u64> {
        let (mut rows, mut from) = (0, None);
        loop {
            let page = self.tables.count(&self.page_call().await?, &self.table, &self.scan, from.as_ref()).await?;
            rows += page.rows;
            from = page.next;
            if from.is_none() {
                return Ok(rows);
            }
        }
    }

    pub fn stream(
        mut self,
        resume_token: &[u8],
        max_row_bytes: usize,
    ) -> Result<BoxStream<'static, Result<wire::ScanResponse, Status>>> {
        let from = (!resume_token.is_empty()).then(|| ScanPosition::decode(resume_token)).transpose();
        let from = from.map_err(|_| Error::invalid("the resume token is not one that a scan gave"))?;
        self.scan.page_bytes.get_or_insert(PAGE_BYTES);
        // A task of its own, so that a client that stops reading leaves no page half read and holding locks.
        let (responses, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            if let Err(error) = self.send_pages(from, max_row_bytes, &responses).await {
                // This fails only if the client has gone.
                let _ = responses.send(Err(to_status(error))).await;
            }
        });
        Ok(ReceiverStream::new(receiver).boxed())
    }

    async fn send_pages(&self, mut from: Option<ScanPosition>, max_row_bytes: usize, out: &Responses) -> Result<()> {
        let mut joiner = RowJoiner::new(self.scan.batch, max_row_bytes);
        while let Ok(slot) = out.reserve().await {
            let page = self.tables.scan(&self.page_call().await?, &self.table, &self.scan, from.as_ref()).await?;
            if page.restarts_row {
                joiner.restart();
            }
            let mut rows = Vec::with_capacity(page.rows.len());
            for piece in page.rows {
                rows.extend(joiner.push(piece)?.map(wire::Row::from));
            }
            // Without the open scanner, a resumed scan starts an unfinished row again. It must: the joiner's pieces
            // of that row go with this stream.
            let token = page.next.clone().map(|next| ScanPosition { scanner: 0, ..next }.encode_to_vec());
            let restarts_row = page.restarts_row && self.scan.batch.is_some();
            slot.send(Ok(wire::ScanResponse { rows, resume_token: token.unwrap_or_default().into(), restarts_row }));
            from = page.next;
            if from.is_none() {
                break;
            }
        }
        Ok(())
    }

    async fn page_call(&self) -> Result<Call> {
        // Pages from the cache never wait, so a long count would otherwise keep its thread and miss a cancellation.
        tokio::task::yield_now().await;
        if self.stopping.is_cancelled() {
            return Err(ErrorKind::Unavailable.error("the server is stopping"));
        }
        match &self.call {
            Some(call) if call.deadline <= Instant::now() => {
                Err(ErrorKind::DeadlineExceeded.error("the scan did not end before its deadline"))
            }
            Some(call) => Ok(call.clone()),
            None => Ok(Call::within(DEFAULT_TIMEOUT)),
        }
    }
}
