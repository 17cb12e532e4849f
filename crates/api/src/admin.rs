//! Administration, as one request and one response. A part that only passes it on needs to know no request.

use async_trait::async_trait;
use staffa_model::{
    AdminCommand, ChangePage, ChangeRead, ClusterStatus, ErrorKind, Evicted, Grant, Namespace, PeerStatus, Quota,
    Recognition, RegionId, RegionInfo, RegionLocation, Result, SlowLogEntry, SnapshotInfo, TableInfo, TableName, Token,
};

use crate::call::Call;

/// A list is in order of name, key or principal.
#[derive(Clone, Debug)]
pub enum AdminRequest {
    // The active master answers these.
    /// Runs a command to its end. A command sent again with the same `nonce` gets the first one's answer.
    Execute {
        command: AdminCommand,
        nonce: Option<u128>,
    },
    ListNamespaces,
    /// The tables of one namespace or, without one, all but the system's.
    ListTables {
        namespace: Option<String>,
    },
    DescribeTable {
        table: TableName,
    },
    /// One that the table has, or had.
    DescribeRegion {
        table: TableName,
        region: RegionId,
    },
    ListRegions {
        table: TableName,
    },
    ListSnapshots,
    /// Goes on from a position in the history of a table that has been dropped since.
    ReadDroppedChanges {
        table: TableName,
        read: ChangeRead,
    },
    ClusterStatus,
    ListPeers,
    /// The newest first.
    ListSlowRequests,
    /// Drops from memory the blocks of a table, or of one of its regions.
    ClearBlockCache {
        table: TableName,
        region: Option<RegionId>,
    },

    // The authorizer of the process that is called answers these.
    /// Fails with `Unauthenticated` for a caller who may do nothing.
    WhoAmI,
    /// The caller's own, and those on what it administers.
    ListGrants,
    ListTokens,
    ListDisabledUsers,
    ListQuotas,
}

#[derive(Clone, Debug)]
pub enum AdminResponse {
    Done,
    Namespaces(Vec<Namespace>),
    Tables(Vec<TableInfo>),
    Table(TableInfo),
    Region(RegionInfo),
    Regions(Vec<RegionLocation>),
    Snapshots(Vec<SnapshotInfo>),
    Changes(ChangePage),
    ClusterStatus(Box<ClusterStatus>),
    Peers(Vec<PeerStatus>),
    SlowRequests(Vec<SlowLogEntry>),
    Evicted(Evicted),
    Recognition(Recognition),
    Grants(Vec<Grant>),
    Tokens(Vec<Token>),
    Users(Vec<String>),
    Quotas(Vec<Quota>),
}

#[async_trait]
pub trait Admin: Send + Sync {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse>;
}

/// Sends a request, and takes the answer out of the response that belongs to it.
macro_rules! ask {
    ($admin:expr, $call:expr, $request:expr, $response:pat => $answer:expr) => {
        match $admin.send($call, &$request).await? {
            $response => Ok($answer),
            _ => Err(ErrorKind::Internal.error("the answer is to another request")),
        }
    };
}

/// Each [`AdminRequest`] as a call with its own types. Every [`Admin`] has these, and none can override them.
#[async_trait]
pub trait AdminExt: Admin {
    async fn execute(&self, call: &Call, command: &AdminCommand, nonce: Option<u128>) -> Result<()> {
        ask!(self, call, AdminRequest::Execute { command: command.clone(), nonce }, AdminResponse::Done => ())
    }

    async fn list_namespaces(&self, call: &Call) -> Result<Vec<Namespace>> {
        ask!(self, call, AdminRequest::ListNamespaces, AdminResponse::Namespaces(all) => all)
    }

    async fn list_tables(&self, call: &Call, namespace: Option<&str>) -> Result<Vec<TableInfo>> {
        let namespace = namespace.map(Into::into);
        ask!(self, call, AdminRequest::ListTables { namespace }, AdminResponse::Tables(all) => all)
    }

    async fn describe_table(&self, call: &Call, table: &TableName) -> Result<TableInfo> {
        ask!(self, call, AdminRequest::DescribeTable { table: table.clone() }, AdminResponse::Table(info) => info)
    }

    async fn describe_region(&self, call: &Call, table: &TableName, region: RegionId) -> Result<RegionInfo> {
        let request = AdminRequest::DescribeRegion { table: table.clone(), region };
        ask!(self, call, request, AdminResponse::Region(info) => info)
    }

    async fn list_regions(&self, call: &Call, table: &TableName) -> Result<Vec<RegionLocation>> {
        ask!(self, call, AdminRequest::ListRegions { table: table.clone() }, AdminResponse::Regions(all) => all)
    }

    async fn list_snapshots(&self, call: &Call) -> Result<Vec<SnapshotInfo>> {
        ask!(self, call, AdminRequest::ListSnapshots, AdminResponse::Snapshots(all) => all)
    }

    async fn read_dropped_changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        let request = AdminRequest::ReadDroppedChanges { table: table.clone(), read: read.clone() };
        ask!(self, call, request, AdminResponse::Changes(page) => page)
    }

    async fn cluster_status(&self, call: &Call) -> Result<ClusterStatus> {
        ask!(self, call, AdminRequest::ClusterStatus, AdminResponse::ClusterStatus(status) => *status)
    }

    async fn list_peers(&self, call: &Call) -> Result<Vec<PeerStatus>> {
        ask!(self, call, AdminRequest::ListPeers, AdminResponse::Peers(all) => all)
    }

    async fn list_slow_requests(&self, call: &Call) -> Result<Vec<SlowLogEntry>> {
        ask!(self, call, AdminRequest::ListSlowRequests, AdminResponse::SlowRequests(all) => all)
    }

    async fn clear_block_cache(&self, call: &Call, table: &TableName, region: Option<RegionId>) -> Result<Evicted> {
        let request = AdminRequest::ClearBlockCache { table: table.clone(), region };
        ask!(self, call, request, AdminResponse::Evicted(evicted) => evicted)
    }

    async fn who_am_i(&self, call: &Call) -> Result<Recognition> {
        ask!(self, call, AdminRequest::WhoAmI, AdminResponse::Recognition(recognition) => recognition)
    }

    async fn list_grants(&self, call: &Call) -> Result<Vec<Grant>> {
        ask!(self, call, AdminRequest::ListGrants, AdminResponse::Grants(all) => all)
    }

    async fn list_tokens(&self, call: &Call) -> Result<Vec<Token>> {
        ask!(self, call, AdminRequest::ListTokens, AdminResponse::Tokens(all) => all)
    }

    async fn list_disabled_users(&self, call: &Call) -> Result<Vec<String>> {
        ask!(self, call, AdminRequest::ListDisabledUsers, AdminResponse::Users(all) => all)
    }

    async fn list_quotas(&self, call: &Call) -> Result<Vec<Quota>> {
        ask!(self, call, AdminRequest::ListQuotas, AdminResponse::Quotas(all) => all)
    }
}

impl<T: Admin + ?Sized> AdminExt for T {}
