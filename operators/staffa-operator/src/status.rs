//! A cluster's status, from what has been seen of it.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use staffa_model::ClusterStatus;

use crate::objects::{COMPONENT, INSTANCE, MANAGED};
use crate::plan::{Group, outage};
use crate::pods::Cause;
use crate::resource::{Condition, StaffaClusterStatus};
use crate::{Role, StaffaCluster};

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const DEGRADED: &str = "Degraded";
/// An event's note may have 1,024 bytes.
const MAX_MESSAGE_BYTES: usize = 1000;

pub struct Seen<'a> {
    pub cluster: &'a StaffaCluster,
    pub image: &'a str,
    pub groups: &'a [Group],
    pub database: Option<&'a ClusterStatus>,
    pub progress: Option<Cause>,
    /// Why the spec could not be applied.
    pub refusal: Option<Cause>,
}

impl Seen<'_> {
    pub fn status(&self, now: Timestamp) -> StaffaClusterStatus {
        let pods =
            |role: Role| self.groups.iter().filter(move |group| group.role == role).flat_map(|group| &group.pods);
        let failing = self.groups.iter().flat_map(|group| &group.pods).find_map(|pod| {
            pod.failure().map(|cause| Cause::new(cause.reason, format!("Pod {}: {}", pod.name, cause.message)))
        });
        let missing = self.groups.iter().find_map(|group| Some(Cause::new("PodRefused", group.refusal.as_ref()?)));
        let fault = self.refusal.clone().or(missing).or(failing);
        let no_gateway = || Cause::new("NoGateway", "no gateway is ready");
        let outage = outage(self.database).or_else(|| pods(Role::Gateway).all(|pod| !pod.is_ready()).then(no_gateway));
        let outage = outage.map(|outage| match &fault {
            Some(fault) => Cause::new(outage.reason, format!("{}; {}", outage.message, fault.message)),
            None => outage,
        });
        let progress = self.refusal.clone().or(self.progress.clone());
        let conditions = [
            (READY, outage.is_none(), outage.unwrap_or(Cause::new("Serving", "every region is served"))),
            (RECONCILING, progress.is_some(), progress.unwrap_or(Cause::new("UpToDate", "every Pod is as specified"))),
            (DEGRADED, fault.is_some(), fault.unwrap_or(Cause::new("Healthy", "no Pod is failing"))),
        ];

        let count = |count: fn(&ClusterStatus) -> usize| self.database.map(|status| count(status) as i64);
        let active_master = self.database.map(|status| {
            pods(Role::Master).find(|pod| pod.is_at(&status.master)).map_or(&status.master, |pod| &pod.name).clone()
        });
        let (name, component) = (self.cluster.name_any(), Role::RegionServer.name());
        StaffaClusterStatus {
            observed_generation: self.cluster.metadata.generation,
            conditions: conditions.map(|(kind, holds, cause)| self.condition(kind, holds, &cause, now)).into(),
            image: Some(self.image.into()),
            replicas: Some(pods(Role::RegionServer).count() as i32),
            selector: Some(format!("{MANAGED},{INSTANCE}={name},{COMPONENT}={component}")),
            servers: count(|status| status.servers.len()),
            regions: count(|status| status.servers.iter().map(|load| load.regions.len()).sum()),
            regions_in_transition: count(|status| status.regions_in_transition.len()),
            journal_nodes: count(|status| status.journal_nodes.len()),
            active_master,
            version: self.database.map(|status| status.version.clone()),
            cluster_id: self
                .database
                .map(|status| status.cluster_id.clone())
                .or_else(|| self.cluster.status.as_ref()?.cluster_id.clone()),
        }
    }

    fn condition(&self, kind: &str, holds: bool, cause: &Cause, now: Timestamp) -> Condition {
        let last = self.cluster.status.as_ref().and_then(|status| status.condition(kind));
        Condition::after(last, kind, holds, cause, self.cluster.metadata.generation, now)
    }
}

impl Condition {
    /// It keeps the time of `last`, unless it has changed since.
    pub(crate) fn after(
        last: Option<&Self>,
        kind: &str,
        holds: bool,
        cause: &Cause,
        generation: Option<i64>,
        now: Timestamp,
    ) -> Self {
        let since = last.filter(|last| last.is_true() == holds).map(|last| last.last_transition_time.clone());
        Self {
            kind: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: cause.reason.into(),
            message: cause.message[..cause.message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
            observed_generation: generation.unwrap_or_default(),
            last_transition_time: since.unwrap_or_else(|| format!("{now:.0}")),
        }
    }
}

/// The conditions that deserve an event, each with whether it is bad news.
pub fn news<'a>(last: Option<&StaffaClusterStatus>, now: &'a StaffaClusterStatus) -> Vec<(&'a Condition, bool)> {
    let tell = |now: &'a Condition| {
        let last = last.and_then(|last| last.condition(&now.kind));
        let is_bad = now.is_true() == (now.kind == DEGRADED) && now.kind != RECONCILING;
        // A message alone can differ at every look, with a count or a time in it.
        let has_changed = last.is_some_and(|last| {
            last.reason != now.reason || (is_bad && last.observed_generation != now.observed_generation)
        });
        (has_changed || (last.is_none() && now.kind == DEGRADED && is_bad)).then_some((now, is_bad))
    };
    now.conditions.iter().filter_map(tell).collect()
}
