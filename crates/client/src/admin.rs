//! Administration.

use std::sync::Arc;
use std::time::Duration;

use staffa_model::{
    Admin, AdminCommand, Call, ClusterStatus, Namespace, RegionLocation, Result, SnapshotInfo, TableInfo, TableName,
    TableSchema,
};

use crate::Client;
use crate::routing::AdminRouter;

/// Creates, changes and describes tables and namespaces, and manages regions and servers.
#[derive(Clone)]
pub struct AdminClient {
    master: Arc<AdminRouter>,
    timeout: Duration,
    command_timeout: Duration,
}

impl AdminClient {
    pub(crate) fn new(client: &Client) -> Self {
        let master = client.master.clone();
        let master = AdminRouter::new(client.env.clone(), client.timeout, move || Ok(master.clone()));
        Self { master: Arc::new(master), timeout: client.timeout, command_timeout: client.admin_timeout }
    }

    /// Runs a command, once, and returns when it is done.
    pub async fn execute(&self, command: AdminCommand) -> Result<()> {
        self.master.execute(&Call::within(self.command_timeout), &command, None).await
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

    fn call(&self) -> Call {
        Call::within(self.timeout)
    }
}
