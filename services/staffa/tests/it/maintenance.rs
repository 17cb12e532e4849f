//! What the database does unasked: flushing, compacting, trimming, cleaning and holding writers back.

use std::time::Duration;

use staffa::Config;
use staffa_bucket::faults::Faults;
use staffa_model::{AdminCommand, KeyRange, Mutation, Result, Scan, SchemaChange};

use crate::harness::{World, create, name, pass, put};

const PLAIN: &[(&str, &str)] = &[("COMPRESSION", "NONE")];

fn large(row: usize) -> Mutation {
    Mutation::new(format!("{row:04}")).put("f", "q", vec![1; 100_000])
}

async fn load(world: &World, rows: std::ops::Range<usize>) -> Result<()> {
    for row in rows {
        world.table("t").mutate(large(row)).await?;
    }
    Ok(())
}

async fn flush(world: &World) {
    world.run(AdminCommand::Flush { table: name("t") }).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn size_age_and_wal_length_each_start_a_flush_and_the_wal_is_trimmed() {
    type Configure = fn(&mut Config);
    let triggers: [(Configure, bool); 4] = [
        (|_| {}, false),
        (|config| config.flush_bytes = 1 << 20, true),
        (|config| config.flush_age = Duration::from_secs(20), true),
        (|config| config.max_wal_segments = 10, true),
    ];
    for (configure, flushes) in triggers {
        let world = World::with(0, configure).await;
        world.run(create("t", PLAIN, &[])).await.unwrap();
        world.run(AdminCommand::Flush { table: name("hbase:catalog") }).await.unwrap();
        load(&world, 0..20).await.unwrap();
        pass(30).await;
        assert_eq!(world.loads().await[0].files > 0, flushes);
        assert_eq!(world.objects("wal").await.len() < 12, flushes);
    }
}

#[tokio::test(start_paused = true)]
async fn files_past_the_threshold_are_merged_and_the_inputs_deleted() {
    let world = World::new().await;
    world.run(create("t", PLAIN, &[])).await.unwrap();
    for (row, files) in [1, 2, 3, 1].into_iter().enumerate() {
        load(&world, row..row + 1).await.unwrap();
        flush(&world).await;
        pass(5).await;
        assert_eq!(world.loads().await[0].files, files);
    }
    assert!((400_000..410_000).contains(&world.file_bytes().await));
}

#[tokio::test(start_paused = true)]
async fn deleted_expired_and_dropped_data_free_their_space_unasked() {
    for way in ["delete", "expire", "truncate", "drop the family while disabled"] {
        let configure = |config: &mut Config| {
            (config.flush_age, config.major_compaction_period) = (Duration::from_secs(60), Duration::from_secs(300));
        };
        let world = World::with(0, configure).await;
        let ttl = if way == "expire" { "100" } else { "FOREVER" };
        world.run(create("t", &[PLAIN[0], ("TTL", ttl)], &[])).await.unwrap();
        load(&world, 0..5).await.unwrap();
        flush(&world).await;
        assert!(world.file_bytes().await > 500_000);

        if way == "delete" {
            world.table("t").batch((0..5).map(|row| Mutation::new(format!("{row:04}")).delete_row())).await.unwrap();
        } else if way == "truncate" {
            world.run(AdminCommand::TruncateTable { table: name("t"), preserve_splits: false }).await.unwrap();
        } else if way != "expire" {
            let add = SchemaChange::SetFamily { name: "g".into(), settings: Default::default() };
            let changes = vec![add, SchemaChange::DeleteFamily { name: "f".into() }];
            world.run(AdminCommand::DisableTable { table: name("t") }).await.unwrap();
            world.run(AdminCommand::AlterTable { table: name("t"), changes }).await.unwrap();
            world.run(AdminCommand::EnableTable { table: name("t") }).await.unwrap();
        }
        pass(400).await;
        assert!(world.file_bytes().await < 5000, "after {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn of_a_crashed_run_only_the_wal_manifest_the_seal_and_the_files_in_use_remain() {
    let mut world = World::new().await;
    world.three_regions().await;
    // Files are written, but no manifest can take them.
    world.store.set(Faults { prefix: "regions".into(), ..Faults::outage() });
    assert!(tokio::time::timeout(Duration::from_secs(5), flush(&world)).await.is_err());
    let (orphans, wal) = (world.objects("files").await, world.database.region_server().info().log);
    assert!(!orphans.is_empty());
    world.database.abort().await;
    world.store.heal();
    world.replace().await.unwrap();
    pass(30).await;

    assert_eq!(world.objects(&format!("wal/{wal}")).await.len(), 2);
    assert!(world.objects("files").await.iter().all(|file| !orphans.contains(file)));
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "a k z");
}

#[tokio::test(start_paused = true)]
async fn the_cleaner_never_takes_a_file_that_is_being_written_or_read() {
    for seed in 0..3 {
        let mut world =
            World::with(seed, |config| (config.flush_age, config.compaction_threshold) = (Duration::ZERO, 2)).await;
        world.run(create("t", &[("BLOCKCACHE", "false"), ("BLOCKSIZE", "1024")], &["5"])).await.unwrap();
        // Files are so slow that whole passes of the cleaner fit within one read or write.
        world.store.set(Faults { max_delay: Duration::from_secs(2), prefix: "files/".into(), ..Faults::default() });
        let patient = world.database.client().with_timeout(Duration::from_secs(600)).table(name("t"));
        let write = async {
            for row in 0..100 {
                patient.mutate(put(row.to_string())).await.unwrap();
                pass(1).await;
            }
        };
        let read = async {
            while patient.count(Scan::all()).await.unwrap() < 100 {
                pass(1).await;
            }
        };
        tokio::join!(write, read);
        world.store.heal();
        world.crash().await;
        pass(60).await;
        assert_eq!(world.table("t").count(Scan::all()).await.unwrap(), 100);
        assert!(world.objects("files").await.len() < 12);
    }
}

#[tokio::test(start_paused = true)]
async fn writers_are_held_within_the_budget_while_flushes_fail_and_go_on_afterwards() {
    let world = World::with(0, |config| config.memory_bytes = 16 << 20).await;
    world.run(create("t", PLAIN, &[])).await.unwrap();
    world.store.set(Faults { prefix: "files".into(), ..Faults::outage() });
    let error = load(&world, 0..200).await.unwrap_err();
    assert!(error.message().contains("memory is full") && error.message().contains("files/"), "{error}");
    assert!(world.loads().await[0].memstore_bytes < 8 << 20);

    world.store.heal();
    load(&world, 0..200).await.unwrap();
    assert_eq!(world.table("t").count(Scan::all()).await.unwrap(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_region_does_not_pin_the_wal_while_flushes_are_busy() {
    let world = World::with(0, |config| config.memory_bytes = 16 << 20).await;
    world.run(create("t", PLAIN, &["1", "2", "3", "4", "5", "6", "7"])).await.unwrap();
    world.store.set(Faults { max_delay: Duration::from_secs(1), prefix: "files".into(), ..Faults::default() });
    let patient = world.database.client().with_timeout(Duration::from_secs(300)).table(name("t"));
    for row in 0..800 {
        patient.mutate(large(row % 8 * 1000 + row / 8)).await.unwrap();
    }
    let logged: u64 = world.bucket.list(&"wal".into()).await.unwrap().iter().map(|object| object.size).sum();
    assert!(logged < 30_000_000, "{logged} of 80 MB are still in the WAL");
}

#[tokio::test(start_paused = true)]
async fn an_idle_meta_does_not_keep_flushed_data_in_the_wal() {
    let world = World::new().await;
    world.run(create("t", PLAIN, &[])).await.unwrap();
    load(&world, 0..5).await.unwrap();
    flush(&world).await;
    pass(15).await;
    assert_eq!(world.objects("wal").await.len(), 1, "only the WAL manifest is left");
}

#[tokio::test(start_paused = true)]
async fn a_restart_reads_no_retired_manifest_unless_the_cleaners_checkpoint_is_damaged() {
    let mut world = World::new().await;
    let AdminCommand::CreateTable { schema, .. } = create("t", &[], &[]) else { unreachable!() };
    let split_keys = (1..400).map(|key| format!("{key:03}").into()).collect();
    world.run(AdminCommand::CreateTable { schema, split_keys }).await.unwrap();
    world.run(AdminCommand::DisableTable { table: name("t") }).await.unwrap();
    world.run(AdminCommand::DropTable { table: name("t") }).await.unwrap();
    pass(60).await;
    for (is_damaged, reads_all) in [(false, false), (true, true), (false, false)] {
        if is_damaged {
            world.bucket.put(&"cleaner".into(), "rubbish".into()).await.unwrap();
        }
        let before = world.store.requests();
        world.crash().await;
        pass(20).await;
        let requests = world.store.requests() - before;
        assert_eq!(requests > 400, reads_all, "{requests}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cleaners_checkpoint_that_is_ahead_of_the_bucket_is_not_believed() {
    let later = World::new().await;
    let AdminCommand::CreateTable { schema, .. } = create("t", &[], &[]) else { unreachable!() };
    let split_keys = (1..400).map(|key| format!("{key:03}").into()).collect();
    later.run(AdminCommand::CreateTable { schema, split_keys }).await.unwrap();
    later.run(AdminCommand::DisableTable { table: name("t") }).await.unwrap();
    later.run(AdminCommand::DropTable { table: name("t") }).await.unwrap();
    pass(60).await;
    let (mut world, path) = (World::new().await, "cleaner".into());
    world.bucket.put(&path, later.bucket.get(&path).await.unwrap()).await.unwrap();
    world.crash().await;
    pass(20).await;

    world.run(create("t", &[], &[])).await.unwrap();
    world.table("t").mutate(put("kept")).await.unwrap();
    world.run(AdminCommand::DisableTable { table: name("t") }).await.unwrap();
    pass(1200).await;
    world.run(AdminCommand::EnableTable { table: name("t") }).await.unwrap();
    world.crash().await;
    assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "kept");
}

/// Flushes a file of 5 MB for each of `files`, all with the same keys, and returns how many there then are.
async fn flush_large_files(world: &World, files: usize) -> u64 {
    for _ in 0..files {
        load(world, 0..50).await.unwrap();
        flush(world).await;
    }
    pass(5).await;
    world.loads().await[0].files
}

#[tokio::test(start_paused = true)]
async fn large_files_are_merged_once_readers_have_paid_for_it() {
    let world = World::new().await;
    world.run(create("t", &[PLAIN[0], ("VERSIONS", "5")], &[])).await.unwrap();
    assert_eq!(flush_large_files(&world, 5).await, 5);
    let no_row = Scan::new(KeyRange::new("0007+", "0007-"));
    for (scans, files) in [(100, 5), (5000, 1)] {
        for _ in 0..scans {
            assert_eq!(world.keys("t", no_row.clone()).await.unwrap(), "");
        }
        pass(5).await;
        assert_eq!(world.loads().await[0].files, files);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_series_is_merged_only_within_its_windows_and_expires_by_whole_files() {
    let fifo = (
        "CONFIGURATION.hbase.hstore.defaultengine.compactionpolicy.class",
        "org.apache.hadoop.hbase.regionserver.compactions.FIFOCompactionPolicy",
    );
    let date_tiered = [
        ("CONFIGURATION.hbase.hstore.engine.class", "org.apache.hadoop.hbase.regionserver.DateTieredStoreEngine"),
        ("CONFIGURATION.hbase.hstore.compaction.date.tiered.base.window.millis", "50000"),
        ("CONFIGURATION.hbase.hstore.compaction.date.tiered.windows.per.tier", "1000000"),
    ];
    for (settings, files) in [(&[][..], 2), (&[fifo], 2), (&date_tiered, 4)] {
        let world = World::new().await;
        world.run(create("t", &[&[("TTL", "400")], settings].concat(), &[])).await.unwrap();
        for row in 0..16 {
            world.table("t").mutate(put(format!("{row:02}"))).await.unwrap();
            flush(&world).await;
            pass(if row % 4 == 3 { 47 } else { 1 }).await;
        }
        // In a single window, these flushes would leave one file.
        let found = world.loads().await[0].files;
        assert!((files..=4).contains(&found), "{found} files with {settings:?}");
        pass(310).await;
        assert!(world.loads().await[0].files < found);
        assert_eq!(world.keys("t", Scan::all()).await.unwrap(), "12 13 14 15");
    }
}

#[tokio::test(start_paused = true)]
async fn fifo_merges_no_large_files_and_a_familys_own_threshold_merges_them_at_once() {
    let fifo = "org.apache.hadoop.hbase.regionserver.compactions.FIFOCompactionPolicy";
    for (setting, flushes, files) in [
        (("CONFIGURATION.hbase.hstore.defaultengine.compactionpolicy.class", fifo), 13, 13),
        (("CONFIGURATION.hbase.hstore.compaction.min", "4"), 4, 1),
    ] {
        let world = World::new().await;
        world.run(create("t", &[PLAIN[0], ("TTL", "100000"), setting], &[])).await.unwrap();
        assert_eq!(flush_large_files(&world, flushes).await, files);
    }
}

#[tokio::test(start_paused = true)]
async fn a_split_rewrites_a_large_file_only_for_a_region_that_sees_little_of_it() {
    let world = World::with(0, |config| config.memory_bytes = 256 << 20).await;
    world.run(create("t", &[PLAIN[0], ("BLOCKSIZE", "1024")], &[])).await.unwrap();
    let rows = (0..20_000).map(|row| Mutation::new(format!("{row:05}")).put("f", "q", vec![1; 1000]));
    let mut writer = world.table("t").writer();
    for row in rows {
        writer.write(row, ()).await.unwrap();
    }
    writer.flush().await.unwrap();
    flush(&world).await;
    world.run(AdminCommand::Split { table: name("t"), region: None, key: Some("02000".into()) }).await.unwrap();
    pass(30).await;
    let mut megabytes: Vec<_> = world.loads().await.iter().map(|load| load.file_bytes / 1_000_000).collect();
    megabytes.sort_unstable();
    assert_eq!(megabytes, [2, 19]);
    assert_eq!(world.file_bytes().await / 1_000_000, 23);
}
