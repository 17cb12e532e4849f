//! A multipart upload into one staged file.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::path::Path;
use object_store::{MultipartUpload, PutMode, PutPayload, PutResult, Result, UploadPart};

use super::staging::Staged;
use super::{Directory, written};

#[derive(Debug)]
pub struct StagedUpload {
    directory: Directory,
    location: Path,
    staged: Option<Arc<Staged>>,
    length: u64,
}

impl StagedUpload {
    pub fn new(directory: Directory, location: Path, staged: Staged) -> Self {
        Self { directory, location, staged: Some(Arc::new(staged)), length: 0 }
    }
}

#[async_trait]
impl MultipartUpload for StagedUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let (directory, location, staged) = (self.directory.clone(), self.location.clone(), self.staged.clone());
        let offset = self.length;
        self.length += part.content_length() as u64;
        Box::pin(async move {
            directory.run(&location, move |_, _| staged.ok_or_else(out_of_turn)?.write_part(offset, &part)).await
        })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = self.staged.take().and_then(Arc::into_inner);
        let publish = self.directory.run(&self.location, move |disk, location| {
            disk.publish(staged.ok_or_else(out_of_turn)?, location, &PutMode::Overwrite)
        });
        publish.await.map(|_| written(None))
    }

    async fn abort(&mut self) -> Result<()> {
        let staged = self.staged.take();
        Ok(tokio::task::spawn_blocking(move || drop(staged)).await?)
    }
}

fn out_of_turn() -> io::Error {
    io::Error::other("the upload has ended, or a part is still being written")
}
