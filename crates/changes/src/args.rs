//! The command line.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use staffa_files::{KeyArgs, SELECTION, Shard};
use staffa_model::{ChangeSelection, ChangeStart, Error, Result, TableName, from_printable, parse_time};

/// Prints the committed writes of a table that has the setting HISTORY, as JSON Lines.
#[derive(Debug, clap::Args)]
#[command(after_help = r"In keys and families, \xHH stands for any byte.")]
pub struct Args {
    /// The table to read
    pub(crate) table: TableName,
    /// The oldest change that is kept, the next one, the first after a time such as 2027-01-31T12:00:00Z, or after a token
    #[arg(long, value_name = "start|now|TIME|TOKEN", default_value = "start", value_parser = start)]
    pub(crate) from: ChangeStart,
    /// Go on with new changes, and do not end at the present
    #[arg(long)]
    pub(crate) follow: bool,
    /// Also print a line with a token and a watermark for each second without a change
    #[arg(long)]
    pub(crate) heartbeats: bool,
    /// The server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub(crate) connect: String,

    #[command(flatten)]
    keys: KeyArgs,
    /// Only these families
    #[arg(long, value_name = "FAMILY,...", value_delimiter = ',', help_heading = SELECTION)]
    families: Vec<String>,
    /// Be reader I of N, counted from 0, each of which gets a share of the rows
    #[arg(long, value_name = "I/N", default_value = "0/1", help_heading = SELECTION)]
    shard: Shard,
    #[command(flatten)]
    pub(crate) credentials: staffa_client::CredentialArgs,
}

impl Args {
    pub(crate) fn selection(&self) -> Result<ChangeSelection> {
        let mut select = ChangeSelection::default();
        select.range = self.keys.range()?;
        select.families = self.families.iter().map(|family| from_printable(family.as_bytes())).collect();
        (select.shard, select.shards) = (self.shard.index, self.shard.count);
        Ok(select)
    }
}

pub fn token_text(token: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(token)
}

/// A time starts with a digit, and no token does.
fn start(text: &str) -> Result<ChangeStart> {
    match text {
        "start" => Ok(ChangeStart::Earliest),
        "now" => Ok(ChangeStart::Now),
        _ if text.starts_with(|first: char| first.is_ascii_digit()) => parse_time(text).map(ChangeStart::After),
        _ => match BASE64_URL_SAFE_NO_PAD.decode(text) {
            Ok(token) => Ok(ChangeStart::Token(token.into())),
            Err(_) => Err(Error::invalid("give start, now, a time such as 2027-01-31T12:00:00Z, or a token")),
        },
    }
}
