//! The messages of `proto/staffa/v1`, and their conversions to and from the model.

mod access;
mod admin;
mod bulk_load;
mod changes;
mod error;
mod filters;
mod internal;
mod predicates;
mod read;
mod region;
mod replication;
mod row;
mod status;
mod write;

use bytes::Bytes;
use staffa_model as model;

pub use admin::CommandRequest;
pub use error::{from_status, to_status};
pub use generated::*;
pub use internal::unpack;
pub use region::{parse_id, parse_region};
pub use row::Row;

#[allow(clippy::all, dead_code, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/staffa.v1.rs"));
}

/// The proto's message with each [`Call`] left encoded, so that a call that cannot be decoded fails alone.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MultiplexRequest {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub calls: Vec<Bytes>,
}

/// A field that the proto calls required. An unset `oneof` may also be a case from a newer release.
pub fn required<T>(field: Option<T>, name: &str) -> model::Result<T> {
    field.ok_or_else(|| model::Error::invalid(format!("{name} is not set")))
}

/// Converts each item of a list.
pub fn each<A, B: TryFrom<A, Error = model::Error>>(
    items: impl IntoIterator<Item = A, IntoIter: ExactSizeIterator>,
) -> model::Result<Vec<B>> {
    // Collecting results would lose the length, and grow the vector in steps.
    let items = items.into_iter();
    let mut converted = Vec::with_capacity(items.len());
    for item in items {
        converted.push(item.try_into()?);
    }
    Ok(converted)
}

/// Converts each item of a list, when that cannot fail.
pub fn list<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

fn known<E: TryFrom<i32>>(number: i32, name: &str) -> model::Result<E> {
    E::try_from(number).map_err(|_| model::Error::invalid(format!("{number} is not a {name}")))
}

/// For the arm that matching one of the model's open enums needs.
pub fn not_in_api(what: &str) -> model::Error {
    model::ErrorKind::Unsupported.error(format!("the gRPC API has no form for this {what}"))
}

pub fn nonce_bytes(nonce: Option<u128>) -> Bytes {
    nonce.map_or_else(Bytes::new, |id| Bytes::copy_from_slice(&id.to_be_bytes()))
}

fn parse_nonce(bytes: &[u8]) -> model::Result<Option<u128>> {
    match bytes.try_into() {
        Ok(id) => Ok(Some(u128::from_be_bytes(id))),
        Err(_) if bytes.is_empty() => Ok(None),
        Err(_) => Err(model::Error::invalid(format!("a nonce is 16 bytes, not {}", bytes.len()))),
    }
}
