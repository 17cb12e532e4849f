//! TLS 1.2 and 1.3, from PEM files that are read again when they change.

mod pem;
mod watched;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ServerConfig};
use staffa_model::{Error, Identity, Result};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};
use x509_cert::ext::pkix::name::DirectoryString;

use self::watched::Watched;

const LINGER: Duration = Duration::from_secs(1);

/// A certificate, with its chain, and its private key.
#[derive(Clone, Debug)]
pub struct KeyPairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// For the ports that speak HTTP/1.1 if any HTTP, and for gRPC's.
pub struct ServerTls(Watched<[Arc<ServerConfig>; 2]>);

impl ServerTls {
    /// A client may show a certificate from one of the `authorities`, and is then the user that it names.
    pub fn from_files(authorities: &Path, own: KeyPairFiles) -> Result<Self> {
        let build = |files: &[Vec<u8>]| {
            let clients = WebPkiClientVerifier::builder_with_provider(pem::roots(&files[0])?, provider());
            let clients = clients.allow_unauthenticated().build().map_err(invalid)?;
            let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
            let builder = builder.map_err(invalid)?.with_client_cert_verifier(clients);
            let config = builder.with_cert_resolver(pem::own(&files[1], &files[2])?);
            Ok(["http/1.1", "h2"].map(|protocol| {
                let mut config = config.clone();
                config.alpn_protocols = vec![protocol.into()];
                Arc::new(config)
            }))
        };
        Watched::new(vec![authorities.into(), own.certificate, own.key], build).map(Self)
    }

    pub(crate) async fn accept(
        &self,
        socket: TcpStream,
        is_grpc: bool,
    ) -> io::Result<(server::TlsStream<TcpStream>, Option<Identity>)> {
        let stream =
            TlsAcceptor::from(self.0.current()[usize::from(is_grpc)].clone()).accept(socket).into_fallible().await;
        let stream = match stream {
            Ok(stream) => stream,
            Err((error, mut socket)) => {
                // Closing with input unread would reset the connection, and the client might miss the alert that says why.
                let _closed_or_late = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
                return Err(error);
            }
        };
        let identity = stream.get_ref().1.peer_certificates().and_then(|chain| identity_of(chain.first()?));
        Ok((stream, identity))
    }
}

/// As in Kubernetes, the common name is the user, and each organisation a group.
fn identity_of(certificate: &CertificateDer<'_>) -> Option<Identity> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let texts = |wanted| {
        let parts = certificate.tbs_certificate().subject().iter().filter(|part| part.oid == wanted);
        parts.map(|part| DirectoryString::try_from(&part.value).ok().map(String::from)).collect::<Option<Vec<_>>>()
    };
    let [user] = <[String; 1]>::try_from(texts(COMMON_NAME)?).ok()?;
    Identity::new(user, texts(ORGANIZATION_NAME)?).ok()
}

/// Whom a client trusts, and the certificate that it shows, if any.
#[derive(Clone)]
pub struct ClientTls {
    config: Arc<Watched<ClientConfig>>,
    server_name: Option<ServerName<'static>>,
}

impl ClientTls {
    pub fn from_files(authorities: &Path, own: Option<KeyPairFiles>) -> Result<Self> {
        let files = [authorities.into()].into_iter().chain(own.into_iter().flat_map(|own| [own.certificate, own.key]));
        Ok(Self { config: Arc::new(Watched::new(files.collect(), client_config)?), server_name: None })
    }

    pub fn from_pem(authorities: &[u8]) -> Result<Self> {
        Ok(Self { config: Arc::new(Watched::fixed(client_config(&[authorities.into()])?)), server_name: None })
    }

    /// The name that every server's certificate must have. By default it is the host that the client was given.
    pub fn server_name(self, name: &str) -> Result<Self> {
        let parsed = ServerName::try_from(name.trim_matches(['[', ']']).to_owned());
        let name = parsed.map_err(|_| Error::invalid(format!("'{name}' is not a name that a certificate can have")))?;
        Ok(Self { server_name: Some(name), ..self })
    }

    pub(crate) fn or_named(self, host: &str) -> Result<Self> {
        if self.server_name.is_some() { Ok(self) } else { self.server_name(host) }
    }

    pub(crate) async fn connect(&self, address: &str) -> io::Result<client::TlsStream<TcpStream>> {
        let name = self.server_name.clone().ok_or_else(|| io::Error::other("the server has no name"))?;
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        TlsConnector::from(self.config.current()).connect(name, socket).await.map_err(|error| {
            let is_other_protocol =
                matches!(error.get_ref().and_then(|it| it.downcast_ref()), Some(rustls::Error::InvalidMessage(_)));
            io::Error::other(if is_other_protocol { "it does not speak TLS".into() } else { format!("TLS: {error}") })
        })
    }
}

impl std::fmt::Debug for ClientTls {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("ClientTls").field("server_name", &self.server_name).finish_non_exhaustive()
    }
}

fn client_config(files: &[Vec<u8>]) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(invalid)?.with_root_certificates(pem::roots(&files[0])?);
    let mut config = match files {
        [_, chain, own_key] => builder.with_client_cert_resolver(pem::own(chain, own_key)?),
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but its successor is a large C build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn invalid(error: impl ToString) -> Error {
    Error::invalid(error.to_string())
}
