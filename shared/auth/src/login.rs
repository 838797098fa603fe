//! Logins: the tokens of users who have only a kubeconfig. Kubernetes issues tokens to service accounts alone, and a
//! user's own credentials must not be shown to warmpod.
//!
//! The API server writes into a CertificateSigningRequest who made it, and lets nobody change that. So a user makes one
//! that is named after the hash of a secret, and whoever shows the secret is that user. Nobody signs the request, and
//! Kubernetes deletes it after a day.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use sha2::{Digest, Sha256};

pub const SIGNER: &str = "warmpod.dev/login";
pub const LIFETIME: Duration = Duration::from_secs(3600);
const PREFIX: &str = "wpl_";

#[derive(Clone)]
pub struct Login {
    pub secret: String,
    /// The request's. Once it is deleted, another user could make one of the same name.
    pub uid: String,
}

impl Login {
    pub fn parse(token: &str) -> Option<Login> {
        let (secret, uid) = token.trim().strip_prefix(PREFIX)?.split_once('.')?;
        Some(Login { secret: secret.into(), uid: uid.into() })
    }

    pub fn token(&self) -> String {
        format!("{PREFIX}{}.{}", self.secret, self.uid)
    }

    /// Who has signed in, by the request of this login's name.
    pub fn user(
        &self,
        request: Option<CertificateSigningRequest>,
        now: SystemTime,
    ) -> Result<UserInfo, &str> {
        let is_ours = |request: &CertificateSigningRequest| {
            request.metadata.uid.as_ref() == Some(&self.uid)
                && request.spec.signer_name == SIGNER
                && request.spec.username.is_some()
        };
        let request = request.filter(is_ours).ok_or("the login is unknown, or has been revoked")?;
        let made = request.metadata.creation_timestamp.map_or(0, |time| time.0.as_second());
        if SystemTime::UNIX_EPOCH + Duration::from_secs(made.max(0) as u64) + LIFETIME <= now {
            return Err("the login has expired");
        }
        let spec = request.spec;
        Ok(UserInfo { username: spec.username, uid: spec.uid, groups: spec.groups, extra: spec.extra })
    }
}

/// The name of the CertificateSigningRequest for this secret.
pub fn request_name(secret: &str) -> String {
    format!("warmpod-login-{:.40x}", Sha256::digest(secret))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::serde_json::{from_value, json};

    use super::*;

    fn request(uid: &str, signer: &str) -> Option<CertificateSigningRequest> {
        let metadata = json!({"uid": uid, "creationTimestamp": "1970-01-02T00:00:00Z"});
        let spec =
            json!({"request": "", "signerName": signer, "username": "alice", "groups": ["developers"]});
        Some(from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
    }

    #[test]
    fn a_login_is_its_requests_maker_for_an_hour() {
        let login = Login::parse(&Login { secret: "s".into(), uid: "1".into() }.token()).unwrap();
        let made = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400);
        let user = login.user(request("1", SIGNER), made + LIFETIME / 2).unwrap();
        assert_eq!(
            (user.username.unwrap(), user.groups.unwrap()),
            ("alice".into(), vec!["developers".into()])
        );
        assert_eq!(login.user(request("1", SIGNER), made + LIFETIME), Err("the login has expired"));
        for other in [None, request("2", SIGNER), request("1", "kubernetes.io/kube-apiserver-client")] {
            assert_eq!(login.user(other, made), Err("the login is unknown, or has been revoked"));
        }
    }

    #[test]
    fn a_requests_name_has_160_bits_of_the_secrets_hash() {
        assert_eq!(request_name("abc"), "warmpod-login-ba7816bf8f01cfea414140de5dae2223b00361a3");
    }
}
