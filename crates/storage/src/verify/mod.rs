//! Reads every object that the database needs, and says what each damaged or missing one affects. It writes nothing.

mod flaw;
mod storefile;
mod wal;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use staffa_bucket::{Bucket, Path};
use staffa_model::{
    Error, ErrorKind, FileId, KeyRange, LogId, RegionId, RegionInfo, Result, SnapshotInfo, SnapshotName, TableName,
    meta,
};

use self::flaw::Flaw;
use crate::cluster;
use crate::format::file_ref::FileRef;
use crate::format::layout;
use crate::format::manifest::Manifest;
use crate::format::snapshot_manifest::SnapshotManifest;
use crate::reader::scan_meta;

const PARALLEL_MANIFESTS: usize = 32;
const PARALLEL_FILES: usize = 8;

#[derive(Debug)]
pub struct Verdict {
    pub regions: usize,
    pub wals: usize,
    pub snapshots: usize,
    pub files: usize,
    pub file_bytes: u64,
    pub damage: Vec<Damage>,
}

#[derive(Debug)]
pub struct Damage {
    pub path: Path,
    /// It names the object.
    pub error: Error,
    pub impacts: Vec<Impact>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Impact {
    /// It cannot start.
    Database,
    Table(TableName, KeyRange),
    Snapshot(SnapshotName, TableName, KeyRange),
    /// One that neither meta nor its own manifest describes, as far as those could be read.
    Region(RegionId, KeyRange),
    /// The history of one of these, and not its rows as they are.
    History(Box<Impact>),
}

impl Impact {
    /// None if it has none of `keys`.
    fn within(&self, keys: &KeyRange) -> Option<Self> {
        let mut narrowed = self.clone();
        if let Self::Table(_, own) | Self::Snapshot(_, _, own) | Self::Region(_, own) = &mut narrowed {
            *own = Some(own.intersect(keys)).filter(|left| !left.is_empty())?;
        }
        Some(narrowed)
    }
}

/// A database may be running on the bucket, and deleting what it no longer needs. So damage counts only if a second pass,
/// from fresh manifests, finds it too.
pub async fn verify(bucket: &Bucket) -> Result<Verdict> {
    let mut sound = BTreeSet::new();
    let first = Pass::new(bucket).run(&mut sound).await?;
    if first.damage.is_empty() {
        return Ok(first);
    }
    let suspects: BTreeSet<_> = first.damage.into_iter().map(|damage| damage.path).collect();
    let mut second = Pass::new(bucket).run(&mut sound).await?;
    second.damage.retain(|damage| suspects.contains(&damage.path));
    Ok(second)
}

/// What meta says must exist.
#[derive(Default)]
struct Catalog {
    regions: BTreeMap<RegionId, RegionInfo>,
    tables_with_procedures: BTreeSet<TableName>,
    snapshots: Vec<SnapshotInfo>,
}

struct Pass<'a> {
    bucket: &'a Bucket,
    damage: Vec<Damage>,
    /// Each with what reads it.
    files: BTreeMap<FileId, (FileRef, Vec<Impact>)>,
}

impl<'a> Pass<'a> {
    fn new(bucket: &'a Bucket) -> Self {
        Self { bucket, damage: Vec::new(), files: BTreeMap::new() }
    }

    /// It does not read the files in `sound`, and adds to them.
    async fn run(mut self, sound: &mut BTreeSet<FileId>) -> Result<Verdict> {
        let listed = layout::list_regions(self.bucket).await?;
        self.check_identity(listed.is_empty()).await?;
        let mut manifests = self.manifests(listed.into_iter().chain([meta::REGION_ID])).await?;
        let (wals, wal_flaws) = self.wals(&manifests).await?;
        let meta_manifest = manifests.get(&meta::REGION_ID).and_then(|it| it.as_ref().ok());
        let catalog = self.catalog(meta_manifest, wal_flaws.iter().map(|(flaw, _)| flaw)).await?;

        // A procedure names its regions before it makes their manifests.
        let is_lost = |region: &&RegionInfo| {
            !manifests.contains_key(&region.id) && !catalog.tables_with_procedures.contains(&region.table)
        };
        let unlisted: Vec<_> = catalog.regions.values().filter(is_lost).map(|region| region.id).collect();
        manifests.extend(self.manifests(unlisted).await?);
        let impact = |id: RegionId| {
            let region = catalog.regions.get(&id).cloned().or_else(|| manifests.get(&id)?.as_ref().ok()?.region());
            region.map_or(Impact::Region(id, KeyRange::all()), |region| Impact::Table(region.table, region.range))
        };
        for (flaw, regions) in wal_flaws {
            let concerned = regions.into_iter().filter(|&id| flaw.region.is_none_or(|only| only == id));
            self.report(&flaw, &concerned.map(impact).collect::<Vec<_>>());
        }
        for (&id, manifest) in &manifests {
            match manifest {
                Ok(manifest) => self.need(manifest, &impact(id)),
                Err(flaw) => self.report(flaw, &[impact(id)]),
            }
        }
        let snapshots = self.snapshots(&catalog).await?;
        self.check_files(sound).await?;
        let file_bytes = self.files.values().map(|(file, _)| file.bytes).sum();
        Ok(Verdict {
            regions: catalog.regions.len(),
            wals,
            snapshots,
            files: self.files.len(),
            file_bytes,
            damage: self.damage,
        })
    }

    fn report(&mut self, flaw: &Flaw, impacts: &[Impact]) {
        let impacts = impacts.iter().filter_map(|impact| impact.within(&flaw.keys)).collect();
        self.damage.push(Damage { path: flaw.path.clone(), error: flaw.error.clone(), impacts });
    }

