//! A bearer token in a file that is rotated. kube's own reader would send the newline that `echo` leaves.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use http::HeaderValue;
use parking_lot::Mutex;

pub struct TokenFile {
    path: PathBuf,
    last: Mutex<HeaderValue>,
}

impl TokenFile {
    pub fn open(path: PathBuf) -> anyhow::Result<TokenFile> {
        // The file is not named, because a common slip is to paste the token itself there.
        let first = read(&path).context("cannot read the token file for the API server")?;
        Ok(TokenFile { path, last: Mutex::new(first) })
    }

    /// While the file is empty or missing, as in the middle of a rotation, the last token stands.
    pub fn header(&self) -> HeaderValue {
        let mut last = self.last.lock();
        if let Ok(header) = read(&self.path) {
            *last = header;
        }
        last.clone()
    }
}

fn read(path: &Path) -> anyhow::Result<HeaderValue> {
    let text = std::fs::read_to_string(path)?;
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(!token.is_empty(), "it is empty");
    let mut header =
        HeaderValue::try_from(format!("Bearer {token}")).context("it holds more than a token")?;
    header.set_sensitive(true);
    Ok(header)
}
