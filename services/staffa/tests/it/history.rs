//! Change streams and clones at a time, on a whole database.

use std::time::Duration;

use anyhow::Result;
use staffa_client::{
    AdminCommand, Change, ChangeKind, ChangeSelection, ChangeStart, DeleteTarget, Edit, ErrorKind, Grant, Identity,
    KeyRange, Mutation, Rights, Scan, SchemaChange, Scope, Table, TableSchema,
};
use staffa_model::{Caller, UtcTime};
use staffa_storage::layout;
use tokio::time::{Instant, sleep};

use crate::harness::{World, authorizer_of, client_of, create, name, pass, put};

async fn keep(world: &World, seconds: u64) -> Result<()> {
    let settings = [("HISTORY".into(), seconds.to_string())].into();
    Ok(world
        .run(AdminCommand::AlterTable { table: name("t"), changes: vec![SchemaChange::SetTable { settings }] })
        .await?)
}

/// The table `t`, with the families `f` and `g` and two regions.
async fn world_keeping(seconds: u64) -> Result<World> {
    let world = World::new().await;
    let schema = TableSchema::new(name("t")).with_family("g", &[])?.with_family("f", &[])?;
    world.run(AdminCommand::CreateTable { schema, split_keys: vec!["m".into()] }).await?;
    keep(&world, seconds).await.map(|()| world)
}

/// A time that lies between all earlier writes and all later ones.
async fn moment(world: &World) -> i64 {
    sleep(Duration::from_millis(5)).await;
    let now_ms = world.bucket.env().now_ms();
    sleep(Duration::from_millis(5)).await;
    now_ms
}

async fn read(
    table: &Table,
    select: ChangeSelection,
    start: &ChangeStart,
) -> staffa_client::Result<(Vec<Change>, ChangeStart)> {
    let (mut cursor, mut changes, mut next) = (table.changes(select, start, false)?, Vec::new(), start.clone());
    while let Some(batch) = cursor.next().await? {
        changes.extend(batch.changes);
        next = ChangeStart::Token(batch.token);
    }
    changes.sort_by_key(|change| (change.commit_ms, change.range.start.clone()));
    Ok((changes, next))
}

fn shown(changes: &[Change]) -> String {
    let row = |row: &staffa_client::Row| {
        let cells = row.cells().map(|cell| format!("{}={}", cell.family.escape_ascii(), cell.value.escape_ascii()));
        format!("{}({})", row.key().escape_ascii(), cells.collect::<Vec<_>>().join(","))
    };
    let change = |change: &Change| match change.kind {
        ChangeKind::Write => change.rows.iter().map(row).collect::<Vec<_>>().join("+"),
        kind => format!("{kind:?}[{}-{}]", change.range.start.escape_ascii(), change.range.stop.escape_ascii()),
    };
    changes.iter().map(change).collect::<Vec<_>>().join(" ")
}

/// What has changed since `start`, which it moves on.
async fn news(world: &World, start: &mut ChangeStart) -> staffa_client::Result<String> {
    let changes;
    (changes, *start) = read(&world.table("t"), ChangeSelection::default(), start).await?;
    Ok(shown(&changes))
}

async fn write(world: &World, mutation: Mutation) -> Result<i64> {
    world.table("t").mutate(mutation).await?;
    Ok(moment(world).await)
}

async fn flush(world: &World) -> Result<()> {
    Ok(world.run(AdminCommand::Flush { table: name("t") }).await?)
}

async fn compact(world: &World) -> Result<()> {
    flush(world).await?;
    Ok(world.run(AdminCommand::Compact { table: name("t"), family: None, major: true, wait: true }).await?)
}

async fn drop_table(world: &World, table: &str) -> Result<()> {
    world.run(AdminCommand::DisableTable { table: name(table) }).await?;
    Ok(world.run(AdminCommand::DropTable { table: name(table) }).await?)
}

async fn rows_at(world: &World, at_ms: Option<i64>) -> Result<String> {
    world.run(AdminCommand::CloneTable { source: name("t"), table: name("then"), at_ms }).await?;
    let mut all = Change::default();
    all.rows = world.table("then").scan(Scan::all()).collect().await?;
    drop_table(world, "then").await.map(|()| shown(&[all]))
}

