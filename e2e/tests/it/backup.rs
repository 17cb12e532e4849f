//! `staffa backup`, between real servers on directories and on MinIO.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use staffa_client::{AdminCommand, Row, Scan};
use staffa_e2e::{Minio, Output, Server, repository, rows, run, staffa};

use crate::changes::moment;
use crate::standalone::assert_says;

/// `staffa backup ACTION URL FLAGS...` on a server's database.
async fn backup(server: &Server, words: &[&str], variables: &[(String, String)]) -> Result<Output> {
    let mut command = staffa()?;
    command.arg("backup").args(words).args(["--connect", server.address(), "--data"]).arg(server.data_dir());
    run(command.envs(variables.iter().cloned()), "").await
}

async fn list(url: &str) -> Result<Vec<String>> {
    let printed = run(staffa()?.args(["backup", "list", url]), "").await?.success()?;
    Ok(printed.lines().map(|line| line.split('\t').next().unwrap_or_default().into()).collect())
}

/// The table `shop:t`, whose regions share files, and the empty `t`.
async fn fill(server: &Server) -> Result<()> {
    server.shell("create_namespace 'shop', {'owner' => 'sales'}; create 't', 'f'").await?.success()?;
    let table = server.create_table("shop:t").await?;
    server.shell("alter 'shop:t', COMPACTION_ENABLED => false").await?.success()?;
    for numbers in [0..9500, 9500..10_000] {
        rows::load(&table, numbers).await?;
        server.client().await?.admin().execute(AdminCommand::Flush { table: table.name().clone() }).await?;
    }
    server.shell("split 'shop:t', '8'; put 'shop:t', 'unflushed', 'f:q', 'v'").await?.success().map(drop)
}

async fn cells(server: &Server, table: &str) -> Result<Vec<Row>> {
    Ok(server.client().await?.table(table.parse()?).scan(Scan::all()).collect().await?)
}

/// The largest first.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        below.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.metadata().map_or(0, |found| found.len())));
    files
}

fn flip_a_bit(file: &Path) -> Result<()> {
    let mut bytes = fs::read(file)?;
    bytes[100] ^= 1;
    Ok(fs::write(file, bytes)?)
}

#[tokio::test]
async fn another_database_restores_it_when_the_first_and_its_bucket_are_gone() -> Result<()> {
    let (first_bucket, vault) = tokio::try_join!(Minio::start(), Minio::start())?;
    let (first, url) = (Server::builder().minio(&first_bucket).start().await?, vault.url("backups"));
    fill(&first).await?;
    let own = vault.environment().into_iter().map(|(name, value)| (format!("BACKUP_{name}"), value));
    let variables: Vec<_> = own.chain(first_bucket.environment()).collect();
    assert_says(backup(&first, &["create", &url], &variables).await?.success()?, &["has 2 table(s)"]);
    assert_eq!(first.client().await?.admin().list_snapshots().await?, []);
    let wanted = cells(&first, "shop:t").await?;
    first.discard();
    drop(first_bucket);

    let mut second = Server::start().await?;
    assert_says(backup(&second, &["restore", &url], &variables).await?.success()?, &["table shop:t", "table t"]);
    let again = backup(&second, &["restore", &url], &variables).await?;
    assert_says(again.stderr, &["table shop:t already exists"]);
    backup(&second, &["restore", &url, "--table", "shop:t", "--as", "twin"], &variables).await?.success()?;
    second.restart().await?;
    assert!(cells(&second, "shop:t").await? == wanted && cells(&second, "twin").await? == wanted);
    let described =
        second.shell("describe_namespace 'shop'; get_splits 'twin'; major_compact 'twin'; count 'twin'").await?;
    assert_says(described.success()?, &["owner => 'sales'", "splits = 2", "10001 row(s)"]);
    Ok(())
}

#[tokio::test]
async fn damage_stops_a_copy_by_name_and_the_next_attempt_goes_on_from_there() -> Result<()> {
    let (first, second) = tokio::try_join!(Server::start(), Server::start())?;
    fill(&first).await?;
    let folder = first.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    let create = ["create", url, "--name", "b", "--table", "shop:t"];
    let [large, small] = [0, 1].map(|place| files_below(&first.data_dir().join("files"))[place].clone());
    let number = |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();

    flip_a_bit(&large)?;
    let failed = backup(&first, &create, &[]).await?;
    assert_says(failed.stderr, &["backup b is unfinished", &number(&large), "does not match its checksum"]);
    assert_says(backup(&second, &["restore", url, "--name", "b"], &[]).await?.stderr, &["is unfinished"]);
    flip_a_bit(&large)?;
    backup(&first, &create, &[]).await?.success()?;

    // As if it had been cut off before its last file.
    let copy = files_below(&folder).into_iter().find(|file| number(file) == number(&small)).context("no copy")?;
    for file in [copy, folder.join("b/tables/0/image"), folder.join("b/done")] {
        fs::remove_file(file)?;
    }
    let resumed = backup(&first, &create, &[]).await?.success()?;
    assert!(resumed.contains("MiB, of which ") && resumed.contains("KiB was copied now"), "{resumed}");

    let copy = files_below(&folder).remove(0);
    flip_a_bit(&copy)?;
    assert_says(
        backup(&second, &["restore", url], &[]).await?.stderr,
        &["cannot restore table shop:t", &number(&copy)],
    );
    assert_eq!(second.client().await?.admin().list_tables(None).await?, []);
    flip_a_bit(&copy)?;
    backup(&second, &["restore", url], &[]).await?.success()?;
    assert!(cells(&second, "shop:t").await? == cells(&first, "shop:t").await?);
    assert_eq!(second.client().await?.admin().list_snapshots().await?, []);
    Ok(())
}

