//! Schemas, namespaces, snapshots and commands.

use staffa_model::{
    AdminCommand, Error, Namespace, Printable, Result, SchemaChange, SnapshotInfo, TableInfo, TableSchema, TableState,
};

use super::region::parse_id;
use crate::wire::schema_change::Kind;
use crate::wire::{self, each, known, not_in_api, parse_nonce, required};

/// The request of a call that changes something.
pub trait CommandRequest {
    /// The command and its nonce.
    fn parse(self) -> Result<(AdminCommand, Option<u128>)>;
}

macro_rules! command_requests {
    ($($message:ident { $($field:ident),* } => $command:expr;)*) => {$(
        impl CommandRequest for wire::$message {
            fn parse(self) -> Result<(AdminCommand, Option<u128>)> {
                let Self { $($field,)* nonce } = self;
                Ok(($command, parse_nonce(&nonce)?))
            }
        }
    )*};
}

command_requests! {
    CreateTableRequest { schema, split_keys } =>
        AdminCommand::CreateTable { schema: required(schema, "the schema")?.try_into()?, split_keys };
    AlterTableRequest { table, changes } => AdminCommand::AlterTable { table: table.parse()?, changes: each(changes)? };
    DisableTableRequest { table } => AdminCommand::DisableTable { table: table.parse()? };
    EnableTableRequest { table } => AdminCommand::EnableTable { table: table.parse()? };
    TruncateTableRequest { table, preserve_splits } =>
        AdminCommand::TruncateTable { table: table.parse()?, preserve_splits };
    TruncateRegionRequest { table, region_id } =>
        AdminCommand::TruncateRegion { table: table.parse()?, region: parse_id(&region_id)? };
    DropTableRequest { table } => AdminCommand::DropTable { table: table.parse()? };
    FlushTableRequest { table, region_id } => match region_id {
        Some(id) => AdminCommand::FlushRegion { table: table.parse()?, region: parse_id(&id)? },
        None => AdminCommand::Flush { table: table.parse()? },
    };
    CompactTableRequest { table, family, major, wait, region_id } => match region_id {
        Some(id) => AdminCommand::CompactRegion { table: table.parse()?, region: parse_id(&id)?, family, major, wait },
        None => AdminCommand::Compact { table: table.parse()?, family, major, wait },
    };
    CreateNamespaceRequest { namespace } =>
        AdminCommand::CreateNamespace(required(namespace, "the namespace")?.try_into()?);
    AlterNamespaceRequest { namespace, set, unset } => AdminCommand::AlterNamespace { name: namespace, set, unset };
    DropNamespaceRequest { namespace } => AdminCommand::DropNamespace { name: namespace };
    SplitRegionsRequest { table, region_id, key } =>
        AdminCommand::Split { table: table.parse()?, region: region_id.as_deref().map(parse_id).transpose()?, key };
    MergeRegionsRequest { region_ids } =>
        AdminCommand::Merge { regions: region_ids.iter().map(|id| parse_id(id)).collect::<Result<_>>()? };
    MoveRegionRequest { region_id, server_address } =>
        AdminCommand::Move { region: parse_id(&region_id)?, server: server_address };
    BalanceRegionsRequest {} => AdminCommand::Balance;
    SetSwitchRequest { switch, on } =>
        AdminCommand::SetSwitch { switch: known::<wire::Switch>(switch, "Switch")?.try_into()?, on };
    DecommissionServerRequest { server_address } => AdminCommand::Decommission { server: server_address };
    RecommissionServerRequest { server_address } => AdminCommand::Recommission { server: server_address };
    SetCompactionsRequest { server_address, on } => AdminCommand::SetCompactions { server: server_address, on };
    ClearSlowLogRequest { server_address } => AdminCommand::ClearSlowLog { server: server_address };
    DrainServerRequest { server_id } => AdminCommand::Drain { log: parse_id(&server_id)? };
    ReportServerExitRequest { server_id } => AdminCommand::ReportExit { log: parse_id(&server_id)? };
    AbandonWalTailRequest { server_id } => AdminCommand::AbandonWalTail { log: parse_id(&server_id)? };
    CreateSnapshotRequest { table, snapshot, ttl_seconds, with_history } => match (with_history, ttl_seconds) {
        (false, _) => AdminCommand::snapshot(table.parse()?, snapshot.parse()?, ttl_seconds),
        (true, 0) => AdminCommand::SnapshotWithHistory { table: table.parse()?, name: snapshot.parse()? },
        (true, _) => return Err(Error::invalid("a snapshot that keeps a history cannot have a TTL")),
    };
    CloneTableRequest { source, table, at_ms } =>
        AdminCommand::CloneTable { source: source.parse()?, table: table.parse()?, at_ms };
    CloneSnapshotRequest { snapshot, table } =>
        AdminCommand::CloneSnapshot { name: snapshot.parse()?, table: table.parse()? };
    RestoreSnapshotRequest { snapshot } => AdminCommand::RestoreSnapshot { name: snapshot.parse()? };
    DeleteSnapshotRequest { snapshot } => AdminCommand::DeleteSnapshot { name: snapshot.parse()? };
    BeginSnapshotImportRequest { snapshot, table } =>
        AdminCommand::BeginSnapshotImport { name: snapshot.parse()?, table: table.parse()? };
    FinishSnapshotImportRequest { snapshot } => AdminCommand::FinishSnapshotImport { name: snapshot.parse()? };
    GrantRightsRequest { grant, replace } =>
        AdminCommand::Grant { grant: required(grant, "the grant")?.try_into()?, replace };
    RevokeRightsRequest { grant } => AdminCommand::Revoke(required(grant, "the grant")?.try_into()?);
    CreateTokenRequest { token, sha256 } =>
        AdminCommand::CreateToken(required(token, "the token")?.with_digest(sha256[..].try_into()?)?);
    RevokeTokenRequest { name } => AdminCommand::RevokeToken { name };
    SetUserEnabledRequest { user, enabled } => AdminCommand::SetUserEnabled { user, enabled };
    SetQuotaRequest { quota } => required(quota, "the quota")?.into_command()?;
    AddPeerRequest { peer } => AdminCommand::AddPeer(required(peer, "the peer")?.try_into()?);
    UpdatePeerRequest { id, config } =>
        AdminCommand::UpdatePeer { id, config: required(config, "the peer's config")?.try_into()? };
    SetPeerEnabledRequest { id, enabled } => AdminCommand::SetPeerEnabled { id, enabled };
    RemovePeerRequest { id } => AdminCommand::RemovePeer { id };
    EnableTableReplicationRequest { table } => AdminCommand::EnableTableReplication { table: table.parse()? };
}

