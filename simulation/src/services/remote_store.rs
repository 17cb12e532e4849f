//! The bucket as one process sees it: across the network, and under the audit.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::store::{one_level, unsupported};
use crate::checks::Audit;
use crate::world::{Host, Process, State};

#[derive(Clone)]
pub struct RemoteStore {
    pub audit: Arc<Audit>,
    pub process: Arc<Process>,
}

impl RemoteStore {
    /// S3's client sends some failed requests again by itself, so one call can take effect twice.
    async fn request<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl Fn(Self) -> F,
    ) -> Result<T> {
        loop {
            let (audit, work) = (self.audit.clone(), work(self.clone()));
            let arrive = async move {
                audit.note_request();
                Some(work.await)
            };
            match self.process.exchange(Host::Bucket, arrive).await {
                Some(answer) => return answer,
                None if self.process.world.chance(0.3) => {}
                None => return Err(Error::Generic { store: "simulated", source: "the connection broke".into() }),
            }
        }
    }

    /// A listing is no snapshot: it may come in two pages.
    async fn list_all(self, prefix: Path) -> Result<Vec<ObjectMeta>> {
        let page = || {
            self.request(|this| {
                let prefix = prefix.clone();
                async move { Ok(this.audit.store.below(&prefix)) }
            })
        };
        let (mut listed, world) = (page().await?, &self.process.world);
        if listed.len() > 1 && world.chance(0.3) {
            listed.truncate(1 + world.below(listed.len() - 1));
            let last = listed[listed.len() - 1].location.clone();
            listed.extend(page().await?.into_iter().filter(|object| object.location > last));
        }
        Ok(listed)
    }

    async fn delete_all(self, paths: BoxStream<'static, Result<Path>>) -> Result<Vec<Path>> {
        let paths: Vec<Path> = paths.try_collect().await?;
        let delete = |this: Self| {
            let paths = paths.clone();
            async move {
                paths.iter().for_each(|path| this.audit.delete(this.process.host, path));
                Ok(paths)
            }
        };
        self.request(delete).await
    }
}

#[async_trait]
impl ObjectStore for RemoteStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let (bytes, waiting) = (Bytes::from(payload), Arc::new(()));
        let put = |Self { audit, process }| {
            let (path, bytes, mode, waiting) =
                (path.clone(), bytes.clone(), options.mode.clone(), Arc::downgrade(&waiting));
            async move {
                let is_stray = waiting.strong_count() == 0 || process.state() == State::Dead;
                audit.write(process.host, &path, bytes, &mode, is_stray)
            }
        };
        self.request(put).await
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported("objects of several parts across the network"))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let get = |this: Self| {
            let (path, options) = (path.clone(), options.clone());
            async move { this.audit.store.get_opts(&path, options).await }
        };
        self.request(get).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        flatten(self.clone().delete_all(paths))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        flatten(self.clone().list_all(prefix.cloned().unwrap_or_default()))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        Ok(one_level(&prefix, self.clone().list_all(prefix.clone()).await?))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("copies"))
    }
}

fn flatten<T: Send + 'static>(
    items: impl Future<Output = Result<Vec<T>>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    stream::once(items).map_ok(|items| stream::iter(items).map(Ok)).try_flatten().boxed()
}

impl fmt::Display for RemoteStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the simulated bucket, from {}", self.process.host)
    }
}

impl fmt::Debug for RemoteStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
