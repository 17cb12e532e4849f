//! The tests' Python, and what runs in it.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::isolated_command;
use crate::{repository, run};

/// With the packages that `make tools` installs.
pub fn python() -> Result<Command> {
    let interpreter = repository().join(".tools/venv/bin/python");
    ensure!(interpreter.is_file(), "{} is missing: run `make tools`", interpreter.display());
    let mut command = isolated_command(interpreter);
    command.arg("-B");
    Ok(command)
}

/// A line for each row of the answer, as Python prints it.
pub async fn duckdb(sql: &str) -> Result<String> {
    let program = "import duckdb, sys\n\
                   database = duckdb.connect(config={'autoinstall_known_extensions': False})\n\
                   for row in database.execute(sys.stdin.read()).fetchall(): print(row)";
    run(python()?.args(["-c", program]), sql).await?.success()
}
