//! Finds the server for each request and tries again when that can help. Clients and gateways share it.

mod admin;
mod batch;
mod cache;
mod locations;
mod retry;
mod silence;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use staffa_api::{Call, Locator, Tables};
use staffa_env::Env;
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, Error, ErrorKind, Get, MultiRowMutation,
    Mutation, Nonce, Operation, Outcome, Result, Row, RowTarget, Scan, ScanPage, ScanPosition, TableName,
};

pub use admin::AdminRouter;
use cache::Route;
use locations::Locations;
use retry::{Retry, leaves_doubt, write_call, write_failure};

enum Servers {
    /// One server that answers for every row.
    Gateway(Arc<Route>),
    Located(Locations),
}

/// Answers for every row, by sending each request to the right server until it succeeds or its deadline is near.
///
/// It does not enforce deadlines, since every [`Tables`] answers by them.
pub struct Router {
    env: Env,
    servers: Servers,
    max_answer_bytes: usize,
}

impl Router {
    /// Routes to region servers, which `locator` finds and `dial` reaches by address.
    pub fn new(
        env: Env,
        locator: Arc<dyn Locator>,
        dial: impl Fn(&str) -> Arc<dyn Tables> + Send + Sync + 'static,
    ) -> Self {
        let servers = Servers::Located(Locations::new(locator, Box::new(dial)));
        Self { env, servers, max_answer_bytes: usize::MAX }
    }

    /// Sends everything to one server, which routes in its turn.
    pub fn through(env: Env, gateway: Arc<dyn Tables>) -> Self {
        Self { env, servers: Servers::Gateway(Arc::new(Route::everywhere(gateway))), max_answer_bytes: usize::MAX }
    }

    /// Once a batch's answer is this large, its remaining items get `Busy`.
    pub fn max_answer_bytes(self, max_answer_bytes: usize) -> Self {
        Self { max_answer_bytes, ..self }
    }

    async fn route(&self, call: &Call, table: &TableName, target: RowTarget<'_>) -> Result<Arc<Route>> {
        match &self.servers {
            Servers::Gateway(route) => Ok(route.clone()),
            Servers::Located(locations) => match locations.cache.find(table, target) {
                Some(route) => Ok(route),
                None => Box::pin(locations.look_up(call, table, target)).await,
            },
        }
    }

    fn locator(&self) -> Option<&dyn Locator> {
        match &self.servers {
            Servers::Gateway(_) => None,
            Servers::Located(locations) => Some(&*locations.locator),
        }
    }

    /// Forgets a location that `error` casts doubt on.
    fn doubt(&self, table: &TableName, route: &Arc<Route>, error: &Error) {
        if let Servers::Located(Locations { cache, .. }) = &self.servers
            && matches!(error.kind(), ErrorKind::NotServing | ErrorKind::Unavailable | ErrorKind::DeadlineExceeded)
        {
            cache.remove(table, route);
        }
    }

    /// Calls `send` with the route to `target` until it has an answer.
    async fn send<T, F: Future<Output = Result<T>>>(
        &self,
        call: &Call,
        table: &TableName,
        target: RowTarget<'_>,
        send: impl Fn(Arc<Route>) -> F,
    ) -> Result<T> {
        let mut retry = Retry::new(&self.env, call.deadline);
        loop {
            let error = match self.route(call, table, target).await {
                Ok(route) => {
                    let attempt = send(route.clone());
                    match silence::unless_moved(self.locator(), call, table, &route, attempt).await {
                        Ok(answer) => return Ok(answer),
                        Err(error) => {
                            self.doubt(table, &route, &error);
                            error
                        }
                    }
                }
                Err(error) => error,
            };
            // Boxed, so that the timer does not enlarge the future of every request that needs none.
            Box::pin(retry.after(error)).await?;
        }
    }

    /// As [`Self::send`], for a write. `send` is also told whether an earlier attempt may have taken effect.
    async fn send_write<T, F: Future<Output = Result<T>>>(
        &self,
        call: &Call,
        table: &TableName,
        row: &[u8],
        send: impl Fn(Arc<Route>, bool) -> F,
    ) -> Result<T> {
        let (send, in_doubt) = (&send, &AtomicBool::new(false));
        let attempt = |route: Arc<Route>| async move {
            // Set first, since an attempt can be dropped.
            let was_in_doubt = in_doubt.swap(true, Relaxed);
            let answer = send(route, was_in_doubt).await;
            answer.inspect_err(|error| in_doubt.store(was_in_doubt || leaves_doubt(error), Relaxed))
        };
        let answer = self.send(call, table, RowTarget::At(row), attempt).await;
        answer.map_err(|error| write_failure(error, in_doubt.load(Relaxed)))
    }
}

/// Gives `mutation` a nonce, unless it has one.
pub(crate) fn mint_nonce(env: &Env, mutation: &mut Mutation) {
    mutation.nonce.get_or_insert_with(|| Nonce { id: env.unique_id(), first_attempt: true });
}

/// Only after an attempt that is in doubt: a retry costs the server a look-up, and the region's next owner many.
fn mark_as_resent(mutation: &mut Mutation) {
    if let Some(nonce) = &mut mutation.nonce {
        nonce.first_attempt = false;
    }
}

#[async_trait]
impl Tables for Router {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let send = |route: Arc<Route>| async move { route.server.get(call, table, get).await };
        self.send(call, table, RowTarget::At(&get.row), send).await
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        let call = &write_call(call);
        let mut mutation = Cow::Borrowed(mutation);
        if mutation.nonce.is_none() {
            mint_nonce(&self.env, mutation.to_mut());
        }
        let mutation = &*mutation;
        let send = |route: Arc<Route>, is_resent: bool| async move {
            let mut mutation = Cow::Borrowed(mutation);
            if is_resent {
                mark_as_resent(mutation.to_mut());
            }
            route.server.mutate(call, table, &mutation).await
        };
        self.send_write(call, table, &mutation.row, send).await
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        let call = &write_call(call);
        let nonce = rows.nonce.unwrap_or_else(|| Nonce { id: self.env.unique_id(), first_attempt: true });
        let send = |route: Arc<Route>, is_resent: bool| async move {
            let mut rows = rows.clone();
            rows.nonce = Some(Nonce { first_attempt: nonce.first_attempt && !is_resent, ..nonce });
            route.server.mutate_rows(call, table, &rows).await
        };
        self.send_write(call, table, rows.first_row(), send).await
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        batch::run(self, &write_call(call), table, items).await
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        let send = |route: Arc<Route>| async move { route.server.bulk_load(call, table, part).await };
        self.send(call, table, RowTarget::At(&part.start), send).await
    }

    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        let send = |route: Arc<Route>| async move { route.server.changes(call, table, read).await };
        self.send(call, table, RowTarget::At(&read.select.range.start), send).await
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let send = |route: Arc<Route>| async move { route.server.scan(call, table, scan, from).await };
        self.send(call, table, scan.target(from), send).await
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        let send = |route: Arc<Route>| async move { route.server.count(call, table, scan, from).await };
        self.send(call, table, scan.target(from), send).await
    }
}
