//! Making a backup, and removing old ones.

use staffa_files::Cluster;
use std::collections::BTreeSet;

use bytesize::ByteSize;
use staffa_env::Env;
use staffa_model::{AdminCommand, Error, ErrorKind, Result, TableName};
use staffa_storage::{FileLocation, SnapshotManifest, layout};

use crate::args::{Create, backup_name};

use crate::copy::{Transfer, copy_missing, sizes_in};
use crate::policy::SavedPolicy;
use crate::store::{Backup, Part, Plan, Store};
use crate::{deletions, say};

pub async fn run(args: &Create, env: Env) -> Result<()> {
    let cluster = args.database.open(&args.location, env.clone()).await?;
    let url = &args.location.url;
    let (store, now_ms) = (Store::create(&args.location, env.clone()).await?, env.now_ms());
    let name = match (&args.name, &args.snapshot) {
        (Some(name), _) => name.clone(),
        (_, Some(snapshot)) => {
            backup_name(snapshot.as_str()).map_err(|_| Error::invalid("give the backup a --name"))?
        }
        _ => unused_name(&store, now_ms).await?,
    };
    let plan = plan(&cluster, args, env.random_u64(), now_ms).await?;
    let snapshot_id = |plan: &Plan| plan.parts.first().and_then(|part| part.snapshot_id);
    let mut backup = match store.find(&name).await? {
        Some(begun) if begun.plan.is_like(&plan) && snapshot_id(&begun.plan) == snapshot_id(&plan) => begun,
        Some(_) => return Err(Error::invalid(format!("{url} has another backup called {name}; give another --name"))),
        None => {
            // Only now, since a backup that has begun can outlive its tables.
            for table in &args.tables {
                cluster.admin.describe_table(table).await?;
            }
            store.begin(&name, plan).await?
        }
    };
    // Or a schedule that keeps failing would keep every attempt's snapshots.
    if args.keep.is_some() {
        prune(&cluster, &store, &backup, usize::MAX).await?;
    }
    if backup.bytes.is_some() {
        say(&format!("Backup {name} was finished earlier, and is left as it is"));
    } else {
        let advise =
            |error: Error| error.context(format_args!("backup {name} is unfinished; --name {name} resumes it"));
        let (bytes, copied) = match fill(&cluster, &store, &mut backup).await {
            // It can never be finished.
            Err(gone) if matches!(gone.kind(), ErrorKind::TableNotFound | ErrorKind::SnapshotNotFound) => {
                release_snapshots(&cluster, &backup).await?;
                store.delete(&backup).await?;
                return Err(gone.context(format_args!("backup {name} is given up")));
            }
            filled => filled.map_err(advise)?,
        };
        let (tables, bytes, copied) = (backup.plan.tables().count(), ByteSize(bytes), ByteSize(copied));
        say(&format!("Backup {name} has {tables} table(s) in {bytes}, of which {copied} was copied now"));
    }
    release_snapshots(&cluster, &backup).await?;
    match args.keep {
        Some(keep) => prune(&cluster, &store, &backup, keep as usize).await,
        None => Ok(()),
    }
}

/// The name of an earlier backup would resume that one.
async fn unused_name(store: &Store, now_ms: i64) -> Result<String> {
    let time = jiff::Timestamp::from_millisecond(now_ms).unwrap_or_default().strftime("%Y%m%d-%H%M%S").to_string();
    let (mut name, mut number) = (time.clone(), 1);
    while store.find(&name).await?.is_some() {
        number += 1;
        name = format!("{time}-{number}");
    }
    Ok(name)
}

async fn plan(cluster: &Cluster, args: &Create, id: u64, mut taken_ms: i64) -> Result<Plan> {
    let mut tables: BTreeSet<TableName> = args.tables.iter().cloned().collect();
    let (is_whole, mut snapshot_id) = (tables.is_empty() && args.snapshot.is_none(), None);
    if let Some(name) = &args.snapshot {
        let snapshot = cluster.snapshot(name).await?;
        (snapshot_id, taken_ms) = (Some(snapshot.id.0), snapshot.created_ms);
        tables.insert(snapshot.table);
    } else if is_whole {
        tables.extend(cluster.admin.list_tables(None).await?.iter().map(|table| table.schema.name().clone()));
    }
    let namespaces = cluster.admin.list_namespaces().await?;
    let part = |(number, table): (usize, &TableName)| {
        let namespace = namespaces.iter().find(|namespace| namespace.name == table.namespace());
        Part {
            table: table.to_string(),
            snapshot: args.snapshot.as_ref().map_or_else(|| format!("backup-{id:016x}-{number}"), ToString::to_string),
            namespace_properties: namespace.map(|namespace| namespace.properties.clone()).unwrap_or_default(),
            snapshot_id,
            is_dropped: false,
        }
    };
    let (parts, owns_snapshots) = (tables.iter().enumerate().map(part).collect(), args.snapshot.is_none());
    // A snapshot's table can have been dropped, and its name have passed to someone else.
    let policy = match owns_snapshots {
        true => SavedPolicy::read(&cluster.admin, (!is_whole).then_some(&tables)).await?,
        false => SavedPolicy::default(),
    };
    Ok(Plan { id, cluster: cluster.id.clone(), taken_ms, parts, owns_snapshots, is_whole, shares_files: true, policy })
}

