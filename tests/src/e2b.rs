//! The E2B adapter, and the SDK that calls it.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cluster::{ROOT, run};
use crate::{Process, Stack, free_port};

/// One replica of the adapter. It ends when dropped.
pub struct E2b {
    pub process: Process,
    pub port: u16,
    /// The replicas of a stack share it.
    pub keys_file: PathBuf,
}

impl E2b {
    /// It opens every pool of the stack, for the owner `ann`.
    pub const KEY: &str = "e2b_0123456789abcdef0123456789abcdef";

    /// The interpreter that has this version of the SDK. `tests/e2b/env` must have run once outside the cluster.
    pub fn python(version: &str) -> PathBuf {
        Path::new(run(&format!("{ROOT}/tests/e2b/env"), &[version]).trim()).join("bin/python")
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// All that the SDK needs in its environment.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [("E2B_API_URL", self.url()), ("E2B_SANDBOX_URL", self.url()), ("E2B_API_KEY", E2b::KEY.into())]
    }
}

impl Stack {
    /// Starts one more replica of the E2B adapter. The SDK's default template is the pool `base`.
    pub async fn e2b(&self) -> E2b {
        self.e2b_with("localhost", &[]).await
    }

    /// The same, with its sandboxes' hosts under `domain`, and with more flags.
    pub async fn e2b_with(&self, domain: &str, flags: &[&str]) -> E2b {
        self.e2b_of(&self.urls[0], domain, flags).await
    }

    /// The same, with the lease API at this URL.
    pub async fn e2b_of(&self, api: &str, domain: &str, flags: &[&str]) -> E2b {
        let (port, keys_file) = (free_port(), self.folder.join("e2b-keys.yaml"));
        if !keys_file.exists() {
            let keys = json!({"keys": [{"key": E2b::KEY, "namespace": self.namespace(), "owner": "ann"}]});
            std::fs::write(&keys_file, keys.to_string()).expect("a file can be written");
        }
        let (listen, domain) = (format!("127.0.0.1:{port}"), format!("{domain}:{port}"));
        let own = ["--listen", &listen, "--domain", &domain, "--keys-file", &keys_file.to_string_lossy()];
        let process = self.adapter_of(api, "e2b", &[&own, flags].concat()).await;
        E2b { process, port, keys_file: keys_file.clone() }
    }
}
