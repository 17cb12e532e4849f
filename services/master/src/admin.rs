//! Gives each administration request to the part of the master that answers it.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use staffa_api::{Admin, AdminRequest, AdminResponse, Call, RegionHost};
use staffa_model::report::Inquiry;
use staffa_model::{AdminCommand, Error, ErrorKind, RegionLocation, Result, SlowLogEntry, TableInfo, TableName, meta};
use staffa_storage::StoredManifest;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout_at;

use crate::catalog::Catalog;
use crate::leadership::has_resigned;
use crate::master::Master;
use crate::procedures::{read_dropped, submit};

impl Master {
    async fn run_in_time(&self, call: &Call, command: &AdminCommand, nonce: Option<u128>) -> Result<()> {
        match timeout_at(call.deadline, self.run_command(call, command, nonce)).await {
            // The next master finishes the command, and knows it by its nonce.
            Ok(Err(error)) if error.kind() == ErrorKind::Fenced => Err(has_resigned(&self.leadership.resign(error))),
            Ok(result) => result,
            Err(_) => Err(self.too_late()),
        }
    }

    fn regions_of(&self, table: &TableName) -> Result<Vec<RegionLocation>> {
        if *table == meta::table_name() {
            let server = self.coordinator.meta_location().borrow().clone();
            return Ok(vec![RegionLocation { region: meta::region(), server }]);
        }
        let catalog = self.assigner.catalog.read();
        catalog.table(table)?;
        Ok(catalog.regions(table).cloned().collect())
    }

    async fn run_command(&self, call: &Call, command: &AdminCommand, nonce: Option<u128>) -> Result<()> {
        let balancer = self.balancer.clone();
        let change_catalog = async || submit(&self.procedures, command, &call.caller, nonce, self.admit()?).await;
        match command.clone() {
            AdminCommand::Flush { table }
            | AdminCommand::FlushRegion { table, .. }
            | AdminCommand::Compact { table, .. }
            | AdminCommand::CompactRegion { table, .. } => self.maintenance.run(call, &table, command).await,
            AdminCommand::SetCompactions { server, on } => {
                let hosts = self.hosts_at(server.as_deref())?;
                try_join_all(hosts.iter().map(|host| host.set_compactions(call, on))).await.map(drop)
            }
            AdminCommand::ClearSlowLog { server } => {
                let hosts = self.hosts_at(server.as_deref())?;
                try_join_all(hosts.iter().map(|host| host.clear_slow_log(call))).await.map(drop)
            }
            AdminCommand::ReportExit { log } => {
                self.assigner.membership.note_exit(log);
                Ok(())
            }
            AdminCommand::AbandonWalTail { log } => self.assigner.recovery.abandon_tail(log).await,
            AdminCommand::Move { region, server } => {
                self.relocate(async move { balancer.move_region(region, server.as_deref()).await }).await
            }
            AdminCommand::Balance => self.relocate(async move { balancer.balance().await }).await,
            AdminCommand::Drain { log } => self.relocate(async move { balancer.drain(log).await }).await,
            AdminCommand::Decommission { server } => {
                balancer.check_can_decommission(&server)?;
                change_catalog().await?;
                self.relocate(async move { balancer.evacuate().await }).await
            }
            AdminCommand::AddPeer(_)
            | AdminCommand::UpdatePeer { .. }
            | AdminCommand::RemovePeer { .. }
            | AdminCommand::EnableTableReplication { .. } => {
                self.peers.run(command, &call.caller, nonce, self.admit()?).await
            }
            _ => change_catalog().await,
        }
    }

    /// The live server at an address, or all.
    fn hosts_at(&self, address: Option<&str>) -> Result<Vec<Arc<dyn RegionHost>>> {
        let membership = &self.assigner.membership;
        let mut servers = membership.live();
        servers.retain(|server| address.is_none_or(|address| server.address == address));
        match address {
            Some(address) if servers.is_empty() => Err(Error::invalid(format!("no live server is at {address:.255}"))),
            _ => Ok(servers.iter().map(|server| membership.host(server)).collect()),
        }
    }

    async fn slow_log(&self) -> Result<Vec<SlowLogEntry>> {
        let mut entries = Vec::new();
        for (server, report) in self.reports(&Inquiry::default(), |_| true).await {
            entries.extend(report?.slow_requests.into_iter().map(|request| request.into_entry(&server.address)));
        }
        entries.sort_by_key(|entry| Reverse(entry.started_ms));
        Ok(entries)
    }

