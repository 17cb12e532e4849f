//! Stand-ins for what a cluster runs on: the bucket, etcd and gRPC.

mod etcd;
mod network;
mod remote_store;
mod store;

pub use etcd::SimulatedEtcd;
pub use network::{Directory, Listener, SimulatedNetwork};
pub use remote_store::RemoteStore;
pub use store::SimulatedStore;
