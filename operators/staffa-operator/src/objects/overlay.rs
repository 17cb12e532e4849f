//! A user's Pod template, which the API server stores unchecked.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::Value;

/// Fails with the path, from `field`, of the first value that is unknown or of the wrong type.
pub fn parse(field: &str, overlay: &Value) -> Result<PodTemplateSpec, String> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| {
        unknown.get_or_insert(path.to_string().replace(".?", ""));
    };
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(overlay, &mut note));
    let parsed = parsed.map_err(|error| format!("{field}.{}: {}", error.path(), error.inner()))?;
    unknown.map_or(Ok(parsed), |path| Err(format!("{field}.{path} is not a field of a Pod template")))
}
