//! Get and Mutate.

use staffa_hbase::cells::CellWriter;
use staffa_hbase::exception::Exception;
use staffa_hbase::wire::{self, mutation::Kind};
use staffa_model::Row;

use crate::{HbaseRpc, Request, Result, requests, views};

impl HbaseRpc {
    pub(crate) async fn get(&self, request: &mut Request<'_>) -> Result<wire::RowAnswer> {
        let wire::GetCall { region, get: wanted } = request.decode()?;
        // From this class, asynchbase learns to find regions with a scan.
        if wanted.closest_row_before() {
            let problem = "Staffa does not support closest_row_before; use a reversed scan";
            return Err(Exception::new("exceptions.UnknownProtocolException", problem));
        }
        let (region, get) = (self.named_region(&request.call, &region).await?, requests::get(&wanted, &self.backend)?);
        let row = match region.is_view() {
            true => Box::pin(views::get(&self.backend, request, region.table, &get)).await?,
            false => self.backend.tables.get(&request.call, &region.table, &get).await?,
        };
        let row = Some(found(&row, wanted.existence_only(), &mut request.output)?);
        request.hold_answer().map(|()| wire::RowAnswer { row, applied: None })
    }

    pub(crate) async fn mutate(&self, request: &mut Request<'_>) -> Result<wire::RowAnswer> {
        let wire::MutateCall { region, mutation: wanted, condition, nonce_group } = request.decode()?;
        let mutation = requests::mutation(&wanted, nonce_group, &mut request.input)?;
        let mutation = requests::conditional(mutation, condition.as_ref(), &self.backend)?;
        let table = self.named_region(&request.call, &region).await.and_then(views::writable)?;
        let outcome = self.backend.tables.mutate(&request.call, &table, &mutation).await?;
        let row = if requests::wants_result(&wanted) { outcome.row } else { Row::default() };
        // Any other answer has no row, which Java shows as null.
        let has_row = outcome.applied && matches!(wanted.kind(), Kind::Increment | Kind::Append);
        let row = has_row.then(|| request.output.put(&row)).transpose()?;
        let _it_is_sent_anyway = request.hold_answer();
        Ok(wire::RowAnswer { row, applied: Some(outcome.applied) })
    }
}

/// The answer to a get.
pub fn found(row: &Row, existence_only: bool, output: &mut CellWriter) -> staffa_model::Result<wire::Row> {
    if existence_only {
        Ok(wire::Row { exists: Some(!row.is_empty()), ..wire::Row::default() })
    } else {
        output.put(row)
    }
}
