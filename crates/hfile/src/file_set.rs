//! The HFiles of a bulk load.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_client::{BulkSource, RegionLoader};
use staffa_model::{Error, ErrorKind, KeyRange, Result, key_after};

use crate::Location;
use crate::file::HFile;
use crate::merge::{Merge, MergedFile, PARALLEL_OPENS};
use crate::reader::Reader;

const MAX_FILES: usize = 100_000;

/// An HFile, and the family that is to have its cells.
pub struct FamilyFile {
    pub family: Bytes,
    /// It is in one of these.
    pub places: Vec<Location>,
}

impl FamilyFile {
    /// Those of a folder that has a folder for each family, as HBase's jobs write it.
    pub async fn list(folder: &Location) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for family in folder.list().await?.0 {
            let (name, (_, files)) = (Bytes::from(family.name().to_owned()), family.list().await?);
            found.extend(files.into_iter().map(|file| Self { family: name.clone(), places: vec![file] }));
        }
        match found.is_empty() {
            true => Err(Error::invalid(format!("there are no files like {folder}/FAMILY/FILE"))),
            false => Ok(found),
        }
    }
}

struct OpenFile {
    file: Arc<HFile>,
    name: String,
    /// None if it has no cells.
    keys: Option<KeyRange>,
}

/// Files whose trailers and first blocks have been read.
pub struct FileSet(BTreeMap<Bytes, Vec<OpenFile>>);

impl FileSet {
    pub async fn open(files: Vec<FamilyFile>) -> Result<Self> {
        if files.len() > MAX_FILES {
            return Err(ErrorKind::TooLarge.error(format!("a bulk load has at most {MAX_FILES} files")));
        }
        let (mut opened, mut families) = (stream::iter(files).map(open_file).buffered(PARALLEL_OPENS), BTreeMap::new());
        while let Some((family, file)) = opened.try_next().await? {
            families.entry(family).or_insert_with(Vec::new).push(file);
        }
        Ok(Self(families))
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().flatten().map(|open| open.file.stored.bytes).sum()
    }

    /// The keys that part the files, and cut through none. They are the regions that the files were written for.
    pub fn split_keys(&self) -> Vec<Bytes> {
        let mut ranges: Vec<_> = self.ranges().collect();
        ranges.sort_by_key(|range| &range.start);
        let (mut keys, mut reached) = (Vec::new(), None);
        for range in ranges {
            keys.extend(reached.filter(|stop| *stop <= &range.start).map(|_| range.start.clone()));
            reached = reached.max(Some(&range.stop));
        }
        keys
    }

    /// One family's cells in these rows.
    pub async fn read(&self, family: &Bytes, keys: &KeyRange) -> Result<Merge> {
        let within = |OpenFile { file, name, keys: own }: &OpenFile| {
            let keys = Some(own.as_ref()?.intersect(keys)).filter(|keys| !keys.is_empty())?;
            Some(MergedFile { file: file.clone(), name: name.clone(), keys, is_top_half: false })
        };
        Merge::open(family.clone(), self.0.get(family).into_iter().flatten().filter_map(within).collect()).await
    }

    fn ranges(&self) -> impl Iterator<Item = &KeyRange> {
        self.0.values().flatten().filter_map(|open| open.keys.as_ref())
    }
}

async fn open_file(FamilyFile { family, places }: FamilyFile) -> Result<(Bytes, OpenFile)> {
    let name = places.first().map_or("", Location::name).to_owned();
    let file = HFile::open(places).await?;
    let reader = Reader::open(file.clone(), &[], 0).await?;
    let keys = reader.cell().map(|first| KeyRange::new(first.key().row.to_vec(), key_after(file.last_row())));
    match keys.as_ref().is_some_and(KeyRange::is_empty) {
        true => Err(file.stored.damaged("its last row comes before its first")),
        false => Ok((family, OpenFile { file, name, keys })),
    }
}

#[async_trait]
impl BulkSource for FileSet {
    fn families(&self) -> Vec<Bytes> {
        self.0.keys().cloned().collect()
    }

    fn keys(&self) -> Option<KeyRange> {
        let (start, stop) = (self.ranges().map(|it| &it.start).min()?, self.ranges().map(|it| &it.stop).max()?);
        Some(KeyRange::new(start.clone(), stop.clone()))
    }

    async fn send(&self, keys: &KeyRange, load: &mut RegionLoader) -> Result<()> {
        for family in self.0.keys() {
            let mut cells = self.read(family, keys).await?;
            while let Some(merged) = cells.next().await? {
                load.push(merged.row, merged.cell).await?;
            }
        }
        Ok(())
    }
}
