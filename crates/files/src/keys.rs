//! The options that choose a range of rows.

use staffa_model::{Error, KeyRange, Result, from_printable};

/// The heading of these options, and of others like them.
pub const SELECTION: &str = "What to read";

#[derive(Debug, clap::Args)]
pub struct KeyArgs {
    /// The first row key
    #[arg(long, value_name = "KEY", help_heading = SELECTION, allow_hyphen_values = true)]
    start: Option<String>,
    /// The row key to stop before
    #[arg(long, value_name = "KEY", help_heading = SELECTION, allow_hyphen_values = true)]
    stop: Option<String>,
    /// Only the rows whose keys begin so
    #[arg(long, value_name = "KEY", help_heading = SELECTION, allow_hyphen_values = true)]
    prefix: Option<String>,
}

impl KeyArgs {
    pub fn range(&self) -> Result<KeyRange> {
        let key = |text: &Option<String>| from_printable(text.as_deref().unwrap_or_default().as_bytes());
        let range = KeyRange::new(key(&self.start), key(&self.stop));
        if range.is_empty() {
            return Err(Error::invalid("--stop must come after --start"));
        }
        Ok(range.intersect(&KeyRange::prefix(key(&self.prefix))))
    }
}
