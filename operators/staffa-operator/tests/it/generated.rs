//! The files that follow from the Rust types and the values' schema. `make generate` rewrites them.

use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use staffa_e2e::repository;
use staffa_operator::resource;

use crate::{items, read, text};

const VALUES_SCHEMA: &str = "charts/staffa/values.schema.json";
/// The fields of the resource that the chart passes on from `cluster`.
const PASSED_ON: [&str; 9] = [
    "masters",
    "regionServers",
    "gateways",
    "journals",
    "service",
    "settings",
    "security",
    "metricsPort",
    "podTemplate",
];
const HEADER: &str = "| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |\n";

#[test]
fn they_are_up_to_date() -> Result<()> {
    let crd = resource::definition();
    let fields = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let spec = &fields["spec"]["properties"];
    let backup_crd = resource::backup_definition();
    for (name, crd) in [("staffaclusters", &crd), ("staffabackups", &backup_crd)] {
        let text = format!("# Made by `make generate`.\n{}", serde_saphyr::to_string(crd)?);
        keep(&format!("charts/staffa/crds/{name}.yaml"), text)?;
    }

    let mut values: Value = serde_json::from_str(&read(VALUES_SCHEMA))?;
    values["definitions"]["resources"] = strict(&spec["masters"]["properties"]["resources"]);
    for field in PASSED_ON {
        values["properties"]["cluster"]["properties"][field] = strict(&spec[field]);
    }
    values.sort_all_objects();
    keep(VALUES_SCHEMA, serde_json::to_string_pretty(&values)? + "\n")?;

    for field in PASSED_ON {
        let description = "As in [the resource](resource.md).";
        values["properties"]["cluster"]["properties"][field] =
            json!({"type": spec[field]["type"], "description": description});
    }
    let rows = rows("", &values, &serde_saphyr::from_str(&read("charts/staffa/values.yaml"))?);
    let intro =
        "`make generate` writes this page from `values.schema.json` and `values.yaml`. Any other value is refused.";
    keep("docs/values.md", format!("# The chart's values\n\n{intro}\n\n{HEADER}{rows}"))?;

    let mut spec = fields["spec"].clone();
    for role in ["regionServers", "gateways"] {
        let description =
            format!("{} Its fields are those of `masters`.", text(&spec["properties"][role]["description"]));
        spec["properties"][role] = json!({"type": "object", "description": description});
    }
    let mut backup = backup_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"].clone();
    backup["status"]["properties"]["conditions"]["items"] = Value::Null;
    let defaults = json!({"security": resource::Security::default()});
    let [spec, status, backup_spec, backup_status] = [&spec, &fields["status"], &backup["spec"], &backup["status"]]
        .map(|schema| HEADER.to_owned() + &self::rows("", schema, &defaults));
    let intro = "`make generate` writes this page from the operator's types. [Running a server](operations.md#settings) has \
                 the defaults of\n`settings`, and [Kubernetes](kubernetes.md) has examples.";
    let cluster = format!("## StaffaCluster\n\n### spec\n\n{spec}\n### status\n\n{status}");
    let backup = format!("## StaffaBackup\n\n### spec\n\n{backup_spec}\n### status\n\n{backup_status}");
    keep("docs/resource.md", format!("# The resources\n\n{intro}\n\n{cluster}\n{backup}"))
}

fn keep(path: &str, wanted: String) -> Result<()> {
    if env::var_os("GENERATE").is_some() {
        fs::write(repository().join(path), &wanted)?;
    }
    ensure!(read(path) == wanted, "{path} is out of date: run `make generate`");
    Ok(())
}

/// Kubernetes' schema as a JSON Schema that refuses unknown fields.
fn strict(schema: &Value) -> Value {
    let is_portable = |key: &str| !key.starts_with("x-kubernetes") && !["nullable", "default", "format"].contains(&key);
    let keys = schema.as_object().into_iter().flatten().filter(|(key, _)| is_portable(key));
    let mut portable: Value = keys.map(|(key, value)| (key.clone(), value.clone())).collect();
    if let Some(fields) = schema["properties"].as_object() {
        portable["properties"] = fields.iter().map(|(name, field)| (name.clone(), strict(field))).collect();
        portable["additionalProperties"] = false.into();
    } else if schema["additionalProperties"].is_object() {
        portable["additionalProperties"] = strict(&schema["additionalProperties"]);
    } else if schema["x-kubernetes-int-or-string"] == true {
        portable["type"] = json!(["string", "number"]);
    }
    portable
}

/// A row of a table for each field that has a description, at any depth.
fn rows(prefix: &str, schema: &Value, defaults: &Value) -> String {
    let row = |(name, field): (&String, &Value)| {
        let inner = match field["type"] == "array" {
            true => rows(&format!("{prefix}{name}[]."), &field["items"], &Value::Null),
            false => rows(&format!("{prefix}{name}."), field, &defaults[name]),
        };
        let default = [&defaults[name], &field["default"]].into_iter().find(|default| !default.is_null());
        let default =
            match default.filter(|default| inner.is_empty() && ![json!(""), json!([]), json!({})].contains(default)) {
                _ if items(&schema["required"]).contains(&json!(name)) && !prefix.contains('[') => "Required".into(),
                Some(default) => format!("`{}`", default.as_str().map_or_else(|| default.to_string(), Into::into)),
                None => String::new(),
            };
        let (kind, meaning) =
            (field["type"].as_str().unwrap_or("object"), text(&field["description"]).replace('\n', " "));
        if meaning.is_empty() {
            inner
        } else {
            format!("| `{prefix}{name}` | {kind} | {default} | {meaning} |\n{inner}")
        }
    };
    schema["properties"].as_object().into_iter().flatten().map(row).collect()
}