/// Returns the backup's size, and how much of it this call copied.
async fn fill(cluster: &Cluster, store: &Store, backup: &mut Backup) -> Result<(u64, u64)> {
    let (mut copied, mut left) = (0, Vec::new());
    for (number, part) in backup.plan.tables() {
        if store.image(backup, number).await?.is_none() {
            left.push((number, part.clone()));
        }
    }
    // All before any is copied, so that the tables are of nearly one moment.
    let owns_snapshots = backup.plan.owns_snapshots;
    for (number, part) in left.iter().filter(|_| owns_snapshots) {
        let name = part.snapshot.parse()?;
        match cluster
            .ensure(AdminCommand::SnapshotWithHistory { table: part.table.parse()?, name }, ErrorKind::SnapshotExists)
            .await
        {
            // An earlier attempt may have taken the snapshot before the drop.
            Err(gone) if gone.kind() == ErrorKind::TableNotFound => {
                match cluster.snapshot(&part.snapshot.parse()?).await {
                    Err(error) if error.kind() == ErrorKind::SnapshotNotFound && backup.plan.is_whole => {
                        store.leave_out(backup, *number).await?;
                        say(&format!("Table {} has been dropped, and is left out", part.table));
                    }
                    Err(error) if error.kind() == ErrorKind::SnapshotNotFound => return Err(gone),
                    found => drop(found?),
                }
            }
            taken => taken?,
        }
    }
    let backup = &*backup;
    for (number, part) in left.into_iter().filter(|(number, _)| !backup.plan.parts[*number].is_dropped) {
        let image =
            SnapshotManifest::read(&cluster.bucket, cluster.snapshot(&part.snapshot.parse()?).await?.id).await?;
        store.put_image(backup, number, &image).await?;
    }
    deletions::outwait(&store.bucket, &backup.folder_of_files()).await?;
    let mut present = sizes_in(&store.bucket, &backup.folder_of_files()).await?;
    for (number, part) in backup.plan.tables() {
        // If it has gone, the last step says so.
        let Some(image) = store.image(backup, number).await? else { continue };
        let transfer = |(id, file)| {
            let from = FileLocation { bucket: &cluster.bucket, path: layout::file(id), id };
            Transfer { file, from, to: store.file(backup, number, id) }
        };
        let files = image.files().into_iter().map(transfer).collect();
        copied += match copy_missing(&part.table, &store.bucket, &mut present, files).await {
            // The files of a snapshot that has been deleted are not damaged.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                return cluster.snapshot(&part.snapshot.parse()?).await.and(Err(error));
            }
            copied => copied?,
        };
    }
    store.finish(backup).await.map(|bytes| (bytes, copied))
}

async fn release_snapshots(cluster: &Cluster, backup: &Backup) -> Result<()> {
    for part in backup.plan.parts.iter().filter(|_| backup.plan.owns_snapshots) {
        cluster.forget_snapshot(part.snapshot.parse()?).await?;
    }
    Ok(())
}

/// Only backups like `latest` go, and none that is newer. It counts as kept, and no other unfinished one does.
async fn prune(cluster: &Cluster, store: &Store, latest: &Backup, keep: usize) -> Result<()> {
    let is_earlier = |backup: &Backup| backup.plan.is_like(&latest.plan) && backup.plan.taken_ms < latest.plan.taken_ms;
    let mut kept = 1;
    for backup in store.list().await?.into_iter().rev().filter(is_earlier) {
        if backup.bytes.is_some() && kept < keep {
            kept += 1;
            continue;
        }
        release_snapshots(cluster, &backup).await?;
        store.delete(&backup).await?;
        say(&format!("Deleted backup {}", backup.name));
    }
    Ok(())
}
