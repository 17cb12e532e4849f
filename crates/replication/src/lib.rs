//! Applies replicated writes on a peer: another Staffa over gRPC, or HBase over its own RPC.
//!
//! The master decides what is shipped, and when.

mod hbase;
mod staffa;

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use staffa_api::{PeerConnector, ReplicationSink};
use staffa_client::{Client, ClientBuilder, ClientTls, KeyPairFiles};
use staffa_env::Env;
use staffa_model::{Error, Peer, Result};

use self::hbase::HbaseSink;
pub use self::staffa::StaffaSink;

const STAFFA_SCHEME: &str = "staffa://";

pub struct Connector {
    pub env: Env,
    /// Holds `ID.ca.crt`, `ID.token`, `ID.tls.crt` and `ID.tls.key` for each Staffa peer that needs them.
    pub credentials: Option<PathBuf>,
}

impl fmt::Debug for Connector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Connector").field("credentials", &self.credentials).finish_non_exhaustive()
    }
}

#[async_trait]
impl PeerConnector for Connector {
    async fn connect(&self, peer: &Peer) -> Result<Arc<dyn ReplicationSink>> {
        let key = &peer.config.cluster_key;
        if let Some(address) = key.strip_prefix(STAFFA_SCHEME) {
            let client = self.builder_for(&peer.id)?.connect(address.trim_end_matches('/')).await?;
            return Ok(Arc::new(StaffaSink::new(client).await?));
        }
        if key.contains("://") {
            return Err(Error::invalid("a cluster key is staffa://HOST:PORT, or like zk1,zk2,zk3:2181:/hbase"));
        }
        Ok(Arc::new(HbaseSink::connect(self.env.clone(), &peer.config).await?))
    }
}

impl Connector {
    /// The files are read for each connection, so new ones need no restart.
    fn builder_for(&self, peer: &str) -> Result<ClientBuilder> {
        let unreadable =
            |path: &PathBuf, error: io::Error| Error::invalid(format!("cannot read {}: {error}", path.display()));
        let file = |suffix: &str| -> Result<Option<PathBuf>> {
            let Some(path) = self.credentials.as_ref().map(|folder| folder.join(format!("{peer}.{suffix}"))) else {
                return Ok(None);
            };
            Ok(path.try_exists().map_err(|error| unreadable(&path, error))?.then_some(path))
        };
        let (token, own) = (file("token")?, file("tls.crt")?.zip(file("tls.key")?));
        let Some(authorities) = file("ca.crt")? else {
            // Whoever adds a peer of this id chooses the address, and must not be sent the token unverified.
            return match token.is_some() || own.is_some() {
                true => Err(Error::invalid(format!("the peer's credentials need {peer}.ca.crt beside them"))),
                false => Ok(Client::builder()),
            };
        };
        let own = own.map(|(certificate, key)| KeyPairFiles { certificate, key });
        let builder = Client::builder().tls(ClientTls::from_files(&authorities, own)?);
        let Some(path) = token else { return Ok(builder) };
        Ok(builder.token(std::fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?.trim().into()))
    }
}

/// Staffa spells an id as 32 digits, and HBase with hyphens.
fn parse_cluster_id(text: &str) -> Result<u128> {
    let id = uuid::Uuid::try_parse(text);
    Ok(id.map_err(|_| Error::invalid(format!("its cluster id '{text:.64}' is not a UUID")))?.as_u128())
}
