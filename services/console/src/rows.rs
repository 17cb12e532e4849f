//! `/tables/NAME/rows`: the row browser.

use std::time::Duration;

use axum::extract::Path;
use bytes::Bytes;
use maud::{Markup, html};
use staffa_api::{AdminExt, Tables};
use staffa_model::{Cell, Error, KeyRange, Printable, Result, Scan, TableName, from_printable, key_after};
use tokio::time::Instant;

use crate::page_request::{Answer, PageRequest, Problem};
use crate::{Level, show, table};

const ROWS: usize = 20;
/// Of each row.
const CELLS: usize = 100;
const SHOWN_BYTES: usize = 512;
/// After this, a search shows what it has and offers to go on.
const SEARCH_TIME: Duration = Duration::from_secs(3);
const DISPLAYS: [(&str, &str); 3] = [("text", "Text"), ("hex", "Hex"), ("number", "With numbers")];
/// The parameters that say where a page starts, or else where it ends.
const FROM: &str = "from";
const BEFORE: &str = "before";

struct ShownRow {
    key: Bytes,
    cells: Vec<Markup>,
    has_more: bool,
}

struct Found {
    /// In the order of the search.
    rows: Vec<ShownRow>,
    /// The key between them and the rows that the search has not reached.
    end: Option<Bytes>,
    is_paused: bool,
}

pub async fn page(page_request: PageRequest, Path(name): Path<String>) -> Answer {
    if !page_request.allows(Level::Browse) {
        return Err(Problem::forbidden("The row browser is off. The setting console=browse turns it on."));
    }
    let name = name.parse()?;
    page_request.check_active().await?;
    let info = page_request.console.gateway.describe_table(&page_request.call(), &name).await?;
    let found = async {
        let scan = scan_for(&page_request)?;
        search(&page_request, &name, &scan).await.map(|found| results(&page_request, &scan, found))
    };
    let found = found.await;
    let body = html! {
        (table::heading(&page_request, &info, "/rows"))
        (form(&page_request))
        @match found {
            Ok(results) => (results),
            Err(error) => p.notice.bad role="alert" { (show::sentence(error.message())) },
        }
    };
    Ok(page_request.page(format!("Rows of {name}"), body).still())
}

fn form(page_request: &PageRequest) -> Markup {
    html! {
        form.search {
            label { "Key prefix" input name="prefix" value=(page_request.param("prefix")) placeholder=r"Text, or bytes as \x00" spellcheck="false"; }
            label.long {
                "Filter"
                input name="filter" value=(page_request.param("filter")) placeholder="ValueFilter(=, 'substring:lon')" spellcheck="false";
            }
            label.short { "Versions" input name="versions" type="number" min="1" max=(CELLS) value=(page_request.param("versions")) placeholder="1"; }
            input type="hidden" name="display" value=(page_request.param("display"));
            button.primary { "Show" }
        }
    }
}

fn scan_for(page_request: &PageRequest) -> Result<Scan> {
    let [prefix, from, before] =
        ["prefix", FROM, BEFORE].map(|name| from_printable(page_request.param(name).as_bytes()));
    let mut scan = Scan::new(KeyRange::prefix(prefix).intersect(&KeyRange::new(from, before))).limit(ROWS as u64 + 1);
    scan.reversed = !page_request.param(BEFORE).is_empty();
    if !page_request.param("versions").is_empty() {
        scan.select.versions =
            page_request.param("versions").parse().map_err(|_| Error::invalid("versions must be a number"))?;
    }
    if !page_request.param("filter").trim().is_empty() {
        // The filter language doubles a quote that is part of a string.
        let filter = from_printable(page_request.param("filter").replace(r"\x27", "''").as_bytes());
        scan = scan.filter(staffa_filter::parse(&filter)?);
    }
    // One more than is shown, to tell whether there are more.
    scan.select.family_limit = Some(CELLS as u32 + 1);
    Ok(scan)
}

/// Only what will be shown is kept, so a row of any size takes little memory.
async fn search(page_request: &PageRequest, table: &TableName, scan: &Scan) -> Result<Found> {
    let started = Instant::now();
    let (mut rows, mut position, mut is_mid_row) = (Vec::<ShownRow>::new(), None, false);
    while !scan.range.is_empty() {
        let page = page_request.console.gateway.scan(&page_request.call(), table, scan, position.as_ref()).await?;
        rows.pop_if(|_| page.restarts_row && is_mid_row);
        for piece in &page.rows {
            match rows.last() {
                Some(last) if last.key == piece.key() => {}
                Some(last) if rows.len() == ROWS => {
                    let (one, other) = (&last.key[..], piece.key());
                    let end = Some(shortest_above(one.min(other), one.max(other)));
                    return Ok(Found { rows, end, is_paused: false });
                }
                _ => {
                    rows.push(ShownRow { key: Bytes::copy_from_slice(piece.key()), cells: Vec::new(), has_more: false })
                }
            }
            if let Some(row) = rows.last_mut() {
                let room = CELLS - row.cells.len();
                row.cells.extend(piece.cells().take(room).map(|cell| show_cell(&cell, page_request.param("display"))));
                row.has_more |= piece.len() > room;
            }
        }
        is_mid_row = page.next.as_ref().is_some_and(|next| next.mid_row);
        position = page.next;
        let Some(next) = &position else { break };
        if started.elapsed() > SEARCH_TIME {
            let cut_short = rows.last_mut().filter(|_| is_mid_row).map(|row| {
                row.has_more = true;
                if scan.reversed { row.key.clone() } else { key_after(&row.key) }
            });
            let reached = if scan.reversed { &next.remaining.stop } else { &next.remaining.start };
            return Ok(Found { rows, end: cut_short.or_else(|| Some(reached.clone())), is_paused: true });
        }
    }
    Ok(Found { rows, end: None, is_paused: false })
}

