//! The one cluster that all scenarios share.

use std::process::Command;
use std::sync::Once;

use crate::binary;

pub const IMAGE: &str = "local.test/warmpod-example:1";
pub const AGENT_IMAGE: &str = "local.test/warmpod-agent:1";
/// Busybox alone, with no accounts.
pub const BUSYBOX: &str = "local.test/busybox:1";
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/local/cluster");

/// Runs a program, which must succeed, and returns its output.
pub fn run(program: &str, args: &[&str]) -> String {
    let output =
        Command::new(program).args(args).output().unwrap_or_else(|error| panic!("{program}: {error}"));
    assert!(output.status.success(), "{program} {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("its output is text")
}

pub fn postgres_url() -> String {
    std::env::var("CLUSTER_POSTGRES")
        .expect("run this with `make test`, or under `deploy/local/cluster exec`")
}

/// Installs the resource's definition that this build of the command prints.
pub fn define_resource(warmpod: &str) {
    run("sh", &["-c", r#""$0" crd | kubectl apply -f -"#, warmpod]);
    run("kubectl", &["wait", "--for=condition=Established", "crd/warmpools.warmpod.dev"]);
}

/// Installs the resource's definition and the images of the example and the agent, once.
pub fn prepare() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        postgres_url();
        warmpod_runtime::install_crypto();
        define_resource(&binary("warmpod"));
        run(SCRIPT, &["program-image", IMAGE, &binary("warmpod-example")]);
        run(SCRIPT, &["program-image", AGENT_IMAGE, &binary("warmpod-agent")]);
    });
}
