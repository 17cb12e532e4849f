//! Finds tables.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_hbase::names;
use staffa_model::{ErrorKind, Result, TableInfo, TableName, TableState};

use super::calls::Name;
use crate::exchange::Exchange;

pub async fn find(exchange: &Exchange<'_>, table: &TableName) -> Result<Option<TableInfo>> {
    match exchange.admin().describe_table(table).await {
        Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Each of those named, once. As in HBase, naming none gives all.
pub async fn existing(exchange: &Exchange<'_>, names: Vec<Name>) -> Result<Vec<TableInfo>> {
    if names.is_empty() {
        return exchange.admin().list_tables(None).await;
    }
    let (mut tables, mut seen) = (Vec::new(), BTreeSet::new());
    for name in names {
        let name = name.parse()?;
        if seen.insert(name.clone()) {
            tables.extend(find(exchange, &name).await?);
        }
    }
    Ok(tables)
}

pub async fn list(
    exchange: &Exchange<'_>,
    namespace: Option<String>,
    pattern: Option<String>,
    with_system: bool,
) -> Result<Vec<TableInfo>> {
    let mut tables = exchange.admin().list_tables(namespace.as_deref()).await?;
    if with_system {
        tables.extend(exchange.admin().list_tables(Some(TableName::SYSTEM_NAMESPACE)).await?);
        tables.sort_by(|first, second| first.schema.name().cmp(second.schema.name()));
    }
    match pattern {
        Some(pattern) => names::matching(tables, &pattern),
        None => Ok(tables),
    }
}

/// Whether every region is served, and one starts at each of the keys.
pub async fn is_available(exchange: &Exchange<'_>, table: &TableName, split_keys: Vec<Bytes>) -> Result<bool> {
    if find(exchange, table).await?.is_none_or(|table| table.state != TableState::Enabled) {
        return Ok(false);
    }
    let regions = exchange.admin().list_regions(table).await?;
    let starts_region = |key: &Bytes| regions.binary_search_by_key(&key, |at| &at.region.range.start).is_ok();
    Ok(regions.iter().all(|at| at.server.is_some()) && split_keys.iter().all(starts_region))
}
