//! Tables and namespaces through their lives, with crashes at every point.

use std::time::Duration;

use staffa_api::{AdminExt, Call, Tables};
use staffa_bucket::faults::Faults;
use staffa_model::{
    AdminCommand, Error, ErrorKind, KeyRange, Mutation, Namespace, Nonce, Scan, ScanPosition, SchemaChange, Settings,
    TableState, meta,
};
use staffa_storage::{Manifest, layout};

use crate::harness::{World, create, name, pass, put};

fn disable() -> AdminCommand {
    AdminCommand::DisableTable { table: name("t") }
}

fn enable() -> AdminCommand {
    AdminCommand::EnableTable { table: name("t") }
}

fn drop_table() -> AdminCommand {
    AdminCommand::DropTable { table: name("t") }
}

fn truncate(preserve_splits: bool) -> AdminCommand {
    AdminCommand::TruncateTable { table: name("t"), preserve_splits }
}

fn add_family() -> AdminCommand {
    let change = SchemaChange::SetFamily { name: "g".into(), settings: Settings::new() };
    AdminCommand::AlterTable { table: name("t"), changes: vec![change] }
}

#[tokio::test(start_paused = true)]
async fn a_command_in_the_wrong_state_is_refused_by_kind() {
    let world = World::new().await;
    world.three_regions().await;
    let namespace = || AdminCommand::CreateNamespace(Namespace::new("n", Settings::new()).unwrap());
    let drop_namespace = |name: &str| AdminCommand::DropNamespace { name: name.into() };
    let last_family = vec![SchemaChange::DeleteFamily { name: "f".into() }];
    for (command, refusal) in [
        (create("t", &[], &[]), Some(ErrorKind::TableExists)),
        (create("u", &[], &["a", "a"]), Some(ErrorKind::InvalidArgument)),
        (create("n:t", &[], &[]), Some(ErrorKind::NamespaceNotFound)),
        (create("hbase:t", &[], &[]), Some(ErrorKind::InvalidArgument)),
        (AdminCommand::DisableTable { table: meta::table_name() }, Some(ErrorKind::InvalidArgument)),
        (AdminCommand::AlterTable { table: name("t"), changes: last_family }, Some(ErrorKind::InvalidArgument)),
        (enable(), Some(ErrorKind::TableNotDisabled)),
        (drop_table(), Some(ErrorKind::TableNotDisabled)),
        (disable(), None),
        (disable(), Some(ErrorKind::TableDisabled)),
        (AdminCommand::Flush { table: name("t") }, Some(ErrorKind::TableDisabled)),
        (drop_table(), None),
        (drop_table(), Some(ErrorKind::TableNotFound)),
        (namespace(), None),
        (namespace(), Some(ErrorKind::NamespaceExists)),
        (create("n:t", &[], &[]), None),
        (drop_namespace("n"), Some(ErrorKind::NamespaceNotEmpty)),
        (drop_namespace("default"), Some(ErrorKind::InvalidArgument)),
    ] {
        assert_eq!(world.run(command.clone()).await.err().map(|error| error.kind()), refusal, "{command:?}");
    }
    let write = world.table("hbase:catalog").mutate(Mutation::new("t/x").put("m", "v", "")).await;
    assert_eq!(write.unwrap_err().kind(), ErrorKind::ReadOnly);
}

#[tokio::test(start_paused = true)]
async fn data_outlives_disabling_but_not_dropping() {
    let mut world = World::new().await;
    world.three_regions().await;
    world.run(disable()).await.unwrap();
    world.run(add_family()).await.unwrap();
    world.crash().await;
    assert_eq!(world.keys("t", Scan::all()).await.unwrap_err().kind(), ErrorKind::TableDisabled);
    world.run(enable()).await.unwrap();
    world.table("t").mutate(Mutation::new("b").put("g", "q", "v")).await.unwrap();
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a b k z");

    for command in [disable(), drop_table(), create("t", &[], &[])] {
        world.run(command).await.unwrap();
    }
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "");
}

/// Everything that a user can see of `t`, and how many regions the bucket has not retired.
async fn describe(world: &World) -> String {
    let mut live = 0;
    for region in layout::list_regions(&world.bucket).await.unwrap() {
        let manifest = Manifest::read(&world.bucket, region).await.unwrap();
        live += usize::from(!manifest.is_retired());
        let own_wal = world.database.region_server().info().log;
        assert!(manifest.named_wals().all(|wal| wal == own_wal), "a dead run's files and WAL could never be freed");
    }
    let admin = world.database.client().admin();
    let Ok(table) = admin.describe_table(&name("t")).await else { return format!("no table, {live} live") };
    let (families, regions) = (table.schema.families().len(), admin.list_regions(&name("t")).await.unwrap().len());
    let rows =
        if table.state == TableState::Enabled { world.keys("t", Scan::all()).await.unwrap() } else { "-".into() };
    format!("{:?}, {families} families, {regions} regions, {live} live, rows {rows}", table.state)
}

