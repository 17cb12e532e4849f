//! The coordinator of a cluster: etcd.

mod connection;
mod follow;
mod keys;
mod lease;
mod marks;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, Txn, TxnOp, TxnOpResponse, TxnResponse};
use parking_lot::Mutex;
use staffa_coordination::{Coordinator, Lease};
use staffa_env::Env;
use staffa_model::{Error, ErrorKind, JournalNode, LogId, Result, ServerInfo};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::connection::Connection;
pub use self::connection::EtcdTls;
use self::follow::{follow, text};
use self::keys::Keys;
use self::lease::{Claim, EtcdLease};
use self::marks::Marks;
use self::view::View;

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub struct EtcdOptions {
    /// Each is `http://HOST:PORT` or, with `tls`, `https://HOST:PORT`.
    pub members: Vec<String>,
    pub prefix: String,
    /// The length of a master's lease. None for a process that never campaigns.
    pub leadership: Option<Duration>,
    pub tls: Option<EtcdTls>,
}

/// One process's use of etcd. It connects, and reconnects, in the background.
pub struct Etcd {
    shared: Arc<Shared>,
    leadership: Option<Duration>,
    meta_serial: AtomicU64,
    _stop_following: DropGuard,
}

struct Shared {
    env: Env,
    connection: Connection,
    keys: Keys,
    view: View,
    marks: Mutex<Marks>,
    revocations: TaskTracker,
}

impl Etcd {
    pub fn start(options: EtcdOptions, env: Env) -> Result<Arc<Self>> {
        if options.members.is_empty() {
            return Err(Error::invalid("etcd needs at least one member"));
        }
        let shared = Arc::new(Shared {
            env,
            view: View::new(format!("{} in etcd at {}", options.prefix, options.members.join(","))),
            connection: Connection::new(options.members, options.tls),
            keys: Keys::under(&options.prefix),
            marks: Mutex::default(),
            revocations: TaskTracker::new(),
        });
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(shared.clone().follow_state()));
        if let Some(lease) = options.leadership {
            tokio::spawn(stop.clone().run_until_cancelled_owned(marks::keep_marking(shared.clone(), lease)));
        }
        Ok(Arc::new(Self {
            shared,
            leadership: options.leadership,
            meta_serial: 0.into(),
            _stop_following: stop.drop_guard(),
        }))
    }

    /// The id of the cluster to which the prefix belongs, if any has claimed it.
    pub async fn owner(&self) -> Result<Option<String>> {
        let read = Txn::new().and_then([TxnOp::get(self.shared.keys.of(keys::CLUSTER), None)]);
        Ok(value_read(&self.shared.connection.call(async |mut client| client.txn(read).await).await?, 0))
    }

    /// The id of this process's cluster, once it has met one in etcd or has joined.
    pub fn cluster(&self) -> Option<String> {
        self.shared.view.cluster().map(Into::into)
    }

    /// Claims the prefix for a cluster, or fails if another has. Every later write checks the claim again.
    pub async fn join(&self, cluster: &str) -> Result<()> {
        self.shared.view.check_cluster(cluster)?;
        self.shared.transact(Txn::new()).await.map(drop)
    }

    /// The id that the processes on this prefix share, and by which they own the bucket. The first to ask makes it.
    pub async fn deployment(&self) -> Result<String> {
        let (key, fresh) = (self.shared.keys.of(keys::DEPLOYMENT), format!("{:032x}", self.shared.env.unique_id()));
        let get_or_put = Txn::new()
            .when([Compare::create_revision(&*key, CompareOp::Greater, 0)])
            .and_then([TxnOp::get(&*key, None)])
            .or_else([TxnOp::put(&*key, &*fresh, None)]);
        Ok(value_read(&self.shared.transact(get_or_put).await?, 0).unwrap_or(fresh))
    }

    pub async fn set_deployment(&self, id: &str) -> Result<()> {
        let key = self.shared.keys.of(keys::DEPLOYMENT);
        let unless_set =
            Txn::new().when([Compare::value(&*key, CompareOp::Equal, id)]).or_else([TxnOp::put(&*key, id, None)]);
        self.shared.transact(unless_set).await.map(drop)
    }

    /// The prefix and the members, for messages.
    pub fn place(&self) -> &str {
        &self.shared.view.place
    }

    /// Fails, with the cause, while this process's copy of the keys may be out of date.
    pub fn health(&self) -> Result<()> {
        self.shared.view.health()
    }

    /// Returns if the prefix is found to belong to another cluster.
    pub async fn disowned(&self) -> Error {
        self.shared.view.disowned().await
    }

    /// Takes a lease on a key that no other process wants.
    async fn list(&self, claim: Claim) -> Result<Box<dyn Lease>> {
        let lease = EtcdLease::take(&self.shared, claim).await?;
        Ok(Box::new(lease.ok_or_else(|| ErrorKind::Internal.error("etcd refused a write that had no condition"))?))
    }

    /// Waits for the revocation of dropped leases, so that others see this process go at once.
    pub async fn close(&self) {
        self.shared.revocations.close();
        self.shared.revocations.wait().await;
    }
}

