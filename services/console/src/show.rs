//! How figures, times, keys and links are shown.

use bytesize::ByteSize;
use maud::{Markup, html};
use staffa_model::{KeyRange, TableName};

const SHOWN_KEY_BYTES: usize = 96;
pub const UNKNOWN: &str = "Not known";

/// Of a sum that can lack some of its parts.
pub fn known_size(bytes: u64, is_partial: bool) -> String {
    match (is_partial, bytes) {
        (false, _) => size(bytes),
        (true, 0) => UNKNOWN.into(),
        (true, _) => format!("At least {}", size(bytes)),
    }
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// With commas between thousands.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

pub fn rate(per_second: f64) -> String {
    if (0.05..9.95).contains(&per_second) { format!("{per_second:.1}") } else { count(per_second.round() as u64) }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".into() } else { format!("{:.0}%", share * 100.0) }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}

/// Exactly, as in "2 days 23 h".
pub fn span(ms: i64) -> String {
    let seconds = ms.max(0) / 1000;
    let days = seconds / 86_400;
    let parts = [
        (days, if days == 1 { "day" } else { "days" }),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "min"),
        (seconds % 60, "s"),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, unit)| format!("{number} {unit}")).collect();
    if parts.is_empty() { "0 s".into() } else { parts.join(" ") }
}

/// A time that keeps growing, in its two largest units.
pub fn elapsed(ms: i64) -> String {
    let unit_ms = match ms {
        ..3_600_000 => 1000,
        3_600_000..86_400_000 => 60_000,
        _ => 3_600_000,
    };
    span(ms - ms % unit_ms)
}

/// In UTC. A time past the calendar's end stays a number.
pub fn time(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).map_or_else(|_| ms.to_string(), |time| format!("{time:.3}"))
}

pub fn ago(ms: i64, now_ms: i64) -> Markup {
    html! { time datetime=(time(ms)) title=(time(ms)) { (elapsed(now_ms - ms)) " ago" } }
}

/// An error's message, to stand by itself.
pub fn sentence(message: &str) -> String {
    let mut letters = message.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// The characters within `limit` bytes: UTF-8 as it is, and what is not, or would not be seen, as `\xHH`.
pub fn text(bytes: &[u8], limit: usize) -> String {
    // A character has at most three bytes after its first.
    let is_boundary = |end: &usize| bytes.get(*end).is_none_or(|byte| byte & 0xC0 != 0x80);
    let end = bytes.len().min((limit.saturating_sub(3)..=limit).rfind(is_boundary).unwrap_or(limit));
    let (mut at, mut shown) = (0, String::new());
    for chunk in bytes[..end].utf8_chunks() {
        for letter in chunk.valid().chars() {
            let spelling = &bytes[at..at + letter.len_utf8()];
            let is_seen = match letter {
                ' ' => at > 0 && at + 1 < bytes.len() && bytes[at - 1] != b' ',
                '\\'
                | '\u{AD}'
                | '\u{200B}'..='\u{200F}'
                | '\u{202A}'..='\u{202E}'
                | '\u{2060}'..='\u{2069}'
                | '\u{FEFF}' => false,
                _ => !letter.is_control() && !letter.is_whitespace(),
            };
            if is_seen {
                shown.push(letter)
            } else {
                shown += &escaped(spelling)
            }
            at += spelling.len();
        }
        shown += &escaped(chunk.invalid());
        at += chunk.invalid().len();
    }
    shown + if end < bytes.len() { "…" } else { "" }
}

fn escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02X}")).collect()
}

pub fn key(key: &[u8]) -> Markup {
    html! { code { (text(key, SHOWN_KEY_BYTES)) } }
}

pub fn range(KeyRange { start, stop }: &KeyRange) -> Markup {
    let edge = |edge: &[u8], open: &str| html! { @if edge.is_empty() { span.faint { (open) } } @else { (key(edge)) } };
    html! { (edge(start, "start")) span.faint { " → " } (edge(stop, "end")) }
}

/// Empty values are left out.
pub fn url<'a>(path: &str, params: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(params.into_iter().filter(|(_, value)| !value.is_empty()));
    match query.finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// Neither a table's name nor an address has a space, which a form and a path would spell differently.
fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace("%3A", ":")
}

pub fn table_path(table: &TableName) -> String {
    format!("/tables/{}", segment(table.as_str()))
}

pub fn server_path(address: &str) -> String {
    format!("/servers/{}", segment(address))
}

pub fn table_link(table: &TableName) -> Markup {
    html! { a href=(table_path(table)) { (table) } }
}

pub fn server_link(address: &str) -> Markup {
    html! { a.address href=(server_path(address)) { (address) } }
}

/// A rate of requests, and a bar for its share of `most`.
pub fn load(per_second: f64, most: f64) -> Markup {
    let width = format!("{:.1}%", 100.0 * per_second / most.max(1.0));
    html! { span.load { (rate(per_second)) svg aria-hidden="true" { rect width=(width) height="100%" {} } } }
}

/// Named figures, side by side.
pub fn figures(figures: &[(&str, String)]) -> Markup {
    html! { dl.figures { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}

/// A table that scrolls sideways where the screen is narrow, by keyboard too. A heading that starts with `#` is of
/// numbers.
pub fn grid(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="group" aria-label=(label) {
            table {
                thead { tr {
                    @for heading in headings {
                        th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::from_printable;

    use super::*;

    #[test]
    fn text_shows_every_byte_and_reads_back() {
        let bytes = ["Zoë \\ \n\u{202E}".as_bytes(), b"\xFF"].concat();
        assert_eq!(text(&bytes, 99), r"Zoë \x5C \x0A\xE2\x80\xAE\xFF");
        assert_eq!(from_printable(text(&bytes, 99).as_bytes()), bytes);
        assert_eq!([3, 4].map(|limit| text(&bytes, limit)), ["Zo…", "Zoë…"]);
        assert_eq!(text(" a b  c\u{A0}d ".as_bytes(), 99), r"\x20a b \x20c\xC2\xA0d\x20");
    }

    #[test]
    fn a_duration_is_not_rounded_down_to_its_largest_unit() {
        assert_eq!(
            [0, 90, 71 * 3600, 86_401].map(|it| span(it * 1000)),
            ["0 s", "1 min 30 s", "2 days 23 h", "1 day 1 s"]
        );
        assert_eq!(elapsed((71 * 3600 + 61) * 1000), "2 days 23 h");
    }

    #[test]
    fn figures_are_short() {
        assert_eq!([0.0, 0.24, 9.96, 1_234_567.0].map(rate), ["0", "0.2", "10", "1,234,567"]);
        assert_eq!(server_path("[::1]:16020"), "/servers/%5B::1%5D:16020");
    }
}
