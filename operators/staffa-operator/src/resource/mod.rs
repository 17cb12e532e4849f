//! The `StaffaCluster` resource. Its doc comments are the CRD's descriptions and the reference in `docs/`.

mod settings;
mod spec;
mod status;

use kube::CustomResourceExt;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

pub use settings::Settings;
pub use spec::{Members, StaffaCluster, StaffaClusterSpec};
pub use status::{Condition, StaffaClusterStatus};

/// The annotation that says which release a CRD is from.
pub const RELEASE: &str = "staffa.dev/release";

/// The CustomResourceDefinition.
pub fn definition() -> Value {
    let mut crd = json!(StaffaCluster::crd());
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    // A StatefulSet's name has 52 characters at most, and "-regionserver" takes 13.
    schema["x-kubernetes-validations"] = json!([{
        "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,37}[a-z0-9])?$')",
        "message": "metadata.name must start with a letter, and have at most 39 lower-case letters, digits and hyphens",
    }, {
        "rule": "!has(oldSelf.status) || !has(oldSelf.status.clusterId) || self.spec.s3.url == oldSelf.spec.s3.url",
        "message": "cannot change once the cluster has served; create another cluster",
        "fieldPath": ".spec.s3.url",
    }]);
    // Helm and GitOps tools take a resource that has no status for a finished one.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": 0});
    crd.sort_all_objects();
    // The chart compares it with the installed one's.
    let digest = format!("xxh3-{:016x}", xxh3_64(crd.to_string().as_bytes()));
    crd["metadata"]["annotations"] = json!({"staffa.dev/digest": digest, RELEASE: env!("CARGO_PKG_VERSION")});
    crd
}
