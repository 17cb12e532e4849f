//! A change stream's token: the position that each range of its keys has reached.

use bytes::Bytes;
use prost::Message;
use staffa_model::{ChangePosition, Error, KeyRange, Result};

#[derive(Clone, PartialEq, Message)]
pub struct Token {
    #[prost(int64, tag = "1")]
    pub watermark_ms: i64,
    /// The rows that the stream is of.
    #[prost(message, required, tag = "2")]
    pub range: KeyRange,
    /// In key order. A range that has given its table's drop is left out.
    #[prost(message, repeated, tag = "3")]
    pub places: Vec<Place>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Place {
    #[prost(message, required, tag = "1")]
    pub range: KeyRange,
    #[prost(message, required, tag = "2")]
    pub position: ChangePosition,
}

impl Token {
    /// Neighbours at one position become one, so a token shrinks again after regions merge.
    pub fn add(&mut self, range: &KeyRange, position: ChangePosition) {
        match self.places.last_mut() {
            Some(last) if last.position == position && last.range.stop == range.start => {
                last.range.stop = range.stop.clone()
            }
            _ => self.places.push(Place { range: range.clone(), position }),
        }
    }

    /// The checksum tells a token that was cut short from one with fewer ranges.
    pub fn to_bytes(&self) -> Bytes {
        let mut bytes = self.encode_to_vec();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.into()
    }

    /// Anyone can make a checksum, and a cursor relies on ranges that do not overlap.
    fn is_sound(&self) -> bool {
        let are_apart = self.places.is_sorted_by(|one, next| one.range.ends_by(&next.range.start));
        are_apart && self.places.iter().all(|place| !place.range.is_empty()) && *self != Self::default()
    }

    /// The part of a token that is of `range`.
    pub fn parse(bytes: &[u8], range: &KeyRange) -> Result<Self> {
        let body =
            bytes.split_last_chunk().filter(|(body, checksum)| crc32fast::hash(body).to_le_bytes() == **checksum);
        let token = body.and_then(|(body, _)| Self::decode(body).ok()).filter(Self::is_sound);
        let mut token = token.ok_or_else(|| Error::invalid("the token is not one that a change stream gave"))?;
        if token.range.intersect(range) != *range {
            return Err(Error::invalid(
                "the token is of a stream that lacked some of these keys; give that stream's range",
            ));
        }
        token.places.iter_mut().for_each(|place| place.range = place.range.intersect(range));
        token.places.retain(|place| !place.range.is_empty());
        Ok(token)
    }
}

/// Whether two tokens differ in no more than their watermarks.
pub fn is_same_position(one: &[u8], other: &[u8]) -> bool {
    let places = |token| Token::parse(token, &KeyRange::all()).map(|token| token.places).ok();
    places(one) == places(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_can_be_narrowed_but_not_widened_cut_or_made_to_overlap() {
        let at = |sequence| ChangePosition { history_id: 1, sequence, after_ms: 0 };
        let mut token = Token { range: KeyRange::new("a", "z"), ..Token::default() };
        for (start, stop, sequence) in [("a", "c", 1), ("c", "m", 1), ("m", "z", 2)] {
            token.add(&KeyRange::new(start, stop), at(sequence));
        }
        let (bytes, part) = (token.to_bytes(), KeyRange::new("b", "d"));
        assert_eq!(Token::parse(&bytes, &part).unwrap().places, [Place { range: part.clone(), position: at(1) }]);
        assert!(Token::parse(&bytes, &KeyRange::all()).is_err());
        assert!((0..bytes.len()).all(|length| Token::parse(&bytes[..length], &part).is_err()));
        token.add(&KeyRange::new("n", "z"), at(3));
        assert!(Token::parse(&token.to_bytes(), &part).is_err());
    }
}
