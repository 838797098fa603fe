use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=proto");
    let files = protox::compile(["warmpod/v1/leases.proto"], ["proto"])?;
    let encoded = files.encode_to_vec();
    std::fs::write(format!("{}/descriptors.bin", std::env::var("OUT_DIR")?), &encoded)?;
    tonic_prost_build::configure()
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .btree_map(".")
        .compile_fds(files)?;
    pbjson_build::Builder::new()
        .register_descriptors(&encoded)?
        .btree_map(["."])
        .emit_fields()
        .ignore_unknown_fields()
        .build(&[".warmpod"])?;
    Ok(())
}
