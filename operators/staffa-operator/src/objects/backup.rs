//! The CronJob that a `StaffaBackup` becomes.

use k8s_openapi::DeepMerge;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::pod::{container_security, keys_from, literal, pod_security, variable};
use super::security::{Wiring, unless_empty};
use super::{COMPONENT, CONTAINER, INSTANCE, Objects, overlay};
use crate::{MANAGER, Role, StaffaBackup, StaffaCluster};

/// The label of a CronJob, its Jobs and their Pods that names their `StaffaBackup`.
pub const BACKUP: &str = "staffa.dev/backup";
pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
/// Each goes on where the last stopped.
const RETRIES: u32 = 4;

pub fn name(backup: &StaffaBackup) -> String {
    format!("{}-backup", backup.name_any())
}

/// Fails with the field of an overlay that is wrong.
pub fn cron_job(backup: &StaffaBackup, cluster: &StaffaCluster, image: &str) -> Result<Value, String> {
    let spec = &backup.spec;
    // With the cluster's name, so that its NetworkPolicy admits the Pods.
    let mut labels = json!({"app.kubernetes.io/name": "staffa", INSTANCE: spec.cluster, COMPONENT: "backup", BACKUP: backup.name_any()});
    let mut template = overlay::parse("the operator's own template", &plain_template(backup, cluster, image))?;
    if let Some(given) = &cluster.spec.pod_template {
        let mut shared = overlay::parse("the cluster's spec.podTemplate", given)?;
        // A sidecar would keep the Job from ending.
        shared.spec.iter_mut().for_each(|pod| pod.containers.retain(|container| container.name == CONTAINER));
        overlay::merge(&mut template, shared);
    }
    if let Some(given) = &spec.pod_template {
        overlay::merge(&mut template, overlay::parse("spec.podTemplate", given)?);
    }
    template.merge_from(overlay::parse("the operator's own labels", &json!({"metadata": {"labels": labels}}))?);

    labels["app.kubernetes.io/managed-by"] = MANAGER.into();
    // A Job that never ends, as when its Pod cannot start, would keep every later one from starting.
    let deadline = i64::from(spec.max_age_hours) * 3600;
    let job = json!({"backoffLimit": RETRIES, "activeDeadlineSeconds": deadline, "template": template});
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": name(backup), "labels": labels, "ownerReferences": Vec::from_iter(backup.controller_owner_ref(&()))},
        "spec": {
            "schedule": spec.schedule,
            "timeZone": spec.time_zone,
            "suspend": spec.suspend,
            "concurrencyPolicy": "Forbid",
            "successfulJobsHistoryLimit": 1,
            "failedJobsHistoryLimit": 1,
            "jobTemplate": {"metadata": {"labels": labels}, "spec": job},
        },
    }))
}

fn plain_template(backup: &StaffaBackup, cluster: &StaffaCluster, image: &str) -> Value {
    let (spec, gateway) = (&backup.spec, Objects { cluster, image, role: Role::Gateway });
    let mut arguments = vec![
        literal(&spec.s3.url),
        // The Job's, so that a Pod which follows a failed one resumes its backup.
        "--name=$(JOB_NAME)".into(),
        format!("--keep={}", spec.keep),
        format!("--connect={}:{}", gateway.name(), Role::Gateway.grpc_port()),
    ];
    arguments.extend(spec.tables.iter().map(|table| format!("--table={}", literal(table))));

    let job_name = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{JOB_NAME}']")}});
    let mut variables = vec![json!({"name": "JOB_NAME", "valueFrom": job_name})];
    let is_plain = spec.s3.endpoint.as_ref().map(|endpoint| endpoint.starts_with("http://").to_string());
    let own = [
        ("BACKUP_AWS_ENDPOINT", spec.s3.endpoint.clone()),
        ("BACKUP_AWS_ALLOW_HTTP", is_plain),
        ("BACKUP_AWS_REGION", spec.s3.region.clone()),
    ];
    let texts = gateway.store().chain(own.into_iter().filter_map(|(name, value)| Some((name, value?))));
    variables.extend(texts.map(|(name, text)| variable(name, &text)));
    variables.extend(gateway.credentials());
    variables.extend(spec.s3.credentials_secret.iter().flat_map(|secret| keys_from(secret, "BACKUP_")));
    let secrets = Wiring(cluster).for_backup();
    variables.extend(secrets.variables);
    json!({"spec": {
        "volumes": unless_empty(secrets.volumes),
        "containers": [{
            "name": CONTAINER,
            "image": image,
            "imagePullPolicy": cluster.spec.image_pull_policy,
            "command": ["staffa", "backup", "create"],
            "args": arguments,
            "env": variables,
            "volumeMounts": unless_empty(secrets.mounts),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": container_security(),
        }],
        "restartPolicy": "Never",
        "serviceAccountName": cluster.spec.service_account_name,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": pod_security(),
    }})
}
