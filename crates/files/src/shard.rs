//! The value of `--shard I/N`.

use std::str::FromStr;

/// One of several workers. `index` counts from 0, and is below `count`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const ONLY: Self = Self { index: 0, count: 1 };
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }))
            .filter(|shard| shard.index < shard.count)
            .ok_or("give a number from 0 and a larger one, as in 0/4; the last of four is 3/4")
    }
}
