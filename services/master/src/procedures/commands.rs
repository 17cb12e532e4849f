//! Checks a command against the catalog, and gives the one write that accepts it.

use bytes::Bytes;
use staffa_model::{AdminCommand, Error, ErrorKind, Result, TableId, TableInfo, TableName, TableState};

use super::checks::{check_can_create, check_enabled, check_not_system};
use super::{namespaces, peers, policy, snapshots};
use crate::catalog::{Catalog, Change, Procedure, Step};

/// The table whose lock a command needs.
pub fn table_of(command: &AdminCommand) -> Option<&TableName> {
    match command {
        AdminCommand::CreateTable { schema, .. } => Some(schema.name()),
        AdminCommand::AlterTable { table, .. }
        | AdminCommand::DisableTable { table }
        | AdminCommand::EnableTable { table }
        | AdminCommand::TruncateTable { table, .. }
        | AdminCommand::Snapshot { table, .. }
        | AdminCommand::ExpiringSnapshot { table, .. }
        | AdminCommand::SnapshotWithHistory { table, .. }
        | AdminCommand::CloneSnapshot { table, .. }
        | AdminCommand::CloneTable { table, .. }
        | AdminCommand::DropTable { table } => Some(table),
        _ => None,
    }
}

pub fn accept(catalog: &Catalog, command: &AdminCommand) -> Result<Vec<Change>> {
    match (command, table_of(command)) {
        (AdminCommand::BeginSnapshotImport { name, table }, _) => snapshots::begin_import(catalog, name, table),
        (_, Some(name)) => {
            check_not_system(name)?;
            let (mut changes, procedure) = accept_for_table(catalog, name, command)?;
            changes.push(Change::Procedure(name.clone(), procedure));
            Ok(changes)
        }
        (_, None) => match peers::accept(catalog, command)? {
            Some(changes) => Ok(changes),
            None => Ok(vec![accept_for_cluster(catalog, command)?]),
        },
    }
}

fn accept_for_table(catalog: &Catalog, name: &TableName, command: &AdminCommand) -> Result<(Vec<Change>, Procedure)> {
    if let AdminCommand::CreateTable { schema, split_keys } = command {
        check_can_create(catalog, name)?;
        schema.check()?;
        // Copies, so that the catalog does not keep the request's buffer alive.
        let splits = AdminCommand::sorted_split_keys(split_keys)?.into_iter().map(|key| Bytes::copy_from_slice(&key));
        let starts: Vec<Bytes> = std::iter::once(Bytes::new()).chain(splits).collect();
        let mut table = TableInfo::new(TableId::default(), schema.clone(), 1, TableState::Enabling);
        table.began_empty = true;
        return Ok((catalog.create_table(table, &starts), Procedure::of(&[Step::CreateManifests, Step::Open])));
    }

    let mut table = catalog.table(name)?.clone();
    let is_disabled = table.state == TableState::Disabled;
    let not_disabled = || ErrorKind::TableNotDisabled.error(format!("table {name} is enabled"));
    let steps: &[Step] = match command {
        AdminCommand::AlterTable { changes, .. } => {
            changes.iter().try_for_each(|change| table.schema.apply(change))?;
            table.schema.check()?;
            table.schema_version += 1;
            &[Step::PushSchema]
        }
        AdminCommand::DisableTable { .. } => {
            check_enabled(&table)?;
            table.state = TableState::Disabling;
            &[Step::Close]
        }
        AdminCommand::EnableTable { .. } if is_disabled => {
            table.state = TableState::Enabling;
            &[Step::Open]
        }
        AdminCommand::EnableTable { .. } => return Err(not_disabled()),
        AdminCommand::TruncateTable { preserve_splits, .. } => {
            table.state = TableState::Disabling;
            let renew = if *preserve_splits { Step::RenewKeepingSplits } else { Step::Renew };
            &[Step::Close, renew, Step::CreateManifests, Step::Retire, Step::Open]
        }
        AdminCommand::DropTable { .. } if is_disabled => {
            let mut procedure = Procedure::of(&[Step::Retire]);
            procedure.retired = catalog.regions(name).map(|location| location.region.id.0).collect();
            let regions = catalog.regions(name).map(|location| Change::NoRegion(location.region.clone()));
            return Ok((regions.chain([Change::NoTable(name.clone())]).collect(), procedure));
        }
        AdminCommand::DropTable { .. } => return Err(not_disabled().context("disable it before dropping it")),
        _ => return Err(unknown()),
    };
    Ok((vec![Change::Table(table)], Procedure::of(steps)))
}

fn accept_for_cluster(catalog: &Catalog, command: &AdminCommand) -> Result<Change> {
    match command {
        AdminCommand::CreateNamespace(namespace) => match catalog.namespace(&namespace.name) {
            Ok(_) => Err(ErrorKind::NamespaceExists.error(format!("namespace {} already exists", namespace.name))),
            Err(_) => namespaces::check(namespace).map(|()| Change::Namespace(namespace.clone())),
        },
        AdminCommand::AlterNamespace { name, set, unset } => {
            let mut namespace = catalog.namespace(name)?.clone();
            namespace.properties.extend(set.clone());
            namespace.properties.retain(|property, _| !unset.contains(property));
            namespaces::check(&namespace).map(|()| Change::Namespace(namespace))
        }
        AdminCommand::SetSwitch { switch, on } => Ok(Change::SwitchedOff(*switch, !on)),
        AdminCommand::Decommission { server } => Ok(Change::Decommissioned(server.clone(), true)),
        AdminCommand::Recommission { server } if catalog.decommissioned.contains(server) => {
            Ok(Change::Decommissioned(server.clone(), false))
        }
        AdminCommand::Recommission { server } => Err(Error::invalid(format!("{server:?} is not decommissioned"))),
        AdminCommand::DeleteSnapshot { name } => catalog.snapshot(name).map(|_| Change::NoSnapshot(name.clone())),
        AdminCommand::DropNamespace { name } => {
            catalog.namespace(name)?;
            if [TableName::DEFAULT_NAMESPACE, TableName::SYSTEM_NAMESPACE].contains(&name.as_str()) {
                return Err(Error::invalid(format!("namespace {name} is built in and cannot be dropped")));
            }
            match catalog.tables.keys().find(|table| table.namespace() == name) {
                Some(table) => Err(ErrorKind::NamespaceNotEmpty.error(format!("namespace {name} still holds {table}"))),
                None => Ok(Change::NoNamespace(name.clone())),
            }
        }
        _ => policy::accept(catalog, command)?.ok_or_else(unknown),
    }
}

fn unknown() -> Error {
    ErrorKind::Unsupported.error("this master does not know that command")
}
