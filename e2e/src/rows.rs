//! Numbered rows of 1 KB that do not compress, scattered over the keys.

use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;
use staffa_client::{Get, Mutation, Table};

const VALUE_BYTES: usize = 1000;

/// Sixteen hexadecimal digits. No two numbers share a key.
pub fn key(number: u64) -> String {
    format!("{:016x}", number.wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

pub fn value(number: u64) -> Vec<u8> {
    let mut value = vec![0; VALUE_BYTES];
    Rng::with_seed(number).fill(&mut value);
    value
}

/// In the family `f`.
pub fn row(number: u64) -> Mutation {
    Mutation::new(key(number)).put("f", "q", value(number))
}

pub async fn load(table: &Table, numbers: Range<u64>) -> Result<()> {
    let mut writer = table.writer();
    for number in numbers {
        writer.write(row(number), ()).await?;
    }
    Ok(writer.flush().await?)
}

/// Fails unless the row is as it was written.
pub async fn read(table: &Table, number: u64) -> Result<()> {
    let row = table.get(Get::new(key(number))).await?;
    ensure!(row.value("f", "q") == Some(&value(number)), "row {number} is missing or wrong");
    Ok(())
}
