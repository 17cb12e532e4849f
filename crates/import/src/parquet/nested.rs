//! Structs, lists and maps as JSON.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{ArrowError, DataType};
use serde_json::{Number, json};
use staffa_model::Printable;

use super::values;

/// Each value of `array`. A map's keys become strings, and so does a number that JSON lacks, such as NaN.
pub fn json(array: &dyn Array) -> Result<Vec<String>, ArrowError> {
    let indexes = 0..array.len();
    let texts: Vec<String> = if let Some(structs) = array.as_struct_opt() {
        let names: Vec<_> = structs.fields().iter().map(|field| json!(field.name()).to_string()).collect();
        let columns = structs.columns().iter().map(|column| json(column)).collect::<Result<Vec<_>, _>>()?;
        indexes.map(|index| object(names.iter().zip(columns.iter().map(|column| &column[index])))).collect()
    } else if let Some(lists) = array.as_list_opt::<i32>() {
        indexes
            .map(|index| Ok(format!("[{}]", json(&lists.value(index))?.join(","))))
            .collect::<Result<_, ArrowError>>()?
    } else if let Some(maps) = array.as_map_opt() {
        let map = |index| {
            let entries = maps.value(index);
            let as_string = |key: String| if key.starts_with('"') { key } else { json!(key).to_string() };
            let keys: Vec<_> = json(entries.column(0))?.into_iter().map(as_string).collect();
            Ok(object(keys.iter().zip(&json(entries.column(1))?)))
        };
        indexes.map(map).collect::<Result<_, ArrowError>>()?
    } else if array.data_type().is_nested() {
        return Err(ArrowError::NotYetImplemented(array.data_type().to_string()));
    } else {
        values(array, false)?.into_iter().map(|value| scalar(&value.unwrap_or_default(), array.data_type())).collect()
    };
    let nulls = array.logical_nulls();
    let is_null = |index| nulls.as_ref().is_some_and(|nulls| nulls.is_null(index));
    Ok(texts.into_iter().enumerate().map(|(index, text)| if is_null(index) { "null".into() } else { text }).collect())
}

fn object<'a>(members: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    format!("{{{}}}", members.map(|(key, value)| format!("{key}:{value}")).collect::<Vec<_>>().join(","))
}

fn scalar(value: &[u8], kind: &DataType) -> String {
    let text = String::from_utf8_lossy(value);
    match kind {
        DataType::Binary | DataType::FixedSizeBinary(_) => json!(Printable(value).to_string()).to_string(),
        DataType::Boolean => text.into(),
        _ if kind.is_numeric() && text.parse::<Number>().is_ok() => text.into(),
        _ => json!(text).to_string(),
    }
}