impl Shared {
    /// Runs a transaction only in an etcd that is this cluster's, or that nobody has claimed.
    async fn transact(&self, transaction: Txn) -> Result<TxnResponse> {
        let run = async |transaction| self.connection.call(async |mut client| client.txn(transaction).await).await;
        let Some(cluster) = self.view.cluster() else { return run(transaction).await };
        let key = self.keys.of(keys::CLUSTER);
        let claim = Txn::new()
            .when([Compare::create_revision(&*key, CompareOp::Equal, 0)])
            .and_then([TxnOp::put(&*key, cluster, None)]);
        let guarded = Txn::new()
            .when([Compare::value(&*key, CompareOp::Equal, cluster)])
            .and_then([TxnOp::txn(transaction)])
            .or_else([TxnOp::get(&*key, None)]);
        loop {
            let answer = run(guarded.clone()).await?;
            if let Some(TxnOpResponse::Txn(answer)) = answer.op_responses().pop() {
                return Ok(answer);
            }
            match value_read(&answer, 0) {
                Some(owner) => self.view.check_cluster(&owner)?,
                None => drop(run(claim.clone()).await?),
            }
        }
    }

    async fn follow_state(self: Arc<Self>) {
        loop {
            let Err(error) = follow(&self.connection, &self.keys.state, |entries| self.view.show(entries)).await;
            self.view.note_failure(error);
            sleep(RETRY_AFTER).await;
        }
    }
}

/// The value that the transaction's read at `index` found.
fn value_read(answer: &TxnResponse, index: usize) -> Option<String> {
    match answer.op_responses().get(index)? {
        TxnOpResponse::Get(read) => read.kvs().first().map(|entry| text(entry.value())),
        _ => None,
    }
}

#[async_trait]
impl Coordinator for Etcd {
    async fn register(&self, server: ServerInfo, length: Duration) -> Result<Box<dyn Lease>> {
        let (key, mark_key) = (self.shared.keys.server(server.log), Some(self.shared.keys.mark(server.log)));
        self.list(Claim { key, value: server.address, length, is_contested: false, mark_key }).await
    }

    async fn lease_left(&self, wal: LogId, lease: Duration) -> Result<Option<Duration>> {
        let reads = [self.shared.keys.server(wal), self.shared.keys.mark(wal)].map(|key| TxnOp::get(key, None));
        let answer = self.shared.transact(Txn::new().and_then(reads)).await?;
        // With the server's key gone, no later renewal of its lease can succeed.
        let age = |mark: String| self.shared.marks.lock().age(wal, &mark, self.shared.env.boot_time());
        let left = lease.saturating_sub(value_read(&answer, 1).map(age).unwrap_or_default());
        Ok(value_read(&answer, 0).is_none().then_some(left))
    }

    fn servers(&self) -> watch::Receiver<Vec<ServerInfo>> {
        self.shared.view.servers.subscribe()
    }

    async fn register_journal(&self, node: JournalNode, length: Duration) -> Result<Box<dyn Lease>> {
        let (key, value) = (self.shared.keys.of(&format!("{}{}", keys::JOURNALS, node.id)), keys::journal_value(&node));
        self.list(Claim { key, value, length, is_contested: false, mark_key: None }).await
    }

    fn journal_nodes(&self) -> watch::Receiver<Vec<JournalNode>> {
        self.shared.view.journals.subscribe()
    }

    async fn campaign(&self, address: &str) -> Result<Box<dyn Lease>> {
        let length = self.leadership.ok_or_else(|| ErrorKind::Internal.error("this process is no master"))?;
        let claim = |name: &str, is_contested| {
            let claim =
                Claim { key: self.shared.keys.of(name), value: address.into(), length, is_contested, mark_key: None };
            EtcdLease::take(&self.shared, claim)
        };
        let (name, mut master) = (format!("{}{address}", keys::STANDBYS), self.active_master());
        let win = async {
            loop {
                drop(master.wait_for(Option::is_none).await);
                match claim(keys::MASTER, true).await {
                    Ok(Some(leadership)) => return Ok(leadership),
                    Err(error) if !error.kind().is_retryable() => return Err(error),
                    Ok(None) | Err(_) => sleep(RETRY_AFTER).await,
                }
            }
        };
        let stand_by = async {
            loop {
                match claim(&name, false).await {
                    Ok(Some(listing)) => listing.lost().await,
                    _ => sleep(RETRY_AFTER).await,
                }
            }
        };
        tokio::select! {
            leadership = win => Ok(Box::new(leadership?)),
            never = stand_by => never,
        }
    }

    fn standby_masters(&self) -> Vec<String> {
        self.shared.view.standbys.lock().clone()
    }

    fn active_master(&self) -> watch::Receiver<Option<String>> {
        self.shared.view.master.subscribe()
    }

    async fn set_meta_location(&self, epoch: u64, server: Option<ServerInfo>) -> Result<()> {
        let key = self.shared.keys.of(keys::META);
        let value = keys::meta_value(epoch, self.meta_serial.fetch_add(1, Ordering::Relaxed), server.as_ref());
        // A comparison with a missing key is false.
        let unless_overtaken = Txn::new()
            .when([Compare::value(&*key, CompareOp::Greater, &*value)])
            .and_then([TxnOp::get(&*key, None)])
            .or_else([TxnOp::put(&*key, value, None)]);
        let later = value_read(&self.shared.transact(unless_overtaken).await?, 0);
        match later.as_deref().and_then(keys::meta_epoch).filter(|&newest| newest > epoch) {
            Some(newest) => {
                Err(ErrorKind::Fenced.error(format!("the master of epoch {newest} has replaced that of {epoch}")))
            }
            None => Ok(()),
        }
    }

    fn meta_location(&self) -> watch::Receiver<Option<ServerInfo>> {
        self.shared.view.meta.subscribe()
    }
}
