//! Administration, and finding regions.

use async_trait::async_trait;
use bytes::Bytes;
use staffa_api::{Admin, AdminRequest, AdminResponse, Call, Locator};
use staffa_model::{AdminCommand, Evicted, Located, Result, RowTarget, TableName};

use super::Remote;
use crate::wire::access_service_client::AccessServiceClient;
use crate::wire::admin_service_client::AdminServiceClient;
use crate::wire::locator_service_client::LocatorServiceClient;
use crate::wire::replication_service_client::ReplicationServiceClient;
use crate::wire::{self, each, nonce_bytes, required};

/// Makes one call, by default of `AdminService`.
macro_rules! ask {
    ($remote:expr, $call:expr, $method:ident, $message:expr) => {
        ask!($remote, $call, AdminServiceClient::$method, $message)
    };
    ($remote:expr, $call:expr, $service:ident::$method:ident, $message:expr) => {
        $remote
            .plain($call, $message, |channel, request| async {
                $service::new(channel).max_decoding_message_size(usize::MAX).$method(request).await
            })
            .await
    };
}

impl Remote {
    async fn run_command(&self, call: &Call, command: AdminCommand, nonce: Option<u128>) -> Result<()> {
        macro_rules! run {
            ($($path:ident)::+, $message:ident { $($fields:tt)* }) => {
                ask!(self, call, $($path)::+, wire::$message { nonce: nonce_bytes(nonce), $($fields)* }).map(drop)
            };
        }
        match command {
            AdminCommand::CreateTable { schema, split_keys } => {
                run!(create_table, CreateTableRequest { schema: Some((&schema).into()), split_keys })
            }
            AdminCommand::AlterTable { table, changes } => {
                run!(alter_table, AlterTableRequest { table: table.to_string(), changes: each(changes)? })
            }
            AdminCommand::DisableTable { table } => {
                run!(disable_table, DisableTableRequest { table: table.to_string() })
            }
            AdminCommand::EnableTable { table } => run!(enable_table, EnableTableRequest { table: table.to_string() }),
            AdminCommand::TruncateTable { table, preserve_splits } => {
                run!(truncate_table, TruncateTableRequest { table: table.to_string(), preserve_splits })
            }
            AdminCommand::TruncateRegion { table, region } => {
                run!(truncate_region, TruncateRegionRequest { table: table.to_string(), region_id: region.to_string() })
            }
            AdminCommand::DropTable { table } => run!(drop_table, DropTableRequest { table: table.to_string() }),
            AdminCommand::Flush { table } => {
                run!(flush_table, FlushTableRequest { table: table.to_string(), region_id: None })
            }
            AdminCommand::FlushRegion { table, region } => {
                run!(flush_table, FlushTableRequest { table: table.to_string(), region_id: Some(region.to_string()) })
            }
            AdminCommand::CompactRegion { table, region, family, major, wait } => {
                let region_id = Some(region.to_string());
                run!(compact_table, CompactTableRequest { table: table.to_string(), region_id, family, major, wait })
            }
            AdminCommand::Compact { table, family, major, wait } => {
                run!(
                    compact_table,
                    CompactTableRequest { table: table.to_string(), region_id: None, family, major, wait }
                )
            }
            AdminCommand::CreateNamespace(namespace) => {
                run!(create_namespace, CreateNamespaceRequest { namespace: Some(namespace.into()) })
            }
            AdminCommand::AlterNamespace { name, set, unset } => {
                run!(alter_namespace, AlterNamespaceRequest { namespace: name, set, unset })
            }
            AdminCommand::DropNamespace { name } => run!(drop_namespace, DropNamespaceRequest { namespace: name }),
            AdminCommand::Split { table, region, key } => {
                let region_id = region.map(|id| id.to_string());
                run!(split_regions, SplitRegionsRequest { table: table.to_string(), region_id, key })
            }
            AdminCommand::Merge { regions } => {
                let region_ids = regions.iter().map(ToString::to_string).collect();
                run!(merge_regions, MergeRegionsRequest { region_ids })
            }
            AdminCommand::Move { region, server } => {
                run!(move_region, MoveRegionRequest { region_id: region.to_string(), server_address: server })
            }
            AdminCommand::Balance => run!(balance_regions, BalanceRegionsRequest {}),
            AdminCommand::SetSwitch { switch, on } => {
                run!(set_switch, SetSwitchRequest { switch: wire::Switch::try_from(switch)?.into(), on })
            }
            AdminCommand::Decommission { server } => {
                run!(decommission_server, DecommissionServerRequest { server_address: server })
            }
            AdminCommand::Recommission { server } => {
                run!(recommission_server, RecommissionServerRequest { server_address: server })
            }
            AdminCommand::SetCompactions { server, on } => {
                run!(set_compactions, SetCompactionsRequest { server_address: server, on })
            }
            AdminCommand::ClearSlowLog { server } => {
                run!(clear_slow_log, ClearSlowLogRequest { server_address: server })
            }
            AdminCommand::Drain { log: wal } => run!(drain_server, DrainServerRequest { server_id: wal.to_string() }),
            AdminCommand::ReportExit { log: wal } => {
                run!(report_server_exit, ReportServerExitRequest { server_id: wal.to_string() })
            }
            AdminCommand::AbandonWalTail { log: wal } => {
                run!(abandon_wal_tail, AbandonWalTailRequest { server_id: wal.to_string() })
            }
            AdminCommand::Snapshot { table, name } => {
                let (table, snapshot) = (table.to_string(), name.to_string());
                run!(create_snapshot, CreateSnapshotRequest { table, snapshot, ttl_seconds: 0, with_history: false })
            }
            AdminCommand::SnapshotWithHistory { table, name } => {
                let (table, snapshot) = (table.to_string(), name.to_string());
                run!(create_snapshot, CreateSnapshotRequest { table, snapshot, ttl_seconds: 0, with_history: true })
            }
            AdminCommand::CloneTable { source, table, at_ms } => {
                run!(clone_table, CloneTableRequest { source: source.to_string(), table: table.to_string(), at_ms })
            }
            AdminCommand::ExpiringSnapshot { table, name, ttl_seconds } => {
                let (table, snapshot, ttl_seconds) = (table.to_string(), name.to_string(), ttl_seconds.get());
                run!(create_snapshot, CreateSnapshotRequest { table, snapshot, ttl_seconds, with_history: false })
            }
            AdminCommand::CloneSnapshot { name, table } => {
                run!(clone_snapshot, CloneSnapshotRequest { snapshot: name.to_string(), table: table.to_string() })
            }
            AdminCommand::RestoreSnapshot { name } => {
                run!(restore_snapshot, RestoreSnapshotRequest { snapshot: name.to_string() })
            }
            AdminCommand::DeleteSnapshot { name } => {
                run!(delete_snapshot, DeleteSnapshotRequest { snapshot: name.to_string() })
            }
            AdminCommand::BeginSnapshotImport { name, table } => {
                let (snapshot, table) = (name.to_string(), table.to_string());
                run!(begin_snapshot_import, BeginSnapshotImportRequest { snapshot, table })
            }
            AdminCommand::FinishSnapshotImport { name } => {
                run!(finish_snapshot_import, FinishSnapshotImportRequest { snapshot: name.to_string() })
            }
            AdminCommand::Grant { grant, replace } => {
                run!(AccessServiceClient::grant_rights, GrantRightsRequest { grant: Some(grant.into()), replace })
            }
            AdminCommand::Revoke(grant) => {
                run!(AccessServiceClient::revoke_rights, RevokeRightsRequest { grant: Some(grant.into()) })
            }
            AdminCommand::CreateToken(token) => {
                let sha256 = token.digest.0.to_vec().into();
                run!(AccessServiceClient::create_token, CreateTokenRequest { token: Some(token.into()), sha256 })
            }
            AdminCommand::RevokeToken { name } => run!(AccessServiceClient::revoke_token, RevokeTokenRequest { name }),
            AdminCommand::SetUserEnabled { user, enabled } => {
                run!(AccessServiceClient::set_user_enabled, SetUserEnabledRequest { user, enabled })
            }
            AdminCommand::SetQuota { subject, measure, rate } => {
                let quota = Some(wire::Quota::new(&subject, measure, rate));
                run!(AccessServiceClient::set_quota, SetQuotaRequest { quota })
            }
            AdminCommand::AddPeer(peer) => {
                run!(ReplicationServiceClient::add_peer, AddPeerRequest { peer: Some(peer.into()) })
            }
            AdminCommand::UpdatePeer { id, config } => {
                run!(ReplicationServiceClient::update_peer, UpdatePeerRequest { id, config: Some(config.into()) })
            }
            AdminCommand::SetPeerEnabled { id, enabled } => {
                run!(ReplicationServiceClient::set_peer_enabled, SetPeerEnabledRequest { id, enabled })
            }
            AdminCommand::RemovePeer { id } => run!(ReplicationServiceClient::remove_peer, RemovePeerRequest { id }),
            AdminCommand::EnableTableReplication { table } => {
                let table = table.to_string();
                run!(ReplicationServiceClient::enable_table_replication, EnableTableReplicationRequest { table })
            }
        }
    }
}

