//! `TableService`, and the calls that `MultiplexService` shares with it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use staffa_api::{Admin, Call, Tables};
use staffa_model::{
    ErrorKind, Limits, MAX_BATCH_ITEMS, Operation, Outcome, Result, Row, Scan, ScanPosition, TableName,
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::answers::{Account, AnswerBudget, Charged};
use crate::deadline::requested_or_default;
use crate::response_body::single;
use crate::scan::{WholeScan, read_page};
use crate::services::table_service_server::TableService;
use crate::{aggregate, changes};
use staffa_rpc::wire::{self, required, to_status};

pub(crate) struct TableApi {
    pub tables: Arc<dyn Tables>,
    pub admin: Arc<dyn Admin>,
    pub answers: Arc<AnswerBudget>,
    pub limits: Limits,
    pub stopping: CancellationToken,
}

impl TableApi {
    pub async fn run_get(
        &self,
        account: &Account,
        call: &Call,
        request: wire::GetRequest,
    ) -> Result<Charged<wire::GetResponse>> {
        let get = required(request.get, "the request's get")?.try_into()?;
        let table = request.table.parse()?;
        let (row, charge) = account.read(call, || self.tables.get(call, &table, &get), Row::size_bytes).await?;
        Ok((wire::GetResponse { row: Some(row.into()) }, charge))
    }

    pub async fn run_mutate(
        &self,
        account: &Account,
        call: &Call,
        request: wire::MutateRequest,
    ) -> Result<Charged<wire::MutateResponse>> {
        let mutation = required(request.mutation, "the request's mutation")?.try_into()?;
        let outcome = self.tables.mutate(call, &request.table.parse()?, &mutation).await?;
        let charge = account.charge_if_room(outcome.row.size_bytes());
        Ok((outcome.into(), charge))
    }

    pub async fn run_mutate_rows(
        &self,
        call: &Call,
        request: wire::MutateRowsRequest,
    ) -> Result<wire::MutateRowsResponse> {
        let (table, rows) = request.parse()?;
        Ok(wire::MutateRowsResponse { applied: self.tables.mutate_rows(call, &table, &rows).await? })
    }

    pub async fn run_batch(
        &self,
        account: &Account,
        call: &Call,
        request: wire::BatchRequest,
    ) -> Result<Charged<wire::BatchResponse>> {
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
        let table = request.table.parse()?;
        let run = || self.tables.batch(call, &table, &items);
        let size = |outcomes: &Vec<Result<Outcome>>| outcomes.iter().flatten().map(|done| done.row.size_bytes()).sum();
        let (outcomes, charge) = if items.iter().all(|item| matches!(item, Operation::Get(_))) {
            account.read(call, run, size).await?
        } else {
            let outcomes = run().await?;
            let charge = account.charge_if_room(size(&outcomes));
            (outcomes, charge)
        };
        let mut outcomes = outcomes.into_iter();
        let mut refusals = refusals.into_iter().peekable();
        let result = |place| match refusals.next_if(|refusal| refusal.0 == place) {
            Some((_, error)) => Err(error),
            None => outcomes.next().unwrap_or_else(|| Err(ErrorKind::Internal.error("the item got no result"))),
        };
        Ok((wire::BatchResponse { results: (0..count).map(result).map(Into::into).collect() }, charge))
    }

    pub async fn run_scan_page(
        &self,
        account: &Account,
        call: &Call,
        request: wire::PageRequest,
    ) -> Result<Charged<wire::ScanPage>> {
        let (table, scan, from) = parse_page_request(request)?;
        let (page, charge) = read_page(&*self.tables, account, call, &table, &scan, from.as_ref()).await?;
        Ok((page.into(), charge))
    }

    pub async fn run_change_page(
        &self,
        account: &Account,
        call: &Call,
        request: wire::ChangePageRequest,
    ) -> Result<Charged<wire::ChangePage>> {
        let (table, read) = request.parse()?;
        // It can wait for a change, so it must hold no turn among the reads.
        let page = self.tables.changes(call, &table, &read).await?;
        let charge = account.charge_if_room(page.size_bytes());
        Ok((page.try_into()?, charge))
    }

    pub async fn run_count_page(&self, call: &Call, request: wire::PageRequest) -> Result<wire::CountPage> {
        let (table, scan, from) = parse_page_request(request)?;
        Ok(self.tables.count(call, &table, &scan, from.as_ref()).await?.into())
    }
}

fn parse_page_request(request: wire::PageRequest) -> Result<(TableName, Scan, Option<ScanPosition>)> {
    let from = request.position.map(ScanPosition::try_from).transpose()?;
    let from = from.map(|from| ScanPosition { close: request.close, ..from });
    Ok((request.table.parse()?, request.scan.unwrap_or_default().try_into()?, from))
}

pub(crate) fn respond<T>(result: Result<T>) -> Result<Response<T>, Status> {
    result.map(Response::new).map_err(to_status)
}

#[async_trait]
impl TableService for TableApi {
    type ScanStream = BoxStream<'static, Result<wire::ScanResponse, Status>>;
    type ReadChangesStream = changes::Responses;

    async fn get(&self, request: Request<wire::GetRequest>) -> Result<Response<wire::GetResponse>, Status> {
        let account = Account::new(&self.answers);
        let answer = self.run_get(&account, &requested_or_default(&request), request.into_inner()).await;
        Ok(single(&account, answer.map_err(to_status)?))
    }

    async fn mutate(&self, request: Request<wire::MutateRequest>) -> Result<Response<wire::MutateResponse>, Status> {
        let account = Account::new(&self.answers);
        let answer = self.run_mutate(&account, &requested_or_default(&request), request.into_inner()).await;
        Ok(single(&account, answer.map_err(to_status)?))
    }

    async fn mutate_rows(
        &self,
        request: Request<wire::MutateRowsRequest>,
    ) -> Result<Response<wire::MutateRowsResponse>, Status> {
        respond(self.run_mutate_rows(&requested_or_default(&request), request.into_inner()).await)
    }

    async fn batch(&self, request: Request<wire::BatchRequest>) -> Result<Response<wire::BatchResponse>, Status> {
        let account = Account::new(&self.answers);
        let answer = self.run_batch(&account, &requested_or_default(&request), request.into_inner()).await;
        Ok(single(&account, answer.map_err(to_status)?))
    }

    async fn scan(&self, request: Request<wire::ScanRequest>) -> Result<Response<Self::ScanStream>, Status> {
        let wire::ScanRequest { table, scan, resume_token, columnar } = request.get_ref();
        let scan = WholeScan::new(self, &request, table, scan.clone());
        let account = Account::new(&self.answers);
        scan.and_then(|scan| scan.stream(account, resume_token, *columnar, self.limits.max_row_bytes))
            .map_err(to_status)
    }

    async fn read_changes(
        &self,
        request: Request<wire::ReadChangesRequest>,
    ) -> Result<Response<changes::Responses>, Status> {
        changes::stream(self, request).map_err(to_status)
    }

    async fn count(&self, request: Request<wire::CountRequest>) -> Result<Response<wire::CountResponse>, Status> {
        let wire::CountRequest { table, scan } = request.get_ref();
        let scan = WholeScan::new(self, &request, table, scan.clone()).map_err(to_status)?;
        respond(scan.count().await.map(|rows| wire::CountResponse { rows }))
    }

    async fn aggregate(
        &self,
        request: Request<wire::AggregateRequest>,
    ) -> Result<Response<wire::AggregateResponse>, Status> {
        let wanted = request.get_ref();
        let number_type = aggregate::number_type(wanted.r#type()).map_err(to_status)?;
        let scan = WholeScan::new(self, &request, &wanted.table, wanted.scan.clone()).map_err(to_status)?;
        respond(scan.aggregate(&Account::new(&self.answers), number_type).await.map(aggregate::response))
    }
}
