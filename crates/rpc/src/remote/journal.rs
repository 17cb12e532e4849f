//! The requests to a journal node.

use async_trait::async_trait;
use staffa_api::{Call, Journal};
use staffa_model::journal::{Append, Seal, SealedPage};
use staffa_model::{JournalId, Result};

use super::Remote;
use crate::wire;
use crate::wire::journal_service_client::JournalServiceClient;

#[async_trait]
impl Journal for Remote {
    async fn append(&self, call: &Call, append: &Append) -> Result<()> {
        let Append { member, wal, stored_segments, entries } = append.clone();
        let request = wire::AppendEntriesRequest { member: member.0, wal: wal.0, stored_segments, entries };
        let send = |channel, request| async { JournalServiceClient::new(channel).append_entries(request).await };
        self.plain(call, request, send).await.map(drop)
    }

    async fn seal(&self, call: &Call, Seal { wal, first_segment, after_sequence }: Seal) -> Result<SealedPage> {
        let send = |channel, request| async {
            JournalServiceClient::new(channel).max_decoding_message_size(usize::MAX).seal_wal(request).await
        };
        let page = self.plain(call, wire::SealWalRequest { wal: wal.0, first_segment, after_sequence }, send).await?;
        Ok(SealedPage { node: JournalId(page.node), entries: page.entries })
    }
}
