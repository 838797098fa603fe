use futures::future::join_all;
use serde_json::json;
use tonic::{Code, Status};

use super::assert_says;
use super::stand_in::{Asked, StandIn, challenge, page, reply, token};
use crate::registry::may_receive_password;

/// Of `user` and `hunter2`.
const BASIC: &str = "Basic dXNlcjpodW50ZXIy";

async fn look_up(registry: &StandIn) -> Result<(), Status> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let login = json!({"auths": {&registry.host: {"username": "user", "password": "hunter2"}}});
    std::fs::write(&file, login.to_string()).unwrap();
    let flags = format!("--enable-private-registries --registry-auth-secret-path={}", file.path().display());
    registry.client(&flags).tags(&registry.image("f")).await.map(drop)
}

fn listing(_: &Asked) -> axum::response::Response {
    page(&["a"], None)
}

#[tokio::test]
async fn a_busy_token_server_is_asked_again_and_then_unavailable() {
    let case = async |status: u16| {
        let at_first = move |asked: &Asked| match asked.repeats {
            0 | 1 => reply(status, &[], "hunter2"),
            _ => token(asked),
        };
        look_up(&StandIn::guarded(at_first, listing).await).await.unwrap();

        let registry = StandIn::guarded(move |_| reply(status, &[], "hunter2"), listing).await;
        let error = look_up(&registry).await.unwrap_err();
        assert_eq!((error.code(), registry.asked("/token").len()), (Code::Unavailable, 3));
        assert_says(error.message(), &format!("token server answered {status}"));
        assert!(!error.message().contains("hunter2"));
    };
    join_all([408, 429, 500, 503].map(case)).await;
}

#[tokio::test]
async fn a_token_server_that_refuses_is_asked_once() {
    for status in [400, 401, 403] {
        let registry = StandIn::guarded(move |_| reply(status, &[], "hunter2"), listing).await;
        let error = look_up(&registry).await.unwrap_err();
        assert_eq!((error.code(), registry.asked("/token").len()), (Code::PermissionDenied, 1));
        assert!(!error.message().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_registry_is_not_asked_again_before_its_retry_after() {
    let registry = StandIn::start(|_| reply(429, &[("retry-after", "3600")], "")).await;
    let error = look_up(&registry).await.unwrap_err();
    assert_eq!((error.code(), registry.asked("/v2/f").len()), (Code::Unavailable, 1));
    assert_says(error.message(), "asks for a pause of 1h");
}

#[tokio::test]
async fn the_challenge_is_that_of_the_repository_and_not_of_the_registrys_root() {
    let registry = StandIn::start(|asked| match (asked.path(), asked.authorization.as_str()) {
        ("/v2/", _) => reply(200, &[], "{}"),
        ("/token", BASIC) => reply(200, &[], r#"{"token": "", "access_token": "t"}"#),
        (_, "Bearer t") => listing(asked),
        _ => challenge(&format!(
            r#"Basic realm="x", bearer Realm="http://{}/token?a=b",service="s",scope="repository:mirror/f:pull""#,
            asked.host
        )),
    })
    .await;
    look_up(&registry).await.unwrap();
    assert_eq!(
        registry.asked("/token")[0].target,
        "/token?a=b&service=s&scope=repository%3Amirror%2Ff%3Apull"
    );
}

#[tokio::test]
async fn a_repository_that_hides_from_strangers_is_found_with_the_login() {
    for status in [403, 404] {
        let registry = StandIn::start(move |asked| match (asked.path(), asked.authorization.as_str()) {
            ("/v2/", _) => {
                challenge(&format!(r#"Bearer realm="http://{}/token",scope="example""#, asked.host))
            }
            ("/token", BASIC) => token(asked),
            (_, "Bearer t") => listing(asked),
            _ => reply(status, &[], ""),
        })
        .await;
        look_up(&registry).await.unwrap();
        assert_eq!(registry.asked("/token")[0].target, "/token?scope=repository%3Af%3Apull");
    }
}

#[tokio::test]
async fn a_basic_challenge_gets_the_password_and_a_wrong_one_is_tried_once() {
    for (accepted, outcome) in [(BASIC, Ok(())), ("another", Err(Code::PermissionDenied))] {
        let registry = StandIn::start(move |asked| match asked.authorization == accepted {
            true => listing(asked),
            false => challenge(r#"Basic realm="registry""#),
        })
        .await;
        assert_eq!(look_up(&registry).await.map_err(|error| error.code()), outcome);
        assert_eq!(registry.asked("/v2/f").iter().filter(|asked| asked.authorization == BASIC).count(), 1);
    }
}

#[tokio::test]
async fn a_token_that_expires_between_pages_is_replaced() {
    let registry = StandIn::guarded(token, |asked| match (asked.target.contains("next"), asked.repeats) {
        (false, _) => page(&["a"], Some("<?next=1>; rel=next")),
        (true, 0) => challenge(&format!(r#"Bearer realm="http://{}/token""#, asked.host)),
        (true, _) => listing(asked),
    })
    .await;
    look_up(&registry).await.unwrap();
    assert_eq!(registry.asked("/token").len(), 2);
}

#[tokio::test]
async fn where_a_redirect_leads_gets_neither_the_token_nor_the_password() {
    let storage = StandIn::start(|asked| match asked.target.as_str() {
        "/list" => reply(302, &[("location", "/moved")], ""),
        _ => challenge(&format!(r#"Bearer realm="http://{}/t""#, asked.host)),
    })
    .await;
    let location = format!("http://{}/list", storage.host);
    let registry = StandIn::guarded(token, move |_| reply(307, &[("location", &location)], "")).await;
    assert_eq!(look_up(&registry).await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(Vec::from_iter(storage.asked("/").into_iter().map(|asked| asked.authorization)), ["", ""]);
}

#[test]
fn the_password_of_a_registry_with_tls_is_not_sent_in_the_clear() {
    let may = |token_server: &str, registry: &str| {
        may_receive_password(
            &token_server.parse().unwrap(),
            &registry.parse().unwrap(),
            &["plain.test:81".into()],
        )
    };
    assert!(may("https://b.test/token", "https://a.test") && may("http://b.test/token", "http://a.test"));
    assert!(may("http://plain.test:81/token", "https://a.test"));
    assert!(
        !may("http://a.test/token", "https://a.test") && !may("http://plain.test/token", "https://a.test")
    );
}

#[tokio::test]
async fn a_token_that_is_no_headers_value_is_not_quoted() {
    let registry = StandIn::guarded(|_| reply(200, &[], r#"{"token": "hunter2\n"}"#), listing).await;
    let error = look_up(&registry).await.unwrap_err();
    assert_says(error.message(), "a token that cannot be used");
    assert!(error.code() == Code::Unavailable && !error.message().contains("hunter2"));
}

#[tokio::test]
async fn a_refusal_is_judged_by_its_status_and_then_by_its_code() {
    let case = async |(status, code, expected): (u16, &str, Code)| {
        let body = json!({"errors": [{"code": code, "message": "why"}]});
        let registry = StandIn::start(move |_| reply(status, &[], &body)).await;
        assert_eq!(look_up(&registry).await.unwrap_err().code(), expected, "{status} {code}");
    };
    let cases = [
        (429, "DENIED", Code::Unavailable),
        (404, "UNSUPPORTED", Code::NotFound),
        (403, "UNSUPPORTED", Code::PermissionDenied),
        (400, "NAME_UNKNOWN", Code::NotFound),
        (400, "DENIED", Code::PermissionDenied),
        (400, "NAME_INVALID", Code::FailedPrecondition),
    ];
    join_all(cases.map(case)).await;
}
