//! What is read from the status of a Pod.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use staffa_model::LogId;
use staffa_operator::pods::{Health, Member, exited_runs};

const THEN: &str = "2030-01-01T00:00:00Z";

fn after(seconds: u64) -> Timestamp {
    THEN.parse::<Timestamp>().expect("a time") + std::time::Duration::from_secs(seconds)
}

fn pod(ready: &str, state: Value, last_state: Value) -> Pod {
    let container = json!({"name": "staffa", "image": "staffa:1", "state": state, "lastState": last_state});
    let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": THEN}]);
    let pod =
        json!({"metadata": {"name": "db-0"}, "status": {"conditions": conditions, "containerStatuses": [container]}});
    serde_json::from_value(pod).expect("a Pod")
}

fn ended(reason: &str, message: &str) -> Value {
    json!({"terminated": {"exitCode": 1, "reason": reason, "message": message, "finishedAt": THEN}})
}

#[test]
fn only_a_container_that_has_ended_with_its_id_is_reported() {
    let (one, two) = (ended("Error", "00000000000000a1\n"), ended("Error", "00000000000000a2\n"));
    assert_eq!(exited_runs(&pod("False", two, one.clone()), after(1)), [LogId(0xa2), LogId(0xa1)]);
    let restarted = pod("True", json!({"running": {}}), one);
    assert_eq!((exited_runs(&restarted, after(1)), exited_runs(&restarted, after(3600))), (vec![LogId(0xa1)], vec![]));

    let lost = ended("ContainerStatusUnknown", "The container could not be located when the pod was terminated");
    for state in [
        lost,
        ended("Error", "00000000000000a"),
        ended("Error", "ERROR: log 00000000000000a1\n"),
        json!({"running": {}}),
    ] {
        let mut deleted = pod("False", state, json!({}));
        deleted.metadata.deletion_timestamp = Some(after(0).into());
        assert_eq!(exited_runs(&deleted, after(1)), []);
    }
}

#[test]
fn a_failure_is_known_at_once_if_it_has_a_cause_and_otherwise_in_time() {
    let health = |ready, seconds| Member::of(&pod(ready, json!({"running": {}}), json!({})), after(seconds)).health;
    assert_eq!(
        [health("True", 1), health("True", 5), health("False", 29)],
        [Health::NewlyReady, Health::Steady, Health::Starting]
    );
    assert!(matches!(health("False", 30), Health::Failing(_)));

    for (reason, last_state, message) in [
        ("CrashLoopBackOff", ended("Error", "INFO starting\nERROR: NoSuchBucket\n"), "it exits with 1: NoSuchBucket"),
        ("CrashLoopBackOff", ended("OOMKilled", "00000000000000a1\n"), "it exits with 1: OOMKilled"),
        ("ImagePullBackOff", json!({}), "cannot get the image staffa:1: the kubelet's words"),
        ("CreateContainerConfigError", json!({}), "the kubelet's words"),
    ] {
        let waiting = json!({"waiting": {"reason": reason, "message": "the kubelet's words"}});
        assert_eq!(Member::of(&pod("False", waiting, last_state), after(1)).failure().unwrap().message, message);
    }
}
