//! Signed URLs, with which somebody who has no token reads or writes one file.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use data_encoding::BASE64_NOPAD;
use http::Method;
use url::form_urlencoded;

use crate::error::Error;

pub const PATH: &str = "/files";

/// A URL that is well formed and has not expired. Whose it is remains to be found.
#[derive(Clone)]
pub struct SignedUrl {
    /// For the agent. It is made anew from what was signed, so the agent cannot read another path out of it.
    pub query: String,
    /// The last part of the path.
    pub file_name: String,
    /// Has hashed all that precedes the token, so that a long path is not hashed again for each sandbox.
    before_token: Context,
    after_token: String,
    signature: Vec<u8>,
}

pub fn invalid() -> Error {
    Error::unauthenticated("the signature is not valid, or its sandbox has ended")
}

impl SignedUrl {
    /// `None` if the query has no signature. `now` is in Unix seconds.
    pub fn parse(method: &Method, query: &str, now: u64) -> Result<Option<SignedUrl>, Error> {
        let field = |name| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value).unwrap_or_default()
        };
        let [path, user, signature, expiration] =
            ["path", "username", "signature", "signature_expiration"].map(field);
        if signature.is_empty() {
            return Ok(None);
        }
        let operation = match *method {
            Method::GET | Method::HEAD => "read",
            Method::POST => "write",
            _ => return Err(Error::unauthenticated("a signed URL takes GET or POST")),
        };
        // An unescaped plus arrives as a space.
        let encoded = signature.strip_prefix("v1_").ok_or_else(invalid)?.replace(' ', "+");
        let signature =
            BASE64_NOPAD.decode(encoded.trim_end_matches('=').as_bytes()).map_err(|_| invalid())?;
        // With a colon in the user, the signature of one path and operation could be read as that of others.
        if signature.len() != SHA256_OUTPUT_LEN || user.contains(':') {
            return Err(invalid());
        }
        let mut after_token = String::new();
        if !expiration.is_empty() {
            let expiration: i64 = expiration.parse().map_err(|_| invalid())?;
            if expiration < now.cast_signed() {
                return Err(Error::unauthenticated("signature is already expired"));
            }
            after_token = format!(":{expiration}");
        }
        let mut before_token = Context::new(&SHA256);
        before_token.update(format!("{path}:{operation}:{user}:").as_bytes());
        let signed =
            [("path", &path), ("username", &user)].into_iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(signed).finish();
        let file_name = path.rsplit('/').next().unwrap_or_default().into();
        Ok(Some(SignedUrl { query, file_name, before_token, after_token, signature }))
    }

    pub fn is_signed_with(&self, agent_token: &str) -> bool {
        let mut hash = self.before_token.clone();
        hash.update(agent_token.as_bytes());
        hash.update(self.after_token.as_bytes());
        verify_slices_are_equal(hash.finish().as_ref(), &self.signature).is_ok()
    }
}
