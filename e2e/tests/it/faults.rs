//! Crashes, outages, full disks and damage.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::http::header;
use staffa_client::{AdminCommand, ErrorKind, Get, Mutation, Scan, Table};
use staffa_e2e::{Minio, Server, Signal, crash_rounds};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::standalone::{assert_says, refusal};

/// How long a write that cannot succeed is given.
const BRIEF: Duration = Duration::from_secs(4);
const PATIENT: Duration = Duration::from_secs(120);

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_on_a_directory_loses_nothing() -> Result<()> {
    crash_rounds(Server::builder(), 4).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_on_minio_loses_nothing() -> Result<()> {
    let minio = Minio::start().await?;
    crash_rounds(Server::builder().minio(&minio), 2).await.map(drop)
}

#[tokio::test]
async fn writes_fail_while_the_bucket_is_away_and_resume_when_it_returns() -> Result<()> {
    let mut minio = Minio::start().await?;
    let mut server = Server::builder().minio(&minio).args(["--lease", "2s"]).start().await?;
    put(&server.create_table("t").await?, "before").await?;
    minio.stop();
    assert_writes_fail(&server, "bucket").await?;
    minio.restart().await?;
    assert_service_resumes(&mut server, true).await
}

#[tokio::test]
async fn writes_fail_while_the_directory_takes_none_and_resume_when_it_does() -> Result<()> {
    let mut server = Server::start().await?;
    put(&server.create_table("t").await?, "before").await?;
    // Every object is first written here. Permissions would not stop a test that runs as root.
    let (staging, aside) = (server.data_dir().join(".staffa-staging"), server.scratch_dir().join("aside"));
    fs::rename(&staging, &aside)?;
    assert_writes_fail(&server, &server.data_dir().display().to_string()).await?;
    fs::rename(&aside, &staging)?;
    assert_service_resumes(&mut server, true).await
}

#[tokio::test]
#[ignore = "mounts a small disk, which needs Linux's user namespaces; .ci/run runs it"]
async fn writes_fail_on_a_full_disk_and_resume_when_there_is_room() -> Result<()> {
    let disk = TempDir::new()?;
    let mount = r#"mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@""#;
    let launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, &disk.path().to_string_lossy()];
    let mut server = Server::builder().launcher(launcher).data(disk.path().join("data")).start().await?;
    put(&server.create_table("t").await?, "before").await?;

    // Only the server's own view of the file system has the disk.
    let ballast = format!("/proc/{}/root{}/ballast", server.process()?.pid(), disk.path().display());
    assert_eq!(fs::write(&ballast, vec![1; 8 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    assert_writes_fail(&server, "No space left on device").await?;
    fs::remove_file(&ballast)?;
    assert_service_resumes(&mut server, false).await
}

#[tokio::test]
async fn a_server_whose_prefix_another_has_taken_exits() -> Result<()> {
    let minio = Minio::start().await?;
    let builder = Server::builder().minio(&minio).args(["--lease", "1s"]);
    let mut first = builder.clone().start().await?;
    let table = first.create_table("t").await?;
    put(&table, "first").await?;

    // Paused, it is as good as dead to the second.
    first.process()?.signal(Signal::STOP)?;
    let second = builder.start().await?;
    first.process()?.signal(Signal::CONT)?;
    assert_eq!(first.process()?.wait().await?.code(), Some(1));
    assert_says(first.log()?, &["ERROR: the "]);
    assert!(!second.client().await?.table(table.name().clone()).get(Get::new("first")).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_damaged_or_missing_store_file_is_named_and_never_read_as_no_data() -> Result<()> {
    for harm in [flip_first_bytes, remove] {
        let mut server = Server::start().await?;
        let table = server.create_table("t").await?;
        let files = server.data_dir().join("files");
        let of_meta = files_below(&files)?;
        put(&table, "row").await?;
        server.client().await?.admin().execute(AdminCommand::Flush { table: table.name().clone() }).await?;
        server.kill().await?;
        let flushed = files_since(&files, &of_meta)?;
        flushed.iter().try_for_each(|file| harm(file))?;
        assert_named_after_restart(&mut server, &flushed).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_damaged_log_object_is_named_and_never_read_as_no_data() -> Result<()> {
    let mut server = Server::start().await?;
    let table = server.create_table("t").await?;
    let logs = server.data_dir().join("wal");
    let earlier = files_below(&logs)?;
    put(&table, "row").await?;
    let slots = files_since(&logs, &earlier)?;
    put(&table, "later").await?;
    server.kill().await?;
    slots.iter().try_for_each(|slot| flip_first_bytes(slot))?;
    assert_named_after_restart(&mut server, &slots).await
}

#[tokio::test]
async fn a_store_without_conditional_writes_is_refused() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    let accepts_every_write = axum::Router::new().fallback([(header::ETAG, "\"1\"")]);
    tokio::spawn(axum::serve(listener, accepts_every_write).into_future());
    let builder =
        Server::builder().data("s3://bucket/prefix").env("AWS_ENDPOINT", endpoint).env("AWS_ALLOW_HTTP", "true");
    let builder = builder.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret");
    assert_says(refusal(builder).await, &["s3://bucket/prefix", "does not honour conditional writes"]);
    Ok(())
}

#[tokio::test]
async fn a_bucket_that_cannot_be_used_is_named_at_start() -> Result<()> {
    let mut minio = Minio::start().await?;
    let builder = Server::builder().minio(&minio);
    assert_says(refusal(builder.clone().data("s3://absent/data")).await, &["NoSuchBucket"]);
    assert_says(refusal(builder.clone().env("AWS_SECRET_ACCESS_KEY", "wrong")).await, &["SignatureDoesNotMatch"]);
    minio.stop();
    assert_says(refusal(builder).await, &[minio.address(), "Connection refused"]);
    Ok(())
}

async fn put(table: &Table, row: &'static str) -> staffa_client::Result<()> {
    table.mutate(Mutation::new(row).put("f", "q", row)).await.map(drop)
}

async fn table_of(server: &Server, timeout: Duration) -> Result<Table> {
    Ok(server.client().await?.with_timeout(timeout).table("t".parse()?))
}

async fn assert_writes_fail(server: &Server, cause: &str) -> Result<()> {
    let error = put(&table_of(server, BRIEF).await?, "during").await.expect_err("the write succeeded");
    assert!(matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::DeadlineExceeded), "{error:?}");
    assert_says(error, &[cause]);
    assert_says(readiness(server, 503).await?, &[cause]);
    assert_eq!(server.http_get("/healthz").await?.0, 200);
    Ok(())
}

/// With `then_crash`, the writes must also outlast a `kill -9`.
async fn assert_service_resumes(server: &mut Server, then_crash: bool) -> Result<()> {
    put(&table_of(server, PATIENT).await?, "after").await?;
    readiness(server, 200).await?;
    if then_crash {
        server.kill().await?;
        server.restart().await?;
    }
    let table = table_of(server, PATIENT).await?;
    for row in ["before", "after"] {
        assert_eq!(table.get(Get::new(row)).await?.value("f", "q"), Some(row.as_bytes()));
    }
    Ok(())
}

/// Waits for `/readyz` to give a status, and returns its text.
async fn readiness(server: &Server, wanted: u16) -> Result<String> {
    let deadline = tokio::time::Instant::now() + PATIENT;
    loop {
        let (status, text) = server.http_get("/readyz").await?;
        if status == wanted {
            return Ok(text);
        }
        ensure!(tokio::time::Instant::now() < deadline, "/readyz still says {status}: {text}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// The server may refuse to start, or start and refuse the reads.
async fn assert_named_after_restart(server: &mut Server, harmed: &[PathBuf]) -> Result<()> {
    let errors = match server.restart().await {
        Err(refusal) => {
            assert_says(&refusal, &["ended before it was ready"]);
            vec![refusal.to_string()]
        }
        Ok(()) => {
            let table = table_of(server, BRIEF).await?;
            let get = table.get(Get::new("row")).await.expect_err("the get succeeded");
            // The manifest knows the count of all rows, but not of one column's.
            let count = table.count(Scan::all().column("f", "q")).await.expect_err("the count succeeded");
            vec![get.to_string(), count.to_string()]
        }
    };
    let objects: Vec<_> =
        harmed.iter().filter_map(|file| file.strip_prefix(server.data_dir()).ok()?.to_str()).collect();
    for error in errors {
        assert!(objects.iter().any(|object| error.contains(object)), "none of {objects:?} is in: {error}");
    }
    Ok(())
}

fn flip_first_bytes(file: &Path) -> Result<()> {
    let mut bytes = fs::read(file)?;
    bytes.iter_mut().take(32).for_each(|byte| *byte = !*byte);
    Ok(fs::write(file, bytes)?)
}

fn remove(file: &Path) -> Result<()> {
    Ok(fs::remove_file(file)?)
}

fn files_below(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(path.exists().then(|| path.into()).into_iter().collect());
    }
    Ok(fs::read_dir(path)?.map(|entry| files_below(&entry?.path())).collect::<Result<Vec<_>>>()?.concat())
}

fn files_since(path: &Path, earlier: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(files_below(path)?.into_iter().filter(|file| !earlier.contains(file)).collect())
}
