//! The chart, through real `helm` and `promtool`.

use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use staffa_e2e::{Layout, repository, run, tool};
use staffa_operator::StaffaCluster;

use crate::{items, read, text};

const EVERYTHING: &str = "monitoring.podMonitor.enabled=true,monitoring.rules.enabled=true";

async fn output(program: &str, arguments: &str, input: &str) -> Result<String> {
    let mut command = Command::new(tool(program)?);
    // So that Helm finds no cluster of the user's.
    command.env("KUBECONFIG", "/dev/null").current_dir(repository()).args(arguments.split_whitespace());
    run(&mut command, input).await?.success()
}

async fn render(values: &str) -> Result<Vec<Value>> {
    let values = if values.is_empty() { String::new() } else { format!("--set {values}") };
    let arguments = format!("template db charts/staffa --namespace prod --kube-version 1.30.0 {values}");
    Ok(serde_saphyr::from_multiple(&output("helm", &arguments, "").await?)?)
}

fn named<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a str> {
    objects.iter().filter(|object| object["kind"] == kind).map(|object| text(&object["metadata"]["name"])).collect()
}

fn first<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

#[tokio::test]
async fn it_lints_and_is_of_this_release() -> Result<()> {
    output("helm", &format!("lint charts/staffa --strict --kube-version 1.30.0 --set {EVERYTHING}"), "").await?;
    let chart: Value = serde_saphyr::from_str(&read("charts/staffa/Chart.yaml"))?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

#[tokio::test]
async fn no_values_give_a_trial_and_production_values_give_none_of_it() -> Result<()> {
    let trial = render("").await?;
    assert_eq!(named(&trial, "StatefulSet"), ["db-etcd", "db-minio"]);
    let spec = StaffaCluster::deserialize(first(&trial, "StaffaCluster"))?.spec;
    assert_eq!(spec.s3.credentials_secret.as_deref(), Some("db-minio"));
    assert_eq!(trial, render("").await?, "a render makes something at random");
    assert!(json!(trial).to_string().contains(r#"{"name":"MINIO_FS_OSYNC","value":"on"}"#));

    let values = "s3.url=s3://bucket/db,etcd.endpoints={http://etcd:2379},serviceAccount.annotations.role=db,\
                  imagePullSecrets[0].name=pull,cluster.regionServers.replicas=5,cluster.settings.maxLogSlots=2000000,\
                  cluster.journals.replicas=3";
    let production = render(values).await?;
    assert_eq!([named(&production, "StatefulSet"), named(&production, "Job")], [vec![], vec!["db-crd-upgrade"]]);
    let spec = json!({
        "image": format!("staffa:{}", env!("CARGO_PKG_VERSION")),
        "imagePullPolicy": "IfNotPresent",
        "s3": {"url": "s3://bucket/db"},
        "etcd": {"endpoints": ["http://etcd:2379"]},
        "security": {"authentication": true, "tls": true},
        "serviceAccountName": "db",
        "regionServers": {"replicas": 5},
        "journals": {"replicas": 3},
        "settings": {"maxLogSlots": 2_000_000},
        "podTemplate": {"spec": {"imagePullSecrets": [{"name": "pull"}]}},
    });
    assert_eq!(first(&production, "StaffaCluster")["spec"], spec);
    Ok(())
}

#[tokio::test]
async fn the_operator_and_a_cluster_install_alone_with_no_cluster_wide_object() -> Result<()> {
    let operator =
        render(&format!("cluster.enabled=false,crds.upgrade=false,operator.watchNamespaces={{a,b}},{EVERYTHING}"))
            .await?;
    assert_eq!((named(&operator, "Role").len(), named(&operator, "Deployment")), (2, vec!["db-operator"]));
    assert!(["StaffaCluster", "StatefulSet", "ClusterRole"].iter().all(|kind| named(&operator, kind).is_empty()));
    let cluster = render("operator.enabled=false").await?;
    assert_eq!(named(&cluster, "StaffaCluster"), ["db"]);
    assert!(["Deployment", "ClusterRole"].iter().all(|kind| named(&cluster, kind).is_empty()));
    Ok(())
}

#[tokio::test]
async fn only_an_explicit_value_turns_authentication_off() -> Result<()> {
    for (values, is_on) in [
        ("", true),
        ("cluster.image=staffa:pinned", true),
        ("cluster.security.superusers={ada}", true),
        ("cluster.security.authentication=false", false),
    ] {
        let objects = render(values).await?;
        let security = &first(&objects, "StaffaCluster")["spec"]["security"];
        assert_eq!([&security["authentication"], &security["tls"]], [is_on; 2], "{values}");
        assert_eq!(named(&objects, "NetworkPolicy"), ["db-internal", "db-clients"]);
    }
    assert!(crate::cluster(json!({})).spec.security.authentication);
    Ok(())
}

#[tokio::test]
async fn prometheus_needs_no_further_step_and_is_admitted_only_to_metrics() -> Result<()> {
    let objects = render("monitoring.podMonitor.enabled=true").await?;
    let endpoint = &first(&objects, "PodMonitor")["spec"]["podMetricsEndpoints"][0];
    assert_eq!([&endpoint["port"], &endpoint["authorization"]["credentials"]["name"]], ["metrics", "db-metrics"]);
    assert_eq!(first(&objects, "StaffaCluster")["spec"]["metricsPort"], true);
    let from_anywhere = json!({"from": [{"namespaceSelector": {}}], "ports": [{"port": "metrics"}]});
    assert_eq!(items(&first(&objects, "NetworkPolicy")["spec"]["ingress"]).last(), Some(&from_anywhere));
    Ok(())
}

#[tokio::test]
async fn a_bad_value_is_refused_by_name() {
    for (values, name) in [
        ("imgae.tag=1", "imgae"),
        ("s3.url=bucket", "s3/url"),
        ("s3.region=eu-west-1", "s3.url is not"),
        ("etcd.endpoints={etcd:2379}", "etcd/endpoints/0"),
        ("cluster.regionServers.replicas=-1", "regionServers/replicas"),
        ("cluster.regionServers.replica=3", "'replica'"),
        ("cluster.masters.resources.limits.memory=2GB", "limits/memory"),
        ("cluster.settings.flushSize=lots", "settings/flushSize"),
        ("operator.resources.limit.memory=1Gi", "'limit'"),
        ("monitoring=null", "'monitoring'"),
        ("operator.watchNamespaces={other}", "operator.watchNamespaces lacks"),
    ] {
        let error = render(values).await.unwrap_err().to_string();
        assert!(error.contains(name), "{values}: {error}");
    }
}

#[tokio::test]
async fn each_alert_is_tested_narrowed_to_its_cluster_and_in_the_runbook() -> Result<()> {
    output("promtool", "test rules charts/staffa/tests/alerts.yaml", "").await?;
    let (tests, runbook, objects) =
        (read("charts/staffa/tests/alerts.yaml"), read("docs/runbook.md"), render(EVERYTHING).await?);
    let rules = items(&first(&objects, "PrometheusRule")["spec"]["groups"][0]["rules"]);
    assert_eq!(rules.len(), runbook.matches("\n## ").count());
    for rule in rules {
        let name = text(&rule["alert"]);
        assert!(
            tests.contains(&format!("alertname: {name}\n")) && runbook.contains(&format!("\n## {name}\n")),
            "{name}"
        );
        assert_eq!(rule["annotations"]["runbook"], format!("docs/runbook.md#{}", name.to_lowercase()));
        assert!(text(&rule["expr"]).contains(r#"namespace="prod", staffa_cluster="db""#), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn alerts_and_dashboards_use_series_that_are_published_well_named_and_documented() -> Result<()> {
    let mut cluster = Layout { masters: 1, servers: 1, journals: 1, ..Layout::default() }.start().await?;
    let status = cluster.until("the journal node", |status| !status.journal_nodes.is_empty()).await?;
    // Replication's series come with a peer and a table.
    let peer = "add_peer '1', CLUSTER_KEY => 'staffa://127.0.0.1:1', STATE => 'DISABLED'";
    cluster.shell(&format!("{peer}\ncreate 't', {{NAME => 'f', REPLICATION_SCOPE => 1}}")).await?.success()?;
    // Tables are summed once a second.
    let server = cluster.node(&status.servers[0].server.address)?;
    while !server.http_get("/metrics").await?.1.contains("staffa_table_regions") {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    let operators =
        "cluster cluster_condition operator_leader backup_last_success_timestamp_seconds backup_max_age_seconds";
    let mut published: Vec<_> = operators.split(' ').map(|name| format!("staffa_{name}")).collect();
    for address in ["gateway", "master", "regionserver", "journal"].map(|role| cluster.addresses(role).remove(0)) {
        let metrics = cluster.node(&address)?.http_get("/metrics").await?.1;
        output("promtool", "check metrics", &metrics).await?;
        published
            .extend(metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).map(Into::into));
    }

    let dashboards = first(&render("").await?, "ConfigMap")["data"].clone();
    let dashboards: Vec<&str> = dashboards.as_object().unwrap().values().map(text).collect();
    assert_eq!(dashboards.iter().filter(|json| serde_json::from_str::<Value>(json).is_ok()).count(), 3);
    let queries = dashboards.concat() + &read("charts/staffa/files/alerts.yaml");
    for word in queries.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| word.starts_with("staffa_"))
    {
        let family = word.trim_end_matches("_bucket").trim_end_matches("_count").trim_end_matches("_sum");
        assert!(published.iter().any(|name| name == family), "nothing publishes {word}");
    }
    let manual = read("docs/monitoring.md");
    for name in published.iter().filter_map(|name| name.strip_prefix("staffa_")).filter(|&name| name != "cluster") {
        assert!(manual.contains(&format!("`{name}`")), "docs/monitoring.md lacks {name}");
    }
    cluster.discard();
    Ok(())
}
