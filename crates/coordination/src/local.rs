//! The coordinator of a cluster that is one process.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use staffa_model::{Error, ErrorKind, JournalNode, LogId, Result, ServerInfo};
use tokio::sync::{OwnedMutexGuard, watch};

use crate::{Coordinator, Lease};

/// A coordinator in memory. Its leases end only by being dropped.
#[derive(Default)]
pub struct LocalCoordinator {
    servers: watch::Sender<Vec<ServerInfo>>,
    /// Fair, so candidates are elected in the order in which they stood.
    election: Arc<tokio::sync::Mutex<()>>,
    master: watch::Sender<Option<String>>,
    meta_epoch: Mutex<u64>,
    meta: watch::Sender<Option<ServerInfo>>,
}

impl LocalCoordinator {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }
}

#[async_trait]
impl Coordinator for LocalCoordinator {
    async fn register(&self, server: ServerInfo, _: Duration) -> Result<Box<dyn Lease>> {
        let wal = server.log;
        let added = self.servers.send_if_modified(|servers| {
            let vacancy = servers.binary_search_by_key(&wal, |server| server.log).err();
            vacancy.map(|index| servers.insert(index, server)).is_some()
        });
        if !added {
            return Err(Error::invalid(format!("a server with WAL {wal} is already registered")));
        }
        Ok(Box::new(LocalLease::Server { servers: self.servers.clone(), wal }))
    }

    async fn lease_left(&self, wal: LogId, lease: Duration) -> Result<Option<Duration>> {
        Ok(self.servers.borrow().iter().all(|server| server.log != wal).then_some(lease))
    }

    fn servers(&self) -> watch::Receiver<Vec<ServerInfo>> {
        self.servers.subscribe()
    }

    async fn register_journal(&self, _: JournalNode, _: Duration) -> Result<Box<dyn Lease>> {
        Err(ErrorKind::Unsupported.error("a cluster that is one process has no journal nodes"))
    }

    fn journal_nodes(&self) -> watch::Receiver<Vec<JournalNode>> {
        watch::channel(Vec::new()).1
    }

    async fn campaign(&self, address: &str) -> Result<Box<dyn Lease>> {
        let seat = self.election.clone().lock_owned().await;
        self.master.send_replace(Some(address.into()));
        Ok(Box::new(LocalLease::Master { master: self.master.clone(), _seat: seat }))
    }

    fn active_master(&self) -> watch::Receiver<Option<String>> {
        self.master.subscribe()
    }

    async fn set_meta_location(&self, epoch: u64, server: Option<ServerInfo>) -> Result<()> {
        let mut newest = self.meta_epoch.lock();
        if epoch < *newest {
            return Err(ErrorKind::Fenced.error(format!("the master of epoch {newest} has replaced that of {epoch}")));
        }
        *newest = epoch;
        self.meta.send_replace(server);
        Ok(())
    }

    fn meta_location(&self) -> watch::Receiver<Option<ServerInfo>> {
        self.meta.subscribe()
    }
}

enum LocalLease {
    Server { servers: watch::Sender<Vec<ServerInfo>>, wal: LogId },
    Master { master: watch::Sender<Option<String>>, _seat: OwnedMutexGuard<()> },
}

#[async_trait]
impl Lease for LocalLease {
    fn is_held(&self) -> bool {
        true
    }

    async fn lost(&self) {
        std::future::pending().await
    }
}

impl Drop for LocalLease {
    fn drop(&mut self) {
        match self {
            Self::Server { servers, wal } => servers.send_modify(|servers| servers.retain(|server| server.log != *wal)),
            Self::Master { master, .. } => master.send_modify(|master| *master = None),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    fn server(wal: u64) -> ServerInfo {
        ServerInfo { log: LogId(wal), address: format!("server-{wal}") }
    }

    #[tokio::test]
    async fn a_server_is_listed_while_it_keeps_its_lease() {
        let coordinator = LocalCoordinator::new();
        let second = coordinator.register(server(2), Duration::ZERO).await.unwrap();
        let _first = coordinator.register(server(1), Duration::ZERO).await.unwrap();
        assert!(coordinator.register(server(1), Duration::ZERO).await.is_err());
        assert_eq!(*coordinator.servers().borrow(), [server(1), server(2)]);
        drop(second);
        assert_eq!(*coordinator.servers().borrow(), [server(1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_master_is_elected_only_when_the_last_resigns() {
        let coordinator = LocalCoordinator::new();
        let first = coordinator.campaign("first").await.unwrap();
        let mut second = coordinator.campaign("second");
        assert!(timeout(Duration::from_secs(60), &mut second).await.is_err());
        assert_eq!(coordinator.active_master().borrow().as_deref(), Some("first"));
        drop(first);
        assert_eq!(*coordinator.active_master().borrow(), None);
        let _second = second.await.unwrap();
        assert_eq!(coordinator.active_master().borrow().as_deref(), Some("second"));
    }

    #[tokio::test]
    async fn an_older_epoch_cannot_move_meta() {
        let coordinator = LocalCoordinator::new();
        coordinator.set_meta_location(2, Some(server(1))).await.unwrap();
        assert_eq!(coordinator.set_meta_location(1, None).await.unwrap_err().kind(), ErrorKind::Fenced);
        assert_eq!(*coordinator.meta_location().borrow(), Some(server(1)));
    }
}
