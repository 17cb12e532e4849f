//! Programs on HBase's stock Java client, as `scripts/tools-clients` has compiled them.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::isolated_command;
use crate::{repository, tool};

/// `line` is a release's first two numbers.
pub fn java(line: &str, class: &str) -> Result<Command> {
    let folder = repository().join(".tools/clients").join(line);
    ensure!(folder.is_dir(), "{} is missing: run `scripts/tools-clients all`", folder.display());
    let mut command = isolated_command(tool("java")?);
    // These programs are short, and start sooner so.
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]);
    for package in ["java.nio", "sun.nio.ch", "jdk.internal.misc"] {
        command.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
    }
    command.arg("-cp").arg(format!("{0}/classes:{0}/*", folder.display())).arg(class);
    Ok(command)
}
