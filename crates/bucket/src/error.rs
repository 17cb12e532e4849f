//! From the store's errors to Staffa's.

use object_store::Error as StoreError;
use object_store::path::Path;
use staffa_model::{Error, ErrorKind};

/// Whether the store said that the object does not exist.
pub(crate) fn is_absent(error: &StoreError) -> bool {
    // S3 also answers 404 when the whole bucket is gone, which must never be read as "no data".
    matches!(error, StoreError::NotFound { source, .. } if !source.to_string().contains("<Code>NoSuchBucket</Code>"))
}

/// Whether the store refused a write for its condition.
pub(crate) fn is_conflict(error: &StoreError) -> bool {
    matches!(error, StoreError::AlreadyExists { .. } | StoreError::Precondition { .. })
}

pub(crate) fn is_unsupported(error: &StoreError) -> bool {
    matches!(error, StoreError::NotImplemented { .. } | StoreError::NotSupported { .. })
}

pub(crate) fn missing(path: &Path) -> Error {
    ErrorKind::Corrupt.error(format!("object {path} is missing"))
}

pub(crate) fn failed(verb: &str, path: &Path, error: &StoreError) -> Error {
    let kind = if is_unsupported(error) { ErrorKind::Unsupported } else { ErrorKind::Unavailable };
    kind.error(format!("cannot {verb} {path} in the bucket: {}", describe(error)))
}

/// The error with its deepest cause, such as "Connection refused", which HTTP errors leave out of their own text.
fn describe(error: &StoreError) -> String {
    let text = match error {
        StoreError::Generic { source, .. } | StoreError::NotFound { source, .. } => source.to_string(),
        other => other.to_string(),
    };
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    match causes.last().map(ToString::to_string) {
        Some(cause) if !text.contains(&cause) => format!("{text}: {cause}"),
        _ => text,
    }
}
