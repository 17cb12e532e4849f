//! Bringing a backup's tables into a cluster: each is imported as a snapshot, which is then cloned.

use bytesize::ByteSize;
use staffa_env::Env;
use staffa_files::Cluster;
use staffa_model::{AdminCommand, Error, ErrorKind, Namespace, Result, SnapshotName, TableName, UtcTime};
use staffa_storage::{FileLocation, SnapshotManifest, layout};

use crate::args::Restore;

use crate::copy::{Transfer, copy_missing, sizes_in};
use crate::policy::Restored;
use crate::store::{Backup, Plan, Store, image_path};
use crate::{describe, say};

/// One table on its way.
struct RestoredTable {
    part: usize,
    /// In the backup.
    old_name: TableName,
    table: TableName,
    /// The same at every attempt, so that the next finds what this one has copied.
    snapshot: SnapshotName,
}

pub async fn run(args: &Restore, env: Env) -> Result<()> {
    let store = Store::open(&args.location, env.clone())?;
    let backup = match &args.name {
        Some(name) => store.existing(name).await?,
        None => first_after(&store, newest_fit(&store, &args.tables).await?, args).await?,
    };
    if backup.bytes.is_none() {
        return Err(Error::invalid(format!("backup {} is unfinished", backup.name)));
    }
    let chosen = choose(&backup, args)?;
    // So that no table is restored unless the history of each reaches the time.
    for restored in chosen.iter().filter(|_| args.at.is_some()) {
        image(&store, &backup, restored.part, args.at).await?;
    }
    staffa_bucket::check_owner(&args.database.data)?;
    let cluster = args.database.open(&args.location, env).await?;

    // A snapshot is complete only just before its clone, and they are all deleted last. So a table whose snapshot is
    // complete is taken for the work of an earlier attempt, and any other is never touched.
    let (snapshots, tables) = (cluster.admin.list_snapshots().await?, cluster.admin.list_tables(None).await?);
    let exists = |restored: &RestoredTable| tables.iter().any(|table| *table.schema.name() == restored.table);
    let was_imported = |restored: &RestoredTable| {
        snapshots.iter().any(|it| it.name == restored.snapshot && it.table == restored.table && !it.is_importing)
    };
    if let Some(RestoredTable { table, .. }) =
        chosen.iter().find(|restored| exists(restored) && !was_imported(restored))
    {
        let advice = "drop it, leave it out with --table, or give another name with --as";
        return Err(ErrorKind::TableExists.error(format!("table {table} already exists; {advice}")));
    }
    for restored in &chosen {
        if exists(restored) {
            say(&format!("Table {} is left as it is, since an earlier attempt got that far", restored.table));
        } else {
            let advise = |error: Error| error.context(format_args!("cannot restore table {}", restored.table));
            restore(&cluster, &store, &backup, restored, args.at).await.map_err(advise)?;
        }
    }
    let tables = chosen.iter().map(|restored| (&restored.old_name, &restored.table)).collect();
    let is_whole = args.tables.is_empty() && args.new_name.is_none();
    backup.plan.policy.restore(&cluster.admin, &Restored { tables, is_whole }).await?;
    for restored in chosen {
        cluster.forget_snapshot(restored.snapshot).await?;
    }
    Ok(())
}

/// The newest backup that has all of `wanted`, or of every table. Where that could mean several, the user must choose.
async fn newest_fit(store: &Store, wanted: &[TableName]) -> Result<Backup> {
    let mut backups = store.list().await?;
    backups.retain(|backup| {
        backup.bytes.is_some() && backup.plan.tables().next().is_some() && wanted.iter().all(|table| has(backup, table))
    });
    let has_whole = wanted.is_empty() && backups.iter().any(|backup| backup.plan.is_whole);
    let is_same_choice = |one: &Plan, other: &Plan| {
        let tables = |plan: &Plan| plan.tables().map(|(_, part)| part.table.clone()).collect::<Vec<_>>();
        one.cluster == other.cluster && (has_whole || !wanted.is_empty() || tables(one) == tables(other))
    };
    let (mut choices, mut newer) = (Vec::<Backup>::new(), Vec::new());
    for backup in backups.into_iter().rev() {
        if has_whole && !backup.plan.is_whole {
            newer.extend(choices.is_empty().then_some(backup.name));
        } else if !choices.iter().any(|choice| is_same_choice(&choice.plan, &backup.plan)) {
            choices.push(backup);
        }
    }
    if choices.len() > 1 {
        let (url, newest) = (&store.url, choices.iter().map(describe).collect::<Vec<_>>().join("\n"));
        let problem = "has backups of several clusters, or of different tables; choose one with --name";
        return Err(Error::invalid(format!("{url} {problem}. The newest of each:\n{newest}")));
    }
    if !newer.is_empty() {
        say(&format!("Passing over newer backups that have only some tables: {}", newer.join(" ")));
    }
    let of_what = if wanted.is_empty() { "any table" } else { "those tables" };
    choices.pop().ok_or_else(|| Error::invalid(format!("{} has no finished backup of {of_what}", store.url)))
}

