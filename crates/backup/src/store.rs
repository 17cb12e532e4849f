//! The place where backups are kept. Those of one cluster share their files.
//!
//! ```text
//! NAME/plan                              what is to be copied; written first and deleted last
//! NAME/tables/N/image                    the snapshot of the plan's Nth table, written before its files
//! NAME/done                              written last and deleted first
//! .shared/CLUSTER/files/WAL/NUMBER       a StoreFile, for as long as any image names it
//! .shared/CLUSTER/deleting/RANDOM        the marker of a deletion that is under way
//! NAME/tables/N/files/WAL/NUMBER         in version 1, a StoreFile of that table
//! ```

use std::collections::BTreeSet;
use std::path::PathBuf;

use staffa_bucket::envelope::Format;
use staffa_bucket::{Attempt, Bucket, Options, Path};
use staffa_env::Env;
use staffa_model::{Error, ErrorKind, FileId, Result, Settings};
use staffa_storage::{FileLocation, SnapshotManifest, layout};

use crate::args::BackupLocation;
use crate::copy::sizes_in;
use crate::deletions;
use crate::policy::SavedPolicy;

const PLAN: Format = Format { magic: *b"STBP", version: 1 };
/// Of a plan whose files are shared. A release that would look for them in the backup's folder refuses it.
const SHARING_PLAN: Format = Format { version: 2, ..PLAN };
/// No backup can have this name.
const SHARED: &str = ".shared";
const DONE: Format = Format { magic: *b"STBD", version: 1 };
const OWN_VARIABLES: &str = "BACKUP_";

#[derive(Clone, PartialEq, prost::Message)]
pub struct Plan {
    /// Tells this backup from any other, of the same name too.
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub cluster: String,
    /// The age of its data: when it began, or when the snapshot that it copies was taken.
    #[prost(int64, tag = "3")]
    pub taken_ms: i64,
    #[prost(message, repeated, tag = "4")]
    pub parts: Vec<Part>,
    /// Whether the snapshots are taken for the backup, and deleted after it.
    #[prost(bool, tag = "5")]
    pub owns_snapshots: bool,
    /// Whether it was to have every table, whichever those were.
    #[prost(bool, tag = "6")]
    pub is_whole: bool,
    #[prost(bool, tag = "7")]
    pub shares_files: bool,
    #[prost(message, required, tag = "8")]
    pub policy: SavedPolicy,
}

