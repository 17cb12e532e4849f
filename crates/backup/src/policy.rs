//! The grants and quotas that a backup holds. Tokens stay out of it.

use std::collections::BTreeSet;

use staffa_client::AdminClient;
use staffa_files::{counted, say};
use staffa_model::policy::{GrantRecord, QuotaRecord};
use staffa_model::{AdminCommand, ErrorKind, Grant, Quota, QuotaSubject, Result, Scope, TableName};

#[derive(Clone, PartialEq, prost::Message)]
pub struct SavedPolicy {
    #[prost(message, repeated, tag = "1")]
    grants: Vec<GrantRecord>,
    #[prost(message, repeated, tag = "2")]
    quotas: Vec<QuotaRecord>,
}

/// What a restore has made, and so is to get its grants and quotas.
pub struct Restored<'a> {
    /// Each with its name in the backup first.
    pub tables: Vec<(&'a TableName, &'a TableName)>,
    /// Whether those of namespaces, of users and of the whole cluster are wanted too.
    pub is_whole: bool,
}

impl Restored<'_> {
    fn new_name(&self, table: &TableName) -> Option<TableName> {
        self.tables.iter().find(|(old, _)| *old == table).map(|&(_, new)| new.clone())
    }
}

impl SavedPolicy {
    /// All that the user may see or, with `tables`, what is of those.
    pub async fn read(admin: &AdminClient, tables: Option<&BTreeSet<TableName>>) -> Result<Self> {
        let is_wanted =
            |table: Option<&TableName>| tables.is_none_or(|tables| table.is_some_and(|it| tables.contains(it)));
        let quotas = match admin.list_quotas().await {
            Err(refusal) if refusal.kind() == ErrorKind::AccessDenied => {
                say(&format!("Quotas are left out: {refusal}"));
                Vec::new()
            }
            quotas => quotas?,
        };
        Ok(Self {
            grants: admin
                .list_grants()
                .await?
                .iter()
                .filter(|it| is_wanted(it.scope.table()))
                .map(Into::into)
                .collect(),
            quotas: quotas.iter().filter(|it| is_wanted(it.subject.table())).map(Into::into).collect(),
        })
    }

    /// It takes no right away, and replaces no quota.
    pub async fn restore(&self, admin: &AdminClient, restored: &Restored<'_>) -> Result<()> {
        let (mut made, mut refusals) = ([0, 0], Vec::new());
        for command in self.commands(admin, restored).await? {
            let kind = usize::from(matches!(command, AdminCommand::SetQuota { .. }));
            match admin.execute(command).await {
                Ok(()) => made[kind] += 1,
                // It was of a family that came later than the time restored to, or of a namespace with no table.
                Err(error) if matches!(error.kind(), ErrorKind::FamilyNotFound | ErrorKind::NamespaceNotFound) => {
                    refusals.push(error)
                }
                // With authentication off, only the cluster's secret makes grants.
                Err(error) if error.kind() == ErrorKind::AccessDenied => refusals.push(error),
                Err(error) => return Err(error.context("cannot restore the grants and quotas")),
            }
        }
        if made != [0, 0] {
            say(&format!("Restored {} and {}", counted(made[0], "grant"), counted(made[1], "quota")));
        }
        if let Some(first) = refusals.first() {
            say(&format!("Warning: {} left out. The first: {first}", counted(refusals.len() as u64, "grant")));
        }
        Ok(())
    }

    async fn commands(&self, admin: &AdminClient, restored: &Restored<'_>) -> Result<Vec<AdminCommand>> {
        let (mut commands, existing) = (Vec::new(), admin.list_quotas().await?);
        for record in &self.grants {
            let Grant { principal, scope, rights, .. } = record.clone().try_into()?;
            let scope = match scope {
                Scope::Table(table) => restored.new_name(&table).map(Scope::Table),
                Scope::Family(table, family) => restored.new_name(&table).map(|table| Scope::Family(table, family)),
                wider => restored.is_whole.then_some(wider),
            };
            if let Some(scope) = scope {
                commands.push(AdminCommand::Grant { grant: Grant::new(principal, scope, rights)?, replace: false });
            }
        }
        for record in &self.quotas {
            let Quota { subject, measure, rate, .. } = record.clone().try_into()?;
            let table =
                subject.table().map_or(restored.is_whole.then_some(None), |table| restored.new_name(table).map(Some));
            let Some(table) = table else { continue };
            let subject = QuotaSubject::of(subject.user().map(Into::into), table)?;
            if !existing.iter().any(|quota| quota.subject == subject && quota.measure == measure) {
                commands.push(AdminCommand::SetQuota { subject, measure, rate: Some(rate) });
            }
        }
        Ok(commands)
    }
}
