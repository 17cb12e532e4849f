//! `ReplicationService`.

use async_trait::async_trait;
use staffa_api::AdminExt;
use staffa_rpc::wire::{self, list};
use tonic::Request;

use crate::admin::{AdminApi, Reply};
use crate::deadline::requested_or_default;
use crate::services::replication_service_server::ReplicationService;
use crate::tables::respond;

#[async_trait]
impl ReplicationService for AdminApi {
    async fn add_peer(&self, request: Request<wire::AddPeerRequest>) -> Reply<wire::AddPeerResponse> {
        self.execute(request).await
    }

    async fn update_peer(&self, request: Request<wire::UpdatePeerRequest>) -> Reply<wire::UpdatePeerResponse> {
        self.execute(request).await
    }

    async fn set_peer_enabled(
        &self,
        request: Request<wire::SetPeerEnabledRequest>,
    ) -> Reply<wire::SetPeerEnabledResponse> {
        self.execute(request).await
    }

    async fn remove_peer(&self, request: Request<wire::RemovePeerRequest>) -> Reply<wire::RemovePeerResponse> {
        self.execute(request).await
    }

    async fn list_peers(&self, request: Request<wire::ListPeersRequest>) -> Reply<wire::ListPeersResponse> {
        let peers = self.0.list_peers(&requested_or_default(&request)).await;
        respond(peers.map(|peers| wire::ListPeersResponse { peers: list(peers) }))
    }

    async fn enable_table_replication(
        &self,
        request: Request<wire::EnableTableReplicationRequest>,
    ) -> Reply<wire::EnableTableReplicationResponse> {
        self.execute(request).await
    }
}