#[tokio::test(start_paused = true)]
async fn a_command_cut_off_at_any_point_happens_whole_or_not_at_all_and_once() {
    let cases = [
        (vec![disable(), drop_table()], create("t", &[], &["m"]), "Enabled, 1 families, 2 regions, 3 live, rows "),
        (vec![], add_family(), "Enabled, 2 families, 3 regions, 4 live, rows a k z"),
        (vec![], disable(), "Disabled, 1 families, 3 regions, 4 live, rows -"),
        (vec![disable()], enable(), "Enabled, 1 families, 3 regions, 4 live, rows a k z"),
        (vec![], truncate(false), "Enabled, 1 families, 1 regions, 2 live, rows "),
        (vec![], truncate(true), "Enabled, 1 families, 3 regions, 4 live, rows "),
        (vec![disable()], drop_table(), "no table, 1 live"),
    ];
    for (earlier, command, expected) in cases {
        let mut resumed = 0;
        for cut_ms in (0..).step_by(7) {
            let mut world = World::with(cut_ms, |_| {}).await;
            world.three_regions().await;
            for command in &earlier {
                world.run(command.clone()).await.unwrap();
            }
            let before = describe(&world).await;
            world.store.set(Faults { max_delay: Duration::from_millis(10), ..Faults::default() });
            let call = Call::within(Duration::from_millis(cut_ms));
            let finished = world.database.gateway().execute(&call, &command, Some(1)).await.is_ok();
            world.crash().await;
            pass(5).await;

            let after = describe(&world).await;
            assert!(after == expected || (after == before && !finished), "{command:?} cut at {cut_ms} ms: {after}");
            resumed += usize::from(after == expected && !finished);
            world.database.gateway().execute(&Call::within(Duration::from_secs(60)), &command, Some(1)).await.unwrap();
            assert_eq!(describe(&world).await, expected);
            world.database.abort().await;
            if finished {
                break;
            }
        }
        assert!(resumed > 0, "no crash came in the middle of {command:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn writes_go_on_through_an_alter() {
    let world = World::new().await;
    world.three_regions().await;
    world.store.set(Faults { max_delay: Duration::from_millis(10), ..Faults::default() });
    let writes = async {
        for row in 0..50 {
            world.table("t").mutate(put(row.to_string())).await.unwrap();
        }
    };
    let ((), altered) = tokio::join!(writes, world.run(add_family()));
    altered.unwrap();
    world.table("t").mutate(Mutation::new("y").put("g", "q", "v")).await.unwrap();
    assert_eq!(world.table("t").count(Scan::all()).await.unwrap(), 54);
}

#[tokio::test(start_paused = true)]
async fn a_manifest_names_its_table_range_and_parents_and_does_not_open_as_another_region() {
    let mut world = World::new().await;
    world.three_regions().await;
    let regions = async || world.database.client().admin().list_regions(&name("t")).await.unwrap();
    let parent = regions().await[0].region.id;
    world.run(AdminCommand::Split { table: name("t"), region: None, key: Some("c".into()) }).await.unwrap();
    let regions: Vec<_> = regions().await.into_iter().map(|location| location.region).collect();
    for (number, region) in regions.iter().enumerate() {
        let manifest = Manifest::read(&world.bucket, region.id).await.unwrap();
        assert_eq!(manifest.region().as_ref(), Some(region));
        assert_eq!(Vec::from_iter(manifest.parents()), Vec::from_iter((number < 2).then_some(parent)));
    }

    world.database.shutdown().await.unwrap();
    let own = world.bucket.get(&layout::manifest(regions[2].id)).await.unwrap();
    let misplaced = world.bucket.get(&layout::manifest(regions[3].id)).await.unwrap();
    world.bucket.put(&layout::manifest(regions[2].id), misplaced).await.unwrap();
    world.replace().await.unwrap();
    let error = world.table("t").get(staffa_model::Get::new("k")).await.unwrap_err();
    assert!(error.message().contains("another region's manifest"), "{error}");

    pass(600).await;
    world.bucket.put(&layout::manifest(regions[2].id), own).await.unwrap();
    world.crash().await;
    assert_eq!(world.table("t").get(staffa_model::Get::new("k")).await.unwrap().value("f", "q"), Some(&b"v"[..]));
}

#[tokio::test(start_paused = true)]
async fn a_truncated_region_applies_no_write_again_and_ends_a_row_that_was_half_read() {
    let world = World::new().await;
    world.three_regions().await;
    let (gateway, table, call) = (world.database.gateway(), name("t"), || Call::within(Duration::from_secs(60)));
    let mut write = put("k").put("f", "other", "v");
    write.nonce = Some(Nonce { id: 1, first_attempt: false });
    gateway.mutate(&call(), &table, &write).await.unwrap();
    let mut by_cell = Scan::all();
    (by_cell.range, by_cell.batch, by_cell.page_rows) = (KeyRange::row("k"), Some(1), Some(1));
    let resumed = async || {
        let ScanPosition { remaining, read_point, .. } =
            gateway.scan(&call(), &table, &by_cell, None).await?.next.unwrap();
        Ok::<_, Error>(ScanPosition { remaining, unchanged_since: read_point, ..ScanPosition::default() })
    };
    let before = resumed().await.unwrap();

    let region = gateway.list_regions(&call(), &table).await.unwrap()[1].region.clone();
    world.run(AdminCommand::TruncateRegion { table: table.clone(), region: region.id }).await.unwrap();
    gateway.mutate(&call(), &table, &write).await.unwrap();
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a z");
    assert!(
        gateway.scan(&call(), &table, &by_cell, Some(&before)).await.unwrap_err().message().contains("has changed")
    );
    assert_eq!(gateway.describe_region(&call(), &table, region.id).await.unwrap(), region);

    world.table("t").mutate(put("k").put("f", "other", "v")).await.unwrap();
    gateway.scan(&call(), &table, &by_cell, Some(&resumed().await.unwrap())).await.unwrap();
}
