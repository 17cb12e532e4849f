//! Decides the next step from the spec, the Pods and the database. It keeps no state, so any operator can go on.
//!
//! A Pod leaves by eviction or scale-in, and on SIGTERM a region server has the master drain it. So a rollout, a
//! scale-in and a node's drain all take one path, and that works without the operator. Only Pods that could not work with
//! their successors, as when TLS is turned on, all go at once.

use staffa_model::ClusterStatus;

use crate::Role;
use crate::pods::{Cause, Health, Member};

/// One role, as it is and as it should be.
#[derive(Clone, Debug)]
pub struct Group {
    pub role: Role,
    /// Its workload's.
    pub name: String,
    pub wanted_replicas: i32,
    pub wanted_revision: String,
    pub workload: Option<Workload>,
    pub pods: Vec<Member>,
    /// Why Kubernetes will not create a Pod that is missing.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub replicas: i32,
    pub revision: String,
    /// Whether its controller has seen it, and so would make a Pod of this revision.
    pub is_observed: bool,
}

/// What to do to one role now.
#[derive(Clone, Debug)]
pub struct Step {
    pub replicas: i32,
    /// Whether the workload gets a new template. Otherwise it keeps the one that it has.
    pub takes_template: bool,
    pub evict: Option<Member>,
    /// Whatever the disruption budget says.
    pub delete: Vec<Member>,
    /// None once the role is as it should be.
    pub progress: Option<Cause>,
}

/// A step for each group. `database` is the active master's answer, if there is one.
pub fn plan(groups: &[Group], database: Option<&ClusterStatus>) -> Vec<Step> {
    let step =
        |(place, group): (usize, &Group)| group.step(groups[..place].iter().all(Group::has_proved_spec), database);
    groups.iter().enumerate().map(step).collect()
}

/// Why some region is not being served, if that is so.
pub fn outage(database: Option<&ClusterStatus>) -> Option<Cause> {
    let Some(status) = database else { return Some(Cause::new("NoActiveMaster", "no master is active")) };
    if let [first, ..] = &status.regions_in_transition[..] {
        // A recovery that no region waits for is no outage.
        if let [failure, ..] = &status.recovery_failures[..] {
            return Some(Cause::new("RecoveryFailing", failure));
        }
        let count = status.regions_in_transition.len();
        return Some(Cause::new("RegionsInTransition", format!("{count} regions are not served, such as {first}")));
    }
    if let [first, ..] = &status.unresponsive_servers[..] {
        return Some(Cause::new("ServerUnresponsive", format!("the server at {} does not answer", first.address)));
    }
    if status.servers.is_empty() {
        return Some(Cause::new("NoRegionServer", "no region server is alive"));
    }
    let cut_off = status.servers.iter().find_map(|load| Some((&load.server.address, load.bucket_failure.as_ref()?)));
    cut_off.map(|(address, why)| Cause::new("BucketUnreachable", format!("the server at {address}: {why}")))
}

impl Group {
    /// Whether later roles may follow. One Pod that works is proof enough, so a lost node does not hold up their cure.
    fn has_proved_spec(&self) -> bool {
        let is_settled = |pod: &Member| !matches!(pod.health, Health::Starting | Health::NewlyReady);
        let is_rolled_out = self.workload.as_ref().is_some_and(|workload| workload.revision == self.wanted_revision)
            && self.pods.len() >= self.wanted_replicas as usize
            && self.pods.iter().all(|pod| pod.revision == self.wanted_revision && is_settled(pod));
        self.wanted_replicas == 0 || (is_rolled_out && self.pods.iter().any(|pod| pod.health == Health::Steady))
    }

    fn step(&self, has_turn: bool, database: Option<&ClusterStatus>) -> Step {
        let Some(workload) = &self.workload else {
            let progress =
                (self.wanted_replicas > 0).then(|| Cause::new("Starting", format!("creating {}", self.name)));
            return Step {
                replicas: self.wanted_replicas,
                takes_template: true,
                evict: None,
                delete: Vec::new(),
                progress,
            };
        };
        if let Some(step) = self.change_channel(workload) {
            return step;
        }
        let outage = outage(database).filter(|_| matches!(self.role, Role::RegionServer | Role::Journal));
        let is_stale = workload.revision != self.wanted_revision;
        // A template that has not proved itself on the earlier roles is kept from Pods that work, since any of them may
        // be replaced at any time. It may be the cure for a rollout that has stopped, or for Pods that all fail.
        let may_be_cure = self.pods.iter().any(|pod| pod.revision != workload.revision)
            || self.pods.iter().all(|pod| pod.failure().is_some());
        let takes_template = is_stale && (has_turn || may_be_cure);
        let replicas = self.next_replicas(workload, outage.is_none());

        let may_evict =
            self.role != Role::Gateway && !is_stale && workload.is_observed && replicas == workload.replicas;
        let may_disturb = has_turn && outage.is_none() && replicas == self.wanted_replicas;
        let evict = self.next_to_replace(workload, may_disturb, database).filter(|_| may_evict).cloned();

        let outdated = self.pods.iter().filter(|pod| pod.revision != self.wanted_revision).count();
        let obstacle = self.obstacle(replicas);
        let said = || obstacle.clone().or(outage.map(|cause| cause.message)).map(|why| format!("; {why}"));
        let progress = if is_stale || outdated > 0 {
            let left = format!("{outdated} of the {} Pods of {} are out of date", self.pods.len(), self.name);
            Some(Cause::new("RollingOut", left + &said().unwrap_or_default()))
        } else if self.pods.len() > self.wanted_replicas as usize || replicas != self.wanted_replicas {
            let goal = format!("{} is shrinking to {} Pods", self.name, self.wanted_replicas);
            Some(Cause::new("ScalingIn", goal + &said().unwrap_or_default()))
        } else {
            obstacle.map(|why| Cause::new("WaitingForPods", why))
        };
        Step { replicas, takes_template, evict, delete: Vec::new(), progress }
    }

