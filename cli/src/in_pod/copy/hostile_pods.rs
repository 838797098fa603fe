//! Tests of downloads from a pod that lies, which the real agent cannot be made to be.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use axum::body::Body;
use axum::extract::Query;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tempfile::TempDir;
use warmpod_agent_client::Agent;
use warmpod_client::Lease;
use warmpod_client::v1::lease::State;

use super::download::download;

fn file(name: &str) -> Value {
    json!({"name": name, "type": "FILE_TYPE_FILE", "mode": 0o6755})
}

fn folder(name: &str) -> Value {
    json!({"name": name, "path": "/out", "type": "FILE_TYPE_DIRECTORY", "mode": 0o755})
}

fn link(name: &str, target: &str) -> Value {
    json!({"name": name, "type": "FILE_TYPE_DIRECTORY", "isSymlink": true, "symlinkText": target, "symlinkTarget": target})
}

/// A pod whose `/out` lists these entries. Every folder in that lists the file `kept`, and `cut` breaks off.
async fn pod(entries: Vec<Value>) -> Agent {
    let stat = async |Json(request): Json<Value>| {
        Json(json!({"entry": if request["path"] == "/out" { folder("../evil") } else { file("../evil") }}))
    };
    let list = async move |Json(request): Json<Value>| {
        Json(json!({"entries": if request["path"] == "/out" { entries } else { vec![file("kept")] }}))
    };
    let read = async |Query(query): Query<HashMap<String, String>>| {
        let cut = query["path"].contains("cut").then(|| Err(std::io::Error::other("cut")));
        let pieces = std::iter::repeat_n("evil".repeat(1 << 16), 8).map(Ok).chain(cut);
        Body::from_stream(futures::stream::iter(pieces))
    };
    let router = Router::new()
        .route("/filesystem.Filesystem/Stat", post(stat))
        .route("/filesystem.Filesystem/ListDir", post(list))
        .route("/files", get(read));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoints = [("warmpod-agent".into(), listener.local_addr().unwrap().to_string())].into();
    tokio::spawn(async { axum::serve(listener, router).await });
    warmpod_runtime::install_crypto();
    Agent::direct(&Lease {
        state: State::Active.into(),
        endpoints,
        agent_token: "t".into(),
        ..Lease::default()
    })
    .unwrap()
}

/// It holds the file `private/kept`, and the empty folder `copy`.
fn laptop() -> (TempDir, String, String) {
    let home = tempfile::tempdir().unwrap();
    let [private, copy] = ["private", "copy"].map(|name| format!("{}/{name}", home.path().display()));
    fs::create_dir(&private).unwrap();
    fs::create_dir(&copy).unwrap();
    fs::write(format!("{private}/kept"), "mine").unwrap();
    (home, private, copy)
}

/// The sizes of what is in a folder, by name.
fn sizes(folder: impl AsRef<Path>) -> BTreeMap<String, u64> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|it| (it.file_name().into_string().unwrap(), it.metadata().unwrap().len())).collect()
}

#[track_caller]
fn assert_untouched(home: &TempDir) {
    assert_eq!(Vec::from_iter(sizes(home).into_keys()), ["copy", "private"]);
    assert_eq!(sizes(home.path().join("private")), [("kept".into(), 4)].into());
}

async fn failure(entries: Vec<Value>, source: &str, destination: &str) -> String {
    format!("{:#}", download(&pod(entries).await, source, destination).await.unwrap_err())
}

#[tokio::test]
async fn a_name_that_leads_elsewhere_ends_the_copy() {
    let (home, private, copy) = laptop();
    for name in ["../../private/kept", &format!("{private}/kept"), "..", ".", "", "a/b", "a\0b"] {
        for entry in [file(name), folder(name), link(name, "/out")] {
            assert!(
                failure(vec![entry], "/out", &copy).await.contains("which is not a file's name"),
                "{name}"
            );
        }
    }
    assert_untouched(&home);
}

#[tokio::test]
async fn a_link_that_leads_out_is_left_out_and_the_rest_is_copied() {
    let (home, private, copy) = laptop();
    let entries = vec![link("a", &private), link("b", "../../private"), link("c", "/out/d"), file("d")];
    assert_eq!(failure(entries, "/out", &copy).await, "/out was copied, except for the 2 named above");
    assert_eq!(sizes(format!("{copy}/out")), [("c".into(), 1), ("d".into(), 2 << 20)].into());
    assert_eq!(fs::metadata(format!("{copy}/out/d")).unwrap().permissions().mode() & 0o7700, 0o700);
    assert_untouched(&home);
}

#[tokio::test]
async fn no_link_is_written_through_whoever_made_it() {
    let (home, private, copy) = laptop();
    symlink(&private, format!("{copy}/out")).unwrap();
    assert!(failure(vec![file("kept")], "/out", &copy).await.contains("a link has its name"));

    fs::remove_file(format!("{copy}/out")).unwrap();
    fs::create_dir(format!("{copy}/out")).unwrap();
    symlink(&private, format!("{copy}/out/old")).unwrap();
    for entries in [vec![folder("old")], vec![link("new", "old"), folder("new")]] {
        assert!(failure(entries, "/out", &copy).await.contains("has its name"));
    }
    symlink(format!("{private}/kept"), format!("{copy}/out/file")).unwrap();
    download(&pod(vec![file("file")]).await, "/out", &copy).await.unwrap();
    assert_eq!(sizes(format!("{copy}/out"))["file"], 2 << 20);
    assert_untouched(&home);
}

#[tokio::test]
async fn a_file_gets_the_name_that_the_user_typed() {
    let (home, _, copy) = laptop();
    download(&pod(vec![]).await, "/report", &copy).await.unwrap();
    // Its draft would lie beside the destination. An error about `cut` would show that it was begun.
    assert!(failure(vec![], "/cut/.", &copy).await.contains("a folder or a device has its name"));
    assert_eq!(sizes(&copy), [("report".into(), 2 << 20)].into());
    assert_untouched(&home);
}

#[tokio::test]
async fn a_download_that_breaks_leaves_the_old_file_and_no_other() {
    let (home, private, _) = laptop();
    assert!(failure(vec![], "/cut", &format!("{private}/kept")).await.contains("broke off"));
    assert_untouched(&home);
}

#[tokio::test]
async fn a_host_that_is_not_the_pod_counts_as_unreachable() {
    let error = pod(vec![]).await.greet("uid").await.unwrap_err();
    assert!(matches!(error, warmpod_agent_client::Error::Unreachable { .. }), "{error}");
}
