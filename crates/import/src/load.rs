//! One import, from opening the files to the last write.

use std::io;

use staffa_client::{AdminClient, Client};
use staffa_files::Progress;
use staffa_model::{Error, ErrorKind, Printable, Result, TableSchema};

use crate::Args;
use crate::input::Input;
use crate::lines::Line;
use crate::report::Report;
use crate::shared_keys::Keys;
use crate::sink::Sink;
use crate::survey::Survey;
use crate::table::{Ready, Wanted, drop_if_empty};

/// Returns how many lines were refused. It blocks on the files, so it needs a thread of its own.
pub async fn load(args: &Args) -> Result<u64> {
    let mut input = Input::list(args)?;
    let client = args.credentials.connect(&args.connect).await?;
    let admin = client.admin();
    let existing = schema_of(&admin, args).await?;
    if let (Some(schema), Some(family)) = (&existing, &args.family) {
        schema.family(family.as_bytes())?;
    }
    let (exists, survey) = (existing.is_some(), Survey::of(&mut input, args)?);

    let names = (0..input.parts()).map(|part| input.name(part)).collect();
    let mut report = Report::new(Progress::towards(input.length()), names, args.cells);
    survey.notes.iter().for_each(|note| report.note(note));
    if exists && args.regions.is_some() {
        report.note("--regions has no effect, since the table exists");
    }
    let wanted = Wanted::by(&survey, input.length(), exists, args)?;
    // An export of an empty table still has its schema to store.
    let is_needed = exists || survey.rows > 0 || args.cells;
    let table = if is_needed { wanted.ensure(&admin, exists, &report).await? } else { Ready::default() };

    let mut keys = Keys::new();
    let ending = write(&mut input, &client, args, &mut keys, &mut report).await?;
    let is_unused = table.is_new && report.has_stored_nothing() && !args.cells;
    if !is_needed || (is_unused && drop_if_empty(&client, &args.table).await?) {
        report.note("nothing was stored, so no table was made");
    }
    let refused = report.finish(&args.table, &keys.finish().map_err(no_scratch_space)?);
    ending?;
    if let Some(command) = table.last_step {
        admin.execute(command).await?;
    }
    Ok(refused)
}

async fn schema_of(admin: &AdminClient, args: &Args) -> Result<Option<TableSchema>> {
    match admin.describe_table(&args.table).await {
        Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(None),
        described => described.map(|table| Some(table.schema)),
    }
}

/// The inner result says whether the files were read to their end. Even if one broke off, the lines before are stored.
async fn write(
    input: &mut Input<'_>,
    client: &Client,
    args: &Args,
    keys: &mut Keys,
    report: &mut Report,
) -> Result<Result<()>> {
    // The order of an export's cells and markers can matter.
    let schema = schema_of(&client.admin(), args).await?.filter(|_| !args.cells);
    let (mut sink, mut ending) = (Sink::new(client, &args.table, schema), Ok(()));
    for part in 0..input.parts() {
        ending = write_part(input, part, &mut sink, args, keys, report).await?;
        if ending.is_err() {
            break;
        }
    }
    sink.flush(report).await.map(|()| ending)
}

async fn write_part(
    input: &mut Input<'_>,
    part: usize,
    sink: &mut Sink,
    args: &Args,
    keys: &mut Keys,
    report: &mut Report,
) -> Result<Result<()>> {
    let mut lines = match input.open(part, report.progress()) {
        Ok(Some(lines)) => lines,
        ended => return Ok(ended.map(drop)),
    };
    let mut last = None;
    let ending = loop {
        let Line { mut span, row } = match lines.next() {
            Ok(Some(line)) => line,
            ended => break ended.map(drop),
        };
        span.part = part;
        report.count_record(span, || Some(input.position(part, lines.share_read()?)));
        let mut row = match row {
            Ok(row) => row,
            Err(reason) => {
                report.refuse(span, &reason);
                continue;
            }
        };
        if !args.cells {
            last = Some((span, row.row.clone()));
            keys.add(&row.row, span.id()).map_err(no_scratch_space)?;
            report.note_span(span);
        }
        row.row = args.salted(row.row);
        sink.write(row, span, report).await?;
    };
    if let Some((span, key)) = last.filter(|(_, key)| looks_like_totals(key)) {
        let (line, key) = (report.line(span), Printable(&args.salted(key)).to_string());
        report.note(&format!("line {line} is stored as the row '{key}'; delete it if it holds totals"));
    }
    Ok(ending.map_err(|error| input.in_part(part, error)))
}

/// Spreadsheets end with such a line, but it could as well be data.
fn looks_like_totals(key: &[u8]) -> bool {
    [&b"total"[..], b"totals", b"grand total", b"sum"].iter().any(|word| key.eq_ignore_ascii_case(word))
}

fn no_scratch_space(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    ErrorKind::Unavailable.error(format!("cannot keep the list of keys in {} (set TMPDIR): {error}", folder.display()))
}
