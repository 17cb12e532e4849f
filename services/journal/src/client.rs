//! How region servers and masters reach journal nodes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use staffa_api::{Call, Journal};
use staffa_model::journal::{Append, Seal, SealedPage};
use staffa_model::{Caller, JournalNode, Result};
use staffa_storage::JournalClient;
use tokio::sync::watch;

pub struct Client<F> {
    registered: watch::Receiver<Vec<JournalNode>>,
    connect: F,
}

impl<F: Fn(&str) -> Arc<dyn Journal> + Send + Sync> Client<F> {
    /// `connect` gives the node at an address.
    pub fn new(registered: watch::Receiver<Vec<JournalNode>>, connect: F) -> Arc<Self> {
        Arc::new(Self { registered, connect })
    }
}

impl<F: Fn(&str) -> Arc<dyn Journal> + Send + Sync> JournalClient for Client<F> {
    fn nodes(&self) -> Vec<JournalNode> {
        self.registered.borrow().clone()
    }

    fn append<'a>(&'a self, address: &'a str, append: Append, timeout: Duration) -> BoxFuture<'a, Result<()>> {
        async move { (self.connect)(address).append(&Call::within(timeout).by(Caller::Cluster), &append).await }.boxed()
    }

    fn seal<'a>(&'a self, address: &'a str, seal: Seal, timeout: Duration) -> BoxFuture<'a, Result<SealedPage>> {
        async move { (self.connect)(address).seal(&Call::within(timeout).by(Caller::Cluster), seal).await }.boxed()
    }
}

impl<F> fmt::Debug for Client<F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Client")
    }
}
