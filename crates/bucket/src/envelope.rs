//! The frame around every object that is read whole.
//!
//! ```text
//! magic (4) | format version (2) | write id (16) | body | CRC-32 of all that precedes (4)
//! ```
//!
//! Numbers are little-endian. The write id keeps the bytes of any two writes apart, which is how a conditional write
//! knows its own object when it reads back.

use bytes::Bytes;
use object_store::path::Path;
use prost::Message;
use staffa_model::{Error, ErrorKind, Result};

/// The length of what [`Format::begin`] returns.
pub const HEADER_BYTES: usize = 22;
/// The length of what [`Format::finish`] appends.
pub const CHECKSUM_BYTES: usize = 4;

/// One kind of object, at one version of its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub magic: [u8; 4],
    pub version: u16,
}

impl Format {
    /// A header, to which the caller appends the body.
    pub fn begin(&self, write_id: u128) -> Vec<u8> {
        [&self.magic[..], &self.version.to_le_bytes(), &write_id.to_le_bytes()].concat()
    }

    /// Appends the checksum.
    pub fn finish(&self, mut object: Vec<u8>) -> Bytes {
        let checksum = crc32fast::hash(&object);
        object.reserve_exact(CHECKSUM_BYTES);
        object.extend_from_slice(&checksum.to_le_bytes());
        object.into()
    }

    /// Checks an object and returns its body.
    pub fn open(&self, path: &Path, object: Bytes) -> Result<Bytes> {
        if object.len() < HEADER_BYTES + CHECKSUM_BYTES {
            return Err(Error::corrupt(path, format_args!("it is only {} bytes long", object.len())));
        }
        // The checksum comes first, so that a damaged version number is not taken for a newer format.
        let (content, checksum) = object.split_at(object.len() - CHECKSUM_BYTES);
        if crc32fast::hash(content).to_le_bytes() != checksum {
            return Err(Error::corrupt(path, "its checksum does not match"));
        }
        if content[..4] != self.magic {
            let (found, wanted) = (content[..4].escape_ascii(), self.magic.escape_ascii());
            return Err(Error::corrupt(path, format_args!("it is of kind {found}, not {wanted}")));
        }
        let version = u16::from_le_bytes([content[4], content[5]]);
        if version != self.version {
            return Err(ErrorKind::Unsupported.error(format!(
                "object {path} has format version {version}; this release of Staffa reads version {}",
                self.version
            )));
        }
        Ok(object.slice(HEADER_BYTES..content.len()))
    }

    /// An object whose body is one message.
    pub fn encode(&self, write_id: u128, message: &impl Message) -> Bytes {
        let mut object = self.begin(write_id);
        object.extend_from_slice(&message.encode_to_vec());
        self.finish(object)
    }

    /// The message in an object made by [`Self::encode`].
    pub fn decode<M: Message + Default>(&self, path: &Path, object: Bytes) -> Result<M> {
        M::decode(self.open(path, object)?).map_err(|error| Error::corrupt(path, error))
    }

    /// As [`Self::decode`], for a message that is the same in every version from this one to `newest`.
    pub fn decode_up_to<M: Message + Default>(&self, newest: u16, path: &Path, object: Bytes) -> Result<M> {
        self.stated_in(&object, newest).decode(path, object)
    }

    /// Of the versions from this one to `newest`, the nearest to that which an object states.
    pub fn stated_in(&self, object: &[u8], newest: u16) -> Self {
        let stated = object.get(4..).and_then(<[u8]>::first_chunk).map_or(0, |&version| u16::from_le_bytes(version));
        Self { version: stated.clamp(self.version, newest), ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { magic: *b"TEST", version: 1 };

    fn decode(object: impl Into<Bytes>) -> Result<String> {
        FORMAT.decode(&Path::from("a/b"), object.into())
    }

    #[test]
    fn the_stored_bytes_are_fixed() {
        let object = FORMAT.encode(0x0102, &"hi".to_owned());
        assert_eq!(object, &b"TEST\x01\0\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x0a\x02hi\xb9\xd9\xd1\xf4"[..]);
        assert_eq!(decode(object).unwrap(), "hi");
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_named_as_damage() {
        let object = FORMAT.encode(7, &"hello".to_owned()).to_vec();
        let flipped = (0..object.len() * 8).map(|bit| {
            let mut damaged = object.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            damaged
        });
        for damaged in flipped.chain((0..object.len()).map(|length| object[..length].to_vec())) {
            let error = decode(damaged).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.message().contains("a/b"), "{error}");
        }
    }

    #[test]
    fn another_kind_is_damage_and_another_version_is_unsupported() {
        let kind_of = |format: Format| decode(format.encode(7, &String::new())).unwrap_err().kind();
        assert_eq!(kind_of(Format { magic: *b"ELSE", ..FORMAT }), ErrorKind::Corrupt);
        assert_eq!(kind_of(Format { version: 2, ..FORMAT }), ErrorKind::Unsupported);
    }
}
