//! What a user asks for.

#![allow(clippy::duplicated_attributes, reason = "several columns are of one type")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Security, Settings, StaffaClusterStatus};
use crate::Role;

pub(super) const OBJECT_NAME: &str = "^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$";
const ETCD_MEMBER: &str = r"^https?://([-.a-zA-Z0-9]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$";

/// A database on an S3 bucket.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "staffa.dev", version = "v1", kind = "StaffaCluster", namespaced, status = "StaffaClusterStatus")]
#[kube(shortname = "staffa", doc = "A Staffa database. Deleting it keeps its bucket, and a new one adopts that.")]
#[kube(scale(
    spec_replicas_path = ".spec.regionServers.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Servers", type_ = "integer", json_path = ".status.servers"))]
#[kube(printcolumn(name = "Regions", type_ = "integer", json_path = ".status.regions"))]
#[kube(printcolumn(name = "In transition", type_ = "integer", json_path = ".status.regionsInTransition"))]
#[kube(printcolumn(name = "Active master", type_ = "string", json_path = ".status.activeMaster"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(
    name = "State",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Reconciling\")].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct StaffaClusterSpec {
    /// Where the data is.
    pub s3: S3,
    /// The etcd that says who is alive. It holds no data.
    pub etcd: Etcd,
    /// The image of every Pod. Without it, a new cluster takes the operator's default, and keeps that.
    #[schemars(regex(pattern = r"^\S+$"), length(max = 512))]
    pub image: Option<String>,
    /// `Always`, `IfNotPresent` or `Never`.
    #[schemars(regex(pattern = "^(Always|IfNotPresent|Never)$"))]
    pub image_pull_policy: Option<String>,
    /// The ServiceAccount of the Pods that use the bucket, for workload identity. It needs no rights in Kubernetes.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub service_account_name: Option<String>,
    /// One is active, and the others stand by.
    #[serde(default)]
    pub masters: Members,
    /// They serve the regions. `kubectl scale` sets their number.
    #[serde(default)]
    pub region_servers: Members,
    /// They stand behind the Service that clients call.
    #[serde(default)]
    pub gateways: Members,
    /// With these, a write waits for two disks and not for the bucket. `{}` gives three.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journals: Option<Journals>,
    /// The Service `NAME-gateway`.
    #[serde(default)]
    pub service: Service,
    /// Settings of `staffad`. A change restarts only the roles that take the setting.
    #[serde(default)]
    pub settings: Settings,
    /// TLS and authentication, both on by default. The cluster's own calls always need the Secret `NAME-credential`.
    #[serde(default)]
    pub security: Security,
    /// Serve `/metrics`, and nothing else, on the port `metrics`, to whoever shows the `token` of the Secret
    /// `NAME-metrics`. The chart sets it for its PodMonitor.
    #[serde(default)]
    pub metrics_port: bool,
    /// A Pod template that is merged over every role's. Lists merge by name, and the container's is `staffa`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
}

