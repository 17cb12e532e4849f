//! The server and `Remote`, over loopback, in front of a scripted backend.

mod backend;
mod faults;
mod orders;
mod peers;
mod plain;
mod round_trip;
