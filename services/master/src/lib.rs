//! The master: keeps the catalog, runs procedures, assigns regions, recovers dead servers and cleans the bucket.

mod admin;
mod assignment;
mod catalog;
mod cleaner;
mod commands;
mod identity;
mod locks;
mod meta_store;
mod procedure;
mod recovery;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::{Mutex, RwLock};
use staffa_bucket::Bucket;
use staffa_coordination::{Coordinator, Lease};
use staffa_model::{Call, Error, ErrorKind, LogId, Network, RegionHost, RegionId, Result, ServerInfo};
use tokio::sync::{Notify, OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use identity::ensure_cluster;

use self::catalog::Catalog;
use self::locks::TableLocks;

const MAX_WAITING_COMMANDS: usize = 1000;
const PARALLEL_ORDERS: usize = 16;
/// How long one order to a server may take. The server carries on with it, and the master asks again.
const ORDER_TIME: Duration = Duration::from_secs(30);
/// How long a master that is starting bears with failures that could pass.
const START_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// How long a server can go on answering after its log is closed; zero if its death is certain.
    pub lease: Duration,
}

impl Config {
    pub fn new(lease: Duration) -> Self {
        Self { lease }
    }
}

pub struct Master {
    this: Weak<Self>,
    config: Config,
    bucket: Bucket,
    coordinator: Arc<dyn Coordinator>,
    network: Arc<dyn Network>,
    address: String,
    cluster_id: String,
    epoch: u64,

    catalog: RwLock<Catalog>,
    /// Why regions that should be open are not.
    troubles: Mutex<BTreeMap<RegionId, Error>>,
    recoveries: Mutex<BTreeMap<LogId, Arc<OnceCell<()>>>>,
    last_failure: Mutex<Option<Error>>,
    garbage: Notify,
    waiting_commands: Arc<Semaphore>,

    // Taken in this order.
    table_locks: TableLocks,
    writing: tokio::sync::Mutex<()>,
    meta: tokio::sync::Mutex<Option<ServerInfo>>,

    resignation: OnceLock<Error>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Master {
    /// Waits to be elected, then returns once every region that can open is open. It runs until [`Self::shutdown`].
    pub async fn start(
        config: Config,
        bucket: Bucket,
        coordinator: Arc<dyn Coordinator>,
        network: Arc<dyn Network>,
        address: String,
    ) -> Result<Arc<Self>> {
        let cluster_id = ensure_cluster(&bucket).await?;
        let office = coordinator.campaign(&address).await?;
        let epoch = identity::raise_epoch(&bucket).await?;
        let master = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            config,
            bucket,
            coordinator,
            network,
            address,
            cluster_id,
            epoch,
            catalog: RwLock::default(),
            troubles: Mutex::default(),
            recoveries: Mutex::default(),
            last_failure: Mutex::default(),
            garbage: Notify::new(),
            waiting_commands: Arc::new(Semaphore::new(MAX_WAITING_COMMANDS)),
            table_locks: TableLocks::default(),
            writing: Default::default(),
            meta: Default::default(),
            resignation: OnceLock::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        master.retry(Some(START_PATIENCE), || master.load_catalog()).await?;
        master.retry(Some(START_PATIENCE), || master.reassign()).await?;
        master.tasks.spawn(master.clone().hold_office(office));
        Ok(master)
    }

    async fn hold_office(self: Arc<Self>, office: Box<dyn Lease>) {
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => {}
            () = office.lost() => drop(self.resign(ErrorKind::Fenced.error("its lease has ended"))),
            _ = async { tokio::join!(self.resume_procedures(), self.keep_assigned(), self.keep_clean()) } => {}
        }
    }

    async fn resume_procedures(&self) {
        let tables: Vec<_> = self.catalog.read().procedures.keys().cloned().collect();
        let resume = |table| async move {
            let _turn = self.table_locks.of(&table).lock_owned().await;
            if let Err(error) = self.finish_procedure(&table).await {
                self.note_failure(&error.context(format_args!("cannot finish the procedure of table {table}")));
            }
        };
        futures::future::join_all(tables.into_iter().map(resume)).await;
    }

    /// Stops all work and gives up the office. The next master finishes any procedure.
    pub async fn shutdown(&self) {
        self.resign(ErrorKind::Unavailable.error("it was shut down"));
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Waits for the master to resign or be shut down, and returns why.
    pub async fn stopped(&self) -> Error {
        self.stopping.cancelled().await;
        self.resignation.wait().clone()
    }

    fn resign(&self, cause: Error) -> Error {
        let cause = self.resignation.get_or_init(|| cause).clone();
        self.stopping.cancel();
        cause
    }

    fn check_active(&self) -> Result<()> {
        self.resignation.get().map_or(Ok(()), |cause| Err(has_resigned(cause)))
    }

    fn shared(&self) -> Result<Arc<Self>> {
        self.this.upgrade().ok_or_else(|| ErrorKind::Unavailable.error("the master has stopped"))
    }

    /// Runs `work` until it ends or the master resigns, even if the caller goes away.
    async fn run_to_end(&self, work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        match self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work)).await {
            Ok(Some(result)) => result,
            Ok(None) => Err(has_resigned(self.resignation.wait())),
            Err(error) => Err(ErrorKind::Internal.error(format!("a task failed: {error}"))),
        }
    }

    /// Repeats `attempt` for as long as its failure is one that can pass.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        self.retry(None, attempt).await
    }

    async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        patience: Option<Duration>,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut backoff = self.bucket.env().backoff(Duration::from_millis(20), Duration::from_secs(1));
        let mut first_failure = None;
        loop {
            let error = match attempt().await {
                Ok(answer) => {
                    if first_failure.is_some() {
                        self.last_failure.lock().take();
                    }
                    return Ok(answer);
                }
                Err(error) => error,
            };
            self.note_failure(&error);
            let failing_for = first_failure.get_or_insert_with(tokio::time::Instant::now).elapsed();
            let can_pass = error.kind().is_retryable() || error.kind() == ErrorKind::DeadlineExceeded;
            if !can_pass || patience.is_some_and(|patience| failing_for > patience) {
                return Err(error);
            }
            backoff.wait().await;
        }
    }

    fn note_failure(&self, error: &Error) {
        if self.last_failure.lock().replace(error.clone()).as_ref() != Some(error) {
            tracing::warn!(%error, "the master met a failure");
        }
        if error.kind() == ErrorKind::Fenced {
            self.resign(error.clone());
        }
    }

    fn live_servers(&self) -> Vec<ServerInfo> {
        self.coordinator.servers().borrow().clone()
    }

    fn host(&self, server: &ServerInfo) -> Arc<dyn RegionHost> {
        self.network.region_host(&server.address)
    }
}

fn has_resigned(cause: &Error) -> Error {
    ErrorKind::Unavailable.error(format!("the master has resigned: {cause}"))
}

fn order_call() -> Call {
    Call::within(ORDER_TIME)
}

/// The results in order, or the first error. Every piece runs to its end either way.
async fn in_parallel<T>(work: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(work).buffered(PARALLEL_ORDERS).collect::<Vec<_>>().await.into_iter().collect()
}
