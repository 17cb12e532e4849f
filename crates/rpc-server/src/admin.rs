//! `AdminService` and `LocatorService`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use staffa_api::{Admin, AdminExt, ClusterIdSource, Locator};
use staffa_model::{Evicted, RowTarget};
use tonic::{Request, Response, Status};

use crate::deadline::{requested_or, requested_or_default};
use crate::services::admin_service_server::AdminService;
use crate::services::locator_service_server::LocatorService;
use crate::tables::respond;
use staffa_rpc::cluster_header;
use staffa_rpc::wire::{self, CommandRequest, list, to_status};

/// For a command whose client set no deadline.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);

pub(crate) type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct AdminApi(pub Arc<dyn Admin>);

impl AdminApi {
    pub async fn execute<T: Default>(&self, request: Request<impl CommandRequest>) -> Reply<T> {
        let call = requested_or(&request, COMMAND_TIMEOUT);
        let (command, nonce) = request.into_inner().parse().map_err(to_status)?;
        respond(self.0.execute(&call, &command, nonce).await.map(|()| T::default()))
    }
}

#[async_trait]
impl AdminService for AdminApi {
    async fn create_table(&self, request: Request<wire::CreateTableRequest>) -> Reply<wire::CreateTableResponse> {
        self.execute(request).await
    }

    async fn alter_table(&self, request: Request<wire::AlterTableRequest>) -> Reply<wire::AlterTableResponse> {
        self.execute(request).await
    }

    async fn disable_table(&self, request: Request<wire::DisableTableRequest>) -> Reply<wire::DisableTableResponse> {
        self.execute(request).await
    }

    async fn enable_table(&self, request: Request<wire::EnableTableRequest>) -> Reply<wire::EnableTableResponse> {
        self.execute(request).await
    }

    async fn truncate_table(&self, request: Request<wire::TruncateTableRequest>) -> Reply<wire::TruncateTableResponse> {
        self.execute(request).await
    }

    async fn truncate_region(
        &self,
        request: Request<wire::TruncateRegionRequest>,
    ) -> Reply<wire::TruncateRegionResponse> {
        self.execute(request).await
    }

    async fn drop_table(&self, request: Request<wire::DropTableRequest>) -> Reply<wire::DropTableResponse> {
        self.execute(request).await
    }

    async fn flush_table(&self, request: Request<wire::FlushTableRequest>) -> Reply<wire::FlushTableResponse> {
        self.execute(request).await
    }

    async fn compact_table(&self, request: Request<wire::CompactTableRequest>) -> Reply<wire::CompactTableResponse> {
        self.execute(request).await
    }

    async fn create_namespace(
        &self,
        request: Request<wire::CreateNamespaceRequest>,
    ) -> Reply<wire::CreateNamespaceResponse> {
        self.execute(request).await
    }

    async fn alter_namespace(
        &self,
        request: Request<wire::AlterNamespaceRequest>,
    ) -> Reply<wire::AlterNamespaceResponse> {
        self.execute(request).await
    }

    async fn drop_namespace(&self, request: Request<wire::DropNamespaceRequest>) -> Reply<wire::DropNamespaceResponse> {
        self.execute(request).await
    }

    async fn split_regions(&self, request: Request<wire::SplitRegionsRequest>) -> Reply<wire::SplitRegionsResponse> {
        self.execute(request).await
    }

    async fn merge_regions(&self, request: Request<wire::MergeRegionsRequest>) -> Reply<wire::MergeRegionsResponse> {
        self.execute(request).await
    }

    async fn move_region(&self, request: Request<wire::MoveRegionRequest>) -> Reply<wire::MoveRegionResponse> {
        self.execute(request).await
    }

    async fn balance_regions(
        &self,
        request: Request<wire::BalanceRegionsRequest>,
    ) -> Reply<wire::BalanceRegionsResponse> {
        self.execute(request).await
    }

