//! Each kind of credential, against a server that says what it was shown.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::*;

const SECRET: &str = "hunter2";

async fn client_of(user: Value) -> anyhow::Result<kube::Client> {
    crate::install_crypto();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    let echo = async |headers: HeaderMap| headers["authorization"].as_bytes().to_vec();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
    client_in(serde_json::from_value(kubeconfig)?, "it").await
}

async fn shown(client: &kube::Client) -> Result<String, Error> {
    call(client.request_text(http::Request::new(Vec::new()))).await
}

async fn refusal(user: Value) -> String {
    let said = crate::describe(client_of(user).await.err().unwrap().as_ref());
    assert!(!said.contains(SECRET), "{said}");
    said
}

/// The script has the folder as `$0`, and a credential as `$1`.
fn plugin(script: &str, folder: &Path, expiry: &str) -> Value {
    let credential = json!({"status": {"token": SECRET, "expirationTimestamp": expiry}}).to_string();
    json!({"exec": {"command": "sh", "args": ["-c", script, folder, credential], "interactiveMode": "Never"}})
}

#[tokio::test]
async fn a_plugin_runs_once_while_its_token_holds() {
    let folder = tempfile::tempdir().unwrap();
    let user = plugin(r#"echo run >>"$0/runs"; echo "$1""#, folder.path(), "2999-01-01T00:00:00Z");
    let client = client_of(user).await.unwrap();
    for _ in 0..2 {
        assert_eq!(shown(&client).await.unwrap(), format!("Bearer {SECRET}"));
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("runs")).unwrap(), "run\n");
}

#[tokio::test]
async fn a_failed_plugin_is_reported_without_its_output_also_at_a_refresh() {
    for (script, expected) in [
        (r#"echo "$1"; echo log in first >&2; exit 3"#, "sh failed with exit status: 3\nlog in first"),
        (r#"echo "$1 ]""#, "sh printed something other than an ExecCredential"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let expired = |script: &str| plugin(script, folder.path(), "2001-01-01T00:00:00Z");
        assert!(refusal(expired(script)).await.ends_with(expected));

        let later = format!(r#"if mkdir "$0/ran" 2>/dev/null; then echo "$1"; else {script}; fi"#);
        let said = shown(&client_of(expired(&later)).await.unwrap()).await.unwrap_err().to_string();
        assert!(said.ends_with(expected) && !said.contains(SECRET), "{said}");
    }
}

#[tokio::test]
async fn a_missing_plugin_is_named_with_its_hint() {
    let said = refusal(json!({"exec": {"command": "no-such-plugin", "installHint": "Ask for it."}})).await;
    assert!(
        said.contains("plugin no-such-plugin cannot be run") && said.ends_with("\nAsk for it."),
        "{said}"
    );
}

#[tokio::test]
async fn a_tokens_file_is_followed_through_a_rotation_however_it_is_saved() {
    for (start, end) in [("", ""), ("", "\n"), ("\u{feff}", "\r\n")] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{start}old{end}")).unwrap();
        let client = client_of(json!({"tokenFile": file.path()})).await.unwrap();
        for (written, expected) in [("old", "Bearer old"), ("", "Bearer old"), ("new", "Bearer new")] {
            std::fs::write(&file, format!("{start}{written}{end}")).unwrap();
            assert_eq!(shown(&client).await.unwrap(), expected);
        }
    }
}

#[tokio::test]
async fn a_token_pasted_as_its_files_name_is_not_quoted() {
    assert!(
        refusal(json!({"tokenFile": SECRET})).await.contains("token file for the API server: No such file")
    );
}

#[tokio::test]
async fn a_key_that_belongs_to_another_certificate_is_named() {
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
    let user = |key: &rcgen::KeyPair| {
        let [certificate, key] = [new.cert.pem(), key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
        json!({"client-certificate-data": certificate, "client-key-data": key})
    };
    assert!(refusal(user(&old.signing_key)).await.contains("does not belong to its client-certificate"));
    client_of(user(&new.signing_key)).await.unwrap();
}

#[tokio::test]
async fn a_broken_certificate_is_named_and_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("-----BEGIN CERTIFICATE-----\n{SECRET}")).unwrap();
    for (user, expected) in [
        (json!({"client-certificate": file.path()}), "needs both"),
        (json!({"client-certificate": file.path(), "client-key": file.path()}), "is not a certificate"),
        (json!({"client-certificate": file.path(), "client-key-data": "hunter2!"}), "key: it is not base64"),
        (json!({"client-certificate": SECRET, "client-key": file.path()}), "certificate: No such file"),
    ] {
        let said = refusal(user).await;
        assert!(said.contains(expected), "{said}");
    }
}
