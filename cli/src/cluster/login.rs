//! Makes the user's [`Login`], and keeps it in a file that only they can read, so that commands share it.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use etcetera::BaseStrategy;
use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use rand::distr::{Alphanumeric, SampleString};
use sha2::{Digest, Sha256};
use warmpod_auth::login::{LIFETIME, Login, SIGNER, request_name};
use warmpod_runtime::describe;
use warmpod_runtime::kubernetes::call;

use super::kubeconfig::Context;
use crate::say::say;

/// A login expires by the wall clock, which goes on while a laptop sleeps, so its age is looked at often.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const BETWEEN_TRIES: Duration = Duration::from_secs(10);
/// The file is written a moment after the login is made, and a call takes a moment to arrive.
const MARGIN: Duration = Duration::from_secs(60);

pub struct SignedIn {
    pub file: PathBuf,
    pub(super) user: String,
}

pub async fn sign_in(context: &Context, release_uid: &str) -> anyhow::Result<SignedIn> {
    let client = context.client().await?;
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review = call(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
    let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
    // One context can be several users, as when its credential plugin reads a variable. And one URL can be
    // several clusters, behind a proxy.
    let identity = serde_json::to_vec(&(release_uid, &user.username, &user.groups))?;
    let folder = etcetera::choose_base_strategy()?.cache_dir().join("warmpod/logins");
    let file = folder.join(format!("{:.32x}", Sha256::digest(identity)));
    let signed_in = SignedIn { file, user: user.username.unwrap_or_default() };
    if !signed_in.is_fresh() || !signed_in.is_on_record(&client).await? {
        signed_in.renew(&client).await?;
    }
    Ok(signed_in)
}

impl SignedIn {
    pub async fn keep_fresh(self: Arc<Self>, context: Arc<Context>) {
        let mut has_warned = false;
        loop {
            while self.is_fresh() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            let renewed = async { self.renew(&context.client().await?).await }.await;
            if let Err(error) = &renewed {
                context.note_failure(error).await;
            }
            match renewed {
                Ok(()) => has_warned = false,
                Err(_) if has_warned => {}
                Err(error) => {
                    has_warned = true;
                    say(&format!(
                        "cannot renew the login, and will keep trying: {}",
                        describe(error.as_ref())
                    ));
                }
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }

    fn age(&self) -> Option<Duration> {
        self.file.metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    fn is_fresh(&self) -> bool {
        self.age().is_some_and(|age| age < LIFETIME / 2)
    }

    /// As when a laptop wakes, and has no network yet to renew it with.
    pub fn has_expired(&self) -> bool {
        self.age().is_some_and(|age| age > LIFETIME - MARGIN)
    }

    pub async fn until_expired(&self) {
        while !self.has_expired() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// It is not if an administrator has revoked it, or the cluster was made anew.
    async fn is_on_record(&self, client: &Client) -> anyhow::Result<bool> {
        let Some(login) = std::fs::read_to_string(&self.file).ok().as_deref().and_then(Login::parse) else {
            return Ok(false);
        };
        let requests = Api::<CertificateSigningRequest>::all(client.clone());
        let request = call(requests.get_opt(&request_name(&login.secret))).await?;
        Ok(request.is_some_and(|request| request.metadata.uid == Some(login.uid)))
    }

    async fn renew(&self, client: &Client) -> anyhow::Result<()> {
        let secret = Alphanumeric.sample_string(&mut rand::rng(), 43);
        let requests = Api::<CertificateSigningRequest>::all(client.clone());
        let made = call(requests.create(&PostParams::default(), &request(&secret)?)).await?;
        let user = made.spec.username.unwrap_or_default();
        anyhow::ensure!(user == self.user, "the kubeconfig is now {user}'s, and no longer {}'s", self.user);
        let token = Login { secret, uid: made.metadata.uid.unwrap_or_default() }.token();
        write(&self.file, &token).with_context(|| {
            format!("cannot keep the login in {}; XDG_CACHE_HOME names another place", self.file.display())
        })
    }
}

/// The API server wants a real request for a certificate. Its key is thrown away.
fn request(secret: &str) -> anyhow::Result<CertificateSigningRequest> {
    let pem = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate()?)?.pem()?;
    let spec = CertificateSigningRequestSpec {
        request: ByteString(pem.into()),
        signer_name: SIGNER.into(),
        usages: Some(vec!["digital signature".into()]),
        ..CertificateSigningRequestSpec::default()
    };
    let metadata = ObjectMeta { name: Some(request_name(secret)), ..ObjectMeta::default() };
    Ok(CertificateSigningRequest { metadata, spec, status: None })
}

/// Other commands read the file for every call, so it is replaced whole.
fn write(file: &Path, token: &str) -> anyhow::Result<()> {
    let folder = file.parent().context("it has no folder")?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(token.as_bytes())?;
    draft.persist(file)?;
    Ok(())
}
