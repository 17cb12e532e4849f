//! About the shell, its user and the server's release.

use std::process;

use staffa_model::Identity;

use super::{Command, GROUPS, Offer, find};
use crate::arguments::{Arguments, FromValue};
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

pub(super) const COMMANDS: &[Command] = &[
    Command::new("version", version, "Shows the server's release.\n  version"),
    Command::new(
        "whoami",
        whoami,
        "Shows whom the server takes you for or, with no credential, who runs this shell.\n  whoami",
    ),
    Command::local("table_help", table_help, "Explains table handles.\n  table_help"),
    Command::local("help", help, "Explains a command or a group of them.\n  help 'scan'\n  help 'ddl'")
        .offering(Offer::Commands, Offer::NOTHING),
    Command::local("exit", exit, "Leaves the shell, with status 0 unless told. So do quit and Ctrl-D.\n  exit 0"),
];

const SYNTAX: &str = r#"
Type help 'scan' for one command, or help 'ddl' for a group.

Put names in quotes and commas between arguments. Options come last:
  scan 'users', {STARTROW => 'a', LIMIT => 10}
Binary data needs double quotes, as in "key\x00\xFF". A statement goes on to the next line after a comma or inside
brackets. Tab completes, and Ctrl-C stops a command. Type help 'scripts' for variables, loops and Java's classes."#;

const SCRIPTS: &str = r##"This shell runs the small part of Ruby that HBase's scripts use:
  ttl = 7 * 24 * 3600
  create 'logs', {NAME => 'f', TTL => ttl}, SPLITS => (1..9).map { |i| "%02d" % (i * 10) } unless exists 'logs'
  for i in 1..3 do put 'logs', "row#{i}", 'f:n', Bytes.toBytes(i) end
  list('log.*').each { |name| scan name, FILTER => FirstKeyOnlyFilter.new }
It has arithmetic, variables, lists, hashes, ranges, if, unless, for, each, map, select, times, upto, step, puts, format,
sleep and rand; and of Java, Bytes, HConstants and the constructors of HBase's filters and comparators.
It has no while, def, class or rescue, reads no files, and loads no libraries."##;

const HANDLES: &str =
    "create and get_table give a handle. Any command on a table can then follow it, without the table's name:
  t = get_table 'users'
  t.put 'ada', 'info:city', 'London'
  t.scan LIMIT => 10";

fn help(session: &mut Session, mut arguments: Arguments) -> Result {
    let topic: Option<Value> = arguments.optional("the topic")?;
    arguments.end()?;
    let out = &mut session.out;
    if let Some(Value::Table(_)) = topic {
        return out.line(HANDLES);
    }
    let topic = topic.map(|topic| String::from_value(topic, "the topic")).transpose()?;
    let Some(topic) = topic else {
        for group in GROUPS {
            out.line(format_args!("{}:", group.name))?;
            out.lines(indented_list(group.commands().map(|command| command.name)))?;
        }
        return out.line(SYNTAX);
    };
    if topic == "scripts" {
        return out.line(SCRIPTS);
    }
    let commands = match GROUPS.iter().find(|group| group.name == topic) {
        Some(group) => group.commands().collect(),
        None => vec![find(&topic)?.1],
    };
    for command in commands {
        out.line(format_args!("{}: {}", command.name, command.help))?;
        if !command.options.is_empty() {
            out.line("Options:")?;
            out.lines(indented_list(command.option_names()))?;
        }
        out.line("")?;
    }
    Ok(())
}

fn indented_list<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    const WIDTH: usize = 78;
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() < WIDTH => *line += &format!(" {name}"),
            _ => lines.push(format!("  {name}")),
        }
    }
    lines
}

fn table_help(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    session.out.line(HANDLES)
}

fn exit(_: &mut Session, mut arguments: Arguments) -> Result {
    let status: Option<i64> = arguments.optional("the status")?;
    arguments.end()?;
    // Only the low byte reaches the caller, so -1 is 255.
    Err(Failure::Exit(status.unwrap_or(0) as u8))
}

fn version(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    let cluster = session.cluster()?;
    session.out.line(format_args!("{}, Staffa", cluster.version))
}

fn whoami(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    let me = session.ask(async |admin| admin.who_am_i().await)?;
    if let Some(Identity { user, groups, .. }) = &me.identity {
        session.out.line(format_args!("{user} (auth:{})", if me.is_enforced { "VERIFIED" } else { "NOT_ENFORCED" }))?;
        return session.out.lines((!groups.is_empty()).then(|| format!("    groups: {}", groups.join(", "))));
    }
    if me.is_superuser {
        return session.out.line("the cluster itself (auth:CLUSTER_SECRET)");
    }
    let id = |flag| match process::Command::new("id").arg(flag).output() {
        Ok(output) => Ok(String::from_utf8_lossy(output.stdout.trim_ascii()).into_owned()),
        Err(error) => Err(Failure::Other(format!("cannot run id: {error}"))),
    };
    session.out.line(format_args!("{} (auth:SIMPLE)\n    groups: {}", id("-un")?, id("-Gn")?.replace(' ', ", ")))
}
