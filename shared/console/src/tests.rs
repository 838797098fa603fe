use axum::body::{Body, to_bytes};
use axum::http::Request;
use tower::ServiceExt;

use super::*;

async fn fetch(path: &str, known_tags: &str) -> Response {
    let request = Request::get(path).header(IF_NONE_MATCH, known_tags).body(Body::empty()).unwrap();
    routes::<()>().oneshot(request).await.unwrap()
}

#[tokio::test]
async fn every_file_is_served_with_its_type_and_the_policy() {
    assert!(Files::iter().any(|name| name == "main.js"));
    for name in Files::iter() {
        let response = fetch(&format!("/console/{name}"), "").await;
        assert_eq!(response.status(), StatusCode::OK, "{name}");
        assert_eq!(response.headers()[CONTENT_TYPE], content_type(&name).unwrap());
        for (header, value) in GUARDS {
            assert_eq!(response.headers()[header], value, "{name}");
        }
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert_eq!(body, *Files::get(&name).unwrap().data);
    }
}

#[tokio::test]
async fn the_root_leads_to_the_page() {
    for path in ["/", "/console"] {
        assert_eq!(fetch(path, "").await.headers()["location"], "/console/");
    }
    assert_eq!(fetch("/console/", "").await.headers()[CONTENT_TYPE], "text/html; charset=utf-8");
}

#[tokio::test]
async fn only_a_file_that_has_changed_is_sent_again() {
    let tag = fetch("/console/", "").await.headers()[ETAG].to_str().unwrap().to_owned();
    for known in [tag.clone(), format!("\"other\", W/{tag}")] {
        assert_eq!(fetch("/console/", &known).await.status(), StatusCode::NOT_MODIFIED);
    }
    assert_eq!(fetch("/console/main.js", &tag).await.status(), StatusCode::OK);
}

#[tokio::test]
async fn nothing_but_its_own_files_is_served() {
    for name in ["none.js", "views", "../Cargo.toml", "..%2Ffiles%2Fmain.js", "%00"] {
        assert_eq!(fetch(&format!("/console/{name}"), "").await.status(), StatusCode::NOT_FOUND, "{name}");
    }
}