impl Plan {
    /// The parts that the backup holds, each with its number.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &Part)> {
        self.parts.iter().enumerate().filter(|(_, part)| !part.is_dropped)
    }

    /// Whether one cluster was asked for the same in both, so that the later can stand in for the earlier.
    pub fn is_like(&self, other: &Self) -> bool {
        let tables = |plan: &Self| plan.parts.iter().map(|part| part.table.clone()).collect::<Vec<_>>();
        (&self.cluster, self.owns_snapshots, self.is_whole) == (&other.cluster, other.owns_snapshots, other.is_whole)
            && (self.is_whole || tables(self) == tables(other))
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Part {
    #[prost(string, tag = "1")]
    pub table: String,
    #[prost(string, tag = "2")]
    pub snapshot: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub namespace_properties: Settings,
    /// Of a snapshot that was not taken for the backup.
    #[prost(uint64, optional, tag = "4")]
    pub snapshot_id: Option<u64>,
    /// The table was dropped before its snapshot, so the backup goes without it.
    #[prost(bool, tag = "5")]
    pub is_dropped: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Done {
    #[prost(uint64, tag = "1")]
    bytes: u64,
}

pub struct Backup {
    pub name: String,
    pub plan: Plan,
    /// None while it is unfinished.
    pub bytes: Option<u64>,
}

impl Backup {
    fn path(&self, rest: &str) -> Path {
        format!("{}/{rest}", self.name).into()
    }

    /// It holds the files of every part, and may hold others.
    pub fn folder_of_files(&self) -> Path {
        if self.plan.shares_files { Path::from_iter([SHARED, &self.plan.cluster]) } else { self.path("tables") }
    }

    fn encode_plan(&self, env: &Env) -> bytes::Bytes {
        if self.plan.shares_files { SHARING_PLAN } else { PLAN }.encode(env.unique_id(), &self.plan)
    }
}

pub struct Store {
    pub bucket: Bucket,
    pub url: String,
}

impl Store {
    pub fn open(location: &BackupLocation, env: Env) -> Result<Self> {
        Ok(Self { bucket: Bucket::open_beside(&location.url, &options(location), env)?, url: location.url.clone() })
    }

    /// As [`Self::open`], for a new backup. It refuses a place in a database, with which the backup would be lost.
    pub async fn create(location: &BackupLocation, env: Env) -> Result<Self> {
        let (url, unusable) =
            (&location.url, |error| Error::invalid(format!("cannot use directory {}: {error}", location.url)));
        let (scheme, path) = match url.split_once("://") {
            Some((scheme, path)) => (format!("{scheme}://"), PathBuf::from(path)),
            None => {
                let path = std::path::absolute(url).map_err(unusable)?;
                (String::new(), path.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or(path))
            }
        };
        for above in path.ancestors().map(|folder| format!("{scheme}{}", folder.display())) {
            // What cannot be read is not this user's database.
            if let Ok(bucket) = Bucket::open_beside(&above, &options(location), env.clone())
                && let Ok(Some(_)) = staffa_storage::cluster::read_cluster(&bucket).await
            {
                return Err(Error::invalid(format!("{above} holds a database; give the backups a place outside it")));
            }
        }
        if scheme.is_empty() {
            std::fs::create_dir_all(url).map_err(unusable)?;
        }
        Self::open(location, env)
    }

    /// From oldest to newest. A folder with no plan is somebody else's.
    pub async fn list(&self) -> Result<Vec<Backup>> {
        let mut backups = Vec::new();
        for name in self.bucket.list_children(&Path::default()).await?.into_iter().filter(|name| name != SHARED) {
            if self.bucket.list_children(&name.as_str().into()).await?.iter().any(|child| child == "plan") {
                backups.extend(self.find(&name).await?);
            }
        }
        backups.sort_by_key(|backup| backup.plan.taken_ms);
        Ok(backups)
    }

    pub async fn find(&self, name: &str) -> Result<Option<Backup>> {
        let [plan, done] = ["plan", "done"].map(|object| Path::from(format!("{name}/{object}")));
        let Some((object, _)) = self.bucket.try_get(&plan).await? else { return Ok(None) };
        let end =
            self.bucket.try_get(&done).await?.map(|(object, _)| DONE.decode::<Done>(&done, object)).transpose()?;
        let plan = PLAN.decode_up_to(SHARING_PLAN.version, &plan, object)?;
        Ok(Some(Backup { name: name.into(), plan, bytes: end.map(|end| end.bytes) }))
    }

    pub async fn existing(&self, name: &str) -> Result<Backup> {
        self.find(name).await?.ok_or_else(|| Error::invalid(format!("{} has no backup {name}", self.url)))
    }

    /// Refuses a folder that holds anything, since deleting the backup would empty it.
    pub async fn begin(&self, name: &str, plan: Plan) -> Result<Backup> {
        let backup = Backup { name: name.into(), plan, bytes: None };
        let object = backup.encode_plan(self.bucket.env());
        let is_free = self.bucket.list(&name.into()).await?.is_empty();
        if is_free && matches!(self.bucket.create(&backup.path("plan"), object).await?, Attempt::Won(_)) {
            return Ok(backup);
        }
        Err(Error::invalid(format!("{}/{name} is in use; give another --name", self.url)))
    }

    pub async fn leave_out(&self, backup: &mut Backup, part: usize) -> Result<()> {
        backup.plan.parts[part].is_dropped = true;
        self.bucket.put(&backup.path("plan"), backup.encode_plan(self.bucket.env())).await
    }

    /// Marks the backup complete, unless somebody has deleted some of it meanwhile. Returns its size.
    pub async fn finish(&self, backup: &Backup) -> Result<u64> {
        let gone = |path: &Path| {
            ErrorKind::Corrupt.error(format!("object {path} is missing; delete the backup, and begin again"))
        };
        let (sizes, mut bytes) = (sizes_in(&self.bucket, &backup.folder_of_files()).await?, 0);
        for (part, _) in backup.plan.tables() {
            let image = self.image(backup, part).await?.ok_or_else(|| gone(&image_path(backup, part)))?;
            for (id, file) in image.files() {
                let path = self.file(backup, part, id).path;
                bytes += sizes.get(&path).filter(|&&size| size == file.bytes).ok_or_else(|| gone(&path))?;
            }
        }
        if self.find(&backup.name).await?.is_none_or(|stored| stored.plan != backup.plan) {
            return Err(gone(&backup.path("plan")));
        }
        let done = DONE.encode(self.bucket.env().unique_id(), &Done { bytes });
        self.bucket.put(&backup.path("done"), done).await.map(|()| bytes)
    }

    /// Each object goes before those that it vouches for.
    pub async fn delete(&self, backup: &Backup) -> Result<()> {
        self.bucket.delete(&backup.path("done")).await?;
        self.bucket.delete_many((0..backup.plan.parts.len()).map(|part| image_path(backup, part)).collect()).await?;
        let files = self.bucket.list(&backup.path("tables")).await?;
        self.bucket.delete_many(files.into_iter().map(|object| object.location).collect()).await?;
        if backup.plan.shares_files {
            deletions::marked(&self.bucket, &backup.folder_of_files(), async || {
                self.delete_unnamed_files(backup).await
            })
            .await?;
        }
        self.bucket.delete(&backup.path("plan")).await
    }

    /// Of the files that `deleted` shared. They are listed first, since a backup's image comes before its files.
    async fn delete_unnamed_files(&self, deleted: &Backup) -> Result<()> {
        let mut unnamed: BTreeSet<_> =
            sizes_in(&self.bucket, &deleted.folder_of_files().join("files")).await?.into_keys().collect();
        for backup in self.list().await?.iter().filter(|backup| backup.folder_of_files() == deleted.folder_of_files()) {
            for (part, _) in backup.plan.tables() {
                match self.image(backup, part).await? {
                    Some(image) => {
                        image.files().into_keys().for_each(|id| _ = unnamed.remove(&self.file(backup, part, id).path))
                    }
                    None if backup.bytes.is_some() => {
                        let missing = image_path(backup, part);
                        return Err(
                            ErrorKind::Corrupt.error(format!("object {missing} is missing; delete that backup first"))
                        );
                    }
                    None => {}
                }
            }
        }
        self.bucket.delete_many(unnamed.into_iter().collect()).await
    }

    pub fn file(&self, backup: &Backup, part: usize, id: FileId) -> FileLocation<'_> {
        let (folder, file) = (backup.folder_of_files(), layout::file(id));
        let path =
            if backup.plan.shares_files { format!("{folder}/{file}") } else { format!("{folder}/{part}/{file}") };
        FileLocation { bucket: &self.bucket, path: path.into(), id }
    }

    /// None until the table's copy has begun.
    pub async fn image(&self, backup: &Backup, part: usize) -> Result<Option<SnapshotManifest>> {
        let path = image_path(backup, part);
        self.bucket.try_get(&path).await?.map(|(object, _)| SnapshotManifest::decode_object(&path, object)).transpose()
    }

    pub async fn put_image(&self, backup: &Backup, part: usize, image: &SnapshotManifest) -> Result<()> {
        self.bucket.put(&image_path(backup, part), image.encode_for(&self.bucket)).await
    }
}

pub fn image_path(backup: &Backup, part: usize) -> Path {
    backup.path(&format!("tables/{part}/image"))
}

fn options(location: &BackupLocation) -> Options {
    Options { instance_credentials: location.instance_credentials, ..Options::from_env_with(OWN_VARIABLES) }
}