#[async_trait]
impl Admin for Remote {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        Ok(match request.clone() {
            AdminRequest::Execute { command, nonce } => {
                self.run_command(call, command, nonce).await.map(|()| AdminResponse::Done)?
            }
            AdminRequest::ListNamespaces => AdminResponse::Namespaces(each(
                ask!(self, call, list_namespaces, wire::ListNamespacesRequest {})?.namespaces,
            )?),
            AdminRequest::ListTables { namespace } => AdminResponse::Tables(each(
                ask!(self, call, list_tables, wire::ListTablesRequest { namespace })?.tables,
            )?),
            AdminRequest::DescribeTable { table } => {
                let response =
                    ask!(self, call, describe_table, wire::DescribeTableRequest { table: table.to_string() })?;
                AdminResponse::Table(required(response.table, "the answer's table")?.try_into()?)
            }
            AdminRequest::DescribeRegion { table, region } => {
                let (table, region_id) = (table.to_string(), region.to_string());
                let response = ask!(self, call, describe_region, wire::DescribeRegionRequest { table, region_id })?;
                AdminResponse::Region(wire::parse_region(response.region)?)
            }
            AdminRequest::ListRegions { table } => {
                let response = ask!(self, call, list_regions, wire::ListRegionsRequest { table: table.to_string() })?;
                AdminResponse::Regions(each(response.regions)?)
            }
            AdminRequest::ListSnapshots => AdminResponse::Snapshots(each(
                ask!(self, call, list_snapshots, wire::ListSnapshotsRequest {})?.snapshots,
            )?),
            AdminRequest::ReadDroppedChanges { table, read } => {
                let request =
                    wire::ReadDroppedChangesRequest { page: Some(wire::ChangePageRequest::new(&table, &read)) };
                let response = ask!(self, call, read_dropped_changes, request)?;
                AdminResponse::Changes(required(response.page, "the answer's page")?.try_into()?)
            }
            AdminRequest::ClusterStatus => {
                let response = ask!(self, call, get_cluster_status, wire::GetClusterStatusRequest {})?;
                AdminResponse::ClusterStatus(Box::new(response.try_into()?))
            }
            AdminRequest::ListPeers => {
                let response = ask!(self, call, ReplicationServiceClient::list_peers, wire::ListPeersRequest {})?;
                AdminResponse::Peers(each(response.peers)?)
            }
            AdminRequest::ListSlowRequests => AdminResponse::SlowRequests(wire::list(
                ask!(self, call, list_slow_requests, wire::ListSlowRequestsRequest {})?.requests,
            )),
            AdminRequest::ClearBlockCache { table, region } => {
                let (table, region_id) = (table.to_string(), region.map(|id| id.to_string()));
                let response = ask!(self, call, clear_block_cache, wire::ClearBlockCacheRequest { table, region_id })?;
                AdminResponse::Evicted(Evicted { blocks: response.blocks, bytes: response.bytes })
            }
            AdminRequest::WhoAmI => {
                let response = ask!(self, call, AccessServiceClient::who_am_i, wire::WhoAmIRequest {})?;
                AdminResponse::Recognition(response.try_into()?)
            }
            AdminRequest::ListGrants => {
                let response = ask!(self, call, AccessServiceClient::list_grants, wire::ListGrantsRequest {})?;
                AdminResponse::Grants(each(response.grants)?)
            }
            AdminRequest::ListTokens => {
                let response = ask!(self, call, AccessServiceClient::list_tokens, wire::ListTokensRequest {})?;
                AdminResponse::Tokens(each(response.tokens)?)
            }
            AdminRequest::ListDisabledUsers => {
                let request = wire::ListDisabledUsersRequest {};
                AdminResponse::Users(ask!(self, call, AccessServiceClient::list_disabled_users, request)?.users)
            }
            AdminRequest::ListQuotas => {
                let response = ask!(self, call, AccessServiceClient::list_quotas, wire::ListQuotasRequest {})?;
                AdminResponse::Quotas(each(response.quotas)?)
            }
        })
    }
}

#[async_trait]
impl Locator for Remote {
    async fn locate(&self, call: &Call, table: &TableName, target: RowTarget<'_>, neighbours: u32) -> Result<Located> {
        let (RowTarget::At(key) | RowTarget::Before(key)) = target;
        let before = matches!(target, RowTarget::Before(_));
        let message =
            wire::LocateRequest { table: table.to_string(), key: Bytes::copy_from_slice(key), before, neighbours };
        let send = |channel, request| async { LocatorServiceClient::new(channel).locate(request).await };
        let wire::LocateResponse { location, neighbours } = self.plain(call, message, send).await?;
        let neighbours = neighbours.into_iter().map(TryInto::try_into).collect::<Result<_>>()?;
        Ok(Located { location: required(location, "the answer's location")?.try_into()?, neighbours })
    }
}
