//! `RegionHostService`.

use std::sync::Arc;

use async_trait::async_trait;
use prost::Message;
use staffa_api::{Call, Heartbeat, RegionHost};
use staffa_model::{ClusterVersion, ErrorKind, Evicted, LogId, PeerNeeds, RegionId};
use tonic::{Request, Status};

use crate::admin::Reply;
use crate::deadline::requested_or_default;
use crate::services::region_host_service_server::RegionHostService;
use crate::tables::respond;
use staffa_rpc::wire::{self, each, list, to_status, unpack};

pub(crate) struct RegionHostApi(pub Option<Arc<dyn RegionHost>>);

impl RegionHostApi {
    /// Another role can have come to a dead server's address. To the master that must look like any absent server.
    fn receive<T>(&self, request: Request<T>) -> Result<(&dyn RegionHost, Call, T), Status> {
        let absent = || to_status(ErrorKind::Unavailable.error("the process at this address is not a region server"));
        Ok((self.0.as_deref().ok_or_else(absent)?, requested_or_default(&request), request.into_inner()))
    }
}

#[async_trait]
impl RegionHostService for RegionHostApi {
    async fn open_region(&self, request: Request<wire::OpenRegionRequest>) -> Reply<wire::OpenRegionResponse> {
        let (host, call, request) = self.receive(request)?;
        let (epoch, order) = (request.epoch, request.try_into().map_err(to_status)?);
        respond(host.open_region(&call, epoch, &order).await.map(|()| wire::OpenRegionResponse {}))
    }

    async fn close_region(&self, request: Request<wire::CloseRegionRequest>) -> Reply<wire::CloseRegionResponse> {
        let (host, call, wire::CloseRegionRequest { epoch, region }) = self.receive(request)?;
        respond(host.close_region(&call, epoch, RegionId(region)).await.map(|()| wire::CloseRegionResponse {}))
    }

    async fn flush_region(&self, request: Request<wire::FlushRegionRequest>) -> Reply<wire::FlushRegionResponse> {
        let (host, call, wire::FlushRegionRequest { region }) = self.receive(request)?;
        respond(host.flush_region(&call, RegionId(region)).await.map(|()| wire::FlushRegionResponse {}))
    }

    async fn compact_region(&self, request: Request<wire::CompactRegionRequest>) -> Reply<wire::CompactRegionResponse> {
        let (host, call, wire::CompactRegionRequest { region, family, major, wait }) = self.receive(request)?;
        let compacted = host.compact_region(&call, RegionId(region), family, major, wait).await;
        respond(compacted.map(|()| wire::CompactRegionResponse {}))
    }

    async fn write_meta(&self, request: Request<wire::WriteMetaRequest>) -> Reply<wire::WriteMetaResponse> {
        let (host, call, wire::WriteMetaRequest { epoch, serial, mutations }) = self.receive(request)?;
        let mutations = each(mutations).map_err(to_status)?;
        respond(host.write_meta(&call, epoch, serial, &mutations).await.map(|()| wire::WriteMetaResponse {}))
    }

    async fn get_load(&self, request: Request<wire::GetLoadRequest>) -> Reply<wire::GetLoadResponse> {
        let (
            host,
            call,
            wire::GetLoadRequest { epoch, cluster_version, needed_since_ms, keep_markers_ms, known_report },
        ) = self.receive(request)?;
        let peer_needs = PeerNeeds { since_ms: needed_since_ms, keep_markers_ms };
        let heartbeat = Heartbeat { epoch, version: ClusterVersion(cluster_version), peer_needs, known_report };
        respond(host.load(&call, &heartbeat).await.map(Into::into))
    }

    async fn list_held_files(
        &self,
        request: Request<wire::ListHeldFilesRequest>,
    ) -> Reply<wire::ListHeldFilesResponse> {
        let (host, call, wire::ListHeldFilesRequest { wal }) = self.receive(request)?;
        let files = host.held_files(&call, LogId(wal)).await;
        respond(files.map(|files| wire::ListHeldFilesResponse { files: list(files) }))
    }

    async fn find_split_key(&self, request: Request<wire::FindSplitKeyRequest>) -> Reply<wire::FindSplitKeyResponse> {
        let (host, call, wire::FindSplitKeyRequest { region, by_load }) = self.receive(request)?;
        respond(host.split_key(&call, RegionId(region), by_load).await.map(|key| wire::FindSplitKeyResponse { key }))
    }

    async fn list_cached_blocks(
        &self,
        request: Request<wire::ListCachedBlocksRequest>,
    ) -> Reply<wire::ListCachedBlocksResponse> {
        let (host, call, wire::ListCachedBlocksRequest { region }) = self.receive(request)?;
        let blocks = host.cached_blocks(&call, RegionId(region)).await;
        respond(blocks.map(|blocks| wire::ListCachedBlocksResponse { blocks: list(blocks) }))
    }

    async fn warm_cache(&self, request: Request<wire::WarmCacheRequest>) -> Reply<wire::WarmCacheResponse> {
        let (host, call, wire::WarmCacheRequest { blocks }) = self.receive(request)?;
        let blocks = each(blocks).map_err(to_status)?;
        respond(host.warm(&call, &blocks).await.map(|()| wire::WarmCacheResponse {}))
    }

    async fn switch_compactions(
        &self,
        request: Request<wire::SwitchCompactionsRequest>,
    ) -> Reply<wire::SwitchCompactionsResponse> {
        let (host, call, wire::SwitchCompactionsRequest { on }) = self.receive(request)?;
        respond(host.set_compactions(&call, on).await.map(|()| wire::SwitchCompactionsResponse {}))
    }

    async fn forget_slow_requests(
        &self,
        request: Request<wire::ForgetSlowRequestsRequest>,
    ) -> Reply<wire::ForgetSlowRequestsResponse> {
        let (host, call, _) = self.receive(request)?;
        respond(host.clear_slow_log(&call).await.map(|()| wire::ForgetSlowRequestsResponse {}))
    }

    async fn evict_blocks(&self, request: Request<wire::EvictBlocksRequest>) -> Reply<wire::EvictBlocksResponse> {
        let (host, call, wire::EvictBlocksRequest { region }) = self.receive(request)?;
        let evicted = host.evict(&call, RegionId(region)).await;
        respond(evicted.map(|Evicted { blocks, bytes }| wire::EvictBlocksResponse { blocks, bytes }))
    }

    async fn get_report(&self, request: Request<wire::GetReportRequest>) -> Reply<wire::GetReportResponse> {
        let (host, call, wire::GetReportRequest { inquiry }) = self.receive(request)?;
        let report = host.report(&call, &unpack(inquiry, "the inquiry").map_err(to_status)?).await;
        respond(report.map(|report| wire::GetReportResponse { report: report.encode_to_vec().into() }))
    }

    async fn dismiss(&self, request: Request<wire::DismissRequest>) -> Reply<wire::DismissResponse> {
        let (host, call, wire::DismissRequest { epoch, wal, refusal }) = self.receive(request)?;
        respond(host.dismiss(&call, epoch, LogId(wal), refusal.as_deref()).await.map(|()| wire::DismissResponse {}))
    }
}
