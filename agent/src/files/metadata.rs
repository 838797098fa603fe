//! A file's metadata: the `X-Metadata-*` headers of its upload, kept as extended attributes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::path::Path;

use hyper::HeaderMap;
use rustix::fs::{self, XattrFlags};
use rustix::io::Errno;

use super::fault::{invalid, over_limit};

pub type Metadata = BTreeMap<String, String>;

const HEADER_PREFIX: &str = "x-metadata-";
const PREFIX: &str = "user.e2b.";
const MAX_KEY_BYTES: usize = 255 - PREFIX.len();
const MAX_UPLOAD_BYTES: usize = 4096;
/// The sandbox's code can set more than an upload can.
const MAX_STORED_BYTES: usize = 64 << 10;

pub fn from_headers(headers: &HeaderMap) -> Result<Metadata> {
    let mut metadata = Metadata::new();
    for name in headers.keys() {
        let Some(key) = name.as_str().strip_prefix(HEADER_PREFIX) else { continue };
        if key.is_empty() || key.len() > MAX_KEY_BYTES {
            return Err(invalid(format!("a metadata key must have 1 to {MAX_KEY_BYTES} characters")));
        }
        let value = headers[name].to_str().ok().filter(|value| !value.contains('\t'));
        let value = value.ok_or_else(|| invalid(format!("the metadata '{key}' is not printable ASCII")))?;
        metadata.insert(key.into(), value.into());
    }
    if metadata.iter().map(|(key, value)| PREFIX.len() + key.len() + value.len()).sum::<usize>()
        > MAX_UPLOAD_BYTES
    {
        return Err(invalid(format!("a file's metadata is limited to {MAX_UPLOAD_BYTES} bytes")));
    }
    Ok(metadata)
}

/// A file whose attributes the user may not read, or that has just gone, has none.
pub fn read(path: &Path) -> Result<Metadata> {
    let (mut metadata, mut bytes) = (Metadata::new(), 0);
    for name in names(|buffer| fs::llistxattr(path, buffer)) {
        let Some(key) = name.strip_prefix(PREFIX) else { continue };
        let Some(value) = fetch(|buffer| fs::lgetxattr(path, &name, buffer)) else { continue };
        bytes += name.len() + value.len();
        if bytes > MAX_STORED_BYTES {
            return Err(over_limit(format!("'{}' has more than 64 KiB of metadata", path.display())));
        }
        metadata.insert(key.into(), String::from_utf8_lossy(&value).into());
    }
    Ok(metadata)
}

pub fn replace(file: &File, metadata: &Metadata) -> Result<()> {
    for name in names(|buffer| fs::flistxattr(file, buffer)).iter().filter(|name| name.starts_with(PREFIX)) {
        fs::fremovexattr(file, name)?;
    }
    for (key, value) in metadata {
        fs::fsetxattr(file, format!("{PREFIX}{key}"), value.as_bytes(), XattrFlags::empty()).map_err(
            |error| match error {
                Errno::NOTSUP => Error::new(ErrorKind::InvalidInput, "its file system cannot keep metadata"),
                other => other.into(),
            },
        )?;
    }
    Ok(())
}

/// Whether a new file in its place would lack something, such as an access list. SELinux labels a new file by itself.
pub fn has_other_attributes(path: &Path) -> bool {
    let names = names(|buffer| fs::llistxattr(path, buffer));
    names.iter().any(|name| !name.starts_with(PREFIX) && name != "security.selinux")
}

fn names(list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> Vec<String> {
    String::from_utf8_lossy(&fetch(list).unwrap_or_default())
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

/// The first size nearly always does, and the second is the most that the kernel gives.
fn fetch(call: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> Option<Vec<u8>> {
    [256, 64 << 10].into_iter().find_map(|size| {
        let mut buffer = vec![0; size];
        let length = call(&mut buffer).ok()?;
        buffer.truncate(length);
        Some(buffer)
    })
}

#[cfg(test)]
mod tests {
    use hyper::header::{HeaderName, HeaderValue};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn metadata_comes_back_from_a_file_as_its_headers_gave_it(
            given in prop::collection::btree_map("[a-z0-9._-]{1,120}", "[ -~]{0,400}", 0..4),
        ) {
            let header = |(key, value): (&String, &String)| {
                (HeaderName::try_from(format!("X-Metadata-{key}")).unwrap(), HeaderValue::try_from(value).unwrap())
            };
            let file = tempfile::NamedTempFile::new().unwrap();
            replace(file.as_file(), &Metadata::from([("Stale".into(), "x".into())])).unwrap();
            replace(file.as_file(), &from_headers(&given.iter().map(header).collect()).unwrap()).unwrap();
            prop_assert_eq!(read(file.path()).unwrap(), given);
            prop_assert!(!has_other_attributes(file.path()));
        }
    }
}
