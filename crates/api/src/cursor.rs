//! A scan between two of its pages.

use std::sync::Arc;
use std::time::Duration;

use staffa_model::{Result, Scan, ScanPosition, TableName};
use tokio::runtime::Handle;

use crate::call::Call;
use crate::tables::Tables;

const CLOSE_TIME: Duration = Duration::from_secs(2);

/// A scan and how far it has come. Dropping it before the end releases the scan's read point on the region server.
pub struct ScanCursor {
    pub table: TableName,
    pub scan: Scan,
    position: Option<ScanPosition>,
    has_ended: bool,
    tables: Arc<dyn Tables>,
    opener: Call,
}

impl ScanCursor {
    /// `tables` is where the pages come from, and `opener` says for whom.
    pub fn new(tables: Arc<dyn Tables>, opener: &Call, table: TableName, scan: Scan) -> Self {
        Self { table, scan, position: None, has_ended: false, tables, opener: opener.clone() }
    }

    /// None before the first page, and after the last.
    pub fn position(&self) -> Option<&ScanPosition> {
        self.position.as_ref()
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Reads the next page for a caller who cannot resume. Once the scan has begun, a quota delays it and does not end it.
    pub async fn outwait_quota<T, F: Future<Output = Result<T>>>(
        &self,
        call: &Call,
        read: impl Fn() -> F,
    ) -> Result<T> {
        loop {
            let page = read().await;
            match page.as_ref().err().and_then(|error| error.retry_after()) {
                Some(wait) if self.position.is_some() && wait < call.time_left() => tokio::time::sleep(wait).await,
                _ => return page,
            }
        }
    }

    /// Takes a page's `next`.
    pub fn advance(&mut self, next: Option<ScanPosition>) {
        (self.has_ended, self.position) = (next.is_none(), next);
    }
}

impl Drop for ScanCursor {
    fn drop(&mut self) {
        let open = self.position.take().filter(|position| position.scanner != 0);
        let Some((position, runtime)) = open.zip(Handle::try_current().ok()) else { return };
        let (tables, table, call) = (self.tables.clone(), self.table.clone(), self.opener.another(CLOSE_TIME));
        let mut scan = Scan::all();
        scan.reversed = self.scan.reversed;
        runtime.spawn(async move {
            let _or_it_expires =
                tables.scan(&call, &table, &scan, Some(&ScanPosition { close: true, ..position })).await;
        });
    }
}
