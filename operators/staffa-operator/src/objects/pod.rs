//! The Pod template of a role.

use bytesize::ByteSize;
use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::security::{Parts, Wiring, unless_empty};
use super::{CONTAINER, JOURNAL, Objects, REVISION, overlay};
use crate::Role;

const CACHE: &str = "cache";
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
const CACHE_DIR: &str = "/var/cache/staffa";
const JOURNAL_MOUNT: &str = "/var/lib/staffa";
/// The image's group. A new volume belongs to root.
const VOLUME_GROUP: u32 = 65532;
const ZONE: &str = "topology.kubernetes.io/zone";
/// For the container's logs, which count as ephemeral storage too.
const LOG_BYTES: u64 = 64 << 20;
const METRICS_PORT: u16 = 16060;
/// The kubelet puts this file into the status of the very container that wrote it, once that has ended.
const TERMINATION_LOG: &str = "/dev/termination-log";
/// A region server has 60 s to hand its regions over, and 25 s to flush what is left.
const GRACE_SECONDS: u32 = 100;
/// Time for every node to stop sending new connections to a gateway.
const GATEWAY_LINGER_SECONDS: u32 = 5;

impl Objects<'_> {
    /// Stands for what the user has asked of this role's Pods, and not for how the operator renders that. So neither
    /// scaling nor another release of the operator changes it. After a `-` comes the cluster's channel.
    pub fn revision(&self) -> String {
        let (spec, members) = (&self.cluster.spec, self.cluster.spec.members(self.role));
        let mut wishes = json!([self.image, spec.image_pull_policy, spec.etcd.endpoints, spec.etcd.prefix]);
        wishes = json!([wishes, spec.settings.variables(self.role), members.resources, self.overlays().map(|it| it.1)]);
        if self.role != Role::Gateway {
            let s3 = &spec.s3;
            let store = json!([s3.url, s3.endpoint, s3.region, s3.credentials_secret, s3.instance_credentials]);
            wishes = json!([wishes, store, spec.service_account_name]);
        }
        if let Some(address) = self.external_address() {
            wishes = json!([wishes, address]);
        }
        let s3_ca = spec.s3.ca_secret.as_ref().filter(|_| self.role != Role::Gateway);
        wishes = json!([wishes, [spec.security.superusers, spec.etcd.ca_secret, spec.etcd.cert_secret, s3_ca]]);
        if let Some(secret) = spec.security.peers_secret.as_ref().filter(|_| self.role == Role::Master) {
            wishes = json!([wishes, secret]);
        }
        if spec.metrics_port {
            wishes = json!([wishes, METRICS_PORT]);
        }
        wishes.sort_all_objects();
        format!("{:016x}-{}", xxh3_64(wishes.to_string().as_bytes()), Wiring(self.cluster).channel())
    }

    /// The volumes, with their mounts, and the variables that lead to Secrets.
    fn parts(&self) -> Parts {
        let mut parts = Wiring(self.cluster).for_role(self.role);
        if self.role == Role::RegionServer {
            parts.volumes.insert(0, json!({"name": CACHE, "emptyDir": {}}));
            parts.mounts.insert(0, json!({"name": CACHE, "mountPath": CACHE_DIR}));
        }
        if self.role == Role::Journal {
            parts.mounts.insert(0, json!({"name": JOURNAL, "mountPath": JOURNAL_MOUNT}));
        }
        parts
    }

    /// Fails with the field of an overlay that is wrong.
    pub fn template(&self) -> Result<PodTemplateSpec, String> {
        let mut overlays = Vec::new();
        for (field, given) in self.overlays() {
            overlays.extend(given.as_ref().map(|given| overlay::parse(field, given)).transpose()?);
        }
        let mut template = overlay::parse("the operator's own template", &self.plain_template())?;
        overlays.into_iter().for_each(|given| overlay::merge(&mut template, given));
        self.request_room_for_cache(&mut template);
        let identity = json!({"metadata": {"labels": self.labels(), "annotations": {REVISION: self.revision()}}});
        template.merge_from(overlay::parse("the operator's own labels", &identity)?);
        Ok(template)
    }

    /// Without the request, a node that is short of disk takes the Pod, and then evicts it first.
    fn request_room_for_cache(&self, template: &mut PodTemplateSpec) -> Option<()> {
        let pod = template.spec.as_mut()?;
        let cache = pod.volumes.as_ref()?.iter().find(|volume| volume.name == CACHE)?;
        cache.empty_dir.as_ref().filter(|directory| directory.medium.as_deref() != Some("Memory"))?;
        let bytes = self.cluster.spec.settings.cache_size().parse::<ByteSize>().ok()?.0.saturating_add(LOG_BYTES);
        let container = pod.containers.iter_mut().find(|container| container.name == CONTAINER)?;
        let resources = container.resources.get_or_insert_default();
        // A limit is the request too, where there is none.
        if resources.limits.as_ref().is_none_or(|limits| !limits.contains_key(EPHEMERAL_STORAGE)) {
            let request = Quantity(format!("{}Mi", bytes.div_ceil(1 << 20)));
            resources.requests.get_or_insert_default().entry(EPHEMERAL_STORAGE.into()).or_insert(request);
        }
        Some(())
    }

    fn external_address(&self) -> Option<&String> {
        self.cluster.spec.service.external_address.as_ref().filter(|_| self.role == Role::Gateway)
    }

    fn overlays(&self) -> [(&'static str, Option<Value>); 2] {
        let field = match self.role {
            Role::Master => "spec.masters.podTemplate",
            Role::RegionServer => "spec.regionServers.podTemplate",
            Role::Gateway => "spec.gateways.podTemplate",
            Role::Journal => "spec.journals.podTemplate",
        };
        let spec = &self.cluster.spec;
        [("spec.podTemplate", spec.pod_template.clone()), (field, spec.members(self.role).pod_template)]
    }

    fn plain_template(&self) -> Value {
        let spread = |key: &str| {
            let selector = json!({"matchLabels": self.labels()});
            json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector})
        };
        let mut security = pod_security();
        if self.role == Role::Journal {
            security["fsGroup"] = VOLUME_GROUP.into();
        }
        json!({"spec": {
            "containers": [self.container()],
            "volumes": unless_empty(self.parts().volumes),
            "serviceAccountName": self.cluster.spec.service_account_name.as_ref().filter(|_| self.role != Role::Gateway),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "topologySpreadConstraints": [spread("kubernetes.io/hostname"), spread(ZONE)],
            "securityContext": security,
        }})
    }

    fn container(&self) -> Value {
        let probe = |path: &str, period: u32, failures: u32| {
            let get = json!({"path": path, "port": "http"});
            json!({"httpGet": get, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures})
        };
        let mut own_ports = vec![("grpc", self.role.grpc_port()), ("http", self.role.http_port())];
        own_ports.extend(self.cluster.spec.metrics_port.then_some(("metrics", METRICS_PORT)));
        let port = |(name, port): &(&str, u16)| json!({"name": name, "containerPort": port, "protocol": "TCP"});
        let linger = json!({"preStop": {"sleep": {"seconds": GATEWAY_LINGER_SECONDS}}});
        json!({
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": self.cluster.spec.image_pull_policy,
            "command": ["staffad", self.role.name()],
            "env": self.variables(),
            "ports": Vec::from_iter(own_ports.iter().chain(self.role.hbase_ports()).map(port)),
            "resources": self.resources(),
            "readinessProbe": probe("/readyz", 2, 3),
            "livenessProbe": probe("/healthz", 10, 6),
            "lifecycle": (self.role == Role::Gateway).then_some(linger),
            "volumeMounts": unless_empty(self.parts().mounts),
            "terminationMessagePath": TERMINATION_LOG,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": container_security(),
        })
    }

    fn resources(&self) -> Value {
        match &self.cluster.spec.members(self.role).resources {
            Some(resources) => json!(resources),
            None if self.role == Role::RegionServer => {
                json!({"requests": {"cpu": "250m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}})
            }
            None if self.role == Role::Journal => {
                json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}})
            }
            None => json!({"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}}),
        }
    }

    /// Variables and not flags, so that an overlay can replace one by its name.
    fn variables(&self) -> Vec<Value> {
        let (spec, resources) = (&self.cluster.spec, self.resources());
        let own_prefix =
            || format!("/staffa/{}/{}", self.cluster.namespace().unwrap_or_default(), self.cluster.name_any());
        let mut texts = vec![
            ("STAFFA_LISTEN", format!("0.0.0.0:{}", self.role.grpc_port())),
            ("STAFFA_HTTP", format!("0.0.0.0:{}", self.role.http_port())),
            ("STAFFA_ETCD", spec.etcd.endpoints.join(",")),
            ("STAFFA_ETCD_PREFIX", spec.etcd.prefix.clone().unwrap_or_else(own_prefix)),
        ];
        texts.extend(spec.metrics_port.then(|| ("STAFFA_METRICS", format!("0.0.0.0:{METRICS_PORT}"))));
        texts.extend(spec.settings.variables(self.role));
        texts.extend(self.external_address().map(|address| ("STAFFA_ADVERTISE", address.clone())));
        let mut variables = Vec::new();
        // With no limit, Kubernetes would give the node's whole memory as one.
        if let Some(bound) = ["limits", "requests"].into_iter().find(|bound| !resources[bound]["memory"].is_null()) {
            let source = json!({"resourceFieldRef": {"resource": format!("{bound}.memory")}});
            variables.push(json!({"name": "STAFFA_MEMORY_LIMIT", "valueFrom": source}));
        }
        if self.role != Role::Gateway {
            // A Pod's name would lead to its last address for as long as DNS is cached.
            variables.push(from_field("POD_IP", "status.podIP"));
            variables
                .push(json!({"name": "STAFFA_ADVERTISE", "value": format!("$(POD_IP):{}", self.role.grpc_port())}));
            variables.extend(self.credentials());
            texts.extend(self.store());
        }
        if self.role == Role::RegionServer {
            texts.extend([("STAFFA_ID_FILE", TERMINATION_LOG.into()), ("STAFFA_CACHE_DIR", CACHE_DIR.into())]);
            if texts.iter().all(|(name, _)| *name != "STAFFA_CACHE_SIZE") {
                texts.push(("STAFFA_CACHE_SIZE", spec.settings.cache_size().into()));
            }
        }
        if self.role == Role::Journal {
            texts.push(("STAFFA_DIR", format!("{JOURNAL_MOUNT}/journal")));
            // Newer releases of Kubernetes copy this label from the node. Without it the zone is empty.
            let zone = from_field("STAFFA_ZONE", &format!("metadata.labels['{ZONE}']"));
            variables.extend([zone, from_field("STAFFA_HOST", "spec.nodeName")]);
        }
        variables.extend(texts.iter().map(|(name, text)| variable(name, text)));
        variables.extend(self.parts().variables);
        variables
    }

    pub(super) fn store(&self) -> impl Iterator<Item = (&'static str, String)> {
        let s3 = &self.cluster.spec.s3;
        let is_plain = s3.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
        let variables = [
            ("STAFFA_DATA", Some(s3.url.clone())),
            ("STAFFA_INSTANCE_CREDENTIALS", s3.instance_credentials.then(|| "true".into())),
            ("AWS_ENDPOINT", s3.endpoint.clone()),
            ("AWS_ALLOW_HTTP", is_plain.then(|| "true".into())),
            ("AWS_REGION", s3.region.clone()),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = Value> {
        self.cluster.spec.s3.credentials_secret.iter().flat_map(|secret| keys_from(secret, ""))
    }
}

/// The variables that hold a Secret's keys to S3, with `prefix` before their names.
pub(super) fn keys_from(secret: &str, prefix: &str) -> [Value; 2] {
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|key| from_secret(&format!("{prefix}{key}"), secret, key))
}

pub(super) fn from_secret(variable: &str, secret: &str, key: &str) -> Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

fn from_field(variable: &str, path: &str) -> Value {
    json!({"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

pub(super) fn variable(name: &str, text: &str) -> Value {
    json!({"name": name, "value": literal(text)})
}

/// Kubernetes would expand `$(NAME)` in a variable or an argument.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// The user is the image's, or the one that OpenShift picks.
pub(super) fn pod_security() -> Value {
    json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
}

pub(super) fn container_security() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}
