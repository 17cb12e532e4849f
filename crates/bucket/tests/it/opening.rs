//! Opening a directory or an S3 address. Nothing here sends a request.

use std::error::Error;
use std::fs;

use staffa_bucket::{Bucket, Options, Path};
use staffa_env::{Env, SimulatedClock};
use tempfile::TempDir;

async fn open(url: &str, variables: &[(&str, &str)]) -> staffa_model::Result<Bucket> {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let options = Options { variables, instance_credentials: false };
    Bucket::open(url, &options, Env::seeded(SimulatedClock::starting_at(0), 0)).await
}

#[tokio::test]
async fn a_directory_has_one_owner_and_outlasts_it() -> Result<(), Box<dyn Error>> {
    let folder = TempDir::new()?;
    let root = folder.path().join("new/data");
    let url = root.to_string_lossy();
    let bucket = open(&url, &[]).await?;
    assert!(bucket.is_exclusive());
    bucket.put(&"a/b".into(), "kept".into()).await?;
    assert!(open(&url, &[]).await.unwrap_err().message().contains("in use by another Staffa server"));
    drop(bucket);

    let half_written = root.join(".staffa-staging/0");
    fs::write(&half_written, "left by a crash")?;
    let bucket = open(&url, &[]).await?;
    assert!(!half_written.exists());
    assert_eq!(bucket.list_children(&Path::default()).await?, ["a"]);
    assert_eq!(bucket.get(&"a/b".into()).await?, "kept");
    assert!(open(&format!("{url}/a/b"), &[]).await.unwrap_err().message().contains("is not a directory"));
    Ok(())
}

#[tokio::test]
async fn a_bad_address_or_variable_is_named() -> staffa_model::Result<()> {
    let good = [
        ("AWS_ENDPOINT", "http://127.0.0.1:1"),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    assert!(!open("s3://bucket/prefix", &good).await?.is_exclusive());
    let cases: [(_, &[_], _); _] = [
        ("gs://bucket", &[], "neither a directory nor s3://"),
        ("", &[], "neither a directory nor s3://"),
        ("s3:///prefix", &[], "a bucket's name"),
        ("s3://bucket", &[("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")], "no credentials"),
        ("s3://bucket", &[("AWS_ACCESS_KEY_ID", "key\n")], "AWS_ACCESS_KEY_ID holds a line break"),
        ("s3://bucket", &[("AWS_ALLOW_HTTP", "")], "AWS_ALLOW_HTTP=true"),
        ("s3://bucket", &[("AWS_ENDPOINT", "127.0.0.1:1")], "AWS_ENDPOINT is"),
        ("s3://bucket", &[("AWS_REGION", "us east")], "AWS_REGION is"),
    ];
    for (url, changes, cause) in cases {
        let error = open(url, &[&good, changes].concat()).await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    Ok(())
}
