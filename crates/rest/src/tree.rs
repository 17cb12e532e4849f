//! Answers other than cells, written as JSON or XML from one shape.

use std::collections::BTreeSet;

use base64::Engine;
use http::StatusCode;
use prost::Message;
use serde::{Serialize, Serializer};
use serde_json::Number;
use staffa_model::Settings;

use crate::format::Format;
use crate::keys::BASE64;
use crate::{Failure, Reply, Result};

pub const XML_DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;

pub enum Tree {
    /// In XML, an attribute; in a list, an element's text.
    Text(String),
    Number(Number),
    Object(Vec<(String, Tree)>),
    /// In XML, its field's element repeated.
    List(Vec<Tree>),
    /// In XML, one element around items of the name given.
    Group(&'static str, Vec<Tree>),
    /// In XML, entries of a key and a value. Null if it is empty.
    Map(Settings),
}

impl Tree {
    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(fields.into_iter().map(|(name, tree)| (name.to_owned(), tree)).collect())
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn bytes(bytes: &[u8]) -> Self {
        Self::Text(BASE64.encode(bytes))
    }

    pub fn number(number: impl Into<Number>) -> Self {
        Self::Number(number.into())
    }

    /// The answer in `format`. `root` names the outermost element in XML.
    pub fn reply(&self, format: Format, root: &str, text: String, message: &impl Message) -> Result<Reply> {
        let bytes = match format {
            Format::Json => serde_json::to_vec(self).map_err(Failure::internal)?,
            Format::Xml => {
                let mut out = XML_DECLARATION.to_owned();
                self.write_xml(root, &mut out)?;
                out.into()
            }
            Format::Protobuf | Format::IetfProtobuf => message.encode_to_vec(),
            Format::Text | Format::Raw => text.into(),
        };
        Ok(Reply::whole(format, bytes))
    }

    fn write_xml(&self, name: &str, out: &mut String) -> Result<()> {
        let (mut attributes, mut inside) = (String::new(), String::new());
        match self {
            Self::List(items) => return items.iter().try_for_each(|item| item.write_xml(name, out)),
            Self::Text(text) => inside = escape(text)?,
            Self::Number(number) => inside = number.to_string(),
            Self::Group(item_name, items) => items.iter().try_for_each(|it| it.write_xml(item_name, &mut inside))?,
            Self::Map(entries) => {
                for (key, value) in entries {
                    inside += &format!("<entry><key>{}</key><value>{}</value></entry>", escape(key)?, escape(value)?);
                }
            }
            Self::Object(fields) => {
                let mut names = BTreeSet::new();
                for (name, field) in fields {
                    if !is_xml_name(name) || !names.insert(name) {
                        return Err(not_for_xml(name));
                    }
                    match field {
                        Self::Text(text) => attributes += &format!(r#" {name}="{}""#, escape(text)?),
                        Self::Number(number) => attributes += &format!(r#" {name}="{number}""#),
                        _ => field.write_xml(name, &mut inside)?,
                    }
                }
            }
        }
        *out += &match inside.is_empty() {
            true => format!("<{name}{attributes}/>"),
            false => format!("<{name}{attributes}>{inside}</{name}>"),
        };
        Ok(())
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.serialize(out),
            Self::Number(number) => number.serialize(out),
            Self::Object(fields) => out.collect_map(fields.iter().map(|(name, field)| (name, field))),
            Self::List(items) | Self::Group(_, items) => items.serialize(out),
            Self::Map(entries) => Some(entries).filter(|entries| !entries.is_empty()).serialize(out),
        }
    }
}

/// Users name settings, and those become attributes. A colon or `xmlns` would bring in a namespace.
fn is_xml_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter))
        && name != "xmlns"
}

fn escape(text: &str) -> Result<String> {
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => escaped += &format!("&#{};", u32::from(letter)),
            ..' ' | '\u{FFFE}' | '\u{FFFF}' => return Err(not_for_xml(text)),
            _ => escaped.push(letter),
        }
    }
    Ok(escaped)
}

fn not_for_xml(text: &str) -> Failure {
    let problem = format!("XML cannot hold '{:.64}'; ask for JSON or protobuf", text.escape_debug().to_string());
    Failure::new(StatusCode::NOT_ACCEPTABLE, problem)
}
