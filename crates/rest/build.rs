//! Compiles `proto/hbase/rest.proto` with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/hbase/rest.proto");
    let descriptors = protox::compile(["hbase/rest.proto"], ["../../proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(descriptors)?)
}
