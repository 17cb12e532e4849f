//! What a Pod's status says of it.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use staffa_model::LogId;

use crate::Role;
use crate::objects::{COMPONENT, CONTAINER, REVISION};

/// A Pod that has been ready for this long has proved its template.
const STEADY_AFTER: SignedDuration = SignedDuration::from_secs(5);
/// A Pod that has not been ready for this long is failing, even if Kubernetes gives no cause.
const FAILING_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// A Pod that comes back from a crash has not proved its template until it has stayed up for this long.
const CRASH_COUNTS_FOR: SignedDuration = SignedDuration::from_mins(3);
/// By then no lease can be running, and a report would tell the master nothing.
const EXIT_IS_NEWS_FOR: SignedDuration = SignedDuration::from_mins(10);

/// A condition's reason and message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Steady,
    NewlyReady,
    /// Not ready, as yet for no known cause.
    Starting,
    Failing(Cause),
    Terminating,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub uid: Option<String>,
    pub ip: Option<IpAddr>,
    pub revision: String,
    pub health: Health,
    /// Lately.
    pub has_crashed: bool,
}

impl Member {
    pub fn of(pod: &Pod, now: Timestamp) -> Self {
        let revision = pod.annotations().get(REVISION).cloned().unwrap_or_default();
        let mut crashes = containers(pod).flat_map(ends).filter(|end| end.exit_code != 0);
        let has_crashed =
            crashes.any(|end| end.finished_at.as_ref().is_some_and(|at| now.duration_since(at.0) < CRASH_COUNTS_FOR));
        Self { name: pod.name_any(), uid: pod.uid(), ip: ip(pod), revision, health: health(pod, now), has_crashed }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.health, Health::Steady | Health::NewlyReady)
    }

    pub fn failure(&self) -> Option<&Cause> {
        if let Health::Failing(cause) = &self.health { Some(cause) } else { None }
    }

    /// Its place in a StatefulSet.
    pub fn ordinal(&self) -> Option<i32> {
        self.name.rsplit_once('-')?.1.parse().ok()
    }

    /// Whether the database knows it by this address.
    pub fn is_at(&self, address: &str) -> bool {
        address.parse::<SocketAddr>().is_ok_and(|address| Some(address.ip()) == self.ip)
    }
}

pub fn has_role(pod: &Pod, role: Role) -> bool {
    pod.labels().get(COMPONENT).is_some_and(|component| component == role.name())
}

pub fn ip(pod: &Pod) -> Option<IpAddr> {
    pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
}

/// The runs that have certainly ended lately. A region server writes its id where the kubelet reads it only after
/// that very container's end, so a Pod that is deleted or out of reach has none.
pub fn exited_runs(pod: &Pod, now: Timestamp) -> Vec<LogId> {
    let run = |end: &ContainerStateTerminated| {
        let is_news = now.duration_since(end.finished_at.as_ref()?.0) < EXIT_IS_NEWS_FOR;
        end.message.as_ref()?.strip_suffix('\n').filter(|id| id.len() == 16 && is_news)?.parse().ok()
    };
    containers(pod).filter(|container| container.name == CONTAINER).flat_map(ends).filter_map(run).collect()
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
}

/// The latest first.
fn ends(container: &ContainerStatus) -> impl Iterator<Item = &ContainerStateTerminated> {
    container.state.iter().chain(&container.last_state).filter_map(|state| state.terminated.as_ref())
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn health(pod: &Pod, now: Timestamp) -> Health {
    let ready = condition(pod, "Ready");
    let since = ready.and_then(|ready| ready.last_transition_time.clone()).or(pod.creation_timestamp());
    let age = since.map_or(SignedDuration::ZERO, |since| now.duration_since(since.0));
    if pod.metadata.deletion_timestamp.is_some() {
        return Health::Terminating;
    }
    if ready.is_some_and(|ready| ready.status == "True") {
        return if age >= STEADY_AFTER { Health::Steady } else { Health::NewlyReady };
    }
    let unscheduled = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False");
    let unscheduled = unscheduled.map(|it| Cause::new("Unschedulable", it.message.clone().unwrap_or_default()));
    let overdue = (age >= FAILING_AFTER).then(|| Cause::new("PodNotReady", "it is not ready"));
    unscheduled.or_else(|| containers(pod).find_map(trouble)).or(overdue).map_or(Health::Starting, Health::Failing)
}

fn trouble(container: &ContainerStatus) -> Option<Cause> {
    let state = container.state.as_ref()?;
    let Some(waiting) = &state.waiting else {
        return state.terminated.as_ref().filter(|end| end.exit_code != 0).map(exit_cause);
    };
    let said = waiting.message.as_ref().or(waiting.reason.as_ref()).cloned().unwrap_or_default();
    match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => ends(container).next().map(exit_cause),
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            Some(Cause::new("ImageUnavailable", format!("cannot get the image {}: {said}", container.image)))
        }
        _ => Some(Cause::new("ContainerCannotStart", said)),
    }
}

/// After a failure, the message is the end of the container's log.
fn exit_cause(end: &ContainerStateTerminated) -> Cause {
    let message = end.message.as_deref().unwrap_or_default();
    let error = message.lines().rev().find_map(|line| line.strip_prefix("ERROR: ").or(line.strip_prefix("error: ")));
    let reason = end.reason.as_deref().unwrap_or("Error");
    let cause = error.unwrap_or(if reason == "StartError" { message } else { reason });
    Cause::new("ContainerExits", format!("it exits with {}: {cause}", end.exit_code))
}
