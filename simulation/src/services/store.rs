//! A bucket in memory, with MinIO's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt, future};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;

/// An object store whose every request is answered at once. Clones share their objects.
///
/// As on MinIO, an ETag is a hash of the content, and a swap of a missing object creates it.
#[derive(Clone, Debug, Default)]
pub struct SimulatedStore(Arc<Mutex<BTreeMap<Path, (Bytes, ObjectMeta)>>>);

impl SimulatedStore {
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.0.lock().contains_key(path)
    }

    pub(crate) fn write(&self, path: &Path, bytes: Bytes, mode: &PutMode) -> Result<PutResult> {
        let mut objects = self.0.lock();
        match (mode, objects.get(path)) {
            (PutMode::Create, Some(_)) => {
                return Err(Error::AlreadyExists { path: path.to_string(), source: "it exists".into() });
            }
            (PutMode::Update(expected), Some((_, meta))) if meta.e_tag != expected.e_tag => {
                return Err(Error::Precondition { path: path.to_string(), source: "it has changed".into() });
            }
            _ => {}
        }
        let e_tag = Some(format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(&bytes)));
        let meta = ObjectMeta {
            location: path.clone(),
            last_modified: Default::default(),
            size: bytes.len() as u64,
            e_tag: e_tag.clone(),
            version: None,
        };
        objects.insert(path.clone(), (bytes, meta));
        Ok(PutResult { e_tag, version: None, extensions: Default::default() })
    }

    /// Returns whether it was there.
    pub(crate) fn remove(&self, path: &Path) -> bool {
        self.0.lock().remove(path).is_some()
    }

    pub(crate) fn below(&self, prefix: &Path) -> Vec<ObjectMeta> {
        let objects = self.0.lock();
        let near = objects.range(prefix..).take_while(|(path, _)| path.as_ref().starts_with(prefix.as_ref()));
        let is_below =
            |path: &Path| prefix.as_ref().is_empty() || path.as_ref()[prefix.as_ref().len()..].starts_with('/');
        near.filter(|(path, _)| is_below(path)).map(|(_, (_, meta))| meta.clone()).collect()
    }
}

/// Folds the objects that are more than one level below `prefix` into their common prefixes.
pub(super) fn one_level(prefix: &Path, listed: Vec<ObjectMeta>) -> ListResult {
    let depth = prefix.parts().count() + 1;
    let (objects, deeper): (Vec<_>, Vec<_>) =
        listed.into_iter().partition(|meta| meta.location.parts().count() == depth);
    let prefixes: BTreeSet<Path> = deeper.iter().map(|meta| meta.location.parts().take(depth).collect()).collect();
    ListResult { common_prefixes: prefixes.into_iter().collect(), objects, extensions: Default::default() }
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::NotSupported { source: format!("the simulated bucket has no {what}").into() }
}

#[async_trait]
impl ObjectStore for SimulatedStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.write(path, payload.into(), &options.mode)
    }

    async fn put_multipart_opts(&self, path: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Parts { store: self.clone(), path: path.clone(), bytes: Vec::new() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let absent = || Error::NotFound { path: path.to_string(), source: "no such key".into() };
        let (bytes, meta) = self.0.lock().get(path).cloned().ok_or_else(absent)?;
        options.check_preconditions(&meta)?;
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| Error::Generic { store: "simulated", source: error.into() })?;
        let bytes = bytes.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default(), extensions: Default::default() })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        paths.inspect_ok(move |path| _ = store.remove(path)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter(self.below(&prefix.cloned().unwrap_or_default())).map(Ok).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        Ok(one_level(&prefix, self.below(&prefix)))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("copies"))
    }
}

impl fmt::Display for SimulatedStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the simulated bucket")
    }
}

#[derive(Debug)]
struct Parts {
    store: SimulatedStore,
    path: Path,
    bytes: Vec<u8>,
}

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.bytes.extend_from_slice(&Bytes::from(part));
        future::ok(()).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.write(&self.path, std::mem::take(&mut self.bytes).into(), &PutMode::Overwrite)
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
