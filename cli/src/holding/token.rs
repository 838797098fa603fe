//! Replaces the caller's token before it expires, as `kubectl create token` would with the user's kubeconfig.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::PostParams;
use tokio::time::sleep;
use warmpod_client::{Client, Lease, Token, since_epoch};
use warmpod_runtime::{describe, kubernetes};

use super::claims::Claims;
use crate::cluster::Context as KubeContext;
use crate::connect::Link;
use crate::say::say;

/// A token expires by the wall clock, which goes on while a laptop sleeps, so that is looked at often.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const BETWEEN_REQUESTS: Duration = Duration::from_secs(10);

/// A token that is written to the file always takes over from those that were made here.
pub async fn keep_fresh(Link { client, context, .. }: Link, lease: Lease) {
    let Some(source) = client.token() else { return };
    let is_in_file = matches!(source, Token::File(_));
    loop {
        let given = source.read().ok();
        let rewritten = async {
            // A command that failed to write a new token leaves the file empty.
            while !source.read().is_ok_and(|token| !token.is_empty() && Some(&token) != given.as_ref()) {
                sleep(LOOK_EVERY).await;
            }
        };
        let replace = async {
            if let Some(claims) = given.as_deref().and_then(Claims::of)
                && let Some(due) = claims.due(is_in_file)
            {
                replace_from(due, claims, &client, &lease, context.as_deref()).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = rewritten => client.set_token(source.clone()),
            () = replace => {}
        }
    }
}

/// Gives the client one token after another, until it has one that outlasts the lease.
async fn replace_from(
    mut due: SystemTime,
    mut claims: Claims,
    client: &Client,
    lease: &Lease,
    context: Option<&KubeContext>,
) {
    let end = UNIX_EPOCH + since_epoch(lease.max_expires_at);
    let mut has_warned = false;
    while claims.expiry() <= end {
        while SystemTime::now() < due {
            sleep(LOOK_EVERY).await;
        }
        match successor(&claims, context).await {
            Ok((token, fresh)) => {
                client.set_token(Token::Value(token));
                if std::mem::take(&mut has_warned) {
                    say("the token has been replaced");
                }
                (due, claims) = (fresh.due(false).unwrap_or(due), fresh);
            }
            Err(_) if has_warned => {}
            Err(error) => {
                has_warned = true;
                say(&warning(&claims, lease, &describe(error.as_ref())));
            }
        }
        sleep(BETWEEN_REQUESTS).await;
    }
}

fn warning(claims: &Claims, lease: &Lease, why: &str) -> String {
    format!(
        "the token expires at {}, and cannot be replaced: {why}. The lease will then expire, and the command be \
         stopped. To keep it, mend the kubeconfig, write a new token to WARMPOD_TOKEN_FILE if that is in use, or run \
         `warmpod -n {} renew {} --ttl DURATION` before then",
        humantime::format_rfc3339_seconds(claims.expiry()),
        lease.namespace,
        lease.id,
    )
}

async fn successor(claims: &Claims, context: Option<&KubeContext>) -> anyhow::Result<(String, Claims)> {
    let account = claims.account.as_ref().context("it is not a service account's")?;
    let accounts: Api<ServiceAccount> = Api::namespaced(connect(context).await?, &account.namespace);
    let (name, request) = (&account.serviceaccount.name, claims.successor());
    let reply =
        kubernetes::call(accounts.create_token_request(name, &PostParams::default(), &request)).await?;
    let token = reply.status.context("the API server sent no token")?.token;
    let is_same = |fresh: &Claims| {
        fresh.account.as_ref().is_some_and(|other| other.serviceaccount == account.serviceaccount)
    };
    let fresh = Claims::of(&token).filter(is_same).with_context(|| {
        format!("the kubeconfig's cluster has another account {name}: it is another cluster, or the account was made anew")
    })?;
    Ok((token, fresh))
}

/// Anew for each request, since the user may have logged in again.
async fn connect(context: Option<&KubeContext>) -> anyhow::Result<kube::Client> {
    match context {
        Some(context) => {
            context.forget_client().await;
            context.client().await
        }
        None => kubernetes::client().await,
    }
}
