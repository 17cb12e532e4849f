//! One look at a cluster: see what is there, take the next step, and write the status.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Event as CoreEvent, Pod, PodTemplateSpec, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DeleteParams, DynamicObject, EvictParams, ListParams, Patch, PatchParams, Preconditions};
use kube::runtime::controller::Action;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Api, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use staffa_model::{AdminCommand, ClusterStatus};

use crate::controller::Context;
use crate::database::has_idle_server;
use crate::objects::{INSTANCE, MANAGED, Objects, REVISION};
use crate::plan::{self, Group, Step, Workload};
use crate::pods::{self, Cause, Health, Member};
use crate::resource::StaffaClusterStatus;
use crate::secrets::Secrets;
use crate::status::{self, Seen};
use crate::{MANAGER, Role, StaffaCluster};

/// Kubernetes tells of Pods, but the database has to be asked.
const RECONCILE_EVERY: Duration = Duration::from_secs(10);
const RECONCILE_EVERY_WHILE_CHANGING: Duration = Duration::from_secs(2);

struct Reconciliation<'a> {
    cluster: &'a StaffaCluster,
    context: &'a Context,
    namespace: String,
    image: String,
}

pub async fn run(cached: &StaffaCluster, context: &Context) -> Result<Action> {
    // Everything is read afresh: a cache could lack the last step, and a second Pod would then be evicted.
    let namespace = cached.namespace().unwrap_or_default();
    let cluster =
        Api::<StaffaCluster>::namespaced(context.client.clone(), &namespace).get_opt(&cached.name_any()).await?;
    let Some(cluster) = cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none()) else {
        return Ok(Action::await_change());
    };
    let image = context.image_of(&cluster).to_owned();
    Reconciliation { cluster: &cluster, context, namespace, image }.run().await
}