impl From<&TableSchema> for wire::TableSchema {
    fn from(schema: &TableSchema) -> Self {
        let families = schema.families().iter();
        let families =
            families.map(|family| wire::Family { name: family.name().clone(), settings: family.settings().clone() });
        Self { name: schema.name().to_string(), families: families.collect(), settings: schema.settings().clone() }
    }
}

impl TryFrom<wire::TableSchema> for TableSchema {
    type Error = Error;

    /// Family ids are the servers' own affair and do not travel, so they are given afresh.
    fn try_from(wire: wire::TableSchema) -> Result<Self> {
        let mut schema = Self::new(wire.name.parse()?);
        schema.apply(&SchemaChange::SetTable { settings: wire.settings })?;
        for wire::Family { name, settings } in wire.families {
            if schema.families().iter().any(|family| *family.name() == name) {
                return Err(Error::invalid(format!("the family '{}' is given twice", Printable(&name))));
            }
            schema.apply(&SchemaChange::SetFamily { name, settings })?;
        }
        Ok(schema)
    }
}

impl TryFrom<SchemaChange> for wire::SchemaChange {
    type Error = Error;

    fn try_from(change: SchemaChange) -> Result<Self> {
        let kind = match change {
            SchemaChange::SetFamily { name, settings } => Kind::SetFamily(wire::Family { name, settings }),
            SchemaChange::AddFamily { name, settings } => Kind::AddFamily(wire::Family { name, settings }),
            SchemaChange::ReplaceFamily { name, settings } => Kind::ReplaceFamily(wire::Family { name, settings }),
            SchemaChange::DeleteFamily { name } => Kind::DeleteFamily(name),
            SchemaChange::SetTable { settings } => Kind::SetTable(wire::SetTableSettings { settings }),
            SchemaChange::UnsetTable { names } => Kind::UnsetTable(wire::UnsetTableSettings { names }),
            _ => return Err(not_in_api("change of schema")),
        };
        Ok(Self { kind: Some(kind) })
    }
}

