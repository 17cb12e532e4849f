//! Compiles `proto/hbase` with protox, so that building needs no `protoc`.

const FILES: [&str; 10] =
    ["access", "admin", "cluster", "common", "endpoints", "envelope", "files", "filters", "replication", "rows"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/hbase");
    let descriptors = protox::compile(FILES.map(|file| format!("hbase/{file}.proto")), ["../../proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(descriptors)?)
}
