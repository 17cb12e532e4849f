//! Rollouts and scaling, played to their end against a stand-in for Kubernetes' controllers.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use staffa_model::{ClusterStatus, LogId, ServerInfo, ServerLoad};
use staffa_operator::Role;
use staffa_operator::plan::{Group, Workload, outage, plan};
use staffa_operator::pods::{Cause, Health, Member};
use staffa_operator::status::{Seen, news};

struct World {
    groups: Vec<Group>,
    database: Option<ClusterStatus>,
}

/// A Pod of a revision that starts with "bad" fails, and a "flaky" one is back from a crash.
fn member(role: Role, ordinal: i32, revision: &str) -> Member {
    let failure = revision.starts_with("bad").then(|| Health::Failing(Cause::new("ContainerExits", "it exits")));
    let (name, ip) = (format!("{}-{ordinal}", role.name()), Some([10, 0, role as u8, ordinal as u8].into()));
    Member {
        name,
        uid: None,
        ip,
        revision: revision.into(),
        health: failure.unwrap_or(Health::Steady),
        has_crashed: revision == "flaky",
    }
}

impl World {
    /// Two masters, of which the last is active, three region servers and a gateway.
    fn new(revision: &str) -> Self {
        let group = |(role, replicas): (Role, i32)| Group {
            role,
            name: role.name().into(),
            wanted_replicas: replicas,
            wanted_revision: revision.into(),
            workload: Some(Workload { replicas, revision: revision.into(), is_observed: true }),
            refusal: None,
            pods: (0..replicas).map(|ordinal| member(role, ordinal, revision)).collect(),
        };
        let mut status = ClusterStatus::default();
        status.master = "10.0.0.1:16000".into();
        status.servers =
            vec![ServerLoad::new(ServerInfo { log: LogId(1), address: "10.0.1.0:16020".into() }, vec![], 0)];
        Self { groups: Role::ALL.into_iter().zip([2, 3, 1]).map(group).collect(), database: Some(status) }
    }

    fn ask_for(&mut self, revision: &str) -> &mut Self {
        self.groups.iter_mut().for_each(|group| group.wanted_revision = revision.into());
        self
    }

    /// The Pods that go, in order, until nothing more happens. Each is seen stopping before it is gone.
    fn play(&mut self) -> Vec<String> {
        let mut gone = Vec::new();
        for _ in 0..50 {
            let steps = plan(&self.groups, self.database.as_ref());
            for (group, step) in self.groups.iter_mut().zip(steps) {
                let revision = &group.workload.as_ref().expect("a workload").revision;
                let revision = if step.takes_template { &group.wanted_revision } else { revision }.clone();
                group.pods.retain(|pod| pod.health != Health::Terminating);
                for ordinal in 0..step.replicas {
                    if group.pods.iter().all(|pod| pod.ordinal() != Some(ordinal)) {
                        group.pods.push(member(group.role, ordinal, &revision));
                    }
                }
                let before = gone.len();
                for pod in &mut group.pods {
                    let is_rolled = group.role == Role::Gateway && pod.revision != revision;
                    let is_evicted = step.evict.as_ref().is_some_and(|evicted| evicted.name == pod.name);
                    if is_rolled || is_evicted || pod.ordinal() >= Some(step.replicas) {
                        pod.health = Health::Terminating;
                        gone.push(pod.name.clone());
                    }
                }
                assert!(gone.len() <= before + 1 || step.replicas == 0, "{gone:?}");
                group.workload = Some(Workload { replicas: step.replicas, revision, is_observed: true });
            }
        }
        gone
    }

    fn progress(&self) -> Option<Cause> {
        plan(&self.groups, self.database.as_ref()).into_iter().find_map(|step| step.progress)
    }