#[tokio::test]
async fn only_this_clusters_old_backups_of_the_same_tables_are_removed() -> Result<()> {
    let (ours, theirs) = tokio::try_join!(Server::start(), Server::start())?;
    let folder = ours.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    ours.shell("create 't', 'f'; put 't', 'r', 'f:q', 'v'; snapshot 't', 'mine'").await?.success()?;
    backup(&theirs, &["create", url, "--name", "theirs"], &[]).await?.success()?;
    fs::create_dir(folder.join("photos"))?;
    fs::write(folder.join("photos/cat"), "")?;
    fs::write(folder.join("notes"), "")?;
    backup(&ours, &["create", url, "--snapshot", "mine"], &[]).await?.success()?;
    for name in ["one", "two", "three"] {
        backup(&ours, &["create", url, "--name", name, "--keep", "2"], &[]).await?.success()?;
    }
    assert_eq!(list(url).await?, ["mine", "theirs", "two", "three"], "a snapshot's copy has the snapshot's age");
    ours.shell("delete_snapshot 'mine'; snapshot 't', 'mine'").await?.success()?;
    assert_says(ours.shell("list_snapshots").await?.success()?, &[" mine t (20", "1 row(s)"]);

    let data = ours.data_dir().display().to_string();
    for (words, cause) in [
        (["create", url, "--name", "photos"], "is in use"),
        (["create", url, "--name", "theirs"], "has another backup called theirs"),
        (["create", url, "--snapshot", "mine"], "has another backup called mine"),
        (["create", &data, "--name", "b"], "holds a database"),
        (["create", &format!("{data}/wal/new"), "--name", "b"], "holds a database"),
        (["create", url, "--table", "absent"], "table absent does not exist"),
    ] {
        assert_says(backup(&ours, &words, &[]).await?.stderr, &[cause]);
    }
    let mixed_up =
        run(staffa()?.args(["backup", "create", url, "--connect", theirs.address(), "--data", &data]), "").await?;
    assert_says(mixed_up.stderr, &["does not keep its data in"]);
    run(staffa()?.args(["backup", "delete", url, "two"]), "").await?.success()?;
    assert_eq!(list(url).await?, ["mine", "theirs", "three"]);
    backup(&ours, &["create", url, "--name", "two", "--table", "t", "--keep", "1"], &[]).await?.success()?;
    assert_eq!(list(url).await?, ["mine", "theirs", "three", "two"]);
    Ok(())
}

