//! What a loop can go through.

use std::rc::Rc;

use crate::failure::{Failure, Result};
use crate::value::{Items, Value};

pub(super) fn items(value: &Value) -> Result<Box<dyn Iterator<Item = Value> + '_>> {
    Ok(match value {
        Value::List(items) => Box::new(items.iter().cloned()),
        &Value::Range(first, last) => Box::new((first..=last).map(Value::Integer)),
        Value::Hash(pairs) => {
            let pairs = pairs.iter().map(|(key, value)| Value::list([Value::text(key), value.clone()]));
            Box::new(pairs.collect::<Result<Vec<_>>>()?.into_iter())
        }
        other => return Err(Failure::usage(format!("{other} is not a list or a range"))),
    })
}

/// From `first` towards `last`.
pub(super) fn stepped(first: i128, last: i128, step: i128) -> Result<Value> {
    if step == 0 {
        return Err(Failure::usage("a step cannot be 0"));
    }
    let numbers = std::iter::successors(Some(first), |number| number.checked_add(step));
    Value::list(
        numbers.take_while(|&number| if step > 0 { number <= last } else { number >= last }).map(Value::Integer),
    )
}

/// Ruby's range of strings, such as `'a'..'z'` or `'00'..'99'`.
pub(super) fn of_text(first: &[u8], last: &[u8], includes_last: bool) -> Result<Value> {
    let is_wanted = |text: &[u8]| includes_last || text != last;
    if let (&[first], &[last]) = (first, last) {
        let letters = (first..=last).filter(|&letter| is_wanted(&[letter]));
        return Value::list(letters.map(|letter| Value::Text(vec![letter].into())));
    }
    if first.is_empty() || !first.iter().chain(last).all(u8::is_ascii_alphanumeric) {
        return Err(Failure::not_ruby("a range of strings that are not letters and digits"));
    }
    let is_number = |text: &[u8]| text.iter().all(u8::is_ascii_digit) && !matches!(text, [b'0', _, ..]);
    let is_empty =
        if is_number(first) && is_number(last) { (first.len(), first) > (last.len(), last) } else { first > last };
    let (mut items, mut text) = (Items::default(), first.to_vec());
    while !is_empty && is_wanted(&text) {
        items.push(Value::Text(text.clone().into()))?;
        if text == last {
            break;
        }
        advance(&mut text);
        if text.len() > last.len() {
            break;
        }
    }
    Ok(Value::List(Rc::new(items)))
}

/// Ruby's `succ`: counts on, with digits, small letters and capitals each keeping to their kind.
fn advance(text: &mut Vec<u8>) {
    for letter in text.iter_mut().rev() {
        *letter = match *letter {
            b'9' => b'0',
            b'z' => b'a',
            b'Z' => b'A',
            _ => return *letter += 1,
        };
    }
    text.insert(0, if text[0] == b'0' { b'1' } else { text[0] });
}
