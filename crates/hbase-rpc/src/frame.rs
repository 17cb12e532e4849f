//! What surrounds a message.
//!
//! ```text
//! call, answer   length of the rest (4) | header | message | cells      the header and message each after a varint length
//! ```

use std::io;

use bytes::{Buf, Bytes};
use prost::Message;
use staffa_hbase::wire;
use staffa_net::stream::malformed;

use crate::{Answer, Result};

pub const MAX_HEADER_BYTES: usize = 64 << 10;

/// Takes a call's header or its message.
pub fn delimited(frame: &mut Bytes, max_bytes: usize) -> io::Result<Bytes> {
    match prost::decode_length_delimiter(&mut *frame).map_err(malformed)? {
        length if length <= frame.remaining().min(max_bytes) => Ok(frame.split_to(length)),
        length => Err(malformed(format_args!("a part of a call claims {length} bytes"))),
    }
}

/// An answer's frame, up to its cells.
pub fn head(id: u32, answer: Result<Answer>, cell_bytes: usize) -> Vec<u8> {
    let thrown = answer.as_ref().err().map(|exception| wire::Thrown {
        class: exception.full_class(),
        text: exception.to_string(),
        is_final: Some(!exception.is_retryable),
    });
    let cells = (cell_bytes > 0).then_some(wire::CellBlockSize { bytes: cell_bytes as u32 });
    let header = wire::AnswerHeader { id, thrown, cells }.encode_length_delimited_to_vec();
    let message = answer.map_or_else(|_| Vec::new(), |Answer(message)| message);
    [&((header.len() + message.len() + cell_bytes) as u32).to_be_bytes()[..], &header, &message].concat()
}
