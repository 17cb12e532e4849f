//! Evening out the servers by moving regions, and the regions by splitting and merging them.

mod cost;
mod mover;
mod normalizer;
mod rounds;

pub use mover::Mover;
pub use normalizer::Normalizer;
pub use rounds::Balancer;

/// A look at every region takes time, so a larger cluster gets one less often: every 20 s at 100,000 regions.
fn pause(catalog: &crate::catalog::Catalog) -> std::time::Duration {
    const REGIONS_PER_SECOND: usize = 5000;
    crate::servers::HEARTBEAT_EVERY * catalog.region_count().div_ceil(REGIONS_PER_SECOND).max(1) as u32
}
