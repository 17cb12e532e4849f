//! The objects that a cluster becomes, as they are applied.

pub mod backup;
mod overlay;
mod pod;
pub mod security;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::{MANAGER, Role, StaffaCluster};

pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const COMPONENT: &str = "app.kubernetes.io/component";
/// The selector of everything that the operator makes.
pub const MANAGED: &str = "app.kubernetes.io/managed-by=staffa-operator";
/// The annotation of a Pod that stands for the part of the spec that it was made from.
pub const REVISION: &str = "staffa.dev/revision";
pub const CONTAINER: &str = "staffa";
/// The name of a journal node's volume, and of its claim's template.
const JOURNAL: &str = "journal";

/// Builds the objects of one role.
pub struct Objects<'a> {
    pub cluster: &'a StaffaCluster,
    pub image: &'a str,
    pub role: Role,
}

impl Objects<'_> {
    /// Of the role's workload, Service and disruption budget alike.
    pub fn name(&self) -> String {
        format!("{}-{}", self.cluster.name_any(), self.role.name())
    }

    fn labels(&self) -> Value {
        json!({
            "app.kubernetes.io/name": "staffa",
            "app.kubernetes.io/managed-by": MANAGER,
            INSTANCE: self.cluster.name_any(),
            COMPONENT: self.role.name(),
        })
    }

    fn object(&self, api_version: &str, kind: &str, spec: Value) -> Value {
        let owners = Vec::from_iter(self.cluster.controller_owner_ref(&()));
        let metadata = json!({"name": self.name(), "labels": self.labels(), "ownerReferences": owners});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// A StatefulSet, whose Pods the operator replaces, or the gateways' Deployment.
    pub fn workload(&self, replicas: i32, template: &PodTemplateSpec) -> Value {
        let mut spec = json!({"replicas": replicas, "selector": {"matchLabels": self.labels()}, "template": template});
        if self.role == Role::Gateway {
            spec["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
            return self.object("apps/v1", "Deployment", spec);
        }
        spec["serviceName"] = self.name().into();
        spec["podManagementPolicy"] = "Parallel".into();
        spec["updateStrategy"] = json!({"type": "OnDelete"});
        if self.role == Role::Journal {
            let journals = self.cluster.spec.journals.clone().unwrap_or_default();
            let mut claim =
                json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": journals.storage}}});
            journals.storage_class.into_iter().for_each(|class| claim["storageClassName"] = class.into());
            let metadata = json!({"name": JOURNAL});
            spec["volumeClaimTemplates"] =
                json!([{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}]);
        }
        self.object("apps/v1", "StatefulSet", spec)
    }

    pub fn service(&self) -> Value {
        let port = |name: &str, port: u16| json!({"name": name, "port": port, "targetPort": name, "protocol": "TCP"});
        let (grpc, http) = (port("grpc", self.role.grpc_port()), port("http", self.role.http_port()));
        if self.role != Role::Gateway {
            let spec = json!({"clusterIP": "None", "selector": self.labels(), "ports": [grpc, http]});
            return self.object("v1", "Service", spec);
        }
        let wanted = &self.cluster.spec.service;
        let hbase = self.role.hbase_ports().iter().map(|&(name, number)| port(name, number));
        let ports: Vec<_> = [grpc].into_iter().chain(hbase).collect();
        let spec = json!({"type": wanted.kind, "selector": self.labels(), "ports": ports});
        let mut service = self.object("v1", "Service", spec);
        service["metadata"]["annotations"] = json!(wanted.annotations);
        service
    }

    /// One Pod at a time, even the only one, and any that is not ready: a node can always be drained.
    pub fn disruption_budget(&self) -> Value {
        let spec = json!({
            "selector": {"matchLabels": self.labels()},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        });
        self.object("policy/v1", "PodDisruptionBudget", spec)
    }
}
