//! Stand-ins for what a cluster runs on: the bucket, disks, etcd and gRPC.

mod disk;
mod etcd;
mod network;
mod remote_store;
mod store;

pub use disk::{Condition, SimulatedDisk};
pub use etcd::SimulatedEtcd;
pub use network::{Directory, Listener, SimulatedNetwork};
pub use remote_store::RemoteStore;
pub use store::SimulatedStore;
