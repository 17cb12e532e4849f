//! A database that keeps nothing, so that one input cannot change what the next does. It checks requests as a real one would.

use async_trait::async_trait;
use staffa_api::{Admin, AdminRequest, AdminResponse, Call, Locator, Tables};
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, Cell, CellKind, ChangePage, ChangeRead, Condition, CountPage, Filter, Get,
    KeyRange, Limits, Located, MultiRowMutation, Mutation, Namespace, Operation, Outcome, RegionId, RegionInfo,
    RegionLocation, Result, Row, RowBuilder, RowTarget, Scan, ScanPage, ScanPosition, TableId, TableInfo, TableName,
    TableSchema, TableState,
};

use crate::run_filter;

pub struct Canned;

pub fn row() -> Row {
    let mut row = RowBuilder::new(b"row");
    for (family, qualifier, value) in
        [("f", "", &b"text"[..]), ("f", "q", &7_i64.to_be_bytes()), ("g", "q", b"\xFF<&\"")]
    {
        row.push(Cell {
            family: family.as_bytes(),
            qualifier: qualifier.as_bytes(),
            timestamp: 5,
            kind: CellKind::Put,
            ttl_ms: None,
            value,
        });
    }
    row.finish()
}

fn region(table: &TableName) -> RegionLocation {
    let region = RegionInfo { id: RegionId(3), table: table.clone(), table_id: TableId(2), range: KeyRange::all() };
    RegionLocation { region, server: None }
}

fn check_filter(filter: Option<&Filter>) -> Result<()> {
    filter.map_or(Ok(()), |filter| run_filter(filter, false))
}

#[async_trait]
impl Tables for Canned {
    async fn get(&self, _: &Call, table: &TableName, get: &Get) -> Result<Row> {
        get.check().and(check_filter(get.select.filter.as_ref()))?;
        Ok(if table.is_system() { Row::default() } else { row() })
    }

    async fn mutate(&self, _: &Call, _: &TableName, mutation: &Mutation) -> Result<Outcome> {
        if let Some(Condition::Matches { filter, .. }) = mutation.condition.as_deref() {
            check_filter(Some(filter))?;
        }
        mutation.check(&Limits::default()).map(|()| Outcome::new(true, row()))
    }

    async fn mutate_rows(&self, _: &Call, _: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        rows.check(&Limits::default()).map(|()| true)
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let mut outcomes = Vec::new();
        for item in items {
            outcomes.push(match item {
                Operation::Get(get) => self.get(call, table, get).await.map(|row| Outcome::new(true, row)),
                Operation::Mutate(mutation) => self.mutate(call, table, mutation).await,
                _ => unreachable!("no protocol makes another kind"),
            });
        }
        Ok(outcomes)
    }

    async fn bulk_load(&self, _: &Call, _: &TableName, _: &BulkLoadPart) -> Result<BulkLoadProgress> {
        Ok(BulkLoadProgress::Taken { stop: Default::default() })
    }

    async fn changes(&self, _: &Call, _: &TableName, _: &ChangeRead) -> Result<ChangePage> {
        Ok(ChangePage::default())
    }

    async fn scan(&self, _: &Call, table: &TableName, scan: &Scan, _: Option<&ScanPosition>) -> Result<ScanPage> {
        scan.check().and(check_filter(scan.select.filter.as_ref()))?;
        let mut page = ScanPage::default();
        page.rows.extend((!table.is_system()).then(row));
        Ok(page)
    }

    async fn count(&self, _: &Call, _: &TableName, scan: &Scan, _: Option<&ScanPosition>) -> Result<CountPage> {
        scan.check().map(|()| CountPage::default())
    }
}

#[async_trait]
impl Locator for Canned {
    async fn locate(&self, _: &Call, table: &TableName, _: RowTarget<'_>, _: u32) -> Result<Located> {
        Ok(region(table).into())
    }
}

#[async_trait]
impl Admin for Canned {
    async fn send(&self, _: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        let describe = |table: TableName| {
            let schema = TableSchema::new(table).with_family("f", &[])?.with_family("g", &[])?;
            Result::<_>::Ok(TableInfo::new(TableId(2), schema, 1, TableState::Enabled))
        };
        Ok(match request {
            AdminRequest::ListNamespaces => {
                AdminResponse::Namespaces(vec![Namespace::new("default", Default::default())?])
            }
            AdminRequest::ListTables { .. } => AdminResponse::Tables(vec![describe("t".parse()?)?]),
            AdminRequest::DescribeTable { table } => AdminResponse::Table(describe(table.clone())?),
            AdminRequest::ListRegions { table } => AdminResponse::Regions(vec![region(table)]),
            AdminRequest::ClusterStatus => AdminResponse::ClusterStatus(Box::default()),
            AdminRequest::WhoAmI => AdminResponse::Recognition(Default::default()),
            // For a query, that is an error.
            _ => AdminResponse::Done,
        })
    }
}
