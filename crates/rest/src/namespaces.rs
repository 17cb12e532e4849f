//! Namespaces and their properties.

use http::StatusCode;
use staffa_model::{AdminCommand, ErrorKind, Namespace, Settings};

use crate::body::FromElement;
use crate::element::Element;
use crate::format::Format;
use crate::tables::{lines, settings_of, settings_text};
use crate::tree::Tree;
use crate::{Failure, Reply, Request, Rest, Result, Verb, wire};

impl FromElement for wire::Properties {
    const ROOT: &str = "NamespaceProperties";

    fn from_element(mut given: Element) -> Result<Self> {
        let mut map = given.one("properties")?.unwrap_or_default();
        given.finish()?;
        // XML has entries of a key and a value, and JSON a plain object.
        let entries = if map.is_nested() { map.all("entry") } else { Vec::new() };
        let mut properties = settings_of(map)?;
        for mut entry in entries {
            let name = entry.text("key")?.ok_or_else(|| Failure::invalid("each entry needs a key"))?;
            properties.push(wire::Setting { name, value: entry.text("value")?.unwrap_or_default() });
            entry.finish()?;
        }
        Ok(Self { properties })
    }
}

impl Rest {
    pub(crate) async fn list_namespaces(&self, request: &Request) -> Result<Reply> {
        let format = request.accept(Format::LISTINGS)?;
        let namespaces = self.backend.client(&request.origin).admin().list_namespaces().await?;
        let list = wire::Names { names: namespaces.into_iter().map(|namespace| namespace.name).collect() };
        let tree = Tree::object([("Namespace", Tree::List(list.names.iter().map(Tree::text).collect()))]);
        tree.reply(format, "Namespaces", lines(&list), &list)
    }

    pub(crate) async fn namespace(&self, verb: Verb, request: &mut Request, name: String) -> Result<Reply> {
        request.query.finish()?;
        let admin = self.backend.client(&request.origin).admin();
        match verb {
            Verb::Get => {
                let format = request.accept(Format::LISTINGS)?;
                let absent = || ErrorKind::NamespaceNotFound.error(format!("namespace {name:.255} does not exist"));
                show(format, &name, self.properties(request, &name).await?.ok_or_else(absent)?)
            }
            Verb::Post => {
                admin.execute(AdminCommand::CreateNamespace(Namespace::new(name, wanted(request).await?)?)).await?;
                Ok(Reply::created(&request.url()))
            }
            Verb::Put => {
                let set = wanted(request).await?;
                let absent = || Failure::new(StatusCode::FORBIDDEN, "the namespace does not exist; POST creates it");
                let current = self.properties(request, &name).await?.ok_or_else(absent)?;
                let unset = current.into_keys().filter(|key| !set.contains_key(key)).collect();
                admin.execute(AdminCommand::AlterNamespace { name, set, unset }).await?;
                Ok(Reply::ok())
            }
            Verb::Delete => {
                admin.execute(AdminCommand::DropNamespace { name }).await?;
                Ok(Reply::ok())
            }
        }
    }

    async fn properties(&self, request: &Request, name: &str) -> Result<Option<Settings>> {
        let namespaces = self.backend.client(&request.origin).admin().list_namespaces().await?;
        Ok(namespaces.into_iter().find(|namespace| namespace.name == name).map(|namespace| namespace.properties))
    }
}

async fn wanted(request: &mut Request) -> Result<Settings> {
    let Some(body) = request.optional_body(Format::STRUCTURED).await? else { return Ok(Settings::new()) };
    let wire::Properties { properties } = body.decode().await?;
    Ok(properties.into_iter().map(|property| (property.name, property.value)).collect())
}

fn show(format: Format, name: &str, settings: Settings) -> Result<Reply> {
    let properties: Vec<_> = settings.clone().into_iter().map(|(name, value)| wire::Setting { name, value }).collect();
    let text = format!("{{NAME => '{name}'{}}}", settings_text(&properties));
    let tree = Tree::object([("properties", Tree::Map(settings))]);
    tree.reply(format, wire::Properties::ROOT, text, &wire::Properties { properties })
}
