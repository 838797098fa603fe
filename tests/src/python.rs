//! What the scenarios that run Python share.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};

use crate::cluster::{ROOT, run};

/// The interpreter of `tests/python-env`, which must have run once outside the cluster.
pub fn python() -> PathBuf {
    static VIRTUALENV: LazyLock<String> = LazyLock::new(|| run(&format!("{ROOT}/tests/python-env"), &[]));
    Path::new(VIRTUALENV.trim()).join("bin/python")
}

/// Loads the image of `examples/sandbox`, once, and returns its tag.
pub fn sandbox_image() -> &'static str {
    const TAG: &str = "local.test/sandbox:1";
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(run(&format!("{ROOT}/tests/sandbox-image"), &[TAG])));
    TAG
}