impl Reconciliation<'_> {
    async fn run(&self) -> Result<Action> {
        let selector = ListParams::default().labels(&format!("{MANAGED},{INSTANCE}={}", self.cluster.name_any()));
        let pods = self.pods().list(&selector).await?.items;
        let (mut groups, mut workloads) = (Vec::new(), Vec::new());
        for role in Role::ALL {
            let workload = self.api(&workload_kind(role)).get_opt(&self.objects(role).name()).await?;
            groups.push(self.group(role, workload.as_ref(), &pods).await);
            workloads.push(workload);
        }
        let masters: Vec<IpAddr> = groups[0].pods.iter().filter_map(|pod| pod.ip).collect();
        let secrets = Secrets::of(&self.context.client, self.cluster);
        let kept = secrets.keep(Timestamp::now()).await;
        let access = secrets.access().await;
        let (lack, access) = (kept.and(access.clone()).err(), access.unwrap_or_default());
        let database = self.context.database.status(&access, &masters).await.ok();

        let steps = plan::plan(&groups, database.as_ref());
        // No Pod is replaced by one that could not start.
        let mut refusal = if lack.is_some() { lack } else { self.take(&steps, &workloads).await.err() };
        if let Some(ClusterStatus { cluster_id, .. }) = &database {
            let (database, access, masters) = (&self.context.database, &access, &masters);
            let execute = |command| async move { database.execute(access, masters, &command).await };
            refusal = refusal.or(secrets.register_admin(cluster_id, execute).await.err());
        }
        let progress = steps.into_iter().find_map(|step| step.progress);
        let is_calm = progress.is_none() && plan::outage(database.as_ref()).is_none();
        if is_calm && database.as_ref().is_some_and(has_idle_server) {
            let _the_masters_balancer_follows =
                self.context.database.execute(&access, &masters, &AdminCommand::Balance).await;
        }

        let (cluster, image) = (self.cluster, &self.image);
        let seen = Seen { cluster, image, groups: &groups, database: database.as_ref(), progress, refusal };
        let status = seen.status(Timestamp::now());
        self.publish(&status).await?;
        let is_stuck = status.condition(status::DEGRADED).is_some_and(|degraded| degraded.is_true());
        Ok(Action::requeue(if is_calm || is_stuck { RECONCILE_EVERY } else { RECONCILE_EVERY_WHILE_CHANGING }))
    }

    async fn group(&self, role: Role, live: Option<&DynamicObject>, pods: &[Pod]) -> Group {
        // A Deployment keeps the Pods that a node has evicted.
        let is_over =
            |pod: &Pod| matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Failed" | "Succeeded"));
        let pods = pods.iter().filter(|pod| pods::has_role(pod, role) && !(role == Role::Gateway && is_over(pod)));
        let newest = pods.clone().filter_map(Pod::creation_timestamp).max();
        let mut pods: Vec<Member> = pods.map(|pod| Member::of(pod, Timestamp::now())).collect();
        if let Some(Member { ip: Some(ip), health: Health::Failing(cause), .. }) =
            pods.iter_mut().find(|pod| pod.failure().is_some())
            && cause.reason == "PodNotReady"
            && let Some(why) = self.context.database.why_not_ready(*ip, role).await
        {
            cause.message = why;
        }
        let workload = live.map(|DynamicObject { data, metadata, .. }| Workload {
            replicas: data["spec"]["replicas"].as_i64().unwrap_or_default() as i32,
            revision: data["spec"]["template"]["metadata"]["annotations"][REVISION].as_str().unwrap_or_default().into(),
            is_observed: data["status"]["observedGeneration"].as_i64() == metadata.generation,
        });
        let is_short = workload.as_ref().is_some_and(|workload| pods.len() < workload.replicas as usize);
        let refusal = match live.filter(|_| is_short) {
            Some(live) => self.why_no_pod(live, newest).await.map(|why| format!("{}: {why}", live.name_any())),
            None => None,
        };
        let (objects, wanted_replicas) = (self.objects(role), self.cluster.spec.members(role).replicas);
        Group {
            role,
            name: objects.name(),
            wanted_replicas,
            wanted_revision: objects.revision(),
            workload,
            pods,
            refusal,
        }
    }

    /// A Deployment tells in a condition, and a StatefulSet only in an event, which counts until it has made a Pod.
    async fn why_no_pod(&self, workload: &DynamicObject, newest_pod: Option<Time>) -> Option<String> {
        let mut conditions = workload.data["status"]["conditions"].as_array().into_iter().flatten();
        if let Some(failure) = conditions.find(|condition| condition["type"] == "ReplicaFailure") {
            return failure["message"].as_str().map(Into::into);
        }
        let failures =
            ListParams::default().fields(&format!("involvedObject.uid={},reason=FailedCreate", workload.uid()?));
        let events = Api::<CoreEvent>::namespaced(self.context.client.clone(), &self.namespace).list(&failures).await;
        let latest = events.ok()?.items.into_iter().max_by_key(|event| event.last_timestamp.clone())?;
        latest.message.filter(|_| latest.last_timestamp >= newest_pod)
    }

    async fn take(&self, steps: &[Step], workloads: &[Option<DynamicObject>]) -> Result<(), Cause> {
        let invalid = |problem: String| Cause::new("InvalidSpec", problem);
        let templates: Result<Vec<_>, _> = Role::ALL.iter().map(|&role| self.objects(role).template()).collect();
        for (((role, step), live), wanted) in
            Role::ALL.into_iter().zip(steps).zip(workloads).zip(templates.map_err(invalid)?)
        {
            if role == Role::Journal && live.is_none() && step.replicas == 0 {
                continue;
            }
            let objects = self.objects(role);
            let others = [ApiResource::erase::<Service>(&()), ApiResource::erase::<PodDisruptionBudget>(&())];
            check_owner(live.as_ref())?;
            for kind in &others {
                let found = self.api(kind).get_opt(&objects.name()).await;
                check_owner(found.map_err(|error| refused(&format!("read a {}", kind.kind), error))?.as_ref())?;
            }
            let claims = live.as_ref().and_then(|live| live.data["spec"].get("volumeClaimTemplates"));
            let live = live.as_ref().map(|live| &live.data["spec"]["template"]);
            let kept = live.filter(|live| !step.takes_template && !has_foreign_image(live, &json!(wanted)));
            let template =
                kept.map_or(Ok(wanted), PodTemplateSpec::deserialize).map_err(|error| invalid(error.to_string()))?;
            let mut workload = objects.workload(step.replicas, &template);
            // Kubernetes refuses any change to these.
            claims.into_iter().for_each(|claims| workload["spec"]["volumeClaimTemplates"] = claims.clone());
            self.apply(&workload_kind(role), workload).await?;
            for (kind, object) in others.iter().zip([objects.service(), objects.disruption_budget()]) {
                self.apply(kind, object).await?;
            }
            if let Some(pod) = &step.evict {
                self.evict(pod).await?;
            }
            for pod in &step.delete {
                self.note_removal(pod, self.pods().delete(&pod.name, &this_very(pod)).await.map(drop)).await?;
            }
        }
        Ok(())
    }

    async fn apply(&self, kind: &ApiResource, object: Value) -> Result<(), Cause> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let applied = self.api(kind).patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&object)).await;
        applied.map(drop).map_err(|error| refused(&format!("apply {} {name}", kind.kind), error))
    }

    /// Through the disruption budget, so that a rollout and a node's drain take turns.
    async fn evict(&self, pod: &Member) -> Result<(), Cause> {
        let eviction = EvictParams { delete_options: Some(this_very(pod)), ..EvictParams::default() };
        self.note_removal(pod, self.pods().evict(&pod.name, &eviction).await.map(drop)).await
    }

    async fn note_removal(&self, pod: &Member, outcome: kube::Result<()>) -> Result<(), Cause> {
        match outcome {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409 | 429) => {}
            Err(error) => return Err(refused(&format!("evict Pod {}", pod.name), error)),
            Ok(()) => {
                self.context.metrics.evictions.inc();
                self.tell(EventType::Normal, "ReplacingPod", format!("Pod {} is out of date", pod.name)).await;
            }
        }
        Ok(())
    }

    async fn publish(&self, status: &StaffaClusterStatus) -> Result<()> {
        if self.cluster.status.as_ref() == Some(status) {
            return Ok(());
        }
        publish_status(&self.context.client, self.cluster, status).await?;
        for (condition, is_bad) in status::news(self.cluster.status.as_ref(), status) {
            let kind = if is_bad { EventType::Warning } else { EventType::Normal };
            self.tell(kind, &condition.reason, condition.message.clone()).await;
        }
        Ok(())
    }

    async fn tell(&self, kind: EventType, reason: &str, note: String) {
        let (namespace, cluster) = (&self.namespace, self.cluster.name_any());
        tracing::info!(namespace, cluster, reason, note);
        // A recorder that is kept would count an event of a known reason as a repeat, and drop its note.
        let reporter = Reporter { controller: MANAGER.into(), instance: Some(self.context.identity.clone()) };
        let event =
            Event { type_: kind, reason: reason.into(), note: Some(note), action: "Reconcile".into(), secondary: None };
        let recorder = Recorder::new(self.context.client.clone(), reporter);
        if let Err(error) = recorder.publish(&event, &self.cluster.object_ref(&())).await {
            tracing::warn!(namespace, cluster, %error, "cannot record an event");
        }
    }

    fn objects(&self, role: Role) -> Objects<'_> {
        Objects { cluster: self.cluster, image: &self.image, role }
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.context.client.clone(), &self.namespace)
    }

    fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.context.client.clone(), &self.namespace, kind)
    }
}

