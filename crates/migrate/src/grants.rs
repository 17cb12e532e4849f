//! The source's grants, from the table in which HBase keeps them.
//!
//! A row is a table, `@` and a namespace, or that table's own name for everything. A cell's qualifier is
//! `USER[,FAMILY[,QUALIFIER]]`, and its value the letters of the rights.

use std::collections::BTreeSet;

use staffa_client::AdminClient;
use staffa_hbase::wire;
use staffa_model::{Error, Grant, KeyRange, Printable, Result, Scope, TableName};

use crate::source::Source;

pub const TABLE: &str = "hbase:acl";

/// Where authentication is off, only the cluster's secret may make a grant.
pub async fn can_be_made(target: &AdminClient) -> Result<bool> {
    target.who_am_i().await.map(|caller| caller.is_enforced || caller.is_superuser)
}

/// Those that bear on `tables`, and a sentence for each that Staffa cannot have.
pub async fn read(source: &Source, tables: &BTreeSet<&TableName>) -> Result<(Vec<Grant>, Vec<String>)> {
    let (acl, mut keys, mut grants, mut left_out) = (TABLE.parse()?, KeyRange::all(), Vec::new(), Vec::new());
    let reader = source.reader(&acl);
    loop {
        let page = reader.page(&keys).await?;
        let newest = page.rows.iter().flat_map(|row| row.cells.chunk_by(|one, other| one.qualifier == other.qualifier));
        for cell in newest.map(|versions| &versions[0]).filter(|cell| bears_on(&cell.row, tables)) {
            match parse(cell) {
                Ok(grant) => grants.push(grant),
                Err(error) => {
                    let (whom, what) = (Printable(&cell.qualifier), Printable(&cell.row));
                    left_out.push(format!("the grant to '{whom:.128}' on {what:.128} is left out: {error}"));
                }
            }
        }
        if page.keys.stop.is_empty() {
            return Ok((grants, left_out));
        }
        keys.start = page.keys.stop;
    }
}

fn bears_on(row: &[u8], tables: &BTreeSet<&TableName>) -> bool {
    let is_named = |table: &&TableName| {
        row == table.as_str().as_bytes() || row.strip_prefix(b"@") == Some(table.namespace().as_bytes())
    };
    row == TABLE.as_bytes() || tables.iter().any(is_named)
}

fn parse(cell: &wire::Cell) -> Result<Grant> {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Error::invalid("it is not UTF-8"));
    let (on, mut parts) = (text(&cell.row)?, text(&cell.qualifier)?.split(','));
    let (principal, family) = (parts.next().unwrap_or_default(), parts.next().map(|name| name.to_owned().into()));
    let scope = match on.strip_prefix('@') {
        _ if parts.next().is_some() => return Err(Error::invalid("Staffa has no rights on single columns")),
        _ if on == TABLE => Scope::of(None, None, family)?,
        Some(namespace) => Scope::of(Some(namespace.into()), None, family)?,
        None => Scope::of(None, Some(on.parse()?), family)?,
    };
    Grant::new(principal, scope, text(&cell.value)?.parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_keeps_its_scope_and_one_on_a_column_is_never_widened() {
        let read = |row: &'static str, qualifier: &'static str| {
            let cell =
                wire::Cell { row: row.into(), qualifier: qualifier.into(), value: "RW".into(), ..Default::default() };
            parse(&cell).map(|grant| format!("{} {} {}", grant.principal, grant.rights, grant.scope))
        };
        assert_eq!(read("hbase:acl", "@ops").unwrap(), "@ops RW everything");
        assert_eq!(read("@ns", "etl").unwrap(), "etl RW namespace ns");
        assert_eq!(read("ns:t", "etl,f").unwrap(), "etl RW family 'f' of table ns:t");
        assert!(read("ns:t", "etl,f,q").is_err() && read("hbase:acl", "etl,f").is_err());
    }
}
