//! What the operator tells.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The cluster as the operator last saw it. The figures come from the active master, and are absent without one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaffaClusterStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// `Ready`, `Reconciling` and `Degraded`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The image that the Pods have, or are being given.
    pub image: Option<String>,
    /// The region servers' Pods, for the scale subresource.
    pub replicas: Option<i32>,
    /// Their labels, for the scale subresource.
    pub selector: Option<String>,
    /// The region servers that answer the master.
    pub servers: Option<i64>,
    /// The regions that they serve, with meta.
    pub regions: Option<i64>,
    /// The regions that should be served and are not.
    pub regions_in_transition: Option<i64>,
    /// The journal nodes that are registered.
    pub journal_nodes: Option<i64>,
    /// The active master's Pod.
    pub active_master: Option<String>,
    /// The active master's release.
    pub version: Option<String>,
    /// The id that is stored in the bucket. It stays while no master is active.
    pub cluster_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which condition this is.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True` or `False`.
    pub status: String,
    /// Why, in one word.
    pub reason: String,
    /// Why, with the Pod or region and the cause.
    pub message: String,
    /// The generation of the spec that it is about.
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl StaffaClusterStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}
