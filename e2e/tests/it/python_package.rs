//! The Python package's own tests, on the package as `make tools` has built it.

use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_e2e::{python, repository, run_within, staffa_binary};

#[tokio::test]
async fn its_tests_pass() -> Result<()> {
    let mut pytest = python()?;
    pytest.args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"]).arg(repository().join("clients/python/tests"));
    pytest.env("PYTHONPATH", repository().join(".tools/python")).env("STAFFA_PROGRAM", staffa_binary()?);
    let output = run_within(Duration::from_secs(600), &mut pytest, "").await?;
    ensure!(output.status.success(), "{}{}", output.stdout, output.stderr);
    Ok(())
}
