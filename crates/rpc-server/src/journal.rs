//! `JournalService`.

use std::sync::Arc;

use async_trait::async_trait;
use staffa_api::{Call, Journal};
use staffa_model::journal::{Append, Seal};
use staffa_model::{ErrorKind, JournalId, LogId};
use staffa_rpc::wire::{self, to_status};
use tonic::{Request, Status};

use crate::admin::Reply;
use crate::deadline::requested_or_default;
use crate::services::journal_service_server::JournalService;
use crate::tables::respond;

pub(crate) struct JournalApi(pub Option<Arc<dyn Journal>>);

impl JournalApi {
    fn receive<T>(&self, request: Request<T>) -> Result<(&dyn Journal, Call, T), Status> {
        let absent = || to_status(ErrorKind::Unavailable.error("the process at this address is not a journal node"));
        Ok((self.0.as_deref().ok_or_else(absent)?, requested_or_default(&request), request.into_inner()))
    }
}

#[async_trait]
impl JournalService for JournalApi {
    async fn append_entries(&self, request: Request<wire::AppendEntriesRequest>) -> Reply<wire::AppendEntriesResponse> {
        let (node, call, wire::AppendEntriesRequest { member, wal, stored_segments, entries }) =
            self.receive(request)?;
        let append = Append { member: JournalId(member), wal: LogId(wal), stored_segments, entries };
        respond(node.append(&call, &append).await.map(|()| wire::AppendEntriesResponse {}))
    }

    async fn seal_wal(&self, request: Request<wire::SealWalRequest>) -> Reply<wire::SealWalResponse> {
        let (node, call, wire::SealWalRequest { wal, first_segment, after_sequence }) = self.receive(request)?;
        let page = node.seal(&call, Seal { wal: LogId(wal), first_segment, after_sequence }).await;
        respond(page.map(|page| wire::SealWalResponse { node: page.node.0, entries: page.entries }))
    }
}
