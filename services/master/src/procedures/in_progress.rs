//! Snapshots that are being taken, as the cleaner must know them.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use staffa_model::{FileId, Result, SnapshotId};
use staffa_storage::Manifest;

/// The files of snapshots that are being taken, which no snapshot manifest names yet. The cleaner must keep them.
#[derive(Default)]
pub struct SnapshotsInProgress {
    /// Shared from the read of a manifest until its files are noted.
    reading: tokio::sync::RwLock<()>,
    files: Mutex<BTreeMap<SnapshotId, BTreeSet<FileId>>>,
    ended: Mutex<Vec<SnapshotId>>,
}

pub struct InProgress<'a>(&'a SnapshotsInProgress, SnapshotId);

impl SnapshotsInProgress {
    pub(super) fn begin(&self, snapshot: SnapshotId) -> InProgress<'_> {
        self.files.lock().insert(snapshot, BTreeSet::new());
        InProgress(self, snapshot)
    }

    /// For the start of a pass, which then finds those that succeeded in the catalog.
    pub fn forget_ended(&self) {
        for snapshot in std::mem::take(&mut *self.ended.lock()) {
            self.files.lock().remove(&snapshot);
        }
    }

    /// Those since [`Self::forget_ended`], with every file of the manifests that they had begun to read by this call.
    pub async fn recent(&self) -> BTreeMap<SnapshotId, BTreeSet<FileId>> {
        let _no_read_is_under_way = self.reading.write().await;
        self.files.lock().clone()
    }
}

impl InProgress<'_> {
    pub fn id(&self) -> SnapshotId {
        self.1
    }

    pub async fn read_manifest(&self, read: impl Future<Output = Result<Manifest>>) -> Result<Manifest> {
        let _reading = self.0.reading.read().await;
        let manifest = read.await?;
        self.keep(manifest.file_ids());
        Ok(manifest)
    }

    pub fn keep(&self, files: impl Iterator<Item = FileId>) {
        self.0.files.lock().entry(self.1).or_default().extend(files);
    }
}

impl Drop for InProgress<'_> {
    fn drop(&mut self) {
        self.0.ended.lock().push(self.1);
    }
}
