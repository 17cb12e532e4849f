//! Where a file is.

use std::io;
use std::path::{Path, PathBuf};

use staffa_bucket::{Bucket, Options};
use staffa_env::Env;
use staffa_model::{Error, Result};

use crate::unusable;

const FORMS: &str = "give a path, - or s3://BUCKET/KEY";

#[derive(Clone)]
pub enum Location {
    /// Standard input or output.
    Stream,
    File(PathBuf),
    Object(Bucket, staffa_bucket::Path),
}

impl Location {
    /// `-`, `s3://BUCKET/KEY` or a path.
    pub fn parse(file: &Path, instance_credentials: bool) -> Result<Self> {
        let Some(url) = file.to_str().filter(|text| text.contains("://")) else {
            return Ok(if file == Path::new("-") { Self::Stream } else { Self::File(file.into()) });
        };
        if url.ends_with('/') || url.matches('/').count() < 3 {
            return Err(Error::invalid(FORMS));
        }
        let (bucket, key) = open_bucket(url, instance_credentials)?;
        Ok(Self::Object(bucket, staffa_bucket::Path::parse(key).map_err(unusable)?))
    }

    /// Whether what is written there cannot be taken back. `/dev/stdout` is such a place even if it leads to a file.
    pub fn is_pipe(&self) -> bool {
        match self {
            Self::Stream => true,
            Self::File(path) => {
                let is_descriptor =
                    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
                is_descriptor || (path.exists() && !path.is_file())
            }
            Self::Object(..) => false,
        }
    }
}

/// The bucket of an `s3://` URL, and the key that follows it.
pub(crate) fn open_bucket(url: &str, instance_credentials: bool) -> Result<(Bucket, &str)> {
    let rest = url.strip_prefix("s3://").ok_or_else(|| Error::invalid(FORMS))?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let options = Options { instance_credentials, ..Options::from_env() };
    Ok((Bucket::open_beside(&format!("s3://{bucket}"), &options, Env::system().map_err(unusable)?)?, key))
}

/// Waits for a request from code that cannot await, on a thread that may block.
pub(crate) fn wait<T: Send + 'static>(request: impl Future<Output = Result<T>> + Send + 'static) -> io::Result<T> {
    let (sender, answer) = std::sync::mpsc::sync_channel(1);
    tokio::spawn(async move { sender.send(request.await).is_ok() });
    answer.recv().map_err(io::Error::other)?.map_err(io::Error::other)
}
