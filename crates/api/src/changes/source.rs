//! Gets one page of a change stream from whoever has it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use staffa_model::{ChangePage, ChangeRead, ErrorKind, PageStart, Result, TableName};
use tokio::time::sleep;

use crate::{Admin, AdminExt, Call, Tables};

const DISABLED_PAUSE: Duration = Duration::from_millis(100);

/// Where a [`ChangeCursor`](crate::ChangeCursor) gets its pages.
#[async_trait]
pub trait ChangePages: Send + Sync {
    async fn page(&self, read: &ChangeRead) -> Result<ChangePage>;
}

/// A table's history, as one caller may read it.
pub struct ChangeSource {
    pub tables: Arc<dyn Tables>,
    /// For when the table has been dropped.
    pub admin: Arc<dyn Admin>,
    pub table: TableName,
    /// Each page is a call of the same caller's.
    pub opener: Call,
    /// For each page, retries included.
    pub timeout: Duration,
}

#[async_trait]
impl ChangePages for ChangeSource {
    /// It waits out a quota, and a table that is disabled, as one is for a moment while it is truncated.
    async fn page(&self, read: &ChangeRead) -> Result<ChangePage> {
        let call = self.opener.another(self.timeout + read.wait);
        loop {
            let error = match self.tables.changes(&call, &self.table, read).await {
                Err(error) => error,
                page => return page,
            };
            let has_begun = matches!(read.from, PageStart::At(_));
            let pause = match error.kind() {
                ErrorKind::TableDisabled if has_begun => Some(DISABLED_PAUSE),
                ErrorKind::TableNotFound | ErrorKind::OutsideHistory if has_begun => {
                    return match self.admin.read_dropped_changes(&call, &self.table, read).await {
                        Err(none) if matches!(none.kind(), ErrorKind::SnapshotNotFound | ErrorKind::AccessDenied) => {
                            Err(error)
                        }
                        page => page,
                    };
                }
                _ => error.retry_after(),
            };
            match pause.filter(|&pause| pause < call.time_left()) {
                Some(pause) => sleep(pause).await,
                None => return Err(error),
            }
        }
    }
}