fn this_very(pod: &Member) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: pod.uid.clone(), resource_version: None })
}

pub(crate) async fn publish_status<K: Resource<DynamicType = ()>>(
    client: &kube::Client,
    owner: &K,
    status: &impl Serialize,
) -> Result<()> {
    let mut fields = json!(status);
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let object = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "status": fields});
    let (namespace, kind) = (owner.namespace().unwrap_or_default(), ApiResource::erase::<K>(&()));
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &kind);
    api.patch_status(&owner.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(object)).await?;
    Ok(())
}

/// An object that an earlier cluster of this name left, or that lost its owner, is adopted. Anyone else's is left alone.
pub(crate) fn check_owner(object: Option<&DynamicObject>) -> Result<(), Cause> {
    let is_ours =
        |object: &DynamicObject| object.labels().iter().any(|(name, value)| format!("{name}={value}") == MANAGED);
    let Some(object) = object.filter(|object| !is_ours(object)) else { return Ok(()) };
    let kind = object.types.as_ref().map_or("", |types| &types.kind);
    Err(Cause::new("NameTaken", format!("{kind} {} exists, and does not belong to this cluster", object.name_any())))
}

/// Whether someone has set another image on the workload itself. Any other difference may only be another release's way
/// to render the same spec.
fn has_foreign_image(live: &Value, wanted: &Value) -> bool {
    let revision = |template: &Value| template["metadata"]["annotations"][REVISION].clone();
    revision(live) == revision(wanted)
        && live["spec"]["containers"][0]["image"] != wanted["spec"]["containers"][0]["image"]
}

fn workload_kind(role: Role) -> ApiResource {
    if role == Role::Gateway { ApiResource::erase::<Deployment>(&()) } else { ApiResource::erase::<StatefulSet>(&()) }
}

pub(crate) fn refused(what: &str, error: kube::Error) -> Cause {
    let why = if let kube::Error::Api(status) = &error { status.message.clone() } else { error.to_string() };
    Cause::new("ApplyFailed", format!("cannot {what}: {why}"))
}
