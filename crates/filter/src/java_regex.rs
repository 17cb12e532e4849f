//! Java's patterns, rewritten where Rust's syntax would read them differently.

use fancy_regex::Regex;
use staffa_model::{Error, Result};

const MAX_PATTERN_BYTES: usize = 64 << 10;
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];
/// Java's `$` also matches before a last line break.
const END_OF_TEXT: &str = r"(?:\r\n|[\n\r\x{85}\x{2028}\x{2029}])?\z";

/// The dot matches a line break, as in HBase.
pub(crate) fn compile(pattern: &str, ignore_case: bool) -> Result<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::too_large("the pattern", pattern.len(), MAX_PATTERN_BYTES));
    }
    let flags = if ignore_case { "(?si)" } else { "(?s)" };
    Regex::new(&format!("{flags}{}", translate(pattern)))
        .map_err(|error| Error::invalid(format!("the pattern '{pattern:.200}' is not valid: {error}")))
}

fn translate(pattern: &str) -> String {
    let is_multiline = pattern.split("(?").skip(1).any(|group| {
        let flags = group.find(|letter: char| !letter.is_ascii_alphabetic()).map_or(group, |end| &group[..end]);
        flags.contains('m')
    });
    let (mut out, mut rest, mut class_depth) = (String::new(), pattern, 0_usize);
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        match letter {
            '\\' => rest = translate_escape(rest, &mut out),
            '$' if class_depth == 0 && !is_multiline => out.push_str(END_OF_TEXT),
            '~' if class_depth > 0 => out.push_str(r"\~"),
            _ => {
                match letter {
                    '[' => class_depth += 1,
                    ']' => class_depth = class_depth.saturating_sub(1),
                    _ => {}
                }
                out.push(letter);
            }
        }
    }
    out
}

/// Writes the escape at the start of `text`, which follows a backslash, and returns the rest.
fn translate_escape<'a>(text: &'a str, out: &mut String) -> &'a str {
    let Some(letter) = text.chars().next() else {
        out.push('\\');
        return text;
    };
    let rest = &text[letter.len_utf8()..];
    let class = |name: &str| format!("[[:{}{name}:]]", if letter.is_uppercase() { "^" } else { "" });
    match letter {
        // In Java these are ASCII only.
        'd' | 'D' => out.push_str(&class("digit")),
        'w' | 'W' => out.push_str(&class("word")),
        's' | 'S' => out.push_str(&class("space")),
        'Z' => out.push_str(END_OF_TEXT),
        'h' => out.push_str(r"[\t\p{Zs}]"),
        '<' | '>' => out.push(letter),
        'Q' => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(quoted));
            return after;
        }
        'p' | 'P' => match rest.strip_prefix('{').and_then(|name| name.split_once('}')) {
            Some((name, after)) if POSIX_CLASSES.contains(&name) => {
                out.push_str(&class(&name.to_ascii_lowercase()));
                return after;
            }
            _ => out.extend(['\\', letter]),
        },
        _ => out.extend(['\\', letter]),
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_java() {
        for (pattern, text, found) in [
            (r"^\d+$", "12", true),
            (r"^\d+$", "12\n", true),
            (r"^\d+$", "١٢", false),
            (r"^[\w.]+$", "a_1.b", true),
            (r"\W", "é", true),
            (r"\Qa.b\E", "axb", false),
            (r"^\p{Alpha}\P{Alpha}", "a1", true),
            (r"[$]", "$", true),
            (r"(?m)a$", "a\nb", true),
            (r"a$", "a\nb", false),
            (r"^(?!tmp)(.)\1", "aab", true),
            (r"a.b", "a\nb", true),
        ] {
            assert_eq!(compile(pattern, false).unwrap().is_match(text).unwrap(), found, "{pattern} on {text:?}");
        }
        assert!(compile("[a", false).is_err() && compile("a\\", false).is_err());
    }
}
