//! Connecting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_api::{Admin, Call, Tables};
use staffa_credentials::{ClientTls, Secret};
use staffa_env::Env;
use staffa_model::{ErrorKind, Result, TableName};
use staffa_rpc::{Credentials, Remote};

use crate::routing::Router;
use crate::{AdminClient, Table};

/// A connection to a database. Clones share it, and any number of tasks can use it at once.
#[derive(Clone)]
pub struct Client {
    pub(crate) env: Env,
    pub(crate) router: Arc<Router>,
    pub(crate) master: Arc<dyn Admin>,
    pub(crate) timeout: Duration,
    pub(crate) admin_timeout: Duration,
    /// The context that its calls inherit.
    pub(crate) origin: Call,
}

impl Client {
    /// Connects to `HOST:PORT` with the default settings. Fails at once if no server is there.
    pub async fn connect(address: &str) -> Result<Self> {
        Self::builder().connect(address).await
    }

    pub fn builder() -> ClientBuilder {
        ClientBuilder {
            timeout: Duration::from_secs(30),
            admin_timeout: Duration::from_secs(3600),
            connect_timeout: Duration::from_secs(5),
            direct: false,
            credentials: Credentials::default(),
        }
    }

    /// A client of a gateway in this process.
    pub fn in_process<G: Tables + Admin + 'static>(env: Env, gateway: Arc<G>) -> Self {
        Self::builder().finish(env.clone(), Router::through(env, gateway.clone()), gateway)
    }

    /// A client on any network, such as a simulated one.
    #[doc(hidden)]
    pub fn routed(env: Env, router: Router, master: Arc<dyn Admin>) -> Self {
        Self::builder().finish(env, router, master)
    }

    /// A client in a server's own process, acting for whoever made `call`.
    #[doc(hidden)]
    pub fn acting_for(&self, call: &Call) -> Self {
        Self { origin: call.clone(), ..self.clone() }
    }

    /// The same connection with another [timeout](ClientBuilder::timeout).
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Reads and writes of one table. Whether it exists shows at the first request.
    pub fn table(&self, name: TableName) -> Table {
        Table::new(self.clone(), name)
    }

    /// Tables, namespaces and the cluster.
    pub fn admin(&self) -> AdminClient {
        AdminClient::new(self)
    }
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
pub struct ClientBuilder {
    timeout: Duration,
    admin_timeout: Duration,
    connect_timeout: Duration,
    direct: bool,
    credentials: Credentials,
}

impl ClientBuilder {
    /// How long one request or one page of a scan may take, retries included. The default is 30 seconds.
    ///
    /// A write gets five minutes at most.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long a command such as a compaction may run. The default is an hour.
    pub fn admin_timeout(self, admin_timeout: Duration) -> Self {
        Self { admin_timeout, ..self }
    }

    /// How long making a connection may take. The default is 5 seconds.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Whether to look regions up and send requests straight to their servers, whose addresses must be reachable.
    ///
    /// By default everything goes to the address given, which routes it.
    pub fn direct(self, direct: bool) -> Self {
        Self { direct, ..self }
    }

    /// Uses TLS, and is the user that its certificate names, if it has one.
    pub fn tls(mut self, tls: ClientTls) -> Self {
        self.credentials.tls = Some(tls);
        self
    }

    /// Is the user that a token stands for or, with its secret, the cluster. Without TLS, whoever sees the traffic sees it.
    pub fn token(mut self, token: Secret) -> Self {
        self.credentials.token = Some(token);
        self
    }

    /// Connects to `HOST:PORT`. Fails at once if no server is there.
    pub async fn connect(self, address: &str) -> Result<Client> {
        let env = Env::system().map_err(|error| ErrorKind::Internal.error(format!("no random numbers: {error}")))?;
        let gateway = self.connect_remote(address).await?;
        let router = if self.direct {
            let servers = Mutex::new(BTreeMap::from([(address.to_owned(), gateway.clone())]));
            let locator = gateway.clone();
            Router::new(env.clone(), gateway.clone(), move |address| {
                let dial = || Arc::new(locator.located(address));
                servers.lock().entry(address.to_owned()).or_insert_with(dial).clone()
            })
        } else {
            Router::through(env.clone(), gateway.clone())
        };
        Ok(self.finish(env, router, gateway))
    }

    /// The server itself, with no routing and no retries.
    #[doc(hidden)]
    pub async fn connect_remote(&self, address: &str) -> Result<Arc<Remote>> {
        let server = Arc::new(Remote::new(address, self.connect_timeout).with_credentials(self.credentials.clone()));
        server.connect().await.map(|()| server)
    }

    fn finish(self, env: Env, router: Router, master: Arc<dyn Admin>) -> Client {
        Client {
            env,
            router: Arc::new(router),
            master,
            timeout: self.timeout,
            admin_timeout: self.admin_timeout,
            origin: Call::within(Duration::ZERO),
        }
    }
}
