//! Writes a table as CSV, TSV, JSON Lines or Parquet: `staffa export`.

mod args;
mod cells;
mod parquet;
mod reader;
mod records;
mod source;
mod text;
mod wide;

use std::io::{self, Write};
use std::process::ExitCode;

use staffa_files::cells::Layout;
use staffa_files::{Compression, Format, Location, Sink, counted, unusable};
use staffa_model::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

pub use self::args::Args;
use self::reader::Reading;
use self::source::Source;

/// Runs the export, and reports on standard error, since standard output may be the file.
pub async fn run(args: Args) -> ExitCode {
    staffa_files::run_blocking(async move || {
        let cannot =
            |error: Error| error.context(format_args!("cannot export {} to {}", args.table, args.file.display()));
        let place = Location::parse(&args.file, args.instance_credentials).map_err(cannot)?;
        let format = format_of(&args, &place).map_err(cannot)?;
        let source = Source::open(&args).await.map_err(cannot)?;
        // Ending by an error removes the unfinished file. A pipe has none, and a write to it may block for ever.
        let (is_pipe, work) = (place.is_pipe(), export(&args, &source, format, place));
        let result = if is_pipe { work.await } else { unless_stopped(work).await };
        source.close().await;
        let _ = writeln!(io::stderr(), "{}", result.map_err(cannot)?);
        Ok(ExitCode::SUCCESS)
    })
    .await
}

async fn unless_stopped<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt()).map_err(unusable)?, signal(SignalKind::terminate()).map_err(unusable)?);
    tokio::select! {
        biased;
        _ = interrupt.recv() => Err(Error::invalid("interrupted")),
        _ = terminate.recv() => Err(Error::invalid("terminated")),
        result = work => result,
    }
}

fn format_of(args: &Args, place: &Location) -> Result<Format> {
    let format = args.format.or(Format::of(&args.file)).or(matches!(place, Location::Stream).then_some(Format::Csv));
    if format == Some(Format::Parquet) && Compression::of(&args.file).is_some() {
        return Err(Error::invalid("Parquet is compressed within, so end its name with .parquet"));
    }
    format.ok_or_else(|| Error::invalid("end its name with .csv, .tsv, .jsonl or .parquet, or give --format"))
}

/// Returns what to tell the user.
async fn export(args: &Args, source: &Source, format: Format, place: Location) -> Result<String> {
    let (started, Source { table, schema, regions, .. }) = (Instant::now(), source);
    let reading = Reading::new(table.clone(), args.scan(schema)?, regions, args.parallel.into());

    let sink = Sink::create(place, Compression::of(&args.file)).map_err(unusable)?;
    let (what, notes) = if args.cells {
        let layout = Layout::of(schema, regions.iter().skip(1).map(|region| &region.start));
        cells::write(&reading, schema, &layout, format, sink)
            .await
            .map(|(cells, notes)| (counted(cells, "cell"), notes))?
    } else {
        wide::write(&reading, schema, args, format, sink).await.map(|(rows, notes)| (counted(rows, "row"), notes))?
    };
    let notes: String = args.notes_on_times().chain(notes).map(|note| format!("Note: {note}\n")).collect();
    Ok(format!("{notes}Exported {what} of {} in {:.1} s", args.table, started.elapsed().as_secs_f64()))
}
