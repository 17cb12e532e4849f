//! One error type for every layer, sorted by what the caller should do next.

use std::time::Duration;

/// The result of anything in Staffa.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs. The message says it for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad name, setting, filter or request. Nothing changed.
    InvalidArgument,
    /// A key, cell, row or request is over its limit. Nothing changed.
    TooLarge,
    TableNotFound,
    TableExists,
    /// The table must be enabled for this.
    TableDisabled,
    /// The table must be disabled for this.
    TableNotDisabled,
    FamilyNotFound,
    NamespaceNotFound,
    NamespaceExists,
    NamespaceNotEmpty,
    /// The table refuses writes.
    ReadOnly,
    /// The cell to increment is not eight bytes wide.
    NotACounter,
    /// This server does not serve the row's region: look it up again and retry.
    NotServing,
    /// A queue or the memory budget is full. Nothing changed; retry after a pause.
    Busy,
    /// A server or the bucket is away. A write may or may not take effect; retry it with the same nonce.
    Unavailable,
    /// Time ran out. A write may or may not take effect.
    DeadlineExceeded,
    /// A newer master or owner has taken over from the caller.
    Fenced,
    /// A stored object is damaged or missing. The message names it.
    Corrupt,
    /// The store, or a stored format, is not one that this release can use.
    Unsupported,
    /// A fault in Staffa.
    Internal,
    SnapshotNotFound,
    SnapshotExists,
    /// The caller has shown no credential, or one that is not valid. Nothing changed.
    Unauthenticated,
    /// The caller lacks a right. Nothing changed.
    AccessDenied,
    /// A quota is used up. Nothing changed. No server waits it out for its client, which gets `Busy` over gRPC.
    Throttled,
    /// The table's history does not reach that time or token. The message gives the earliest time that it does.
    OutsideHistory,
}

impl ErrorKind {
    /// Whether the same request can succeed later with nobody stepping in.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::NotServing | Self::Busy | Self::Unavailable)
    }

    /// An error of this kind.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), retry_after_ms: 0, may_have_applied: false }
    }
}

/// A kind, and a message that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Zero if there is no such advice.
    retry_after_ms: u32,
    may_have_applied: bool,
}

impl Error {
    /// An [`ErrorKind::InvalidArgument`].
    pub fn invalid(message: impl Into<String>) -> Self {
        ErrorKind::InvalidArgument.error(message)
    }

    /// An [`ErrorKind::TooLarge`] that names the size and the limit.
    pub fn too_large(what: &str, bytes: usize, limit: usize) -> Self {
        ErrorKind::TooLarge.error(format!("{what} is {bytes} bytes; the limit is {limit}"))
    }

    /// An [`ErrorKind::Corrupt`] that names the object.
    pub fn corrupt(object: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        ErrorKind::Corrupt.error(format!("object {object} is damaged: {problem}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// The same error, with what was being done in front.
    pub fn context(self, doing: impl std::fmt::Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// How long a quota will go on refusing the request, if that is why it failed.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after_ms > 0).then(|| Duration::from_millis(self.retry_after_ms.into()))
    }

    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after_ms: wait.as_micros().div_ceil(1000).try_into().unwrap_or(u32::MAX), ..self }
    }

    /// Whether a client or a gateway gave up on this write after an attempt that may take effect all the same.
    pub fn may_have_applied(&self) -> bool {
        self.may_have_applied
    }

    pub fn with_may_have_applied(self, may_have_applied: bool) -> Self {
        Self { may_have_applied, ..self }
    }
}
