mod backups;
mod chart;
mod generated;
mod objects;
mod plan;
mod pods;

use serde_json::{Value, json};
use staffa_operator::StaffaCluster;

/// The shortest resource, with some fields of its spec replaced.
fn cluster(fields: Value) -> StaffaCluster {
    let mut spec = json!({"s3": {"url": "s3://bucket/data"}, "etcd": {"endpoints": ["http://etcd:2379"]}});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| spec[name] = value.clone());
    let metadata = json!({"name": "db", "namespace": "prod", "uid": "1", "generation": 7});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).expect("a valid resource")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(staffa_e2e::repository().join(path)).unwrap_or_default()
}
