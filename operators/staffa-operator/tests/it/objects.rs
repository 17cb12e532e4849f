//! What a resource becomes.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use staffa_e2e::{Node, TestHost};
use staffa_operator::objects::Objects;
use staffa_operator::{Role, resource};

use crate::{cluster, items, text};

fn template(fields: Value, role: Role) -> Result<Value, String> {
    Objects { cluster: &cluster(fields), image: "staffa:1", role }.template().map(|template| json!(template))
}

fn variable<'a>(template: &'a Value, name: &str) -> &'a Value {
    let variables = items(&template["spec"]["containers"][0]["env"]);
    variables.iter().find(|variable| variable["name"] == name).unwrap_or(&Value::Null)
}

fn assert_is<K: Serialize + DeserializeOwned>(object: Value) {
    assert_eq!(object["metadata"]["ownerReferences"][0]["uid"], "1");
    assert_eq!(json!(K::deserialize(&object).expect("its kind")), object, "a field is unknown");
}

#[test]
fn the_shortest_resource_gives_valid_objects_that_select_their_pods() {
    for role in Role::ALL {
        let objects = Objects { cluster: &cluster(json!({})), image: "staffa:1", role };
        let (workload, service) = (objects.workload(2, &objects.template().unwrap()), objects.service());
        let labels = &workload["spec"]["template"]["metadata"]["labels"];
        assert_eq!(labels["app.kubernetes.io/component"], role.name());
        assert_eq!([&workload["spec"]["selector"]["matchLabels"], &service["spec"]["selector"]], [labels; 2]);
        assert_eq!(&objects.disruption_budget()["spec"]["selector"]["matchLabels"], labels);
        assert_is::<PodDisruptionBudget>(objects.disruption_budget());
        if role == Role::Gateway {
            assert_eq!(
                json!([service["metadata"]["name"], service["spec"]["ports"][0]["port"]]),
                json!(["db-gateway", 16020])
            );
            assert_is::<Deployment>(workload);
        } else {
            assert_is::<StatefulSet>(workload);
        }
        assert_is::<Service>(service);
    }
}

#[test]
fn journal_nodes_come_only_when_asked_for_and_each_has_a_volume() {
    let replicas = |fields| cluster(fields).spec.members(Role::Journal).replicas;
    assert_eq!([json!({}), json!({"journals": {}}), json!({"journals": {"replicas": 6}})].map(replicas), [0, 3, 6]);

    let cluster = cluster(json!({"journals": {"storageClass": "fast"}}));
    let objects = Objects { cluster: &cluster, image: "staffa:1", role: Role::Journal };
    let spec = objects.workload(3, &objects.template().unwrap())["spec"].take();
    let (claim, mount) =
        (&spec["volumeClaimTemplates"][0], &spec["template"]["spec"]["containers"][0]["volumeMounts"][0]);
    assert_eq!([&claim["metadata"]["name"], &claim["spec"]["storageClassName"]], [&mount["name"], &json!("fast")]);
    assert!(text(&variable(&spec["template"], "STAFFA_DIR")["value"]).starts_with(text(&mount["mountPath"])));
    assert!(
        ["STAFFA_TLS_CERT", "STAFFA_CLUSTER_SECRET"].iter().all(|name| variable(&spec["template"], name).is_object())
    );
}