    async fn set_switch(&self, request: Request<wire::SetSwitchRequest>) -> Reply<wire::SetSwitchResponse> {
        self.execute(request).await
    }

    async fn decommission_server(
        &self,
        request: Request<wire::DecommissionServerRequest>,
    ) -> Reply<wire::DecommissionServerResponse> {
        self.execute(request).await
    }

    async fn recommission_server(
        &self,
        request: Request<wire::RecommissionServerRequest>,
    ) -> Reply<wire::RecommissionServerResponse> {
        self.execute(request).await
    }

    async fn drain_server(&self, request: Request<wire::DrainServerRequest>) -> Reply<wire::DrainServerResponse> {
        self.execute(request).await
    }

    async fn abandon_wal_tail(
        &self,
        request: Request<wire::AbandonWalTailRequest>,
    ) -> Reply<wire::AbandonWalTailResponse> {
        self.execute(request).await
    }

    async fn report_server_exit(
        &self,
        request: Request<wire::ReportServerExitRequest>,
    ) -> Reply<wire::ReportServerExitResponse> {
        self.execute(request).await
    }

    async fn create_snapshot(
        &self,
        request: Request<wire::CreateSnapshotRequest>,
    ) -> Reply<wire::CreateSnapshotResponse> {
        self.execute(request).await
    }

    async fn clone_snapshot(&self, request: Request<wire::CloneSnapshotRequest>) -> Reply<wire::CloneSnapshotResponse> {
        self.execute(request).await
    }

    async fn clone_table(&self, request: Request<wire::CloneTableRequest>) -> Reply<wire::CloneTableResponse> {
        self.execute(request).await
    }

    async fn read_dropped_changes(
        &self,
        request: Request<wire::ReadDroppedChangesRequest>,
    ) -> Reply<wire::ReadDroppedChangesResponse> {
        let call = requested_or_default(&request);
        let read = async {
            let (table, read) = wire::required(request.into_inner().page, "the request's page")?.parse()?;
            self.0.read_dropped_changes(&call, &table, &read).await?.try_into()
        };
        respond(read.await.map(|page| wire::ReadDroppedChangesResponse { page: Some(page) }))
    }

    async fn restore_snapshot(
        &self,
        request: Request<wire::RestoreSnapshotRequest>,
    ) -> Reply<wire::RestoreSnapshotResponse> {
        self.execute(request).await
    }

    async fn delete_snapshot(
        &self,
        request: Request<wire::DeleteSnapshotRequest>,
    ) -> Reply<wire::DeleteSnapshotResponse> {
        self.execute(request).await
    }

    async fn begin_snapshot_import(
        &self,
        request: Request<wire::BeginSnapshotImportRequest>,
    ) -> Reply<wire::BeginSnapshotImportResponse> {
        self.execute(request).await
    }

    async fn finish_snapshot_import(
        &self,
        request: Request<wire::FinishSnapshotImportRequest>,
    ) -> Reply<wire::FinishSnapshotImportResponse> {
        self.execute(request).await
    }

    async fn list_snapshots(&self, request: Request<wire::ListSnapshotsRequest>) -> Reply<wire::ListSnapshotsResponse> {
        let snapshots = self.0.list_snapshots(&requested_or_default(&request)).await;
        respond(snapshots.map(|snapshots| wire::ListSnapshotsResponse { snapshots: list(snapshots) }))
    }

    async fn describe_table(&self, request: Request<wire::DescribeTableRequest>) -> Reply<wire::DescribeTableResponse> {
        let name = request.get_ref().table.parse().map_err(to_status)?;
        let table = self.0.describe_table(&requested_or_default(&request), &name).await;
        respond(table.map(|table| wire::DescribeTableResponse { table: Some(table.into()) }))
    }

    async fn list_tables(&self, request: Request<wire::ListTablesRequest>) -> Reply<wire::ListTablesResponse> {
        let tables = self.0.list_tables(&requested_or_default(&request), request.get_ref().namespace.as_deref()).await;
        respond(tables.map(|tables| wire::ListTablesResponse { tables: list(tables) }))
    }