    fn need(&mut self, manifest: &Manifest, impact: &Impact) {
        let own = manifest.files().iter().map(|file| (file, impact.within(&file.range)));
        let of_history =
            manifest.all_files().skip(own.len()).map(|file| (file, Some(Impact::History(impact.clone().into()))));
        for (file, impact) in own.chain(of_history) {
            let (_, impacts) = self.files.entry(file.id()).or_insert_with(|| (file.clone(), Vec::new()));
            impacts.extend(impact.filter(|impact| impacts.last() != Some(impact)));
        }
    }

    async fn check_identity(&mut self, has_no_regions: bool) -> Result<()> {
        let cluster = match cluster::read_cluster(self.bucket).await {
            Ok(None) if has_no_regions => return Err(Error::invalid("it holds no database")),
            Ok(None) => Err(ErrorKind::Corrupt.error(format!("object {} is missing", layout::cluster()))),
            found => found.map(drop),
        };
        let master = cluster::read_epoch(self.bucket).await.map(drop);
        for (path, error) in [(layout::cluster(), cluster), (layout::master(), master)]
            .into_iter()
            .filter_map(|(path, it)| Some((path, it.err()?)))
        {
            self.report(&Flaw::of(&path, error)?, &[Impact::Database]);
        }
        Ok(())
    }

    async fn manifests(
        &self,
        regions: impl IntoIterator<Item = RegionId>,
    ) -> Result<BTreeMap<RegionId, Result<Manifest, Flaw>>> {
        let read = |region| async move {
            Ok(match Manifest::read(self.bucket, region).await {
                Ok(manifest) => (region, Ok(manifest)),
                Err(error) => (region, Err(Flaw::of(&layout::manifest(region), error)?)),
            })
        };
        stream::iter(regions).map(read).buffer_unordered(PARALLEL_MANIFESTS).try_collect().await
    }

    /// How many there are, and each flaw with the regions that name its WAL.
    async fn wals(
        &self,
        manifests: &BTreeMap<RegionId, Result<Manifest, Flaw>>,
    ) -> Result<(usize, Vec<(Flaw, Vec<RegionId>)>)> {
        let listed = layout::list_wals(self.bucket).await?.into_iter().map(|wal| (wal, Vec::new()));
        let mut wals: BTreeMap<LogId, Vec<(RegionId, &Manifest)>> = listed.collect();
        for (&region, manifest) in manifests.iter().filter_map(|(region, it)| Some((region, it.as_ref().ok()?))) {
            manifest.named_wals().for_each(|wal| wals.entry(wal).or_default().push((region, manifest)));
        }
        let mut flaws = Vec::new();
        for (&wal, regions) in &wals {
            let found = wal::check(self.bucket, wal, regions).await?;
            flaws.extend(found.into_iter().map(|flaw| (flaw, regions.iter().map(|(region, _)| *region).collect())));
        }
        Ok((wals.len(), flaws))
    }

    /// As much of it as can be read. Flaws in its files are reported later, with every other file's.
    async fn catalog(&self, manifest: Option<&Manifest>, wal_flaws: impl Iterator<Item = &Flaw>) -> Result<Catalog> {
        let mut catalog = Catalog { regions: [(meta::REGION_ID, meta::region())].into(), ..Catalog::default() };
        let Some(manifest) = manifest else { return Ok(catalog) };
        let mut damaged: BTreeSet<Path> = wal_flaws.map(|flaw| flaw.path.clone()).collect();
        for file in manifest.files() {
            let flaws = storefile::check(self.bucket, file).await?;
            damaged.extend(flaws.into_iter().filter(|flaw| !flaw.keys.is_empty()).map(|flaw| flaw.path));
        }
        for row in scan_meta(self.bucket, KeyRange::all(), &damaged).await? {
            let key = String::from_utf8_lossy(row.key());
            if key.starts_with(meta::REGION_PREFIX) {
                let region = meta::parse_region(&row)?.region;
                catalog.regions.insert(region.id, region);
            } else if key.starts_with(meta::SNAPSHOT_PREFIX) {
                catalog.snapshots.push(meta::parse_snapshot(&row)?);
            } else if let Some(table) = key.strip_prefix(meta::PROCEDURE_PREFIX) {
                catalog.tables_with_procedures.insert(table.parse()?);
            }
        }
        Ok(catalog)
    }

    async fn snapshots(&mut self, catalog: &Catalog) -> Result<usize> {
        let complete: Vec<_> = catalog.snapshots.iter().filter(|snapshot| !snapshot.is_importing).collect();
        for snapshot in &complete {
            let impact = Impact::Snapshot(snapshot.name.clone(), snapshot.table.clone(), KeyRange::all());
            match SnapshotManifest::read(self.bucket, snapshot.id).await {
                Ok(image) => image.regions().iter().for_each(|region| self.need(&region.manifest, &impact)),
                Err(error) => self.report(&Flaw::of(&layout::snapshot(snapshot.id), error)?, &[impact]),
            }
        }
        Ok(complete.len())
    }

    async fn check_files(&mut self, sound: &mut BTreeSet<FileId>) -> Result<()> {
        let (bucket, unread) = (self.bucket, self.files.iter().filter(|(id, _)| !sound.contains(id)));
        let inspect =
            stream::iter(unread).map(|(&id, (file, _))| async move { Ok((id, storefile::check(bucket, file).await?)) });
        let found: Result<BTreeMap<FileId, Vec<Flaw>>> = inspect.buffer_unordered(PARALLEL_FILES).try_collect().await;
        for (id, flaws) in found? {
            sound.extend(flaws.is_empty().then_some(id));
            let impacts = self.files[&id].1.clone();
            flaws.iter().for_each(|flaw| self.report(flaw, &impacts));
        }
        Ok(())
    }
}