impl TryFrom<wire::SchemaChange> for SchemaChange {
    type Error = Error;

    fn try_from(change: wire::SchemaChange) -> Result<Self> {
        Ok(match required(change.kind, "the change's kind")? {
            Kind::SetFamily(wire::Family { name, settings }) => Self::SetFamily { name, settings },
            Kind::AddFamily(wire::Family { name, settings }) => Self::AddFamily { name, settings },
            Kind::ReplaceFamily(wire::Family { name, settings }) => Self::ReplaceFamily { name, settings },
            Kind::DeleteFamily(name) => Self::DeleteFamily { name },
            Kind::SetTable(wire::SetTableSettings { settings }) => Self::SetTable { settings },
            Kind::UnsetTable(wire::UnsetTableSettings { names }) => Self::UnsetTable { names },
        })
    }
}

impl From<TableInfo> for wire::Table {
    fn from(table: TableInfo) -> Self {
        let state = match table.state {
            TableState::Enabled => wire::TableState::Enabled,
            TableState::Disabling => wire::TableState::Disabling,
            TableState::Disabled => wire::TableState::Disabled,
            TableState::Enabling => wire::TableState::Enabling,
        };
        let schema = Some((&table.schema).into());
        Self { id: table.id.to_string(), schema, schema_version: table.schema_version, state: state.into() }
    }
}

impl TryFrom<wire::Table> for TableInfo {
    type Error = Error;

    fn try_from(table: wire::Table) -> Result<Self> {
        let state = match known(table.state, "TableState")? {
            wire::TableState::Unspecified => return required(None, "the table's state"),
            wire::TableState::Enabled => TableState::Enabled,
            wire::TableState::Disabling => TableState::Disabling,
            wire::TableState::Disabled => TableState::Disabled,
            wire::TableState::Enabling => TableState::Enabling,
        };
        let schema = required(table.schema, "the schema")?.try_into()?;
        Ok(Self::new(parse_id(&table.id)?, schema, table.schema_version, state))
    }
}

impl From<Namespace> for wire::Namespace {
    fn from(namespace: Namespace) -> Self {
        Self { name: namespace.name, properties: namespace.properties }
    }
}

impl TryFrom<wire::Namespace> for Namespace {
    type Error = Error;

    fn try_from(namespace: wire::Namespace) -> Result<Self> {
        Self::new(namespace.name, namespace.properties)
    }
}

impl From<SnapshotInfo> for wire::Snapshot {
    fn from(SnapshotInfo { name, id, table, created_ms, bytes, is_importing, ttl_seconds, .. }: SnapshotInfo) -> Self {
        let [name, id, table] = [name.to_string(), id.to_string(), table.to_string()];
        Self { name, id, table, created_ms, bytes, importing: is_importing, ttl_seconds }
    }
}

impl TryFrom<wire::Snapshot> for SnapshotInfo {
    type Error = Error;

    fn try_from(wire: wire::Snapshot) -> Result<Self> {
        let mut snapshot = Self::new(wire.name.parse()?, parse_id(&wire.id)?, wire.table.parse()?, wire.created_ms);
        (snapshot.bytes, snapshot.is_importing, snapshot.ttl_seconds) = (wire.bytes, wire.importing, wire.ttl_seconds);
        Ok(snapshot)
    }
}
