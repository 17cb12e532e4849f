//! A frozen or cut-off server neither answers nor fails, so a call that waits long asks whether its region has moved.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use staffa_api::{Call, Locator};
use staffa_model::{Error, ErrorKind, Located, Result, RowTarget, TableName};
use tokio::time::{Instant, sleep, timeout};

use super::cache::Route;

const SUSPECT_AFTER: Duration = Duration::from_secs(1);
const CHECK_PERIOD: Duration = Duration::from_millis(250);
const LOOK_UP_PATIENCE: Duration = Duration::from_secs(2);
/// A look-up also fetches this many neighbours, so a table's regions are learnt in few.
const PREFETCHED_REGIONS: u32 = 32;

/// Looks a region up, and gives up early enough to ask again, since meta's server may be the silent one.
pub(super) async fn locate(
    locator: &dyn Locator,
    call: &Call,
    table: &TableName,
    target: RowTarget<'_>,
) -> Result<Located> {
    let brief = call.cut_to(LOOK_UP_PATIENCE);
    locator.locate(&brief, table, target, PREFETCHED_REGIONS).await.map_err(|error| match error.kind() {
        ErrorKind::DeadlineExceeded if brief.deadline < call.deadline => {
            ErrorKind::Unavailable.error(format!("cannot look up a region of {table}: {error}"))
        }
        _ => error,
    })
}

/// Runs `attempt`, or drops it once the region has left the route's server. Nonces make that safe for a write.
pub(super) async fn unless_moved<T>(
    locator: Option<&dyn Locator>,
    call: &Call,
    table: &TableName,
    route: &Route,
    attempt: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut attempt = pin!(attempt);
    let Some(locator) = locator else { return attempt.await };
    if let Ok(answer) = timeout(SUSPECT_AFTER, &mut attempt).await {
        return answer;
    }
    tokio::select! {
        biased;
        answer = attempt => answer,
        error = Box::pin(moved(locator, call, table, route)) => Err(error),
    }
}

async fn moved(locator: &dyn Locator, call: &Call, table: &TableName, route: &Route) -> Error {
    while !route.has_moved.load(Relaxed) {
        if claim_check(route)
            && let Ok(now) =
                locator.locate(&call.another(SUSPECT_AFTER), table, RowTarget::At(&route.range.start), 0).await
            && now.location.server.is_none_or(|server| server.address != route.address)
        {
            route.has_moved.store(true, Relaxed);
            break;
        }
        sleep(CHECK_PERIOD).await;
    }
    ErrorKind::Unavailable.error(format!("{} did not answer, and no longer has the region", route.address))
}

fn claim_check(route: &Route) -> bool {
    let mut last = route.last_checked.lock();
    let is_due = last.is_none_or(|last| last.elapsed() >= CHECK_PERIOD);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}