/// The shortest key above `last` and not above `next`, since a whole key can be too long for a URL.
fn shortest_above(last: &[u8], next: &[u8]) -> Bytes {
    let shared = std::iter::zip(last, next).take_while(|(one, other)| one == other).count();
    Bytes::copy_from_slice(&next[..next.len().min(shared + 1)])
}

fn show_cell(cell: &Cell<'_>, display: &str) -> Markup {
    html! {
        td.keys { code { span.faint { (show::text(cell.family, SHOWN_BYTES)) ":" } (show::text(cell.qualifier, SHOWN_BYTES)) } }
        td.value {
            code { (show_value(cell.value, display)) }
            @if let Some(number) = as_number(cell.value).filter(|_| display == "number") { span.faint { " as a number, " (number) } }
            @if cell.value.len() > SHOWN_BYTES { span.faint { " " (show::size(cell.value.len() as u64)) } }
        }
        td.number.faint title=(cell.timestamp) { (show::time(cell.timestamp)) }
    }
}

fn show_value(value: &[u8], display: &str) -> String {
    if display != "hex" {
        return show::text(value, SHOWN_BYTES);
    }
    let pairs: Vec<_> = value.iter().take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")).collect();
    pairs.join(" ") + if value.len() > SHOWN_BYTES { " …" } else { "" }
}

/// Of two, four or eight big-endian bytes, as HBase's `Bytes` writes it.
fn as_number(value: &[u8]) -> Option<i64> {
    let (first, rest) = value.split_first().filter(|_| matches!(value.len(), 2 | 4 | 8))?;
    Some(rest.iter().fold(i64::from(*first as i8), |number, &byte| number << 8 | i64::from(byte)))
}

fn results(page_request: &PageRequest, scan: &Scan, Found { mut rows, ref end, ref is_paused }: Found) -> Markup {
    let is_backward = scan.reversed;
    rows.sort_by(|one, other| one.key.cmp(&other.key));
    let lines = html! {
        @for row in &rows {
            @for (index, cell) in row.cells.iter().enumerate() {
                tr.continued[index > 0] {
                    @if index == 0 {
                        th.keys scope="row" rowspan=(row.cells.len() + usize::from(row.has_more)) {
                            code { (show::text(&row.key, SHOWN_BYTES)) }
                        }
                    }
                    (cell)
                }
            }
            @if row.has_more { tr.continued { td.faint colspan="3" { "The row has more cells. A filter can pick them." } } }
        }
    };
    let given = |name| Some(page_request.param(name).to_owned()).filter(|key| !key.is_empty());
    let reached = end.as_ref().map(|key| Printable(key).to_string());
    let (previous, next) = if is_backward { (reached, given(BEFORE)) } else { (given(FROM), reached) };
    let is_reversible = !scan.select.filter.as_ref().is_some_and(|filter| filter.depends_on_direction());
    let link = |from: &str, before: &str| page_request.with_all(&[(FROM, from), (BEFORE, before)]);
    let display = DISPLAYS.iter().find(|(name, _)| *name == page_request.param("display")).unwrap_or(&DISPLAYS[0]);
    html! {
        @if let Some(key) = end.as_ref().filter(|_| *is_paused) {
            p.notice.warning id="paused" {
                "The search has paused at " (show::key(key)) " after " (SEARCH_TIME.as_secs()) " s. "
                (if is_backward { "Previous" } else { "Next" }) " goes on from there."
            }
        }
        section id="rows" {
            div.controls { (page_request.choice("display", display.0, &DISPLAYS)) }
            @if rows.is_empty() {
                p.empty { "No row matches" @if *is_paused { " so far" } "." }
            } @else {
                (show::grid("Rows", &["Row", "Column", "Value", "#Timestamp"], lines))
            }
            nav.pager aria-label="Pages of rows" {
                span { (show::counted(rows.len(), "row")) }
                @if let Some(key) = previous {
                    a href=(link("", "")) { "First" }
                    @if is_reversible { a href=(link("", &key)) { "Previous" } }
                }
                @if let Some(key) = next { a href=(link(&key, "")) { "Next" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_number_only_at_an_integers_widths() {
        let values: [&[u8]; _] = [&(-2i64).to_be_bytes(), &258i32.to_be_bytes(), &i16::MIN.to_be_bytes(), b"abc"];
        assert_eq!(values.map(as_number), [Some(-2), Some(258), Some(-32768), None]);
        assert_eq!(show_value(b"\x00\xFF", "hex"), "00 ff");
    }
}
