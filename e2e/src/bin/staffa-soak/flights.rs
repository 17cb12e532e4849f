//! Every flight that left New York in 2013: imported, crashed and counted.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use staffa_e2e::{Server, repository};

use crate::timed;

const KEY: &str = "carrier,flight,origin,time_hour";
const DESTINATION: &str = "SFO";

pub async fn run(file: Option<PathBuf>) -> Result<()> {
    let file = match file {
        Some(file) => file,
        None => {
            let mut fetch = Command::new(repository().join("scripts/fetch-flights"));
            staffa_e2e::run(&mut fetch, "").await?.success()?.trim().into()
        }
    };
    let (all, to_destination) = count_in(&file).with_context(|| format!("reading {}", file.display()))?;

    let mut server = Server::start().await?;
    let import = async { server.import("flights", &file, &["--family", "f", "--key", KEY]).await?.success() };
    print!("    {}", timed("import", import).await?);
    server.kill().await?;
    timed("restart after a kill -9", server.restart()).await?;

    let filter = format!("SingleColumnValueFilter('f', 'dest', =, 'binary:{DESTINATION}')");
    let counts =
        [("count 'flights'".into(), all), (format!("count 'flights', FILTER => \"{filter}\""), to_destination)];
    for (command, expected) in counts {
        let answer = timed(&command, async { server.shell(&command).await?.success() }).await?;
        let expected = format!("{expected} row(s)");
        ensure!(answer.lines().any(|line| line == expected), "the file has {expected}, but the shell said:\n{answer}");
        println!("    {expected}, as in the file");
    }
    server.discard();
    Ok(())
}

/// All the flights, and those to the destination.
fn count_in(file: &Path) -> Result<(u64, u64)> {
    let mut reader = csv::Reader::from_path(file)?;
    let column = reader.headers()?.iter().position(|name| name == "dest").context("there is no column 'dest'")?;
    reader.records().try_fold((0, 0), |(all, to_destination), flight| {
        Ok((all + 1, to_destination + u64::from(flight?.get(column) == Some(DESTINATION))))
    })
}
