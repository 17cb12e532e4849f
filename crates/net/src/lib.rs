//! What the servers of gRPC, HBase's RPC, Thrift, REST and the console share.

mod authenticator;
mod budget;
mod call_task;
mod http1;
mod listener;
mod protobuf;
mod scanners;
mod serve;
pub mod stream;
mod tls;

pub use authenticator::{Authenticator, Peer};
pub use budget::{Budget, Ticket};
pub use call_task::run_call;
pub use http1::{PROMPT, serve_http};
pub use listener::{Accepted, Connection, GRACE, Listener, MAX_CONNECTIONS};
pub use protobuf::decode;
pub use scanners::{HELD_PER_REQUEST_BYTE, SCANNER_LEASE, Scanners};
pub use serve::{Protocol, note_end, serve};
pub use tls::ServerTls;
