//! What one caller may do, by one version of the policy.

use std::sync::Arc;

use bytes::Bytes;
use staffa_api::Call;
use staffa_model::{
    Caller, Condition, Edit, Error, ErrorKind, Identity, KeyRange, Mutation, Result, Rights, Scope, Selection,
    TableName, VisibleFamilies, meta,
};

use crate::rules::{Holdings, Rules};
use crate::{Admitted, Config, catalog};

pub struct EffectivePermissions<'a> {
    rules: &'a Rules,
    identity: Option<&'a Arc<Identity>>,
    is_enforced: bool,
    is_superuser: bool,
    /// Whether it may do what only the cluster does.
    is_cluster: bool,
    /// Whether it has proved who it is.
    is_proven: bool,
}

/// A user that another process has passed on is held to its grants even here, where authentication may be off.
pub fn is_enforced(call: &Call, config: &Config) -> bool {
    config.authentication || (call.is_forwarded && matches!(call.caller, Caller::User(_)))
}

impl<'a> EffectivePermissions<'a> {
    pub fn of(call: &'a Call, rules: &'a Rules, config: &Config) -> Result<Self> {
        let (is_enforced, is_member) = (is_enforced(call, config), call.caller == Caller::Cluster);
        let identity = match &call.caller {
            Caller::User(identity) => Some(identity),
            Caller::Token(digest) => rules.bearer_of(digest),
            Caller::Anonymous | Caller::Cluster => None,
        };
        if is_enforced && identity.is_none() && !is_member {
            return Err(ErrorKind::Unauthenticated.error(match call.caller {
                Caller::Token(_) => "the token is unknown, or has been revoked",
                _ => "this server needs a client certificate with a common name, or a Bearer token",
            }));
        }
        if let Some(identity) = identity.filter(|it| is_enforced && rules.policy.disabled_users.contains(&it.user)) {
            return Err(ErrorKind::Unauthenticated.error(format!("user '{}' is disabled", identity.user)));
        }
        let is_superuser = is_member || identity.is_some_and(|identity| config.is_superuser(identity));
        let is_cluster = is_member || !(is_enforced || config.has_cluster_secret);
        let permissions =
            Self { rules, identity, is_enforced, is_superuser, is_cluster, is_proven: is_enforced || is_member };
        let is_unvouched = matches!(&call.caller, Caller::Token(digest) if rules.is_unvouched(digest));
        if is_enforced && is_unvouched && permissions.rights_on(&Scope::Global).has_all(Rights::ADMIN) {
            return Err(ErrorKind::Unauthenticated.error(
                "this administrator's token is from a release in which anyone could have made it; make a new one",
            ));
        }
        Ok(permissions)
    }