    /// Moves write to meta, so they go on even if the caller stops waiting.
    async fn relocate(&self, moves: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        let permit = self.admit()?;
        self.leadership.run_to_end(async move { moves.await.map(|()| drop(permit)) }).await
    }

    fn admit(&self) -> Result<OwnedSemaphorePermit> {
        let busy = |_| ErrorKind::Busy.error("the master has too many commands waiting");
        self.waiting_commands.clone().try_acquire_owned().map_err(busy)
    }

    fn too_late(&self) -> Error {
        let cause = self.leadership.last_failure().map(|error| format!("; its last failure: {error}"));
        ErrorKind::DeadlineExceeded
            .error(format!("timed out, and the master may yet finish{}", cause.unwrap_or_default()))
    }
}

#[async_trait]
impl Admin for Master {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        self.leadership.check_active()?;
        let catalog = &self.assigner.catalog;
        Ok(match request {
            AdminRequest::Execute { command, nonce } => {
                self.run_in_time(call, command, *nonce).await.map(|()| AdminResponse::Done)?
            }
            AdminRequest::ListNamespaces => {
                AdminResponse::Namespaces(catalog.read().namespaces.values().cloned().collect())
            }
            AdminRequest::ListTables { namespace } => {
                AdminResponse::Tables(tables_in(&catalog.read(), namespace.as_deref())?)
            }
            AdminRequest::DescribeTable { table } => AdminResponse::Table(catalog.read().table(table)?.clone()),
            AdminRequest::DescribeRegion { table, region } => {
                // The catalog forgets a retired region, but its manifest stays.
                let stored = StoredManifest::read(&self.assigner.bucket, *region).await?.manifest.ok();
                let found = stored.and_then(|manifest| manifest.region()).filter(|found| found.table == *table);
                AdminResponse::Region(
                    found.ok_or_else(|| Error::invalid(format!("table {table} never had region {region}")))?,
                )
            }
            AdminRequest::ListRegions { table } => AdminResponse::Regions(self.regions_of(table)?),
            AdminRequest::ListSnapshots => {
                AdminResponse::Snapshots(catalog.read().snapshots.values().cloned().collect())
            }
            AdminRequest::ReadDroppedChanges { table, read } => {
                let _permit = self.admit()?;
                let page = timeout_at(call.deadline, read_dropped(&self.procedures, table, read)).await;
                AdminResponse::Changes(
                    page.map_err(|_| ErrorKind::DeadlineExceeded.error("timed out reading the history"))??,
                )
            }
            AdminRequest::ClusterStatus => AdminResponse::ClusterStatus(self.status().await.into()),
            AdminRequest::ListPeers => AdminResponse::Peers(self.replication.peers()),
            AdminRequest::ListSlowRequests => AdminResponse::SlowRequests(self.slow_log().await?),
            AdminRequest::ClearBlockCache { table, region } => {
                AdminResponse::Evicted(self.maintenance.clear_block_cache(call, table, *region).await?)
            }
            AdminRequest::WhoAmI
            | AdminRequest::ListGrants
            | AdminRequest::ListTokens
            | AdminRequest::ListDisabledUsers
            | AdminRequest::ListQuotas => {
                return Err(
                    ErrorKind::Unsupported.error("only an authorizer answers that, and this call has passed none")
                );
            }
        })
    }
}

/// A master that has not read meta. Meta's own WAL may be the one whose tail must be given up.
pub struct Starting(pub Arc<Master>);

#[async_trait]
impl Admin for Starting {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        if let AdminRequest::Execute { command: AdminCommand::AbandonWalTail { .. }, .. } = request {
            return self.0.send(call, request).await;
        }
        let cause =
            self.0.leadership.last_failure().map_or("it needs a region server, and meta".into(), |it| it.to_string());
        Err(ErrorKind::NotServing.error(format!("the master is starting: {cause}")))
    }
}

fn tables_in(catalog: &Catalog, namespace: Option<&str>) -> Result<Vec<TableInfo>> {
    namespace.map(|namespace| catalog.namespace(namespace)).transpose()?;
    let is_wanted = |name: &TableName| namespace.map_or(!name.is_system(), |wanted| name.namespace() == wanted);
    Ok(catalog.tables.iter().filter(|(name, _)| is_wanted(name)).map(|(_, table)| table.clone()).collect())
}
