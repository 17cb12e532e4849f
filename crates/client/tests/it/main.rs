//! The client against a small pretend cluster, whose faults each test scripts.

mod batches;
mod cluster;
mod retries;
mod routes;
mod scans;