#[tokio::test(start_paused = true)]
async fn a_stream_gives_each_write_once_through_a_crash_a_split_and_a_merge() -> Result<()> {
    let (mut world, mut start) = (world_keeping(3600).await?, ChangeStart::Earliest);
    write(&world, put("a").put("g", "q", "w")).await?;
    world.table("t").mutate_rows([put("b"), put("k")]).await?;
    assert_eq!(news(&world, &mut start).await?, "a(f=v,g=w) b(f=v)+k(f=v)");
    let between = write(&world, Mutation::new("z").increment("f", "n", 1)).await?;
    world.crash().await;
    world.run(AdminCommand::Split { table: name("t"), region: None, key: Some("c".into()) }).await?;
    write(&world, Mutation::new("k").delete_row()).await?;
    let regions = world.loads().await.into_iter().filter(|load| load.region.range.start >= "c");
    world.run(AdminCommand::Merge { regions: regions.map(|load| load.region.id).collect() }).await?;
    write(&world, put("k")).await?;
    assert_eq!(news(&world, &mut start).await?, r"z(f=\x00\x00\x00\x00\x00\x00\x00\x01) k(f=,g=) k(f=v)");
    assert_eq!(news(&world, &mut start).await?, "");
    assert_eq!(news(&world, &mut ChangeStart::After(between)).await?, "k(f=,g=) k(f=v)");

    let mut start = ChangeStart::Now;
    assert_eq!(news(&world, &mut start).await?, "");
    write(&world, put("b")).await?;
    assert_eq!(news(&world, &mut start).await?, "b(f=v)");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_many_files_and_pages_keeps_its_order_and_is_divided_among_readers() -> Result<()> {
    let (world, value) = (world_keeping(3600).await?, "v".repeat(4000));
    for round in 0..20 {
        let puts = (0..50)
            .map(|row| Mutation::new(format!("{}", row % 10)).put("f", format!("{round:02}{row:02}"), value.clone()));
        world.table("t").batch(puts).await?;
        flush(&world).await?;
    }
    pass(60).await;
    let manifest = staffa_storage::Manifest::read(&world.bucket, world.loads().await[0].region.id).await?;
    assert!(manifest.file_ids().count() - manifest.files().len() < 8, "small change files are merged");
    let mut columns = Vec::new();
    for shard in 0..3 {
        let mut select = ChangeSelection::default();
        (select.shard, select.shards) = (shard, 3);
        let changes = read(&world.table("t"), select, &ChangeStart::Earliest).await?.0;
        assert!(changes.len() < 1000);
        columns.extend(
            changes.iter().map(|it| (it.rows[0].key().to_vec(), it.rows[0].cells().next().unwrap().qualifier.to_vec())),
        );
    }
    columns.sort_by(|one, other| one.0.cmp(&other.0));
    assert!(columns.len() == 1000 && columns.is_sorted_by(|one, other| one < other));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_follower_gets_a_write_at_once_and_heartbeats_that_cost_the_bucket_nothing() -> Result<()> {
    let world = world_keeping(3600).await?;
    let mut cursor = world.table("t").changes(ChangeSelection::default(), &ChangeStart::Now, true)?;
    assert!(cursor.next().await?.unwrap().changes.is_empty());
    let writer = async {
        sleep(Duration::from_millis(300)).await;
        world.table("t").mutate(put("a")).await.map(|_| Instant::now())
    };
    let (batch, answered) = tokio::try_join!(cursor.next(), writer)?;
    assert_eq!((shown(&batch.unwrap().changes), answered.elapsed()), ("a(f=v)".into(), Duration::ZERO));

    let (before, started) = (world.objects("").await, world.bucket.env().now_ms());
    let mut watermark_ms = 0;
    for _ in 0..5 {
        watermark_ms = cursor.next().await?.unwrap().watermark_ms;
    }
    assert!((started + 4000..started + 5000).contains(&watermark_ms), "{}", watermark_ms - started);
    assert_eq!(world.objects("").await, before);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn truncations_restores_and_a_drop_are_events_and_each_can_be_undone() -> Result<()> {
    let (world, mut start) = (world_keeping(3600).await?, ChangeStart::Now);
    news(&world, &mut start).await?;
    write(&world, put("a")).await?;
    world.run(AdminCommand::Snapshot { table: name("t"), name: "s".parse()? }).await?;
    let full = write(&world, put("z")).await?;
    let region = world.loads().await.into_iter().find(|load| load.region.range.start == "m").unwrap().region.id;
    world.run(AdminCommand::TruncateRegion { table: name("t"), region }).await?;
    let halved = moment(&world).await;
    world.run(AdminCommand::TruncateTable { table: name("t"), preserve_splits: false }).await?;
    moment(&world).await;
    let refilled = write(&world, put("b")).await?;
    world.run(AdminCommand::DisableTable { table: name("t") }).await?;
    world.run(AdminCommand::RestoreSnapshot { name: "s".parse()? }).await?;
    let restored = moment(&world).await;
    world.run(AdminCommand::DropTable { table: name("t") }).await?;
    world.run(AdminCommand::DeleteSnapshot { name: "s".parse()? }).await?;
    world.run(create("t", &[], &[])).await?;
    pass(600).await;

    let wanted =
        "a(f=v) z(f=v) Truncate[m-] Truncate[-m] Truncate[m-] b(f=v) Restore[-m] Restore[m-] Drop[-m] Drop[m-]";
    assert_eq!(news(&world, &mut start).await?, wanted);
    assert_eq!(news(&world, &mut start).await?, "");
    for (at_ms, rows) in [(full, "a(f=v)+z(f=v)"), (halved, "a(f=v)"), (refilled, "b(f=v)"), (restored, "a(f=v)")] {
        assert_eq!(rows_at(&world, Some(at_ms)).await?, rows);
    }
    pass(4500).await;
    assert_eq!((world.database.client().admin().list_snapshots().await?, world.table_files().await), (vec![], vec![]));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_clone_goes_by_commit_time_whatever_the_timestamps_and_has_the_schema_of_then() -> Result<()> {
    let world = world_keeping(3600).await?;
    let early = write(&world, Mutation::new("a").put_at("f", "q", i64::MAX - 9, "future").put("g", "q", "old")).await?;
    write(&world, Mutation::new("z").put_at("f", "q", 1, "past")).await?;
    for change in [
        SchemaChange::DeleteFamily { name: "g".into() },
        SchemaChange::AddFamily { name: "g".into(), settings: [].into() },
    ] {
        world.run(AdminCommand::AlterTable { table: name("t"), changes: vec![change] }).await?;
    }
    let late = write(&world, Mutation::new("b").put("g", "q", "new")).await?;
    write(&world, Mutation::new("z").delete_row()).await?;
    compact(&world).await?;
    pass(600).await;
    assert_eq!(rows_at(&world, Some(early)).await?, "a(f=future,g=old)");
    assert_eq!(rows_at(&world, Some(late)).await?, "a(f=future)+b(g=new)+z(f=past)");
    assert_eq!(rows_at(&world, None).await?, "a(f=future)+b(g=new)");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_clone_has_what_reads_saw_where_that_depended_on_a_compaction() -> Result<()> {
    let world = world_keeping(3600).await?;
    for value in ["first", "second"] {
        write(&world, Mutation::new("a").put("f", "q", value)).await?;
    }
    flush(&world).await?;
    // The flush has dropped the first version, so it does not return.
    let target = DeleteTarget::Version { family: "f".into(), qualifier: "q".into() };
    let deleted = write(&world, Mutation::new("a").edit(Edit::Delete { target, timestamp: None })).await?;
    write(&world, Mutation::new("b").delete_row()).await?;
    compact(&world).await?;
    // The compaction has dropped the marker, so this is not hidden.
    let back_dated = write(&world, Mutation::new("b").put_at("f", "q", 1, "old")).await?;
    assert_eq!(world.keys("t", Scan::all()).await?, "b");
    assert_eq!(
        (rows_at(&world, Some(deleted)).await?, rows_at(&world, Some(back_dated)).await?),
        ("".into(), "b(f=old)".into())
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_clone_has_a_put_at_the_timestamp_of_a_version_that_was_dropped() -> Result<()> {
    let world = world_keeping(3600).await?;
    for timestamp in [1, 2] {
        write(&world, Mutation::new("a").put_at("f", "q", timestamp, "old")).await?;
    }
    flush(&world).await?;
    let target = DeleteTarget::Version { family: "f".into(), qualifier: "q".into() };
    write(&world, Mutation::new("a").edit(Edit::Delete { target, timestamp: Some(2) })).await?;
    let put_again = write(&world, Mutation::new("a").put_at("f", "q", 1, "new")).await?;
    assert_eq!(rows_at(&world, Some(put_again)).await?, "a(f=new)");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_history_expires_by_itself_and_what_is_outside_it_is_an_error_with_the_earliest_time() -> Result<()> {
    let (world, mut start) = (world_keeping(400).await?, ChangeStart::Now);
    news(&world, &mut start).await?;
    let written = write(&world, put("a")).await?;
    write(&world, Mutation::new("a").delete_row()).await?;
    compact(&world).await?;
    pass(390).await;
    assert_eq!(news(&world, &mut start.clone()).await?, "a(f=v) a(f=,g=)");
    assert!(world.loads().await[0].history_bytes > 0);
    pass(120).await;
    assert!(world.loads().await.iter().all(|load| load.history_bytes == 0));

    let earliest = UtcTime(world.bucket.env().now_ms() - 400_000).to_string();
    for mut start in [start, ChangeStart::After(written)] {
        let error = news(&world, &mut start).await.unwrap_err();
        assert!(error.kind() == ErrorKind::OutsideHistory && error.message().ends_with(&earliest), "{error}");
    }
    for at_ms in [written, written + 1_000_000] {
        assert!(rows_at(&world, Some(at_ms)).await.unwrap_err().to_string().contains("is outside the history"));
    }
    pass(3600).await;
    assert_eq!(world.table_files().await, []);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn without_the_setting_nothing_is_kept_and_no_token_passes_over_the_gap() -> Result<()> {
    let (world, mut start) = (world_keeping(3600).await?, ChangeStart::Earliest);
    write(&world, put("a")).await?;
    flush(&world).await?;
    news(&world, &mut start).await?;
    keep(&world, 0).await?;
    assert!(news(&world, &mut ChangeStart::Now).await.unwrap_err().message().contains("keeps no history"));
    let manifest = world.bucket.get(&layout::manifest(world.loads().await[0].region.id)).await?;
    assert_eq!(manifest[..6], *b"STRM\x01\0", "the last release can read it again");
    world.run(AdminCommand::TruncateTable { table: name("t"), preserve_splits: true }).await?;
    keep(&world, 3600).await?;
    for row in ["a", "b", "y", "z"].repeat(9) {
        write(&world, put(row)).await?;
    }
    assert_eq!(news(&world, &mut start).await.unwrap_err().kind(), ErrorKind::OutsideHistory);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_reader_gets_only_the_keys_that_it_names_and_the_families_that_it_may_read() -> Result<()> {
    let world = world_keeping(3600).await?;
    for mutation in [put("a").put("g", "q", "secret"), Mutation::new("b").put("g", "q", "secret"), put("z")] {
        write(&world, mutation).await?;
    }
    let grant = Grant::new("ada", Scope::Family(name("t"), "f".into()), Rights::READ)?;
    world.run(AdminCommand::Grant { grant, replace: false }).await?;
    let authorizer = authorizer_of(&world.database);
    let table = |user| {
        client_of(&world.database, &authorizer, Caller::User(Identity::new(user, Vec::new()).unwrap().into()))
            .table(name("t"))
    };
    let mut select = ChangeSelection::default();
    select.range = KeyRange::new("", "y");
    assert_eq!(shown(&read(&table("ada"), select.clone(), &ChangeStart::Earliest).await?.0), "a(f=v)");
    assert_eq!(
        read(&table("bob"), select.clone(), &ChangeStart::Earliest).await.unwrap_err().kind(),
        ErrorKind::AccessDenied
    );
    select.families = vec!["g".into()];
    assert_eq!(read(&table("ada"), select, &ChangeStart::Earliest).await.unwrap_err().kind(), ErrorKind::AccessDenied);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_damaged_change_file_is_named_by_the_stream_and_by_verify() -> Result<()> {
    let mut world = world_keeping(3600).await?;
    write(&world, put("a")).await?;
    flush(&world).await?;
    let manifest = staffa_storage::Manifest::read(&world.bucket, world.loads().await[0].region.id).await?;
    let path = layout::file(manifest.file_ids().last().unwrap());
    world.bucket.delete(&path).await?;
    world.crash().await;
    let error = news(&world, &mut ChangeStart::Earliest).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.message().contains(path.as_ref()), "{error}");
    let damage = staffa_storage::verify(&world.bucket).await?.damage;
    assert!(matches!(&damage[0].impacts[..], [staffa_storage::Impact::History(_)]), "{damage:?}");
    assert_eq!(world.keys("t", Scan::all()).await?, "a");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dropped_familys_changes_outlive_a_crash_and_are_not_those_of_its_successor() -> Result<()> {
    let mut world = world_keeping(3600).await?;
    write(&world, Mutation::new("a").put("g", "q", "old")).await?;
    let changes = vec![
        SchemaChange::DeleteFamily { name: "g".into() },
        SchemaChange::AddFamily { name: "g".into(), settings: [].into() },
    ];
    world.run(AdminCommand::AlterTable { table: name("t"), changes }).await?;
    write(&world, Mutation::new("a").put("g", "q", "new")).await?;
    world.crash().await;
    assert_eq!(news(&world, &mut ChangeStart::Earliest).await?, "a(g=old) a(g=new)");
    let mut select = ChangeSelection::default();
    select.families = vec!["g".into()];
    assert_eq!(shown(&read(&world.table("t"), select, &ChangeStart::Earliest).await?.0), "a(g=new)");
    Ok(())
}
