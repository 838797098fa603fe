//! Tokens that age, and tokens that are revoked.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use super::*;

/// The API server accepts a token for this many seconds after its expiry.
const LEEWAY: i64 = 60;

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64
}

/// The token as it would be if it were an hour old, and accepted for `left` seconds more. The API server makes none
/// for less than ten minutes, so this is signed with the local cluster's key.
fn aged(token: &str, left: i64) -> String {
    let parts = Vec::from_iter(token.split('.'));
    let claims = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
    let expiry = now() + left - LEEWAY;
    let claims = merge(claims, json!({"exp": expiry, "iat": expiry - 3600, "nbf": expiry - 3600}));
    let text = format!("{}.{}", parts[0], BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let pem = std::fs::read_to_string(format!("{}/sa.key", std::env::var("CLUSTER_STATE").unwrap())).unwrap();
    let der = BASE64_STANDARD.decode(String::from_iter(pem.lines().filter(|line| !line.starts_with('-'))));
    let key = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, &der.unwrap()).unwrap();
    let signature = key.sign(&SystemRandom::new(), text.as_bytes()).unwrap();
    format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

async fn until_refused(stack: &Stack, token: &str) {
    let client = stack.client_of(0, token);
    let is_refused =
        async || client.get("a").await.is_err_and(|error| error.reason == Reason::Unauthenticated);
    eventually("the token is refused", is_refused).await;
}

#[test]
fn run_outlives_its_token_by_the_kubeconfig_or_a_rewritten_file_and_else_warns_in_time() {
    QUIET.run(async |stack| {
        fill_shared(stack).await;
        let fresh = stack.new_caller("caller").await;
        let (old, nowhere) = (aged(&fresh, 25), stack.folder.join("no-kubeconfig"));
        let [left_file, rewritten_file] = ["left", "rewritten"].map(|name| stack.folder.join(name));
        for file in [&left_file, &rewritten_file] {
            std::fs::write(file, &old).unwrap();
        }
        let mut commands = [(); 4].map(|()| run(stack, "12s"));
        commands[0].env("WARMPOD_TOKEN", &old);
        commands[1].env_remove("WARMPOD_TOKEN").env("WARMPOD_TOKEN_FILE", &left_file);
        commands[2]
            .env_remove("WARMPOD_TOKEN")
            .env("WARMPOD_TOKEN_FILE", &rewritten_file)
            .env("KUBECONFIG", &nowhere);
        commands[3].env("WARMPOD_TOKEN", &old).env("KUBECONFIG", &nowhere);
        let mut holders = join_all(commands.iter_mut().map(Holder::start)).await;

        let mut doomed = holders.pop().unwrap();
        let warning = doomed.says("warmpod: ").await;
        assert_says(&warning, "the token expires at");
        assert_says(&warning, &format!("renew {} --ttl", doomed.id));
        std::fs::write(&rewritten_file, &fresh).unwrap();
        until_refused(stack, &old).await;
        // As a `kubectl create token >FILE` that fails leaves it.
        std::fs::write(&left_file, "").unwrap();
        assert_renewed(&stack.client, &Vec::from_iter(holders.iter().map(|holder| holder.id.as_str()))).await;
        doomed.says("the command was stopped").await;
        assert_eq!(doomed.exit_code().await, Some(125));
    });
}

#[test]
fn run_stops_its_command_at_the_expiry_once_its_token_is_revoked_but_rides_out_an_outage() {
    QUIET.run(async |stack| {
        fill_shared(stack).await;
        let token = stack.new_caller("caller").await;
        let mut bystander = Holder::start(&mut run(stack, "10s")).await;
        let mut revoked = Holder::start(run(stack, "15s").env("WARMPOD_TOKEN", &token)).await;

        stack.kubernetes.delete("serviceaccounts/caller").await;
        // The restart ends the watch, which would have brought the news.
        let cache = stack.service("cache");
        cache.kill();
        cache.start().await;
        revoked.says("the renewal was refused").await;
        let expiry = stack.client.get(&revoked.id).await.unwrap().expires_at.unwrap().seconds;
        cache.kill();
        assert_says(&revoked.says("the command was stopped").await, "UNAUTHENTICATED");
        assert_eq!(revoked.exit_code().await, Some(125));
        assert!(now() >= expiry);

        cache.start().await;
        assert_renewed(&stack.client, &[&bystander.id]).await;
        assert!(bystander.child.try_wait().unwrap().is_none());
    });
}
