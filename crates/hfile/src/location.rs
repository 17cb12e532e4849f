//! A file or a folder: on this machine, in S3 or in HDFS.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use staffa_bucket::Options;
use staffa_model::{Error, ErrorKind, Result};
use tokio::time::{sleep, timeout};

/// Before the `AWS_*` variables that are for HBase's bucket alone.
const OWN_VARIABLES: &str = "SOURCE_";
const PATIENCE: Duration = Duration::from_secs(60);
const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    /// `s3://BUCKET`, `hdfs://HOST:PORT`, or empty on this machine.
    origin: Arc<str>,
    path: Path,
}

/// A URL as its origin and its path. It sends no request.
fn parse(url: &str) -> Result<(String, Path)> {
    let unusable = |problem: &dyn fmt::Display| Error::invalid(format!("cannot use '{url:.256}': {problem}"));
    let local = url.strip_prefix("file://").or(url.strip_prefix("file:")).unwrap_or(url);
    let (origin, path) = match local.split_once("://") {
        None => {
            // Links are followed here, so that none can lead out of an allowed folder.
            let path = std::fs::canonicalize(local).or_else(|_| std::path::absolute(local));
            (String::new(), path.map_err(|error| unusable(&error))?.to_string_lossy().into_owned())
        }
        Some((scheme, rest)) => {
            let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
            match scheme {
                "s3" | "s3a" => (format!("s3://{host}"), path.into()),
                "hdfs" => (format!("hdfs://{host}"), path.into()),
                _ => return Err(unusable(&"give a path, s3://BUCKET/PATH or hdfs://HOST:PORT/PATH")),
            }
        }
    };
    Ok((origin, Path::parse(path).map_err(|error| unusable(&error))?))
}

impl Location {
    /// A path, `s3://BUCKET/PATH` or `hdfs://HOST:PORT/PATH`. It sends no request.
    pub fn open(url: &str, instance_credentials: bool) -> Result<Self> {
        let (origin, path) = parse(url)?;
        let store: Arc<dyn ObjectStore> = match origin.split_once("://") {
            None => Arc::new(LocalFileSystem::new()),
            Some(("s3", bucket)) => staffa_bucket::open_s3(
                bucket,
                &Options { instance_credentials, ..Options::from_env_with(OWN_VARIABLES) },
            )?,
            Some(_) => {
                let store = HdfsObjectStoreBuilder::new().with_url(&origin).build();
                Arc::new(store.map_err(|error| Error::invalid(format!("cannot use {origin}: {error}")))?)
            }
        };
        Ok(Self { store, origin: origin.into(), path })
    }

    /// A file in any store.
    pub fn in_store(store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { store, origin: Arc::default(), path }
    }

    /// Refuses a path that would lead out of this folder.
    pub fn join(&self, below: &str) -> Result<Self> {
        let below = Path::parse(below).map_err(|error| Error::invalid(format!("in {self}: {error}")))?;
        Ok(Self { path: self.path.parts().chain(below.parts()).collect(), ..self.clone() })
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// None if there is no such file.
    pub(crate) async fn size(&self) -> Result<Option<u64>> {
        Ok(self.request(|| self.store.head(&self.path)).await?.map(|file| file.size))
    }

    /// None if there is no such file.
    pub(crate) async fn read(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        self.request(|| self.store.get_range(&self.path, range.clone())).await
    }

    /// Its folders and its files, in order, but for Hadoop's own. A family's folder can start with `_`.
    pub(crate) async fn list(&self) -> Result<(Vec<Self>, Vec<Self>)> {
        let Some(listed) = self.request(|| self.store.list_with_delimiter(Some(&self.path))).await? else {
            return Ok(Default::default());
        };
        let shown = |mut paths: Vec<Path>, hidden: &[&str]| {
            paths.sort_unstable();
            let all = paths.into_iter().map(|path| Self { path, ..self.clone() });
            all.filter(|entry| !hidden.iter().any(|start| entry.name().starts_with(start))).collect()
        };
        let files = listed.objects.into_iter().map(|file| file.location).collect();
        Ok((shown(listed.common_prefixes, &[".", "_temporary", "_logs"]), shown(files, &[".", "_"])))
    }

    async fn request<T, F: Future<Output = object_store::Result<T>>>(&self, send: impl Fn() -> F) -> Result<Option<T>> {
        let mut attempt = 1;
        loop {
            let cause = match timeout(PATIENCE, send()).await {
                Ok(Ok(answer)) => return Ok(Some(answer)),
                Ok(Err(error)) if staffa_bucket::is_absent(&error) => return Ok(None),
                Ok(Err(error)) => staffa_bucket::describe(&error),
                Err(_) => format!("no answer came in {PATIENCE:?}"),
            };
            if attempt == ATTEMPTS {
                return Err(ErrorKind::Unavailable.error(format!("cannot read {self}: {cause}")));
            }
            sleep(PAUSE * attempt).await;
            attempt += 1;
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.origin, self.path)
    }
}

/// The folders from which a server reads files that its clients name.
#[derive(Clone, Debug, Default)]
pub struct AllowedFolders(Vec<Location>);

impl AllowedFolders {
    pub fn open(urls: &[String], instance_credentials: bool) -> Result<Self> {
        let given = urls.iter().filter(|url| !url.is_empty());
        given.map(|url| Location::open(url, instance_credentials)).collect::<Result<_>>().map(Self)
    }

    pub fn locate(&self, url: &str) -> Result<Location> {
        let (origin, path) = parse(url)?;
        match self.0.iter().find(|folder| *folder.origin == origin && path.prefix_matches(&folder.path)) {
            Some(folder) => Ok(Location { path, ..folder.clone() }),
            None => Err(ErrorKind::AccessDenied
                .error(format!("{url:.256} is in no folder that this server's --bulk-load-from allows"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_spelling_of_a_path_leads_out_of_an_allowed_folder() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| format!("{}/{name}", root.path().display());
        ["loads", "loads2"].into_iter().for_each(|name| std::fs::create_dir(at(name)).unwrap());
        std::fs::write(at("loads2/secret"), "").unwrap();
        std::os::unix::fs::symlink(at("loads2/secret"), at("loads/link")).unwrap();
        let allowed = AllowedFolders::open(&[at("loads"), "hdfs://127.0.0.1:1/loads/".into()], false).unwrap();

        for inside in [at("loads/f/a"), format!("file:{}", at("loads/a")), "hdfs://127.0.0.1:1/loads/f/a".into()] {
            assert_eq!(allowed.locate(&inside).unwrap().name(), "a");
        }
        let local = ["loads2/secret", "loads/link", "loads/../loads2/secret", "loads/x/../../loads2/secret"].map(at);
        let remote = ["hdfs://127.0.0.1:2/loads/a", "hdfs://127.0.0.1:1/loads/../a", "s3://loads/a", "/loads/a"];
        for outside in local.iter().map(String::as_str).chain(remote) {
            assert!(allowed.locate(outside).is_err(), "{outside}");
        }
        assert!(AllowedFolders::open(&[String::new()], false).unwrap().locate("a").is_err());
    }
}
