//! What a caller says of a file: its path, and the query of /files.

use std::path::PathBuf;

use super::place::MAX_PATH_BYTES;
use crate::error::{Code, Result};
use crate::user::User;

#[derive(Debug, Default, PartialEq)]
pub struct Query {
    pub path: Option<String>,
    pub username: Option<String>,
    pub mode: Option<u32>,
    pub symlink: Option<String>,
}

impl Query {
    /// Other names, such as a signed URL's, are ignored.
    pub fn parse(text: &str) -> Result<Self> {
        // The decoder would put U+FFFD in the place of other bytes, and so name another file.
        if percent_encoding::percent_decode_str(text).decode_utf8().is_err() {
            return Err(Code::InvalidArgument.because("the query is not UTF-8"));
        }
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            match &*name {
                "path" => query.path = Some(value.into()).filter(|path: &String| !path.is_empty()),
                "username" => query.username = Some(value.into()),
                "mode" => query.mode = Some(octal_mode(&value)?),
                "symlink" => query.symlink = Some(value.into()),
                _ => {}
            }
        }
        Ok(query)
    }

    pub fn required_path(&self) -> Result<&str> {
        self.path.as_deref().ok_or_else(|| Code::InvalidArgument.because("the query has no `path`"))
    }
}

fn octal_mode(text: &str) -> Result<u32> {
    let digits = text.trim().trim_start_matches("0o");
    let mode = u32::from_str_radix(digits, 8).ok().filter(|mode| *mode <= 0o7777);
    mode.ok_or_else(|| Code::InvalidArgument.because("`mode` must be octal and at most 7777, such as 755"))
}

/// The absolute path. An empty one is where the user's commands start.
pub fn resolve(user: &User, path: &str) -> Result<PathBuf> {
    if path.contains('\0') {
        return Err(Code::InvalidArgument.because("a path cannot hold a NUL character"));
    }
    if path.len() >= MAX_PATH_BYTES {
        return Err(Code::InvalidArgument.because(format!("a path must have under {MAX_PATH_BYTES} bytes")));
    }
    Ok(user.resolve(path))
}

/// For a call that changes something: a path that was left out by mistake must not mean the user's whole folder.
pub fn resolve_given(user: &User, path: &str) -> Result<PathBuf> {
    if path.is_empty() {
        return Err(Code::InvalidArgument.because("the path is empty"));
    }
    resolve(user, path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_query_survives_its_encoding(path in ".{1,20}", user in ".{0,8}", mode in 0..=0o7777_u32, lead in "0?|0o") {
            let mode_text = format!("{lead}{mode:o}");
            let pairs = [("signature", "x"), ("path", &path), ("username", &user), ("mode", &mode_text)];
            let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
            let query = Query { path: Some(path), username: Some(user), mode: Some(mode), symlink: None };
            prop_assert_eq!(Query::parse(&text), Ok(query));
        }

        #[test]
        fn no_query_gives_a_damaged_path_or_a_wild_mode(text in "((path|mode)=(%[0-9a-f]{2}|[-+0-9%o]){0,6}&){0,2}") {
            let query = Query::parse(&text).unwrap_or_default();
            prop_assert!(!query.path.unwrap_or_default().contains(char::REPLACEMENT_CHARACTER));
            prop_assert!(query.mode.unwrap_or_default() <= 0o7777);
        }
    }
}