    async fn describe_region(
        &self,
        request: Request<wire::DescribeRegionRequest>,
    ) -> Reply<wire::DescribeRegionResponse> {
        let wire::DescribeRegionRequest { table, region_id } = request.get_ref();
        let (table, id) = (table.parse().map_err(to_status)?, wire::parse_id(region_id).map_err(to_status)?);
        let region = self.0.describe_region(&requested_or_default(&request), &table, id).await;
        respond(region.map(|region| wire::DescribeRegionResponse { region: Some(region.into()) }))
    }

    async fn list_regions(&self, request: Request<wire::ListRegionsRequest>) -> Reply<wire::ListRegionsResponse> {
        let name = request.get_ref().table.parse().map_err(to_status)?;
        let regions = self.0.list_regions(&requested_or_default(&request), &name).await;
        respond(regions.map(|regions| wire::ListRegionsResponse { regions: list(regions) }))
    }

    async fn list_namespaces(
        &self,
        request: Request<wire::ListNamespacesRequest>,
    ) -> Reply<wire::ListNamespacesResponse> {
        let namespaces = self.0.list_namespaces(&requested_or_default(&request)).await;
        respond(namespaces.map(|namespaces| wire::ListNamespacesResponse { namespaces: list(namespaces) }))
    }

    async fn set_compactions(
        &self,
        request: Request<wire::SetCompactionsRequest>,
    ) -> Reply<wire::SetCompactionsResponse> {
        self.execute(request).await
    }

    async fn clear_slow_log(&self, request: Request<wire::ClearSlowLogRequest>) -> Reply<wire::ClearSlowLogResponse> {
        self.execute(request).await
    }

    async fn clear_block_cache(
        &self,
        request: Request<wire::ClearBlockCacheRequest>,
    ) -> Reply<wire::ClearBlockCacheResponse> {
        let wire::ClearBlockCacheRequest { table, region_id } = request.get_ref();
        let table = table.parse().map_err(to_status)?;
        let region = region_id.as_deref().map(wire::parse_id).transpose().map_err(to_status)?;
        let evicted = self.0.clear_block_cache(&requested_or_default(&request), &table, region).await;
        respond(evicted.map(|Evicted { blocks, bytes }| wire::ClearBlockCacheResponse { blocks, bytes }))
    }

    async fn list_slow_requests(
        &self,
        request: Request<wire::ListSlowRequestsRequest>,
    ) -> Reply<wire::ListSlowRequestsResponse> {
        let requests = self.0.list_slow_requests(&requested_or_default(&request)).await;
        respond(requests.map(|requests| wire::ListSlowRequestsResponse { requests: list(requests) }))
    }

    async fn get_cluster_status(
        &self,
        request: Request<wire::GetClusterStatusRequest>,
    ) -> Reply<wire::GetClusterStatusResponse> {
        respond(self.0.cluster_status(&requested_or_default(&request)).await.and_then(TryInto::try_into))
    }
}

pub(crate) struct LocatorApi(pub Arc<dyn Locator>, pub ClusterIdSource);

#[async_trait]
impl LocatorService for LocatorApi {
    async fn locate(&self, request: Request<wire::LocateRequest>) -> Reply<wire::LocateResponse> {
        let wire::LocateRequest { table, key, before, neighbours } = request.get_ref();
        let target = if *before { RowTarget::Before(key) } else { RowTarget::At(key) };
        let (call, table) = (requested_or_default(&request), table.parse().map_err(to_status)?);
        let mut response =
            respond(self.0.locate(&call, &table, target, *neighbours).await.map(|found| wire::LocateResponse {
                location: Some(found.location.into()),
                neighbours: found.neighbours.into_iter().map(Into::into).collect(),
            }))?;
        cluster_header::write(&self.1, response.metadata_mut());
        Ok(response)
    }
}
