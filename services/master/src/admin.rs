//! The master's answers to administration calls.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use staffa_model::{
    Admin, AdminCommand, Call, ClusterStatus, Error, ErrorKind, Namespace, RegionHost, RegionId, RegionLocation,
    Result, ServerLoad, TableInfo, TableName, meta,
};
use tokio::time::timeout_at;

use crate::catalog::Change;
use crate::{Master, commands, in_parallel};

impl Master {
    pub(crate) async fn loads(&self, call: &Call) -> Result<Vec<ServerLoad>> {
        let hosts: Vec<_> = self.live_servers().iter().map(|server| self.host(server)).collect();
        try_join_all(hosts.iter().map(|host| host.load(call))).await
    }

    /// Accepts a command and runs its procedure, which goes on even if the caller stops waiting.
    async fn change(&self, command: &AdminCommand, nonce: Option<u128>) -> Result<()> {
        let busy = |_| ErrorKind::Busy.error("the master has too many commands waiting");
        let place = self.waiting_commands.clone().try_acquire_owned().map_err(busy)?;
        // Namespace commands share meta's name for their lock.
        let table = commands::table_of(command).cloned().unwrap_or_else(meta::table_name);
        let turn = self.table_locks.of(&table).lock_owned().await;
        let (master, command) = (self.shared()?, command.clone());
        self.run_to_end(async move {
            let _held = (place, turn);
            master.finish_procedure(&table).await?;
            if let Some(nonce) = nonce
                && master.has_accepted(nonce).await?
            {
                return Ok(());
            }
            let accept = |catalog: &_| {
                let changes = commands::accept(catalog, &command)?;
                Ok(changes.into_iter().chain(nonce.map(Change::Nonce)).collect())
            };
            master.commit(accept).await?;
            master.finish_procedure(&table).await?;
            // An enabled table with a damaged region stays enabled for the sake of the others.
            let damage = master.unserved().remove(&table).into_iter().flatten().find_map(|location| {
                master.troubles.lock().get(&location.region.id).filter(|error| !error.kind().is_retryable()).cloned()
            });
            damage.filter(|_| matches!(command, AdminCommand::EnableTable { .. })).map_or(Ok(()), Err)
        })
        .await
    }

    /// The regions of an enabled table, each with its server.
    async fn hosts(&self, call: &Call, table: &TableName) -> Result<Vec<(Arc<dyn RegionHost>, RegionId)>> {
        commands::check_enabled(self.catalog.read().table(table)?)?;
        let host = |RegionLocation { region, server }: RegionLocation| {
            let unserved = || ErrorKind::NotServing.error(format!("no server has region {} of {table}", region.id));
            Ok((self.host(&server.ok_or_else(unserved)?), region.id))
        };
        self.list_regions(call, table).await?.into_iter().map(host).collect()
    }

    async fn run(&self, call: &Call, command: &AdminCommand, nonce: Option<u128>) -> Result<()> {
        match command {
            AdminCommand::Flush { table } => {
                let hosts = self.hosts(call, table).await?;
                in_parallel(hosts.iter().map(|(host, region)| host.flush_region(call, *region)).collect()).await?;
            }
            AdminCommand::Compact { table, family, major, wait } => {
                let hosts = self.hosts(call, table).await?;
                let compactions =
                    hosts.iter().map(|(host, id)| host.compact_region(call, *id, family.clone(), *major, *wait));
                in_parallel(compactions.collect()).await?;
            }
            _ => self.change(command, nonce).await?,
        }
        Ok(())
    }

    fn too_late(&self) -> Error {
        let cause = self.last_failure.lock().as_ref().map(|error| format!("; its last failure: {error}"));
        ErrorKind::DeadlineExceeded
            .error(format!("timed out, and the master may yet finish{}", cause.unwrap_or_default()))
    }
}

#[async_trait]
impl Admin for Master {
    async fn execute(&self, call: &Call, command: &AdminCommand, nonce: Option<u128>) -> Result<()> {
        self.check_active()?;
        match timeout_at(call.deadline, self.run(call, command, nonce)).await {
            // The next master finishes the command, and knows it by its nonce.
            Ok(Err(error)) if error.kind() == ErrorKind::Fenced => Err(crate::has_resigned(&self.resign(error))),
            Ok(result) => result,
            Err(_) => Err(self.too_late()),
        }
    }

    async fn list_namespaces(&self, _: &Call) -> Result<Vec<Namespace>> {
        self.check_active()?;
        Ok(self.catalog.read().namespaces.values().cloned().collect())
    }

    async fn list_tables(&self, _: &Call, namespace: Option<&str>) -> Result<Vec<TableInfo>> {
        self.check_active()?;
        let catalog = self.catalog.read();
        namespace.map(|namespace| catalog.namespace(namespace)).transpose()?;
        let is_wanted = |name: &TableName| namespace.map_or(!name.is_system(), |wanted| name.namespace() == wanted);
        Ok(catalog.tables.iter().filter(|(name, _)| is_wanted(name)).map(|(_, table)| table.clone()).collect())
    }

    async fn describe_table(&self, _: &Call, table: &TableName) -> Result<TableInfo> {
        self.check_active()?;
        self.catalog.read().table(table).cloned()
    }

    async fn list_regions(&self, _: &Call, table: &TableName) -> Result<Vec<RegionLocation>> {
        self.check_active()?;
        if *table == meta::table_name() {
            let server = self.coordinator.meta_location().borrow().clone();
            return Ok(vec![RegionLocation { region: meta::region(), server }]);
        }
        let catalog = self.catalog.read();
        catalog.table(table)?;
        Ok(catalog.regions(table).cloned().collect())
    }

    async fn cluster_status(&self, call: &Call) -> Result<ClusterStatus> {
        self.check_active()?;
        let describe = |RegionLocation { region, .. }: RegionLocation| {
            let cause = self.troubles.lock().get(&region.id).map_or("its server is gone".into(), Error::to_string);
            format!("region {} of table {}: {cause}", region.id, region.table)
        };
        let mut status = ClusterStatus::default();
        status.cluster_id.clone_from(&self.cluster_id);
        status.version = env!("CARGO_PKG_VERSION").into();
        status.master.clone_from(&self.address);
        status.servers = self.loads(call).await?;
        status.dead_servers = self.recovering();
        status.regions_in_transition = self.unserved().into_values().flatten().map(describe).collect();
        Ok(status)
    }
}
