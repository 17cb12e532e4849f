//! `TableService`, and the calls that `MultiplexService` shares with it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use staffa_model::{
    Call, ErrorKind, Limits, MAX_BATCH_ITEMS, Operation, Result, Scan, ScanPosition, TableName, Tables,
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::deadline::requested_or_default;
use super::scan::WholeScan;
use crate::wire::table_service_server::TableService;
use crate::wire::{self, required, to_status};

pub(super) struct TableApi {
    pub tables: Arc<dyn Tables>,
    pub limits: Limits,
    pub stopping: CancellationToken,
}

impl TableApi {
    pub async fn run_get(&self, call: &Call, request: wire::GetRequest) -> Result<wire::GetResponse> {
        let get = required(request.get, "the request's get")?.try_into()?;
        let row = self.tables.get(call, &request.table.parse()?, &get).await?;
        Ok(wire::GetResponse { row: Some(row.into()) })
    }

    pub async fn run_mutate(&self, call: &Call, request: wire::MutateRequest) -> Result<wire::MutateResponse> {
        let mutation = required(request.mutation, "the request's mutation")?.try_into()?;
        Ok(self.tables.mutate(call, &request.table.parse()?, &mutation).await?.into())
    }

    pub async fn run_batch(&self, call: &Call, request: wire::BatchRequest) -> Result<wire::BatchResponse> {
        let count = request.operations.len();
        if count > MAX_BATCH_ITEMS {
            return Err(
                ErrorKind::TooLarge.error(format!("the batch has {count} items; the limit is {MAX_BATCH_ITEMS}"))
            );
        }
        // A malformed item fails alone, like any other.
        let (mut items, mut refusals) = (Vec::with_capacity(count), Vec::new());
        for (place, operation) in request.operations.into_iter().enumerate() {
            match Operation::try_from(operation) {
                Ok(item) => items.push(item),
                Err(error) => refusals.push((place, error)),
            }
        }
        let mut outcomes = self.tables.batch(call, &request.table.parse()?, &items).await?.into_iter();
        let mut refusals = refusals.into_iter().peekable();
        let result = |place| match refusals.next_if(|refusal| refusal.0 == place) {
            Some((_, error)) => Err(error),
            None => outcomes.next().unwrap_or_else(|| Err(ErrorKind::Internal.error("the item got no result"))),
        };
        Ok(wire::BatchResponse { results: (0..count).map(result).map(Into::into).collect() })
    }

    pub async fn run_scan_page(&self, call: &Call, request: wire::PageRequest) -> Result<wire::ScanPage> {
        let (table, scan, from) = parse_page_request(request)?;
        Ok(self.tables.scan(call, &table, &scan, from.as_ref()).await?.into())
    }

    pub async fn run_count_page(&self, call: &Call, request: wire::PageRequest) -> Result<wire::CountPage> {
        let (table, scan, from) = parse_page_request(request)?;
        Ok(self.tables.count(call, &table, &scan, from.as_ref()).await?.into())
    }
}

fn parse_page_request(request: wire::PageRequest) -> Result<(TableName, Scan, Option<ScanPosition>)> {
    let from = request.position.map(TryInto::try_into).transpose()?;
    Ok((request.table.parse()?, request.scan.unwrap_or_default().try_into()?, from))
}

pub(super) fn respond<T>(result: Result<T>) -> Result<Response<T>, Status> {
    result.map(Response::new).map_err(to_status)
}

#[async_trait]
impl TableService for TableApi {
    type ScanStream = BoxStream<'static, Result<wire::ScanResponse, Status>>;

    async fn get(&self, request: Request<wire::GetRequest>) -> Result<Response<wire::GetResponse>, Status> {
        respond(self.run_get(&requested_or_default(&request), request.into_inner()).await)
    }

    async fn mutate(&self, request: Request<wire::MutateRequest>) -> Result<Response<wire::MutateResponse>, Status> {
        respond(self.run_mutate(&requested_or_default(&request), request.into_inner()).await)
    }

    async fn batch(&self, request: Request<wire::BatchRequest>) -> Result<Response<wire::BatchResponse>, Status> {
        respond(self.run_batch(&requested_or_default(&request), request.into_inner()).await)
    }

    async fn scan(&self, request: Request<wire::ScanRequest>) -> Result<Response<Self::ScanStream>, Status> {
        let wire::ScanRequest { table, scan, resume_token } = request.get_ref();
        let scan = WholeScan::new(self, &request, table, scan.clone());
        respond(scan.and_then(|scan| scan.stream(resume_token, self.limits.max_row_bytes)))
    }

    async fn count(&self, request: Request<wire::CountRequest>) -> Result<Response<wire::CountResponse>, Status> {
        let wire::CountRequest { table, scan } = request.get_ref();
        let scan = WholeScan::new(self, &request, table, scan.clone()).map_err(to_status)?;
        respond(scan.count().await.map(|rows| wire::CountResponse { rows }))
    }
}
