//! A request's parameters. Each is taken by the code that honours it, and any left over is refused.

use std::str::FromStr;

use bytes::Bytes;
use staffa_model::Printable;

use crate::{Failure, Result, keys};

/// These change no answer: two get past caches, and Hadoop's clients add the last.
const HARMLESS: [&str; 3] = ["nocache", "_", "user.name"];

pub struct Query(Vec<(Bytes, Bytes)>);

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let pair = |text: &str| {
            let (name, value) = text.split_once('=').unwrap_or((text, ""));
            Ok((keys::unescape_form(name.as_bytes())?, keys::unescape_form(value.as_bytes())?))
        };
        text.split('&').filter(|text| !text.is_empty()).map(pair).collect::<Result<_>>().map(Self)
    }

    pub fn all(&mut self, name: &str) -> Vec<Bytes> {
        self.0.extract_if(.., |(given, _)| given == name).map(|(_, value)| value).collect()
    }

    /// An empty value counts as none.
    pub fn bytes(&mut self, name: &str) -> Result<Option<Bytes>> {
        match &self.all(name)[..] {
            [first, others @ ..] if others.iter().any(|other| other != first) => {
                Err(Failure::invalid(format!("the parameter {name} can have only one value")))
            }
            values => Ok(values.first().filter(|value| !value.is_empty()).cloned()),
        }
    }

    pub fn value<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        self.bytes(name)?.map(|text| keys::parse(name, &text)).transpose()
    }

    /// To be called before anything is read or changed.
    pub fn finish(&self) -> Result<()> {
        let Some((name, _)) = self.0.iter().find(|(name, _)| !HARMLESS.iter().any(|it| name == it)) else {
            return Ok(());
        };
        Err(Failure::invalid(format!("this request does not take the parameter '{:.64}'", Printable(name))))
    }
}
