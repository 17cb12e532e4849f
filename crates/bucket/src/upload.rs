//! Writing an object of any size in bounded memory.

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayloadMut};
use staffa_model::{Error, ErrorKind, Result};
use tokio::task::JoinSet;

use crate::Bucket;
use crate::error::failed;

/// An object being written, which appears whole when [finished](Self::finish) or not at all.
///
/// A small one takes a single request. A large one goes in parts: one fills while one is sent.
pub struct Upload {
    bucket: Bucket,
    path: Path,
    filling: PutPayloadMut,
    sending: JoinSet<object_store::Result<()>>,
    multipart: Option<Box<dyn MultipartUpload>>,
    /// False while a write runs, and for good if one fails or is dropped: the object would have a hole.
    intact: bool,
}

impl Upload {
    pub(crate) fn new(bucket: Bucket, path: Path) -> Self {
        Self { bucket, path, filling: PutPayloadMut::new(), sending: JoinSet::new(), multipart: None, intact: true }
    }

    /// Appends bytes. After an error the upload cannot be finished.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        self.check_intact()?;
        self.intact = false;
        // Some stores want every part but the last to be of one size.
        while bytes.len() > self.room() {
            self.filling.push(bytes.split_to(self.room()));
            self.send_part().await.map_err(|error| self.failure(&error))?;
        }
        self.filling.push(bytes);
        self.intact = true;
        Ok(())
    }

    /// Stores the object, over any that is there.
    pub async fn finish(mut self) -> Result<()> {
        self.check_intact()?;
        self.complete().await.map_err(|error| self.failure(&error))
    }

    /// Discards what was written. Dropping the upload does the same in the background.
    pub async fn abort(mut self) -> Result<()> {
        self.sending.shutdown().await;
        let Some(mut multipart) = self.multipart.take() else { return Ok(()) };
        multipart.abort().await.map_err(|error| failed("discard the parts of", &self.path, &error))
    }

    fn room(&self) -> usize {
        self.bucket.part_bytes - self.filling.content_length()
    }

    async fn send_part(&mut self) -> object_store::Result<()> {
        self.wait_for_part().await?;
        let metrics = self.bucket.metrics.clone();
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(metrics.upload.observe(self.bucket.store.put_multipart(&self.path), |_| 0).await?),
        };
        let part = std::mem::take(&mut self.filling).freeze();
        let length = part.content_length();
        let send = multipart.put_part(part);
        self.sending.spawn(async move { metrics.upload.observe(send, |()| length).await });
        Ok(())
    }

    async fn wait_for_part(&mut self) -> object_store::Result<()> {
        self.sending.join_next().await.transpose()?.unwrap_or(Ok(()))
    }

    async fn complete(&mut self) -> object_store::Result<()> {
        if self.multipart.is_some() {
            self.send_part().await?;
            self.wait_for_part().await?;
        }
        let (meter, whole) = (&self.bucket.metrics.upload, std::mem::take(&mut self.filling).freeze());
        let length = whole.content_length();
        match &mut self.multipart {
            Some(multipart) => meter.observe(multipart.complete(), |_| 0).await?,
            None => meter.observe(self.bucket.store.put(&self.path, whole), |_| length).await?,
        };
        self.multipart = None;
        Ok(())
    }

    fn check_intact(&self) -> Result<()> {
        match self.intact {
            true => Ok(()),
            false => Err(ErrorKind::Unavailable.error(format!("cannot write {}: an earlier part failed", self.path))),
        }
    }

    fn failure(&self, error: &object_store::Error) -> Error {
        failed("write", &self.path, error)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut multipart), Ok(runtime)) = (self.multipart.take(), tokio::runtime::Handle::try_current()) {
            let path = self.path.clone();
            runtime.spawn(async move {
                if let Err(error) = multipart.abort().await {
                    tracing::warn!(%path, %error, "cannot discard the parts of an unfinished upload");
                }
            });
        }
    }
}
