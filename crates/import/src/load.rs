//! One import, from opening the file to the last write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use staffa_client::{Client, WriteError};
use staffa_model::{Error, ErrorKind, Printable, Result, TableSchema, TableState};

use crate::Args;
use crate::report::Report;
use crate::rows::{Line, Rows, Span};
use crate::shared_keys::Keys;

/// Returns how many lines were refused. It blocks on the file, so it needs a thread of its own.
pub async fn load(args: &Args) -> Result<u64> {
    let schema = TableSchema::new(args.table.clone()).with_family(args.family.clone(), &[])?;
    let is_stdin = args.file == Path::new("-");
    let name = if is_stdin { "standard input".into() } else { args.file.display().to_string() };
    let in_file = |error: Error| error.context(format_args!("cannot import {name}"));

    let (input, length): (Box<dyn Read>, _) = if is_stdin {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(&args.file).map_err(|error| in_file(Error::invalid(error.to_string())))?;
        let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        (Box::new(file), length)
    };
    let mut report = Report::new(length);
    // The header comes first, so that a file that cannot be read leaves no table behind.
    let mut rows = Rows::open(report.follow(input), args).map_err(in_file)?;
    rows.notes().iter().for_each(|note| report.note(note));
    let client = Client::connect(&args.connect).await?;
    ensure_table(&client, schema, &args.family).await?;

    let (mut writer, mut keys) = (client.table(args.table.clone()).writer(), Keys::new());
    let mut last = None;
    let ending = loop {
        let Line { span, row } = match rows.next() {
            Ok(Some(line)) => line,
            Ok(None) => break Ok(()),
            Err(error) => break Err(in_file(error)),
        };
        report.count_record();
        match row {
            Ok(row) => {
                last = Some((span.first, row.row.clone()));
                keys.add(&row.row, span.first).map_err(no_scratch_space)?;
                report.note_span(span);
                settle(writer.write(row, span).await, &mut report)?;
            }
            Err(reason) => report.refuse(span, &reason),
        }
    };
    // Even if the file broke off, the lines before the break are stored and counted.
    settle(writer.flush().await, &mut report)?;
    if let Some((line, key)) = last.filter(|(_, key)| looks_like_totals(key)) {
        report
            .note(&format!("line {line} is stored as the row '{:.64}'; delete it if it holds totals", Printable(&key)));
    }
    let refused = report.finish(&args.table, &keys.finish().map_err(no_scratch_space)?);
    ending.map(|()| refused)
}

async fn ensure_table(client: &Client, schema: TableSchema, family: &str) -> Result<()> {
    let (admin, name) = (client.admin(), schema.name().clone());
    match admin.create_table(schema).await {
        Err(error) if error.kind() == ErrorKind::TableExists => {}
        created => return created,
    }
    let table = admin.describe_table(&name).await?;
    if table.state != TableState::Enabled {
        return Err(ErrorKind::TableDisabled.error(format!("table {name} is disabled")));
    }
    table.schema.family(family.as_bytes()).map(drop)
}

/// A write that fails for what it holds is a refused line. Any other failure would meet every later line too.
fn settle(written: Result<(), WriteError<Span>>, report: &mut Report) -> Result<()> {
    for (span, error) in written.err().into_iter().flat_map(|error| error.failures) {
        match error.kind() {
            ErrorKind::InvalidArgument | ErrorKind::TooLarge => report.refuse(span, error.message()),
            _ => {
                return Err(
                    error.context(format_args!("stopped at line {}; importing the file again is safe", span.first))
                );
            }
        }
    }
    Ok(())
}

/// Spreadsheets end with such a line, but it could as well be data.
fn looks_like_totals(key: &[u8]) -> bool {
    [&b"total"[..], b"totals", b"grand total", b"sum"].iter().any(|word| key.eq_ignore_ascii_case(word))
}

fn no_scratch_space(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    ErrorKind::Unavailable.error(format!("cannot keep the list of keys in {} (set TMPDIR): {error}", folder.display()))
}
