//! Runs a scan, a count or an aggregate from end to end, for clients that do not page.

use std::sync::Arc;

use futures::stream::BoxStream;
use prost::Message;
use staffa_aggregate::{Aggregates, Aggregator, NumberType};
use staffa_api::{Call, RowJoiner, ScanCursor, Tables};
use staffa_model::{Error, ErrorKind, Result, Row, Scan, ScanPage, ScanPosition, TableName};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::answers::{Account, Charged};
use crate::columns;
use crate::deadline::{DEFAULT_TIMEOUT, requested, requested_or_default};
use crate::response_body::{QueuedFrame, streamed};
use crate::tables::TableApi;
use staffa_net::Ticket;
use staffa_rpc::wire::{self, to_status};

/// Well under the 4 MiB that gRPC clients accept by default.
const PAGE_BYTES: u32 = 1 << 20;

/// One page of a scan, within the budget for answers.
pub(crate) async fn read_page(
    tables: &dyn Tables,
    account: &Account,
    call: &Call,
    table: &TableName,
    scan: &Scan,
    from: Option<&ScanPosition>,
) -> Result<Charged<ScanPage>> {
    let read = || tables.scan(call, table, scan, from);
    let size = |page: &ScanPage| page.rows.iter().map(Row::size_bytes).sum();
    if from.is_some_and(|from| from.mid_row) {
        // Reading this page twice would start its row again.
        account.read_once(call, scan.page_bytes.unwrap_or(PAGE_BYTES) as usize, read, size).await
    } else {
        account.read(call, read, size).await
    }
}

pub(crate) struct WholeScan {
    tables: Arc<dyn Tables>,
    stopping: CancellationToken,
    cursor: ScanCursor,
    call: Call,
    /// Whether the client set the call's deadline, which is then for the whole scan.
    has_deadline: bool,
    _ticket: Option<Arc<Ticket>>,
}

impl WholeScan {
    pub fn new<T>(api: &TableApi, request: &Request<T>, table: &str, scan: Option<wire::Scan>) -> Result<Self> {
        let call = requested_or_default(request);
        Ok(Self {
            tables: api.tables.clone(),
            stopping: api.stopping.clone(),
            cursor: ScanCursor::new(api.tables.clone(), &call, table.parse()?, scan.unwrap_or_default().try_into()?),
            call,
            has_deadline: requested(request).is_some(),
            _ticket: request.extensions().get().cloned(),
        })
    }

    pub async fn count(mut self) -> Result<u64> {
        let mut rows = 0;
        while !self.cursor.has_ended() {
            let ScanCursor { table, scan, .. } = &self.cursor;
            let page = self.tables.count(&self.page_call().await?, table, scan, self.cursor.position()).await?;
            rows += page.rows;
            self.cursor.advance(page.next);
        }
        Ok(rows)
    }

    pub async fn aggregate(mut self, account: &Account, number_type: NumberType) -> Result<Aggregates> {
        let mut aggregator = Aggregator::new(number_type);
        while !self.cursor.has_ended() {
            let (ScanCursor { table, scan, .. }, call) = (&self.cursor, self.page_call().await?);
            let read = || read_page(&*self.tables, account, &call, table, scan, self.cursor.position());
            let (page, _charge) = self.cursor.outwait_quota(&call, read).await?;
            aggregator.push(&page)?;
            self.cursor.advance(page.next);
        }
        Ok(aggregator.finish())
    }

    pub fn stream(
        mut self,
        account: Account,
        resume_token: &[u8],
        is_columnar: bool,
        max_row_bytes: usize,
    ) -> Result<Response<BoxStream<'static, Result<wire::ScanResponse, Status>>>> {
        if is_columnar && (self.cursor.scan.raw || self.cursor.scan.batch.is_some()) {
            return Err(Error::invalid("a columnar scan can have neither `raw` nor `batch`"));
        }
        let from = (!resume_token.is_empty()).then(|| ScanPosition::decode(resume_token)).transpose();
        let from = from.map_err(|_| Error::invalid("the resume token is not one that a scan gave"))?;
        if from.is_some() {
            self.cursor.advance(from);
        }
        self.cursor.scan.page_bytes.get_or_insert(PAGE_BYTES);
        // A task of its own, so that a client that stops reading leaves no page half read and holding locks.
        Ok(streamed(account, async move |account, out| {
            self.send_pages(&account, is_columnar, max_row_bytes, &out).await
        }))
    }

    async fn send_pages(
        mut self,
        account: &Account,
        is_columnar: bool,
        max_row_bytes: usize,
        out: &mpsc::Sender<QueuedFrame>,
    ) -> Result<(), Status> {
        let mut joiner = RowJoiner::new(self.cursor.scan.batch, max_row_bytes);
        while let Ok(slot) = out.reserve().await {
            let call = self.page_call().await.map_err(to_status)?;
            let ScanCursor { table, scan, .. } = &self.cursor;
            let (page, mut charge) = tokio::select! {
                page = read_page(&*self.tables, account, &call, table, scan, self.cursor.position()) => {
                    page.map_err(to_status)?
                }
                () = out.closed() => break,
            };
            self.cursor.advance(page.next.clone());
            if page.restarts_row {
                joiner.restart();
            }
            let mut rows = Vec::with_capacity(page.rows.len());
            for piece in page.rows {
                rows.extend(joiner.push(piece).map_err(to_status)?);
            }
            let (rows, columns) = match is_columnar {
                true => (Vec::new(), Some(columns::batch(&rows))),
                false => (rows.into_iter().map(wire::Row::from).collect(), None),
            };
            // Without the open scanner, a resumed scan starts an unfinished row again. It must: the joiner's pieces
            // of that row go with this stream.
            let token = page.next.map(|next| ScanPosition { scanner: 0, ..next }.encode_to_vec());
            let restarts_row = page.restarts_row && self.cursor.scan.batch.is_some();
            let resume_token = token.unwrap_or_default().into();
            let message = wire::ScanResponse { rows, resume_token, restarts_row, columns };
            if let Some(charge) = &mut charge {
                // A row that was joined is larger than its last page.
                account.grow(charge, message.encoded_len());
            }
            let mut queued = QueuedFrame::new(message, charge.into_iter().collect())?;
            let taken = queued.taken();
            slot.send(queued);
            if self.cursor.has_ended() {
                break;
            }
            // What the connection buffers keeps the client busy while the next page is read.
            taken.await;
        }
        Ok(())
    }

    async fn page_call(&self) -> Result<Call> {
        // Pages from the cache never wait, so a long count would otherwise keep its thread and miss a cancellation.
        tokio::task::yield_now().await;
        if self.stopping.is_cancelled() {
            return Err(ErrorKind::Unavailable.error("the server is stopping"));
        }
        match self.has_deadline {
            true if self.call.deadline <= Instant::now() => {
                Err(ErrorKind::DeadlineExceeded.error("the scan did not end before its deadline"))
            }
            true => Ok(self.call.clone()),
            false => Ok(self.call.another(DEFAULT_TIMEOUT)),
        }
    }
}
