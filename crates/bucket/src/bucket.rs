//! Opening a bucket, and its unconditional requests.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use prometheus::Registry;
use staffa_env::Env;
use staffa_model::report::BucketTraffic;
use staffa_model::{Error, Result};

use crate::directory::Directory;
use crate::error::{failed, is_absent, missing};
use crate::hedge::Hedger;
use crate::metrics::Metrics;
use crate::{Options, Upload, Version, s3};

/// S3 wants parts of at least 5 MiB.
const PART_BYTES: usize = 8 << 20;
const DIRECTORY_PART_BYTES: usize = 1 << 20;

/// Where a database keeps its objects. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Bucket {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) part_bytes: usize,
    /// Ceph's Reef and Squid refuse an `If-Match` in quotes. The [probe](Self::probe) finds that out.
    pub(crate) unquotes_etags: Arc<AtomicBool>,
    hedger: Arc<Hedger>,
    env: Env,
    url: Arc<str>,
    exclusive: bool,
}

impl Bucket {
    /// A bucket over any store, which other processes may share.
    pub fn new(store: Arc<dyn ObjectStore>, env: Env) -> Self {
        let (metrics, unquotes_etags) = (Arc::new(Metrics::new()), Arc::default());
        Self {
            store,
            metrics,
            part_bytes: PART_BYTES,
            unquotes_etags,
            hedger: Hedger::new().into(),
            env,
            url: Arc::default(),
            exclusive: false,
        }
    }

    /// An empty bucket that lasts as long as its clones.
    pub fn in_memory(env: Env) -> Self {
        Self::new(Arc::new(InMemory::new()), env).assume_exclusive()
    }

    /// Opens `s3://BUCKET/PREFIX`, or a directory, which is created if missing and locked until the last clone drops.
    pub async fn open(url: &str, options: &Options, env: Env) -> Result<Self> {
        match url.split_once("://") {
            Some(("s3", location)) => Ok(Self { url: url.into(), ..Self::new(s3::open(location, options)?, env) }),
            None if !url.is_empty() => {
                let bucket = Self::new(Arc::new(Directory::open(url.into()).await?), env);
                let url = std::path::absolute(url).unwrap_or_else(|_| url.into()).to_string_lossy().into();
                Ok(Self { url, part_bytes: DIRECTORY_PART_BYTES, ..bucket.assume_exclusive() })
            }
            _ => Err(not_a_bucket(url)),
        }
    }

    /// As [`Self::open`], for a program that works beside a server: a directory must exist, and is not locked.
    ///
    /// Nothing can be swapped in such a directory.
    pub fn open_beside(url: &str, options: &Options, env: Env) -> Result<Self> {
        match url.split_once("://") {
            Some(("s3", location)) => Ok(Self::new(s3::open(location, options)?, env)),
            None if !url.is_empty() => {
                let unusable =
                    |error: &dyn std::fmt::Display| Error::invalid(format!("cannot use directory {url}: {error}"));
                let root = std::fs::canonicalize(url).map_err(|error| unusable(&error))?;
                let store = LocalFileSystem::new_with_prefix(root).map_err(|error| unusable(&error))?;
                Ok(Self::new(Arc::new(store.with_fsync(true)), env))
            }
            _ => Err(not_a_bucket(url)),
        }
    }

