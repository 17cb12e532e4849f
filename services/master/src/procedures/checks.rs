//! Conditions that several commands share.

use staffa_model::{Error, ErrorKind, Result, Switch, TableInfo, TableName, TableState};

use crate::catalog::Catalog;

pub fn check_not_system(table: &TableName) -> Result<()> {
    if table.is_system() {
        return Err(Error::invalid(format!("table {table} is in the system's namespace, which cannot be changed")));
    }
    Ok(())
}

pub fn check_can_create(catalog: &Catalog, table: &TableName) -> Result<()> {
    catalog.namespace(table.namespace())?;
    if catalog.tables.contains_key(table) {
        return Err(ErrorKind::TableExists.error(format!("table {table} already exists")));
    }
    Ok(())
}

pub fn check_enabled(table: &TableInfo) -> Result<()> {
    match table.state {
        TableState::Enabled | TableState::Enabling => Ok(()),
        _ => Err(ErrorKind::TableDisabled.error(format!("table {} is disabled", table.schema.name()))),
    }
}

/// Refuses a split or a merge that the cluster's switch or the table forbids.
pub fn check_switches(catalog: &Catalog, table: &TableName, switch: Switch) -> Result<()> {
    let (schema, name) = (&catalog.table(table)?.schema, switch.name());
    let setting = format!("{}_ENABLED", name.to_uppercase());
    let cause = if catalog.switched_off.contains(&switch) {
        format!("the {name} switch is off")
    } else if schema.settings().get(&setting).is_some_and(|on| on == "false") {
        format!("its {setting} is false")
    } else if switch == Switch::Split && !schema.split_policy().by_size {
        "its split policy forbids it".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("cannot {name} regions of table {table}: {cause}")))
}
