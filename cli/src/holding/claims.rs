//! What a token says of itself. Its signature is not checked here: that is the API server's business.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use serde::Deserialize;

/// The shortest life that the API server gives a token.
const LEAST_SECONDS: u32 = 600;

#[derive(Deserialize)]
pub struct Claims {
    iat: u32,
    exp: u32,
    #[serde(rename = "kubernetes.io")]
    pub account: Option<Account>,
}

/// A service account, and the object with which its token is revoked, if there is one.
#[derive(Deserialize)]
pub struct Account {
    pub namespace: String,
    pub serviceaccount: Object,
    pod: Option<Object>,
    secret: Option<Object>,
    node: Option<Object>,
}

#[derive(Deserialize, PartialEq)]
pub struct Object {
    pub name: String,
    uid: Option<String>,
}

impl Claims {
    /// `None` unless the token is a JWT that expires.
    pub fn of(token: &str) -> Option<Claims> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
    }

    pub fn expiry(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.exp.into())
    }

    /// When the token should be replaced. Whoever writes a file gets most of the token's life to do that first, and
    /// the file of a pod's own token is left to the kubelet.
    pub fn due(&self, is_in_file: bool) -> Option<SystemTime> {
        let life = Duration::from_secs(self.life().into());
        match &self.account {
            Some(Account { pod: Some(_), .. }) if is_in_file => None,
            _ => Some(self.expiry() - life / if is_in_file { 10 } else { 2 }),
        }
    }

    /// Asks for a token that lives as long as this one, and is revoked with the same object.
    pub fn successor(&self) -> TokenRequest {
        let spec = TokenRequestSpec {
            audiences: vec!["warmpod".into()],
            expiration_seconds: Some(self.life().max(LEAST_SECONDS).into()),
            bound_object_ref: self.account.as_ref().and_then(Account::binding),
        };
        TokenRequest { spec, ..TokenRequest::default() }
    }

    fn life(&self) -> u32 {
        self.exp.saturating_sub(self.iat)
    }
}

impl Account {
    fn binding(&self) -> Option<BoundObjectReference> {
        // A pod's token names its node too, so the pod comes first.
        let kinds = [("Pod", &self.pod), ("Secret", &self.secret), ("Node", &self.node)];
        let (kind, object) = kinds.into_iter().find_map(|(kind, object)| Some((kind, object.as_ref()?)))?;
        Some(BoundObjectReference {
            api_version: Some("v1".into()),
            kind: Some(kind.into()),
            name: Some(object.name.clone()),
            uid: object.uid.clone(),
        })
    }
}
