//! Snapshots, and the tables that are made of them, through cleaning, crashes and damage.

use std::time::Duration;

use staffa_api::{AdminExt, Call};
use staffa_bucket::faults::Faults;
use staffa_model::{AdminCommand, ErrorKind, Mutation, Row, Scan, SnapshotName, Switch};

use crate::harness::{World, create, name, pass, put};

fn take() -> AdminCommand {
    AdminCommand::Snapshot { table: name("t"), name: "s".parse().unwrap() }
}

fn clone_as(table: &str) -> AdminCommand {
    AdminCommand::CloneSnapshot { name: "s".parse().unwrap(), table: name(table) }
}

fn restore() -> AdminCommand {
    AdminCommand::RestoreSnapshot { name: "s".parse().unwrap() }
}

fn delete() -> AdminCommand {
    AdminCommand::DeleteSnapshot { name: "s".parse().unwrap() }
}

fn disable(table: &str) -> AdminCommand {
    AdminCommand::DisableTable { table: name(table) }
}

fn drop_table(table: &str) -> [AdminCommand; 2] {
    [disable(table), AdminCommand::DropTable { table: name(table) }]
}

fn compact(table: &str) -> AdminCommand {
    AdminCommand::Compact { table: name(table), family: None, major: true, wait: true }
}

async fn run_all(world: &World, commands: impl IntoIterator<Item = AdminCommand>) {
    for command in commands {
        world.run(command).await.unwrap();
    }
}

