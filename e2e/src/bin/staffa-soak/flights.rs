//! Every flight that left New York in 2013: imported, crashed, counted, and taken through Parquet.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use staffa_client::Scan;
use staffa_e2e::{Server, duckdb, repository};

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
    keeps_every_cell(&server).await?;
    agrees_in_duckdb(&server, &file).await?;
    server.discard();
    Ok(())
}

async fn keeps_every_cell(server: &Server) -> Result<()> {
    let cells = server.scratch_dir().join("cells.parquet");
    timed("export --cells", async { server.export("flights", &cells, &["--cells"]).await?.success() }).await?;
    print!(
        "    {}",
        timed("import --cells", async { server.import("copy", &cells, &["--cells"]).await?.success() }).await?
    );
    let (client, scan) = (server.client().await?, Scan::all().versions(u32::MAX));
    let (mut original, mut copy) =
        (client.table("flights".parse()?).scan(scan.clone()), client.table("copy".parse()?).scan(scan));
    let mut compared = 0;
    while let Some(row) = original.next().await? {
        ensure!(copy.next().await?.as_ref() == Some(&row), "the copy differs at {row:?}");
        compared += row.len();
    }
    ensure!(copy.next().await?.is_none(), "the copy has more rows");
    println!("    all {compared} cells are unchanged, with their timestamps");
    Ok(())
}

async fn agrees_in_duckdb(server: &Server, original: &Path) -> Result<()> {
    let exported = server.scratch_dir().join("flights.parquet");
    timed("export", async { server.export("flights", &exported, &[]).await?.success() }).await?;
    let count = async |file: &Path| {
        duckdb(&format!("select dest, count(*) from '{}' group by 1 order by 1", file.display())).await
    };
    let (wanted, found) = (count(original).await?, count(&exported).await?);
    ensure!(wanted == found && wanted.contains(DESTINATION), "DuckDB counts\n{found}\nand not\n{wanted}");
    println!("    DuckDB's counts for {} destinations are those of the file", wanted.lines().count());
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
