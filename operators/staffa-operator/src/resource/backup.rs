//! The `StaffaBackup` resource.

#![allow(clippy::duplicated_attributes, reason = "several columns are of one type")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Condition;
use super::spec::{OBJECT_NAME, any_object};

/// Backups of a cluster, on a schedule.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "staffa.dev", version = "v1", kind = "StaffaBackup", namespaced, status = "StaffaBackupStatus")]
#[kube(doc = "Scheduled backups of a StaffaCluster to another bucket. Deleting it keeps the backups.")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"))]
#[kube(printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(
    name = "Succeeded",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"LastBackupSucceeded\")].status"
))]
#[kube(printcolumn(name = "Last success", type_ = "date", json_path = ".status.lastSuccessTime"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct StaffaBackupSpec {
    /// The name of a StaffaCluster in this namespace.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub cluster: String,
    /// As a CronJob's, such as `0 3 * * *` or `@daily`.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// The schedule's, such as `Europe/Rome`.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
    /// Where the backups go.
    pub s3: Destination,
    /// How many of this cluster's backups stay there. Older ones go once a new one is complete.
    #[serde(default = "a_weeks")]
    #[schemars(range(min = 1, max = 10_000))]
    pub keep: i32,
    /// The tables to copy. With none, all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(regex(pattern = r"^[^\s,]+$")))]
    pub tables: Vec<String>,
    /// The alert `StaffaBackupTooOld` fires when the last success is older than this.
    #[serde(default = "a_day_and_a_bit")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_age_hours: i32,
    /// Starts no more backups.
    #[serde(default)]
    pub suspend: bool,
    /// A Pod template that is merged last, after the cluster's `podTemplate` without its sidecars. The container's
    /// name is `staffa`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
}

fn utc() -> String {
    "Etc/UTC".into()
}

fn a_weeks() -> i32 {
    7
}

fn a_day_and_a_bit() -> i32 {
    26
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    /// `s3://BUCKET/PREFIX`. The bucket must exist. Give each StaffaBackup its own prefix.
    #[schemars(regex(pattern = r"^s3://[-._a-zA-Z0-9]+(/\S*)?$"), length(max = 512))]
    pub url: String,
    /// The store's address, if it is not the cluster's.
    #[schemars(regex(pattern = r"^https?://\S+$"), length(max = 512))]
    pub endpoint: Option<String>,
    /// The bucket's region, if it is not the cluster's.
    #[schemars(regex(pattern = "^[-._a-zA-Z0-9]+$"), length(max = 64))]
    pub region: Option<String>,
    /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Without it, the cluster's credentials.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub credentials_secret: Option<String>,
}

/// The backups as the operator last saw them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaffaBackupStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// `Ready`, which says that backups are scheduled, and once one has ended, `LastBackupSucceeded`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The name of the newest complete backup.
    pub last_backup: Option<String>,
    /// When that one was complete.
    #[schemars(extend("format" = "date-time"))]
    pub last_success_time: Option<String>,
}
