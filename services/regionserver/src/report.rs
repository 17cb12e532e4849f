//! What the server tells the console.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_model::report::{Inquiry, KEPT_KEY_BYTES, ServerReport, SlowRequest};
use staffa_model::{Error, ErrorKind, TableId, TableName};

use crate::RegionServer;

/// Longer than a scan's page takes by design.
const SLOW: Duration = Duration::from_secs(1);
const KEPT_SLOW_REQUESTS: usize = 50;

#[derive(Default)]
pub struct SlowRequests(Mutex<VecDeque<SlowRequest>>);

/// The last request that failed on a damaged or missing object.
pub type LastDamage = Mutex<Option<SlowRequest>>;

/// Whether a request's end is worth [`RegionServer::note_request`].
#[inline]
pub fn is_noteworthy(took: Duration, failure: Option<&Error>) -> bool {
    took >= SLOW || failure.is_some_and(is_damage)
}

fn is_damage(failure: &Error) -> bool {
    failure.kind() == ErrorKind::Corrupt
}

impl SlowRequests {
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

impl RegionServer {
    #[cold]
    pub(crate) fn note_request(
        &self,
        operation: &str,
        table: &TableName,
        row: &[u8],
        took: Duration,
        failure: Option<&Error>,
    ) {
        let request = SlowRequest {
            ended_ms: self.bucket.env().now_ms(),
            seconds: took.as_secs_f64(),
            operation: operation.into(),
            table: table.to_string(),
            row: Bytes::copy_from_slice(&row[..row.len().min(KEPT_KEY_BYTES)]),
            failure: failure.map(Error::to_string),
        };
        if failure.is_some_and(is_damage) {
            *self.last_damage.lock() = Some(request.clone());
        }
        if took >= SLOW {
            let mut kept = self.slow_requests.0.lock();
            if kept.len() == KEPT_SLOW_REQUESTS {
                kept.pop_front();
            }
            kept.push_back(request);
        }
    }

    pub(crate) fn make_report(&self, inquiry: &Inquiry) -> ServerReport {
        let (families, heat) = match (inquiry.table.map(TableId), inquiry.heat_step_ms) {
            (Some(table), Some(step_ms)) => (Vec::new(), self.engine.heat(table, step_ms)),
            (Some(table), None) => (self.engine.family_uses(table), Vec::new()),
            (None, _) => Default::default(),
        };
        ServerReport {
            families,
            heat,
            storage: self.engine.report(),
            bucket: self.bucket.traffic(),
            slow_requests: self.slow_requests.0.lock().iter().cloned().collect(),
            last_damage: self.last_damage.lock().clone(),
            started_ms: self.started_ms,
            queued_compactions: self.scheduler.queued_compactions() as u64,
        }
    }
}
