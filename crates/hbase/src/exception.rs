//! Errors as Java classes. A client goes by the class alone: it gives up, tries again, or looks the region up first.

use staffa_model::{Error, ErrorKind};

/// An error as HBase would throw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    /// Below `org.apache.hadoop.hbase`.
    pub class: &'static str,
    pub message: String,
    pub is_retryable: bool,
}

const FINAL: &str = "DoNotRetryIOException";

impl Exception {
    /// One at which the client gives up.
    pub fn new(class: &'static str, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), is_retryable: false }
    }

    pub fn full_class(&self) -> String {
        format!("org.apache.hadoop.hbase.{}", self.class)
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let class = match error.kind() {
            ErrorKind::TableNotFound => "TableNotFoundException",
            ErrorKind::TableExists => "TableExistsException",
            ErrorKind::TableDisabled => "TableNotEnabledException",
            ErrorKind::TableNotDisabled => "TableNotDisabledException",
            ErrorKind::FamilyNotFound => "regionserver.NoSuchColumnFamilyException",
            ErrorKind::NamespaceNotFound => "NamespaceNotFoundException",
            ErrorKind::NamespaceExists => "NamespaceExistException",
            ErrorKind::NamespaceNotEmpty => "constraint.ConstraintException",
            ErrorKind::SnapshotNotFound => "snapshot.SnapshotDoesNotExistException",
            ErrorKind::SnapshotExists => "snapshot.SnapshotExistsException",
            ErrorKind::Unauthenticated | ErrorKind::AccessDenied => "security.AccessDeniedException",
            ErrorKind::Throttled => "quotas.RpcThrottlingException",
            ErrorKind::NotServing => "NotServingRegionException",
            ErrorKind::Busy => "RegionTooBusyException",
            ErrorKind::Unavailable | ErrorKind::DeadlineExceeded | ErrorKind::Fenced => "HBaseIOException",
            _ => FINAL,
        };
        let is_retryable =
            error.kind().is_retryable() || error.kind() == ErrorKind::Throttled || class == "HBaseIOException";
        Self { class, message: error.message().into(), is_retryable }
    }
}

/// With the class first, as in Java: programs and HBase's shell search the text for it.
impl std::fmt::Display for Exception {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}: {}", self.full_class(), self.message)
    }
}

/// The refusal of what Staffa does not have.
pub fn unsupported(what: impl std::fmt::Display) -> Error {
    ErrorKind::Unsupported.error(format!("Staffa does not support {what}"))
}