impl StaffaClusterSpec {
    pub fn members(&self, role: Role) -> Members {
        match (role, self.journals.clone()) {
            (Role::Master, _) => self.masters.clone(),
            (Role::RegionServer, _) => self.region_servers.clone(),
            (Role::Gateway, _) => self.gateways.clone(),
            (Role::Journal, Some(Journals { replicas, resources, pod_template, .. })) => {
                Members { replicas, resources, pod_template }
            }
            (Role::Journal, None) => Members { replicas: 0, ..Members::default() },
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// `s3://BUCKET/PREFIX`. The bucket must exist. No other cluster may use the prefix at the same time. It cannot
    /// change once the cluster has served.
    #[schemars(regex(pattern = r"^s3://[-._a-zA-Z0-9]+(/\S*)?$"), length(max = 512))]
    pub url: String,
    /// The address of a store other than Amazon's, such as `https://minio.example:9000`.
    #[schemars(regex(pattern = r"^https?://\S+$"), length(max = 512))]
    pub endpoint: Option<String>,
    /// The bucket's region. Without it, `us-east-1` or the one that workload identity gives.
    #[schemars(regex(pattern = "^[-._a-zA-Z0-9]+$"), length(max = 64))]
    pub region: Option<String>,
    /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Leave it out for workload identity.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub credentials_secret: Option<String>,
    /// Take credentials from the node's instance metadata service.
    #[serde(default)]
    pub instance_credentials: bool,
    /// A Secret whose `ca.crt` has the endpoint's authority, if that is a private one.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub ca_secret: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.prefix) == has(oldSelf.prefix) && (!has(self.prefix) || self.prefix == oldSelf.prefix)",
    "message": "cannot change, or old and new Pods would not see each other; delete the resource and create it again",
    "fieldPath": ".prefix",
}, {
    "rule": "self.endpoints.all(member, member.startsWith('https') == has(self.caSecret))",
    "message": "is needed if the endpoints are https://, and only then",
    "fieldPath": ".caSecret",
}]))]
#[serde(rename_all = "camelCase")]
pub struct Etcd {
    /// Its members, each as `http://HOST:PORT` or `https://HOST:PORT`. Old and new values must be of one etcd.
    #[schemars(length(min = 1, max = 16), inner(regex(pattern = ETCD_MEMBER), length(max = 512)))]
    pub endpoints: Vec<String>,
    /// What the cluster's keys start with; by default `/staffa/NAMESPACE/NAME`. It cannot change.
    #[schemars(regex(pattern = r"^/\S+$"), length(max = 256))]
    pub prefix: Option<String>,
    /// A Secret whose `ca.crt` has the authority of members at `https://`.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub ca_secret: Option<String>,
    /// A Secret with the `tls.crt` and `tls.key` to show them.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub cert_secret: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Members {
    /// How many Pods. With none of any role, the database is stopped and its data stays.
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: i32,
    /// The container's. The memory budget is three fifths of the memory limit, or else of the request. Without this,
    /// a region server is limited to 1Gi and the others to 512Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// A Pod template that is merged last.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
}

impl Default for Members {
    fn default() -> Self {
        Self { replicas: 2, resources: None, pod_template: None }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Journals {
    /// How many Pods: three, or more to spread the load. With none, writes wait for the bucket and the volumes stay.
    #[schemars(range(min = 0, max = 100))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self != 1", "message": "a write needs two journal nodes"}]))]
    pub replicas: i32,
    /// The size of each one's volume, which holds a file of 512 MiB. It counts only when the StatefulSet is made.
    #[schemars(regex(pattern = "^[1-9][0-9]{0,3}[GT]i?$"))]
    pub storage: String,
    /// The volumes' class, likewise. Its time to sync is what a write waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub storage_class: Option<String>,
    /// The container's. Without this, it is limited to 512Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// A Pod template that is merged last.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
}

impl Default for Journals {
    fn default() -> Self {
        Self { replicas: 3, storage: "1Gi".into(), storage_class: None, resources: None, pod_template: None }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    /// Quantities by resource, as in a Pod.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Quantity>,
    /// Quantities by resource, as in a Pod.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Service {
    /// `ClusterIP`, `NodePort` or `LoadBalancer`. Without authentication, whoever can reach it can read and change all data.
    #[serde(rename = "type")]
    #[schemars(regex(pattern = "^(ClusterIP|NodePort|LoadBalancer)$"))]
    pub kind: String,
    /// The load balancer's `HOST:PORT`, for HBase's clients outside Kubernetes. With it, those inside use it too.
    #[serde(rename = "externalAddress", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([-.a-zA-Z0-9]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$"))]
    pub external_address: Option<String>,
    /// For the load balancer's settings.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Default for Service {
    fn default() -> Self {
        Self { kind: "ClusterIP".into(), external_address: None, annotations: BTreeMap::new() }
    }
}

pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    let quantity = json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$",
    });
    json_schema!({"type": "object", "additionalProperties": quantity})
}
