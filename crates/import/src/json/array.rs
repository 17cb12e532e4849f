//! Splits a JSON array into its elements as it is read, so that it can be of any length.

use std::io::{self, BufRead};

use crate::records::MAX_RECORD_BYTES;

pub struct Elements<R> {
    input: io::Bytes<R>,
    line: u64,
    /// How many brackets and braces are open, the array's too.
    depth: usize,
    has_begun: bool,
}

impl<R: BufRead> Elements<R> {
    pub fn new(input: R) -> Self {
        Self { input: input.bytes(), line: 1, depth: 0, has_begun: false }
    }

    /// The line on which the next element starts, and its text, which is yet to be validated.
    pub fn next(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        let (mut text, mut first_line) = (Vec::new(), self.line);
        let (mut is_in_string, mut is_escaped) = (false, false);
        while let Some(byte) = self.input.next().transpose()? {
            self.line += u64::from(byte == b'\n');
            let is_outside = self.depth == 0;
            match byte {
                _ if is_in_string => {
                    (is_in_string, is_escaped) = (is_escaped || byte != b'"', !is_escaped && byte == b'\\')
                }
                _ if byte.is_ascii_whitespace() && text.is_empty() => continue,
                _ if is_outside && self.has_begun => {
                    return Err(io::Error::other(format!("line {} goes on after the end of the array", self.line)));
                }
                b'"' => is_in_string = true,
                b'[' | b'{' => self.depth += 1,
                b'}' if self.depth == 1 => {
                    return Err(io::Error::other(format!("line {} closes the array with a brace", self.line)));
                }
                b']' | b'}' => self.depth -= 1,
                _ => {}
            }
            self.has_begun = true;
            if self.depth == 0 || (self.depth == 1 && byte == b',' && !is_in_string) {
                if !text.is_empty() {
                    return Ok(Some((first_line, text)));
                }
            } else if !is_outside {
                first_line = if text.is_empty() { self.line } else { first_line };
                text.push(byte);
            }
            if text.len() > MAX_RECORD_BYTES {
                let problem = format!("the record on line {first_line} is over the limit of {MAX_RECORD_BYTES} bytes");
                return Err(io::Error::other(problem));
            }
        }
        if self.depth == 0 {
            Ok(None)
        } else {
            Err(io::Error::other("its array is never closed, so it has been cut short"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elements(text: &str) -> io::Result<Vec<String>> {
        let mut elements = Elements::new(text.as_bytes());
        let all = std::iter::from_fn(|| elements.next().transpose());
        all.map(|it| it.map(|(line, text)| format!("{line} {}", String::from_utf8(text).unwrap()))).collect()
    }

    #[test]
    fn only_a_comma_of_the_array_itself_ends_an_element() {
        let text = " [\n{\"a\": [1, {}], \"b\": \"\\\\\"},\r\n\n\"],\\\"\",7]\n";
        assert_eq!(elements(text).unwrap(), [r#"2 {"a": [1, {}], "b": "\\"}"#, r#"4 "],\"""#, "4 7"]);
        assert!(elements("[ ]").unwrap().is_empty());
    }

    #[test]
    fn an_array_must_be_whole_and_alone() {
        assert!(elements("[{},{").unwrap_err().to_string().contains("cut short"));
        assert!(elements("[{}}").unwrap_err().to_string().contains("with a brace"));
        assert!(elements("[1]\n]").unwrap_err().to_string().contains("line 2 goes on"));
    }
}
