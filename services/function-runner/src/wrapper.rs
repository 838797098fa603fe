//! The runner's side of the wrapper, whose source is in `../wrapper`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use bytes::Bytes;

pub const FILE: &str = "warmpod-wrapper";
pub const PORT: u16 = 9446;
/// More than the wrapper keeps of standard error.
pub const STDERR_LIMIT: usize = 1024 * 1024;

static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/wrapper"));

/// Writes the wrapper into a folder, for any user to run.
pub fn install(folder: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(cfg!(target_os = "linux"), "only a build for Linux has the wrapper");
    // An init container can run again while the old file is in use, and then only a rename replaces it.
    let (draft, path) = (folder.join(format!(".{FILE}")), folder.join(FILE));
    std::fs::write(&draft, PROGRAM)
        .and_then(|()| std::fs::set_permissions(&draft, Permissions::from_mode(0o755)))
        .and_then(|()| std::fs::rename(&draft, &path))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn request(input: Bytes, traceparent: &str) -> http::Request<Bytes> {
    let mut request = http::Request::post("/evaluate").header(http::header::CONTENT_LENGTH, input.len());
    if !traceparent.is_empty() {
        request = request.header(warmpod_runtime::telemetry::TRACEPARENT, traceparent);
    }
    request.body(input).expect("a number and our own traceparent are valid headers")
}

/// How a run of the function went.
pub struct Run {
    pub ending: Ending,
    pub stdout: Bytes,
    pub stderr: Bytes,
}

pub enum Ending {
    Success,
    Failure(String),
    TooLarge,
}

/// `None` if the reply is not the wrapper's account of a run; a service mesh may answer in its place.
pub fn read_reply(head: &http::response::Parts, mut body: Bytes) -> Option<Run> {
    let header = |name| head.headers.get(name)?.to_str().ok();
    let length = header("warmpod-stderr-length")?.parse().ok().filter(|length| *length <= body.len())?;
    let ending = match (head.status.as_u16(), header("warmpod-failure")) {
        (200, None) => Ending::Success,
        (200, Some(why)) => Ending::Failure(warmpod_model::clip(why, 200)),
        (413, _) => Ending::TooLarge,
        _ => return None,
    };
    Some(Run { ending, stderr: body.split_to(length), stdout: body })
}
