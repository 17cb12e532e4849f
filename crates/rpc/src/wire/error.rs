//! Errors as messages and as gRPC statuses.

use std::time::Duration;

use staffa_model::{Error, ErrorKind};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::wire;

const KIND_TRAILER: &str = "staffa-error-kind";
const RETRY_AFTER_TRAILER: &str = "staffa-retry-after-ms";
const MAY_HAVE_APPLIED_TRAILER: &str = "staffa-may-have-applied";
/// Clients refuse over 8 KiB of trailers, and escaping can triple a message.
const MAX_STATUS_MESSAGE_BYTES: usize = 2000;

const KINDS: [(ErrorKind, wire::ErrorKind, Code); 26] = [
    (ErrorKind::InvalidArgument, wire::ErrorKind::InvalidArgument, Code::InvalidArgument),
    (ErrorKind::TooLarge, wire::ErrorKind::TooLarge, Code::InvalidArgument),
    (ErrorKind::TableNotFound, wire::ErrorKind::TableNotFound, Code::NotFound),
    (ErrorKind::TableExists, wire::ErrorKind::TableExists, Code::AlreadyExists),
    (ErrorKind::TableDisabled, wire::ErrorKind::TableDisabled, Code::FailedPrecondition),
    (ErrorKind::TableNotDisabled, wire::ErrorKind::TableNotDisabled, Code::FailedPrecondition),
    (ErrorKind::FamilyNotFound, wire::ErrorKind::FamilyNotFound, Code::NotFound),
    (ErrorKind::NamespaceNotFound, wire::ErrorKind::NamespaceNotFound, Code::NotFound),
    (ErrorKind::NamespaceExists, wire::ErrorKind::NamespaceExists, Code::AlreadyExists),
    (ErrorKind::NamespaceNotEmpty, wire::ErrorKind::NamespaceNotEmpty, Code::FailedPrecondition),
    (ErrorKind::ReadOnly, wire::ErrorKind::ReadOnly, Code::FailedPrecondition),
    (ErrorKind::NotACounter, wire::ErrorKind::NotACounter, Code::FailedPrecondition),
    (ErrorKind::NotServing, wire::ErrorKind::NotServing, Code::Unavailable),
    (ErrorKind::Busy, wire::ErrorKind::Busy, Code::ResourceExhausted),
    (ErrorKind::Unavailable, wire::ErrorKind::Unavailable, Code::Unavailable),
    (ErrorKind::DeadlineExceeded, wire::ErrorKind::DeadlineExceeded, Code::DeadlineExceeded),
    (ErrorKind::Fenced, wire::ErrorKind::Fenced, Code::Aborted),
    (ErrorKind::Corrupt, wire::ErrorKind::Corrupt, Code::DataLoss),
    (ErrorKind::Unsupported, wire::ErrorKind::Unsupported, Code::Unimplemented),
    (ErrorKind::Internal, wire::ErrorKind::Internal, Code::Internal),
    (ErrorKind::SnapshotNotFound, wire::ErrorKind::SnapshotNotFound, Code::NotFound),
    (ErrorKind::SnapshotExists, wire::ErrorKind::SnapshotExists, Code::AlreadyExists),
    (ErrorKind::Unauthenticated, wire::ErrorKind::Unauthenticated, Code::Unauthenticated),
    (ErrorKind::AccessDenied, wire::ErrorKind::AccessDenied, Code::PermissionDenied),
    (ErrorKind::OutsideHistory, wire::ErrorKind::OutsideHistory, Code::OutOfRange),
    // Every client, of any release, waits and tries again after this one.
    (ErrorKind::Throttled, wire::ErrorKind::Busy, Code::ResourceExhausted),
];

fn wire_kind(kind: ErrorKind) -> (wire::ErrorKind, Code) {
    let entry = KINDS.iter().find(|entry| entry.0 == kind);
    entry.map_or((wire::ErrorKind::Internal, Code::Internal), |entry| (entry.1, entry.2))
}

/// A kind from a newer release becomes `Internal`, which nobody retries.
fn model_kind(kind: wire::ErrorKind) -> ErrorKind {
    KINDS.iter().find(|entry| entry.1 == kind).map_or(ErrorKind::Internal, |entry| entry.0)
}

impl From<Error> for wire::Error {
    fn from(error: Error) -> Self {
        Self {
            kind: wire_kind(error.kind()).0.into(),
            message: error.message().into(),
            retry_after_ms: error.retry_after().map_or(0, |wait| wait.as_millis() as u32),
            may_have_applied: error.may_have_applied(),
        }
    }
}

impl From<wire::Error> for Error {
    fn from(error: wire::Error) -> Self {
        let wait = Duration::from_millis(error.retry_after_ms.into());
        model_kind(error.kind())
            .error(error.message)
            .with_retry_after(wait)
            .with_may_have_applied(error.may_have_applied)
    }
}

pub fn to_status(error: Error) -> Status {
    let (kind, code) = wire_kind(error.kind());
    let message = error.message();
    let (kept, cut) = message.split_at(message.floor_char_boundary(MAX_STATUS_MESSAGE_BYTES));
    let mut status = Status::new(code, if cut.is_empty() { kept.into() } else { format!("{kept}...") });
    status.metadata_mut().insert(KIND_TRAILER, MetadataValue::from_static(kind.as_str_name()));
    if let Some(wait) = error.retry_after() {
        status.metadata_mut().insert(RETRY_AFTER_TRAILER, (wait.as_millis() as u64).into());
    }
    if error.may_have_applied() {
        status.metadata_mut().insert(MAY_HAVE_APPLIED_TRAILER, MetadataValue::from_static("true"));
    }
    status
}

/// The error in a status that came from, or on the way to, the server at `address`.
pub fn from_status(status: &Status, address: &str) -> Error {
    if let Some(name) = status.metadata().get(KIND_TRAILER) {
        let kind = name.to_str().ok().and_then(wire::ErrorKind::from_str_name);
        let wait_ms = status.metadata().get(RETRY_AFTER_TRAILER).and_then(|ms| ms.to_str().ok()?.parse().ok());
        return Error::from(wire::Error {
            kind: kind.unwrap_or_default().into(),
            message: status.message().into(),
            retry_after_ms: wait_ms.unwrap_or(0),
            may_have_applied: status.metadata().contains_key(MAY_HAVE_APPLIED_TRAILER),
        });
    }
    if status.code() == Code::Unimplemented {
        return ErrorKind::Unsupported
            .error(format!("the server at {address} does not have this part of Staffa's API"));
    }
    // The innermost cause, such as "Connection refused", is the one that a person can act on.
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    let cause = causes.last().map_or_else(|| status.message().into(), ToString::to_string);
    ErrorKind::Unavailable.error(format!("cannot reach the server at {address}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_that_steer_a_retry_cross_in_a_status_and_in_a_message() {
        let plain = ErrorKind::Busy.error("any words");
        let advised = plain.clone().with_retry_after(Duration::from_millis(1500)).with_may_have_applied(true);
        for error in [plain, advised] {
            assert_eq!(from_status(&to_status(error.clone()), "here"), error);
            assert_eq!(Error::from(wire::Error::from(error.clone())), error);
        }
    }
}