    pub fn identity(&self) -> Option<&'a Arc<Identity>> {
        self.identity
    }

    pub fn is_superuser(&self) -> bool {
        self.is_superuser
    }

    pub fn into_admitted(self, call: &Call, rules: &Arc<Rules>) -> Admitted {
        let mut onward = Call::clone(call);
        onward.is_forwarded = true;
        if call.caller != Caller::Cluster {
            onward.caller = self.identity.filter(|_| self.is_enforced).cloned().map_or(Caller::Anonymous, Caller::User);
        }
        let is_charged = rules.has_quotas() && !call.is_forwarded && call.caller != Caller::Cluster;
        Admitted { call: onward, charged_by: is_charged.then(|| rules.clone()), identity: self.identity.cloned() }
    }

    fn is_unbound(&self) -> bool {
        self.is_superuser || !self.is_enforced
    }

    fn holdings(&self) -> impl Iterator<Item = &'a Holdings> {
        let rules = self.rules;
        self.identity.into_iter().flat_map(move |identity| rules.holdings_of(identity))
    }

    fn rights(&self, held: impl Fn(&Holdings) -> Rights) -> Rights {
        if self.is_unbound() { Rights::ALL } else { self.holdings().fold(Rights::NONE, |all, one| all | held(one)) }
    }

    pub fn rights_on(&self, scope: &Scope) -> Rights {
        self.rights(|holdings| holdings.on(scope))
    }

    /// Whether it has any right on the table or on one of its families.
    pub fn sees(&self, table: &TableName) -> bool {
        self.is_unbound() || table.is_system() || self.holdings().any(|holdings| holdings.touches(table))
    }

    pub fn sees_namespace(&self, namespace: &str) -> bool {
        self.is_unbound() || self.holdings().any(|holdings| holdings.touches_namespace(namespace))
    }

    pub fn require(&self, any_of: Rights, scope: &Scope) -> Result<()> {
        if self.rights_on(scope).has_any(any_of) { Ok(()) } else { Err(self.lacks(any_of, scope)) }
    }

    pub fn require_sight(&self, table: &TableName) -> Result<()> {
        if self.sees(table) { Ok(()) } else { Err(self.denial(format_args!("has no right on table {table}"))) }
    }

    pub fn require_cluster(&self) -> Result<()> {
        if self.is_cluster { Ok(()) } else { Err(self.denial("does not have the cluster's secret, which this needs")) }
    }

    pub fn require_proof(&self) -> Result<()> {
        const REASON: &str = "needs the cluster's secret for this while authentication is off";
        if self.is_proven { Ok(()) } else { Err(self.denial(REASON)) }
    }

    /// The families to which a read of `keys` must be kept. As in HBase, it needs only one of those that it names.
    pub fn check_read(
        &self,
        table: &TableName,
        select: &Selection,
        keys: impl Fn() -> KeyRange,
    ) -> Result<VisibleFamilies> {
        if self.is_unbound() {
            return Ok(None);
        }
        if table.is_system() {
            return self.check_catalog_read(select, &keys()).map(|()| None);
        }
        let Some(visible) = self.readable(table) else { return Ok(None) };
        match select.columns.first() {
            None if visible.is_empty() => Err(self.lacks(Rights::READ, &Scope::Table(table.clone()))),
            Some(first) if !select.columns.iter().any(|column| visible.contains(&column.family)) => {
                Err(self.lacks(Rights::READ, &Scope::Family(table.clone(), first.family.clone())))
            }
            _ => Ok(Some(visible)),
        }
    }

    /// The families to which a read of a table's history must be kept. None is all, here and in `families`.
    pub fn check_changes(&self, table: &TableName, families: &[Bytes]) -> Result<Vec<Bytes>> {
        match self.readable(table) {
            Some(visible) if families.is_empty() && !visible.is_empty() => return Ok(visible.to_vec()),
            _ if families.is_empty() => self.require_on_family(Rights::READ, table, None)?,
            _ => families.iter().try_for_each(|family| self.require_on_family(Rights::READ, table, Some(family)))?,
        }
        Ok(families.to_vec())
    }

    /// Whether its reads of `table` must be kept to [the tables that it sees](crate::catalog).
    pub fn reads_part_of_catalog(&self, table: &TableName) -> bool {
        table.is_system() && !self.rights_on(&Scope::Global).has_any(Rights::ADMIN)
    }

    fn check_catalog_read(&self, select: &Selection, keys: &KeyRange) -> Result<()> {
        let is_within = |prefix| keys.intersect(&KeyRange::prefix(prefix)) == *keys;
        // A filter would count the rows that are then hidden.
        if select.filter.is_some() || ![meta::TABLE_PREFIX, meta::REGION_PREFIX].into_iter().any(is_within) {
            return self.require(Rights::ADMIN, &Scope::Global);
        }
        catalog::regions_of_one_table(keys).map_or(Ok(()), |table| self.require_sight(&table))
    }

    /// Whatever reads a cell needs READ too: an increment's answer, or a condition's, would tell what the cell holds.
    pub fn check_write(&self, table: &TableName, mutation: &Mutation) -> Result<()> {
        if self.rights(|holdings| holdings.on_table(table)).has_all(Rights::READ | Rights::WRITE) {
            return Ok(());
        }
        if mutation.edits.is_empty() {
            self.require_on_family(Rights::WRITE, table, None)?;
        }
        for edit in &mutation.edits {
            self.require_on_family(Rights::WRITE, table, edit.family())?;
            if !matches!(edit, Edit::Put { .. } | Edit::Delete { .. }) {
                self.require_on_family(Rights::READ, table, edit.family())?;
            }
        }
        mutation.condition.as_deref().map_or(Ok(()), |condition| self.check_condition(table, condition))
    }

    pub fn check_bulk_load(&self, table: &TableName, families: &[Bytes]) -> Result<()> {
        if families.is_empty() {
            self.require_on_family(Rights::WRITE, table, None)?;
        }
        families.iter().try_for_each(|family| self.require_on_family(Rights::WRITE, table, Some(family)))
    }

    pub fn check_condition(&self, table: &TableName, condition: &Condition) -> Result<()> {
        match condition {
            Condition::Value { family, .. } => self.require_on_family(Rights::READ, table, Some(family)),
            Condition::Matches { .. } if self.readable(table).is_some_and(|visible| !visible.is_empty()) => Ok(()),
            _ => self.require_on_family(Rights::READ, table, None),
        }
    }

    /// Without a family, on the whole table.
    fn require_on_family(&self, right: Rights, table: &TableName, family: Option<&[u8]>) -> Result<()> {
        let held = self.rights(|it| family.map_or_else(|| it.on_table(table), |family| it.on_family(table, family)));
        match family {
            _ if held.has_all(right) => Ok(()),
            Some(family) => Err(self.lacks(right, &Scope::Family(table.clone(), family.to_vec().into()))),
            None => Err(self.lacks(right, &Scope::Table(table.clone()))),
        }
    }

    pub fn readable(&self, table: &TableName) -> VisibleFamilies {
        let reads_all = self.rights(|holdings| holdings.on_table(table)).has_all(Rights::READ);
        (!reads_all).then(|| self.holdings().flat_map(|holdings| holdings.readable_families(table)).cloned().collect())
    }

    fn lacks(&self, any_of: Rights, scope: &Scope) -> Error {
        self.denial(format_args!("needs {} on {scope}", any_of.names().collect::<Vec<_>>().join(" or ")))
    }

    fn denial(&self, reason: impl std::fmt::Display) -> Error {
        ErrorKind::AccessDenied.error(match self.identity {
            Some(identity) => format!("insufficient permissions: user '{}' {reason}", identity.user),
            None => format!("insufficient permissions: the caller {reason}"),
        })
    }
}
