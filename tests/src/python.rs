//! What the scenarios that run Python share.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};

use serde_json::{Value, json};

use crate::cluster::{ROOT, run};

/// The interpreter of `tests/python-env`, which must have run once outside the cluster.
pub fn python() -> PathBuf {
    static VIRTUALENV: LazyLock<String> = LazyLock::new(|| run(&format!("{ROOT}/tests/python-env"), &[]));
    Path::new(VIRTUALENV.trim()).join("bin/python")
}

/// Loads a stand-in for a stock image, once, and returns its tag. It has bash, busybox, Python and the account `user`.
pub fn sandbox_image() -> &'static str {
    const TAG: &str = "local.test/sandbox:1";
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(run(&format!("{ROOT}/tests/sandbox-image"), &[TAG])));
    TAG
}

/// Loads the image of `examples/code-interpreter`, once, and returns the spec of the pool in that file of the example,
/// with one warm pod.
pub fn interpreter_pool(file: &str) -> Value {
    const TAG: &str = "local.test/code-interpreter:1";
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(run(&format!("{ROOT}/tests/interpreter-image"), &[TAG])));

    let example = std::fs::read_to_string(format!("{ROOT}/examples/code-interpreter/{file}"));
    let mut pool: Value =
        serde_saphyr::from_str(&example.expect("the example is there")).expect("it is YAML");
    let mut spec = pool["spec"].take();
    spec["warm"] = json!(1);
    let container = &mut spec["template"]["spec"]["containers"][0];
    container["image"] = json!(TAG);
    container["resources"]["requests"] = json!({"cpu": "1m", "memory": "1Mi", "ephemeral-storage": "1Mi"});
    spec
}
