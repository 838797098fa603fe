//! The keys file, read again when it changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::{Mutex, RwLock};
use warmpod_runtime::workers::every;

use crate::keys::Keys;
use crate::metrics::{KEYS, KEYS_FILE_BROKEN};

const RELOAD_EVERY: Duration = Duration::from_secs(1);

pub struct KeysFile {
    path: PathBuf,
    served: Vec<String>,
    /// What `keys` was made from.
    text: Mutex<String>,
    keys: RwLock<Arc<Keys>>,
}

impl KeysFile {
    pub async fn open(path: PathBuf, served: Vec<String>) -> anyhow::Result<KeysFile> {
        let context = || format!("cannot read the keys in {} (--keys-file)", path.display());
        let text = tokio::fs::read_to_string(&path).await.with_context(context)?;
        let keys = Keys::parse(&text, &served).map_err(|problem| anyhow!(problem)).with_context(context)?;
        KEYS.set(keys.count() as f64);
        Ok(KeysFile { path, served, text: text.into(), keys: Arc::new(keys).into() })
    }

    pub fn keys(&self) -> Arc<Keys> {
        self.keys.read().clone()
    }

    pub async fn follow(&self) -> ! {
        every(RELOAD_EVERY, "read the keys file", async || {
            let outcome = self.reload().await;
            KEYS_FILE_BROKEN.set(f64::from(outcome.is_err()));
            outcome.map_err(|problem| {
                format!("{}: {problem}. The last good keys stay in use", self.path.display())
            })
        })
        .await
    }

    pub async fn reload(&self) -> Result<(), String> {
        let text = tokio::fs::read_to_string(&self.path).await.map_err(|error| error.to_string())?;
        if *self.text.lock() != text {
            let keys = Keys::parse(&text, &self.served)?;
            tracing::info!(count = keys.count(), "the keys have changed");
            KEYS.set(keys.count() as f64);
            (*self.keys.write(), *self.text.lock()) = (Arc::new(keys), text);
        }
        Ok(())
    }
}
