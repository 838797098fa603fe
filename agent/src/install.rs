//! Copies this program into the volume that the sandbox's container runs it from.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::{Error, Result};

/// An init container may run again, and then finds an earlier copy, whole or not.
pub fn install(folder: &Path) -> Result<()> {
    let partial = folder.join(".warmpod-agent.partial");
    fs::copy("/proc/self/exe", &partial)
        .and_then(|_| fs::set_permissions(&partial, Permissions::from_mode(0o755)))
        .and_then(|()| fs::rename(&partial, folder.join("warmpod-agent")))
        .map_err(|error| Error::io(format_args!("cannot copy the agent to {}", folder.display()), error))
}
