//! What each command needs. The rights are HBase's.

use staffa_model::{AdminCommand, Grant, Result, Rights, Scope, TableName, UtcTime};

use crate::permissions::EffectivePermissions;

pub struct Rule {
    pub operation: &'static str,
    /// For the audit log.
    pub subject: String,
    /// One of these rights on this. Without it, only the cluster itself may.
    need: Option<(Rights, Scope)>,
    /// What it makes would let someone in once authentication is on.
    gives_access: bool,
}

impl Rule {
    pub fn check(&self, permissions: &EffectivePermissions<'_>) -> Result<()> {
        if self.gives_access {
            permissions.require_proof()?;
        }
        self.need
            .as_ref()
            .map_or_else(|| permissions.require_cluster(), |(any_of, scope)| permissions.require(*any_of, scope))
    }
}

pub fn rule_for(command: &AdminCommand) -> Rule {
    use AdminCommand as Do;
    let gives_access =
        matches!(command, Do::Grant { .. } | Do::CreateToken(_) | Do::SetUserEnabled { enabled: true, .. });
    let rule = |operation, subject, need| Rule { operation, subject, need, gives_access };
    let on_table = |operation, table: &TableName, any_of| {
        rule(operation, table.to_string(), Some((any_of, Scope::Table(table.clone()))))
    };
    let global = |operation, subject| rule(operation, subject, Some((Rights::ADMIN, Scope::Global)));
    let granting = |operation, Grant { principal, scope, rights, .. }: &Grant| {
        rule(operation, format!("{principal}: {rights} on {scope}"), Some((Rights::ADMIN, scope.clone())))
    };
    let shaping = Rights::CREATE | Rights::ADMIN;
    match command {
        Do::CreateTable { schema, .. } => {
            let namespace = Scope::Namespace(schema.name().namespace().into());
            rule("create", schema.name().to_string(), Some((shaping, namespace)))
        }
        Do::AlterTable { table, .. } => on_table("alter", table, shaping),
        Do::DisableTable { table } => on_table("disable", table, shaping),
        Do::EnableTable { table } => on_table("enable", table, shaping),
        Do::TruncateTable { table, .. } => on_table("truncate", table, shaping),
        Do::TruncateRegion { table, region } => {
            Rule { subject: format!("{region} of {table}"), ..on_table("truncate_region", table, shaping) }
        }
        Do::DropTable { table } => on_table("drop", table, shaping),
        Do::Flush { table } | Do::FlushRegion { table, .. } => on_table("flush", table, shaping),
        Do::Compact { table, .. } | Do::CompactRegion { table, .. } => on_table("compact", table, shaping),
        Do::Split { table, .. } => on_table("split", table, Rights::ADMIN),
        Do::Snapshot { table, name }
        | Do::SnapshotWithHistory { table, name }
        | Do::ExpiringSnapshot { table, name, .. } => {
            Rule { subject: format!("{table} as {name}"), ..on_table("snapshot", table, Rights::ADMIN) }
        }

        // A snapshot outlives its table, whose name can pass to someone else.
        Do::CloneSnapshot { name, table } => global("clone_snapshot", format!("{name} as {table}")),
        Do::CloneTable { source, table, at_ms } => {
            let time = at_ms.map(|ms| format!(" at {}", UtcTime(ms))).unwrap_or_default();
            global("clone_table", format!("{source}{time} as {table}"))
        }
        Do::RestoreSnapshot { name } => global("restore_snapshot", name.to_string()),
        Do::DeleteSnapshot { name } => global("delete_snapshot", name.to_string()),
        Do::BeginSnapshotImport { name, .. } => global("begin_snapshot_import", name.to_string()),
        Do::FinishSnapshotImport { name } => global("finish_snapshot_import", name.to_string()),

        Do::CreateNamespace(namespace) => global("create_namespace", namespace.name.clone()),
        Do::AlterNamespace { name, .. } => global("alter_namespace", format!("{name:.255}")),
        Do::DropNamespace { name } => global("drop_namespace", format!("{name:.255}")),
        Do::Merge { regions } => global("merge_region", format!("{:?}", &regions[..regions.len().min(16)])),
        Do::Move { region, .. } => global("move", region.to_string()),
        Do::Balance => global("balancer", String::new()),
        Do::SetSwitch { switch, on } => global("switch", format!("{switch:?} {on}")),
        Do::Decommission { server } => global("decommission", format!("{server:.255}")),
        Do::Recommission { server } => global("recommission", format!("{server:.255}")),
        Do::SetCompactions { server, on } => {
            global("compaction_switch", format!("{:.255} {on}", server.as_deref().unwrap_or("all")))
        }
        Do::ClearSlowLog { server } => global("clear_slowlog", format!("{:.255}", server.as_deref().unwrap_or("all"))),
        Do::AbandonWalTail { log } => global("abandon_wal_tail", log.to_string()),

        Do::Grant { grant, .. } => granting("grant", grant),
        Do::Revoke(grant) => granting("revoke", grant),
        Do::CreateToken(token) => {
            global("create_token", format!("{} for {} in {:?}", token.name, token.identity.user, token.identity.groups))
        }
        Do::RevokeToken { name } => global("revoke_token", format!("{name:.255}")),
        Do::SetUserEnabled { user, enabled: true } => global("enable_user", format!("{user:.255}")),
        Do::SetUserEnabled { user, enabled: false } => global("disable_user", format!("{user:.255}")),
        Do::SetQuota { subject, measure, rate } => global("set_quota", format!("{subject}: {measure:?} {rate:?}")),

        Do::AddPeer(peer) => global("add_peer", format!("{} at {:.256}", peer.id, peer.config.cluster_key)),
        Do::UpdatePeer { id, .. } => global("update_peer_config", format!("{id:.255}")),
        Do::SetPeerEnabled { id, enabled: true } => global("enable_peer", format!("{id:.255}")),
        Do::SetPeerEnabled { id, enabled: false } => global("disable_peer", format!("{id:.255}")),
        Do::RemovePeer { id } => global("remove_peer", format!("{id:.255}")),
        // It acts on the peers with the cluster's credentials.
        Do::EnableTableReplication { table } => global("enable_table_replication", table.to_string()),

        Do::Drain { log } => rule("drain", log.to_string(), None),
        Do::ReportExit { log } => rule("report_exit", log.to_string(), None),
    }
}

/// Whether the caller should find the policy changed as soon as it has the answer.
pub fn changes_policy(command: &AdminCommand) -> bool {
    use AdminCommand as Do;
    matches!(
        command,
        Do::Grant { .. }
            | Do::Revoke(_)
            | Do::CreateToken(_)
            | Do::RevokeToken { .. }
            | Do::SetUserEnabled { .. }
            | Do::SetQuota { .. }
    )
}
