//! Calls to a cluster's own processes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select_ok;
use staffa_model::{Admin, AdminCommand, Call, ClusterStatus, ErrorKind, Network, Result, Switch};
use staffa_rpc::RemoteNetwork;

use crate::Role;

const CONNECT_TIME: Duration = Duration::from_secs(1);
/// The master gives each server two seconds to answer.
const ANSWER_TIME: Duration = Duration::from_secs(4);

pub struct Database {
    network: RemoteNetwork,
    http: reqwest::Client,
}

impl Database {
    pub fn new() -> reqwest::Result<Self> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(CONNECT_TIME).build()?;
        Ok(Self { network: RemoteNetwork::new(CONNECT_TIME), http })
    }

    pub async fn status(&self, masters: &[IpAddr]) -> Result<ClusterStatus> {
        self.ask(masters, |master| async move { master.cluster_status(&Call::within(ANSWER_TIME)).await }).await
    }

    /// The master goes on with a command that outlasts the call.
    pub async fn execute(&self, masters: &[IpAddr], command: &AdminCommand) -> Result<()> {
        self.ask(masters, |master| async move { master.execute(&Call::within(ANSWER_TIME), command, None).await }).await
    }

    /// Asks all at once, since only the active one answers.
    async fn ask<T, F>(&self, masters: &[IpAddr], ask: impl Fn(Arc<dyn Admin>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send,
    {
        if masters.is_empty() {
            return Err(ErrorKind::Unavailable.error("no master has an address"));
        }
        let admin = |&ip| self.network.admin(&SocketAddr::new(ip, Role::Master.grpc_port()).to_string());
        let answers: Vec<_> = masters.iter().map(|ip| ask(admin(ip)).boxed()).collect();
        Ok(select_ok(answers).await?.0)
    }

    /// What a process says that it is waiting for.
    pub async fn why_not_ready(&self, ip: IpAddr, role: Role) -> Option<String> {
        let url = format!("http://{}/readyz", SocketAddr::new(ip, role.http_port()));
        let mut answer = self.http.get(url).send().await.ok().filter(|answer| answer.status().is_server_error())?;
        Some(String::from_utf8_lossy(&answer.chunk().await.ok()??).trim().into())
    }
}

/// Whether a server that takes regions has none while another could spare one, as after a restart.
pub fn has_idle_server(status: &ClusterStatus) -> bool {
    let takers = || status.servers.iter().filter(|load| !status.decommissioned.contains(&load.server.address));
    !status.switched_off.contains(&Switch::Balance)
        && takers().any(|load| load.regions.is_empty())
        && takers().any(|load| load.regions.len() > 1)
}
