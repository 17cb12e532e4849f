//! Reads its input as an HFile. The seeds have no checksums, so that changes reach the encodings and the codecs.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use staffa_hfile::{FamilyFile, FileSet, Location};
use staffa_model::{KeyRange, Result};

/// Whether it is well formed.
pub fn read(input: &[u8]) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("it opens no file");
    runtime.block_on(read_all(input)).is_ok()
}

async fn read_all(input: &[u8]) -> Result<()> {
    let store = Arc::new(InMemory::new());
    store.put(&"file".into(), input.to_vec().into()).await.expect("memory does not fail");
    let places = vec![Location::in_store(store, "file".into())];
    let files = FileSet::open(vec![FamilyFile { family: "f".into(), places }]).await?;
    // The second goes through the index.
    for keys in [KeyRange::all(), KeyRange::new("row3", "")] {
        let mut cells = files.read(&"f".into(), &keys).await?;
        while cells.next().await?.is_some() {}
    }
    Ok(())
}