    /// The same bucket, on the caller's word that no other live server can reach its store.
    pub fn assume_exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// What [`Self::open`] was given, with a directory's path made absolute. Otherwise it is empty.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    /// Whether no other process can reach the store, which proves every earlier server on it dead.
    pub fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    /// Publishes the count, failures, bytes and duration of each kind of request.
    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        self.metrics.register(registry)
    }

    /// The same figures, as totals.
    pub fn traffic(&self) -> Vec<BucketTraffic> {
        self.metrics.traffic()
    }

    /// How long every request has been failing, if the last one failed.
    pub fn failing_for(&self) -> Option<Duration> {
        self.metrics.outage.lock().map(|since| since.elapsed())
    }

    /// A whole object and its version, or None if there is none.
    pub async fn try_get(&self, path: &Path) -> Result<Option<(Bytes, Version)>> {
        let read = async {
            let object = self.store.get(path).await?;
            let version = Version(object.meta.e_tag.clone());
            Ok((object.bytes().await?, version))
        };
        match self.metrics.get.observe(read, |(bytes, _)| bytes.len()).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(failed("read", path, &error)),
        }
    }

    /// A whole object that must exist.
    pub async fn get(&self, path: &Path) -> Result<Bytes> {
        Ok(self.try_get(path).await?.ok_or_else(|| missing(path))?.0)
    }

    /// Exactly these bytes of an object that must hold them. A slow request is hedged.
    pub async fn get_range(&self, path: &Path, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let too_short = || Error::corrupt(path, format_args!("it is shorter than {} bytes", range.end));
        // Unlike `get_range`, `get_ranges` asks the store for no metadata.
        let read = || {
            let request = self.store.get_ranges(path, std::slice::from_ref(&range));
            self.metrics.get_range.observe(request, |parts| parts.iter().map(Bytes::len).sum())
        };
        // A second request to a slow local disk would only queue behind the first.
        match if self.exclusive { read().await } else { self.hedger.read(range.end - range.start, read).await } {
            Ok(mut parts) => {
                parts.pop().filter(|part| part.len() as u64 == range.end - range.start).ok_or_else(too_short)
            }
            Err(error) if is_absent(&error) => Err(missing(path)),
            // Stores have no error of its own for a range that starts past the end.
            Err(error) => match Box::pin(self.store.head(path)).await {
                Ok(object) if object.size < range.end => Err(too_short()),
                _ => Err(failed("read", path, &error)),
            },
        }
    }

    /// An object's length, or None if there is no such object.
    pub async fn size_of(&self, path: &Path) -> Result<Option<u64>> {
        match self.metrics.get.observe(self.store.head(path), |_| 0).await {
            Ok(object) => Ok(Some(object.size)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(failed("read", path, &error)),
        }
    }

    /// Writes an object, over any that is there.
    pub async fn put(&self, path: &Path, bytes: Bytes) -> Result<()> {
        let length = bytes.len();
        let written = self.metrics.put.observe(self.store.put(path, bytes.into()), |_| length).await;
        written.map(drop).map_err(|error| failed("write", path, &error))
    }

    /// Starts an object of any size.
    pub fn upload(&self, path: &Path) -> Upload {
        Upload::new(self.clone(), path.clone())
    }

    /// Every object below `prefix`, at any depth, in order of path.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<ObjectMeta>> {
        let listed = self.metrics.list.observe(self.store.list(Some(prefix)).try_collect(), |_| 0).await;
        let mut objects: Vec<ObjectMeta> = listed.map_err(|error| failed("list", prefix, &error))?;
        objects.sort_unstable_by(|one, other| one.location.cmp(&other.location));
        Ok(objects)
    }

    /// The names one level below `prefix`, of objects and of further prefixes alike, in order.
    pub async fn list_children(&self, prefix: &Path) -> Result<Vec<String>> {
        let listed = self.metrics.list.observe(self.store.list_with_delimiter(Some(prefix)), |_| 0).await;
        let listed = listed.map_err(|error| failed("list", prefix, &error))?;
        let paths = listed.common_prefixes.iter().chain(listed.objects.iter().map(|object| &object.location));
        let mut names: Vec<String> = paths.filter_map(Path::filename).map(str::to_owned).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Deletes an object, if it is there.
    pub async fn delete(&self, path: &Path) -> Result<()> {
        self.delete_many(vec![path.clone()]).await
    }

    /// Deletes objects in no set order and in as few requests as the store allows. After an error some may remain.
    pub async fn delete_many(&self, paths: Vec<Path>) -> Result<()> {
        let Some(first) = paths.first().cloned() else { return Ok(()) };
        let delete = async {
            let mut results = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
            while let Some(result) = results.next().await {
                match result {
                    Err(error) if !is_absent(&error) => return Err(error),
                    _ => {}
                }
            }
            Ok(())
        };
        self.metrics.delete.observe(delete, |()| 0).await.map_err(|error| failed("delete", &first, &error))
    }
}

fn not_a_bucket(url: &str) -> Error {
    Error::invalid(format!("'{url}' is neither a directory nor s3://BUCKET/PREFIX"))
}

impl std::fmt::Display for Bucket {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.store)
    }
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Bucket({})", self.store)
    }
}
