//! Where the programs under test, and the tools around them, are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The root of the repository.
pub fn repository() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}

/// The `staffa` program of the profile that the running test or benchmark was built with, or that in `PROGRAMS`.
pub fn staffa_binary() -> Result<PathBuf> {
    let running = env::current_exe()?;
    let profile = running.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).context("no target folder")?;
    let binary = env::var_os("PROGRAMS").map_or(profile.into(), PathBuf::from).join("staffa");
    ensure!(binary.is_file(), "{} is missing: build it with `cargo build`, or use `make test`", binary.display());
    Ok(binary)
}

/// The last release's tree, with its programs in `target/release`. The first call builds them.
pub fn released_tree() -> Result<PathBuf> {
    let built = Command::new(repository().join("scripts/build-release")).stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "the last release cannot be built");
    Ok(String::from_utf8(built.stdout)?.trim_end().into())
}

/// A tool from `.tools/bin`, or else from `PATH`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [repository().join(".tools/bin")].into_iter().chain(env::split_paths(&path));
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    found.with_context(|| format!("{name} is in neither .tools/bin nor PATH: run `make tools`"))
}