    fn change_channel(&self, workload: &Workload) -> Option<Step> {
        let is_apart = |revision: &str| revision.split('-').nth(1) != self.wanted_revision.split('-').nth(1);
        let mut delete: Vec<_> = self.pods.iter().filter(|pod| is_apart(&pod.revision)).cloned().collect();
        if delete.is_empty() && !is_apart(&workload.revision) {
            return None;
        }
        let takes_template = workload.revision != self.wanted_revision;
        // The Deployment replaces the gateways.
        let is_due = self.role != Role::Gateway && !takes_template && workload.is_observed;
        delete.retain(|pod| is_due && pod.health != Health::Terminating);
        let progress = Cause::new("RollingOut", format!("all Pods of {} restart for a change of security", self.name));
        Some(Step { replicas: workload.replicas, takes_template, evict: None, delete, progress: Some(progress) })
    }

    /// Region servers go one at a time, each once those that stay can take its regions. Growth never waits.
    fn next_replicas(&self, workload: &Workload, is_serving: bool) -> i32 {
        let last = workload.replicas - 1;
        if self.role != Role::RegionServer || self.wanted_replicas > last || self.wanted_replicas == 0 {
            return self.wanted_replicas;
        }
        let is_working = |ordinal: i32| self.pods.iter().any(|pod| pod.ordinal() == Some(ordinal) && pod.is_ready());
        let is_still = self.pods.iter().all(|pod| pod.health != Health::Terminating && pod.ordinal() <= Some(last));
        let can_hand_over = is_serving && (0..self.wanted_replicas).all(is_working);
        if is_still && (can_hand_over || !is_working(last)) { last } else { workload.replicas }
    }

    fn next_to_replace(
        &self,
        workload: &Workload,
        may_disturb: bool,
        database: Option<&ClusterStatus>,
    ) -> Option<&Member> {
        let is_whole = self.pods.len() == workload.replicas as usize
            && self.pods.iter().all(|pod| pod.health != Health::Terminating);
        let (updated, outdated): (Vec<_>, Vec<_>) = self.pods.iter().partition(|pod| pod.revision == workload.revision);
        if !is_whole || !updated.iter().all(|pod| pod.is_ready()) {
            return None;
        }
        if let Some(failing) = outdated.iter().copied().find(|pod| pod.failure().is_some()) {
            return Some(failing);
        }
        let active_master = &database?.master;
        let is_calm = may_disturb
            && self.pods.iter().all(|pod| pod.health == Health::Steady)
            && !updated.iter().any(|pod| pod.has_crashed);
        outdated.into_iter().filter(|_| is_calm).max_by_key(|pod| (!pod.is_at(active_master), pod.ordinal()))
    }

    /// The Pod that is being waited for.
    fn obstacle(&self, replicas: i32) -> Option<String> {
        let is_rolling = self.pods.iter().any(|pod| pod.revision != self.wanted_revision);
        let say = |pod: &Member| match &pod.health {
            Health::Steady if pod.has_crashed && is_rolling => Some(format!("Pod {} has lately crashed", pod.name)),
            Health::Steady => None,
            Health::NewlyReady => Some(format!("Pod {} has only just become ready", pod.name)),
            Health::Starting => Some(format!("Pod {} is starting", pod.name)),
            Health::Terminating => Some(format!("Pod {} is stopping", pod.name)),
            Health::Failing(cause) => Some(format!("Pod {}: {}", pod.name, cause.message)),
        };
        let worst = self.pods.iter().find(|pod| pod.failure().is_some()).into_iter().chain(&self.pods).find_map(say);
        let missing = || format!("{} has {} of {replicas} Pods", self.name, self.pods.len());
        self.refusal.clone().or(worst).or_else(|| (self.pods.len() < replicas as usize).then(missing))
    }
}