#[test]
fn a_revision_changes_only_with_what_its_role_runs_on() {
    let revisions = |fields: Value, image| {
        let roles = [Role::Master, Role::RegionServer, Role::Gateway];
        roles.map(|role| Objects { cluster: &cluster(fields.clone()), image, role }.revision())
    };
    let plain = revisions(json!({}), "staffa:1");
    assert_eq!(
        revisions(json!({"security": {"authentication": false}}), "staffa:1"),
        ["b9426c746f07ca0e-39eb4eb2", "b9426c746f07ca0e-39eb4eb2", "26687a483f5622b4-39eb4eb2"],
        "an upgrade of the operator would restart every Pod"
    );
    let changed = |now: [String; 3]| [0, 1, 2].map(|role| now[role] != plain[role]);
    assert_eq!(changed(revisions(json!({}), "staffa:2")), [true; 3]);
    for (fields, roles) in [
        (json!({"regionServers": {"replicas": 9}, "service": {"type": "NodePort"}}), [false; 3]),
        (json!({"journals": {}}), [false; 3]),
        (json!({"settings": {"flushSize": "1MiB"}}), [false, true, false]),
        (json!({"settings": {"lease": "5s"}}), [true, true, false]),
        (json!({"s3": {"url": "s3://bucket/data", "credentialsSecret": "keys"}}), [true, true, false]),
        (json!({"serviceAccountName": "identity"}), [true, true, false]),
        (json!({"gateways": {"resources": {"limits": {"cpu": 2}}}}), [false, false, true]),
        (json!({"masters": {"podTemplate": {"metadata": {"annotations": {"restart": "1"}}}}}), [true, false, false]),
        (json!({"metricsPort": true}), [true; 3]),
        (json!({"etcd": {"endpoints": ["http://other:2379"]}}), [true; 3]),
    ] {
        assert_eq!(changed(revisions(fields.clone(), "staffa:1")), roles, "{fields}");
    }
}

#[test]
fn pods_that_could_not_work_together_have_different_channels() {
    let channel = |fields| {
        let revision = Objects { cluster: &cluster(fields), image: "staffa:1", role: Role::Master }.revision();
        revision.split('-').nth(1).map(String::from)
    };
    let kinds = [
        json!({}),
        json!({"tls": false}),
        json!({"authentication": false}),
        json!({"authentication": false, "tls": true}),
        json!({"tlsSecret": "own"}),
    ];
    let channels: BTreeSet<_> = kinds.iter().filter_map(|security| channel(json!({"security": security}))).collect();
    assert_eq!(channels.len(), kinds.len());
    assert_eq!(channel(json!({"security": {"superusers": ["ada"]}})), channel(json!({"security": {}})));
}

#[test]
fn overlays_merge_by_name_and_cannot_change_a_pods_identity() {
    let container = json!({"name": "staffa", "env": [{"name": "STAFFA_MEMORY_LIMIT", "value": "1GiB"}]});
    let cache = json!({"name": "cache", "hostPath": {"path": "/mnt/fast"}});
    let fields = json!({
        "podTemplate": {"spec": {"priorityClassName": "all", "containers": [{"name": "sidecar"}, container]}},
        "regionServers": {"podTemplate": {
            "metadata": {"labels": {"app.kubernetes.io/component": "other", "team": "data"}},
            "spec": {"priorityClassName": "servers", "volumes": [cache]},
        }},
    });
    let merged = template(fields, Role::RegionServer).unwrap();
    assert_eq!(*variable(&merged, "STAFFA_MEMORY_LIMIT"), container["env"][0]);
    assert_eq!(variable(&merged, "STAFFA_DATA")["value"], "s3://bucket/data");
    assert_eq!(merged["spec"]["containers"][1]["name"], "sidecar");
    assert_eq!(json!([merged["spec"]["priorityClassName"], merged["spec"]["volumes"][0]]), json!(["servers", cache]));
    let labels = &merged["metadata"]["labels"];
    assert_eq!([&labels["app.kubernetes.io/component"], &labels["team"]], ["regionserver", "data"]);
}

#[test]
fn a_cache_on_the_nodes_disk_is_requested() {
    let own_volume = json!({"spec": {"volumes": [{"name": "cache", "hostPath": {"path": "/mnt/fast"}}]}});
    for (fields, request) in [
        (json!({}), json!("1088Mi")),
        (json!({"settings": {"cacheSize": "50Gi"}}), json!("51264Mi")),
        (json!({"regionServers": {"resources": {"requests": {"ephemeral-storage": "9Gi"}}}}), json!("9Gi")),
        (json!({"podTemplate": own_volume}), json!(null)),
    ] {
        let pod = template(fields, Role::RegionServer).unwrap();
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"], request);
    }
}

