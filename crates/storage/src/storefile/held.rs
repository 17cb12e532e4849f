//! The files that a server is writing or may still read, which the cleaner must not delete.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use staffa_model::FileId;

#[derive(Default)]
struct Holds {
    counts: BTreeMap<FileId, usize>,
    releases: u64,
}

#[derive(Clone, Default)]
pub struct HeldFiles(Arc<Mutex<Holds>>);

impl HeldFiles {
    pub fn hold(&self, file: FileId) -> Hold {
        *self.0.lock().counts.entry(file).or_default() += 1;
        Hold { files: self.clone(), file }
    }

    pub fn list(&self) -> Vec<FileId> {
        self.0.lock().counts.keys().copied().collect()
    }

    /// Notes that something other than a file has become garbage.
    pub fn note_release(&self) {
        self.0.lock().releases += 1;
    }

    pub fn releases(&self) -> u64 {
        self.0.lock().releases
    }
}

pub struct Hold {
    files: HeldFiles,
    pub file: FileId,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let holds = &mut *self.files.0.lock();
        if let Entry::Occupied(mut count) = holds.counts.entry(self.file) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
                holds.releases += 1;
            }
        }
    }
}
