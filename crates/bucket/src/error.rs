//! From the store's errors to Staffa's.

use object_store::Error as StoreError;
use object_store::path::Path;
use staffa_model::{Error, ErrorKind};

/// Whether the store said that the object does not exist.
pub fn is_absent(error: &StoreError) -> bool {
    // S3 also answers 404 when the whole bucket is gone, which must never be read as "no data".
    matches!(error, StoreError::NotFound { source, .. } if !source.to_string().contains("<Code>NoSuchBucket</Code>"))
}

/// Whether the store refused a write for its condition.
pub(crate) fn is_conflict(error: &StoreError) -> bool {
    matches!(error, StoreError::AlreadyExists { .. } | StoreError::Precondition { .. })
}

/// Whether the store refused a write for the credentials, or for lack of the bucket.
pub(crate) fn is_refusal(error: &StoreError) -> bool {
    matches!(
        error,
        StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } | StoreError::NotFound { .. }
    )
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
pub fn describe(error: &StoreError) -> String {
    let text = match error {
        StoreError::Generic { source, .. } | StoreError::NotFound { source, .. } => source.to_string(),
        other => other.to_string(),
    };
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    without_xml(match causes.last().map(ToString::to_string) {
        Some(cause) if !text.contains(&cause) => format!("{text}: {cause}"),
        _ => text,
    })
}

/// Puts the code and message of S3's error document in its place.
fn without_xml(text: String) -> String {
    let Some((before, document)) = text.split_once("<Error>") else { return text };
    let element = |name| Some(document.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let Some(code) = element("Code") else { return text };
    let before = before.split("<?xml").next().unwrap_or(before);
    let Some(message) = element("Message") else { return format!("{before}{code}") };
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#34;", "\""),
        ("&apos;", "'"),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    let message = entities.iter().fold(message.to_owned(), |text, (entity, plain)| text.replace(entity, plain));
    format!("{before}{code}: {message}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_s3_error_shows_its_code_and_message() {
        let described = |text: &str| describe(&StoreError::Generic { store: "S3", source: text.into() });
        let document = "<Error><Code>NoSuchBucket</Code><Message>It&apos;s gone</Message><Key>k</Key></Error>";
        assert_eq!(described(&format!("404: <?xml version=\"1.0\"?>\n{document}")), "404: NoSuchBucket: It's gone");
        assert_eq!(described("503: <Error><Code>SlowDown</Code></Error>"), "503: SlowDown");
        assert_eq!(described("502: <Error>other"), "502: <Error>other");
    }
}
