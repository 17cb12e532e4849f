//! Runs a change stream, for clients that do not page.

use std::sync::Arc;

use futures::stream::BoxStream;
use prost::Message;
use staffa_api::{ChangeCursor, ChangeSource};
use staffa_model::{ErrorKind, Result};
use staffa_net::Ticket;
use staffa_rpc::wire::{self, to_status};
use tonic::{Request, Response, Status};

use crate::answers::Account;
use crate::deadline::{DEFAULT_TIMEOUT, requested_or_default};
use crate::response_body::{QueuedFrame, streamed};
use crate::tables::TableApi;

pub(crate) type Responses = BoxStream<'static, Result<wire::ReadChangesResponse, Status>>;

pub(crate) fn stream(api: &TableApi, request: Request<wire::ReadChangesRequest>) -> Result<Response<Responses>> {
    let (opener, ticket) = (requested_or_default(&request), request.extensions().get::<Arc<Ticket>>().cloned());
    let (follows, (table, select, start)) = (request.get_ref().follow, request.into_inner().parse()?);
    let source =
        ChangeSource { tables: api.tables.clone(), admin: api.admin.clone(), table, opener, timeout: DEFAULT_TIMEOUT };
    let (mut cursor, stopping) = (ChangeCursor::new(source, select, &start, follows)?, api.stopping.clone());
    Ok(streamed(Account::new(&api.answers), async move |account, out| {
        let _ticket = ticket;
        while let Ok(slot) = out.reserve().await {
            let batch = tokio::select! {
                biased;
                () = stopping.cancelled() => Err(ErrorKind::Unavailable.error("the server is stopping")),
                () = out.closed() => break,
                batch = cursor.next() => batch,
            };
            let Some(batch) = batch.map_err(to_status)? else { break };
            let message = wire::ReadChangesResponse::try_from(batch).map_err(to_status)?;
            let charge = account.charge_if_room(message.encoded_len());
            let mut queued = QueuedFrame::new(message, charge.into_iter().collect())?;
            let taken = queued.taken();
            slot.send(queued);
            taken.await;
        }
        Ok(())
    }))
}
