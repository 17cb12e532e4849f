//! Reads numbers, and the headers of fields and containers.

use super::{Fault, Kind, Protocol};

type Result<T> = std::result::Result<T, Fault>;

pub struct Reader<'a> {
    protocol: Protocol,
    pub rest: &'a [u8],
    /// The compact protocol has a field's flag in its header.
    field_flag: Option<bool>,
}

impl<'a> Reader<'a> {
    pub fn new(protocol: Protocol, bytes: &'a [u8]) -> Self {
        Self { protocol, rest: bytes, field_flag: None }
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or(Fault::Short)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or(Fault::Short)
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.field_flag.take().map_or_else(|| Ok(self.byte()? == 1), Ok)
    }

    pub fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Fault::Malformed("a number is over ten bytes long".into()))
    }

    /// A signed number, as wide as its type.
    pub fn integer<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let number = if self.protocol == Protocol::Binary || size_of::<T>() == 1 {
            let first = i64::from(self.byte()? as i8);
            self.take(size_of::<T>() - 1)?.iter().fold(first, |number, &byte| number << 8 | i64::from(byte))
        } else {
            let zigzag = self.varint()?;
            (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
        };
        number.try_into().map_err(|_| Fault::Malformed(format!("{number} is too large for its type")))
    }

    /// A count of bytes or items, as claimed.
    pub fn length(&mut self) -> Result<usize> {
        let length = match self.protocol {
            Protocol::Binary => self.integer::<i32>()?.into(),
            Protocol::Compact => self.varint()? as i64,
        };
        match length {
            0..=0x7FFF_FFFF => Ok(length as usize),
            _ => Err(Fault::Malformed(format!("a length cannot be {length}"))),
        }
    }

    /// The number and type of the field after the one numbered `last`. None at the end of the struct.
    pub fn field(&mut self, last: i16) -> Result<Option<(i16, Kind)>> {
        Ok(Some(match (self.byte()?, self.protocol) {
            (0, _) => return Ok(None),
            (code, Protocol::Binary) => (self.integer()?, self.kind(code)?),
            (header, Protocol::Compact) => {
                let (step, kind) = (i16::from(header >> 4), self.kind(header & 0xF)?);
                self.field_flag = (kind == Kind::Bool).then_some(header & 0xF == 1);
                (if step == 0 { self.integer()? } else { last.wrapping_add(step) }, kind)
            }
        }))
    }

    /// The type and count of a list's or a set's items. None if it is empty.
    pub fn list(&mut self) -> Result<Option<(Kind, usize)>> {
        let (code, count) = match (self.byte()?, self.protocol) {
            (code, Protocol::Binary) => (code, self.length()?),
            (header @ 0xF0.., Protocol::Compact) => (header & 0xF, self.length()?),
            (header, Protocol::Compact) => (header & 0xF, usize::from(header >> 4)),
        };
        Ok(if count == 0 { None } else { Some((self.kind(code)?, count)) })
    }

    /// The types of a map's keys and values, and the count of its entries. None if it is empty.
    pub fn map(&mut self) -> Result<Option<([Kind; 2], usize)>> {
        let (key, value, count) = match self.protocol {
            Protocol::Binary => (self.byte()?, self.byte()?, self.length()?),
            Protocol::Compact => {
                let count = self.length()?;
                let codes = if count == 0 { 0 } else { self.byte()? };
                (codes >> 4, codes & 0xF, count)
            }
        };
        Ok(if count == 0 { None } else { Some(([self.kind(key)?, self.kind(value)?], count)) })
    }

    fn kind(&self, code: u8) -> Result<Kind> {
        Kind::from_code(code, self.protocol)
    }
}
