fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=proto");
    let files = protox::compile(["warmpod/events/v1/events.proto"], ["proto"])?;
    Ok(prost_build::Config::new().btree_map(["."]).compile_fds(files)?)
}
