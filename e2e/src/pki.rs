//! A certificate authority of one's own, made by `openssl`, as a user's would be.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use staffa_client::{Client, ClientBuilder, ClientTls, KeyPairFiles};
use tempfile::TempDir;

use crate::process::isolated_command;
use crate::{run, tool};

/// That of every server which the tests start with TLS.
pub const CLUSTER_SECRET: &str = "only-the-cluster-knows-this";

/// One that may do anything on a server that is secured by `pki`, or on an open one.
pub(crate) fn trusted_client(pki: Option<&Pki>) -> Result<ClientBuilder> {
    let Some(pki) = pki else { return Ok(Client::builder()) };
    Ok(Client::builder().tls(pki.client(None)?).token(CLUSTER_SECRET.into()))
}

/// Its files go with the last clone.
#[derive(Clone)]
pub struct Pki(Arc<TempDir>);

impl Pki {
    /// The holder of a certificate for 127.0.0.1, which [`Self::new`] issues.
    pub const SERVER: &str = "server";

    pub async fn new() -> Result<Self> {
        let pki = Self(Arc::new(TempDir::with_prefix("staffa-pki-")?));
        pki.make("ca", "/CN=Test authority", &["-addext", "keyUsage=critical,keyCertSign"]).await?;
        pki.issue(Self::SERVER, &[]).await.map(|()| pki)
    }

    /// Of an authority that exists already.
    pub fn adopt(certificate: &[u8], key: &[u8]) -> Result<Self> {
        let pki = Self(Arc::new(TempDir::with_prefix("staffa-pki-")?));
        fs::write(pki.authority(), certificate)?;
        fs::write(pki.key("ca"), key)?;
        Ok(pki)
    }

    /// Writes, or replaces, `USER.crt` and `USER.key`, and `USER.pem` with both.
    pub async fn issue(&self, user: &str, groups: &[&str]) -> Result<()> {
        let subject = groups.iter().fold(format!("/CN={user}"), |subject, group| format!("{subject}/O={group}"));
        let mut flags = vec!["-CA", "ca.crt", "-CAkey", "ca.key"];
        for extension in ["subjectAltName=IP:127.0.0.1,DNS:localhost", "extendedKeyUsage=serverAuth,clientAuth"] {
            flags.extend(["-addext", extension]);
        }
        self.make(user, &subject, &flags).await?;
        let both = [fs::read(self.key(user))?, fs::read(self.certificate(user))?].concat();
        Ok(fs::write(self.file(&format!("{user}.pem")), both)?)
    }

    async fn make(&self, name: &str, subject: &str, flags: &[&str]) -> Result<()> {
        let is_authority = if name == "ca" { "TRUE" } else { "FALSE" };
        let mut command = isolated_command(tool("openssl")?);
        command.current_dir(self.0.path()).args(["req", "-x509", "-nodes", "-days", "2", "-subj", subject]);
        command.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]);
        command.args(["-addext", &format!("basicConstraints=critical,CA:{is_authority}")]).args(flags);
        run(command.args(["-keyout", &self.key(name), "-out", &self.certificate(name)]), "").await?.success().map(drop)
    }

    pub fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn authority(&self) -> String {
        self.certificate("ca")
    }

    pub fn certificate(&self, user: &str) -> String {
        self.file(&format!("{user}.crt"))
    }

    pub fn key(&self, user: &str) -> String {
        self.file(&format!("{user}.key"))
    }

    /// Those that turn a Staffa process's TLS on.
    pub fn server_flags(&self) -> Vec<String> {
        let (certificate, key) = (self.certificate(Self::SERVER), self.key(Self::SERVER));
        vec![format!("--tls-cert={certificate}"), format!("--tls-key={key}"), format!("--tls-ca={}", self.authority())]
    }

    /// Those that make a program of [`crate::java`] use TLS, as a user or as nobody.
    pub fn java_variables(&self, user: Option<&str>) -> Vec<(&'static str, String)> {
        let own = user.map(|user| ("OWN_PEM", self.file(&format!("{user}.pem"))));
        [("AUTHORITY_PEM", self.authority())].into_iter().chain(own).collect()
    }

    pub fn client(&self, user: Option<&str>) -> Result<ClientTls> {
        let own =
            user.map(|user| KeyPairFiles { certificate: self.certificate(user).into(), key: self.key(user).into() });
        Ok(ClientTls::from_files(self.authority().as_ref(), own)?)
    }
}
