//! Java's patterns, rewritten where Rust's syntax would read them differently.

use fancy_regex::{Assertion, Expr, Regex, RegexBuilder};
use staffa_model::{Error, Result};

use crate::limits::Budget;

const MAX_PATTERN_BYTES: usize = 64 << 10;
/// About what one byte, a small class and a class such as `\p{L}` compile to.
const STATE_BYTES: usize = 64;
const CLASS_BYTES: usize = 1 << 10;
const UNICODE_CLASS_BYTES: usize = 64 << 10;
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];
/// Java's `$` also matches before a last line break.
const END_OF_TEXT: &str = r"(?:\r\n|[\n\r\x{85}\x{2028}\x{2029}])?\z";

/// The dot matches a line break, as in HBase.
pub(crate) fn compile(pattern: &str, ignore_case: bool, budget: &mut Budget) -> Result<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::too_large("the pattern", pattern.len(), MAX_PATTERN_BYTES));
    }
    let flags = if ignore_case { "(?si)" } else { "(?s)" };
    let invalid = |problem: String| Error::invalid(format!("the pattern '{pattern:.200}' is not valid: {problem}"));
    let translated = format!("{flags}{}", translate(pattern).map_err(invalid)?);
    let tree = Expr::parse_tree(&translated).map_err(|error| invalid(error.to_string()))?;
    let mut shape = Shape::default();
    let bytes = shape.measure(&tree.expr).map_err(invalid)?;
    // A search keeps the bounds of every group for every state.
    let bytes = bytes.saturating_mul(1 + shape.groups / 2);
    let allowance = budget.add_pattern(if shape.backtracks { shape.pieces.max(1) } else { 1 }, bytes)?;
    RegexBuilder::new(&translated)
        .delegate_size_limit(allowance.compiled_bytes)
        .delegate_dfa_size_limit(allowance.cache_bytes)
        .delegate_dfa_skip_cache_capacity_check(true)
        .build()
        .map_err(|error| invalid(error.to_string()))
}

/// What decides the memory that a pattern takes, besides its size.
#[derive(Default)]
struct Shape {
    groups: usize,
    /// If so, the engine may build an automaton for each of the `pieces`.
    backtracks: bool,
    pieces: usize,
}

impl Shape {
    /// Estimates the compiled bytes. It refuses what Java lacks, however that was spelled.
    fn measure(&mut self, expr: &Expr) -> Result<usize, String> {
        let inner = expr
            .children_iter()
            .try_fold(0, |sum, child| self.measure(child).map(|bytes| bytes.saturating_add(sum)))?;
        match expr {
            Expr::Literal { val, casei } => return Ok(literal_bytes(val, *casei)),
            Expr::Empty | Expr::LiteralBytes { .. } | Expr::Assertion(Assertion::StartText | Assertion::EndText) => {
                return Ok(STATE_BYTES);
            }
            Expr::Any { .. } | Expr::Delegate { .. } | Expr::Concat(_) | Expr::Alt(_) | Expr::Repeat { .. } => {}
            Expr::Group(_) => self.groups += 1,
            Expr::Assertion(_)
            | Expr::GeneralNewline { .. }
            | Expr::LookAround(..)
            | Expr::Backref { .. }
            | Expr::AtomicGroup(_)
            | Expr::ContinueFromPreviousMatchEnd => self.backtracks = true,
            _ => return Err("Java's syntax has no subroutine calls, conditions, verbs or \\K".into()),
        }
        self.pieces += 1;
        let inner = inner.saturating_add(STATE_BYTES);
        Ok(match expr {
            Expr::Any { .. } => CLASS_BYTES,
            Expr::Delegate { inner: class, casei } if class.contains(r"\p") || class.contains(r"\P") => {
                UNICODE_CLASS_BYTES + literal_bytes(class, *casei)
            }
            Expr::Delegate { inner: class, casei } => CLASS_BYTES + literal_bytes(class, *casei),
            Expr::Repeat { lo, hi: usize::MAX, .. } => inner.saturating_mul(*lo.max(&1)),
            Expr::Repeat { hi, .. } => inner.saturating_mul(*hi.max(&1)),
            _ => inner,
        })
    }
}

