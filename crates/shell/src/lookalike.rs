//! Characters that word processors and input methods put in the place of ASCII punctuation.

/// The ASCII character that `typed` stands in for.
pub(crate) fn ascii_for(typed: char) -> Option<u8> {
    match typed {
        '‘' | '’' => Some(b'\''),
        '“' | '”' => Some(b'"'),
        '、' => Some(b','),
        '【' => Some(b'['),
        '】' => Some(b']'),
        '！'..='～' => Some((u32::from(typed) - u32::from('！')) as u8 + b'!').filter(u8::is_ascii_punctuation),
        _ => None,
    }
}

/// Names the first such character in `text`, and what to type instead.
pub(crate) fn named_in(text: &str) -> Option<String> {
    let (typed, ascii) = text.chars().find_map(|typed| Some((typed, char::from(ascii_for(typed)?))))?;
    let kind = if matches!(typed, '‘' | '’' | '“' | '”') { "a curly quote" } else { "a full-width character" };
    Some(format!("{typed} (U+{:04X}) is {kind}; type {ascii} in its place", u32::from(typed)))
}
