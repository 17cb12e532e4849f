//! Writes an answer, in the form of its call.

use bytes::Bytes;

use super::{BINARY_VERSION, COMPACT_ID, COMPACT_VERSION, Envelope, Kind, Protocol};

const REPLY: u8 = 2;
const EXCEPTION: u8 = 3;

pub struct Writer {
    protocol: Protocol,
    is_framed: bool,
    bytes: Vec<u8>,
    /// In the struct that is being written.
    last_field: i16,
}

pub trait Encode {
    const KIND: Kind;

    fn encode(self, out: &mut Writer);
}

impl Writer {
    /// Its fields are the result, which is number 0, or one of the exceptions that the method declares.
    pub fn reply(to: &Envelope) -> Self {
        Self::new(to, REPLY)
    }

    /// Its fields are those of Thrift's own exception.
    pub fn exception(to: &Envelope) -> Self {
        Self::new(to, EXCEPTION)
    }

    fn new(&Envelope { protocol, is_framed, ref method, sequence }: &Envelope, message_type: u8) -> Self {
        let mut out = Self { protocol, is_framed, bytes: Vec::with_capacity(256), last_field: 0 };
        out.bytes.resize(if is_framed { 4 } else { 0 }, 0);
        if protocol == Protocol::Binary {
            out.bytes.extend(BINARY_VERSION.into_iter().chain([message_type]));
            method.as_str().encode(&mut out);
            sequence.encode(&mut out);
        } else {
            out.bytes.extend([COMPACT_ID, message_type << 5 | COMPACT_VERSION]);
            out.varint((sequence as u32).into());
            method.as_str().encode(&mut out);
        }
        out
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.push(0);
        if self.is_framed {
            let length = self.bytes.len() as u32 - 4;
            self.bytes[..4].copy_from_slice(&length.to_be_bytes());
        }
        self.bytes
    }

    pub fn result(&mut self, value: impl Encode) {
        self.field(0, value);
    }

    pub fn field<T: Encode>(&mut self, number: i16, value: T) {
        let (code, header_at) = (T::KIND.code(self.protocol), self.bytes.len());
        match (self.protocol, number - self.last_field) {
            (Protocol::Compact, step @ 1..=15) => self.bytes.push((step as u8) << 4 | code),
            _ => {
                self.bytes.push(code);
                number.encode(self);
            }
        }
        value.encode(self);
        self.last_field = number;
        // The compact protocol has a field's flag in the place of its type.
        if (self.protocol, T::KIND) == (Protocol::Compact, Kind::Bool) {
            let flag = self.bytes.pop().unwrap_or_default();
            self.bytes[header_at] = self.bytes[header_at] & 0xF0 | flag;
        }
    }

    pub fn optional(&mut self, number: i16, value: Option<impl Encode>) {
        if let Some(value) = value {
            self.field(number, value);
        }
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    fn length(&mut self, length: usize) {
        match self.protocol {
            Protocol::Binary => (length as i32).encode(self),
            Protocol::Compact => self.varint(length as u64),
        }
    }
}

impl Encode for bool {
    const KIND: Kind = Kind::Bool;

    fn encode(self, out: &mut Writer) {
        out.bytes.push(if !self && out.protocol == Protocol::Compact { 2 } else { self.into() });
    }
}

macro_rules! integers {
    ($($type:ty => $kind:ident),*) => {$(
        impl Encode for $type {
            const KIND: Kind = Kind::$kind;

            fn encode(self, out: &mut Writer) {
                if out.protocol == Protocol::Binary || Self::KIND == Kind::Byte {
                    out.bytes.extend(self.to_be_bytes());
                } else {
                    let number = i64::from(self);
                    out.varint((number << 1 ^ number >> 63) as u64);
                }
            }
        }
    )*};
}
integers!(i8 => Byte, i16 => I16, i32 => I32, i64 => I64);

macro_rules! binaries {
    ($($type:ty),*) => {$(
        impl Encode for $type {
            const KIND: Kind = Kind::Binary;

            fn encode(self, out: &mut Writer) {
                out.length(self.len());
                out.bytes.extend_from_slice(self.as_ref());
            }
        }
    )*};
}
binaries!(&[u8], &str, String, Bytes);

/// Bytes written one after another, as one value.
impl<const N: usize> Encode for [&[u8]; N] {
    const KIND: Kind = Kind::Binary;

    fn encode(self, out: &mut Writer) {
        out.length(self.iter().map(|part| part.len()).sum());
        self.iter().for_each(|part| out.bytes.extend_from_slice(part));
    }
}

/// A struct whose fields a function writes.
pub fn structure(fields: impl FnOnce(&mut Writer)) -> impl Encode {
    Struct(fields)
}

struct Struct<F>(F);

impl<F: FnOnce(&mut Writer)> Encode for Struct<F> {
    const KIND: Kind = Kind::Struct;

    fn encode(self, out: &mut Writer) {
        out.last_field = 0;
        self.0(out);
        out.bytes.push(0);
    }
}

pub struct List<I>(pub I);

impl<T: Encode, I: ExactSizeIterator<Item = T>> Encode for List<I> {
    const KIND: Kind = Kind::List;

    fn encode(self, out: &mut Writer) {
        let (code, count) = (T::KIND.code(out.protocol), self.0.len());
        match (out.protocol, count) {
            (Protocol::Compact, ..15) => out.bytes.push((count as u8) << 4 | code),
            (protocol, _) => {
                out.bytes.push(if protocol == Protocol::Compact { 0xF0 | code } else { code });
                out.length(count);
            }
        }
        self.0.for_each(|item| item.encode(out));
    }
}

pub struct Map<I>(pub I);

impl<K: Encode, V: Encode, I: ExactSizeIterator<Item = (K, V)>> Encode for Map<I> {
    const KIND: Kind = Kind::Map;

    fn encode(self, out: &mut Writer) {
        let ([key, value], count) = ([K::KIND, V::KIND].map(|kind| kind.code(out.protocol)), self.0.len());
        if out.protocol == Protocol::Binary {
            out.bytes.extend([key, value]);
        }
        out.length(count);
        if out.protocol == Protocol::Compact && count > 0 {
            out.bytes.push(key << 4 | value);
        }
        for (key, value) in self.0 {
            key.encode(out);
            value.encode(out);
        }
    }
}
