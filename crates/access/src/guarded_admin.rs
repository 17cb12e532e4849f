//! Administration and look-ups, behind the authorizer. A list shows only what the caller has some right on.

use std::sync::Arc;

use async_trait::async_trait;
use staffa_api::{Admin, AdminExt, AdminRequest, AdminResponse, Call, Locator};
use staffa_model::{
    AdminCommand, Caller, ClusterStatus, Grant, Located, Namespace, Result, Rights, RowTarget, Scope, SnapshotInfo,
    TableInfo, TableName, TokenDigest,
};
use tokio::time::Instant;

use crate::permissions::EffectivePermissions;
use crate::rules::Rules;
use crate::{Guard, SECOND_LOOK_TIME, audit, commands};

impl<T: ?Sized> Guard<T> {
    /// The call to send on, if the caller has any right on the table.
    async fn about(&self, call: &Call, operation: &str, table: &TableName) -> Result<Call> {
        Ok(self.authorizer.admit(call, operation, |permissions| permissions.require_sight(table)).await?.0.call)
    }

    /// The call to send on, if the caller administers the cluster.
    async fn as_admin(&self, call: &Call, operation: &str) -> Result<Call> {
        let judge = |permissions: &EffectivePermissions<'_>| permissions.require(Rights::ADMIN, &Scope::Global);
        Ok(self.authorizer.admit(call, operation, judge).await?.0.call)
    }

    /// Fetches an answer, and has `trim` take out what the caller may not see.
    async fn trimmed<A>(
        &self,
        call: &Call,
        operation: &str,
        fetch: impl AsyncFnOnce(Call) -> Result<A>,
        trim: impl FnOnce(&mut A, &EffectivePermissions<'_>),
    ) -> Result<A> {
        let onward = self.authorizer.admit(call, operation, |_| Ok(())).await?.0.call;
        let mut answer = fetch(onward.clone()).await?;
        // The newest, or a table would be missing from the list of whoever has just created it.
        let is_restricted = matches!(&onward.caller, Caller::User(user) if !self.authorizer.config.is_superuser(user));
        let rules = if is_restricted { self.newest_rules(call).await? } else { self.authorizer.policies.last() };
        trim(&mut answer, &EffectivePermissions::of(call, &rules, &self.authorizer.config)?);
        Ok(answer)
    }

    pub(crate) async fn newest_rules(&self, call: &Call) -> Result<Arc<Rules>> {
        self.authorizer.policies.as_of(Instant::now(), call).await
    }

    async fn rules_for_admin(&self, call: &Call, operation: &str) -> Result<Arc<Rules>> {
        self.as_admin(call, operation).await?;
        self.newest_rules(call).await
    }
}

impl<T: Admin + ?Sized> Guard<T> {
    async fn run_command(&self, call: &Call, command: &AdminCommand, request: &AdminRequest) -> Result<AdminResponse> {
        let rule = commands::rule_for(command);
        let (admitted, ()) = self.authorizer.admit(call, rule.operation, |permissions| rule.check(permissions)).await?;
        let run = self.service.send(&admitted.call, request);
        if call.is_forwarded {
            return run.await;
        }
        audit::command(call, admitted.identity.as_ref(), (rule.operation, &rule.subject), async {
            run.await.map(drop)
        })
        .await?;
        if commands::changes_policy(command) {
            let _or_it_follows_in_time = self.newest_rules(&call.cut_to(SECOND_LOOK_TIME)).await;
        }
        Ok(AdminResponse::Done)
    }
}

#[async_trait]
impl<T: Admin + ?Sized> Admin for Guard<T> {
    /// Each request has its own arm, so a new one does not compile until it has a rule.
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        let service = &*self.service;
        Ok(match request {
            AdminRequest::Execute { command, .. } => self.run_command(call, command, request).await?,
            AdminRequest::ListNamespaces => {
                let fetch = async |call| service.list_namespaces(&call).await;
                let trim = |all: &mut Vec<Namespace>, permissions: &EffectivePermissions<'_>| {
                    all.retain(|it| permissions.sees_namespace(&it.name))
                };
                AdminResponse::Namespaces(self.trimmed(call, "list_namespace", fetch, trim).await?)
            }
            AdminRequest::ListTables { namespace } => {
                let fetch = async |call| service.list_tables(&call, namespace.as_deref()).await;
                let trim = |all: &mut Vec<TableInfo>, permissions: &EffectivePermissions<'_>| {
                    all.retain(|it| permissions.sees(it.schema.name()))
                };
                AdminResponse::Tables(self.trimmed(call, "list", fetch, trim).await?)
            }
            AdminRequest::DescribeTable { table } => {
                service.send(&self.about(call, "describe", table).await?, request).await?
            }
            AdminRequest::DescribeRegion { table, .. } | AdminRequest::ListRegions { table } => {
                service.send(&self.about(call, "list_regions", table).await?, request).await?
            }
            AdminRequest::ListSnapshots => {
                let fetch = async |call| service.list_snapshots(&call).await;
                AdminResponse::Snapshots(self.trimmed(call, "list_snapshots", fetch, trim_snapshots).await?)
            }
            // Its grants went with it, and its name can have passed to someone else.
            AdminRequest::ReadDroppedChanges { .. } => {
                let judge = |permissions: &EffectivePermissions<'_>| permissions.require(Rights::READ, &Scope::Global);
                service.send(&self.authorizer.admit(call, "changes", judge).await?.0.call, request).await?
            }
            AdminRequest::ClusterStatus => {
                let fetch = async |call| service.cluster_status(&call).await;
                AdminResponse::ClusterStatus(self.trimmed(call, "status", fetch, trim_status).await?.into())
            }
            AdminRequest::ListPeers => service.send(&self.as_admin(call, "list_peers").await?, request).await?,
            AdminRequest::ListSlowRequests => service.send(&self.as_admin(call, "get_slowlog").await?, request).await?,
            AdminRequest::ClearBlockCache { .. } => {
                service.send(&self.as_admin(call, "clear_block_cache").await?, request).await?
            }
            AdminRequest::WhoAmI => AdminResponse::Recognition(self.authorizer.recognize(call).await?),
            AdminRequest::ListGrants => {
                let fetch = async |call| Ok(self.newest_rules(&call).await?.policy.grants().collect());
                AdminResponse::Grants(self.trimmed(call, "user_permission", fetch, trim_grants).await?)
            }
            AdminRequest::ListTokens => {
                let mut tokens: Vec<_> =
                    self.rules_for_admin(call, "list_tokens").await?.policy.tokens.values().cloned().collect();
                tokens.iter_mut().for_each(|token| token.digest = TokenDigest([0; 32]));
                AdminResponse::Tokens(tokens)
            }
            AdminRequest::ListDisabledUsers => {
                let rules = self.rules_for_admin(call, "list_disabled_users").await?;
                AdminResponse::Users(rules.policy.disabled_users.iter().cloned().collect())
            }
            AdminRequest::ListQuotas => {
                AdminResponse::Quotas(self.rules_for_admin(call, "list_quotas").await?.policy.quotas().collect())
            }
        })
    }
}