#[test]
fn a_wrong_field_of_an_overlay_is_named() {
    for (spec, problem) in [
        (
            json!({"containers": [{"name": "staffa", "evn": []}]}),
            "spec.gateways.podTemplate.spec.containers.0.evn is not",
        ),
        (json!({"tolerations": [{"key": 1}]}), "spec.gateways.podTemplate.spec.tolerations[0].key: invalid type"),
    ] {
        let error = template(json!({"gateways": {"podTemplate": {"spec": spec}}}), Role::Gateway).unwrap_err();
        assert!(error.starts_with(problem), "{error}");
    }
}

#[test]
fn the_budget_follows_the_containers_memory_and_a_users_text_is_not_expanded() {
    for (resources, source) in [
        (json!(null), json!("limits.memory")),
        (json!({"requests": {"memory": "2Gi"}}), json!("requests.memory")),
        (json!({"requests": {"cpu": 1}}), json!(null)),
    ] {
        let fields = json!({"masters": {"resources": resources}, "s3": {"url": "s3://b/$(AWS_SECRET_ACCESS_KEY)"}});
        let pod = template(fields, Role::Master).unwrap();
        assert_eq!(variable(&pod, "STAFFA_MEMORY_LIMIT")["valueFrom"]["resourceFieldRef"]["resource"], source);
        assert_eq!(variable(&pod, "STAFFA_DATA")["value"], "s3://b/$$(AWS_SECRET_ACCESS_KEY)");
    }
}

#[tokio::test]
async fn staffad_takes_every_setting_that_the_resource_has() -> Result<()> {
    let schema = &resource::definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let example = |name: &str, field: &Value| match () {
        () if field["type"] == "integer" => json!(77),
        () if name == "log" => json!("debug"),
        () if name == "console" => json!("watch"),
        () if name.ends_with("Size") => json!("77Mi"),
        () => json!("1h 17m"),
    };
    let fields = schema["properties"]["spec"]["properties"]["settings"]["properties"].as_object().unwrap();
    let settings: Value = fields.iter().map(|(name, field)| (name.clone(), example(name, field))).collect();
    let s3 = json!({"url": "s3://bucket/data", "endpoint": "http://127.0.0.1:1", "credentialsSecret": "keys"});
    let etcd = json!({"endpoints": ["http://127.0.0.1:1"]});
    let spec = json!({"settings": settings, "s3": s3, "etcd": etcd, "security": {"authentication": false}});

    let (folder, mut given) = (tempfile::tempdir()?, Vec::new());
    for role in Role::ALL {
        let pod = template(spec.clone(), role).unwrap();
        let resolve = |variable: &Value| {
            // What Kubernetes fills in: an address, a limit in bytes, and keys.
            let value = variable["value"].as_str().unwrap_or("00000001073741824").replace("$(POD_IP)", "127.0.0.1");
            (text(&variable["name"]).to_owned(), value.replace("/var/lib/staffa", &folder.path().to_string_lossy()))
        };
        let environment: Vec<_> = items(&pod["spec"]["containers"][0]["env"]).iter().map(resolve).collect();
        let (name, host) = (role.name().to_owned(), TestHost::default());
        let node = Node::start(name.clone(), host, folder.path(), vec![name], environment.clone()).await?;
        assert!(node.http_get("/metrics").await?.1.contains("staffa_memory_budget_bytes 644245092\n"));
        given.extend(environment.into_iter().map(|(name, _)| name.replace('_', "")));
    }
    for name in fields.keys() {
        assert!(given.contains(&format!("STAFFA{}", name.to_uppercase())), "no role is given {name}");
    }
    Ok(())
}
