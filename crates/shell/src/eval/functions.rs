//! Ruby's functions that scripts call beside the commands.

use std::time::Duration;

use super::{Host, operators, sprintf};
use crate::failure::{Failure, Result};
use crate::value::Value;

/// None if `name` is not one of them.
pub(super) fn call(name: &str, arguments: &[Value], host: &mut dyn Host) -> Result<Option<Value>> {
    match (name, arguments) {
        ("format" | "sprintf", [Value::Text(pattern), rest @ ..]) => return sprintf::format(pattern, rest).map(Some),
        ("rand", &[Value::Integer(limit @ 1..)]) => return Ok(Some(Value::Integer(fastrand::i128(0..limit)))),
        ("rand", &[Value::Range(first, last)]) if first <= last => {
            return Ok(Some(Value::Integer(fastrand::i128(first..=last))));
        }
        ("puts", []) => host.print(b"\n")?,
        ("puts", _) => puts(arguments, host)?,
        ("print", _) => arguments.iter().try_for_each(|value| host.print(&value.to_text()?))?,
        ("p", _) => arguments.iter().try_for_each(|value| host.print((value.inspect()? + "\n").as_bytes()))?,
        ("sleep", [seconds]) => {
            let duration = operators::real(seconds).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            host.sleep(duration.ok_or_else(|| Failure::usage(format!("sleep takes seconds, not {seconds}")))?)?;
        }
        ("include", [Value::Class(module)]) if module == "Java" => {}
        ("require", [Value::Text(library)]) if library == "java" => {}
        ("format" | "sprintf" | "rand" | "sleep" | "include" | "require" | "load" | "eval" | "system", _) => {
            let arguments: Vec<_> = arguments.iter().take(3).map(ToString::to_string).collect();
            return Err(Failure::not_ruby(&format!("{name}({})", arguments.join(", "))));
        }
        _ => return Ok(None),
    }
    Ok(Some(Value::NoResult(name.into())))
}

fn puts(values: &[Value], host: &mut dyn Host) -> Result {
    values.iter().try_for_each(|value| match value {
        Value::List(items) => puts(items, host),
        _ => {
            let text = value.to_text()?;
            host.print(text.strip_suffix(b"\n").unwrap_or(&text))?;
            host.print(b"\n")
        }
    })
}