async fn cells(world: &World, table: &str) -> Vec<Row> {
    world.table(table).scan(Scan::all().versions(10)).collect().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_clone_keeps_every_cell_after_its_snapshot_and_its_source_are_gone() {
    let mut world = World::new().await;
    world.run(create("t", &[("VERSIONS", "3")], &["3", "6"])).await.unwrap();
    for write in 0..400 {
        let row = Mutation::new((write % 100).to_string());
        world.table("t").mutate(row.put_at("f", "q", write, write.to_string())).await.unwrap();
        if write % 150 == 0 {
            world.run(AdminCommand::Flush { table: name("t") }).await.unwrap();
        }
    }
    world.table("t").mutate(Mutation::new("7").delete_row()).await.unwrap();
    let wanted = cells(&world, "t").await;
    assert_eq!((wanted.len(), wanted[0].len()), (99, 3));

    run_all(&world, [take(), compact("t")].into_iter().chain(drop_table("t"))).await;
    pass(600).await;
    let files = world.table_files().await;
    world.run(clone_as("c")).await.unwrap();
    assert!(world.table_files().await.iter().all(|file| files.contains(file)), "a clone copies no data");
    world.run(delete()).await.unwrap();
    pass(600).await;
    assert_eq!((cells(&world, "c").await, world.objects("snapshots").await), (wanted.clone(), vec![]));

    world.run(compact("c")).await.unwrap();
    pass(600).await;
    assert!(world.objects("files").await.iter().all(|file| !files.contains(file)), "the old files are cleaned");
    world.crash().await;
    assert_eq!(cells(&world, "c").await, wanted);
}

#[tokio::test(start_paused = true)]
async fn a_write_to_a_clone_is_newer_than_what_it_inherits() {
    let world = World::new().await;
    world.three_regions().await;
    // Each put after a delete takes the region's clock further ahead of the wall's.
    for _ in 0..20 {
        world.table("t").batch([put("a"), Mutation::new("a").delete_row()]).await.unwrap();
    }
    run_all(&world, [take(), clone_as("c")]).await;
    world.table("c").mutate(put("a")).await.unwrap();
    assert_eq!(world.keys("c", Scan::all()).await.unwrap(), "a k z");
}

#[tokio::test(start_paused = true)]
async fn a_command_in_the_wrong_state_is_refused_by_kind() {
    let world = World::new().await;
    world.three_regions().await;
    let begin = AdminCommand::BeginSnapshotImport { name: "s".parse().unwrap(), table: name("t") };
    for (command, refusal) in [
        (clone_as("c"), Some(ErrorKind::SnapshotNotFound)),
        (restore(), Some(ErrorKind::SnapshotNotFound)),
        (delete(), Some(ErrorKind::SnapshotNotFound)),
        (
            AdminCommand::Snapshot { table: name("hbase:catalog"), name: "s".parse().unwrap() },
            Some(ErrorKind::InvalidArgument),
        ),
        (take(), None),
        (take(), Some(ErrorKind::SnapshotExists)),
        (begin.clone(), Some(ErrorKind::SnapshotExists)),
        (clone_as("t"), Some(ErrorKind::TableExists)),
        (clone_as("n:t"), Some(ErrorKind::NamespaceNotFound)),
        (clone_as("hbase:t"), Some(ErrorKind::InvalidArgument)),
        (restore(), Some(ErrorKind::TableNotDisabled)),
        (delete(), None),
        (begin, None),
        (clone_as("c"), Some(ErrorKind::InvalidArgument)),
        (AdminCommand::FinishSnapshotImport { name: "s".parse().unwrap() }, Some(ErrorKind::Corrupt)),
        (delete(), None),
    ] {
        assert_eq!(world.run(command.clone()).await.err().map(|error| error.kind()), refusal, "{command:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_image_is_named_keeps_its_files_and_can_be_deleted() {
    let world = World::new().await;
    world.three_regions().await;
    world.run(take()).await.unwrap();
    let (image, files) = (world.objects("snapshots").await.remove(0), world.table_files().await);
    world.bucket.put(&image, "not what was written, though as long".into()).await.unwrap();
    run_all(&world, drop_table("t")).await;
    pass(120).await;
    let error = world.run(restore()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.message().contains(image.as_ref()), "{error}");
    assert!(world.table_files().await.starts_with(&files));

    world.run(delete()).await.unwrap();
    pass(120).await;
    assert_eq!((world.table_files().await, world.objects("snapshots").await), (vec![], vec![]));
}

/// Everything that a user can see, and how many images the bucket has.
async fn describe(world: &World) -> String {
    let admin = world.database.client().admin();
    let mut seen =
        format!("{} of {}", admin.list_snapshots().await.unwrap().len(), world.objects("snapshots").await.len());
    for table in admin.list_tables(None).await.unwrap() {
        let table = table.schema.name();
        // A disabled table shows its rows through a snapshot of its own.
        let (copy, snapshot): (_, SnapshotName) = (name("copy"), "copy".parse().unwrap());
        let take = AdminCommand::Snapshot { table: table.clone(), name: snapshot.clone() };
        run_all(world, [take, AdminCommand::CloneSnapshot { name: snapshot.clone(), table: copy }]).await;
        seen += &format!(", {table}: {}", world.keys("copy", Scan::all()).await.unwrap());
        run_all(world, drop_table("copy").into_iter().chain([AdminCommand::DeleteSnapshot { name: snapshot }])).await;
    }
    pass(30).await;
    seen
}

#[tokio::test(start_paused = true)]
async fn a_command_cut_off_at_any_point_happens_whole_or_not_at_all_and_once() {
    let truncate = || AdminCommand::TruncateTable { table: name("t"), preserve_splits: false };
    let cases = [
        (vec![], take(), "1 of 1, t: a k z"),
        (vec![take()], clone_as("c"), "1 of 1, c: a k z, t: a k z"),
        (vec![take(), truncate(), disable("t")], restore(), "1 of 1, t: a k z"),
    ];
    for (earlier, command, expected) in cases {
        for cut_ms in (0..).step_by(9) {
            let mut world = World::with(cut_ms, |_| {}).await;
            world.three_regions().await;
            run_all(&world, earlier.clone()).await;
            let before = describe(&world).await;
            world.store.set(Faults { max_delay: Duration::from_millis(10), ..Faults::default() });
            let call = Call::within(Duration::from_millis(cut_ms));
            let finished = world.database.gateway().execute(&call, &command, Some(1)).await.is_ok();
            world.crash().await;
            world.store.set(Faults::default());
            pass(60).await;

            let after = describe(&world).await;
            assert!(after == expected || (after == before && !finished), "{command:?} cut at {cut_ms} ms: {after}");
            world.database.gateway().execute(&Call::within(Duration::from_secs(60)), &command, Some(1)).await.unwrap();
            assert_eq!(describe(&world).await, expected);
            world.database.abort().await;
            if finished {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_is_of_no_use_after_its_ttl_and_goes_unless_that_is_switched_off() {
    let mut world = World::new().await;
    world.three_regions().await;
    let switch = |on| AdminCommand::SetSwitch { switch: Switch::ExpireSnapshots, on };
    let clone = |table| AdminCommand::CloneSnapshot { name: "s".parse().unwrap(), table: name(table) };
    world.run(switch(false)).await.unwrap();
    world.run(AdminCommand::snapshot(name("t"), "s".parse().unwrap(), 600)).await.unwrap();
    world.crash().await;
    world.run(clone("early")).await.unwrap();
    pass(700).await;
    assert!(world.run(clone("late")).await.unwrap_err().message().contains("has expired"));

    world.run(switch(true)).await.unwrap();
    pass(60).await;
    assert_eq!(world.run(clone("late")).await.unwrap_err().kind(), ErrorKind::SnapshotNotFound);
    assert_eq!(world.keys("early", Scan::all()).await.unwrap(), "a k z");
}
