use std::env::var;
use std::error::Error;
use std::process::Command;

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    println!("cargo:rerun-if-changed=wrapper");
    let out = var("OUT_DIR")?;
    let files = protox::compile(["evaluator.proto"], ["proto"])?;
    std::fs::write(format!("{out}/descriptors.bin"), files.encode_to_vec())?;
    tonic_prost_build::configure().build_client(false).bytes(".").compile_fds(files)?;
    compile_wrapper(&format!("{out}/wrapper"))
}

/// Cargo cannot link one target statically and the rest not, so this calls the compiler itself.
fn compile_wrapper(path: &str) -> Result<(), Box<dyn Error>> {
    if var("CARGO_CFG_TARGET_OS")? != "linux" {
        // Such a build is no container's program, so it is never asked for the wrapper.
        return Ok(std::fs::write(path, [])?);
    }
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["wrapper/main.rs", "--crate-name=warmpod_wrapper", "--edition=2024", "-o", path]);
    rustc.args(["--target", &var("TARGET")?, "-Ctarget-feature=+crt-static"]);
    rustc.args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if !rustc.status()?.success() {
        let needs = "it needs the static C library, as in Debian's libc6-dev or Fedora's glibc-static";
        return Err(format!("cannot build the function wrapper; {needs}").into());
    }
    Ok(())
}
