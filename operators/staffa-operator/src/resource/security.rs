//! TLS and authentication.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::OBJECT_NAME;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.tlsSecret) || (has(self.tls) ? self.tls : !has(self.authentication) || self.authentication)",
    "message": "has no effect unless tls is true",
    "fieldPath": ".tlsSecret",
}]))]
pub struct Security {
    /// Serve every port over TLS. The operator issues and renews the certificate, from an authority in the Secret
    /// `NAME-ca`. Left out, it follows `authentication`. A change restarts all Pods at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<bool>,
    /// A Secret with `tls.crt`, `tls.key` and `ca.crt`, such as cert-manager's, to use instead. The certificate must be
    /// for `NAME-gateway.NAMESPACE.svc`. A change of the name restarts all Pods at once, and one of the content none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub tls_secret: Option<String>,
    /// More host names and addresses for the operator's certificate, which has the Service's and `localhost`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(regex(pattern = r"^[-.:*a-zA-Z0-9]{1,253}$")))]
    pub tls_names: Vec<String>,
    /// Refuse callers who have no certificate or token, and hold the others to their grants. The Secret `NAME-admin` has
    /// an administrator's. With `false`, whoever reaches the cluster can do anything. A change restarts all Pods at once.
    pub authentication: bool,
    /// Users, and groups after `@`, who need no grant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(regex(pattern = r"^[^,]{1,255}$")))]
    pub superusers: Vec<String>,
    /// A Secret with `ID.ca.crt`, and `ID.token` or `ID.tls.crt` and `ID.tls.key`, for each replication peer that is a
    /// secured Staffa. Its keys can change with no restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peers_secret: Option<String>,
}

impl Default for Security {
    fn default() -> Self {
        Self {
            tls: None,
            tls_secret: None,
            tls_names: Vec::new(),
            authentication: true,
            superusers: Vec::new(),
            peers_secret: None,
        }
    }
}

impl Security {
    pub fn has_tls(&self) -> bool {
        self.tls.unwrap_or(self.authentication)
    }
}
