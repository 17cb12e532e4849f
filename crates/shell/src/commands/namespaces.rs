//! Namespaces.

use staffa_model::{AdminCommand, ErrorKind, Namespace, Settings};

use super::{Command, name_pattern};
use crate::arguments::{Arguments, FromValue, Pairs};
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "create_namespace",
        create,
        "Creates a group of tables, which are then named 'namespace:table'. Its properties are only notes.
  create_namespace 'shop', {'owner' => 'sales'}",
    ),
    Command::new(
        "alter_namespace",
        alter,
        "Sets or removes a namespace's properties.
  alter_namespace 'shop', {METHOD => 'set', 'tier' => 'gold'}
  alter_namespace 'shop', {METHOD => 'unset', NAME => 'tier'}",
    ),
    Command::new("describe_namespace", describe, "Shows a namespace's properties.\n  describe_namespace 'shop'"),
    Command::giving("list_namespace", list, "Lists all namespaces, or those that match.\n  list_namespace 'sh.*'"),
    Command::giving("list_namespace_tables", tables, "Lists a namespace's tables.\n  list_namespace_tables 'shop'"),
    Command::new("drop_namespace", drop, "Removes a namespace that has no tables.\n  drop_namespace 'shop'"),
];

fn only_name(mut arguments: Arguments) -> Result<String> {
    let name = arguments.next("the namespace")?;
    arguments.end().map(|()| name)
}

fn create(session: &mut Session, mut arguments: Arguments) -> Result {
    let name: String = arguments.next("the namespace")?;
    let mut properties = Settings::new();
    for value in arguments.rest() {
        properties.extend(Pairs::from_value(value, "the properties")?.into_text()?);
    }
    session.execute(AdminCommand::CreateNamespace(Namespace::new(name, properties)?))
}

fn alter(session: &mut Session, mut arguments: Arguments) -> Result {
    let name = arguments.next("the namespace")?;
    let (mut set, mut unset) = (Settings::new(), Vec::new());
    for value in arguments.rest() {
        let mut change = Pairs::from_value(value, "a change")?;
        match change.take::<String>("METHOD")?.as_deref() {
            Some("set") => set.extend(change.into_text()?),
            Some("unset") => match change.take::<Vec<String>>("NAME")? {
                Some(names) if change.0.is_empty() => unset.extend(names),
                _ => return Err(Failure::usage("METHOD => 'unset' takes the property's NAME and nothing else")),
            },
            _ => return Err(Failure::usage("a change needs METHOD => 'set' or METHOD => 'unset'")),
        }
    }
    if set.is_empty() && unset.is_empty() {
        return Err(Failure::usage("the change is missing"));
    }
    session.execute(AdminCommand::AlterNamespace { name, set, unset })
}

fn describe(session: &mut Session, arguments: Arguments) -> Result {
    let name = only_name(arguments)?;
    let namespaces = session.ask(async |admin| admin.list_namespaces().await)?;
    let namespace = namespaces.iter().find(|namespace| namespace.name == name);
    let namespace = namespace.ok_or_else(|| ErrorKind::NamespaceNotFound.error(format!("no namespace {name}")))?;
    let properties: String = namespace.properties.iter().map(|(key, value)| format!(", {key} => '{value}'")).collect();
    session.out.line(format_args!("DESCRIPTION\n{{NAME => '{name}'{properties}}}"))
}

fn list(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let pattern = name_pattern(arguments.optional::<String>("the pattern")?.as_deref())?;
    arguments.end()?;
    let namespaces = session.ask(async |admin| admin.list_namespaces().await)?;
    let names = namespaces.iter().map(|namespace| &namespace.name).filter(|name| pattern.is_match(name));
    session.out.listing("NAMESPACE", &names.collect::<Vec<_>>())
}

fn tables(session: &mut Session, arguments: Arguments) -> Result<Value> {
    let name = only_name(arguments)?;
    let tables = session.ask(async |admin| admin.list_tables(Some(&name)).await)?;
    session.out.listing("TABLE", &tables.iter().map(|table| table.schema.name().qualifier()).collect::<Vec<_>>())
}

fn drop(session: &mut Session, arguments: Arguments) -> Result {
    session.execute(AdminCommand::DropNamespace { name: only_name(arguments)? })
}