    fn stop_serving(&mut self) {
        self.database.as_mut().expect("a master").regions_in_transition = vec!["region 7: damaged".into()];
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_failing_recovery_is_an_outage_only_while_regions_wait() {
    let mut world = World::new("1");
    world.play();
    world.database.as_mut().unwrap().recovery_failures = vec!["WAL 7: damaged".into()];
    assert_eq!(outage(world.database.as_ref()), None);
    world.stop_serving();
    assert_eq!(outage(world.database.as_ref()), Some(Cause::new("RecoveryFailing", "WAL 7: damaged")));
}

#[test]
fn a_change_goes_one_pod_at_a_time_with_the_standby_first() {
    let mut world = World::new("1");
    assert_eq!(world.play(), NOTHING);
    let order = ["master-0", "master-1", "regionserver-2", "regionserver-1", "regionserver-0", "gateway-0"];
    assert_eq!(world.ask_for("2").play(), order);
    assert_eq!(world.progress(), None);
}

#[test]
fn a_change_of_channel_replaces_every_pod_at_once() {
    let mut world = World::new("1");
    world.ask_for("1-tls");
    for group in &mut world.groups {
        group.workload.as_mut().unwrap().revision = "1-tls".into();
    }
    let deleted: Vec<_> = plan(&world.groups, None).iter().map(|step| step.delete.len()).collect();
    assert_eq!(deleted, [2, 3, 0], "the Deployment replaces the gateways");
}

#[test]
fn a_broken_change_stops_at_one_pod_reaches_no_other_template_and_is_corrected_at_once() {
    let mut world = World::new("1");
    assert_eq!(world.ask_for("bad").play(), ["master-0"]);
    assert_eq!(world.progress().unwrap().message, "1 of the 2 Pods of master are out of date; Pod master-0: it exits");
    assert!(world.groups[1..].iter().all(|group| group.workload.as_ref().unwrap().revision == "1"));
    assert_eq!(world.ask_for("1").play(), ["master-0"]);

    world.groups[1].wanted_revision = "bad".into();
    assert_eq!(world.play(), ["regionserver-2"]);
    assert_eq!(world.ask_for("2").play()[..2], ["master-0", "regionserver-2"]);
    assert_eq!(world.progress(), None);
}

#[test]
fn a_change_that_crashes_now_and_then_stops_at_one_pod() {
    let mut world = World::new("1");
    assert_eq!(world.ask_for("flaky").play(), ["master-0"]);
    assert!(world.progress().unwrap().message.ends_with("Pod master-0 has lately crashed"));
}

#[test]
fn a_lost_master_does_not_hold_up_the_cure_of_a_server() {
    let mut world = World::new("1");
    for group in &mut world.groups[..2] {
        group.pods[0].health = Health::Failing(Cause::new("Unschedulable", "no node"));
    }
    world.groups[1].wanted_revision = "2".into();
    assert_eq!(world.play(), ["regionserver-0", "regionserver-2", "regionserver-1"]);
}

#[test]
fn a_cluster_that_is_down_takes_a_cure_in_every_role_but_only_while_it_works() {
    let mut world = World::new("bad");
    world.database = None;
    assert_eq!(world.ask_for("bad too").play().len(), 3);
    world.ask_for("1").play();
    assert_eq!(world.progress(), None);
}

#[test]
fn no_working_region_server_goes_while_a_region_is_not_served() {
    let mut world = World::new("1");
    world.stop_serving();
    world.groups[1].wanted_revision = "2".into();
    assert_eq!(world.play(), NOTHING);
    assert!(world.progress().unwrap().message.ends_with("region 7: damaged"));
    world.groups[1].wanted_replicas = 2;
    assert_eq!(world.play(), NOTHING);
}

#[test]
fn servers_come_at_once_and_leave_one_by_one() {
    let mut world = World::new("1");
    world.ask_for("bad").play();
    world.groups[1].wanted_replicas = 5;
    assert_eq!((world.play(), world.groups[1].pods.len()), (vec![], 5));
    world.groups[1].wanted_replicas = 2;
    assert_eq!(world.play(), ["regionserver-4", "regionserver-3", "regionserver-2"]);

    // One that never worked holds no region, and a stop needs no server to take any.
    world.stop_serving();
    world.groups[1].pods[1].health = Health::Starting;
    world.groups[1].wanted_replicas = 1;
    assert_eq!(world.play(), ["regionserver-1"]);
    world.groups[1].wanted_replicas = 0;
    assert_eq!(world.play(), ["regionserver-0"]);
}

#[test]
fn conditions_name_what_blocks_and_only_a_change_is_news() {
    let (mut world, mut cluster) = (World::new("1"), crate::cluster(json!({})));
    let mut look = |world: &World, second: i64| {
        let (groups, database, progress) = (&world.groups, world.database.as_ref(), world.progress());
        let seen = Seen { cluster: &cluster, image: "staffa:1", groups, database, progress, refusal: None };
        let status = seen.status(Timestamp::from_second(second).unwrap());
        let told = Vec::from_iter(
            news(cluster.status.as_ref(), &status).iter().map(|(it, is_bad)| (it.reason.clone(), *is_bad)),
        );
        (cluster.status.insert(status).clone(), told)
    };
    let (healthy, _) = look(&world, 0);
    assert_eq!(Vec::from_iter(healthy.conditions.iter().map(|it| it.is_true())), [true, false, false]);
    assert_eq!(
        (healthy.active_master.as_deref(), healthy.servers, healthy.replicas),
        (Some("master-1"), Some(1), Some(3))
    );
    assert_eq!(look(&world, 1), (healthy, vec![]));

    world.stop_serving();
    world.groups[1].pods[0] = member(Role::RegionServer, 0, "bad");
    let (failing, told) = look(&world, 2);
    let ready = failing.condition("Ready").unwrap();
    assert_eq!(ready.message, "1 regions are not served, such as region 7: damaged; Pod regionserver-0: it exits");
    assert_eq!(
        (ready.is_true(), ready.observed_generation, &ready.last_transition_time[..]),
        (false, 7, "1970-01-01T00:00:02Z")
    );
    assert_eq!(
        told,
        [("RegionsInTransition".into(), true), ("RollingOut".into(), false), ("ContainerExits".into(), true)]
    );
}