fn trim_status(status: &mut ClusterStatus, permissions: &EffectivePermissions<'_>) {
    status.servers.iter_mut().for_each(|server| server.regions.retain(|it| permissions.sees(&it.region.table)));
    for load in status.servers.iter_mut().flat_map(|server| &mut server.regions) {
        // The figures are of all families together.
        if !permissions.rights_on(&Scope::Table(load.region.table.clone())).has_any(Rights::READ | Rights::ADMIN) {
            (load.memstore_bytes, load.files, load.file_bytes, load.reads, load.writes) = Default::default();
            load.history_bytes = 0;
        }
    }
    status.procedures.retain(|procedure| permissions.sees(&procedure.table));
    if !permissions.rights_on(&Scope::Global).has_any(Rights::ADMIN) {
        status.data.clear();
        status.peers.clear();
        status.regions_in_transition.fill("a region is not being served".into());
        status.recovery_failures.fill("a server's recovery is failing".into());
        let failures = status.servers.iter_mut().flat_map(|server| &mut server.bucket_failure);
        failures.for_each(|failure| *failure = "the bucket is failing".into());
    }
}

fn trim_snapshots(all: &mut Vec<SnapshotInfo>, permissions: &EffectivePermissions<'_>) {
    all.retain(|snapshot| permissions.rights_on(&Scope::Table(snapshot.table.clone())).has_any(Rights::ADMIN));
}

fn trim_grants(all: &mut Vec<Grant>, permissions: &EffectivePermissions<'_>) {
    let is_own = |grant: &Grant| permissions.identity().is_some_and(|identity| identity.is(&grant.principal));
    all.retain(|grant| is_own(grant) || permissions.rights_on(&grant.scope).has_any(Rights::ADMIN));
}

#[async_trait]
impl<T: Locator + ?Sized> Locator for Guard<T> {
    async fn locate(&self, call: &Call, table: &TableName, target: RowTarget<'_>, neighbours: u32) -> Result<Located> {
        self.service.locate(&self.about(call, "locate", table).await?, table, target, neighbours).await
    }
}
