//! Real Prometheus, set up from the chart's PodMonitors and rules as the Prometheus operator would do it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::kubernetes::{Kubernetes, items, text, until};
use crate::release::{CHART, Release, Writer};

pub fn run(release: &Release, _: &mut Writer) -> Result<String> {
    let kube = &release.kube;
    // The PodMonitor would do this, but its CRD is not here.
    release.upgrade("cluster.metricsPort=true")?;
    release.settle(2)?;
    start_prometheus(kube)?;
    until("every Pod to be scraped", || {
        let up = query(kube, "sum(up)")?;
        ensure!(up.first().is_some_and(|sum| sum["value"][1] == "10"), "{up:?}");
        Ok(())
    })?;

    let (dashboards, mut queries) = (kube.get("configmap/db-dashboards")?["data"].take(), 0);
    for dashboard in dashboards.as_object().context("no dashboards")?.values() {
        let dashboard: Value = serde_json::from_str(text(dashboard))?;
        let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
        let variables = items(&dashboard["templating"]["list"]).iter().filter_map(|variable| {
            let (series, label) = text(&variable["query"]).strip_prefix("label_values(")?.rsplit_once(", ")?;
            Some(format!("count by ({}) ({series})", label.strip_suffix(')')?))
        });
        for expression in targets.map(|target| text(&target["expr"]).to_owned()).chain(variables) {
            let choices = [("$namespace", &kube.namespace[..]), ("$cluster", "db"), ("$table", "rows")];
            let ranges = [("$__rate_interval", "1m"), ("$__range", "1h")];
            let expression =
                choices.iter().chain(&ranges).fold(expression, |text, (name, value)| text.replace(name, value));
            let has_number = |series: &Value| series["value"][1] != "NaN";
            until(&expression, || query(kube, &expression)?.iter().any(has_number).then_some(()).context("no data"))?;
            queries += 1;
        }
    }

    let firing = || query(kube, r#"ALERTS{alertstate="firing"}"#);
    ensure!(firing()?.is_empty(), "a healthy cluster fires {:?}", firing()?);
    release.upgrade("cluster.masters.replicas=0")?;
    until("the masters' alert", || {
        let alerts = firing()?;
        ensure!(alerts.iter().any(|alert| alert["metric"]["alertname"] == "StaffaNoActiveMaster"), "{alerts:?}");
        Ok(())
    })?;
    release.upgrade("cluster.masters.replicas=2")?;
    release.settle(2)?;
    until("the alert to end", || firing()?.is_empty().then_some(()).context("it fires"))?;
    kube.kubectl("delete pod/prometheus")?;
    Ok(format!("{queries} queries of the dashboards return data; stopping the masters fires their alert"))
}

fn query(kube: &Kubernetes, expression: &str) -> Result<Vec<Value>> {
    let query: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
    let path = format!("/api/v1/namespaces/{}/pods/prometheus:9090/proxy/api/v1/query?query={query}", kube.namespace);
    let answer: Value = serde_json::from_str(&kube.kubectl(&format!("get --raw {path}"))?)?;
    Ok(items(&answer["data"]["result"]).into())
}

fn start_prometheus(kube: &Kubernetes) -> Result<()> {
    let values = "monitoring.podMonitor.enabled=true,monitoring.podMonitor.interval=5s,monitoring.rules.enabled=true,\
                  cluster.security.authentication=false";
    let rendered = kube.helm(&format!("template db {CHART} --set {values} --show-only templates/prometheus.yaml"))?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let jobs: Vec<Value> = of_kind("PodMonitor").map(|monitor| scrape_job(monitor, &kube.namespace)).collect();
    let config = json!({"global": {"evaluation_interval": "5s"}, "rule_files": ["rules.yaml"], "scrape_configs": jobs});
    let rules = &of_kind("PrometheusRule").next().context("no rules")?["spec"];
    let files = json!({"prometheus.yaml": config.to_string(), "rules.yaml": rules.to_string()});
    kube.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "prometheus"}, "data": files}))?;

    kube.kubectl("create serviceaccount prometheus")?;
    kube.kubectl("create role prometheus --verb get,list,watch --resource pods")?;
    kube.kubectl(&format!(
        "create rolebinding prometheus --role prometheus --serviceaccount {}:prometheus",
        kube.namespace
    ))?;
    let container = json!({
        "command": ["prometheus", "--config.file=/config/prometheus.yaml"],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "token", "mountPath": "/db-metrics"}],
    });
    let volumes = json!([
        {"name": "config", "configMap": {"name": "prometheus"}},
        {"name": "token", "secret": {"secretName": "db-metrics"}},
    ]);
    kube.start_tool("prometheus", container, json!({"serviceAccountName": "prometheus", "volumes": volumes}))
}

fn scrape_job(monitor: &Value, namespace: &str) -> Value {
    let (endpoint, labels) = (&monitor["spec"]["podMetricsEndpoints"][0], &monitor["spec"]["selector"]["matchLabels"]);
    let labels: Vec<_> =
        labels.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={}", text(value))).collect();
    let mut relabelings = vec![
        json!({"source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"], "action": "keep"}),
        json!({"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"}),
        json!({"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"}),
    ];
    let own = |rule: &Value| json!({"source_labels": rule["sourceLabels"], "target_label": rule["targetLabel"]});
    relabelings.extend(items(&endpoint["relabelings"]).iter().map(own));
    let token = &endpoint["authorization"]["credentials"];
    let file = token["name"].as_str().map(|secret| format!("/{secret}/{}", text(&token["key"])));
    json!({
        "authorization": file.map(|file| json!({"credentials_file": file})),
        "job_name": monitor["metadata"]["name"],
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"] == true,
        "relabel_configs": relabelings,
        "kubernetes_sd_configs": [{
            "role": "pod",
            "namespaces": {"names": [namespace]},
            "selectors": [{"role": "pod", "label": labels.join(",")}],
        }],
    })
}
