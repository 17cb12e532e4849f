//! One import, from opening the file to the last write.

use std::io;

use staffa_client::AdminClient;
use staffa_files::{Format, Location, Progress, Source, unusable};
use staffa_model::{Error, ErrorKind, Printable, Result};

use crate::Args;
use crate::lines::{self, Line, Lines};
use crate::report::Report;
use crate::shared_keys::Keys;
use crate::sink::Sink;
use crate::table::{Survey, Wanted, region_count};

/// Returns how many lines were refused. It blocks on the file, so it needs a thread of its own.
pub async fn load(args: &Args) -> Result<u64> {
    let in_file = |error: Error| in_file(args, error);
    let place = Location::parse(&args.file, args.instance_credentials).map_err(in_file)?;
    let mut source = Source::open(place).map_err(unusable).map_err(in_file)?;
    let client = args.credentials.connect(&args.connect).await?;
    let (admin, regions) = (client.admin(), region_count(args, source.length()));
    let exists = table_exists(&admin, args).await?;

    let has_own_regions = args.regions.is_none() && (args.cells || args.salt.is_some());
    let lacks_families = args.format() == Some(Format::Jsonl) && args.family.is_none() && !args.cells;
    let needs_survey = !exists && (lacks_families || (regions > 1 && !has_own_regions));
    if source.length().is_none() && (needs_survey || args.format() == Some(Format::Parquet)) {
        source.file().map_err(unusable).map_err(in_file)?;
    }
    let survey = needs_survey.then(|| Survey::of(&mut source, args)).transpose().map_err(in_file)?;

    let (progress, length) = (Progress::towards(source.length()), source.length());
    // The header comes first, so that a file that cannot be read leaves no table behind.
    let mut lines = lines::open(&mut source, args, &progress).map_err(in_file)?;
    let wanted = Wanted::by(&*lines, survey.as_ref().map(|survey| (survey, regions)), args)?;
    let mut report = Report::new(progress, args.cells);
    lines.notes().iter().for_each(|note| report.note(note));
    let (last_step, mut notes) = wanted.ensure(&admin, exists).await?;
    notes.extend((exists && args.regions.is_some()).then(|| "--regions has no effect, since the table exists".into()));
    notes.iter().for_each(|note| report.note(note));

    let mut keys = Keys::new();
    // The order of an export's cells and markers can matter.
    let schema = Some(admin.describe_table(&args.table).await?.schema).filter(|_| !args.cells);
    let sink = Sink::new(&client, &args.table, schema);
    let ending = write(&mut *lines, length, sink, args, &mut keys, &mut report).await?;
    let refused = report.finish(&args.table, &keys.finish().map_err(no_scratch_space)?);
    ending.map_err(in_file)?;
    if let Some(command) = last_step {
        admin.execute(command).await?;
    }
    Ok(refused)
}

fn in_file(args: &Args, error: Error) -> Error {
    match args.file.as_os_str() == "-" {
        true => error.context("cannot import standard input"),
        false => error.context(format_args!("cannot import {}", args.file.display())),
    }
}

async fn table_exists(admin: &AdminClient, args: &Args) -> Result<bool> {
    match admin.describe_table(&args.table).await {
        Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(false),
        described => described.map(|_| true),
    }
}

/// The inner result says whether the file was read to its end. Even if it broke off, the lines before are stored.
async fn write(
    lines: &mut dyn Lines,
    file_bytes: Option<u64>,
    mut sink: Sink,
    args: &Args,
    keys: &mut Keys,
    report: &mut Report,
) -> Result<Result<()>> {
    let mut last = None;
    let ending = loop {
        let Line { span, row } = match lines.next() {
            Ok(Some(line)) => line,
            ended => break ended.map(drop),
        };
        report.count_record(span, || Some((lines.share_read()? * file_bytes? as f64) as u64));
        let mut row = match row {
            Ok(row) => row,
            Err(reason) => {
                report.refuse(span, &reason);
                continue;
            }
        };
        if !args.cells {
            last = Some((span.first, row.row.clone()));
            keys.add(&row.row, span.first).map_err(no_scratch_space)?;
            report.note_span(span);
        }
        row.row = args.salted(row.row);
        sink.write(row, span, report).await?;
    };
    sink.flush(report).await?;
    if let Some((line, key)) = last.filter(|(_, key)| looks_like_totals(key)) {
        let key = Printable(&args.salted(key)).to_string();
        report.note(&format!("line {line} is stored as the row '{key}'; delete it if it holds totals"));
    }
    Ok(ending)
}

/// Spreadsheets end with such a line, but it could as well be data.
fn looks_like_totals(key: &[u8]) -> bool {
    [&b"total"[..], b"totals", b"grand total", b"sum"].iter().any(|word| key.eq_ignore_ascii_case(word))
}

fn no_scratch_space(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    ErrorKind::Unavailable.error(format!("cannot keep the list of keys in {} (set TMPDIR): {error}", folder.display()))
}
