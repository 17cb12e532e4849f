//! Keeps calls inside their cluster. The address of a server that is gone can pass to another cluster's, as a Pod's does.

use std::sync::Arc;

use staffa_model::ErrorKind;
use tonic::metadata::MetadataMap;
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::wire::to_status;

const HEADER: &str = "staffa-cluster";

/// The id of the cluster that a process belongs to, once it knows. By default it belongs to none.
#[derive(Clone, Default)]
pub struct Membership(Option<Arc<dyn Fn() -> Option<String> + Send + Sync>>);

impl Membership {
    pub fn new(cluster: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(cluster)))
    }

    pub fn cluster(&self) -> Option<String> {
        self.0.as_ref().and_then(|cluster| cluster())
    }

    pub(crate) fn stamp(&self, headers: &mut MetadataMap) {
        if let Some(cluster) = self.cluster().and_then(|cluster| cluster.parse().ok()) {
            headers.insert(HEADER, cluster);
        }
    }
}

pub(crate) fn stamp_of(headers: &MetadataMap) -> Option<&str> {
    headers.get(HEADER)?.to_str().ok()
}

/// Refuses a call that names a cluster, unless it is this one.
impl Interceptor for Membership {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        match stamp_of(request.metadata()) {
            Some(wanted) if self.cluster().as_deref() != Some(wanted) => {
                Err(to_status(ErrorKind::NotServing.error(format!("this server is not in cluster {wanted:.64}"))))
            }
            _ => Ok(request),
        }
    }
}
