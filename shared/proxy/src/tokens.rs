//! Recognising warmpod's own tokens among the headers that a pod's server may have a use for.

use data_encoding::BASE64URL_NOPAD;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use warmpod_model::agent::TOKEN_HEADER;

/// Whether an `authorization` has a login, or a Kubernetes token that warmpod would take.
pub fn is_callers(authorization: &HeaderValue) -> bool {
    if authorization.as_bytes().split(u8::is_ascii_whitespace).any(|word| word.starts_with(b"wpl_")) {
        return true;
    }
    let claims = authorization.as_bytes().split(|byte| *byte == b'.').nth(1);
    let claims = claims.and_then(|text| BASE64URL_NOPAD.decode(text).ok());
    let claims: Value = claims.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let is_ours = |audience: &Value| audience == "warmpod";
    is_ours(&claims["aud"]) || claims["aud"].as_array().is_some_and(|all| all.iter().any(is_ours))
}

/// With its agent's token, the code in a pod could sign previews, and run commands as any of the pod's users.
pub fn withhold_agents(headers: &mut HeaderMap) {
    if headers.get_all(TOKEN_HEADER).iter().any(|value| value.as_bytes().starts_with(b"wpa_")) {
        headers.remove(TOKEN_HEADER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::map;

    #[test]
    fn a_callers_token_is_told_from_an_applications_login() {
        let bearer = |claims: &str| format!("Bearer head.{}.tail", BASE64URL_NOPAD.encode(claims.as_bytes()));
        let is = |text: &str| is_callers(&text.try_into().unwrap());
        assert!(is(&bearer(r#"{"aud":["other","warmpod"]}"#)) && is(&bearer(r#"{"aud":"warmpod"}"#)));
        assert!(is("Bearer wpl_secret.uid") && is("bearer  wpl_secret.uid"));
        for other in [&bearer(r#"{"aud":["shop"]}"#), &bearer("[]"), &bearer("{"), "Basic dXNlcjo=", ".", ""]
        {
            assert!(!is(other), "{other}");
        }
    }

    #[test]
    fn only_an_agents_token_is_withheld() {
        for (token, stays) in [("wpa_lease_signature", false), ("the application's", true)] {
            let mut headers = map(&[(TOKEN_HEADER, token)]);
            withhold_agents(&mut headers);
            assert_eq!(headers.contains_key(TOKEN_HEADER), stays);
        }
    }
}
