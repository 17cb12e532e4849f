//! Which Secrets a cluster has, and how its Pods get them.

use kube::ResourceExt;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::pod::{from_secret, variable};
use crate::resource::Security;
use crate::{Role, StaffaCluster};

/// Keys of Secrets.
pub const SECRET: &str = "secret";
pub const TOKEN: &str = "token";
pub const AUTHORITIES: &str = "ca.crt";
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";

#[derive(Clone, Copy)]
pub struct Wiring<'a>(pub &'a StaffaCluster);

/// Parts of a Pod template.
#[derive(Default)]
pub struct Parts {
    pub variables: Vec<Value>,
    pub volumes: Vec<Value>,
    pub mounts: Vec<Value>,
}

const PEERS_FOLDER: &str = "/etc/staffa/peers";

impl Parts {
    /// Mounts some keys of a Secret, and names each one's file in a variable.
    fn mount(&mut self, volume: &str, secret: Option<&String>, files: &[(&str, &str)]) {
        let (Some(secret), folder) = (secret, format!("/etc/staffa/{volume}")) else { return };
        let items: Vec<_> = files.iter().map(|(_, key)| json!({"key": key, "path": key})).collect();
        self.volumes.push(json!({"name": volume, "secret": {"secretName": secret, "items": items}}));
        self.mounts.push(json!({"name": volume, "mountPath": folder, "readOnly": true}));
        self.variables.extend(files.iter().map(|(name, key)| variable(name, &format!("{folder}/{key}"))));
    }
}

impl<'a> Wiring<'a> {
    fn security(self) -> &'a Security {
        &self.0.spec.security
    }

    fn named(self, end: &str) -> String {
        format!("{}-{end}", self.0.name_any())
    }

    pub fn credential_secret(self) -> String {
        self.named("credential")
    }

    pub fn admin_secret(self) -> Option<String> {
        self.security().authentication.then(|| self.named("admin"))
    }

    pub fn metrics_secret(self) -> Option<String> {
        self.0.spec.metrics_port.then(|| self.named("metrics"))
    }

    pub fn authority_secret(self) -> String {
        self.named("ca")
    }

    pub fn tls_secret(self) -> Option<String> {
        self.security().has_tls().then(|| self.security().tls_secret.clone().unwrap_or_else(|| self.named("tls")))
    }

    pub fn issues_certificate(self) -> bool {
        self.security().has_tls() && self.security().tls_secret.is_none()
    }

    /// Every process shows one certificate, and the others look for this name in it.
    pub fn server_name(self) -> String {
        format!("{}.{}.svc", self.named(Role::Gateway.name()), self.0.namespace().unwrap_or_default())
    }

    pub fn host_names(self) -> Vec<String> {
        let (service, full) = (self.named(Role::Gateway.name()), self.server_name());
        let short = full.trim_end_matches(".svc").to_owned();
        let external = self.0.spec.service.external_address.as_ref().and_then(|address| address.rsplit_once(':'));
        let mut names =
            vec![format!("{full}.cluster.local"), full, short, service, "localhost".into(), "127.0.0.1".into()];
        names.extend(external.map(|(host, _)| host.trim_matches(['[', ']']).to_owned()));
        names.extend(self.security().tls_names.clone());
        names
    }

    /// Stands for what two Pods must agree on to work together.
    pub fn channel(self) -> String {
        let terms = json!([self.tls_secret(), self.security().authentication, self.0.spec.etcd.ca_secret.is_some()]);
        format!("{:08x}", xxh3_64(terms.to_string().as_bytes()) >> 32)
    }

    /// For a process of the cluster.
    pub fn for_role(self, role: Role) -> Parts {
        let own = [("STAFFA_TLS_CERT", CERTIFICATE), ("STAFFA_TLS_KEY", KEY)];
        let (mut parts, etcd) = (self.for_caller(&own, role != Role::Gateway), &self.0.spec.etcd);
        parts.mount("etcd-ca", etcd.ca_secret.as_ref(), &[("STAFFA_ETCD_CA", AUTHORITIES)]);
        parts.mount(
            "etcd-cert",
            etcd.cert_secret.as_ref(),
            &[("STAFFA_ETCD_CERT", CERTIFICATE), ("STAFFA_ETCD_KEY", KEY)],
        );
        let Security { authentication, superusers, peers_secret, .. } = self.security();
        if let Some(secret) = peers_secret.as_ref().filter(|_| role == Role::Master) {
            parts.volumes.push(json!({"name": "peers", "secret": {"secretName": secret}}));
            parts.mounts.push(json!({"name": "peers", "mountPath": PEERS_FOLDER, "readOnly": true}));
            parts.variables.push(variable("STAFFA_PEER_CREDENTIALS", PEERS_FOLDER));
        }
        parts.variables.extend(authentication.then(|| variable("STAFFA_AUTHENTICATION", "true")));
        parts.variables.extend((!superusers.is_empty()).then(|| variable("STAFFA_SUPERUSERS", &superusers.join(","))));
        parts.variables.extend(self.metrics_secret().map(|name| from_secret("STAFFA_METRICS_TOKEN", &name, TOKEN)));
        parts
    }

    pub fn for_backup(self) -> Parts {
        self.for_caller(&[], true)
    }

    fn for_caller(self, own_files: &[(&str, &str)], uses_bucket: bool) -> Parts {
        let mut parts = Parts::default();
        parts.variables.push(from_secret("STAFFA_CLUSTER_SECRET", &self.credential_secret(), SECRET));
        parts.variables.extend(self.tls_secret().map(|_| variable("STAFFA_TLS_SERVER_NAME", &self.server_name())));
        parts.mount("tls", self.tls_secret().as_ref(), &[&[("STAFFA_TLS_CA", AUTHORITIES)], own_files].concat());
        parts.mount(
            "s3-ca",
            self.0.spec.s3.ca_secret.as_ref().filter(|_| uses_bucket),
            &[("AWS_CA_BUNDLE", AUTHORITIES)],
        );
        parts
    }
}

/// Kubernetes stores no empty list.
pub(super) fn unless_empty(items: Vec<Value>) -> Option<Vec<Value>> {
    Some(items).filter(|items| !items.is_empty())
}
