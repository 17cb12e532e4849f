//! HBase's system tables, as read-only views. Their rows are made when they are read.

mod listings;
mod meta;
mod scan;

use staffa_hbase::Backend;
use staffa_hbase::names::{META, NAMESPACES, NamedRegion, VIEWS};
use staffa_model::{
    Cell, CellKind, ErrorKind, Get, Result, Row, RowBuilder, Scan, TableId, TableInfo, TableName, TableSchema,
    TableState,
};

pub use self::meta::{regions, tables};
pub use self::scan::ViewScan;
use crate::Request;

pub fn writable(region: NamedRegion) -> crate::Result<TableName> {
    if region.is_view() {
        let problem = format!("{} is a view, which takes only single gets and scans", region.table);
        return Err(ErrorKind::ReadOnly.error(problem).into());
    }
    Ok(region.table)
}

pub async fn get(backend: &Backend, request: &Request<'_>, view: TableName, get: &Get) -> Result<Row> {
    let mut scan = Scan::all();
    scan.select = get.select.clone();
    let mut view = ViewScan::new(view, scan, (get.row.clone(), true), (get.row.clone(), true));
    Ok(view.next(backend, request, usize::MAX).await?.pop().unwrap_or_default())
}

/// Each view as a table, in order of name.
pub fn descriptions() -> Result<Vec<TableInfo>> {
    let describe = |name: &str| {
        let families: &[&str] = match name {
            META => &["info", "table"],
            NAMESPACES => &["info"],
            _ => &["q", "u"],
        };
        let schema = TableSchema::new(name.parse()?);
        let schema = families.iter().try_fold(schema, |schema, &family| schema.with_family(family, &[]))?;
        Ok(TableInfo::new(TableId(1), schema, 1, TableState::Enabled))
    };
    VIEWS.into_iter().map(describe).collect()
}

/// `columns` must be in order.
fn row_of(key: &[u8], timestamp: i64, family: &[u8], columns: &[(&str, &[u8])]) -> Row {
    let mut row = RowBuilder::new(key);
    for (qualifier, value) in columns {
        row.push(Cell { family, qualifier: qualifier.as_bytes(), timestamp, kind: CellKind::Put, ttl_ms: None, value });
    }
    row.finish()
}