/// The history of the first backup after `--at` reaches furthest back from there. Without such a one, gives `newest`.
async fn first_after(store: &Store, newest: Backup, args: &Restore) -> Result<Backup> {
    let Some(at_ms) = args.at else { return Ok(newest) };
    let fits = |backup: &Backup| {
        let Backup { plan, bytes, .. } = backup;
        bytes.is_some()
            && plan.is_like(&newest.plan)
            && plan.taken_ms >= at_ms
            && args.tables.iter().all(|it| has(backup, it))
    };
    Ok(store.list().await?.into_iter().find(fits).unwrap_or(newest))
}

/// Only what the restored table needs.
async fn image(store: &Store, backup: &Backup, part: usize, at_ms: Option<i64>) -> Result<SnapshotManifest> {
    let missing = || ErrorKind::Corrupt.error(format!("object {} is missing", image_path(backup, part)));
    let image = store.image(backup, part).await?.ok_or_else(missing)?;
    match at_ms {
        Some(at_ms) => image.at(at_ms).map_err(|error| error.context(format_args!("in backup {}", backup.name))),
        None => Ok(image.without_history()),
    }
}

fn has(backup: &Backup, table: &TableName) -> bool {
    backup.plan.tables().any(|(_, part)| part.table == table.as_str())
}

fn choose(backup: &Backup, args: &Restore) -> Result<Vec<RestoredTable>> {
    let numbered = backup.plan.tables().map(|(number, part)| Ok((number, part.table.parse()?)));
    let tables = numbered.collect::<Result<Vec<(usize, TableName)>>>()?;
    if tables.is_empty() {
        return Err(Error::invalid(format!("backup {} has no table", backup.name)));
    }
    if let Some(absent) = args.tables.iter().find(|table| !has(backup, table)) {
        return Err(Error::invalid(format!(
            "backup {} has no table {absent}; choose another with --name",
            backup.name
        )));
    }
    let restored = |(part, table): (usize, TableName)| {
        let time = args.at.map(|at_ms| format!("-{at_ms}")).unwrap_or_default();
        let snapshot = format!("restore-{:016x}-{part}{time}", backup.plan.id).parse()?;
        Ok(RestoredTable { part, old_name: table.clone(), table: args.new_name.clone().unwrap_or(table), snapshot })
    };
    let wanted = tables.into_iter().filter(|(_, table)| args.tables.is_empty() || args.tables.contains(table));
    let chosen = wanted.map(restored).collect::<Result<Vec<_>>>()?;
    if args.new_name.is_some() && chosen.len() != 1 {
        return Err(Error::invalid("--as names one table; choose it with --table"));
    }
    Ok(chosen)
}

async fn restore(
    cluster: &Cluster,
    store: &Store,
    backup: &Backup,
    restored: &RestoredTable,
    at_ms: Option<i64>,
) -> Result<()> {
    let (&RestoredTable { part, ref table, .. }, name) = (restored, || restored.snapshot.clone());
    let image = image(store, backup, part, at_ms).await?;
    let begin = AdminCommand::BeginSnapshotImport { name: name(), table: table.clone() };
    cluster.ensure(begin, ErrorKind::SnapshotExists).await?;

    let id = cluster.snapshot(&restored.snapshot).await?.id;
    let (imported, old_ids) = image.imported_as(id);
    let transfer = |(id, file)| {
        let to = FileLocation { bucket: &cluster.bucket, path: layout::file(id), id };
        Transfer { file, from: store.file(backup, part, old_ids[&id]), to }
    };
    let (files, folder) =
        (imported.files().into_iter().map(transfer).collect(), layout::files_of(layout::import_wal(id)));
    copy_missing(table.as_str(), &cluster.bucket, &mut sizes_in(&cluster.bucket, &folder).await?, files).await?;
    imported.create(&cluster.bucket, id).await?;

    let namespace = Namespace::new(table.namespace(), backup.plan.parts[part].namespace_properties.clone())?;
    cluster.ensure(AdminCommand::CreateNamespace(namespace), ErrorKind::NamespaceExists).await?;
    cluster.admin.execute(AdminCommand::FinishSnapshotImport { name: name() }).await?;
    let cloned = cluster.admin.execute(AdminCommand::CloneSnapshot { name: name(), table: table.clone() }).await;
    // Somebody has made such a table meanwhile, which the next attempt must not take for its own.
    if cloned.as_ref().is_err_and(|error| error.kind() == ErrorKind::TableExists) {
        cluster.forget_snapshot(name()).await?;
    }
    cloned?;
    let time = at_ms.map(|at_ms| format!(" as of {}", UtcTime(at_ms))).unwrap_or_default();
    say(&format!("Restored table {table}{time} from backup {} ({})", backup.name, ByteSize(image.bytes())));
    Ok(())
}
