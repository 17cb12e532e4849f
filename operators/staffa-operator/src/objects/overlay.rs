//! A user's Pod template, which the API server stores unchecked.

use k8s_openapi::DeepMerge;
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

/// Lists merge by name. A volume or a variable is replaced whole, since it may have only one source.
pub fn merge(template: &mut PodTemplateSpec, overlay: PodTemplateSpec) {
    if let Some((spec, given)) = template.spec.as_mut().zip(overlay.spec.as_ref()) {
        for volume in spec.volumes.iter_mut().flatten() {
            if let Some(given) = given.volumes.iter().flatten().find(|given| given.name == volume.name) {
                volume.clone_from(given);
            }
        }
        for container in &mut spec.containers {
            let given = given.containers.iter().find(|given| given.name == container.name);
            let given = given.and_then(|given| given.env.as_deref()).unwrap_or_default();
            for variable in container.env.iter_mut().flatten() {
                if let Some(given) = given.iter().find(|given| given.name == variable.name) {
                    variable.clone_from(given);
                }
            }
        }
    }
    template.merge_from(overlay);
}
