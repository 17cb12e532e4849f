//! Resources that are wrong, beside one that is right.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::kubernetes::{items, text, until};
use crate::release::{Release, Writer, condition};

pub fn run(release: &Release, _: &mut Writer) -> Result<String> {
    let (kube, good) = (&release.kube, release.cluster()?["spec"].take());
    let resource = |name: &str, field: &str, value: &Value| {
        let mut spec = good.clone();
        spec["s3"]["url"] = format!("s3://staffa/{name}").into();
        for (role, replicas) in [("masters", 1), ("regionServers", 0), ("gateways", 0)] {
            spec[role] = json!({"replicas": replicas});
        }
        // Eight clusters' worth would not fit on a small node.
        spec["journals"] = Value::Null;
        *field.split('.').fold(&mut spec, |at, key| &mut at[key]) = value.clone();
        json!({"apiVersion": "staffa.dev/v1", "kind": "StaffaCluster", "metadata": {"name": name}, "spec": spec})
    };

    let refused = [
        ("a", "s3.url", json!("/a/folder"), "spec.s3.url"),
        ("a", "masters.replicas", json!(-1), "spec.masters.replicas"),
        ("a", "settings.flushSize", json!("lots"), "spec.settings.flushSize"),
        ("a", "settings.flushSise", json!("1GiB"), "spec.settings.flushSise"),
        ("a", "etcd.endpoints", json!(["etcd"]), "spec.etcd.endpoints[0]"),
        ("a.b", "image", json!("staffa"), "metadata.name"),
        ("db", "s3.url", json!("s3://staffa/other"), "spec.s3.url"),
        ("db", "etcd.prefix", json!("/other"), "spec.etcd.prefix"),
    ];
    for (name, field, value, named) in &refused {
        let error = kube.apply(&resource(name, field, value)).err().with_context(|| format!("{named} was taken"))?;
        ensure!(error.to_string().contains(named), "{error}");
    }

    let never_pulled =
        json!({"spec": {"containers": [{"name": "staffa", "image": "absent:1", "imagePullPolicy": "Never"}]}});
    let failing = [
        ("bucket", "s3.url", json!("s3://absent/data"), "NoSuchBucket"),
        ("secret", "s3.credentialsSecret", json!("absent"), "secret \"absent\" not found"),
        ("image", "podTemplate", never_pulled, "cannot get the image absent:1"),
        ("etcd", "etcd.endpoints", json!(["https://127.0.0.1:1"]), "etcd at"),
        ("setting", "settings.maxRequestSize", json!("1KiB"), "max-request-size"),
        ("overlay", "podTemplate", json!({"spec": {"nodeSelecter": {}}}), "spec.podTemplate.spec.nodeSelecter"),
        ("account", "serviceAccountName", json!("absent"), "serviceaccount \"absent\" not found"),
        ("pod", "podTemplate", json!({"spec": {"restartPolicy": "Never"}}), "restartPolicy"),
    ];
    for (name, field, value, _) in &failing {
        kube.apply(&resource(&format!("bad-{name}"), field, value))?;
    }
    for (name, _, _, cause) in &failing {
        until(&format!("a condition and an event that say {cause}"), || {
            let degraded = condition(&kube.get(&format!("staffacluster/bad-{name}"))?, "Degraded").clone();
            ensure!(degraded["status"] == "True" && text(&degraded["message"]).contains(cause), "{degraded}");
            let events = kube.get(&format!("events --field-selector involvedObject.name=bad-{name},type=Warning"))?;
            ensure!(items(&events["items"]).iter().any(|event| text(&event["message"]).contains(cause)), "{events}");
            Ok(())
        })?;
    }

    // A cluster that has never worked takes a correction too.
    kube.apply(&resource("bad-bucket", "regionServers.replicas", &json!(1)))?;
    until("the corrected cluster", || {
        let status = kube.get("staffacluster/bad-bucket")?["status"].take();
        ensure!(status["servers"] == 1, "{status}");
        Ok(())
    })?;
    release.settle(2)?;
    for (name, ..) in &failing {
        kube.kubectl(&format!("delete staffacluster/bad-{name} --cascade=foreground"))?;
    }
    Ok(format!("{} refused by the API server, {} named in a condition and an event", refused.len(), failing.len()))
}