/// About what `text` compiles to.
pub(crate) fn literal_bytes(text: &str, ignore_case: bool) -> usize {
    text.len() * STATE_BYTES * if ignore_case { 4 } else { 1 }
}

fn translate(pattern: &str) -> Result<String, String> {
    let turns_on = |flag: char| {
        pattern
            .split("(?")
            .skip(1)
            .any(|group| group.chars().take_while(char::is_ascii_alphabetic).any(|it| it == flag))
    };
    let (is_multiline, dot_ends_at_lines) = (turns_on('m'), pattern.starts_with("(?-s)") && !turns_on('s'));
    let (mut out, mut rest, mut class_depth) = (String::new(), pattern, 0_usize);
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        match letter {
            '\\' => rest = translate_escape(rest, &mut out)?,
            '(' if class_depth == 0 && !opens_java_group(rest) => {
                return Err(format!("Java's syntax has no ({rest:.3}"));
            }
            '$' if class_depth == 0 && !is_multiline => out.push_str(END_OF_TEXT),
            '.' if class_depth == 0 && dot_ends_at_lines => out.push_str(r"[^\n\r\x{85}\x{2028}\x{2029}]"),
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
    Ok(out)
}

/// Whether Java allows `text` after an opening bracket.
fn opens_java_group(text: &str) -> bool {
    text.strip_prefix('?').is_none_or(|kind| {
        kind.starts_with(['=', '!', '<', '>'])
            || kind.trim_start_matches(|flag| "idmsuxU-".contains(flag)).starts_with([':', ')'])
    })
}

/// Writes the escape at the start of `text`, which follows a backslash, and returns the rest.
fn translate_escape<'a>(text: &'a str, out: &mut String) -> Result<&'a str, String> {
    let Some(letter) = text.chars().next() else {
        out.push('\\');
        return Ok(text);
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
        'g' => return Err(r"Java's syntax has no \g".into()),
        '0' => {
            let most = if rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
            let (digits, after) = rest.split_at(rest.chars().take(most).take_while(|digit| digit.is_digit(8)).count());
            let code = u8::from_str_radix(digits, 8).map_err(|_| r"\0 must be followed by an octal number")?;
            out.push_str(&format!(r"\x{{{code:X}}}"));
            return Ok(after);
        }
        'Q' => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(quoted));
            return Ok(after);
        }
        'p' | 'P' => match rest.strip_prefix('{').and_then(|name| name.split_once('}')) {
            Some((name, after)) if POSIX_CLASSES.contains(&name) => {
                out.push_str(&class(&name.to_ascii_lowercase()));
                return Ok(after);
            }
            _ => out.extend(['\\', letter]),
        },
        _ => out.extend(['\\', letter]),
    }
    Ok(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(pattern: &str) -> Result<Regex> {
        super::compile(pattern, false, &mut Budget::default())
    }

    #[test]
    fn what_java_lacks_is_refused() {
        for pattern in [
            r"(a)\g<1>",
            r"(a)\g1",
            "(?<n>a)(?P>n)",
            "(?<n>a)(?&n)",
            "a(?R)?",
            "(a)(?1)",
            "(a)(?-1)",
            "(?x)(?<n>a)( ?P>n)",
            "(a)(?(1)b|c)",
            "(?~a)",
            "(*FAIL)",
            r"a\Kb",
        ] {
            let error = compile(pattern).unwrap_err();
            assert!(error.message().contains("Java's syntax has no"), "{error}");
        }
    }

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
            (r"^\01\0101\0400[\0351]$", "\u{1}A 0é", true),
            (r"\\g[(?R)]\(?1\Q(?&\E", r"\gR1(?&", true),
            (r"(?<n>a)(?i:B)(?<=b+)\k<n>\b", "aba", true),
            (r"a.b", "a\nb", true),
        ] {
            assert_eq!(compile(pattern).unwrap().is_match(text).unwrap(), found, "{pattern} on {text:?}");
        }
        assert!(compile("[a").is_err() && compile("a\\").is_err() && compile(r"\08").is_err());
    }
}
