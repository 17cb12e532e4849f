//! Administration.

use std::sync::Arc;
use std::time::Duration;

use staffa_api::{AdminExt, Call};
use staffa_model::{
    AdminCommand, ClusterStatus, Evicted, Grant, Identity, Namespace, PeerStatus, Quota, Recognition, RegionLocation,
    Result, SlowLogEntry, SnapshotInfo, TableInfo, TableName, TableSchema, Token,
};

use crate::routing::AdminRouter;
use crate::{Client, Secret};

/// Creates, changes and describes tables and namespaces, and manages regions and servers.
#[derive(Clone)]
pub struct AdminClient {
    master: Arc<AdminRouter>,
    timeout: Duration,
    command_timeout: Duration,
    origin: Call,
}

impl AdminClient {
    pub(crate) fn new(client: &Client) -> Self {
        let master = client.master.clone();
        let master = AdminRouter::new(client.env.clone(), client.timeout, move || Ok(master.clone()));
        Self {
            master: Arc::new(master),
            timeout: client.timeout,
            command_timeout: client.admin_timeout,
            origin: client.origin.clone(),
        }
    }

    /// Runs a command, once, and returns when it is done.
    pub async fn execute(&self, command: AdminCommand) -> Result<()> {
        self.master.execute(&self.origin.another(self.command_timeout), &command, None).await
    }

    /// Creates a table of one region. [`AdminCommand::CreateTable`] also takes split keys.
    pub async fn create_table(&self, schema: TableSchema) -> Result<()> {
        self.execute(AdminCommand::CreateTable { schema, split_keys: Vec::new() }).await
    }

    /// In order of name.
    pub async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        self.master.list_namespaces(&self.call()).await
    }

    /// The tables of one namespace or, without one, all but the system's; in order of name.
    pub async fn list_tables(&self, namespace: Option<&str>) -> Result<Vec<TableInfo>> {
        self.master.list_tables(&self.call(), namespace).await
    }

    pub async fn describe_table(&self, table: &TableName) -> Result<TableInfo> {
        self.master.describe_table(&self.call(), table).await
    }

    /// In key order.
    pub async fn list_regions(&self, table: &TableName) -> Result<Vec<RegionLocation>> {
        self.master.list_regions(&self.call(), table).await
    }

    /// In order of name. [`AdminCommand::Snapshot`] takes one.
    pub async fn list_snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        self.master.list_snapshots(&self.call()).await
    }

    /// The servers and what they hold, the switches, and unfinished work.
    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.master.cluster_status(&self.call()).await
    }

    /// Each with how far it has come. [`AdminCommand::AddPeer`] adds one.
    pub async fn list_peers(&self) -> Result<Vec<PeerStatus>> {
        self.master.list_peers(&self.call()).await
    }

    /// What the server makes of this client.
    pub async fn who_am_i(&self) -> Result<Recognition> {
        self.master.who_am_i(&self.call()).await
    }

    /// The client's own grants, and those on what it administers. [`AdminCommand::Grant`] makes one.
    pub async fn list_grants(&self) -> Result<Vec<Grant>> {
        self.master.list_grants(&self.call()).await
    }

    /// Makes a token, and returns its secret, which no server keeps.
    pub async fn create_token(&self, name: &str, identity: Identity) -> Result<Secret> {
        let secret = Secret::generate()?;
        self.execute(AdminCommand::CreateToken(Token::new(name, identity, secret.digest())?)).await.map(|()| secret)
    }

    /// In order of name.
    pub async fn list_tokens(&self) -> Result<Vec<Token>> {
        self.master.list_tokens(&self.call()).await
    }

    /// [`AdminCommand::SetUserEnabled`] disables one.
    pub async fn list_disabled_users(&self) -> Result<Vec<String>> {
        self.master.list_disabled_users(&self.call()).await
    }

    /// [`AdminCommand::SetQuota`] sets one.
    pub async fn list_quotas(&self) -> Result<Vec<Quota>> {
        self.master.list_quotas(&self.call()).await
    }

    /// The last 50 of each server, the newest first.
    pub async fn list_slow_requests(&self) -> Result<Vec<SlowLogEntry>> {
        self.master.list_slow_requests(&self.call()).await
    }

    /// Drops a table's blocks from the servers' memory.
    pub async fn clear_block_cache(&self, table: &TableName) -> Result<Evicted> {
        self.master.clear_block_cache(&self.call(), table, None).await
    }

    fn call(&self) -> Call {
        self.origin.another(self.timeout)
    }
}
