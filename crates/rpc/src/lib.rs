//! Staffa's gRPC API, as defined in `proto/staffa/v1`: [`serve`] answers it from the model's traits, and [`Remote`]
//! gives those traits over a connection. A [`RemoteNetwork`] is how the processes of a cluster reach each other.

mod http2;
mod join;
mod membership;
mod placing;
mod remote;
mod server;
mod wire;

pub use join::RowJoiner;
pub use membership::Membership;
pub use placing::run_call;
pub use remote::{Remote, RemoteNetwork};
pub use server::{Budget, Handlers, Protocol, ServerLimits, Ticket, accept, decode, serve};