#[tokio::test]
async fn backups_of_one_second_each_get_a_name() -> Result<()> {
    let server = Server::start().await?;
    let folder = server.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    for _ in 0..4 {
        backup(&server, &["create", url], &[]).await?.success()?;
    }
    assert_eq!(list(url).await?.len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_restore_with_no_name_never_takes_a_part_for_the_whole_or_guesses_the_cluster() -> Result<()> {
    let (old, new) = tokio::try_join!(Server::start(), Server::start())?;
    let folder = old.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    old.shell("create 'a', 'f'; create 'b', 'f'").await?.success()?;
    backup(&old, &["create", url, "--name", "whole"], &[]).await?.success()?;
    backup(&old, &["create", url, "--name", "part", "--table", "a"], &[]).await?.success()?;
    backup(&new, &["create", url, "--name", "empty"], &[]).await?.success()?;
    let restored = backup(&new, &["restore", url], &[]).await?.success()?;
    assert_says(restored, &["only some tables: part", "table a from backup whole", "table b from backup whole"]);
    let one = backup(&new, &["restore", url, "--table", "a", "--as", "c"], &[]).await?.success()?;
    assert_says(one, &["table c from backup part"]);

    backup(&new, &["create", url, "--name", "other"], &[]).await?.success()?;
    assert_says(backup(&new, &["restore", url], &[]).await?.stderr, &["several clusters", "\nother\t", "\nwhole\t"]);
    assert_says(backup(&new, &["restore", url, "--name", "empty"], &[]).await?.stderr, &["has no table"]);
    Ok(())
}

#[tokio::test]
async fn a_table_that_is_dropped_before_its_snapshot_holds_no_backup_up() -> Result<()> {
    let server = Server::start().await?;
    let folder = server.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    server.shell("create 'a', 'f'; create 'b', 'f'").await?.success()?;
    backup(&server, &["create", url, "--name", "whole"], &[]).await?.success()?;
    // As if only the plan had been written.
    fs::remove_file(folder.join("whole/done"))?;
    fs::remove_dir_all(folder.join("whole/tables"))?;
    server.shell("disable 'b'; drop 'b'").await?.success()?;
    let resumed = backup(&server, &["create", url, "--name", "whole"], &[]).await?.success()?;
    assert_says(resumed, &["Table b has been dropped", "has 1 table(s)"]);
    assert_eq!(server.client().await?.admin().list_snapshots().await?, []);
    assert_says(backup(&server, &["restore", url, "--as", "c"], &[]).await?.success()?, &["table c"]);
    Ok(())
}

#[tokio::test]
async fn a_backup_copies_only_what_is_new_and_keep_deletes_only_what_no_kept_one_needs() -> Result<()> {
    let (first, second) = tokio::try_join!(Server::start(), Server::start())?;
    let folder = first.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    let stored = || files_below(&folder).iter().map(|file| file.metadata().map_or(0, |it| it.len())).sum::<u64>();
    let create = async |name| backup(&first, &["create", url, "--name", name, "--keep", "2"], &[]).await?.success();
    let table = first.create_table("t").await?;
    rows::load(&table, 0..10_000).await?;
    create("one").await?;
    let whole = stored();
    for name in ["two", "three"] {
        let before = stored();
        rows::load(&table, 0..100).await?;
        create(name).await?;
        assert!((1..whole / 20).contains(&(stored() - before)), "{whole}, then {before}, then {}", stored());
    }
    let wanted = cells(&first, "t").await?;
    first.shell("truncate 't'").await?.success()?;
    create("four").await?;
    assert_eq!(list(url).await?, ["three", "four"]);
    backup(&second, &["restore", url, "--name", "three"], &[]).await?.success()?;
    assert!(cells(&second, "t").await? == wanted);
    create("five").await?;
    assert!(stored() < 10_000, "{:?}", files_below(&folder));
    Ok(())
}

#[tokio::test]
async fn a_backup_alone_restores_a_time_within_its_history_with_the_grants_and_quotas() -> Result<()> {
    let secret = [("STAFFA_CLUSTER_SECRET".to_owned(), "for-grants-and-quotas".to_owned())];
    let start = || Server::builder().env(&secret[0].0, &secret[0].1).start();
    let (first, second) = tokio::try_join!(start(), start())?;
    let shell = async |server: &Server, script: &str| {
        run(server.command("shell")?.arg("-n").envs(secret.clone()), script).await?.success()
    };
    let folder = second.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    let quota = "set_quota TYPE => THROTTLE, TABLE => 't', LIMIT => '99999req/sec'";
    shell(&first, &format!("create 't', 'f', HISTORY => 3600; grant 'ada', 'R', 't', 'f'; grant 'root', 'A'; {quota}"))
        .await?;
    rows::load(&first.client().await?.table("t".parse()?), 0..1000).await?;
    let (wanted, time) = (cells(&first, "t").await?, moment().await?);
    shell(&first, "truncate 't'; put 't', 'later', 'f:q', 'v'").await?;
    backup(&first, &["create", url], &secret).await?.success()?;
    first.discard();

    let too_early = backup(&second, &["restore", url, "--at", "2020-01-01"], &secret).await?;
    assert_says(too_early.stderr, &["outside the history of table t, which begins at"]);
    let restored = backup(&second, &["restore", url, "--at", &time, "--as", "then"], &secret).await?.success()?;
    assert_says(restored, &["1 grant and 1 quota"]);
    assert!(cells(&second, "then").await? == wanted);
    assert_says(backup(&second, &["restore", url], &secret).await?.success()?, &["2 grants and 1 quota"]);
    assert_says(shell(&second, "count 't'; user_permission 'then'; list_quotas").await?, &["1 row(s)", "ada", "then"]);
    Ok(())
}

/// Release 0.1.0 wrote the sample, which has its files in its own folder.
#[tokio::test]
async fn a_backup_of_format_version_1_restores_beside_newer_ones_and_can_be_deleted() -> Result<()> {
    let server = Server::start().await?;
    let folder = server.scratch_dir().join("backups");
    let url = folder.to_str().context("the path is not text")?;
    let sample = repository().join("e2e/tests/backups/v1");
    run(std::process::Command::new("cp").arg("-R").arg(sample).arg(&folder), "").await?.success()?;
    backup(&server, &["restore", url], &[]).await?.success()?;
    backup(&server, &["create", url, "--name", "newer"], &[]).await?.success()?;
    run(staffa()?.args(["backup", "delete", url, "released"]), "").await?.success()?;
    assert!(files_below(&folder.join("released")).is_empty());
    backup(&server, &["restore", url, "--as", "again"], &[]).await?.success()?;
    let wanted = "[a [f:q@2=new, f:q@1=old], z [f:q@3=last]]";
    for table in ["shop:t", "again"] {
        let mut scan = Scan::all();
        scan.select.versions = 2;
        assert_eq!(format!("{:?}", server.client().await?.table(table.parse()?).scan(scan).collect().await?), wanted);
    }
    Ok(())
}
