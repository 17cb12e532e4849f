//! TLS 1.2 and 1.3, from PEM files that are read again when they change.

mod watched;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use staffa_model::{Error, Identity, Result};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};
use x509_cert::ext::pkix::name::DirectoryString;

use self::watched::Watched;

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
            let clients = WebPkiClientVerifier::builder_with_provider(roots(&files[0])?, provider());
            let clients = clients.allow_unauthenticated().build().map_err(invalid)?;
            let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
            let builder = builder.map_err(invalid)?.with_client_cert_verifier(clients);
            let config = builder.with_single_cert(certificates(&files[1])?, key(&files[2])?).map_err(invalid)?;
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
        let stream = TlsAcceptor::from(self.0.current()[usize::from(is_grpc)].clone()).accept(socket).await?;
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
    let builder = builder.map_err(invalid)?.with_root_certificates(roots(&files[0])?);
    let mut config = match files {
        [_, chain, own_key] => builder.with_client_auth_cert(certificates(chain)?, key(own_key)?).map_err(invalid)?,
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but its successor is a large C build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| Error::invalid("a certificate's file holds none, in PEM"))
}

/// The parser's error could quote a line of the key.
fn key(pem: &[u8]) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem)
        .map_err(|_| Error::invalid("the key's file holds none, in PEM and with no passphrase"))
}

fn roots(pem: &[u8]) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|root| roots.add(root)).map_err(invalid)?;
    Ok(Arc::new(roots))
}

fn invalid(error: impl ToString) -> Error {
    Error::invalid(error.to_string())
}
