//! Pools with an agent.

use proptest::prelude::*;
use serde_json::json;

use super::properties::check;
use super::rows::Model;
use super::*;
use crate::agent::{Agent, Network, check_payload};

#[test]
fn a_payload_is_empty_or_has_variables_however_it_was_saved() {
    for payload in ["", " \r\n", "{}", r#"{"env": {}}"#, "\u{feff}{\"env\": {\"A\": \"é\"}}\r\n"] {
        assert_eq!(check_payload(payload.as_bytes()), Ok(()), "{payload:?}");
    }
}

#[test]
fn a_wrong_payload_is_explained_without_its_values() {
    for (payload, cause) in [
        ("secret", "not JSON, at line 1"),
        (r#"["secret"]"#, "not an object"),
        (r#"{"token": "secret"}"#, r#"the field "token""#),
        (r#"{"env": "secret"}"#, "env is not an object"),
        (r#"{"env": {"A": ["secret"]}}"#, r#"value of "A" is not a string"#),
        (r#"{"env": {"A": "secret\u0000"}}"#, "NUL"),
        (r#"{"env": {"A": "secret"}, "env": {}}"#, "repeats a name"),
        (r#"{"env": {"A": 1, "A": "secret"}}"#, "repeats a name"),
        (r#"{"env": {"A=secret": ""}}"#, "`=`"),
    ] {
        let error = check_payload(payload.as_bytes()).unwrap_err();
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_payload_passes_exactly_if_a_process_can_have_its_variables() {
    let text = || "[a-cé=\\x00 \"]{0,4}";
    check(500, (prop::collection::btree_map(text(), text(), 0..3), any::<usize>()), |(env, cut)| {
        let fits = |(name, value): (&String, &String)| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
        };
        let payload = json!({"env": env}).to_string().into_bytes();
        assert_eq!(check_payload(&payload).is_ok(), env.iter().all(fits));
        assert!(check_payload(&payload[..1 + cut % (payload.len() - 1)]).is_err());
    });
}

#[test]
fn a_fallback_has_an_agent_only_if_its_revision_had_and_then_the_newest_network() {
    let [open, closed] =
        [Network::Public, Network::None].map(|network| Agent { network, ..Agent::default() });
    let serving = |old: Option<&Agent>, new: Option<&Agent>| {
        let mut state = Model::new(PoolSpec { agent: new.cloned(), ..spec(1, 1) }, Vec::new()).state();
        let spec = PoolSpec { agent: old.cloned(), revision: "old".into(), ..spec(1, 1) };
        state.fallback = Some(Fallback { spec, proved_at: Some(START), failed_trial: None });
        state.serving().unwrap().agent
    };
    assert_eq!(serving(None, Some(&open)), None);
    assert_eq!(serving(Some(&open), None), Some(open.clone()));
    assert_eq!(serving(Some(&open), Some(&closed)), Some(closed));
}
