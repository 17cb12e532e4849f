//! Media types, and choosing one by the `Accept` header.

use http::{HeaderMap, HeaderName, StatusCode, header};

use crate::{Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Raw,
    Xml,
    Json,
    Protobuf,
    /// The same, by its other name.
    IetfProtobuf,
}

impl Format {
    pub const STRUCTURED: &[Self] = &[Self::Xml, Self::Json, Self::Protobuf, Self::IetfProtobuf];
    pub const PROTOBUF_FIRST: &[Self] = &[Self::Protobuf, Self::IetfProtobuf, Self::Xml, Self::Json];
    pub const CELLS: &[Self] = &[Self::Raw, Self::Xml, Self::Json, Self::Protobuf, Self::IetfProtobuf];
    pub const LISTINGS: &[Self] = &[Self::Text, Self::Xml, Self::Json, Self::Protobuf, Self::IetfProtobuf];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain",
            Self::Raw => "application/octet-stream",
            Self::Xml => "text/xml",
            Self::Json => "application/json",
            Self::Protobuf => "application/x-protobuf",
            Self::IetfProtobuf => "application/protobuf",
        }
    }

    /// The offer that the client likes best. For a wildcard, that is the first.
    pub fn accepted(headers: &HeaderMap, offers: &[Self]) -> Result<Self> {
        let mut wishes: Vec<_> = wishes(headers, header::ACCEPT).collect();
        if wishes.is_empty() {
            wishes.push(("*/*", 1000));
        }
        let rank = |offer: &Self| {
            let matches = wishes.iter().enumerate().filter_map(|(place, &(pattern, quality))| {
                Some((offer.closeness(pattern)?, quality, std::cmp::Reverse(place)))
            });
            let (closeness, quality, place) = matches.max()?;
            (quality > 0).then_some((quality, closeness, place))
        };
        let best = offers.iter().rev().filter(|offer| rank(offer).is_some()).max_by_key(|offer| rank(offer));
        best.copied().ok_or_else(|| refusal(StatusCode::NOT_ACCEPTABLE, "Accept", offers))
    }

    /// That of a request's body.
    pub fn sent(headers: &HeaderMap, offers: &[Self]) -> Result<Self> {
        let value = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let name = value.split(';').next().unwrap_or_default().trim();
        let found = offers.iter().find(|offer| offer.media_type().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Content-Type", offers))
    }

    fn closeness(self, pattern: &str) -> Option<u8> {
        match pattern.strip_suffix('*') {
            Some("" | "*/") => Some(0),
            Some(kind) => self.media_type().starts_with(&kind.to_ascii_lowercase()).then_some(1),
            None => self.media_type().eq_ignore_ascii_case(pattern).then_some(2),
        }
    }
}

fn refusal(status: StatusCode, header: &str, offers: &[Format]) -> Failure {
    let names: Vec<_> = offers.iter().map(|offer| offer.media_type()).collect();
    Failure::new(status, format!("for this path, {header} must be one of {}", names.join(", ")))
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    wishes(headers, header::ACCEPT_ENCODING).any(|(name, quality)| name.eq_ignore_ascii_case("gzip") && quality > 0)
}

/// The entries of a header, each with its quality in thousandths.
fn wishes(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = (&str, u16)> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).filter_map(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        let name = parts.next().filter(|name| !name.is_empty())?;
        let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0);
        Some((name, (quality * 1000.0) as u16))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_wish_of_the_highest_quality_wins() {
        let choose = |accept: &str| {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            Format::accepted(&headers, Format::LISTINGS).ok()
        };
        assert_eq!(choose(""), Some(Format::Text));
        assert_eq!(choose("text/html, *; q=.2"), Some(Format::Text));
        assert_eq!(choose("*/*, application/json, text/xml"), Some(Format::Json));
        assert_eq!(choose("application/json;q=0.5, TEXT/XML"), Some(Format::Xml));
        assert_eq!(choose("text/*, text/plain;q=0"), Some(Format::Xml));
        assert_eq!(choose("text/html"), None);
    }
}
