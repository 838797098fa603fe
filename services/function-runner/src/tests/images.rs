use serde_json::json;

use super::{assert_says, image, prefix};
use crate::credentials::{Credentials, Login};
use crate::image::{AllowList, Image};
use crate::registry::entry_point;
use crate::versions::Constraint;

#[test]
fn every_spelling_of_an_image_has_one_pool() {
    let digest = format!("sha256:{}", "a".repeat(64));
    for (one, other) in [
        ("set-labels", " EXAMPLE.com/fn/set-labels:latest\n"),
        ("team/tool:v1", "Index.Docker.io/team/tool:v1"),
        (&format!("tool:v1@{digest}"), &format!("example.com/fn/tool@{digest}")),
    ] {
        assert_eq!(image(one).pool(), image(other).pool());
    }
    assert_ne!(image("a.b:v1").pool(), image("a-b:v1").pool());
    assert_eq!(image("set-labels:v1").pool(), "fn-set-labels-fec0976fbf40d44694538e00");
    let long = image(&"a_".repeat(100).chars().chain(['z']).collect::<String>()).pool();
    assert!(warmpod_model::is_name(&long) && long.len() <= 63, "{long}");
}

#[test]
fn what_is_no_image_or_tag_is_refused() {
    for name in [
        "",
        "a b",
        "Upper",
        "a.io/fn/../x",
        "a.io/fn//x",
        "https://a.io/x",
        "x:é",
        "x@sha256:1",
        &"a".repeat(9999),
    ] {
        assert!(Image::parse(name, &prefix()).is_err_and(|why| why.len() < 400), "{name}");
    }
    for tag in ["a b", "1/x:y", "-x", &format!("v1@sha256:{}", "a".repeat(64))] {
        assert_says(&image("x").with_tag(tag).unwrap_err(), "neither a tag nor a version constraint");
    }
}

#[test]
fn the_allow_list_matches_whole_parts_of_a_path() {
    let allows = |list: &[&str], name: &str| {
        let list = Vec::from_iter(list.iter().map(|text| text.to_string()));
        AllowList::new(&list, &prefix()).unwrap().check(&image(name)).is_ok()
    };
    assert!(allows(&[], "x") && allows(&[""], "example.com/fn/deep/x") && allows(&["*"], "any.io/x"));
    for outside in
        ["example.com/fnord/x", "example.com.evil.io/fn/x", "example.com:1/fn/x", "e.io/example.com/fn/x"]
    {
        assert!(!allows(&[], outside), "{outside}");
    }
    assert!(
        allows(&["A.io/"], "a.io/x") && allows(&["a.io/x"], "a.io/x:v1") && allows(&["a.io/x/*"], "a.io/x/y")
    );
    assert!(allows(&["docker.io/team"], "team/x") && allows(&["docker.io"], "docker.io/x"));
    assert!(!allows(&["a.io"], "x") && !allows(&["a.io"], "a.io:5000/x"));
    for bad in ["https://a.io", "a.io/x:v1", "a.io/x*"] {
        assert!(AllowList::new(&[bad.into()], &prefix()).is_err(), "{bad}");
    }
}

#[test]
fn a_constraint_picks_the_highest_matching_tag() {
    let tags =
        "latest v0.0.3 v0.0.4 v0.2.1 v0.3.0 v1 v1.2 v1.2.0 v1.2.9 1.10.0 v1.11.0-rc.2 v2.0.0 v3.0.0-rc.1 x";
    let tags = Vec::from_iter(tags.split(' ').map(String::from));
    for (constraint, tag) in [
        ("*", "v2.0.0"),
        ("1.x", "1.10.0"),
        ("v1.2.X", "v1.2.9"),
        ("~1.2", "v1.2.9"),
        ("~> 1", "1.10.0"),
        ("^1.2.0", "1.10.0"),
        ("^0.2", "v0.2.1"),
        ("^0.0.3", "v0.0.3"),
        ("^0", "v0.3.0"),
        (">= 1.2, < 1.2.5", "v1.2.0"),
        (">=v0.1 <v1", "v0.3.0"),
        ("<=1.2", "v1.2.9"),
        ("=1.2", "v1.2.9"),
        ("<2 !=1.10", "v1.2.9"),
        ("0.1 - 1.2", "v1.2.9"),
        ("<0.1 || ~0.2", "v0.2.1"),
        (">=1.11.0-0 <2", "v1.11.0-rc.2"),
        (">1 <2", ""),
        (">2", ""),
    ] {
        assert_eq!(
            Constraint::parse(constraint).unwrap().highest(&tags).unwrap_or_default(),
            tag,
            "{constraint}"
        );
    }
    for literal in ["v1.2.3", "v1.2", "1", "latest", "1.2.3-x", "1.2.3.4", "main-1", ">=", "1 ||", "1 -"] {
        assert!(Constraint::parse(literal).is_none(), "{literal}");
    }
}

#[test]
fn the_entry_point_is_the_entrypoint_or_else_the_cmd() {
    let of = |config| entry_point(&json!({"config": config})).map(|words| words.join(" "));
    assert_eq!(of(json!({"Entrypoint": ["a", "b"], "Cmd": ["c"]})).unwrap(), "a b");
    for none in [json!(null), json!([]), json!([""])] {
        assert_eq!(of(json!({"Entrypoint": none, "Cmd": ["c"]})).unwrap(), "c");
    }
    assert_eq!(of(json!(null)), None);
}

#[test]
fn the_most_specific_login_is_used() {
    let login = |user: &str| json!({"username": user, "password": "p"});
    let file = json!({"auths": {
        "https://index.docker.io/v1/": {"auth": "aHViOnA6cQ=="},
        "a.io": login("host"),
        "a.io/team": login("team"),
        "*.b.io": login("any"),
        "c.io": {},
    }});
    let credentials = Credentials::parse(file.to_string()).unwrap();
    let user = |name| match credentials.login(&image(name)) {
        Some(Login { user, password }) => format!("{user} {password}"),
        None => "nobody".into(),
    };
    assert_eq!(
        ["u/x", "a.io/teams/x", "a.io/team/x", "eu.b.io/x"].map(user),
        ["hub p:q", "host p", "team p", "any p"]
    );
    assert_eq!(["a.io:1/x", "a.io.evil.io/x", "b.io/x", "e.io/x.b.io/y", "c.io/x"].map(user), ["nobody"; 5]);
}

#[test]
fn an_error_never_quotes_the_credentials() {
    for text in [r#"{"auths": "hunter2"}"#, r#"{"auths": {"a.io": {"auth": "hunter2"}}}"#, "hunter2"] {
        assert!(Credentials::parse(text.into()).is_err_and(|why| !why.contains("hunter2")), "{text}");
    }
}

#[test]
fn the_fingerprint_in_a_pools_name_is_the_same_in_every_release() {
    assert_eq!(crate::image::fingerprint("example.com/fn/a:v1"), "0e2d1335feb0014c55dbd0cb");
}
