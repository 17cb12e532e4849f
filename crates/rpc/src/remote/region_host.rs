//! The master's requests to a region server.

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use staffa_api::{Call, Heartbeat, OpenRegion, RegionHost};
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{BlockId, Evicted, FileId, LogId, Mutation, RegionId, Result, ServerLoad};

use super::Remote;
use crate::wire::region_host_service_client::RegionHostServiceClient;
use crate::wire::{self, each, list, unpack};

/// Makes one call of `RegionHostService`.
macro_rules! order {
    ($remote:expr, $call:expr, $method:ident, $message:expr) => {
        $remote
            .plain($call, $message, |channel, request| async {
                RegionHostServiceClient::new(channel).max_decoding_message_size(usize::MAX).$method(request).await
            })
            .await
    };
}

#[async_trait]
impl RegionHost for Remote {
    async fn open_region(&self, call: &Call, epoch: u64, order: &OpenRegion) -> Result<()> {
        order!(self, call, open_region, wire::OpenRegionRequest::new(epoch, order)).map(drop)
    }

    async fn close_region(&self, call: &Call, epoch: u64, region: RegionId) -> Result<()> {
        order!(self, call, close_region, wire::CloseRegionRequest { epoch, region: region.0 }).map(drop)
    }

    async fn flush_region(&self, call: &Call, region: RegionId) -> Result<()> {
        order!(self, call, flush_region, wire::FlushRegionRequest { region: region.0 }).map(drop)
    }

    async fn compact_region(
        &self,
        call: &Call,
        region: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    ) -> Result<()> {
        let request = wire::CompactRegionRequest { region: region.0, family, major, wait };
        order!(self, call, compact_region, request).map(drop)
    }

    async fn write_meta(&self, call: &Call, epoch: u64, serial: u64, mutations: &[Mutation]) -> Result<()> {
        order!(self, call, write_meta, wire::WriteMetaRequest { epoch, serial, mutations: each(mutations)? }).map(drop)
    }

    async fn load(&self, call: &Call, heartbeat: &Heartbeat) -> Result<ServerLoad> {
        let Heartbeat { epoch, version, peer_needs, known_report } = heartbeat.clone();
        let (needed_since_ms, keep_markers_ms) = (peer_needs.since_ms, peer_needs.keep_markers_ms);
        let request =
            wire::GetLoadRequest { epoch, cluster_version: version.0, needed_since_ms, keep_markers_ms, known_report };
        order!(self, call, get_load, request)?.try_into()
    }

    async fn held_files(&self, call: &Call, wal: LogId) -> Result<Vec<FileId>> {
        Ok(list(order!(self, call, list_held_files, wire::ListHeldFilesRequest { wal: wal.0 })?.files))
    }

    async fn split_key(&self, call: &Call, region: RegionId, by_load: bool) -> Result<Option<Bytes>> {
        Ok(order!(self, call, find_split_key, wire::FindSplitKeyRequest { region: region.0, by_load })?.key)
    }

    async fn cached_blocks(&self, call: &Call, region: RegionId) -> Result<Vec<BlockId>> {
        each(order!(self, call, list_cached_blocks, wire::ListCachedBlocksRequest { region: region.0 })?.blocks)
    }

    async fn warm(&self, call: &Call, blocks: &[BlockId]) -> Result<()> {
        order!(self, call, warm_cache, wire::WarmCacheRequest { blocks: list(blocks.iter().copied()) }).map(drop)
    }

    async fn set_compactions(&self, call: &Call, on: bool) -> Result<()> {
        order!(self, call, switch_compactions, wire::SwitchCompactionsRequest { on }).map(drop)
    }

    async fn clear_slow_log(&self, call: &Call) -> Result<()> {
        order!(self, call, forget_slow_requests, wire::ForgetSlowRequestsRequest {}).map(drop)
    }

    async fn evict(&self, call: &Call, region: RegionId) -> Result<Evicted> {
        let response = order!(self, call, evict_blocks, wire::EvictBlocksRequest { region: region.0 })?;
        Ok(Evicted { blocks: response.blocks, bytes: response.bytes })
    }

    async fn report(&self, call: &Call, inquiry: &Inquiry) -> Result<ServerReport> {
        let request = wire::GetReportRequest { inquiry: inquiry.encode_to_vec().into() };
        unpack(order!(self, call, get_report, request)?.report, "the report")
    }

    async fn dismiss(&self, call: &Call, epoch: u64, wal: LogId, refusal: Option<&str>) -> Result<()> {
        order!(self, call, dismiss, wire::DismissRequest { epoch, wal: wal.0, refusal: refusal.map(Into::into) })
            .map(drop)
    }
}
