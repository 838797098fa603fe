use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64_NOPAD;
use http::{HeaderMap, Method, Request};
use proptest::prelude::*;
use url::form_urlencoded::{self, Serializer};

use super::{NOW, lease, seeded};
use crate::route::{self, Action, Address, Call, Route};
use crate::sandbox::{PRIVATE, Sandbox};
use crate::signature::SignedUrl;
use crate::{access, respond, secrets};

fn get(path: &str, headers: &[(&str, &str)]) -> Request<()> {
    headers.iter().fold(Request::get(path), |it, (name, value)| it.header(*name, *value)).body(()).unwrap()
}

#[test]
fn a_stranger_learns_why_a_call_failed_and_no_address() {
    let error =
        crate::error::Error::for_strangers(warmpod_client::Reason::PodFailed.because("10.0.0.7 refused"));
    assert_eq!((error.status.as_u16(), &*error.message), (502, "the sandbox cannot be reached (POD_FAILED)"));
}

fn signed_query(path: &str, operation: &str, user: &str, expiration: u64) -> String {
    let hash = digest(&SHA256, format!("{path}:{operation}:{user}:token:{expiration}").as_bytes());
    let (signature, expiration) =
        (format!("v1_{}", BASE64_NOPAD.encode(hash.as_ref())), expiration.to_string());
    let pairs = [
        ("path", path),
        ("username", user),
        ("signature", &signature),
        ("signature_expiration", &expiration),
    ];
    Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn opens(method: Method, query: &str) -> Option<SignedUrl> {
    SignedUrl::parse(&method, query, NOW.as_secs()).ok()?.filter(|url| url.is_signed_with("token"))
}

#[test]
fn a_sandboxs_host_leads_nowhere_else() {
    let [own, other] = [1, 2].map(|number| secrets::sandbox_id(&lease(number, 0)));
    assert!(format!("65535-{own}").len() <= 63);
    let host = format!("3000-{own}.example.com:7090");
    let address = Ok(Route::Sandbox(Address { sandbox: own, port: 3000, is_own_origin: true }));
    assert_eq!(Route::of(&get("/v2/sandboxes", &[("host", &host), ("e2b-sandbox-id", &other)])), address);
    assert_eq!(Route::of(&get(&format!("https://{host}/files"), &[])), address);
    let info = Route::Api(Call::On("x".into(), Action::Info));
    assert_eq!(Route::of(&get("/sandboxes/x", &[("host", "7090-workspace.example.com")])), Ok(info));
}

#[test]
fn each_credential_opens_only_its_ports() {
    let (public, mut private) = (lease(1, 0), lease(1, 0));
    private.annotations.insert(PRIVATE.into(), "true".into());
    let opened = |header| {
        [(&public, 3000), (&private, 3000), (&public, 49999), (&public, 49983)].map(|(lease, port)| {
            access::check(Sandbox::of(lease).unwrap(), port, &get("/", &[header]), NOW).is_ok()
        })
    };
    let (own, other) = (secrets::traffic_token(&public), secrets::traffic_token(&lease(2, 0)));
    assert_eq!(opened(("x-access-token", "token-1")), [true; 4]);
    assert_eq!(opened((access::TRAFFIC_HEADER, &own)), [true, true, true, false]);
    for header in [("x-access-token", ""), ("x-access-token", &*own), (access::TRAFFIC_HEADER, &*other)] {
        assert_eq!(opened(header), [true, false, false, false]);
    }
}

#[test]
fn a_pod_sets_nothing_on_the_apis_origin() {
    let given =
        [("set-cookie", "a=b"), ("location", "/x"), ("content-security-policy", ""), ("content-type", "a/b")];
    let mut headers: HeaderMap = get("/", &given).into_parts().0.headers;
    respond::make_inert(&mut headers);
    let mut names = Vec::from_iter(headers.keys().map(|name| name.as_str()));
    names.sort_unstable();
    assert_eq!(names, ["cache-control", "content-security-policy", "content-type", "x-content-type-options"]);
    assert_eq!(headers["content-security-policy"], "sandbox; default-src 'none'");
}

#[test]
fn a_client_learns_that_its_websocket_is_compressed() {
    let mut headers = get("/", &[("sec-websocket-extensions", "permessage-deflate")]).into_parts().0.headers;
    respond::make_inert(&mut headers);
    assert_eq!(headers["sec-websocket-extensions"], "permessage-deflate");
}

#[test]
fn a_domain_is_read_as_people_write_it() {
    for text in ["example.com:8443", " https://Example.com:8443/\n", "*.example.com:8443"] {
        assert_eq!(route::domain(text).as_deref(), Ok("example.com:8443"));
    }
    assert!(
        ["", "127.0.0.1:7090", "example.com/e2b", "example.com:x"]
            .iter()
            .all(|it| route::domain(it).is_err())
    );
}

#[test]
fn the_signature_of_one_path_cannot_be_read_as_that_of_another() {
    let query = signed_query("a:write:b", "read", "", 2000);
    assert!(opens(Method::GET, &query).is_some());
    let moved = query.replace("path=a%3Awrite%3Ab&username=", "path=a&username=b%3Aread%3A");
    assert!(moved != query && opens(Method::POST, &moved).is_none());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_signature_opens_one_path_for_one_operation_until_it_expires(path in ".{1,20}", user in "[a-z]{0,4}") {
        let query = signed_query(&path, "read", &user, 2000);
        let url = opens(Method::GET, &format!("{query}&path=/other&mode=777")).unwrap();
        let passed = Vec::from_iter(form_urlencoded::parse(url.query.as_bytes()).map(|(_, value)| value));
        prop_assert_eq!(passed, Vec::from_iter([&*path, &*user].into_iter().filter(|it| !it.is_empty())));
        prop_assert!(!url.is_signed_with("other") && opens(Method::POST, &query).is_none());
        for changed in [format!("path=x{}", &query[5..]), format!("{query}0"), signed_query(&path, "read", &user, 999)] {
            prop_assert!(opens(Method::GET, &changed).is_none());
        }
    }

    #[test]
    fn no_made_up_signature_opens_a_file(query in "path=.{0,5}&signature=(v1_[A-Za-z0-9+/ ]{43}|.{0,9})(&signature_expiration=-?[0-9]{0,22})?") {
        prop_assert!(opens(Method::GET, &query).is_none());
    }

    #[test]
    fn an_id_with_any_change_names_no_sandbox(number: u128, at in 0..56usize, other in "[0-9a-z]|[^A-Z]") {
        let lease = lease(number, 0);
        let id = secrets::sandbox_id(&lease);
        prop_assert_eq!(secrets::lease_id(&id.to_uppercase()), Some(lease.id.clone()));
        let mut changed = id.clone();
        changed.replace_range(at..=at, &other);
        let found = secrets::lease_id(&changed).and(Sandbox::named(&changed, &lease));
        prop_assert_eq!(found.is_some(), changed == id);
    }

    #[test]
    fn no_path_or_host_is_answered_with_a_404_that_would_mean_an_ended_sandbox(
        path in "(/(v2|sandboxes|metrics|files|pause|[a-z%]{0,3})){1,5}", host in "[0-9]{0,6}-?[0-9a-f]{0,60}[.:a-z]{0,5}",
    ) {
        if let Err(error) = Route::of(&get(&path, &[("host", &host)])) {
            prop_assert_eq!((error.status.as_u16(), error.should_retry), (501, false));
        }
    }
}
